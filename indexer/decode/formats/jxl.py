"""JPEG XL. The plugin decodes as it opens, so the size is read from the header here."""

import contextlib
import importlib
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import brotli
import pillow_jxl
from PIL import Image

from indexer.decode import render
from indexer.decode.containers import boxes
from indexer.decode.errors import CorruptError
from indexer.decode.fileview import MOST_METADATA, FileView
from indexer.decode.formats import Header, Route, jpeg
from indexer.decode.geometry import Size, Target, turned
from indexer.decode.metadata import Metadata, describe
from indexer.report.units import MB

_SIGNATURE = b"\xff\x0a"
_HEADER_BYTES = 256
_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
_SAMPLE_BYTES = 13  # At worst: lossless files are held whole, twice, in 32 bits.
_RECOMPRESSED_PIXEL_BYTES = 24


class _Layout(NamedTuple):
    size: Size  # Upright: libjxl turns the picture, and the EXIF orientation only repeats that.
    orientation: int = 1
    extra_channels: int = 0
    premultiplied: bool = False
    animated: bool = False
    depth: int = 8


def preload(head: bytes) -> None:
    with contextlib.suppress(CorruptError):
        if _parse(_Bits(_codestream_start(FileView(io.BytesIO(head)))[2:])).animated:
            importlib.import_module("imagecodecs").JPEGXL  # noqa: B018  (It loads each codec on first use.)


def read_header(file: FileView, name: str) -> Header:
    layout = _parse(_Bits(_codestream_start(file)[2:]))
    contained = file.at(0, 2) != _SIGNATURE
    recompressed = contained and any(kind == b"jbrd" for kind, _ in boxes(file))

    def draw(target: Target) -> Image.Image:
        is_jpeg, info, data, profile, _ = _decode(file)
        if is_jpeg:  # A recompressed JPEG comes back as the original file.
            return jpeg.route(jpeg.parse(FileView(io.BytesIO(data))), layout.orientation, target).draw()
        mode = info.mode.replace("F;16", "F").replace("A", "a" if layout.premultiplied else "A")
        size = info.width, info.height
        if layout.animated:
            del data
            image = _first_frame(file, layout, mode)
        else:
            image = Image.frombytes(mode, size, _narrowed(data, size) if mode.upper() == "LA" else data)
        return render.render(image, target.window(image.size, 1), profile)

    def routes(target: Target) -> Iterator[Route]:
        size, window = layout.size, target.window(layout.size, 1)
        pixel = _RECOMPRESSED_PIXEL_BYTES if recompressed else _SAMPLE_BYTES * (3 + layout.extra_channels)
        cost = pixel * size[0] * size[1] + 4 * file.size + render.render_cost(size, window)
        yield Route(cost + 16 * MB, lambda: draw(target))

    return Header(name, layout.size, 1, _metadata(file) if contained else Metadata(), routes)


def _metadata(file: FileView) -> Metadata:
    """Its boxes may be compressed. The plugin would give them only with the pixels."""
    blocks: dict[bytes, bytes] = {}
    for kind, span in boxes(file):
        inner = file.at(span.start, 4) if kind == b"brob" else kind
        if inner in (b"Exif", b"xml ") and inner not in blocks:
            blocks[inner] = file.block(span) if inner == kind else _unpacked(file.block(span[4:]))
    return describe(blocks.get(b"Exif"), blocks.get(b"xml ")).metadata


def _unpacked(data: bytes) -> bytes:
    try:
        return bytes(brotli.Decompressor().process(data, output_buffer_limit=MOST_METADATA))
    except brotli.error:
        return b""


def _decode(file: FileView) -> Any:
    try:
        return pillow_jxl.Decoder(num_threads=0)(file.at(0, file.size))
    except RuntimeError as error:
        if str(error).startswith("Generic Error"):  # The rest of it is advice on building libjxl.
            raise CorruptError("the JPEG XL data is damaged or cut short") from None
        raise


