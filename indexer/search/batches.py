"""Many queries at once: one pass over the vectors scores them all, as products of matrices."""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from indexer.search.scoring import MOST_THREADS, Ranking, threads
from indexer.store import lookup, segments, vector_search
from indexer.store.conditions import Filters
from indexer.store.models import StoredModel
from indexer.store.selection import Selection
from indexer.store.vector_search import Floats, Ids, VectorArray, widened
from indexer.workers import limits
from indexer.workers.platform import usable_cores

_MOST_QUERIES, _MOST_CANDIDATES = 1024, 1 << 20  # In one pass.
_FEWEST_QUERIES = 8  # Listing the photos that pass the filters costs about as much as so many searches.
_ROWS = 2048


class Leaders:
    """For each of some rows, the `count` columns that have scored best so far. Of equals, the earliest."""

    def __init__(self, rows: int, count: int) -> None:
        self._count, self._floors = count, np.full(rows, -np.inf, np.float32)
        self._found = [(np.empty(0, np.intp), np.empty(0, np.int64), np.empty(0, np.float32))]
        self._new = 0

    def add(self, scores: Floats, ids: Ids) -> None:
        """`ids` name the columns."""
        floors = self._floors
        if len(ids) > self._count and np.isneginf(floors).any():
            least = np.partition(scores, -self._count)[:, -self._count]
            floors = np.maximum(floors, np.nextafter(least, -np.inf))
        rows, columns = np.divmod(np.flatnonzero(scores > floors[:, None]), len(ids))
        self._found.append((rows, ids[columns], scores[rows, columns]))
        self._new += len(rows)
        if self._new >= len(floors) * self._count:
            self.best()

    def best(self) -> tuple[Ids, Ids, Floats]:
        """Rows, ids and scores: by row, and in each the best first."""
        rows, ids, scores = map(np.concatenate, zip(*self._found, strict=True))
        order = np.lexsort((ids, -scores, rows))
        places = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
        kept, last = order[places < self._count], order[places == self._count - 1]
        self._floors[rows[last]] = scores[last]
        self._found, self._new = [(rows[kept], ids[kept], scores[kept])], 0
        return self._found[0]


def queries_at_once(count: int) -> int:
    return max(1, min(_MOST_QUERIES, _MOST_CANDIDATES // count))


def first_rankings(
    folder: Path,
    db: sqlite3.Connection,
    model: StoredModel,
    queries: Sequence[Floats],
    filters: Filters,
    count: int,
) -> Sequence[Ranking | None]:
    """For each query, the `count` best vectors that pass the filters. None if alone is quicker."""
    if len(queries) < _FEWEST_QUERIES:
        return [None] * len(queries)
    return _ranked(folder, db, model, np.stack(queries), count, Selection(db, filters, model.id).listed())


def _ranked(
    folder: Path, db: sqlite3.Connection, model: StoredModel, queries: Floats, count: int, among: Ids
) -> list[Ranking]:
    is_wanted = np.zeros(lookup.highest_vector_id(db, model) + 1, bool)
    is_wanted[among] = True
    shares = np.array_split(queries, min(usable_cores(), MOST_THREADS, len(queries)))
    leaders, pool = [Leaders(len(share), count) for share in shares], threads("queries")
    unreadable: list[segments.Segment] = []
    for ids, vectors in _vectors(folder, db, model, unreadable):
        for start in range(0, len(ids), _ROWS):
            some = ids[start : start + _ROWS]
            passing = is_wanted.take(some, mode="clip") & (some < len(is_wanted))
            if len(rows := start + np.flatnonzero(passing)):
                list(pool.map(partial(_score, ids[rows], widened(vectors[rows])), shares, leaders))
    rankings = []
    for share, (rows, ids, scores) in zip(shares, map(Leaders.best, leaders), strict=True):
        cuts = np.searchsorted(rows, np.arange(1, len(share)))
        for its_ids, its_scores in zip(np.split(ids, cuts), np.split(scores, cuts), strict=True):
            rankings.append(Ranking(its_ids, its_scores, len(its_ids) < count, unreadable))
    return rankings


def _score(ids: Ids, vectors: Floats, queries: Floats, leaders: Leaders) -> None:
    leaders.add(queries @ vectors.T, ids)


def _vectors(
    folder: Path, db: sqlite3.Connection, model: StoredModel, unreadable: list[segments.Segment]
) -> Iterator[VectorArray]:
    listed = segments.listed(db, model.id)
    for segment in listed:
        try:
            with segments.path_of(folder, segment.name).open("rb") as file:
                vector_search.require_sound(file, model.dimensions, segment.vector_count)
                mapped = vector_search.mapped(file, model.dimensions, segment.vector_count)
        except (OSError, ValueError) as error:
            if not limits.shortage(error):
                unreadable.append(segment)
            yield from vector_search.from_database(db, model, segment.first_id, segment.last_id)
        else:
            yield mapped
    after = listed[-1].last_id if listed else 0
    yield from vector_search.from_database(db, model, after + 1, lookup.highest_vector_id(db, model))
