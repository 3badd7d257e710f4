"""Folders that appear whole or not at all, made by one process at a time."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from indexer.files import TEMPORARY_SUFFIX, sync_folder


@contextlib.contextmanager
def sole_writer(parent: Path, notify: Callable[[str], None]) -> Iterator[None]:
    """Holds a lock that dies with its holder, and clears away what a killed holder left."""
    parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(parent / "lock")
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        notify("Waiting for another indexer that is preparing a model.")
        lock.acquire()
    try:
        for leftover in [*parent.glob(f"*{TEMPORARY_SUFFIX}"), *parent.glob(f"names/*{TEMPORARY_SUFFIX}")]:
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yields an empty folder, which replaces `target` once it is filled. Call it as the sole writer."""
    staging = target.with_name(f"{target.name}{TEMPORARY_SUFFIX}")
    staging.mkdir()
    try:
        yield staging
        for path in filter(Path.is_file, staging.rglob("*")):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        sync_folder(staging)
        discard_folder(target)
        staging.rename(target)
        sync_folder(target.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def discard_folder(folder: Path) -> None:
    """Renamed first, so that a kill cannot leave half of it under its own name."""
    if folder.exists():
        shutil.rmtree(folder.rename(folder.with_name(f"{folder.name}.old{TEMPORARY_SUFFIX}")))
