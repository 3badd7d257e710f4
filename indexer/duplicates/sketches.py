"""Which sketches show the same picture: the index's, of 16 × 16 grey cells, and the fine ones from files.

Resizing and compressing move a cell's average very little. Every limit for the index's sketches is a part of
the picture's own contrast, so pale pictures, such as pages of text, must match more closely than bold ones.
Flat pictures, whose sketches say nothing, never match.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from indexer.duplicates.inverted import ALL_PAIRS_UP_TO, InvertedFile, Points, unit

SIDE = 16
CELLS = SIDE * SIDE
_PAGE = 2048

Floats = NDArray[np.float32]
Places = NDArray[np.intp]


class _Limit(NamedTuple):
    of_contrast: float
    most: float

    def at(self, contrast: Floats) -> Floats:
        return np.asarray(np.minimum(self.of_contrast * contrast, self.most))


# In grey levels. Contrast is the standard deviation of the cells.
_FLAT = 4.0
_BRIGHTNESS = np.float32(3)  # Sharpening lightens or darkens a whole picture. The other limits come on top.
_NEIGHBOUR = _Limit(0.15, 5.0)  # Root mean square of the differences.
_TYPICAL_CELL = _Limit(0.08, 1.6)  # The same, of those that rounding does not explain.
_WORST_CELL = _Limit(0.33, 8.0)
# A resized copy's centre is cut up to a pixel further along, which shifts this part of an edge between cells.
_EDGE_RESIZED, _EDGE_SAME_SIZE = 0.08, 0.01

# For fine sketches, where filters differ on every edge. A spot is a cell that differs by this many levels,
# plus this many times the typical difference.
_FINE_EDGE, _SPOT_LEVELS, _SPOT_TIMES = 0.15, 2.0, 6.0
_CLEAR_LEAD = 1 / 3
_RUNNERS_UP = 8


class Sketches:
    """Keeps only those that are close to another, which in most libraries is a small part.

    Two pictures with different dates are never compared, so a time-lapse costs no more than its frames.
    A place is a position in `ids`, which are in order of brightness.
    """

    def __init__(self, rows: Iterable[tuple[int, bytes, str | None]]) -> None:
        ids, dates, joined = [], [], bytearray()
        for content_id, sketch, taken in rows:
            ids.append(content_id)
            dates.append(taken)
            joined += sketch
        cells = np.frombuffer(joined, np.uint8).reshape(-1, CELLS)
        brightness = cells.mean(axis=1, dtype=np.float32)
        kept = _with_neighbours(cells, brightness, dates)
        self.ids = [ids[row] for row in kept]
        self._brightness, self._cells = brightness[kept], _centred(cells[kept])
        self._contrast = _rms(self._cells)
        self._dates = [dates[row] for row in kept]
        self._by_date = _by_date(range(len(kept)), self._dates)
        self._date_numbers = np.empty(len(kept), np.intp)
        for number, places in enumerate(self._by_date.values()):
            self._date_numbers[places] = number
        self._index = InvertedFile(shapes := _shapes(cells[kept]))
        self._probes = self._index.probes(shapes)

    def neighbours(self, place: int, among: NDArray[np.bool_]) -> tuple[Places, Floats]:
        """The places that are close enough for `match` to be worth asking, closest first, and how close.

        For a dated picture, they are those of the same second.
        """
        level, contrast = self._brightness[place], self._contrast[place]
        if not (taken := self._dates[place]) or len(places := self._by_date[taken]) > ALL_PAIRS_UP_TO:
            places = self._index.under(self._probes[place])
        if taken:
            places = places[self._date_numbers[places] == self._date_numbers[place]]
        places = places[among[places] & (np.abs(self._brightness[places] - level) <= _BRIGHTNESS)]
        products = np.vecdot(self._cells[places], self._cells[place])  # `@` would wake threads.
        squares = self._contrast[places] ** 2 + contrast**2 - 2 * products / CELLS
        near = np.flatnonzero(squares <= _NEIGHBOUR.at(contrast) ** 2)
        near = near[np.argsort(squares[near])]
        return places[near], np.sqrt(np.maximum(squares[near], 0))

    def match(self, place: int, others: list[int], resized: list[bool]) -> NDArray[np.bool_]:
        edges = _edges(self._cells[place].reshape(SIDE, SIDE)).ravel()
        explained = np.outer(np.where(resized, _EDGE_RESIZED, _EDGE_SAME_SIZE), edges)
        excess = np.maximum(np.abs(self._cells[others] - self._cells[place]) - explained, 0)
        contrast = np.minimum(self._contrast[others], self._contrast[place])
        is_close = _rms(excess) <= _TYPICAL_CELL.at(contrast)
        return np.asarray(is_close & (excess.max(axis=1) <= _WORST_CELL.at(contrast)))


def differ_in_a_spot(one: Floats, other: Floats) -> bool:
    """Compares two fine sketches. Compression spreads its errors, while a blink changes one spot."""
    difference = np.abs((signed := one - other) - np.median(signed))
    limit = _SPOT_LEVELS + _SPOT_TIMES * np.sqrt(np.mean(difference**2))
    return bool((difference - _FINE_EDGE * _edges(one)).max() > limit)


def clearly_nearest(copy: Floats, frames: Iterable[tuple[int, Floats]]) -> int | None:
    """The frame whose fine sketch the copy was made from, if it stands out.

    A copy keeps much of what sets its frame apart from another, even if that is only the sensor's noise. Its
    lead over that other is 1 if it keeps all. The copy of a frame that is not here has a lead of about 0.
    """
    measured = ((np.var(cells - copy), place, cells) for place, cells in frames)
    if not (closest := heapq.nsmallest(1 + _RUNNERS_UP, measured)):
        return None
    (least, nearest, cells), *others = closest
    is_clear = all(distance - least > _CLEAR_LEAD * np.var(cells - rival) for distance, _, rival in others)
    return nearest if is_clear else None


def _with_neighbours(cells: NDArray[np.uint8], brightness: Floats, dates: list[str | None]) -> list[int]:
    """The rows that have one, darkest first."""
    contrast = np.empty(len(cells), np.float32)
    for start in range(0, len(cells), _PAGE):
        contrast[start : start + _PAGE] = _rms(_centred(cells[start : start + _PAGE]))
    order = np.argsort(brightness, kind="stable")
    order = order[contrast[order] >= _FLAT]
    # |a - b|² ≤ limit, arranged so that the matrix takes one product and one subtraction.
    halves = CELLS * contrast**2 / 2
    floors = halves - CELLS * _NEIGHBOUR.at(contrast) ** 2 / 2
    found = np.zeros(len(cells), bool)

    def compare(these: Places, those: Places) -> None:
        tiles: Iterable[tuple[Places, Places]] = [(np.arange(len(these)), np.arange(len(those)))]
        if max(len(these), len(those)) > ALL_PAIRS_UP_TO:
            tiles = InvertedFile(_shapes(cells[those])).tiles(_shapes(cells[these]))
        for asking, filed in tiles:
            rows, columns = these[asking], those[filed]
            products = _centred(cells[rows]) @ _centred(cells[columns]).T
            products -= halves[columns]
            one, other = np.nonzero(products >= floors[rows, None])
            one, other = rows[one], columns[other]
            is_close = (one != other) & (np.abs(brightness[one] - brightness[other]) <= _BRIGHTNESS)
            found[one[is_close]] = found[other[is_close]] = True

    by_date = _by_date(order.tolist(), dates)
    for rows in by_date.values():
        if len(rows) > 1:
            compare(rows, rows)
    if None in by_date:
        compare(by_date[None], order[~np.isin(order, by_date[None])])
    return list(order[found[order]].tolist())


def _by_date(rows: Iterable[int], dates: list[str | None]) -> dict[str | None, Places]:
    lists = defaultdict(list)
    for row in rows:
        lists[dates[row]].append(row)
    return {taken: np.array(same) for taken, same in lists.items()}


def _shapes(cells: NDArray[np.uint8]) -> Points:
    """Each sketch at half the side, without its brightness and its contrast: what the index goes by."""
    shapes = np.empty((len(cells), CELLS // 4), np.float16)
    for start in range(0, len(cells), _PAGE):
        page = _centred(cells[start : start + _PAGE]).reshape(-1, SIDE, SIDE)
        rows = page[:, ::2] + page[:, 1::2]
        shapes[start : start + _PAGE] = unit((rows[..., ::2] + rows[..., 1::2]).reshape(len(page), -1))
    return shapes


def _edges(cells: Floats) -> Floats:
    """For each cell of a square, the range of itself and the eight around it."""
    side, padded = len(cells), np.pad(cells, 1, "edge")
    return np.asarray(np.ptp([padded[y : y + side, x : x + side] for y in range(3) for x in range(3)], 0))


def _centred(cells: NDArray[np.uint8]) -> Floats:
    floats = cells.astype(np.float32)
    floats -= floats.mean(axis=1, keepdims=True)
    return floats


def _rms(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows) / CELLS))
