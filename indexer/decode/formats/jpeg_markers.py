"""The structure of a JPEG stream: its header, and its scans. Nothing here decodes."""

import math
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from indexer.decode.containers import Directory
from indexer.decode.errors import CorruptError, UnsupportedError
from indexer.decode.fileview import FileView
from indexer.decode.geometry import Size
from indexer.decode.metadata import Description, describe

END = b"\xff\xd9"
_QUANTISERS, _HUFFMAN, _CONDITIONING, _RESTARTS, _SCAN = 0xDB, 0xC4, 0xCC, 0xDD, 0xDA
_JFIF, _APP1, _APP2, _PHOTOSHOP, _ADOBE = 0xE0, 0xE1, 0xE2, 0xED, 0xEE
_FRAMES = set(range(0xC0, 0xD0)) - {_HUFFMAN, 0xC8, _CONDITIONING}
_DECODABLE = {0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA}
_MOST_SEGMENTS = 20_000
_MOST_SCAN_SEGMENTS = 1000
_PICTURE_ENTRIES = 0xB002
_MOST_TABLE_BYTES = 1 << 20
# Any marker but a restart. In coded data, FF 00 stands for the byte FF.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_SEARCH_BYTES = 1 << 16


class Layout(NamedTuple):
    file: FileView
    coding: int  # The frame's marker.
    size: Size
    components: bytes  # Three bytes each: id, sampling, quantiser.
    tables: list[bytes]  # The other segments that a decoder needs, with their markers.
    restart_interval: int
    scan: range  # The first scan's own header. Coded data follows it.
    scan_components: int
    about: Description
    profile: bytes | None
    pictures: range  # An MPO's index of pictures.

    @property
    def mode(self) -> str:
        return {1: "L", 3: "RGB", 4: "CMYK"}[len(self.components) // 3]

    @property
    def progressive(self) -> bool:
        return self.coding & 3 == 2

    @property
    def lossless(self) -> bool:
        return self.coding == 0xC3

    @property
    def arithmetic(self) -> bool:
        return self.coding > 0xC8

    @property
    def single_scan(self) -> bool:
        return not self.progressive and self.scan_components == len(self.components) // 3

    @property
    def unit(self) -> Size:
        """The pixels of one coded unit."""
        sampling = self.components[1::3] if self.mode != "L" else b"\x11"
        return 8 * max(byte >> 4 for byte in sampling), 8 * max(byte & 15 for byte in sampling)

    def block_count(self, size: Size) -> int:
        """The 8×8 blocks in a picture of this size."""
        blocks = sum((byte >> 4) * (byte & 15) for byte in self.components[1::3]) if self.mode != "L" else 1
        return math.ceil(size[0] / self.unit[0]) * math.ceil(size[1] / self.unit[1]) * blocks

    def preamble(self, size: Size, restart_interval: int, *, flat_blocks: bool = False) -> bytes:
        """All that precedes the first scan, without metadata, declaring this size and restart interval."""
        tables = map(_without_detail, self.tables) if flat_blocks else self.tables
        restarts = struct.pack(">BBHH", 0xFF, _RESTARTS, 4, restart_interval)
        fields = 0xFF, self.coding, 8 + len(self.components), 8, size[1], size[0], len(self.components) // 3
        return b"".join((b"\xff\xd8", *tables, restarts, struct.pack(">BBHBHHB", *fields), self.components))


class Scan(NamedTuple):
    start: int  # Of the tables that come before it, if any.
    marker: int
    stop: int
    components: bytes  # Their ids.
    coefficients: range
    dropped_bits: int


def parse_layout(file: FileView) -> Layout:
    coding, restart_interval, pictures = 0, 0, range(0)
    frame = exif = xmp = iptc = b""
    tables: list[bytes] = []
    profile: dict[bytes, bytes] = {}
    for marker, span, start in _segments(file):
        body = span.start + 4, len(span) - 4
        if marker in _FRAMES:
            coding, frame = marker, file.at(*body)
        elif marker == _RESTARTS:
            restart_interval = int.from_bytes(start[:2])
        elif marker in (_QUANTISERS, _HUFFMAN, _CONDITIONING):
            tables.append(file.at(span.start, len(span)))
            if sum(map(len, tables)) > _MOST_TABLE_BYTES or len(tables) > 500:
                break
        elif marker == _JFIF and start.startswith(b"JFIF\0"):  # This and the next settle the colour space.
            tables.append(b"\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0")
        elif marker == _ADOBE and start.startswith(b"Adobe") and len(span) >= 16:
            tables.append(b"\xff\xee\0\x0e" + start[:12])
        elif marker == _APP1 and b"exif\0" in start[:9].lower():
            if not exif or (start[6:10] not in (b"II*\0", b"MM\0*") and len(exif) < _MOST_TABLE_BYTES):
                exif += file.at(*body)[6:]  # One that outgrows its segment goes on in the next.
        elif marker == _APP1 and start.startswith((b"http://ns.adob", b"XMP\0")):  # Some tools write that.
            xmp = xmp or file.at(*body)
        elif marker == _PHOTOSHOP:
            iptc = iptc or file.at(*body)
        elif marker == _APP2 and start.startswith(b"ICC_PROFILE\0") and len(profile) < 64:
            profile.setdefault(start[12:13], file.at(*body)[14:])
        elif marker == _APP2 and start.startswith(b"MPF\0"):
            pictures = span[8:]
        elif marker == _SCAN and frame and start:
            size, components = _parse_frame(coding, frame)
            about = describe(exif, xmp, iptc)
            icc = b"".join(profile[number] for number in sorted(profile)) or about.profile
            return Layout(
                file, coding, size, components, tables, restart_interval, span, start[0], about, icc, pictures
            )
    raise CorruptError("the JPEG file ends or is damaged before its pixel data starts")


def _segments(file: FileView) -> Iterator[tuple[int, range, bytes]]:
    """Each segment's marker, place and first bytes. Junk between segments is skipped, as decoders do."""
    offset = 2
    for _ in range(_MOST_SEGMENTS):
        head = file.at(offset, 18)
        if len(head) < 4:
            return
        if not _MARKER.match(head):
            offset = next_marker(file, offset)
        elif head[1] in (0xD8, 0xD9):
            offset += 2
        else:
            span = range(offset, offset + 2 + max(2, int.from_bytes(head[2:4])))
            yield head[1], span, head[4:]
            offset = span.stop


def _parse_frame(coding: int, frame: bytes) -> tuple[Size, bytes]:
    precision, height, width, count = struct.unpack_from(">BHHB", frame)
    components = frame[6 : 6 + 3 * count]
    sampling_fits = all(1 <= byte >> 4 <= 4 and 1 <= byte & 15 <= 4 for byte in components[1::3])
    if not components or len(components) != 3 * count or not sampling_fits or not 2 <= precision <= 16:
        raise CorruptError("the JPEG frame header is damaged")
    if coding not in _DECODABLE:
        raise UnsupportedError("the JPEG is hierarchical, or both lossless and arithmetic")
    if precision != 8 or count not in (1, 3, 4):
        raise UnsupportedError(
            f"the JPEG has {count} channels of {precision} bits; 1, 3 or 4 of 8 bits are read"
        )
    return (width, height), components


def _without_detail(segment: bytes) -> bytes:
    """Zero a quantiser's AC steps. libjpeg then stops guessing at missing detail, which is slow and blurs."""
    if segment[1] != _QUANTISERS:
        return segment
    tables, offset = bytearray(segment), 4
    while offset < len(tables):
        width = 2 if tables[offset] >> 4 else 1
        detail = slice(offset + 1 + width, offset + 1 + 64 * width)
        tables[detail] = bytes(len(tables[detail]))
        offset = detail.stop
    return bytes(tables)


def _matches(file: FileView, offset: int, marker: re.Pattern[bytes]) -> Iterator[int]:
    for start in range(offset, file.size, _SEARCH_BYTES):
        for match in marker.finditer(file.at(start, _SEARCH_BYTES + 1)):
            yield start + match.start()


def next_marker(file: FileView, offset: int) -> int:
    """Where the coded data at `offset` ends."""
    return next(_matches(file, offset, _MARKER), file.size)


def after_restarts(file: FileView, offset: int, count: int) -> int | None:
    """Where the coded data goes on after `count` restart markers, if they are all there, in order."""
    for number, place in enumerate(_matches(file, offset, _RESTART)):
        if number == count - 1:
            return place + 2 if file.at(place + 1, 1)[0] & 7 == number & 7 else None
    return None


def scans(file: FileView, layout: Layout) -> list[Scan]:
    """Every scan, up to the end marker or the end of the file."""
    found: list[Scan] = []
    start = offset = layout.scan.start
    for _ in range(_MOST_SCAN_SEGMENTS):
        head = file.at(offset, 16)
        if len(head) < 4 or head[1] in (0xD8, 0xD9):
            break
        length = max(2, int.from_bytes(head[2:4]))
        marker, offset = offset, next_marker(file, offset + 2 + length)
        if head[1] == _SCAN and len(body := head[4 : 2 + length]) >= 6:
            found.append(
                Scan(start, marker, offset, body[1:-3:2], range(body[-3], body[-2] + 1), body[-1] & 15)
            )
            start = offset
    return found


def large_previews(layout: Layout) -> Iterator[FileView]:
    """The pictures that an MPO's index calls large thumbnails: not stereo partners, depth or gain maps."""
    file = layout.file
    index = Directory(file.part(layout.pictures))
    entries = index.data(_PICTURE_ENTRIES)[: 16 * 8]
    for kind, length, offset in struct.iter_unpack(index.order + "III4x", entries[: len(entries) // 16 * 16]):
        start = layout.pictures.start + offset
        whole = start + length <= file.size and file.at(start, 3) == b"\xff\xd8\xff"
        if kind >> 16 & 0xFF == 1 and whole:
            yield file.part(range(start, start + length))
