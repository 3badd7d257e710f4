"""How a file is hashed, read by ranges, and written outside SQLite: whole, or not at all."""

import contextlib
import errno
import io
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from blake3 import blake3

TEMPORARY_SUFFIX = ".partial"
PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700  # For all that tells of photos, which may be closed to others.
_RUN = os.urandom(4).hex()  # In a container, each run has the same pid.
_PAUSES = (0.01, 0.05, 0.2, 0.5, 1, 2) if sys.platform == "win32" else ()
_serials = itertools.count()


class RangeFile(io.BufferedIOBase):
    """A file of `size` bytes, of which a subclass can fetch any range."""

    size: int
    _position = 0

    def at(self, offset: int, count: int) -> bytes:
        raise NotImplementedError

    def read(self, size: int | None = -1) -> bytes:
        left = self.size - self._position
        count = left if size is None or size < 0 else min(size, left)
        data = self.at(self._position, count) if count > 0 else b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def hashed(
    file: BinaryIO, digest: blake3 | None = None, meanwhile: Callable[[], None] | None = None
) -> blake3:
    """Adds all of the file to `digest`, or to a new one."""
    digest = digest or blake3()
    file.seek(0)
    while chunk := file.read(1 << 18):
        digest.update(chunk)
        if meanwhile:
            meanwhile()
    return digest


def temporary_beside(path: Path) -> Path:
    """A new name at each call, so that two threads never write to one file."""
    return path.with_name(f".{path.name[:50]}.{next(_serials)}.{_RUN}.{os.getpid()}{TEMPORARY_SUFFIX}")


def is_of_this_run(temporary: Path) -> bool:
    """Whether another thread may still be writing to it."""
    return temporary.name.endswith(f".{_RUN}.{os.getpid()}{TEMPORARY_SUFFIX}")


@contextlib.contextmanager
def atomic_write(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Temp file, fsync, rename, fsync the folder. A kill leaves at most a `*.partial` file."""
    temporary = temporary_beside(path)
    try:
        with open(temporary, "wb", opener=partial(os.open, mode=mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        patiently(temporary.replace, path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise
    sync_folder(path.parent)


def patiently(rename: Callable[[Path], Path], target: Path) -> Path:
    """Windows renames no file that is open, and a reader or a virus scanner may have it for a moment."""
    for pause in _PAUSES:
        with contextlib.suppress(PermissionError):
            return rename(target)
        time.sleep(pause)
    return rename(target)


def sync_folder(folder: Path) -> None:
    with contextlib.suppress(PermissionError):  # Windows cannot open a folder, and does not need to.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some shares cannot sync a folder.
                raise
        finally:
            os.close(descriptor)
