"""From decoded pixels to the window that was asked for: crop, shrink, and only then convert and turn."""

import math
from collections.abc import Callable
from importlib.util import find_spec

from PIL import Image

from indexer.decode import colour
from indexer.decode.geometry import Area, Size, Target, Window
from indexer.report.units import MB
from indexer.spec.frame import Frame

_HAS_SIMD = find_spec("cykooz_resizer") is not None  # It has no wheels for some platforms.
if _HAS_SIMD:
    import cykooz_resizer as simd

Image.MAX_IMAGE_PIXELS = None  # The memory guard decides what is too large.
# glibc hands freed memory back to the system, so each picture would fault in hundreds of fresh pages: a
# quarter of a small JPEG's time. Once it has seen a large block freed, it keeps twice that (see mallopt(3)).
bytes(6 * MB)

# Gives a rectangle of the stored picture as layers: one image, or for deep samples one F image a band.
Fetch = Callable[[Area], list[Image.Image]]

_FILTERS = {"bicubic": Image.Resampling.BICUBIC, "bilinear": Image.Resampling.BILINEAR}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_MOST_SIMD_PIXELS = 1_000_000  # It needs two copies of the picture.
_MARGIN = 1e-6  # A box that rounding has pushed past the edge would be refused.
_STRIP_PIXELS = 1 << 18
# Blocks of pixels are averaged first, as long as this many are left for each pixel drawn.
_QUICK_GAP, _PREVIEW_GAP, _EXACT_GAP = 3, 1.5, 64


def render(image: Image.Image, window: Window, profile: bytes | None) -> Image.Image:
    """Draw the window from a picture that is whole in memory."""
    # Not by one `resize`: Pillow orders its two passes by the picture's shape, and a cut changes that.
    return render_strips(image.crop, image.size, image.mode, window, profile)


def simd_cost(mode: str, size: Size, target: Target) -> int:
    """The memory that `render_simd` takes, or 0 if it is not for this picture."""
    suits = _HAS_SIMD and target.shortcuts and mode == "RGB" and math.prod(size) <= _MOST_SIMD_PIXELS
    return 12 * math.prod(size) if suits else 0


def render_simd(image: Image.Image, window: Window, profile: bytes | None) -> Image.Image:
    """Like `render`, up to rounding. Pillow takes longer to scale a small JPEG than to decode it."""
    left, top, right, bottom = window.box
    is_bicubic = window.target.frame.interpolation == "bicubic"
    kernel = simd.FilterType.catmull_rom if is_bicubic else simd.FilterType.bilinear
    crop = simd.CropBox(left, top, right - left - _MARGIN, bottom - top - _MARGIN)
    options = simd.ResizeOptions(simd.ResizeAlg.convolution(kernel), use_alpha=False, crop_box=crop)
    stored = simd.ImageData(*image.size, simd.PixelType.U8x4, image.tobytes("raw", "RGBX"))
    scaled = simd.ImageData(*window.size, simd.PixelType.U8x4)
    simd.Resizer().resize(stored, scaled, options)
    return finish(Image.frombytes("RGB", window.size, scaled.get_buffer(), "raw", "RGBX"), window, profile)


def render_strips(
    crop: Callable[[Area], Image.Image], stored: Size, mode: str, window: Window, profile: bytes | None
) -> Image.Image:
    """Draw the window from a picture of any mode that is handed over a rectangle at a time."""
    layers = shrink(lambda area: [scalable(crop(area))], stored, window)
    if layers[0].mode == "F":
        layers = colour.to_eight_bits(layers, 65535 if mode.startswith("I;16") else None)
    return finish(layers[0], window, profile)


def scalable(image: Image.Image) -> Image.Image:
    """The same pixels in a mode in which they can be averaged."""
    if image.mode in ("RGBa", "La", "CMYK", "LAB"):
        return image
    if image.mode == "F" or image.mode.startswith("I"):
        return image.convert("F")
    plain = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        return image.convert(plain + "A").convert(plain + "a")
    return image if image.mode == plain else image.convert(plain)


def shrink(fetch: Fetch, stored: Size, window: Window) -> list[Image.Image]:
    """Scale strip by strip, top down. The result is that of one `resize` of the whole picture."""
    resample = _FILTERS[window.target.frame.interpolation]
    factors = _factors(window)
    left, top, right, bottom = window.reach(stored)
    box = window.within((left, top), factors).box
    width, rows = window.size[0], math.ceil((bottom - top) / factors[1])
    step = strip_rows(stored, window)
    narrowed: list[Image.Image] = []
    for y in range(top, bottom, step):
        layers = fetch((left, y, right, min(y + step, bottom)))
        narrowed = narrowed or [Image.new(layer.mode, (width, rows)) for layer in layers]
        for layer, canvas in zip(layers, narrowed, strict=True):
            strip = layer if factors == (1, 1) else layer.reduce(factors)
            strip = strip.resize((width, strip.height), resample, (box[0], 0, box[2], strip.height))
            canvas.paste(strip, (0, (y - top) // factors[1]))
    return [canvas.resize(window.size, resample, (0, box[1], width, box[3])) for canvas in narrowed]


def render_cost(stored: Size, window: Window, layers: int = 1) -> int:
    """The memory that scaling takes, beside the decoded picture."""
    factors = _factors(window)
    left, top, right, bottom = window.reach(stored)
    width = max(right - left, window.size[0])
    strip = (width + 2) * strip_rows(stored, window)
    narrowed = (window.size[0] + 2) * ((bottom - top) // factors[1] + 1 + window.size[1])
    weights = 48 * ((right - left) // factors[0] + (bottom - top) // factors[1])
    return 4 * (layers * (4 * strip + narrowed)) + weights + MB


def image_cost(size: Size, mode: str) -> int:
    """The memory of a Pillow image, with its table of rows."""
    pixel = 1 if mode in ("1", "L", "P") else 2 if mode.startswith("I;16") else 4
    return (size[0] * pixel + 8) * size[1]


def finish(small: Image.Image, window: Window, profile: bytes | None) -> Image.Image:
    return turn(colour.to_srgb(small, profile), window.orientation)


def turn(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def pad(image: Image.Image, frame: Frame) -> Image.Image:
    if image.size == (frame.width, frame.height):
        return image
    canvas = Image.new("RGB", (frame.width, frame.height), (frame.fill,) * 3)
    canvas.paste(image, ((frame.width - image.width) // 2, (frame.height - image.height) // 2))
    return canvas


def _factors(window: Window) -> Size:
    target = window.target
    gap = _EXACT_GAP if not target.shortcuts else _PREVIEW_GAP if target.preview else _QUICK_GAP
    across, down = window.steps
    return max(1, int(across / gap)), max(1, int(down / gap))


def strip_rows(stored: Size, window: Window) -> int:
    left, top, right, bottom = window.reach(stored)
    multiple = _factors(window)[1]
    rows = _STRIP_PIXELS // max(right - left, window.size[0])
    return min(bottom - top, max(1, rows // multiple) * multiple)
