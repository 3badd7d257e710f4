"""A query's results as one list, at one revision of the index, and windows onto it.

A photo's *rank* is its place in the list. The page asks for a window by the photos that it has on its screen,
and by rank only when they are all gone, so that nothing that comes or goes elsewhere shifts its place.
"""

import os
import sqlite3
import threading
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from indexer.report.errors import PathError
from indexer.report.results import Hit, Hits
from indexer.search import hits, notices, spelling
from indexer.search.filters import as_keywords
from indexer.search.stacks import Stacks
from indexer.store import browsing, database, lookup, models, unfinished
from indexer.store.selection import Selection
from indexer.web import Searchable, photos
from indexer.web.caches import Uploads
from indexer.web.photos import Ref
from indexer.web.presence import Presence
from indexer.web.queries import Query
from indexer.web.revision import Memo, Revision

DEEPEST = 30_000  # Of a search's results. Without one, the list has no limit.
_LEAST_FETCHED = 60
_DOUBTFUL = 60  # Matches are thought to be over once the others outnumber them by so many.
_BEST_BY_DATE = 60  # For a search by picture, which has no matches to tell.
_LISTINGS_KEPT = 8
_OF_A_TILE = "path", "width", "height", "taken", "kind", "at", "duration"


class Entry(NamedTuple):
    hit: Hit
    content_id: int
    key: bytes
    date: datetime
    stacked: int = 1  # The photos that it stands for, with itself.

    def tile(self, rank: int, presence: Presence) -> dict[str, object]:
        hit = self.hit
        paths = map(os.fsencode, (hit.path, *hit.copies))
        return {name: getattr(hit, name) for name in _OF_A_TILE} | {
            **photos.link_to(hit.id, self.key),
            "rank": rank,
            "stacked": self.stacked,
            "offline": all(presence.is_offline(path, hit.offline) for path in paths),
        }


def _entries(db: sqlite3.Connection, found: Sequence[Hit]) -> list[Entry]:
    known = lookup.by_ids(db, (hit.id for hit in found))
    return [
        Entry(hit, own.content_id, own.key, hit.taken or photos.local_time(own.mtime_ns))
        for hit in found
        if (own := known.get(hit.id))
    ]


class Listing:
    """By itself, the results of an index that is not there yet."""

    total: int | None = 0  # None until the end is known.
    matches: int | None = None  # How many come first, once that is known.
    dated: int | None = None  # Without matches, how many of the best come first, by date.
    months: Sequence[dict[str, object]] = ()
    notices: Sequence[str] = ()
    is_cut_short = False

    def seek(self, content_ids: Sequence[int], depth: int) -> None:
        """Lists as far as the first of them, but need not look further down than `depth`."""

    def rank_of(self, content_ids: Sequence[int]) -> int | None:
        """Of the first of them, in what is listed so far."""
        return None

    def entries(self, start: int, stop: int) -> dict[int, Entry]:
        """By rank. One that has left the index meanwhile has none."""
        return {}


class Browsed(Listing):
    """All that passes the filters, the latest additions or the newest photos first."""

    def __init__(self, folder: Path, query: Query) -> None:
        self._folder = folder
        with database.snapshot(folder) as db:
            self._filters = spelling.resolve(db, query.filters)
            self.notices = [*notices.about_filters(db, self._filters), *unfinished.of_files(db)]
            self._contents, seconds = browsing.in_order(Selection(db, self._filters), by_date=query.by_date)
        self.total, self._sorter = len(self._contents), np.argsort(self._contents)
        if query.by_date:
            of_each = seconds.astype("datetime64[s]").astype("datetime64[M]")
            months = zip(*np.unique(of_each, return_index=True, return_counts=True), strict=True)
            self.months = [{"month": str(m), "rank": int(r), "count": int(c)} for m, r, c in months][::-1]

    def rank_of(self, content_ids: Sequence[int]) -> int | None:
        places = np.searchsorted(self._contents, content_ids, sorter=self._sorter)
        ranks = self._sorter[places[places < len(self._contents)]]
        return min(ranks[np.isin(self._contents[ranks], content_ids)].tolist(), default=None)

    def entries(self, start: int, stop: int) -> dict[int, Entry]:
        ranks = {content: rank for rank, content in enumerate(self._contents[start:stop].tolist(), start)}
        with database.snapshot(self._folder) as db:
            found = hits.describe(db, dict.fromkeys(ranks, 0.0), self._filters)
            return {ranks[entry.content_id]: entry for entry in _entries(db, found)}


