"""Sending original files: only those that a build has read, and only as something to save or to play."""

import contextlib
import io
import itertools
import os
import re
import secrets
import threading
import zipfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import IO, BinaryIO, cast
from urllib.parse import quote

from cachetools import TTLCache
from starlette.responses import Response, StreamingResponse
from starlette.types import Send

from indexer import Index, IndexerError, PathError, UsageError
from indexer.web import photos
from indexer.web.access import Access

MOST_FILES = 1000
_TICKETS, _TICKET_SECONDS = 1000, 6 * 3600
_PIECE = 1 << 18
_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_VIDEO_TYPES = {".mp4": "video/mp4", ".m4v": "video/mp4", ".mov": "video/mp4", ".webm": "video/webm"}
_ZIP_YEARS = (1980, 1, 1, 0, 0, 0), (2107, 12, 31, 0, 0, 0)


class Originals:
    """A link or a video cannot send a header. So that it need not hold the token, it holds a ticket."""

    def __init__(self, index: Index, access: Access) -> None:
        self._index, self._access = index, access
        self._tickets: TTLCache[str, list[int]] = TTLCache(_TICKETS, _TICKET_SECONDS)
        self._lock = threading.Lock()

    def offer(self, refs: list[str]) -> dict[str, str]:
        """Tries each file first, because a browser tells a page nothing about a download that fails."""
        self._access.require_originals()
        if not 0 < len(refs) <= MOST_FILES:
            raise UsageError(f"Choose from 1 to {MOST_FILES:,} photos to download at a time.")
        ids = list(dict.fromkeys(photos.copies(self._index, ref)[0].id for ref in refs))
        for id in ids:
            self._open(id)[1].close()
        with self._lock:
            self._tickets[ticket := secrets.token_urlsafe(24)] = ids
        return {"address": f"/originals/{ticket}"}

    def _open(self, id: int) -> tuple[str, BinaryIO]:
        name, opened = self._index.original(id)
        return _plain(name), opened

    def response(self, ticket: str, asked_range: str) -> Response:
        with self._lock:
            if not (ids := self._tickets.get(ticket)):
                raise PathError("This link has run out. Choose the photos on the page again.")
        if len(ids) > 1:
            return _Download(self._zipped(ids), 200, _headers("photos.zip"), "application/zip")
        name, opened = self._open(ids[0])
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

    def _with_attachments(self, ids: Sequence[int]) -> Iterator[tuple[str, BinaryIO, datetime]]:
        """Only files of one folder share a stem, so that each sidecar stays with its own photo."""
        taken, folders = set[str](), dict[str, object]()
        for id in ids:
            report, (name, opened) = self._index.show(id), self._open(id)
            stem, extension = os.path.splitext(name)
            for free in (f"{stem} ({number})" if number > 1 else stem for number in itertools.count(1)):
                is_ours = folders.setdefault(free.casefold(), report.path.parent) == report.path.parent
                if is_ours and (name := free + extension).casefold() not in taken:
                    break
            for each, file in itertools.chain([(name, opened)], self._index.attachments(id, name)):
                with file:
                    if (each := _plain(each)).casefold() not in taken:
                        taken.add(each.casefold())
                        yield each, file, report.modified

    def _zipped(self, ids: Sequence[int]) -> Iterator[bytes]:
        """Written as it is sent."""
        outlet = _Outlet()
        with zipfile.ZipFile(cast(IO[bytes], outlet), "w") as archive:
            for name, opened, modified in self._with_attachments(ids):
                time = photos.local_time(modified).timetuple()[:6]
                entry = zipfile.ZipInfo(name, min(max(time, _ZIP_YEARS[0]), _ZIP_YEARS[1]))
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


def _plain(name: str) -> str:
    """It names no folder, on any system."""
    name = os.fsencode(name).decode(errors="replace")
    return re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|\u202a-\u202e\u2066-\u2069]|^\.', "_", name) or "_"


def _headers(name: str) -> dict[str, str]:
    return {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    }
