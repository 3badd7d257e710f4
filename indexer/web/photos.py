"""One photo: the files behind its link, its thumbnails, and all that is known of it."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator
from datetime import datetime

from cachetools import TTLCache, cached

from indexer import Command, Copy, FileReport, Index, Message, PathError

REF = re.compile(r"([0-9]{1,18})(?:-([0-9a-f]{16}))?")
_CACHE_BYTES = 96 << 20
_CACHE_SECONDS = 600
_COPIES_LISTED = 50


class MissingError(PathError):
    """No copy is there now. It cost no decoder to learn, so the page may soon ask again."""

    is_missing = True


def copies(index: Index, ref: str, top: int = 1) -> list[Copy]:
    """A link names a photo as ID-DIGEST. The digest outlives a move, and the id outlives an edit."""
    if not (match := REF.fullmatch(ref)):
        raise PathError("A photo is asked for by its id. Take one from a search.")
    return index.copies(int(match[1]), digest=match[2], top=top)


def standing_for(index: Index, ref: str) -> Copy | None:
    """None if the photo has left the index."""
    with contextlib.suppress(PathError):
        return copies(index, ref)[0]
    return None


class Thumbnails:
    """Bounded in bytes and in age. An edited file keeps its id, so the file's stamp is part of the key."""

    def __init__(self, index: Index, cache_bytes: int = _CACHE_BYTES) -> None:
        @cached(TTLCache(cache_bytes, _CACHE_SECONDS, getsizeof=len), lock=threading.Lock())
        def decoded(file: Copy, _stamp: object, size: int, at: float | None) -> bytes:
            return index.thumbnail(file.id, size=size, at=at, try_offline=True)

        self._index, self._decoded = index, decoded

    def jpeg(self, id: int, *, size: int = 400, at: float | None = None, digest: str | None = None) -> bytes:
        file, stamp = self._index.copies(id, digest=digest, top=1)[0], None
        if file.state == "offline":
            raise MissingError(f"{file.path} is offline. Bring its drive or folder back.")
        if file.state == "missing":
            cause = f"{file.path} was moved or deleted after the last build."
            raise MissingError(Message(f"{cause} Run: ", Command("build")))
        with contextlib.suppress(OSError):  # It is in an archive or a store.
            status = os.stat(file.path)
            stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        return self._decoded(file, stamp, size, at)


def details(index: Index, ref: str) -> dict[str, object]:
    """A copy that is there stands for the photo."""
    files = copies(index, ref, _COPIES_LISTED)
    report = index.show(files[0].id)
    return described(report) | {
        "files": files,
        "more_copies": max(len(report.copies) + 1 - len(files), 0),
        "stack": index.stack(files[0].id),
        "companions": list(_companions(index, report)),
    }


def _companions(index: Index, report: FileReport) -> Iterator[dict[str, object]]:
    for path in report.companions:
        with contextlib.suppress(PathError):  # A build has just dropped it.
            yield described(index.show(path))


def described(report: FileReport) -> dict[str, object]:
    return vars(report) | {"modified": local_time(report.modified), "copies": None}


def local_time(moment: datetime) -> datetime:
    with contextlib.suppress(OSError):  # Windows knows no local time before 1970.
        moment = moment.astimezone()
    return moment.replace(tzinfo=None)
