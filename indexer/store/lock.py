"""The one writer's lock. Its file also tells the next writer how the last one ended."""

import contextlib
import os
import time
from pathlib import Path

from indexer.errors import BusyError
from indexer.workers import system

_LOCK_NAME = "lock"
_HELD, _CLOSED = "held-by", "closed-at"


class WriterLock:
    """`owner` is the process that the user started, which may be this one's parent."""

    def __init__(self, folder: Path, owner: int) -> None:
        self._file = open(folder / _LOCK_NAME, "a+b", buffering=0)  # noqa: SIM115
        try:
            self._acquire(folder)
            previous = _words(folder)
            self.last_writer_died = previous[:1] == [_HELD]
            self.last_seal = " ".join(previous[1:]) if previous[:1] == [_CLOSED] else None
            self._write(f"{_HELD} {owner}")
        except BaseException:
            self._file.close()
            raise

    def _acquire(self, folder: Path) -> None:
        """It waits a moment: `writer_pid` may be looking, or a killed writer may not have let go yet."""
        start = time.monotonic()
        while not system.try_lock(self._file.fileno()):
            owner = _owner(folder)
            if time.monotonic() - start > (0.1 if owner and system.is_alive(owner) else 2):
                raise BusyError(
                    f"Another indexer (pid {owner or 'unknown'}) is writing to {folder}. "
                    "Wait for it to finish, or stop it; searching works meanwhile."
                )
            time.sleep(0.02)

    def _write(self, text: str) -> None:
        # Overwritten in place, so that a kill cannot leave it empty and a full disk cannot refuse it.
        with open(self._file.name, "r+b", buffering=0) as file:
            file.write(f"{text:<80}\n".encode())
            os.fsync(file.fileno())

    def release(self, seal: str) -> None:
        """`seal` lets the next writer see whether anything has touched the database since."""
        with self._file:
            try:
                self._write(f"{_CLOSED} {seal}")
            except OSError:
                with contextlib.suppress(OSError):
                    self._file.truncate(0)  # An orderly end must never be taken for a death.


def writer_pid(folder: Path) -> int | None:
    """Who is writing now. The lock decides, because a dead writer's pid may be another's by now."""
    with contextlib.suppress(OSError), open(folder / _LOCK_NAME, "rb") as file:
        if (owner := _owner(folder)) and not system.try_lock(file.fileno(), shared=True):
            return owner
    return None


def _owner(folder: Path) -> int | None:
    match _words(folder):
        case [state, owner] if state == _HELD and owner.isdigit():
            return int(owner)
    return None


def _words(folder: Path) -> list[str]:
    return system.read_text(str(folder / _LOCK_NAME)).split()
