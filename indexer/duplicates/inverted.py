"""An inverted file, which finds the points near each of many others without comparing all pairs.

Points are filed under their nearest centre, and a query meets only those under its own few nearest. The
centres are filed in the same way, so n queries cost n log n. It uses numpy, since FAISS must stay out of the
caller's process (see `search.shortlist`), and the work is products of matrices in any case.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indexer.store.vector_search import Floats

Rows = NDArray[np.intp]
Points = NDArray[Any]  # A row of unit length for each. Halves will do.

ALL_PAIRS_UP_TO = 1024  # Points. With no more than this, every query meets them all.
_UNDER_A_CENTRE = 128
_PROBES = 12
_TRAINED_ON = 16  # Points for each centre.
_ROUNDS = 3
_TILE = 1024


class InvertedFile:
    def __init__(self, points: Points) -> None:
        self._points = points
        self._centres: InvertedFile | None = None
        if len(points) > ALL_PAIRS_UP_TO:
            self._centres = InvertedFile(_centres_of(points))
        self._filed = _grouped(self.probes(points, 1))

    def probes(self, queries: Points, count: int = _PROBES) -> Rows:
        """For each query, the numbers of its nearest centres, or -1."""
        if self._centres is None:
            return np.zeros((len(queries), 1), np.intp)
        return self._centres.nearest(queries, count)[0]

    def under(self, centres: Rows) -> Rows:
        return np.concatenate(
            [np.empty(0, np.intp), *(self._filed[one] for one in centres if one in self._filed)]
        )

    def tiles(self, queries: Points) -> Iterator[tuple[Rows, Rows]]:
        """Rows of the queries, with rows of the points that they are to meet. No pair comes twice."""
        for centre, asking in _grouped(self.probes(queries)).items():
            for filed in _runs(self._filed.get(centre, asking[:0])):
                for rows in _runs(asking):
                    yield rows, filed

    def nearest(self, queries: Points, count: int) -> tuple[Rows, Floats]:
        """For each query, `count` rows of the points in no order, and their cosines. -1 fills the rest."""
        found = np.full((len(queries), count), -1, np.intp)
        cosines = np.full(found.shape, -np.inf, np.float32)
        for rows, filed in self.tiles(queries):
            products = queries[rows].astype(np.float32) @ self._points[filed].astype(np.float32).T
            gain = products.max(axis=1) > cosines[rows].min(axis=1)
            rows, both = rows[gain], np.hstack([cosines[rows[gain]], products[gain]])
            best = both.argmax(axis=1)[:, None] if count == 1 else np.argpartition(both, -count)[:, -count:]
            earlier = np.take_along_axis(found[rows], np.minimum(best, count - 1), 1)
            found[rows] = np.where(best < count, earlier, filed[np.maximum(best - count, 0)])
            cosines[rows] = np.take_along_axis(both, best, 1)
        return found, cosines


def unit(rows: Floats) -> Floats:
    """A row of zeros stays as it is."""
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12), np.float32)


def _centres_of(points: Points) -> Floats:
    """By k-means, from a sample."""
    count = len(points) // _UNDER_A_CENTRE
    sample = points[np.random.default_rng(0).choice(len(points), count * _TRAINED_ON, replace=False)]
    centres = sample[:count].astype(np.float32)
    for _ in range(_ROUNDS):
        groups = _grouped(InvertedFile(centres).nearest(sample, 1)[0]).values()
        centres = unit(np.array([sample[rows].sum(axis=0, dtype=np.float32) for rows in groups]))
    return centres


def _grouped(centres: Rows) -> dict[int, Rows]:
    """For each number but -1, the rows that have it."""
    order = np.argsort(centres, axis=None, kind="stable")
    numbers, starts = np.unique(centres.ravel()[order], return_index=True)
    groups = zip(numbers.tolist(), np.split(order // centres.shape[1], starts[1:]), strict=False)
    return {number: rows for number, rows in groups if number >= 0}


def _runs(rows: Rows) -> Iterator[Rows]:
    return (rows[start : start + _TILE] for start in range(0, len(rows), _TILE))
