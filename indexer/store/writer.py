"""Opening an index to write it: lock it, and verify or create it."""

import contextlib
import itertools
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from indexer.disk import environment
from indexer.disk.files import PRIVATE_FILE, PRIVATE_FOLDER, TEMPORARY_SUFFIX, patiently, sync_folder
from indexer.report.errors import PathError, StorageError
from indexer.store import database, segments
from indexer.store.lock import WriterLock


class Writer(NamedTuple):
    """`db` begins a transaction at the first change. What is not committed is rolled back at the end."""

    folder: Path
    db: sqlite3.Connection
    last_writer_died: bool
    inode: int

    def require_in_place(self) -> None:
        """Else it would write to a file that has no name, and tidy up another index's segments."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if (self.folder / database.DATABASE_NAME).stat().st_ino == self.inode:
                return
        raise StorageError(
            f"The index in {self.folder} was removed or replaced while it was being written. "
            "Run the command again."
        )


@contextlib.contextmanager
def open_writer(
    folder: Path,
    *,
    create: bool = False,
    owner: int | None = None,
    meanwhile: Callable[[], None] = lambda: None,
) -> Iterator[Writer]:
    """Calls `meanwhile` while it verifies a database, which takes long for a large one. That may raise."""
    path = folder / database.DATABASE_NAME
    with database.explained(folder):
        database.require_local(folder)
        if create and not database.exists(folder):
            _make_folder(folder)
        else:
            database.connect(folder).close()  # Migrates an earlier format, and refuses a newer one.
            database.wait_for_frozen_readers(folder, meanwhile)
        _tighten_default(folder)
        lock = WriterLock(folder, owner or os.getpid())
        is_sound = was_opened = False
        try:
            if not database.exists(folder):
                _create(path)
            elif lock.last_seal != _seal(path):
                _verify(folder, meanwhile)
            with database.connect_to_write(folder) as db:
                segments.remove_strays(folder, db)
                try:
                    is_sound = was_opened = True
                    yield Writer(folder, db, lock.last_writer_died, path.stat().st_ino)
                except sqlite3.Error:
                    is_sound = False
                    raise
        finally:
            if lock.last_writer_died and not was_opened:
                lock.pass_on_death()
            else:
                lock.release(_seal(path) if is_sound else "unverified")


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(
            f"Cannot make the index folder {folder} ({error.strerror}). Choose another with --index."
        ) from error


def _tighten_default(folder: Path) -> None:
    """Earlier releases left it open. A folder that the user named may be shared on purpose."""
    with contextlib.suppress(PathError, OSError):  # No home folder, or no index of this user's in it.
        if folder.samefile(environment.data_folder() / "index") and (mode := folder.stat().st_mode) & 0o077:
            folder.chmod(mode & PRIVATE_FOLDER)


def _seal(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def _verify(folder: Path, meanwhile: Callable[[], None]) -> None:
    """Reads the whole database, so it runs only after a crash, a copy or another program's write."""
    errors: list[Exception] = []

    def check() -> None:
        try:
            with database.snapshot(folder) as db:
                if problems := database.structural_problems(db):
                    raise database.damaged(folder, problems[0])
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=check, daemon=True)  # Before 3.41, SQLite cannot interrupt the check.
    thread.start()
    while True:
        meanwhile()
        thread.join(0.05)
        if not thread.is_alive():
            break
    if errors:
        raise errors[0]


def _create(path: Path) -> None:
    """Built aside and renamed, so that no reader and no kill ever meets half a schema."""
    from indexer.store import schema  # sqlite-utils loads numpy, which most builds never need.

    temporary = path.with_name(path.name + TEMPORARY_SUFFIX)
    temporary.unlink(missing_ok=True)
    for owner, suffix in itertools.product((path, temporary), ("-wal", "-shm", "-journal")):
        owner.with_name(owner.name + suffix).unlink(missing_ok=True)  # Never index.db-old: that is a backup.
    temporary.touch(PRIVATE_FILE)  # SQLite gives its side files the same mode.
    with contextlib.closing(sqlite3.connect(temporary)) as db:
        db.executescript(
            f"""
            PRAGMA page_size = 4096;
            PRAGMA auto_vacuum = INCREMENTAL;
            PRAGMA application_id = {database.APPLICATION_ID};
            """
        )
        schema.migrate(db)
        db.execute("PRAGMA journal_mode = WAL").fetchall()
    patiently(temporary.replace, path)
    sync_folder(path.parent)