def _first_frame(file: FileView, layout: _Layout, mode: str) -> Image.Image:
    """The plugin gives only an animation's last frame, and imagecodecs gives no profile: it takes both."""
    from imagecodecs import jpegxl_decode

    samples = jpegxl_decode(file.at(0, file.size), index=0, numthreads=1)
    white = 1 if samples.dtype.kind == "f" else 2**layout.depth - 1
    levels = (samples.astype("float32") * (255 / white) + 0.5).clip(0, 255).astype("uint8")
    return Image.frombytes("L" if mode in ("I;16", "F") else mode, layout.size, levels)


def _narrowed(data: bytes, size: Size) -> bytes:
    """The plugin brings deep colour down to 8 bits, but hands over grey with alpha as it is stored."""
    samples = 2 * size[0], size[1]
    match len(data) // (samples[0] * samples[1]):
        case 2:
            return Image.frombytes("L", samples, data, "raw", "L;16").tobytes()
        case 4:
            levels = Image.frombytes("F", samples, data).point(lambda level: level * 255 + 0.5)
            return levels.convert("L").tobytes()
    return data


def _codestream_start(file: FileView) -> bytes:
    if file.at(0, 2) == _SIGNATURE:
        return file.at(0, _HEADER_BYTES)
    start = b""
    for kind, span in boxes(file):
        if kind in (b"jxlc", b"jxlp") and len(start) < _HEADER_BYTES:
            content = span[4:] if kind == b"jxlp" else span  # Parts are numbered.
            start += file.at(content.start, min(_HEADER_BYTES, content.stop - content.start))
    if not start.startswith(_SIGNATURE):
        raise CorruptError("the JPEG XL file has no pixel data")
    return start


class _Bits:
    """The codestream's fields, lowest bit first."""

    def __init__(self, data: bytes) -> None:
        self._rest = int.from_bytes(data, "little")

    def take(self, count: int) -> int:
        self._rest, value = divmod(self._rest, 1 << count)
        return value

    def number(self, widths: tuple[int, ...], bases: tuple[int, ...] = (0, 0, 0, 0)) -> int:
        """Two bits choose one of four ways to code it."""
        way = self.take(2)
        return bases[way] + self.take(widths[way])


def _parse(bits: _Bits) -> _Layout:
    size, orientation, animated = _size(bits), 1, False
    if bits.take(1):  # All else is as by default.
        return _Layout(size)
    if bits.take(1):
        orientation = bits.take(3) + 1
        animated = _is_animated(bits)
    depth = _depth(bits)
    bits.take(1)
    extra_channels = bits.number((0, 0, 4, 12), (0, 1, 2, 1))
    premultiplied = extra_channels > 0 and _is_premultiplied_alpha(bits)
    return _Layout(turned(size, orientation), orientation, extra_channels, premultiplied, animated, depth)


def _size(bits: _Bits) -> Size:
    def side() -> int:
        return 8 * (bits.take(5) + 1) if in_eights else bits.number((9, 13, 18, 30)) + 1

    in_eights = bits.take(1)
    height = side()
    ratio = _RATIOS.get(bits.take(3))
    return height * ratio[0] // ratio[1] if ratio else side(), height


def _is_animated(bits: _Bits) -> bool:
    if bits.take(1):  # A size to be shown at.
        _size(bits)
    if bits.take(1):  # A preview's size.
        widths = (0, 0, 5, 9) if bits.take(1) else (6, 8, 10, 12)
        bits.number(widths)
        if not bits.take(3):
            bits.number(widths)
    if animated := bits.take(1):  # Its rate and loops.
        for widths in (0, 0, 10, 30), (0, 0, 8, 10), (0, 3, 16, 32):
            bits.number(widths)
        bits.take(1)
    return bool(animated)


def _depth(bits: _Bits) -> int:
    is_float = bits.take(1)
    depth = bits.number((0, 0, 0, 6), (32, 16, 24, 1) if is_float else (8, 10, 12, 1))
    bits.take(4 * is_float)
    return depth


def _is_premultiplied_alpha(bits: _Bits) -> bool:
    if bits.take(1) or bits.number((0, 0, 4, 6), (0, 1, 2, 18)):  # Plain alpha; or no alpha at all.
        return False
    _depth(bits)
    bits.number((0, 0, 0, 3))
    bits.take(8 * bits.number((0, 4, 5, 10), (0, 0, 16, 48)))  # Its name.
    return bool(bits.take(1))
