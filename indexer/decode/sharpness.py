"""How sharp a picture is, judged from the model's input. At that size it tells only plain blur.

Across a sharp edge, neighbours differ as much as pixels that are two apart. Across a blurred one they differ
half as much. So the ratio of the two does not depend on exposure or on contrast.
"""

from operator import mul

from PIL import Image, ImageChops

from indexer.decode.geometry import Size, Target
from indexer.spec.frame import Frame

_LINES = 18  # About so many are looked at, each way.
_POWER = 4  # The strongest edges decide, so a blurred background does not count against a portrait.
_WEIGHTS = [float(level**_POWER) for level in range(256)]
_FLOOR = 2**_POWER  # Where there is no edge, rounding to whole levels must not pass for one.


def measure(pixels: bytes, frame: Frame, upright: Size) -> float:
    """From 0 to 1, in the worse of the two directions, since a shake blurs only one."""
    width, height = Target(frame, shortcuts=True).window(upright, 1).size  # Without any padding.
    left, top = 3 * ((frame.width - width) // 2), (frame.height - height) // 2
    step = min(width, height) // _LINES | 1  # Odd, so that the middle of a step is a green sample.
    across, down = width // step, height // step
    if min(width, height) < 3:
        return 0.0
    samples = Image.frombuffer("L", (3 * frame.width, frame.height), pixels, "raw", "L", 0, 1)
    box = left, top, left + 3 * step * across, top + step * down
    rows = samples.resize((step * across, down), Image.Resampling.NEAREST, box)
    columns = samples.resize((across, step * down), Image.Resampling.NEAREST, box)
    ratios = (
        _contrast(lines, x, y) / (_contrast(lines, 2 * x, 2 * y) + _FLOOR)
        for lines, x, y in ((rows, 1, 0), (columns, 0, 1))
    )
    return round(float(min(*ratios, 1) ** (1 / _POWER)), 4)


def _contrast(lines: Image.Image, x: int, y: int) -> float:
    """Between each pixel and the one that lies `x` to its right and `y` below."""
    differences = ImageChops.difference(lines, lines.crop((x, y, *lines.size)))
    total: float = sum(map(mul, differences.histogram(), _WEIGHTS))
    return total / (differences.width * differences.height)
