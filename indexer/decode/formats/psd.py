"""Photoshop's PSD and PSB: the flattened picture at the end of the file, strip by strip.

Pillow's plugin reads neither 16-bit files, which photographers use most, nor PSB.
"""

import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from PIL import Image, ImageChops

from indexer.decode import colour, render
from indexer.decode.errors import CorruptError, UnsupportedError
from indexer.decode.fileview import FileView
from indexer.decode.formats import Header, Route
from indexer.decode.geometry import Area, Size, Target
from indexer.decode.metadata import describe
from indexer.report.units import MB

_MODES = {0: "L", 1: "L", 2: "P", 3: "RGB", 4: "CMYK", 7: "L", 8: "L", 9: "LAB"}
_SAMPLES = {1: ("1", "1;I"), 8: ("L", "L"), 16: ("L", "L;16B"), 32: ("F", "F;32BF")}
_IPTC, _PROFILE, _VERSION, _EXIF, _XMP = 1028, 1039, 1057, 1058, 1060
_MOST_RESOURCES, _LONGEST_SIDE = 5000, 300_000


class _Layout(NamedTuple):
    size: Size
    depth: int
    mode: str
    channels: int  # In the file.
    has_alpha: bool
    palette: bytes
    count_code: str  # Of each packed row's length.
    offset: int  # Of the flattened picture.

    @property
    def planes(self) -> int:
        return len(self.mode) + self.has_alpha

    @property
    def row_bytes(self) -> int:
        return (self.size[0] * self.depth + 7) // 8


def read_header(file: FileView, name: str) -> Header:
    layout, resources = _parse(file)
    if resources.get(_VERSION, b"")[4:5] == b"\0":
        raise UnsupportedError("the file holds only layers", 'Save it with "Maximize Compatibility"')
    about = describe(resources.get(_EXIF), resources.get(_XMP), resources.get(_IPTC, b""))

    def routes(target: Target) -> Iterator[Route]:
        window = target.window(layout.size, about.orientation)

        def draw() -> Image.Image:
            rows = _row_offsets(file, layout)
            layers = render.shrink(lambda box: _strip(file, layout, rows, box), layout.size, window)
            if layout.depth == 32:
                layers = [_merge(layout, colour.to_eight_bits(layers, 1))]
            return render.finish(layers[0], window, resources.get(_PROFILE) or about.profile)

        strip = 4 * layout.planes * layout.row_bytes * render.strip_rows(layout.size, window)
        table = 100 * layout.planes * layout.size[1]
        cost = strip + table + render.render_cost(layout.size, window, layout.planes) + MB
        yield Route(cost, draw)

    return Header(name, layout.size, about.orientation, about.metadata, routes)


def _parse(file: FileView) -> tuple[_Layout, dict[int, bytes]]:
    version, channels, height, width, depth, mode_number = struct.unpack(">H6xHIIHH", file.at(4, 22))
    mode = _MODES.get(mode_number, "")
    if not mode or depth not in _SAMPLES or channels < len(mode) or max(width, height) > _LONGEST_SIDE:
        raise CorruptError("the PSD header is damaged")
    wide = 4 * version
    palette = _section(file, 26, 4)
    resources = _section(file, palette.stop, 4)
    layers = _section(file, resources.stop, wide)
    # A negative count of layers says that the first spare channel is opacity, not a saved selection.
    transparent = layers.stop - layers.start > wide + 2 and file.at(layers.start + wide, 1) >= b"\x80"
    has_alpha = transparent and channels > len(mode) and mode in ("L", "RGB") and depth in (8, 16)
    colours = file.at(palette.start, 768) if mode == "P" else b""
    layout = _Layout((width, height), depth, mode, channels, has_alpha, colours, " HI"[version], layers.stop)
    return layout, _resources(file, resources)


def _section(file: FileView, offset: int, width: int) -> range:
    """The content that follows a length of this many bytes."""
    content = range(offset + width, offset + width + int.from_bytes(file.at(offset, width)))
    if content.stop > file.size:
        raise CorruptError("the PSD file is cut short")
    return content


def _resources(file: FileView, section: range) -> dict[int, bytes]:
    found, offset = {}, section.start
    for _ in range(_MOST_RESOURCES):
        if offset + 12 > section.stop:
            break
        number, name_length = struct.unpack(">HB", file.at(offset + 4, 3))
        offset += 6 + (name_length + 2) // 2 * 2
        length = int.from_bytes(file.at(offset, 4))
        if number in (_IPTC, _PROFILE, _VERSION, _EXIF, _XMP):
            found[number] = file.at(offset + 4, min(length, 4 * MB))
        offset += 4 + length + length % 2
    return found


def _row_offsets(file: FileView, layout: _Layout) -> list[int]:
    """Where each row of each plane starts, and the last one ends."""
    rows, start = layout.planes * layout.size[1], layout.offset + 2
    compression = int.from_bytes(file.at(layout.offset, 2))
    if compression > 1:
        raise UnsupportedError("the PSD file's flattened picture is compressed with ZIP")
    lengths: tuple[int, ...] = (layout.row_bytes,) * rows
    if compression:
        width = struct.calcsize(layout.count_code)
        lengths = struct.unpack(
            f">{rows}{layout.count_code}", file.at(start, rows * width).ljust(rows * width, b"\0")
        )
        start += width * layout.channels * layout.size[1]
    offsets = list(itertools.accumulate(lengths, initial=start))
    if offsets[-1] > file.size or max(lengths) > 2 * layout.row_bytes + 2:
        raise CorruptError("the PSD file is cut short or damaged")
    return offsets


def _strip(file: FileView, layout: _Layout, rows: list[int], box: Area) -> list[Image.Image]:
    left, top, right, bottom = box
    (width, height), (mode, packing) = layout.size, _SAMPLES[layout.depth]
    codec = "packbits" if int.from_bytes(file.at(layout.offset, 2)) else "raw"
    planes = []
    for plane in range(layout.planes):
        start, stop = rows[plane * height + top], rows[plane * height + bottom]
        image = Image.frombytes(mode, (width, bottom - top), file.at(start, stop - start), codec, packing)
        planes.append(render.scalable(image.crop((left, 0, right, image.height))))
    return planes if layout.depth == 32 else [_merge(layout, planes)]


def _merge(layout: _Layout, planes: list[Image.Image]) -> Image.Image:
    if layout.mode == "P":
        planes[0].putpalette(layout.palette, "RGB;L")
        return planes[0].convert("RGB")
    if layout.mode == "CMYK":  # Stored as the paper left bare, not as ink.
        planes = [ImageChops.invert(plane) for plane in planes]
    if layout.has_alpha:  # Stored on white, which is taken out again.
        *colours, alpha = planes
        white = ImageChops.invert(alpha)
        return Image.merge(
            layout.mode + "a", [*(ImageChops.subtract(plane, white) for plane in colours), alpha]
        )
    return Image.merge(layout.mode, planes)
