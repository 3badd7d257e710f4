"""Zip files, such as Google Takeout's.

`zipfile` keeps a whole directory in memory, half a gigabyte for a million members, and reads it anew for
each opening. So the directory is streamed here, and only the unpacking is left to it.
"""

import lzma
import os
import stat
import struct
import time
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from indexer.sources import DOWNLOAD_AGAIN, BadDataError, Entry, Extent, Location

# The records of PKWARE's APPNOTE, sections 4.3.7 to 4.3.16, less the fields that are not needed.
_LOCAL = struct.Struct("<4s2xHHHHIIIHH")
_CENTRAL = struct.Struct("<4s4xHHHHIIIHHH4xII")
_END = struct.Struct("<4s6xHII2x")
_LOCATOR_64, _END_64 = struct.Struct("<4s4xQ4x"), struct.Struct("<4s28xQQQ")
_DESCRIPTOR, _DESCRIPTOR_64 = struct.Struct("<4xIII"), struct.Struct("<4xIQQ")
_IN_64_BITS = 0xFFFF_FFFF
_WIDE_NUMBERS, _UNICODE_PATH = 1, 0x7075  # Extra fields.
_ENCRYPTED, _SIZES_FOLLOW = 1, 8
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_USUAL_HEADER, _SEARCHED = 1024, 1 << 16


def entries(file: BinaryIO, _column: object = None) -> Iterator[Entry]:
    size = file.seek(0, os.SEEK_END)
    if (found := _directory(file, size)) is None:
        yield from _from_the_start(file, size)
        raise _damaged("is cut short: its directory is missing")
    directory, left = found
    place, stored = directory.start, 0
    while place < directory.stop:
        file.seek(place)
        record = file.read(_CENTRAL.size)
        if len(record) < _CENTRAL.size or not record.startswith(b"PK\1\2"):
            raise _damaged(f"has a damaged directory at byte {place:,}")
        _, *fields, name_size, extra_size, comment_size, mode, offset = _CENTRAL.unpack(record)
        entry = _entry(file.read(name_size), file.read(extra_size), offset, *fields)
        place += _CENTRAL.size + name_size + extra_size + comment_size
        left -= 1
        if (stored := stored + entry.place["length"]) > size or entry.place["offset"] > size:
            raise _damaged("has members that overlap, or lie outside it")
        if not entry.name.endswith(b"/"):
            yield entry._replace(skipped="special") if stat.S_ISLNK(mode >> 16) else entry
    if left % (1 << 16):  # Old writers let the count wrap around.
        raise _damaged("has a damaged directory, which does not list as many members as it says")


def _damaged(words: str) -> BadDataError:
    return BadDataError("corrupt", f"The zip {words}. Only what could be found is indexed. {DOWNLOAD_AGAIN}.")


def _directory(file: BinaryIO, size: int) -> tuple[range, int] | None:
    """Its bytes, and how many members it should have."""
    start = file.seek(max(0, size - _LOCATOR_64.size - _END.size - 0xFFFF))  # A comment may follow.
    tail = file.read()
    at = tail.rfind(b"PK\5\6", 0, max(0, len(tail) - _END.size + 4))
    if at < 0:
        return None
    _, count, length, offset = _END.unpack_from(tail, at)
    end = start + at
    if at >= _LOCATOR_64.size and tail.startswith(b"PK\6\7", at - _LOCATOR_64.size):
        end = file.seek(min(_LOCATOR_64.unpack_from(tail, at - _LOCATOR_64.size)[1], size))
        _, count, length, offset = _END_64.unpack(file.read(_END_64.size).ljust(_END_64.size, b"\xff"))
    is_its_own = offset + length == end  # Else it is a member's, or a part's.
    return (range(offset, end), count) if is_its_own else None


def _from_the_start(file: BinaryIO, size: int) -> Iterator[Entry]:
    """By the members' own headers, up to the first that is not whole."""
    offset = 0
    while True:
        file.seek(offset)
        if len(record := file.read(_LOCAL.size)) < _LOCAL.size or not record.startswith(b"PK\3\4"):
            return
        _, *fields, name_size, extra_size = _LOCAL.unpack(record)
        entry = _entry(file.read(name_size), file.read(extra_size), offset, *fields)
        start = offset + _LOCAL.size + name_size + extra_size
        offset = start + entry.place["length"]
        if fields[0] & _SIZES_FOLLOW:
            if not (found := _described(file, entry, start)):
                return
            entry, offset = found
        if offset > size:
            return
        if not entry.name.endswith(b"/"):
            yield entry


