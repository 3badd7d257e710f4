"""WebP. Pillow holds four copies of the picture, so large ones go to libvips, which scales as it decodes."""

import importlib
import io
import math
from collections.abc import Iterator

from PIL.WebPImagePlugin import WebPImageFile

from indexer.decode.errors import CorruptError
from indexer.decode.fileview import FileView
from indexer.decode.formats import Header, Route, plain
from indexer.decode.geometry import Size, Target
from indexer.decode.metadata import describe
from indexer.report.units import MB

_CODEC = plain.Codec(WebPImageFile, 18, 2)
_STREAM_ABOVE_PIXELS = 2_500_000
_MOST_CHUNKS = 10_000
_LEFT_TO_SCALE = 2  # Pixels that libwebp's plain averaging leaves for each one drawn.


def preload(head: bytes) -> None:
    if math.prod(_size(FileView(io.BytesIO(head)))) > _STREAM_ABOVE_PIXELS:
        importlib.import_module("indexer.decode.formats.streamed")


def read_header(file: FileView, name: str) -> Header:
    if 8 + int.from_bytes(file.at(4, 4), "little") > file.size + 1:
        raise CorruptError("the WebP file is cut short")
    size, chunks = _size(file), _chunks(file)
    exif, xmp, icc = (file.block(chunks.get(kind, range(0))) for kind in (b"EXIF", b"XMP ", b"ICCP"))
    about = describe(exif, xmp)
    profile = icc or about.profile

    def routes(target: Target) -> Iterator[Route]:
        window = target.window(size, about.orientation)
        if math.prod(size) <= _STREAM_ABOVE_PIXELS:
            yield plain.whole_route(file, _CODEC, size, "RGB", window, profile)
            return
        from indexer.decode.formats import streamed

        scalable = target.shortcuts and b"ANMF" not in chunks
        factor = max(1, min(*window.steps, *size) / _LEFT_TO_SCALE) if scalable else 1
        whole = 0 if b"VP8 " in chunks and b"ALPH" not in chunks else 6  # Lossless is decoded at full size.
        held = int(math.prod(size) * (whole + 13 / factor**2)) + 3 * file.size + 16 * MB
        yield streamed.route(
            file, streamed.Loader("webp", held, 4, {"scale": 1 / factor}), size, window, profile
        )

    return Header(name, size, about.orientation, about.metadata, routes)


def _size(file: FileView) -> Size:
    head = file.at(0, 30)
    if head[12:16] == b"VP8X":
        return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    if head[12:16] == b"VP8L":
        bits = int.from_bytes(head[21:25], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    return int.from_bytes(head[26:28], "little") & 0x3FFF, int.from_bytes(head[28:30], "little") & 0x3FFF


def _chunks(file: FileView) -> dict[bytes, range]:
    """The content of the first chunk of each kind."""
    chunks: dict[bytes, range] = {}
    offset = 12
    for _ in range(_MOST_CHUNKS):
        if len(head := file.at(offset, 8)) < 8:
            break
        length = int.from_bytes(head[4:], "little")
        chunks.setdefault(head[:4].replace(b"\0", b" "), range(offset + 8, offset + 8 + length))
        offset += 8 + length + length % 2
    return chunks
