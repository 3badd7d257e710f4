"""Where a sheet or an export may be written: over nothing but an earlier one."""

import contextlib
import ctypes
import errno
import glob
import os
import shutil
import sqlite3
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from indexer.disk.files import (
    PRIVATE_FILE,
    PRIVATE_FOLDER,
    TEMPORARY_SUFFIX,
    atomic_write,
    is_of_this_run,
    patiently,
    sync_folder,
    temporary_beside,
)
from indexer.report.errors import PathError, StorageError
from indexer.store.database import DATABASE_NAME
from indexer.workers import platform

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def checked(name: str | Path, index: Path, kind: str, is_earlier: Callable[[Path], bool]) -> Path:
    """The real path behind `name`, if it is free, an empty file, or holds an earlier one of its `kind`."""
    path, index = Path(os.path.realpath(name)), Path(os.path.realpath(index))
    if path.is_relative_to(index):
        top = next(iter(path.relative_to(index).parts), None)
        if top in (None, "lock", "watch", "segments", "spool") or str(top).startswith(DATABASE_NAME):
            raise PathError(f"{name} belongs to the index, and was left alone. Choose another place.")
    with explained(path):
        if not path.parent.is_dir():
            raise PathError(f"There is no folder {path.parent}. Make it, or choose another place.")
        if not os.path.lexists(path):
            return path
        status = path.stat()
        is_file = stat.S_ISREG(status.st_mode)
        if (is_file and not status.st_size) or ((is_file or path.is_dir()) and is_earlier(path)):
            return path
    raise PathError(f"{name} exists and is not an earlier {kind}, so it was left alone. Choose another name.")


def head(path: Path, count: int) -> bytes:
    """The first bytes of a file. A folder has none."""
    if path.is_dir():
        return b""
    with path.open("rb") as file:
        return file.read(count)


@contextlib.contextmanager
def writing(path: Path, in_place_of: Path | None = None) -> Iterator[BinaryIO]:
    """A file for its owner alone, unless it replaces one that has been opened to others."""
    with atomic_write(path, PRIVATE_FILE) as file:
        yield file
        keep_mode(in_place_of or path, Path(file.name))


def keep_mode(earlier: Path, new: Path) -> None:
    with contextlib.suppress(OSError):  # There is no earlier one, or the drive has no modes.
        shutil.copymode(earlier, new)


@contextlib.contextmanager
def staging_folder(path: Path) -> Iterator[Path]:
    """Beside `path`, so that what is made in it can be renamed into place. The rest is deleted."""
    staging = temporary_beside(path)
    staging.mkdir(PRIVATE_FOLDER)
    try:
        yield staging
        sync_folder(path.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def put_folder(new: Path, path: Path) -> None:
    """In place of what is at `path`, which ends up in the staging folder that holds `new`."""
    aside = new.with_name("earlier")
    if os.path.lexists(path):
        if _exchange(new, path):
            return
        patiently(path.rename, aside)
    try:
        patiently(new.rename, path)
    except BaseException:
        with contextlib.suppress(OSError):
            aside.rename(path)
        raise


def _exchange(one: Path, other: Path) -> bool:
    """Swaps the two in one step, where the system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return rename is not None and not rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE)


def remove_leftovers(path: Path) -> None:
    """Deletes what killed runs left beside `path`. In a container, such a run may have had our own pid."""
    for leftover in path.parent.glob(f".{glob.escape(path.name[:50])}.*{TEMPORARY_SUFFIX}"):
        if is_of_this_run(leftover):
            continue
        pid = leftover.stem.rpartition(".")[2]
        if pid.isdecimal() and len(pid) < 10 and (int(pid) == os.getpid() or not platform.is_alive(int(pid))):
            with contextlib.suppress(OSError):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: Path, error: OSError | sqlite3.Error) -> StorageError:
    number, remedy = getattr(error, "errno", None), "Choose another place."
    if number in (errno.ENOSPC, errno.EDQUOT) or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
        remedy = "Free some space, or choose another place."
    elif number in (errno.EACCES, errno.EPERM, errno.EROFS):
        remedy = "Choose a place that this user can write to."
    return StorageError(f"Cannot write {path} ({os.strerror(number) if number else error}). {remedy}")
