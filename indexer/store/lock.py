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
            self._write(f"{_HELD} {owner} {os.getpid()}")
        except BaseException:
            self._file.close()
            raise

    def _acquire(self, folder: Path) -> None:
        deadline = time.monotonic() + 2
        while not system.try_lock(self._file.fileno()):
            # A writer that was just killed takes a moment to let go, and a new one to name itself.
            if (pid := writer_pid(folder)) or time.monotonic() > deadline:
                raise BusyError(
                    f"Another indexer (pid {pid or 'unknown'}) is writing to {folder}. "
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
    """Who is writing now. It does not try the lock, which could turn a real writer away."""
    match _words(folder):
        case [state, owner, holder] if state == _HELD and owner.isdigit() and holder.isdigit():
            if system.is_alive(int(owner)) and system.is_alive(int(holder)):
                return int(owner)
    return None


def _words(folder: Path) -> list[str]:
    return system.read_text(str(folder / _LOCK_NAME)).split()
