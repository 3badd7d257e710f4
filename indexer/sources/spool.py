"""Copies of a store's archives on this disk, so that the lister and the decoders share one download.

The scanner makes a copy before it lists an archive, and deletes it once the members are encoded. A reader
that finds no copy asks the store, so a copy may be missing, or be deleted, at any moment.
"""

import contextlib
import os
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from blake3 import blake3

from indexer.disk.files import PRIVATE_FOLDER
from indexer.disk.paths import Stamp
from indexer.report.units import GB, MB
from indexer.sources.source import require_same

if TYPE_CHECKING:
    from concurrent.futures import Future

    from indexer.sources.stores import Store

NAME = "spool"  # In the index's folder.
_VARIABLE = "INDEXER_SPOOL"  # From the supervisor to its children.
_BLOCK, _BLOCKS_AT_ONCE = 4 * MB, 6
_AHEAD_BYTES, _AHEAD_ARCHIVES = GB, 2  # The scanner runs ahead of the decoders by the larger of these.
_MOST_ARCHIVES = 32
_KEPT_FREE = GB
_LONGEST_PAUSE = 3600  # Seconds.


@contextlib.contextmanager
def offered(index: Path) -> Iterator[None]:
    """To the processes that this one starts. What a killed build left is deleted."""
    shutil.rmtree(folder := index / NAME, ignore_errors=True)
    os.environ[_VARIABLE] = str(folder)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _place(url: bytes, size: int, mtime_ns: int) -> Path | None:
    folder = os.environ.get(_VARIABLE)
    return Path(folder, blake3(b"%d %d %s" % (size, mtime_ns, url)).hexdigest(16)) if folder else None


def opened(url: bytes, size: int, mtime_ns: int) -> BinaryIO | None:
    with contextlib.suppress(OSError):
        return copy.open("rb") if (copy := _place(url, size, mtime_ns)) else None
    return None


class Spool:
    """`jobs_left` says how many of an archive's members are still to encode, or None if it cannot yet.

    `is_at_work` says whether the build has any job in hand.
    """

    def __init__(
        self,
        jobs_left: Callable[[bytes, Stamp], int | None],
        is_at_work: Callable[[], bool],
        meanwhile: Callable[[], None],
        patience: float,
    ) -> None:
        self._jobs_left, self._meanwhile, self._patience = jobs_left, meanwhile, patience
        self._is_at_work = is_at_work
        self._held: dict[Path, tuple[bytes, Stamp]] = {}
        self._left: list[int | None] = []
        self._moved = time.monotonic()

    def fetch(self, store: "Store", url: bytes, stamp: Stamp) -> None:
        """Raises OSError if the store fails. Without room on the disk, it makes no copy."""
        if not (copy := _place(url, stamp.size, stamp.mtime_ns)):
            return
        if not self._make_room(stamp.size):
            return
        partial = copy.with_suffix(".partial")
        try:
            with contextlib.suppress(_DiskError), contextlib.ExitStack() as stack:
                with _on_the_disk():
                    copy.parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
                    if shutil.disk_usage(copy.parent).free < 2 * stamp.size + _KEPT_FREE:
                        return
                    file = stack.enter_context(partial.open("wb"))
                for block in self._blocks(store, url, stamp):
                    with _on_the_disk():
                        file.write(block)
                        file.flush()
                with _on_the_disk():
                    file.close()
                    partial.replace(copy)
                self._held[copy] = url, stamp
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()

    def drop(self, url: bytes, stamp: Stamp) -> None:
        if (copy := _place(url, stamp.size, stamp.mtime_ns)) and self._held.pop(copy, None):
            with contextlib.suppress(OSError):  # On Windows a decoder may have it open. It then goes last.
                copy.unlink()

    def _blocks(self, store: "Store", url: bytes, stamp: Stamp) -> Iterator[bytes]:
        starts = iter(range(0, stamp.size, _BLOCK))
        started: deque[Future[tuple[bytes, Stamp]]] = deque()
        while True:
            more = islice(starts, _BLOCKS_AT_ONCE - len(started))
            started += (store.start_read(url, range(at, min(at + _BLOCK, stamp.size))) for at in more)
            if not started:
                return
            data, now = store.result(started.popleft())
            require_same(stamp.size, stamp.mtime_ns, now)
            self._meanwhile()
            yield data

    def _make_room(self, size: int) -> bool:
        """Waits for the decoders. False if they do not get on, as when they wait for the scan's end."""
        while True:
            left = {held: self._jobs_left(*held) for held in self._held.values()}
            for held in (held for held, count in left.items() if count == 0):
                self.drop(*held)
            if self._left != (counts := list(left.values())):
                self._left, self._moved = counts, time.monotonic()
            taken = size + sum(stamp.size for _, stamp in self._held.values())
            if len(self._held) < (_MOST_ARCHIVES if taken <= _AHEAD_BYTES else _AHEAD_ARCHIVES):
                return True
            # A first build may stand still for long, while it gets its model or chooses a precision.
            is_busy = None in counts or self._is_at_work()
            if time.monotonic() - self._moved > (_LONGEST_PAUSE if is_busy else self._patience):
                return False
            self._meanwhile()
            time.sleep(0.2)


class _DiskError(Exception):
    """It is no fault of the store's, and costs only the copy."""


@contextlib.contextmanager
def _on_the_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _DiskError from error
