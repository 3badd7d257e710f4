"""Whether two grey pictures are one, after a mirror, another shape, a crop or another brightness.

Both are compared by their detail, which is what is left when a blurred copy is taken away. A sky above a
field is in a million photos, and the detail of one is in no other.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from indexer.store.vector_search import Floats

SIDE = 16  # Of the index's sketches.
_COMMON = 12  # The side at which two of those are compared.
_LEAST_DETAIL = 0.25  # Grey levels. A flatter picture matches nothing.
_LEAST_OVERLAP = 0.5
_STEPS = 4
# Where the search for a crop starts: the whole, and the middle of either picture.
_FIRST_SCALES = (1.0, 0.88, 1 / 0.88)


@functools.cache
def _blur(side: int, sigma: float) -> Floats:
    """As a matrix, so that one product blurs the rows and another the columns."""
    places = np.arange(side)
    weights = np.exp(-0.5 * ((places[:, None] - places) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # Subnormal numbers would slow every product.
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _band(cells: Floats, fine: float, coarse: float) -> Floats:
    """The detail between two sizes, of a square or a stack of them."""
    first, second = _blur(cells.shape[-1], fine), _blur(cells.shape[-1], coarse)
    return np.asarray(first @ cells @ first.T - second @ cells @ second.T)


def _sampling(places: NDArray[np.floating], side: int) -> Floats:
    """Matrices that read a row of `side` cells at these places, which run from -1 to 1."""
    at = np.clip((places + 1) * side / 2 - 0.5, 0, side - 1)
    return np.asarray(np.maximum(0, 1 - np.abs(at[..., None] - np.arange(side))), np.float32)


@functools.cache
def _centres(side: int) -> Floats:
    return np.asarray((np.arange(side) + 0.5) * 2 / side - 1, np.float32)


def _unit(cells: Floats) -> Floats:
    rows = cells.reshape(len(cells), cells.shape[1] * cells.shape[2])
    rows = rows - rows.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(lengths, _LEAST_DETAIL * rows.shape[1] ** 0.5))


def outlines(sketches: Floats) -> Floats:
    """A short unit vector for each sketch, close for copies that the model may see as far apart."""
    halve = _sampling(_centres(SIDE // 2), SIDE)
    return _unit(halve @ _band(sketches, 0.7, 3.0) @ halve.T)


def mirrored(outlines: Floats) -> Floats:
    return outlines.reshape(-1, SIDE // 2, SIDE // 2)[..., ::-1].reshape(outlines.shape)


def sketch_likeness(one: Floats, other: Floats, shown: Floats, other_shown: Floats) -> Floats:
    """For pairs of sketches, the correlation as they are and with one mirrored, in two rows.

    A sketch shows the middle of its picture: `shown` is the part of its height and of its width.
    """
    common, details = np.minimum(shown, other_shown), []
    for cells, part in ((one, shown), (other, other_shown)):
        down, across = _sampling((common / part).T[..., None] * _centres(_COMMON), SIDE)
        details.append(_band(down @ cells @ across.swapaxes(1, 2), 0.6, 2.0))
    first = _unit(details[0])
    return np.stack([np.vecdot(first, _unit(turned)) for turned in (details[1], details[1][..., ::-1])])


def likeness(one: Floats, other: Floats, enough: float) -> float:
    """For two whole pictures as squares: the correlation of their detail, once one is laid over the other."""
    best = 0.0
    for scale in _FIRST_SCALES:
        fit = np.array([scale, 0, scale, 0], np.float32)
        for size in (4.0, 2.0, 1.0):
            detail, others = _band(one, size, 3 * size), _band(other, size, 3 * size)
            for _ in range(_STEPS):
                fit = _improved(fit, detail, others)
        best = max(best, _agreement(fit, one, other))
        if best >= enough:
            break
    return best


def _laid_over(fit: Floats, cells: Floats) -> tuple[Floats, Floats]:
    """`fit` is the scale and the shift, down and across. Also returns where the picture reaches."""
    side = len(cells)
    places = fit[::2, None] * _centres(side) + fit[1::2, None]
    down, across = _sampling(places, side)
    reaches = np.abs(places) < 1
    return down @ cells @ across.T, np.outer(*reaches).astype(np.float32)


def _improved(fit: Floats, detail: Floats, other: Floats) -> Floats:
    """One step of Gauss and Newton, with the contrast as a fifth unknown."""
    side, (moved, inside) = len(detail), _laid_over(fit, other)
    down, across = np.gradient(moved, 2 / side)
    down, across, centres = down / fit[0], across / fit[2], _centres(side)
    slopes = np.stack([down * centres[:, None], down, across * centres, across, moved]) * inside
    slopes = slopes.reshape(5, -1)
    *steps, gain = np.linalg.solve(slopes @ slopes.T + 1e-3 * np.eye(5), slopes @ detail.ravel())
    if gain < 0.05:
        return fit
    better = fit + np.clip(np.array(steps) / gain, -0.06, 0.06)
    return np.asarray(np.clip(better, [0.6, -0.4] * 2, [1.6, 0.4] * 2), np.float32)


def _agreement(fit: Floats, one: Floats, other: Floats) -> float:
    """Each region counts alike, so that a shared frame or a logo does not outweigh a different subject."""
    moved, inside = _laid_over(fit, other)
    if min(inside.mean(), inside.mean() * fit[0] * fit[2]) < _LEAST_OVERLAP:
        return 0.0
    pair = np.stack([one, moved])
    # Brightening burns highlights out, and they then say nothing. A white page is white in both.
    is_burnt = pair > 252
    inside = inside * (is_burnt[0] == is_burnt[1])
    details, around = _band(pair, 0.8, 2.0) * inside, _blur(len(one), 4.0)
    if (details.std(axis=(1, 2)) < _LEAST_DETAIL).any():
        return 0.0
    evened = details / np.sqrt(around @ details**2 @ around.T + 1)
    return float(np.sum(evened[0] * evened[1]) / np.sqrt(np.sum(evened**2, axis=(1, 2)).prod()))
