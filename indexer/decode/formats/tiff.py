"""TIFF, streamed by libvips. Most RAW formats are TIFFs too, and are handed on from here."""

import contextlib
import importlib
import io
import logging
import math
from collections.abc import Iterator

from PIL import Image, TiffImagePlugin

from indexer.decode import render
from indexer.decode.errors import CorruptError, UnsupportedError
from indexer.decode.fileview import FileView
from indexer.decode.formats import plain, streamed
from indexer.decode.geometry import Size, Target
from indexer.decode.quiet import silenced
from indexer.decode.source import MB, Route, Source
from indexer.decode.tags import Directory, exif_of

logging.getLogger(TiffImagePlugin.__name__).disabled = True

_KIND, _WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC, _MAKE = 254, 256, 257, 258, 259, 262, 271
_STRIP_OFFSETS, _SAMPLES, _ROWS_PER_STRIP, _STRIP_BYTES, _PLANAR = 273, 277, 278, 279, 284
_TILE_WIDTH, _TILE_HEIGHT, _TILE_OFFSETS, _TILE_BYTES = 322, 323, 324, 325
_SUBDIRECTORIES, _EXTRA_SAMPLES, _PROFILE, _DNG_VERSION = 330, 338, 34675, 50706
_SENSOR_DATA = {32803, 34892}  # Colour filter array; linear raw.
_YCBCR = 6
_JPEG = {6, 7}
_MOST_PAGES = 4  # Looked at in search of one that is no thumbnail.


def preload(head: bytes) -> None:
    first = Directory(FileView(io.BytesIO(head)))
    if any(tag in first for tag in (_MAKE, _DNG_VERSION, _SUBDIRECTORIES)):
        importlib.import_module("indexer.decode.formats.raw")


def read_header(file: FileView, name: str) -> Source:
    first = Directory(file)
    if _may_be_raw(first):
        from indexer.decode.formats import raw

        with contextlib.suppress(UnsupportedError):  # An export may keep its RAW's tags.
            return raw.read_header(file, "RAW")
    page, options = _main_page(first)
    size, exif, profile = _size(page), exif_of(first), page.data(_PROFILE)
    if page.number(_BITS) == 64:
        raise UnsupportedError("the TIFF has 64-bit samples; up to 32 bits are read")
    _require_pixel_data(page)

    def routes(target: Target) -> Iterator[Route]:
        window = target.window(size, exif.orientation)
        has_alpha = page.number(_EXTRA_SAMPLES, default=2) != 0  # Not so a saved selection, or infrared.
        # To libvips, a tile that does not decode is only a warning, and comes out black.
        settings = {"unlimited": True, "fail_on": "warning" if _TILE_WIDTH in page else "error", **options}
        loader = streamed.Loader("tiff", _held(page), _pixel_bytes(page), settings, has_alpha)
        if page.number(_PHOTOMETRIC) != _YCBCR or page.number(_COMPRESSION) in _JPEG:  # Else read as RGB.
            yield streamed.route(file, loader, size, window, target, profile)
        if not options:
            yield _whole_route(file, page, target, exif.orientation, profile)

    return Source(name, size, exif.orientation, exif.taken, routes)


def _may_be_raw(first: Directory) -> bool:
    """By structure, since a TIFF exported from a RAW names the camera too."""
    if _DNG_VERSION in first or any(_is_sensor_data(page) for page, _ in _pages(first)):
        return True
    # Some makers hide the sensor data in their own notes, behind a small first picture.
    return _MAKE in first and (
        _is_thumbnail(first) or first.file.size > 8 * math.prod(_size(first)) * _pixel_bytes(first)
    )


def _pages(first: Directory) -> Iterator[tuple[Directory, dict[str, int]]]:
    """The first few directories, each with the options that make libvips read it."""
    yield first, {}
    for number, child in enumerate(first.children(_SUBDIRECTORIES)):
        yield child, {"subifd": number}
    page = first
    for number in range(1, _MOST_PAGES):
        page = page.following()
        yield page, {"page": number}


def _main_page(first: Directory) -> tuple[Directory, dict[str, int]]:
    """The first picture that is no thumbnail."""
    pages = [(page, options) for page, options in _pages(first) if min(_size(page)) > 0]
    if not pages:
        raise CorruptError("the TIFF file is cut short or damaged: its directory cannot be read")
    if any(_is_sensor_data(page) for page, _ in pages):
        raise UnsupportedError("the file is a RAW that LibRaw does not know, or a damaged one")
    return next((pair for pair in pages if not _is_thumbnail(pair[0])), pages[0])


def _is_sensor_data(page: Directory) -> bool:
    return page.number(_PHOTOMETRIC) in _SENSOR_DATA


def _is_thumbnail(page: Directory) -> bool:
    return bool(page.number(_KIND) & 1)


def _size(page: Directory) -> Size:
    return page.number(_WIDTH), page.number(_HEIGHT)


def _pixel_bytes(page: Directory) -> int:
    """Enough for a decoded pixel. Anything over 4 means deep samples."""
    sample = math.ceil(page.number(_BITS, 1) / 8)
    return max(page.number(_SAMPLES, 1) * sample, 4 if sample == 1 else 6)


def _require_pixel_data(page: Directory) -> None:
    """libtiff shows some missing strips as black."""
    offsets = page.numbers(_TILE_OFFSETS) or page.numbers(_STRIP_OFFSETS)
    lengths = page.numbers(_TILE_BYTES) or page.numbers(_STRIP_BYTES)
    if any(offset + length // 2 > page.file.size for offset, length in zip(offsets, lengths, strict=False)):
        raise CorruptError("the TIFF file is cut short")


def _held(page: Directory) -> int:
    """The memory of libtiff's strips or tiles, coded and decoded."""
    (width, height), pixel = _size(page), _pixel_bytes(page)
    coded = min(
        page.file.size, max(page.numbers(_TILE_BYTES) or page.numbers(_STRIP_BYTES), default=page.file.size)
    )
    if _TILE_WIDTH in page:
        tile_width, rows = page.number(_TILE_WIDTH), page.number(_TILE_HEIGHT)
        return (
            coded
            + (2 * width + 6 * tile_width) * rows * pixel
            + height * width // max(1, tile_width * rows) * 16
        )
    rows = min(height, page.number(_ROWS_PER_STRIP) or height)
    by_line = (
        page.number(_PLANAR, 1) == 1
        and page.number(_PHOTOMETRIC) != _YCBCR
        and page.number(_COMPRESSION) not in _JPEG
    )
    return coded + 4 * width * pixel * (min(rows, 128) if by_line else rows) + 16 * height // max(1, rows)


def _whole_route(file: FileView, page: Directory, target: Target, orientation: int, profile: bytes) -> Route:
    """Pillow has codecs and bit depths that libvips lacks."""
    size = _size(page)

    def draw() -> Image.Image:
        image = plain.open_image(file, plain.Codec("TIFF"))
        with silenced():
            image.load()  # Which also turns it upright.
        return render.render(image, target.window(image.size, 1), target, profile)

    strip = size[0] * min(size[1], page.number(_ROWS_PER_STRIP) or size[1]) * _pixel_bytes(page)
    image = render.image_cost(size, "RGB") * (1 if orientation == 1 else 2)
    window = target.window(size, orientation)
    cost = file.copy_cost + 2 * strip + image + render.render_cost(size, window, target) + 2 * MB
    return Route(cost, render.scales_exactly(window, target), draw)