def _described(file: BinaryIO, entry: Entry, start: int) -> tuple[Entry, int] | None:
    """With the sizes that a writer which streams puts behind the data, and the place of the next header.

    The right descriptor is the one that gives its own distance from the data's start.
    """
    place = start
    while (
        file.seek(place) and len(block := file.read(_SEARCHED + _DESCRIPTOR_64.size + 2)) >= _DESCRIPTOR.size
    ):
        at = -1
        while (at := block.find(b"PK\7\x08", at + 1, _SEARCHED + 3)) >= 0:
            for form in (_DESCRIPTOR, _DESCRIPTOR_64):
                record, following = block[at : at + form.size], block[at + form.size : at + form.size + 2]
                if len(record) == form.size and b"PK".startswith(following):
                    checksum, length, size = form.unpack(record)
                    if length == place + at - start:
                        whole = entry._replace(
                            size=size, place=entry.place | {"length": length, "crc": checksum}
                        )
                        return whole, place + at + form.size
        place += _SEARCHED
    return None


def _entry(name: bytes, extra: bytes, offset: int, *fields: int) -> Entry:
    flags, method, clock, day, checksum, length, size = fields
    extras = dict(_extra_fields(extra))
    numbers = extras.get(_WIDE_NUMBERS, b"")
    wide = iter(struct.unpack_from(f"<{len(numbers) // 8}Q", numbers))
    # Its checksum is of the name that it translates. A tool that renames a member may leave it behind.
    if (field := extras.get(_UNICODE_PATH, b"")).startswith(struct.pack("<BI", 1, zlib.crc32(name))):
        name = field[5:] or name
    size, length, offset = (next(wide, n) if n == _IN_64_BITS else n for n in (size, length, offset))
    try:
        name.decode()  # Many tools write UTF-8 and do not say so.
    except UnicodeDecodeError:
        name = name.decode("cp437").encode()
    when = (day >> 9) + 1980, day >> 5 & 15, day & 31, clock >> 11, clock >> 5 & 63, 2 * (clock & 31)
    refusal = None
    if flags & _ENCRYPTED:
        refusal = "encrypted. Unpack the zip with its password, and build that folder"
    elif method not in _METHODS:
        refusal = f"packed by zip's method {method}, which indexer does not read. Unpack it, and build that"
    place = {"offset": offset, "length": length, "method": method, "crc": checksum}
    return Entry(name.replace(b"\\", b"/"), size, time.mktime((*when, 0, 0, -1)), place, refusal=refusal)


def _extra_fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    while len(extra) >= 4:
        tag, size = struct.unpack_from("<HH", extra)
        data, extra = extra[4 : 4 + size], extra[4 + size :]
        yield tag, data


class Reader:
    held = 0

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def span(self, member: Location) -> range:
        offset = member.place["offset"]
        return range(offset, offset + _USUAL_HEADER + member.place["length"])

    def cost(self, member: Location) -> int:
        return member.place["length"] + 2 * member.stamp.size

    def extent(self, member: Location) -> Extent | None:
        place, start = member.place, self._seek_data(member)
        if place["method"] not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return None
        return Extent(
            range(start, start + place["length"]), place["method"] != zipfile.ZIP_STORED, place["crc"]
        )

    def _seek_data(self, member: Location) -> int:
        self._file.seek(member.place["offset"])
        record = self._file.read(_LOCAL.size)
        if len(record) < _LOCAL.size or not record.startswith(b"PK\3\4"):
            raise BadDataError("corrupt", "its header in the zip is damaged")
        return self._file.seek(sum(_LOCAL.unpack(record)[-2:]), os.SEEK_CUR)

    def read(self, member: Location) -> bytes:
        """No more is unpacked than the directory declares, which is what memory was granted for."""
        self._seek_data(member)
        info = zipfile.ZipInfo()
        info.compress_type, info.CRC = member.place["method"], member.place["crc"]
        info.compress_size, info.file_size = member.place["length"], member.stamp.size
        try:
            return zipfile.ZipExtFile(self._file, "r", info).read(member.stamp.size + 1)
        except zipfile.BadZipFile:
            words = "what it unpacks to has not the size or the checksum that the zip gives"
        except (zlib.error, lzma.LZMAError, EOFError, OSError) as error:
            if getattr(error, "errno", None):  # bzip2's complaints are OSErrors without one.
                raise
            words = f"its packed data in the zip is damaged ({error or 'it ends early'})"
        raise BadDataError("corrupt", words)
