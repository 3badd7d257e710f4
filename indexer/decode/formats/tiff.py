"""TIFF, streamed by libvips. Most RAW formats are TIFFs too, and are handed on from here."""

import contextlib
import importlib
import io
import logging
import math
from collections.abc import Iterator

from PIL import Image, TiffImagePlugin

from indexer.decode import render
from indexer.decode.containers import Directory
from indexer.decode.errors import CorruptError, UnsupportedError, silenced
from indexer.decode.fileview import FileView
from indexer.decode.formats import Header, Route, plain, streamed
from indexer.decode.geometry import Size, Target, Window
from indexer.decode.metadata import describe
from indexer.report.units import MB

logging.getLogger(TiffImagePlugin.__name__).disabled = True

_KIND, _WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC, _MAKE = 254, 256, 257, 258, 259, 262, 271
_STRIP_OFFSETS, _SAMPLES, _ROWS_PER_STRIP, _STRIP_BYTES, _PLANAR = 273, 277, 278, 279, 284
_TILE_WIDTH, _TILE_HEIGHT, _TILE_OFFSETS, _TILE_BYTES = 322, 323, 324, 325
_SUBDIRECTORIES, _EXTRA_SAMPLES, _PROFILE, _DNG_VERSION = 330, 338, 34675, 50706
_SENSOR_DATA = {32803, 34892}  # Colour filter array; linear raw.
_JPEG_OFFSET, _JPEG_BYTES, _LEAF_DATA = 513, 514, 34310
_GREY, _YCBCR = {0, 1}, 6
_EVERYDAY_CODECS = {1, 5, 8, 32773, 32946}  # None, LZW, Deflate, PackBits, and Deflate's old number.
_JPEG = {6, 7}
_MOST_PAGES = 4  # Looked at in search of one that is no thumbnail.


def preload(head: bytes) -> None:
    first = Directory(FileView(io.BytesIO(head)))
    if any(tag in first for tag in (_MAKE, _DNG_VERSION, _SUBDIRECTORIES)):
        importlib.import_module("indexer.decode.formats.raw")
    if _needs_tifffile(first):
        importlib.import_module("indexer.decode.formats.tiff_arrays")


def read_header(file: FileView, name: str) -> Header:
    first = Directory(file)
    if _may_be_raw(first):
        from indexer.decode.formats import raw

        with contextlib.suppress(UnsupportedError):  # An export may keep its RAW's tags.
            return raw.read_header(file, "RAW")
        if _is_surely_raw(first):
            return raw.read_preview(first, _previews(first))
    page, options = _main_page(first)
    size, about = _size(page), describe(first)
    profile = page.data(_PROFILE) or about.profile or b""
    _require_pixel_data(page)

    def routes(target: Target) -> Iterator[Route]:
        window = target.window(size, about.orientation)
        has_alpha = page.number(_EXTRA_SAMPLES, default=2) != 0  # Not so a saved selection, or infrared.
        if _needs_tifffile(page):
            from indexer.decode.formats import tiff_arrays

            yield tiff_arrays.route(page, size, _pixel_bytes(page), has_alpha, window, profile)
            return
        # To libvips, a tile that does not decode is only a warning, and comes out black.
        settings = {"unlimited": True, "fail_on": "warning" if _TILE_WIDTH in page else "error", **options}
        loader = streamed.Loader("tiff", _held(page), _pixel_bytes(page), settings, has_alpha)
        if page.number(_PHOTOMETRIC) != _YCBCR or page.number(_COMPRESSION) in _JPEG:  # Else read as RGB.
            yield streamed.route(file, loader, size, window, profile)
        if not options and not _has_deep_planes(page):  # Pillow would read those as bytes.
            yield _whole_route(page, window, profile)

    return Header(name, size, about.orientation, about.metadata, routes)


