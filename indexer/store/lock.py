"""The one writer's lock. Its file also tells the next writer how the last one ended."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from indexer.report.errors import BusyError
from indexer.workers import platform

_LOCK_NAME, _WATCH_NAME = "lock", "watch"
_HELD, _CLOSED = "held-by", "closed-at"


@contextlib.contextmanager
def held(folder: Path, *, create: bool = False) -> Iterator[BinaryIO | None]:
    """Keeps every other writer out, and leaves the lock's file as it is. A backup has no such file."""
    with contextlib.ExitStack() as locks:
        with contextlib.suppress(PermissionError):  # Windows opens no folder, and deletes no open file.
            # People delete lock files that they take for stale, so the folder is locked as well.
            locks.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            _acquire(descriptor, folder)
        file = None
        if create or (folder / _LOCK_NAME).exists():
            file = locks.enter_context(open(folder / _LOCK_NAME, "r+b", buffering=0, opener=_creating))
            _acquire(file.fileno(), folder)
        yield file


class WriterLock:
    """`owner` is the process that the user started, which may be this one's parent."""

    def __init__(self, folder: Path, owner: int) -> None:
        with contextlib.ExitStack() as locks:
            file = locks.enter_context(held(folder, create=True))
            assert file
            self._file = file
            previous = _words(folder)
            self.last_writer_died = previous[:1] == [_HELD]
            self.last_seal = " ".join(previous[1:]) if previous[:1] == [_CLOSED] else None
            self._write(f"{_HELD} {owner}")
            self._held = locks.pop_all()

    def _write(self, text: str) -> None:
        # Overwritten in place, so that a kill cannot leave it empty and a full disk cannot refuse it.
        self._file.seek(0)
        self._file.write(f"{text:<80}\n".encode())
        os.fsync(self._file.fileno())

    def release(self, seal: str) -> None:
        """`seal` lets the next writer see whether anything has touched the database since."""
        with self._held:
            try:
                self._write(f"{_CLOSED} {seal}")
            except OSError:
                with contextlib.suppress(OSError):
                    self._file.truncate(0)  # An orderly end must never be taken for a death.

    def pass_on_death(self) -> None:
        """Lets go before the last writer's death was dealt with, so the next must still learn of it."""
        self._held.close()


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)


def _acquire(descriptor: int, folder: Path) -> None:
    """It waits a moment: `writer_pid` may be looking, or a killed writer may not have let go yet."""
    start = time.monotonic()
    while not platform.try_lock(descriptor):
        owner = _owner(folder)
        if time.monotonic() - start > (0.1 if owner and platform.is_alive(owner) else 2):
            raise BusyError(
                f"Another indexer (pid {owner or 'unknown'}) is writing to {folder}. "
                "Wait for it to finish, or stop it; searching works meanwhile."
            )
        time.sleep(0.02)


def writer_pid(folder: Path) -> int | None:
    """Who is writing now. The lock decides, because a dead writer's pid may be another's by now."""
    with contextlib.suppress(OSError), open(folder / _LOCK_NAME, "rb") as file:
        if (owner := _owner(folder)) and not platform.try_lock(file.fileno(), shared=True):
            return owner
    return None


def writer_died(folder: Path) -> bool:
    """Whether the last writer was killed. It looks twice, since one may end or begin meanwhile."""
    return bool((owner := _owner(folder)) and not writer_pid(folder) and _owner(folder) == owner)


def as_a_watch(folder: Path) -> BinaryIO | None:
    """A file that tells of a watch while it is open. None if another watch has it, or it cannot be made."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
        file = closing.enter_context(open(folder / _WATCH_NAME, "r+b", opener=_creating))
        if platform.try_lock(file.fileno()):
            closing.pop_all()
            return file
    return None


def is_watched(folder: Path) -> bool:
    with contextlib.suppress(OSError), open(folder / _WATCH_NAME, "rb") as file:
        return not platform.try_lock(file.fileno(), shared=True)
    return False


def _owner(folder: Path) -> int | None:
    match _words(folder):
        case [state, owner] if state == _HELD and owner.isdigit():
            return int(owner)
    return None


def _words(folder: Path) -> list[str]:
    return platform.read_text(str(folder / _LOCK_NAME)).split()
