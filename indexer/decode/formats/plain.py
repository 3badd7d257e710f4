"""Formats that Pillow decodes whole: WebP, GIF, BMP, PNM and JPEG 2000, and most PNGs and AVIFs."""

import importlib
from collections.abc import Iterator
from typing import IO, NamedTuple, cast

from PIL import Image

from indexer.decode import render
from indexer.decode.fileview import FileView
from indexer.decode.geometry import Target, Window
from indexer.decode.source import MB, Route, Source
from indexer.decode.tags import exif_in

for _plugin in ("Bmp", "Gif", "Jpeg2K", "Ppm", "WebP"):
    importlib.import_module(f"PIL.{_plugin}ImagePlugin")  # Else Pillow loads every plugin that it has.


class Codec(NamedTuple):
    """Pillow's name for a format, and the memory that its decoder needs beside the image."""

    name: str
    bytes_a_pixel: int = 0
    file_copies: int = 0


_CODECS = {
    "BMP": Codec("BMP", 3),
    "DIB": Codec("DIB", 3),
    "GIF": Codec("GIF", 4),
    "JPEG 2000": Codec("JPEG2000", 26, 2),
    "PNM": Codec("PPM", 0, 3),
    "WebP": Codec("WEBP", 17, 2),
}


def read_header(file: FileView, name: str) -> Source:
    codec = _CODECS[name]
    header = open_image(file, codec)
    size, mode, profile = header.size, header.mode, header.info.get("icc_profile")
    exif = exif_in(header.info.get("exif"))

    def routes(target: Target) -> Iterator[Route]:
        yield whole_route(file, codec, size, mode, target.window(size, exif.orientation), target, profile)

    return Source(name, size, exif.orientation, exif.taken, routes)


def open_image(file: FileView, codec: Codec) -> Image.Image:
    """Open with this one plugin. Unlike `Image.open`, it says what is wrong with a header."""
    file.seek(0)
    return Image.OPEN[codec.name][0](cast(IO[bytes], file), "")


def whole_route(
    file: FileView,
    codec: Codec,
    size: tuple[int, int],
    mode: str,
    window: Window,
    target: Target,
    profile: bytes | None,
) -> Route:
    def draw() -> Image.Image:
        image = open_image(file, codec)
        image.load()
        return render.render(image, window, target, profile)

    decoder = size[0] * size[1] * codec.bytes_a_pixel + file.size * codec.file_copies + 24 * size[0] + MB
    cost = decoder + render.image_cost(size, mode) + render.render_cost(size, window, target)
    return Route(cost, render.scales_exactly(window, target), draw)
