"""PNG. The decoders see only the chunks that make pixels, so no metadata can fail a picture."""

import dataclasses
import importlib
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from PIL.PngImagePlugin import PngImageFile

from indexer.decode import annotations, profiles
from indexer.decode.errors import CorruptError, UnsupportedError
from indexer.decode.fileview import MOST_METADATA, FileView
from indexer.decode.formats import Header, Route, plain
from indexer.decode.geometry import Size, Target
from indexer.decode.metadata import Description, describe

_CODEC = plain.Codec(PngImageFile)
_STREAM_ABOVE_PIXELS = 13_000_000
_BEST_COMPRESSION = 1032  # Deflate's limit.
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_GREY, _PALETTE = 0, 3
_UNSPECIFIED = 2  # As a code point.
_MOST_TEXTS = 1000
# Texts that stand for XMP properties: PNG's own, and those in which ImageMagick keeps EXIF's tags.
_PROPERTIES = {
    b"creation time": "xmp:CreateDate",
    b"software": "xmp:CreatorTool",
    b"exif:datetimeoriginal": "exif:DateTimeOriginal",
    b"exif:datetimedigitized": "exif:DateTimeDigitized",
    b"exif:make": "tiff:Make",
    b"exif:model": "tiff:Model",
}


class _Layout(NamedTuple):
    size: Size
    depth: int
    colour_type: int
    interlaced: bool

    @property
    def pixel_count(self) -> int:
        return self.size[0] * self.size[1]

    def streams(self, has_key_colour: bool) -> bool:
        # Pillow matches a transparent colour only at 8 bits.
        if has_key_colour and self.colour_type != _PALETTE and self.depth != 8:
            return True
        if self.depth == 16 and self.colour_type != _GREY:  # Of these, Pillow keeps only the high byte.
            return True
        return self.pixel_count > _STREAM_ABOVE_PIXELS and not self.interlaced


def preload(head: bytes) -> None:
    if len(head) >= 33 and _parse(head[16:29]).streams(b"tRNS" in head):
        importlib.import_module("indexer.decode.formats.streamed")


def read_header(file: FileView, name: str) -> Header:
    chunks, texts, pixel_data = _walk(file)

    def content(kind: bytes) -> bytes:
        return _content(file, chunks.get(kind, range(0)))

    if b"CgBI" in chunks:
        raise UnsupportedError("the file is in Apple's private variant of PNG, made for iOS apps")
    if len(content(b"IHDR")) != 13 or not pixel_data:
        raise CorruptError("the PNG file has no pixel data")
    layout = _parse(content(b"IHDR"))
    bits = layout.depth * _CHANNELS.get(layout.colour_type, 1)
    if len(pixel_data) * _BEST_COMPRESSION < layout.pixel_count * bits // 8:
        raise CorruptError(f"the PNG file is far too short for {layout.size[0]}×{layout.size[1]} pixels")
    kept = [chunks[kind] for kind in (b"IHDR", b"PLTE", b"tRNS") if kind in chunks]
    bare = file.part(range(8), *kept, pixel_data, chunks.get(b"IEND", range(0)))
    about, profile = _describe(
        content, lambda keyword: _text(file, texts[keyword]) if keyword in texts else b""
    )

    def routes(target: Target) -> Iterator[Route]:
        window = target.window(layout.size, about.orientation)
        if layout.streams(b"tRNS" in chunks):
            from indexer.decode.formats import streamed

            pixel_bytes = 4 if layout.depth <= 8 else 8
            loader = streamed.Loader("png", layout.interlaced * layout.pixel_count * pixel_bytes, pixel_bytes)
            yield streamed.route(bare, loader, layout.size, window, profile)
        else:
            yield plain.whole_route(bare, _CODEC, layout.size, "L" if bits <= 8 else "RGB", window, profile)

    return Header(name, layout.size, about.orientation, about.metadata, routes)


def _parse(ihdr: bytes) -> _Layout:
    width, height, depth, colour_type, interlaced = struct.unpack(">IIBBxx?", ihdr)
    return _Layout((width, height), depth, colour_type, interlaced)


