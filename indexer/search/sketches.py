"""Which 16 × 16 grey sketches show the same picture.

Resizing and compressing move a cell's average very little. Every limit is a part of the picture's own
contrast, so pale pictures, such as pages of text, must match more closely than bold ones. Flat pictures,
whose sketches say nothing, never match.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from indexer.store.blocks import Floats, Ids

SIDE = 16
CELLS = SIDE * SIDE
_TILE_ROWS, _TILE_COLUMNS = 1024, 2048
# For each cell, itself and the eight around it.
_GRID = np.pad(np.arange(CELLS).reshape(SIDE, SIDE), 1, "edge")
_AROUND = np.array([_GRID[y : y + SIDE, x : x + SIDE].ravel() for y in range(3) for x in range(3)])


class _Limit(NamedTuple):
    of_contrast: float
    most: float

    def at(self, contrast: Floats) -> Floats:
        return np.asarray(np.minimum(self.of_contrast * contrast, self.most))


# In grey levels. Contrast is the standard deviation of the cells.
_FLAT = 4.0
_BRIGHTNESS = 3.0  # Sharpening lightens or darkens a whole picture a little. The other limits come on top.
_NEIGHBOUR = _Limit(0.15, 5.0)  # Root mean square of the differences.
_TYPICAL_CELL = _Limit(0.08, 1.6)  # The same, of those that rounding does not explain.
_WORST_CELL = _Limit(0.33, 8.0)
# A resized copy's centre is cut up to a pixel further along, which shifts this part of an edge between cells.
_EDGE_RESIZED, _EDGE_SAME_SIZE = 0.08, 0.01


class Sketches:
    """Keeps only those that are close to another, which in most libraries is a small part.

    They are in order of brightness, so that only a short stretch can hold a picture's copies.
    """

    def __init__(self, rows: Iterable[tuple[int, bytes]]) -> None:
        ids, joined = [], bytearray()
        for content_id, sketch in rows:
            ids.append(content_id)
            joined += sketch
        cells = np.frombuffer(joined, np.uint8).reshape(-1, CELLS)
        brightness = cells.mean(axis=1, dtype=np.float32)
        kept = _with_neighbours(cells, brightness)
        self._ids: Ids = np.array(ids, np.int64)[kept]
        self._brightness, self._cells = brightness[kept], _centred(cells[kept])
        self._contrast = _rms(self._cells)
        self.places: dict[int, int] = {content: place for place, content in enumerate(self._ids.tolist())}

    def neighbours(self, content_id: int) -> Ids:
        """The contents whose sketches are close enough for `match` to be worth asking, closest first."""
        if (place := self.places.get(content_id)) is None:
            return self._ids[:0]
        level, contrast = self._brightness[place], self._contrast[place]
        start = self._brightness.searchsorted(level - np.float32(_BRIGHTNESS))
        end = self._brightness.searchsorted(level + np.float32(_BRIGHTNESS), "right")
        products = np.vecdot(self._cells[start:end], self._cells[place]) / CELLS  # `@` would wake threads.
        squares = self._contrast[start:end] ** 2 + contrast**2 - 2 * products
        squares[place - start] = np.inf
        near = np.flatnonzero(squares <= _NEIGHBOUR.at(contrast) ** 2)
        return np.asarray(self._ids[start + near[np.argsort(squares[near])]])

    def match(self, content_id: int, others: list[int], resized: list[bool]) -> NDArray[np.bool_]:
        place, near = self.places[content_id], [self.places[other] for other in others]
        edges = np.ptp(self._cells[place][_AROUND], axis=0)
        explained = np.outer(np.where(resized, _EDGE_RESIZED, _EDGE_SAME_SIZE), edges)
        excess = np.maximum(np.abs(self._cells[near] - self._cells[place]) - explained, 0)
        contrast = np.minimum(self._contrast[near], self._contrast[place])
        is_close = _rms(excess) <= _TYPICAL_CELL.at(contrast)
        return np.asarray(is_close & (excess.max(axis=1) <= _WORST_CELL.at(contrast)))


def _with_neighbours(cells: NDArray[np.uint8], brightness: Floats) -> NDArray[np.intp]:
    """The rows that have one, darkest first."""
    contrast = np.empty(len(cells), np.float32)
    for start in range(0, len(cells), _TILE_COLUMNS):
        contrast[start : start + _TILE_COLUMNS] = _rms(_centred(cells[start : start + _TILE_COLUMNS]))
    order = np.argsort(brightness, kind="stable")
    order = order[contrast[order] >= _FLAT]
    brightness, contrast = brightness[order], contrast[order]
    # |a - b|² ≤ limit, arranged so that the matrix takes one product and one subtraction.
    halves = CELLS * contrast**2 / 2
    floors = halves - CELLS * _NEIGHBOUR.at(contrast) ** 2 / 2
    found = np.zeros(len(order), bool)
    for start in range(0, len(order), _TILE_ROWS):
        rows = slice(start, start + _TILE_ROWS)
        left = _centred(cells[order[rows]])
        end = int(brightness.searchsorted(brightness[rows][-1] + np.float32(_BRIGHTNESS), "right"))
        for first in range(start, end, _TILE_COLUMNS):
            columns = slice(first, min(first + _TILE_COLUMNS, end))
            products = left @ _centred(cells[order[columns]]).T
            products -= halves[columns]
            if first == start:
                np.fill_diagonal(products, -np.inf)
            close = products >= floors[rows, None]
            found[rows] |= close.any(axis=1)
            found[columns] |= close.any(axis=0)
    return order[found]


def _centred(cells: NDArray[np.uint8]) -> Floats:
    floats = cells.astype(np.float32)
    floats -= floats.mean(axis=1, keepdims=True)
    return floats


def _rms(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows) / CELLS))