def _may_be_raw(first: Directory) -> bool:
    """Judges by the file's structure, since a TIFF exported from a RAW names the camera too."""
    if _DNG_VERSION in first or any(_is_sensor_data(page) for page, _ in _pages(first)):
        return True
    # LibRaw would take a scanner's 16-bit grey for sensor data. Only Leaf backs label theirs as grey.
    if _LEAF_DATA not in first and any(_is_grey_picture(page) for page, _ in _pages(first)):
        return False
    # Some makers hide the sensor data in their own notes, behind a small first picture.
    return _MAKE in first and (_is_thumbnail(first) or _is_small_part(first))


def _is_surely_raw(first: Directory) -> bool:
    """It has sensor data, or much data and no picture but thumbnails."""
    pages = [page for page, _ in _pages(first) if min(_size(page)) > 0]
    if any(map(_is_sensor_data, pages)):
        return True
    return bool(pages) and all(_is_thumbnail(page) and _is_small_part(page) for page in pages)


def _previews(first: Directory) -> Iterator[FileView]:
    for page, _ in _pages(first):
        start, length = page.number(_JPEG_OFFSET), page.number(_JPEG_BYTES)
        if not length and _is_thumbnail(page) and not _is_sensor_data(page):
            start, length = page.number(_STRIP_OFFSETS), page.number(_STRIP_BYTES)
        if page.file.at(start, 2) == b"\xff\xd8":
            yield page.file.part(range(start, start + length))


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
    return next((pair for pair in pages if not _is_thumbnail(pair[0])), pages[0])


def _is_sensor_data(page: Directory) -> bool:
    return page.number(_PHOTOMETRIC) in _SENSOR_DATA


def _is_thumbnail(page: Directory) -> bool:
    return bool(page.number(_KIND) & 1)


def _is_small_part(page: Directory) -> bool:
    return page.file.size > 8 * math.prod(_size(page)) * _pixel_bytes(page)


def _is_grey_picture(page: Directory) -> bool:
    is_grey = page.number(_PHOTOMETRIC, default=-1) in _GREY
    return is_grey and page.number(_COMPRESSION, 1) in _EVERYDAY_CODECS and not _is_thumbnail(page)


def _needs_tifffile(page: Directory) -> bool:
    """libvips refuses these, and Pillow refuses or garbles them."""
    return page.number(_BITS) == 64 or (_TILE_WIDTH in page and _has_deep_planes(page))


def _has_deep_planes(page: Directory) -> bool:
    return page.number(_PLANAR) == 2 and page.number(_SAMPLES) > 1 and page.number(_BITS) > 8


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
    lengths = page.numbers(_TILE_BYTES) or page.numbers(_STRIP_BYTES)
    coded = min(page.file.size, max(lengths, default=page.file.size))
    if _TILE_WIDTH in page:
        tile_width, rows = page.number(_TILE_WIDTH), page.number(_TILE_HEIGHT)
        table = height * width // max(1, tile_width * rows) * 16
        return coded + (2 * width + 6 * tile_width) * rows * pixel + table
    rows = min(height, page.number(_ROWS_PER_STRIP) or height)
    by_line = (
        page.number(_PLANAR, 1) == 1
        and page.number(_PHOTOMETRIC) != _YCBCR
        and page.number(_COMPRESSION) not in _JPEG
    )
    return coded + 4 * width * pixel * (min(rows, 128) if by_line else rows) + 16 * height // max(1, rows)


def _whole_route(page: Directory, window: Window, profile: bytes) -> Route:
    """Pillow has codecs and bit depths that libvips lacks."""
    file, size = page.file, _size(page)

    def draw() -> Image.Image:
        image = plain.open_image(file, plain.Codec(TiffImagePlugin.TiffImageFile))
        with silenced():
            image.load()  # Which also turns it upright.
        return render.render(image, window.target.window(image.size, 1), profile)

    strip = size[0] * min(size[1], page.number(_ROWS_PER_STRIP) or size[1]) * _pixel_bytes(page)
    image = render.image_cost(size, "RGB") * (1 if window.orientation == 1 else 2)
    cost = file.copy_cost + 2 * strip + image + render.render_cost(size, window) + 2 * MB
    return Route(cost, draw)
