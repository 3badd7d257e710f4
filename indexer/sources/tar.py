"""Tar files, such as WebDataset's shards."""

import contextlib
import os
import re
import tarfile
from collections.abc import Iterator
from typing import BinaryIO

from indexer.sources import DOWNLOAD_AGAIN, BadDataError, Entry, Extent, Location

_BLOCK, _MAGIC_AT, _PREFIX_AT = 512, 257, 345
_GNU, _ATIME = b"ustar  \0", re.compile("([0-7]{11})/")
_MOST_PADDING = 4 << 20  # More zeros than that are room which a download or a copy has set aside.
_SPARSE = "stored as sparse files. Pack them again without --sparse"


def entries(file: BinaryIO, _column: object = None) -> Iterator[Entry]:
    """Goes on past a damaged header, and past the end of a tar that another was appended to."""
    size, start, damaged_at = file.seek(0, os.SEEK_END), 0, None
    while True:
        end = start
        for header, end in _headers(file, start):  # noqa: B007
            if header.offset_data + (0 if header.issparse() else header.size) > size:
                raise _cut(size, f"in {header.name}")
            if not header.isdir():
                yield _entry(header)
        if size - end < _BLOCK:
            raise _cut(size, "without its end mark")
        # The block at `end` is no header, whatever it looks like.
        file.seek(end)
        is_end_mark = not any(file.read(_BLOCK))
        start, is_blank = _next_header(file, end + _BLOCK)
        if damaged_at is None and not (is_end_mark and is_blank and start - end <= _MOST_PADDING):
            damaged_at = end
        if start >= size:
            break
    if damaged_at is not None:
        raise BadDataError(
            "corrupt",
            f"The tar is damaged or cut short at byte {damaged_at:,}, and only its whole members are "
            f"indexed. {DOWNLOAD_AGAIN}.",
        )


def _cut(size: int, where: str) -> BadDataError:
    return BadDataError(
        "corrupt",
        f"The tar is cut short at byte {size:,}, {where}, and only its whole members are indexed. "
        f"{DOWNLOAD_AGAIN}.",
    )


def _headers(file: BinaryIO, start: int) -> Iterator[tuple[tarfile.TarInfo, int]]:
    """Each with the place of the next, up to the first that is not sound."""
    file.seek(start)
    with (
        contextlib.suppress(tarfile.TarError, ValueError, OverflowError, RecursionError),
        tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive,
    ):
        while (header := archive.next()) and header.size >= 0 and archive.offset > header.offset:
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
            header.name = _without_atime(file, header)
            yield header, archive.offset


def _without_atime(file: BinaryIO, header: tarfile.TarInfo) -> str:
    """GNU's incremental tars keep it where others keep the start of a name, and tarfile takes it for one."""
    if start := _ATIME.match(header.name):
        file.seek(header.offset_data - _BLOCK)
        block = file.read(_BLOCK)
        if block.startswith(_GNU, _MAGIC_AT) and block.startswith(start[1].encode(), _PREFIX_AT):
            return header.name[start.end() :]
    return header.name


def _next_header(file: BinaryIO, start: int) -> tuple[int, bool]:
    """Its place or the file's end, and whether only zeros lie before it."""
    file.seek(start)
    is_blank = True
    while data := file.read(2048 * _BLOCK):
        found = (at for at in range(0, len(data), _BLOCK) if data.startswith(b"ustar", at + _MAGIC_AT))
        length = next(found, len(data))
        is_blank, start = is_blank and data.count(0, 0, length) == length, start + length
        if length < len(data):
            break
    return start, is_blank


def _entry(header: tarfile.TarInfo) -> Entry:
    entry = Entry(_bytes(header.name), header.size, header.mtime, {"offset": header.offset_data})
    if header.islnk():
        return entry._replace(link=_bytes(header.linkname))
    if header.issparse():
        return entry._replace(refusal=_SPARSE)
    return entry if header.isreg() else entry._replace(skipped="special")


def _bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


class Reader:
    held = 0

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def span(self, member: Location) -> range:
        return range(member.place["offset"], member.place["offset"] + member.stamp.size)

    def cost(self, member: Location) -> int:
        return member.stamp.size

    def extent(self, member: Location) -> Extent:
        return Extent(self.span(member))

    def read(self, member: Location) -> bytes:
        self._file.seek(member.place["offset"])
        return self._file.read(member.stamp.size)
