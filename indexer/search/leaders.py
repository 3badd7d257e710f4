"""The best scores of many queries, kept while pages of vectors go by."""

import numpy as np

from indexer.store.vector_search import Floats, Ids, Scored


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

    def by_row(self) -> list[Scored]:
        rows, ids, scores = self.best()
        cuts = np.searchsorted(rows, np.arange(1, len(self._floors)))
        return list(map(Scored, np.split(ids, cuts), np.split(scores, cuts)))
