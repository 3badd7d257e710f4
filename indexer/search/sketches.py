"""Which 16 × 16 grey sketches show the same picture.

Resizing and compressing move a cell's average very little. Two sketches match when they differ by a small
part of their own contrast, overall and in every cell. So pale pictures, such as pages of text, must match
more closely than bold ones, and flat pictures, whose sketches say nothing, never match.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from indexer.store.blocks import Floats, Ids

CELLS = 256
# In grey levels, as root mean squares over the cells.
_FLAT = 2.0
_NOISE, _OF_CONTRAST, _MOST = 0.6, 0.045, 3.0
_WORST_CELL = 4.0  # Times the tolerance.
_TILE_ROWS, _TILE_COLUMNS = 512, 4096


class Sketches:
    """Kept in order of brightness, which differs by no more than the sketches do: a match lies nearby."""

    def __init__(self, content_ids: Ids, cells: NDArray[np.uint8]) -> None:
        brightness = cells.mean(axis=1, dtype=np.float32)
        order = np.argsort(brightness, kind="stable")
        self._ids, self._cells, self._brightness = content_ids[order], cells[order], brightness[order]
        self._tolerance = np.empty(len(order), np.float32)
        self._coarse = np.empty((len(order), 16), np.float32)
        for start in range(0, len(order), _TILE_COLUMNS):
            rows = slice(start, start + _TILE_COLUMNS)
            tile = self._cells[rows].astype(np.float32)
            self._tolerance[rows] = _tolerance(tile.std(axis=1))
            self._coarse[rows] = tile.reshape(-1, 4, 4, 4, 4).mean(axis=(2, 4)).reshape(-1, 16)
        self._places: dict[int, int] | None = None

    @classmethod
    def with_neighbours(cls, rows: Iterable[tuple[int, bytes]]) -> "Sketches":
        """Only those that may match another, which in most libraries is a small part."""
        ids, cells = [], bytearray()
        for content_id, sketch in rows:
            ids.append(content_id)
            cells += sketch
        every = cls(np.array(ids, np.int64), np.frombuffer(cells, np.uint8).reshape(-1, CELLS))
        kept = every._have_neighbours()
        return cls(every._ids[kept], every._cells[kept])

    @property
    def content_ids(self) -> list[int]:
        return list(self._ids.tolist())

    def neighbours(self, content_id: int) -> list[int]:
        """The others that match this content."""
        if self._places is None:
            self._places = {content: place for place, content in enumerate(self.content_ids)}
        if (place := self._places.get(content_id)) is None:
            return []
        tolerance = self._tolerance[place]
        start, end = np.searchsorted(self._brightness, self._brightness[place] + [-tolerance, tolerance])
        gaps = self._coarse[start:end] - self._coarse[place]
        near = start + np.flatnonzero(np.einsum("ij,ij->i", gaps, gaps) <= 16 * tolerance**2)
        gaps = self._cells[near] - self._cells[place].astype(np.float32)
        allowed = np.minimum(self._tolerance[near], tolerance)
        match = np.sqrt(np.square(gaps).mean(axis=1)) < allowed
        match &= np.abs(gaps).max(axis=1) <= _WORST_CELL * allowed
        return list(self._ids[near[match & (near != place)]].tolist())

    def _have_neighbours(self) -> NDArray[np.bool_]:
        found = np.zeros(len(self._ids), bool)
        usable = np.flatnonzero(self._tolerance)
        brightness = self._brightness[usable]
        for start in range(0, len(usable), _TILE_ROWS):
            rows = usable[start : start + _TILE_ROWS]
            end = np.searchsorted(
                brightness, self._brightness[rows[-1]] + self._tolerance[rows].max(), "right"
            )
            left, left_squares = self._centred(rows)
            # |a - b|² < limit, arranged so that the matrix takes one product and one subtraction.
            floor = ((left_squares - CELLS * self._tolerance[rows] ** 2) / 2 - 1)[:, None]
            for first in range(start, end, _TILE_COLUMNS):
                columns = usable[first : min(first + _TILE_COLUMNS, end)]
                right, right_squares = self._centred(columns)
                products = left @ right.T
                products -= right_squares / 2
                if first == start:
                    np.fill_diagonal(products, -np.inf)
                close = products > floor
                found[rows] |= close.any(axis=1)
                found[columns] |= close.any(axis=0)
        return found

    def _centred(self, places: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """Around 128, sums of products stay small enough for fp32 to hold them exactly."""
        cells = self._cells[places] - np.float32(128)
        return cells, np.einsum("ij,ij->i", cells, cells)


def _tolerance(contrast: Floats) -> Floats:
    return np.where(contrast < _FLAT, 0, np.minimum(_NOISE + _OF_CONTRAST * contrast, _MOST))
