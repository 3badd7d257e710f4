"""A name for the state that the index is in, by which a page knows to ask again and answers are kept."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from blake3 import blake3
from cachetools import LRUCache

from indexer.browse.presence import Lookout, Presence, watched
from indexer.store import browsing, database, lock

T = TypeVar("T")
_ROUGH_SECONDS = 30


class Memo(Generic[T]):
    """The latest results. Whoever asks for one that is being made waits for it."""

    def __init__(self, size: int) -> None:
        self._entries: LRUCache[Hashable, tuple[threading.Lock, list[T]]] = LRUCache(size)
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            turn, made = self._entries.setdefault(key, (threading.Lock(), []))
        with turn:
            if not made:
                made.append(make())
            return made[0]


class Revision(NamedTuple):
    stored: Hashable  # Changes with every commit.
    building: bool
    presence: Presence

    @property
    def name(self) -> str:
        return blake3(repr(self).encode()).hexdigest(8)

    @property
    def rough(self) -> Hashable:
        """For what is too costly to make again at each commit of a running build."""
        return time.monotonic() // _ROUGH_SECONDS if self.building else self.stored


class Revisions:
    """Every commit writes to the database's log, so its files tell, and no connection has to stay open."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._anchors = Memo[list[browsing.Anchor]](1)
        self._lookout = Lookout()

    def current(self, *, waits: bool = False) -> Revision:
        """Unless it `waits` a moment for the drives, it goes by their last answers."""
        # A commit is written before it can be read. The end of a build is a change too, so none is missed.
        building = lock.writer_pid(self._folder) is not None
        stored = (
            building,
            *(_stamp(self._folder / f"{database.DATABASE_NAME}{end}") for end in ("", "-wal")),
        )
        anchors = self._anchors.get(stored, self._read)
        return Revision(stored, building, self._lookout.look(anchors, waits=waits))

    def _read(self) -> list[browsing.Anchor]:
        with database.snapshot(self._folder) as db:
            return browsing.anchors(db, watched(browsing.anchor_paths(db)))


def _stamp(path: Path) -> tuple[int, ...]:
    with contextlib.suppress(OSError):
        if (status := path.stat()).st_size:  # A mere reader makes an empty log.
            return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
