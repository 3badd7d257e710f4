"""The best of a model's vectors, with exact scores. It knows nothing of files: `ranking` does.

In a large index, the segments' codes say which vectors are worth scoring: see `candidates`.
"""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from indexer.search.candidates import Candidates
from indexer.search.leaders import Leaders
from indexer.store import lookup, segments, vector_search
from indexer.store.models import StoredModel
from indexer.store.segments import Segment
from indexer.store.vector_search import Floats, Ids, Mask, Page, Scored, best_of, widened
from indexer.workers.platform import usable_cores

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from indexer.search.shortlist import Shortlister

EXACT_UP_TO = 100_000  # Vectors in an index.
NARROW = 20_000  # Vectors that pass the filters. So many are read one by one, and need no codes.
MOST_THREADS = 8
_DEEPER = 8
_LEAST_SCORED = 512
_STEPS = 4  # Each round scores a quarter more, so that few are scored in vain.
_SPARSE = 16  # With fewer than one vector in this many wanted, picking them out beats a scan in memory.
_ROWS_IN_CACHE = 128


def threads(name: str) -> "Executor":
    from indexer.workers.threads import Threads  # A search of a small index cannot afford it.

    return Threads(min(usable_cores(), MOST_THREADS), name)


class Ranking(NamedTuple):
    """The best vectors in order. Some may have no file any more."""

    ids: Ids
    scores: Floats
    is_complete: bool  # There are no others.
    unreadable: Sequence[Segment] = ()
    scored: int = 0  # How many that the codes chose have been scored for it.
    ceiling: float = -np.inf  # Below this score, some may be missing.


def scores_of(queries: Floats, page: Page) -> Floats:
    """The one scorer. It gives a row for each query."""
    step = _ROWS_IN_CACHE if len(queries) == 1 else len(page.ids)
    runs = (page.vectors[start : start + step] for start in range(0, len(page.ids), step))
    return np.hstack([queries @ widened(run).T for run in runs])


class Scorer:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shortlister: Shortlister | None = None
        self._kept: dict[Segment, list[Page]] = {}  # The vectors of a small index.
        self._has_scanned = False  # A single search is quicker without keeping them.
        self._lock = threading.Lock()

    def uses_codes(self, db: sqlite3.Connection, model: StoredModel) -> bool:
        return lookup.estimated_vector_count(db, model) > EXACT_UP_TO

    def preload(self, db: sqlite3.Connection, model: StoredModel) -> None:
        """Starts to load FAISS and to verify the segments, while the caller encodes its query."""
        if self.uses_codes(db, model):
            self._codes().start(segments.listed(db, model.id))

    def damaged(self, db: sqlite3.Connection, model: StoredModel) -> list[Segment]:
        """Of a small index. A large one's are found as they are loaded, and named in its rankings."""
        listed = [] if self.uses_codes(db, model) else segments.listed(db, model.id)
        return [segment for segment in listed if segments.damage(self._folder, segment)]

    def rankings(
        self,
        db: sqlite3.Connection,
        model: StoredModel,
        query: Floats,
        count: int,
        among: Ids | None = None,
        *,
        exact: bool = False,
    ) -> Iterator[Ranking]:
        """Ever longer ones, of all vectors or of those in `among`. `count` is a guess at the need."""
        if not exact and self.uses_codes(db, model) and (among is None or len(among) > NARROW):
            yield from self._by_codes(db, model, query, among)
        while True:
            yield self.exactly(db, model, query[None], count, among)[0]
            count *= _DEEPER

    def exactly(
        self, db: sqlite3.Connection, model: StoredModel, queries: Floats, count: int, among: Ids | None
    ) -> list[Ranking]:
        """For each query, the `count` best. One pass over the vectors serves them all."""
        shares = np.array_split(queries, min(usable_cores(), MOST_THREADS, len(queries)))
        leaders = [Leaders(len(share), count) for share in shares]
        each = map if len(shares) == 1 else threads("queries").map

        def add(page: Page, share: Floats, its_leaders: Leaders) -> None:
            its_leaders.add(scores_of(share, page), page.ids)

        for page in self._pages(db, model, among):
            list(each(partial(add, page), shares, leaders))
        found = chain.from_iterable(map(Leaders.by_row, leaders))
        return [Ranking(*best, len(best.ids) < count) for best in found]

    def _pages(self, db: sqlite3.Connection, model: StoredModel, among: Ids | None) -> Iterator[Page]:
        total = lookup.estimated_vector_count(db, model)
        if among is not None and len(among) * (_SPARSE if total <= EXACT_UP_TO else 2) < total:
            return vector_search.with_ids(db, among)
        listed = segments.listed(db, model.id) if total <= EXACT_UP_TO and self._has_scanned else []
        with self._lock:
            self._has_scanned = True
            self._kept = kept = {
                one: self._kept.get(one) or list(vector_search.in_range(db, *one.range)) for one in listed
            }
        mask = None if among is None else vector_search.mask_of(among)
        return _only(mask, chain(*kept.values(), _after(db, model, listed)))

    def _by_codes(
        self, db: sqlite3.Connection, model: StoredModel, query: Floats, among: Ids | None
    ) -> Iterator[Ranking]:
        """The rounds are the same however many are wanted, so that a later page goes on from an earlier."""

        def scored(pages: Iterable[Page]) -> list[Scored]:
            return [Scored(page.ids, scores_of(query[None], page)[0]) for page in pages]

        listed, done = segments.listed(db, model.id), 0
        mask = None if among is None else vector_search.mask_of(among)
        found, unreadable = scored(_only(mask, _after(db, model, listed))), []
        candidates = Candidates(listed, _LEAST_SCORED)
        while True:
            if wanted := candidates.wanted():
                lists, damaged = self._codes().best(listed, wanted, query, mask)
                unreadable += damaged
                for segment in wanted.keys() - lists.keys():
                    found += scored(_only(mask, vector_search.in_range(db, *segment.range)))
                candidates.add({segment: lists.get(segment, best_of([])) for segment in wanted})
            taken = candidates.take(max(_LEAST_SCORED, done // _STEPS))
            if parts := scored(vector_search.with_ids(db, taken)):
                candidates.note(Scored(*map(np.concatenate, zip(*parts, strict=True))))
            found, done, ceiling = found + parts, done + len(taken), candidates.ceiling()
            yield Ranking(*best_of(found), ceiling == -np.inf, unreadable, done, ceiling)

    def _codes(self) -> "Shortlister":
        from indexer.search.shortlist import Shortlister

        with self._lock:
            self._shortlister = self._shortlister or Shortlister(self._folder)
            self._kept = {}
            return self._shortlister


def _after(db: sqlite3.Connection, model: StoredModel, listed: list[Segment]) -> Iterator[Page]:
    first_id = listed[-1].last_id + 1 if listed else 0
    return vector_search.in_range(db, model.id, first_id, lookup.highest_vector_id(db, model))


def _only(mask: Mask | None, pages: Iterable[Page]) -> Iterator[Page]:
    for page in pages:
        if mask is None or (chosen := vector_search.are_in(mask, page.ids)).all():
            yield page
        elif chosen.any():
            yield Page(page.ids[chosen], page.vectors[chosen])
