"""Sending original files: only those that a build has read, and only as something to save or to play."""

import contextlib
import functools
import io
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, BinaryIO, cast
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse
from starlette.types import Send

from indexer.decode.client import Decoders
from indexer.disk.paths import shown, split, stamp_of
from indexer.export.collect import whole_member
from indexer.report.errors import IndexerError, PathError, UsageError
from indexer.report.messages import Command, Message
from indexer.report.units import MB
from indexer.sources.disk import open_regular
from indexer.store import database, members
from indexer.store.lookup import StoredFile
from indexer.web import photos
from indexer.web.photos import Ref
from indexer.web.presence import Presence

MOST_FILES = 1000
_PIECE = MB // 4
_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_VIDEO_TYPES = {".mp4": "video/mp4", ".m4v": "video/mp4", ".mov": "video/mp4", ".webm": "video/webm"}
_ZIP_YEARS = (1980, 1, 1, 0, 0, 0), (2107, 12, 31, 0, 0, 0)


class Originals:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._locate = functools.partial(members.located, folder)
        self._decoders = Decoders(self._locate)

    def find(self, refs: Sequence[Ref], presence: Presence) -> list[StoredFile]:
        """For each photo, a copy that is there and unchanged."""
        if not 0 < len(refs) <= MOST_FILES:
            raise UsageError(f"Choose from 1 to {MOST_FILES:,} photos to download at a time.")
        with database.snapshot(self._folder) as db:
            choices = [(photos.copies(db, ref)[0], photos.copies(db, ref, only_settled=True)) for ref in refs]
        return list(dict.fromkeys(self._choose(*choice, presence) for choice in choices))

    def _choose(self, named: StoredFile, settled: list[StoredFile], presence: Presence) -> StoredFile:
        error: PathError = _changed(named)
        if presence.state(named.path, named.offline) != "here":
            error = photos.absence(named, presence)
        for file in settled:
            if presence.state(file.path, file.offline) == "here":
                try:
                    if not self._locate(file.path):
                        self._open(file)[0].close()
                    return file
                except PathError as refusal:
                    error = refusal
        raise error

    def _open(self, file: StoredFile) -> tuple[BinaryIO, str]:
        """With the name to send it under. Only a decoder opens an archive."""
        name = _plain(split(file.path)[1].decode(errors="replace"))
        if self._locate(file.path):
            data, extension = self._decoders.read(os.fsdecode(file.path), whole_member)
            return io.BytesIO(data), name if "." in name else f"{name}.{extension}"  # As a row has none.
        try:
            opened = open_regular(file.path)
        except OSError as error:
            is_closed = isinstance(error, PermissionError)
            remedy = "Make it readable for the user who runs the server" if is_closed else "Check its disk"
            raise PathError(f"Cannot read {shown(file.path)} ({error.strerror}). {remedy}.") from error
        # Checked once it is open, so that no other file can be put in its place.
        if not file.is_as_indexed(stamp_of(os.fstat(opened.fileno()))):
            opened.close()
            raise _changed(file)
        return opened, name

    def response(self, files: Sequence[StoredFile], asked_range: str) -> Response:
        if len(files) > 1:
            return _Download(self._zipped(files), 200, _headers("photos.zip"), "application/zip")
        opened, name = self._open(files[0])
        size = opened.seek(0, os.SEEK_END)
        headers, part = _headers(name) | {"Accept-Ranges": "bytes"}, part_of(asked_range, size)
        if part is not None and not part:
            opened.close()
            return Response(None, 416, {"Content-Range": f"bytes */{size}"})
        if part:
            headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
        headers["Content-Length"] = str(len(part or range(size)))
        kind = _VIDEO_TYPES.get(os.path.splitext(name)[1].lower(), "application/octet-stream")
        return _Download(_pieces(opened, part or range(size)), 206 if part else 200, headers, kind)

    def _zipped(self, files: Sequence[StoredFile]) -> Iterator[bytes]:
        """Written as it is sent."""
        outlet, taken = _Outlet(), set[str]()
        with zipfile.ZipFile(cast(IO[bytes], outlet), "w") as archive:
            for file in files:
                time = min(
                    max(photos.local_time(file.mtime_ns).timetuple()[:6], _ZIP_YEARS[0]), _ZIP_YEARS[1]
                )
                opened, name = self._open(file)
                entry = zipfile.ZipInfo(_unused(name, taken), time)
                entry.file_size, entry.external_attr = opened.seek(0, os.SEEK_END), 0o100644 << 16
                with archive.open(entry, "w") as member:
                    for piece in _pieces(opened, range(entry.file_size)):
                        member.write(piece)
                        yield outlet.drained()
        yield outlet.drained()


class _Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """After a failure it just stops. That breaks the connection, so no part is taken for the whole."""
        with contextlib.suppress(IndexerError, OSError, EOFError):
            await super().stream_response(send)


class _Outlet(io.RawIOBase):
    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._written += data
        return len(data)

    def drained(self) -> bytes:
        data, self._written = self._written, bytearray()
        return bytes(data)


def part_of(header: str, size: int) -> range | None:
    """None stands for the whole, which is also a right answer to several ranges or to a bad one."""
    if not (match := _RANGE.fullmatch(header)) or not any(match.groups()):
        return None
    if not match[1]:
        return range(max(size - int(match[2]), 0), size)
    return range(int(match[1]), min(int(match[2] or size) + 1, size))


def _pieces(file: BinaryIO, part: range) -> Iterator[bytes]:
    with file:
        file.seek(part.start)
        for start in part[::_PIECE]:
            if len(piece := file.read(wanted := min(_PIECE, part.stop - start))) < wanted:
                raise EOFError("The file was cut short while it was being sent.")
            yield piece


def _changed(file: StoredFile) -> PathError:
    return PathError(Message(f"{shown(file.path)} has changed since it was indexed. Run: ", Command("build")))


def _plain(name: str) -> str:
    """It names no folder, on any system."""
    return re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|\u202a-\u202e\u2066-\u2069]|^\.', "_", name) or "_"


def _unused(name: str, taken: set[str]) -> str:
    stem, extension = os.path.splitext(name)
    names = (f"{stem} ({number}){extension}" if number > 1 else name for number in range(1, len(taken) + 2))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name


def _headers(name: str) -> dict[str, str]:
    return {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    }
