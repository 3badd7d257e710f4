"""The photos that pass some filters as one list, and windows onto it.

A photo's *rank* is its place in the list. A window is asked for by the photos that someone is looking at, and
by rank only when they are all gone, so that nothing that comes or goes elsewhere shifts the place.
"""

import sqlite3
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from indexer.browse.revision import Memo, Revisions
from indexer.report.results import Month, Window
from indexer.search import hits, notices, spelling
from indexer.search.stacks import Stacks
from indexer.store import browsing, database, models, unfinished
from indexer.store.conditions import Filters
from indexer.store.selection import Selection

_LISTS_KEPT = 8


class _List:
    """The latest additions first, or the newest photos."""

    def __init__(self, db: sqlite3.Connection, filters: Filters, by_date: bool) -> None:
        self.filters = spelling.resolve(db, filters)
        self.notices = (*notices.about_filters(db, self.filters), *unfinished.of_files(db))
        self.contents, seconds = browsing.in_order(Selection(db, self.filters), by_date=by_date)
        self._sorter = np.argsort(self.contents)
        of_each = seconds.astype("datetime64[s]").astype("datetime64[M]") if by_date else seconds[:0]
        months = zip(*np.unique(of_each, return_index=True, return_counts=True), strict=True)
        self.months = tuple(Month(month=str(m), rank=int(r), count=int(c)) for m, r, c in months)[::-1]

    def rank_of(self, content_ids: Sequence[int]) -> int | None:
        """Of the first of them."""
        places = np.searchsorted(self.contents, content_ids, sorter=self._sorter)
        ranks = self._sorter[places[places < len(self.contents)]]
        return min(ranks[np.isin(self.contents[ranks], content_ids)].tolist(), default=None)


class Windows:
    def __init__(self, folder: Path, revisions: Revisions) -> None:
        self._folder, self._revisions = folder, revisions
        self._kept = Memo[_List](_LISTS_KEPT)

    def window(
        self, filters: Filters, around: Sequence[bytes], rank: int, reach: int, *, by_date: bool, stack: bool
    ) -> Window:
        stored = self._revisions.current().stored
        with database.snapshot(self._folder) as db:
            listed = self._kept.get((filters, by_date, stored), partial(_List, db, filters, by_date))
            model, total = models.get(db, "active"), len(listed.contents)
            stacks = Stacks(db, model.id, Selection(db, listed.filters)) if model and stack else None
            found = _anchor(db, listed, stacks, around, reach)
            anchor = max(min(rank, total - 1), 0) if found is None else found
            after, end = _gathered(listed, stacks, anchor, reach if anchor < reach else reach * 3 // 2)
            before, start = _gathered(listed, stacks, anchor, -reach)
            ranks = {content: rank for rank, content in sorted((before | after).items())}
            stacked = stacks.others(list(ranks)) if stacks else None
            described = hits.describe(db, dict.fromkeys(ranks, 0.0), listed.filters, stacked=stacked)
            by_digest = {digest: ranks[content] for content, digest in browsing.digests(db, ranks).items()}
        return Window(
            hits=tuple(described),
            ranks=tuple(by_digest[hit.digest] for hit in described),
            start=start,
            end=end,
            total=total,
            anchor=anchor,
            is_found=found is not None,
            months=listed.months,
            notices=listed.notices,
        )


def _anchor(
    db: sqlite3.Connection, listed: _List, stacks: Stacks | None, around: Sequence[bytes], reach: int
) -> int | None:
    """The first that is still among the others. One whose date has changed must not take the window along."""
    contents = filter(None, (browsing.content_with(db, digest) for digest in around))
    found = (listed.rank_of(_best(stacks, content)) for content in contents)
    if not (ranks := [rank for rank in found if rank is not None]):
        return None
    middle = statistics.median_high(ranks)
    return next(rank for rank in ranks if abs(rank - middle) <= max(reach, len(around)))


def _gathered(listed: _List, stacks: Stacks | None, edge: int, count: int) -> tuple[dict[int, int], int]:
    """About so many contents from a rank on, or before it, by rank; and the rank where they end.

    A stack is shown by its best photo. Only the stacks of the window are looked up.
    """
    found: dict[int, int] = {}
    total = len(listed.contents)
    while 3 * len(found) < 2 * abs(count) and edge != (0 if count < 0 else total):
        further = min(max(edge + count, 0), total)
        start, stop = sorted((edge, further))
        contents = listed.contents[start:stop].tolist()
        others = stacks.others(contents) if stacks else {}
        for rank, content in enumerate(contents, start):
            if not others.get(content) or listed.rank_of(_best(stacks, content)) == rank:
                found[rank] = content
        edge = further
    return found, edge


def _best(stacks: Stacks | None, content: int) -> list[int]:
    """The photos that may stand for its stack. The first in the list does."""
    return [one for one in stacks.members(content) if stacks.best(one) == one] if stacks else [content]
