"""Formats that Pillow decodes whole: GIF, BMP and PNM, and the ordinary sizes of several others."""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple, cast

from PIL import BmpImagePlugin, GifImagePlugin, Image, ImageFile, PpmImagePlugin

from indexer.decode import render
from indexer.decode.errors import CorruptError
from indexer.decode.fileview import FileView
from indexer.decode.formats import Header, Route
from indexer.decode.geometry import Size, Target, Window
from indexer.decode.metadata import describe
from indexer.report.units import MB


class Codec(NamedTuple):
    """Pillow's class for a format, and the memory that its decoder needs beside the image."""

    reader: type[ImageFile.ImageFile]
    bytes_a_pixel: int = 0
    file_copies: int = 0


_CODECS = {
    "BMP": Codec(BmpImagePlugin.BmpImageFile, 3),
    "DIB": Codec(BmpImagePlugin.DibImageFile, 3),
    "GIF": Codec(GifImagePlugin.GifImageFile, 4),
    "PNM": Codec(PpmImagePlugin.PpmImageFile, 0, 2),
}


def read_header(file: FileView, name: str) -> Header:
    codec = _CODECS[name]
    header = open_image(file, codec)
    size, mode = header.size, header.mode
    if header.tile[0][0] == "raw" and size[0] * size[1] > 8 * file.size:
        raise CorruptError(f"the {name} file is far too short for {size[0]}×{size[1]} pixels")
    about = describe(None, _gif_xmp(file) if name == "GIF" else b"")
    profile = _bmp_profile(file, 14 if name == "BMP" else 0) if name in ("BMP", "DIB") else None

    def routes(target: Target) -> Iterator[Route]:
        yield whole_route(file, codec, size, mode, target.window(size, about.orientation), profile)

    return Header(name, size, about.orientation, about.metadata, routes)


def _gif_xmp(file: FileView) -> bytes:
    """Editors put it before the first frame, whole."""
    return file.at(0, 1 << 16).partition(b"\x21\xff\x0bXMP DataXMP")[2]


def _bmp_profile(file: FileView, start: int) -> bytes | None:
    """Only the fifth version of the header, of 124 bytes, can point at a colour profile."""
    length, space, offset, count = struct.unpack("<I52x4s52xII", file.at(start, 120).ljust(120, b"\0"))
    return file.at(start + offset, min(count, 4 * MB)) if (length, space) == (124, b"DEBM") else None


def open_image(file: FileView, codec: Codec) -> ImageFile.ImageFile:
    """Unlike `Image.open`, it loads no other plugin, and says what is wrong with a header."""
    file.seek(0)
    return codec.reader(cast(IO[bytes], file))


def whole_route(
    file: FileView, codec: Codec, size: Size, mode: str, window: Window, profile: bytes | None
) -> Route:
    def draw() -> Image.Image:
        image = open_image(file, codec)
        image.load()
        return render.render(image, window, profile)

    decoder = size[0] * size[1] * codec.bytes_a_pixel + file.size * codec.file_copies + 24 * size[0] + MB
    cost = decoder + render.image_cost(size, mode) + render.render_cost(size, window)
    return Route(cost, draw)