def _walk(file: FileView) -> tuple[dict[bytes, range], dict[bytes, range], range]:
    """The first chunk of each kind, the first text under each keyword, and the run of pixel chunks."""
    chunks: dict[bytes, range] = {}
    texts: dict[bytes, range] = {}
    pixel_data, offset = range(0), 8
    while b"IEND" not in chunks and len(head := file.at(offset, 8)) == 8 and head[4:].isalpha():
        span = range(offset, min(file.size, offset + 12 + int.from_bytes(head[:4])))
        if head[4:] in (b"tEXt", b"zTXt", b"iTXt") and len(texts) < _MOST_TEXTS:
            texts.setdefault(file.at(offset + 8, 80).partition(b"\0")[0].lower(), span)
        elif head[4:] != b"IDAT":
            chunks.setdefault(head[4:], span)
        elif not pixel_data or pixel_data.stop == offset:
            pixel_data = range(pixel_data.start or offset, span.stop)
        offset = span.stop
    return chunks, texts, pixel_data


def _describe(
    chunk: Callable[[bytes], bytes], text: Callable[[bytes], bytes]
) -> tuple[Description, bytes | None]:
    """What the chunks and texts say, and the profile, in the order of precedence that PNG sets."""

    def raw(name: bytes) -> bytes:
        return _from_hex(text(b"raw profile type " + name))

    exif, app1 = chunk(b"eXIf") or chunk(b"exIf") or chunk(b"zxIf"), raw(b"app1")
    if exif.startswith(b"\0"):  # Compressed, as in drafts of the standard.
        exif = _inflate(exif[5:])
    xmp = text(b"xml:com.adobe.xmp") or raw(b"xmp") or chunk(b"tXMP") or app1 * app1.startswith(b"http")
    texts = {name: text(key).decode(errors="replace") for key, name in _PROPERTIES.items()}
    about = describe(exif or raw(b"exif") or app1, xmp, raw(b"iptc") or raw(b"8bim"), texts=texts)
    if any(own := (text(b"title"), text(b"description"))):
        written = about.metadata.annotations.over(annotations.from_texts(*own))
        about = about._replace(metadata=dataclasses.replace(about.metadata, annotations=written))
    if len(points := chunk(b"cICP")) == 4 and _UNSPECIFIED not in points[:2]:
        return about, profiles.from_code_points(points[0], points[1])
    embedded = _inflate(chunk(b"iCCP").partition(b"\0")[2][1:]) or raw(b"icc") or raw(b"icm")
    if embedded or chunk(b"sRGB"):
        return about, embedded
    corners, gamma = chunk(b"cHRM")[:32], int.from_bytes(chunk(b"gAMA")[:4])
    xy = tuple(int.from_bytes(corners[at : at + 4]) / 1e5 for at in range(0, len(corners), 4))
    return about, profiles.from_chromaticities(xy, 1e5 / gamma if gamma else None) or about.profile


def _content(file: FileView, chunk: range) -> bytes:
    return file.at(chunk.start + 8, len(chunk) - 12) if 12 < len(chunk) <= MOST_METADATA else b""


def _text(file: FileView, chunk: range) -> bytes:
    kind, text = file.at(chunk.start + 4, 4), _content(file, chunk).partition(b"\0")[2]
    if kind == b"iTXt":  # Whether it is compressed, how, its language, and its keyword in that language.
        body = text[2:].split(b"\0", 2)[-1]
        return _inflate(body) if text.startswith(b"\1") else body
    return _inflate(text[1:]) if kind == b"zTXt" else text


def _from_hex(text: bytes) -> bytes:
    """A "raw profile": a line with its name, one with its length, and then hex."""
    found = re.match(rb"\n?[^\n]*\n *\d+\n([\s0-9a-fA-F]*)", text)
    digits = found[1].translate(None, b" \t\n\r\v\f") if found else b""
    return bytes.fromhex(digits[: len(digits) // 2 * 2].decode())


def _inflate(data: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, MOST_METADATA)
    except zlib.error:
        return b""