class Ranked(Listing):
    """The matches, then the rest by score. It is searched only as deep as it is looked at."""

    def __init__(self, folder: Path, search: Callable[..., Hits], *, by_date: bool) -> None:
        self._folder, self._search, self._by_date = folder, search, by_date
        self._listed: list[Entry] = []
        self._doubtful: list[Entry] | None = []  # No matches, but matches may still follow. None after those.
        self._seen: set[int] = set()
        self._ranks: dict[int, int] = {}
        self._fetched = 0
        self._lock = threading.Lock()
        self.total = None

    def seek(self, content_ids: Sequence[int], depth: int) -> None:
        with self._lock:
            while self._seen.isdisjoint(content_ids) and self._fetched < depth and self.total is None:
                self._deepen(0)
            while not self._is_final(0) or any(e.content_id in content_ids for e in self._doubtful or ()):
                self._deepen(0)

    def rank_of(self, content_ids: Sequence[int]) -> int | None:
        return min((self._ranks[one] for one in content_ids if one in self._ranks), default=None)

    def entries(self, start: int, stop: int) -> dict[int, Entry]:
        with self._lock:
            while not self._is_final(stop):
                self._deepen(stop)
            return dict(enumerate(self._listed[start:stop], start))

    def _is_final(self, count: int) -> bool:
        """Whether the first so many are known, and will stay in their order."""
        if self._by_date and self._doubtful is not None:
            return False
        return len(self._listed) >= count or self.total is not None

    def _deepen(self, stop: int) -> None:
        enough = stop if self._doubtful is None else 2 * stop + _DOUBTFUL  # So that one search settles it.
        top = min(max(enough - self._fetched, self._fetched, _LEAST_FETCHED), DEEPEST - self._fetched)
        found = self._search(top=top, offset=self._fetched)
        self._fetched, self.notices = self._fetched + top, found.notices
        with database.snapshot(self._folder) as db:
            entries = _entries(db, found)
        for entry in entries:
            if entry.content_id not in self._seen:  # A commit between two searches shifts the second.
                self._seen.add(entry.content_id)
                self._add(entry)
        if len(found) < top or self._fetched == DEEPEST:
            self._end_matches()
            self.total, self.is_cut_short = len(self._listed), len(found) == top
        self._ranks = {entry.content_id: rank for rank, entry in enumerate(self._listed)}

    def _add(self, entry: Entry) -> None:
        if self._doubtful is None or entry.hit.match is not False:
            self._listed.append(entry)
            if entry.hit.match is None and len(self._listed) == _BEST_BY_DATE:
                self._end_matches()
        else:
            self._doubtful.append(entry)
            if len(self._doubtful) >= len(self._listed) + _DOUBTFUL:
                self._end_matches()

    def _end_matches(self) -> None:
        if self._doubtful is None:
            return
        if self._doubtful or (self._listed and self._listed[0].hit.match):
            self.matches = len(self._listed)
        elif self._by_date:
            self.dated = len(self._listed)
        if self._by_date:
            self._listed.sort(key=lambda entry: entry.date, reverse=True)
        self._listed += self._doubtful
        self._doubtful = None


