"""HEIC and HIF, through pillow-heif. libheif applies the rotation; the EXIF orientation only repeats it."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import pillow_heif
from PIL import Image

from indexer.decode import profiles, render
from indexer.decode.containers import require_media
from indexer.decode.errors import UnsupportedError
from indexer.decode.fileview import FileView
from indexer.decode.formats import Header, Route
from indexer.decode.geometry import Area, Size, Target, same_shape
from indexer.decode.metadata import describe
from indexer.report.units import MB

pillow_heif.options.DECODE_THREADS = 0
pillow_heif.options.DEPTH_IMAGES = pillow_heif.options.AUX_IMAGES = False

_THUMBNAIL_DENSITY = 0.9
_CODEC_BYTES = 24 * MB  # With the stack of libde265's worker thread.


def read_header(file: FileView, name: str) -> Header:
    require_media(file, name)
    primary = _open(file)
    size, info = primary.size, primary.info
    about = describe(info.get("exif"), info.get("xmp"))
    nclx = info.get("nclx_profile")
    named = nclx and profiles.from_code_points(nclx["color_primaries"], nclx["transfer_characteristics"])
    profile = info.get("icc_profile") or named or about.profile
    thumbnails = sorted(_thumbnail_sizes(primary))
    deep, has_alpha = info["bit_depth"] > 8, primary.has_alpha
    tiling = info.get("tiling")
    tile = tiling["tile_width"] * tiling["tile_height"] if tiling else size[0] * size[1]

    def cost(size: Size, coded_pixels: int, target: Target) -> int:
        samples = (4 if has_alpha else 3) * (2 if deep else 1)
        pixels = samples * (2.5 * size[0] * size[1] + 2 * coded_pixels) + 4 * coded_pixels
        scaling = render.render_cost(size, target.window(size, 1))
        return int(pixels) + 2 * file.size + _CODEC_BYTES + scaling

    def routes(target: Target) -> Iterator[Route]:
        copies = (small for small in thumbnails if small < size and same_shape(small, size))
        if small := next((s for s in copies if target.accepts(s, size, 1, _THUMBNAIL_DENSITY)), None):
            draw = functools.partial(_draw_thumbnail, file, small, target, profile)
            yield Route(cost(small, small[0] * small[1], target), draw)
        yield Route(cost(size, tile, target), lambda: _draw(file, target, profile))

    return Header(name, size, 1, about.metadata, routes)


def _open(file: FileView) -> Any:
    """The primary picture. Of a file on disk, only the parts in use are read."""
    container = pillow_heif.HeifFile(  # type: ignore[no-untyped-call]
        file.file, convert_hdr_to_8bit=True, remove_stride=False, lazy_read=True, filename=""
    )
    return container[container.primary_index]


def _thumbnail_sizes(primary: Any) -> Iterator[Size]:
    for index in range(len(primary.info["thumbnails"])):
        with contextlib.suppress(ValueError, RuntimeError, SyntaxError, EOFError, IndexError):
            yield primary.get_thumbnail(index).size


def _draw_thumbnail(file: FileView, size: Size, target: Target, profile: bytes | None) -> Image.Image:
    image: Image.Image = pillow_heif.HeifImageFile(file)  # type: ignore[no-untyped-call]
    if not image.draft(None, size):  # It checks that the crop, rotation and colours are the picture's own.
        raise UnsupportedError("the thumbnail does not show the same frame")
    image.load()
    return render.render(image, target.window(image.size, 1), profile)


def _draw(file: FileView, target: Target, profile: bytes | None) -> Image.Image:
    """Scale straight from libheif's buffer: a Pillow copy would double the memory."""
    primary = _open(file)
    pixels, stride = memoryview(primary.data), primary.stride
    mode, size = primary.mode, primary.size

    def crop(area: Area) -> Image.Image:
        left, top, right, bottom = area
        rows = pixels[top * stride : bottom * stride]
        strip = Image.frombytes(mode, (size[0], bottom - top), rows, "raw", mode, stride)
        return strip.crop((left, 0, right, strip.height))

    return render.render_strips(crop, size, mode, target.window(size, 1), profile)
