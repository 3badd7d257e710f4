"""Which part of a picture is wanted, and at what size. The rounding is torchvision's, to the pixel."""

import math
from collections.abc import Callable
from typing import NamedTuple

from indexer.spec.frame import Frame

Size = tuple[int, int]
Area = tuple[int, int, int, int]  # Left, top, right, bottom.
Box = tuple[float, float, float, float]

# For each EXIF orientation: the stored picture's columns run backwards; its rows run backwards.
_REVERSED = {2: (1, 0), 3: (1, 1), 4: (0, 1), 6: (0, 1), 7: (1, 1), 8: (1, 0)}
# For each EXIF orientation, the matrix that takes a stored point to the upright one.
_MATRICES = {1: (1, 0, 0, 1), 2: (-1, 0, 0, 1), 3: (-1, 0, 0, -1), 4: (1, 0, 0, -1)}
_MATRICES |= {5: (0, 1, 1, 0), 6: (0, -1, 1, 0), 7: (0, -1, -1, 0), 8: (0, 1, -1, 0)}


def turn_between(applied: int, wanted: int) -> int:
    """The orientation that is left to apply."""
    (a, b, c, d), (e, f, g, h) = _MATRICES[wanted], _MATRICES[applied]
    left = a * e + b * f, a * g + b * h, c * e + d * f, c * g + d * h
    return next(orientation for orientation, matrix in _MATRICES.items() if matrix == left)


def turned(size: Size, orientation: int) -> Size:
    """The upright size of a stored picture, or the reverse."""
    return (size[1], size[0]) if orientation >= 5 else size


def same_shape(one: Size, other: Size, tolerance: float = 0.02) -> bool:
    return math.isclose(one[0] * other[1], one[1] * other[0], rel_tol=tolerance)


class Window(NamedTuple):
    """Scale `box` of the stored picture to `size`, then turn it by `orientation`."""

    box: Box
    size: Size
    orientation: int
    target: "Target"  # What it is drawn for.

    @property
    def steps(self) -> tuple[float, float]:
        """Stored pixels for each scaled pixel, across and down."""
        left, top, right, bottom = self.box
        return (right - left) / self.size[0], (bottom - top) / self.size[1]

    def reach(self, bounds: Size) -> Area:
        """The stored pixels that scaling reads: the box, and the filter's two steps around it."""
        left, top, right, bottom = self.box
        across, down = (2 * max(step, 1) + 1 for step in self.steps)
        return (
            max(0, math.floor(left - across)),
            max(0, math.floor(top - down)),
            min(bounds[0], math.ceil(right + across)),
            min(bounds[1], math.ceil(bottom + down)),
        )

    def within(self, origin: Size, factors: tuple[float, float]) -> "Window":
        """The same window on a copy that starts at `origin` and is smaller by `factors`."""
        left, top, right, bottom = (
            (edge - origin[i % 2]) / factors[i % 2] for i, edge in enumerate(self.box)
        )
        return self._replace(box=(left, top, right, bottom))


class Target(NamedTuple):
    """What is to be drawn: a model's input, or a preview that fits inside the frame."""

    frame: Frame
    shortcuts: bool
    preview: bool = False

    def window(self, stored: Size, orientation: int) -> Window:
        upright = turned(stored, orientation)
        scaled = self._scaled(upright)
        size = min(scaled[0], self.frame.width), min(scaled[1], self.frame.height)
        whole: Callable[[float], int] = math.floor if self.frame.rounds_down else round
        start = whole((scaled[0] - size[0]) / 2), whole((scaled[1] - size[1]) / 2)
        scaled, size, start = (turned(pair, orientation) for pair in (scaled, size, start))
        edges = []
        for axis, backwards in enumerate(_REVERSED.get(orientation, (0, 0))):
            first = scaled[axis] - size[axis] - start[axis] if backwards else start[axis]
            edges.append([edge * stored[axis] / scaled[axis] for edge in (first, first + size[axis])])
        (left, right), (top, bottom) = edges
        return Window((left, top, right, bottom), size, orientation, self)

    def accepts(self, embedded: Size, stored: Size, orientation: int, density: float) -> bool:
        """Whether an embedded picture can stand in. For a model it needs `density` pixels for each one."""
        step = min(self.window(stored, orientation).steps) * embedded[0] / stored[0]
        return self.shortcuts and step >= (0.98 if self.preview else density)

    def _scaled(self, upright: Size) -> Size:
        """The size that the whole picture would be scaled to, before cropping or padding."""
        (width, height), frame = upright, self.frame
        if frame.crop != 1:
            frame = frame._replace(width=int(frame.width / frame.crop), height=int(frame.height / frame.crop))
        if frame.resize_mode == "squash":
            return frame.width, frame.height
        if frame.resize_mode == "shortest" and frame.width == frame.height:
            long = int(frame.width * max(upright) / min(upright))
            return (frame.width, long) if width <= height else (long, frame.height)
        ratio = (max if frame.resize_mode == "longest" else min)(width / frame.width, height / frame.height)
        if self.preview:
            ratio = max(ratio, 1)
        return max(1, round(width / ratio)), max(1, round(height / ratio))