class Listings:
    def __init__(self, index: Searchable, uploads: Uploads) -> None:
        self._index, self._uploads = index, uploads
        self._kept = Memo[Listing](_LISTINGS_KEPT)

    def search(self, query: Query) -> Callable[..., Hits]:
        """`Index.search` with all but the page filled in."""
        like_id = None
        if query.like:
            with database.snapshot(self._index.folder) as db:
                if browsing.content_of(db, *query.like) is None:
                    raise PathError("The photo that you searched by has left the index. Choose another.")
                like_id = photos.copies(db, query.like)[0].id
        upload = self._uploads.get(query.upload) if query.upload else None
        terms = {"not_": query.not_, "like": upload, "like_id": like_id, "at": query.like_at}
        keywords = {**terms, "min_score": query.min_score, **as_keywords(query.filters)}
        return partial(self._index.search, query.texts, **keywords)

    def listing(self, query: Query, revision: Revision) -> Listing:
        def search(**page: object) -> Hits:
            return self.search(query)(**page)  # Afresh, so that it keeps no upload alive.

        if not revision.exists:
            return Listing()
        folder = self._index.folder
        make: Callable[[], Listing] = partial(Browsed, folder, query)
        if query.is_search:
            make = partial(Ranked, folder, search, by_date=query.by_date)
        return self._kept.get((query._replace(stack=False), revision.stored), make)

    def window(
        self, query: Query, revision: Revision, around: Sequence[Ref], rank: int | None, reach: int
    ) -> tuple[dict[str, object], Sequence[str]]:
        """About `reach` photos to each side of the first of `around` that is listed, or else of `rank`."""
        listing = self.listing(query, revision)
        gathered = partial(self._gathered, listing, query.stack)
        depth = DEEPEST if rank is None else 2 * rank + 1000
        found = self._rank_of(listing, around, depth, query.stack) if around else None
        anchor = (rank or 0) if found is None else found
        after, end = gathered(anchor, reach if anchor < reach else reach * 3 // 2)
        if listing.total is not None and anchor >= listing.total:
            anchor = max(listing.total - 1, 0)
            after, end = gathered(anchor, 1)
        before, start = gathered(anchor, -reach)
        answer = {name: getattr(listing, name) for name in ("total", "matches", "dated", "months")} | {
            "revision": revision.name,
            "start": start,
            "end": end,
            "anchor": anchor,
            "is_found": found is not None,
            "is_cut_short": listing.is_cut_short,
            "hits": [entry.tile(n, revision.presence) for n, entry in sorted((before | after).items())],
        }
        return answer, listing.notices

    def _rank_of(self, listing: Listing, around: Sequence[Ref], depth: int, is_stacked: bool) -> int | None:
        if listing.total == 0:
            return None
        with database.snapshot(self._index.folder) as db:
            found = [(ref, content) for ref in around if (content := browsing.content_of(db, *ref))]
            same = lookup.by_ids(db, (ref.file_id for ref, _ in found))
        # One that was renamed or edited may have gone far in the list, and must not take the screen along.
        found.sort(key=lambda pair: pair[0].file_id not in same or same[pair[0].file_id].key != pair[0].key)
        stacks = self._stacked_with([content for _, content in found]) if is_stacked else {}
        for _, content in found:
            listing.seek(stack := [content, *stacks.get(content, ())], depth)
            if (rank := listing.rank_of(stack)) is not None:
                return rank
        return None

    def _gathered(
        self, listing: Listing, is_stacked: bool, edge: int, count: int
    ) -> tuple[dict[int, Entry], int]:
        """About so many tiles from a rank on, or before it, and the rank where they end.

        A stack's tile is its first photo in the whole list. Only the stacks of the window are looked up.
        """
        tiles: dict[int, Entry] = {}
        while 3 * len(tiles) < 2 * abs(count) and edge != (0 if count < 0 else listing.total):
            further = max(edge + count, 0)
            entries = listing.entries(min(edge, further), max(edge, further))
            stacks = self._stacked_with([e.content_id for e in entries.values()]) if is_stacked else {}
            for rank, entry in entries.items():
                others = stacks.get(entry.content_id, [])
                if not others or listing.rank_of([entry.content_id, *others]) == rank:
                    tiles[rank] = entry._replace(stacked=len(others) + 1)
            edge = further if listing.total is None else min(further, listing.total)
        return tiles, edge

    def _stacked_with(self, content_ids: list[int]) -> dict[int, list[int]]:
        with database.snapshot(self._index.folder) as db:
            model = models.get(db, "active")
            return Stacks(db, model.id).others(content_ids) if model else {}
