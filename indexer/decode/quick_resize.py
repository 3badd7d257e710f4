"""Pillow's filters in SIMD. For a small JPEG, Pillow's own scaling takes longer than the decoding."""

from importlib.util import find_spec

from PIL import Image

from indexer.decode.geometry import Box, Size

_INSTALLED = find_spec("cykooz_resizer") is not None  # It has no wheels for some platforms.
if _INSTALLED:
    import cykooz_resizer as simd

_MOST_PIXELS = 1_000_000  # It needs two copies of the picture.
_MARGIN = 1e-6  # A box that rounding has pushed past the edge would be refused.


def suits(mode: str, size: Size) -> bool:
    return _INSTALLED and mode == "RGB" and size[0] * size[1] <= _MOST_PIXELS


def cost(size: Size) -> int:
    return 12 * size[0] * size[1]


def resize(image: Image.Image, size: Size, interpolation: str, box: Box) -> Image.Image:
    """As `Image.resize`, but for rounding."""
    left, top, right, bottom = box
    kernel = simd.FilterType.catmull_rom if interpolation == "bicubic" else simd.FilterType.bilinear
    crop = simd.CropBox(left, top, right - left - _MARGIN, bottom - top - _MARGIN)
    options = simd.ResizeOptions(simd.ResizeAlg.convolution(kernel), use_alpha=False, crop_box=crop)
    source = simd.ImageData(*image.size, simd.PixelType.U8x4, image.tobytes("raw", "RGBX"))
    scaled = simd.ImageData(*size, simd.PixelType.U8x4)
    simd.Resizer().resize(source, scaled, options)
    return Image.frombytes("RGB", size, scaled.get_buffer(), "raw", "RGBX")
