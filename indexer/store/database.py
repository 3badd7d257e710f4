"""Connecting to an index, which migrates an earlier format first, and what SQLite's errors mean.

Readers use the standard library's sqlite3: importing sqlite-utils would add a fifth to a cold search.
"""

import contextlib
import errno
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from indexer.disk.paths import folder_key
from indexer.report.errors import BusyError, IndexerError, NoIndexError, StorageError
from indexer.report.messages import Command, Message
from indexer.store import lock
from indexer.workers import limits
from indexer.workers.platform import network_file_system, try_lock

DATABASE_NAME = "index.db"
APPLICATION_ID = 0x49445852  # "IDXR"
FORMAT_VERSION = 5  # The number of migrations.
BUSY_SECONDS = 30
_OLDEST_SQLITE = 3, 35
_FILES_NEEDED = 6  # The database, its two side files, a temporary one, and a writer's two locks.
_LONGEST_FOLDER = 504 - len(DATABASE_NAME)  # SQLite's 512, less room for "-journal".


class DamagedError(StorageError):
    """`check` reports this as a problem; every other command stops at it."""


def exists(folder: Path) -> bool:
    return os.path.lexists(folder / DATABASE_NAME)


def require(folder: Path) -> None:
    with explained(folder), contextlib.suppress(FileNotFoundError, NotADirectoryError):
        (folder / DATABASE_NAME).stat()
        return
    raise NoIndexError(Message(f"There is no index in {folder}. Make one with: ", Command("build", "FOLDER")))


def require_local(folder: Path) -> None:
    if kind := network_file_system(folder_key(folder)):
        raise StorageError(
            f"{folder} is on a network file system ({kind}), where SQLite cannot keep an index safe. "
            "Put the index on a local disk with --index; the photos can stay where they are."
        )


def connect(folder: Path) -> sqlite3.Connection:
    """A read-only connection. No other code ever meets an earlier format."""
    deadline = time.monotonic() + BUSY_SECONDS
    while (db := _connect_as_it_is(folder)).format < FORMAT_VERSION:
        db.close()
        try:
            _migrate(folder)
        except BusyError as error:
            if time.monotonic() > deadline:
                raise BusyError(
                    f"The index in {folder} must be upgraded from an earlier release's format, and another "
                    "indexer is writing to it. Wait for that one to finish, or stop it."
                ) from error
    return db


def _migrate(folder: Path) -> None:
    """The lock's file and the scoreboard stay as they are, so the next writer still learns of a death."""
    if not (os.access(folder, os.W_OK) and os.access(folder / DATABASE_NAME, os.W_OK)):
        raise StorageError(
            Message(
                f"The index in {folder} must be upgraded from an earlier release's format, and this user "
                "cannot write there. As a user who can, or on a writable copy, run once: ",
                Command("status"),
            )
        )
    from indexer.store import schema  # sqlite-utils loads numpy, which most commands never need.

    with contextlib.closing(_connect_as_it_is(folder)) as db:
        wait_for_frozen_readers(folder, lambda: None)
        with lock.held(folder):
            if problems := structural_problems(db):
                raise damaged(folder, problems[0])
            with connect_to_write(folder) as writing:
                schema.migrate(writing)
                if writing.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
                    raise damaged(folder, "its format is not the one that its migrations give")


class _Reader(sqlite3.Connection):
    format: int
    held: contextlib.ExitStack

    def close(self) -> None:
        with self.held:
            super().close()


def _connect_as_it_is(folder: Path) -> _Reader:
    require(folder)
    require_local(folder)
    with contextlib.ExitStack() as held:
        mode = "immutable=1" if _freeze(folder, held) else "mode=ro"
        uri = f"{(folder.absolute() / DATABASE_NAME).as_uri()}?{mode}"
        db = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=BUSY_SECONDS, factory=_Reader)
        db.held = held.pop_all()
    try:
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise damaged(folder, "it is empty, or another program's")
        (db.format,) = db.execute("PRAGMA user_version").fetchone()
        if db.format > FORMAT_VERSION:
            raise StorageError(
                f"The index in {folder} has a newer format ({db.format}) than this release reads "
                f"({FORMAT_VERSION}), and was left untouched. Upgrade indexer to use it."
            )
    except BaseException:
        db.close()
        raise
    return db


def _freeze(folder: Path, held: contextlib.ExitStack) -> bool:
    """Whether the database has to be read without SQLite's locks. If so, `held` keeps writers out.

    Those locks live in side files. A copy of an index may lack them, and on a read-only mount a reader
    cannot make them, while a writer can still come by another path.
    """
    if os.access(folder, os.W_OK) or _has_side_files(folder):
        return False
    with contextlib.ExitStack() as locked:
        locked.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        _wait(folder, lambda: try_lock(descriptor, shared=True) or _has_side_files(folder))
        if _has_side_files(folder):
            return False
        held.push(locked.pop_all())
    return True


def _has_side_files(folder: Path) -> bool:
    log, shared = (folder / f"{DATABASE_NAME}-{end}" for end in ("wal", "shm"))
    with contextlib.suppress(FileNotFoundError):
        return bool(log.stat().st_size) or shared.exists()
    return False


def wait_for_frozen_readers(folder: Path, meanwhile: Callable[[], None]) -> None:
    """For a writer that has connected. That made the side files, so no more such readers come."""

    def are_gone() -> bool:
        meanwhile()
        with contextlib.suppress(PermissionError), contextlib.ExitStack() as held:  # Windows opens no folder.
            held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            return try_lock(descriptor) or not try_lock(descriptor, shared=True)  # Or a writer has it.
        return True

    _wait(folder, are_gone)


def _wait(folder: Path, is_over: Callable[[], bool]) -> None:
    deadline = time.monotonic() + BUSY_SECONDS
    while not is_over():
        if time.monotonic() > deadline:
            raise BusyError(f"Another indexer is using {folder} by another path. Try again when it is done.")
        time.sleep(0.02)


@contextlib.contextmanager
def connect_to_write(folder: Path) -> Iterator[sqlite3.Connection]:
    """For the holder of the lock. What is not committed is rolled back at the end."""
    # IMMEDIATE: a deferred transaction fails at once when it finds SQLite busy.
    db = sqlite3.connect(folder / DATABASE_NAME, timeout=BUSY_SECONDS, isolation_level="IMMEDIATE")
    with contextlib.ExitStack() as last, contextlib.closing(db):
        db.executescript(
            """
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;  -- On macOS, a plain fsync stops at the drive's cache.
            PRAGMA foreign_keys = ON;
            PRAGMA cache_size = -8192;
            PRAGMA temp_store = MEMORY;
            PRAGMA wal_autocheckpoint = 16384;
            PRAGMA journal_size_limit = 134217728;
            """
        )
        try:
            yield db
        finally:
            with contextlib.suppress(sqlite3.Error):  # A reader or a full disk may prevent it, at no loss.
                db.rollback()
                db.executescript("PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE)")
            with contextlib.suppress(IndexerError, sqlite3.Error, OSError):
                # Were the writer the last to close, SQLite would delete the side files.
                last.callback(_connect_as_it_is(folder).close)


@contextlib.contextmanager
def snapshot(folder: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view of the index. Keep it short: the WAL grows while a reader holds one."""
    with explained(folder), contextlib.closing(connect(folder)) as db:
        db.execute("BEGIN")
        yield db


def structural_problems(db: sqlite3.Connection, *, thorough: bool = False) -> list[str]:
    rows = db.execute("PRAGMA integrity_check(5)" if thorough else "PRAGMA quick_check(5)")
    return [" ".join(text.split()) for (text,) in rows if text != "ok"]


def damaged(folder: Path, cause: object) -> DamagedError:
    return DamagedError(
        f"The database {folder / DATABASE_NAME} is damaged ({cause}), and was left as it is. Restore it "
        "from a backup, or move the index folder away and build again; the photos are not affected."
    )


@contextlib.contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turns a failure of the index's storage into its cause and remedy."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if explanation := _explain(folder, error):
            raise explanation from error
        raise


def _shortage(error: sqlite3.Error | OSError) -> str | None:
    """SQLite keeps the system's reason to itself."""
    if isinstance(error, OSError):
        return limits.shortage(error)
    code = getattr(error, "sqlite_errorcode", 0)
    if code & 0xFF == sqlite3.SQLITE_CANTOPEN and not limits.can_open(_FILES_NEEDED):
        return limits.NO_FILES
    if code == sqlite3.SQLITE_IOERR_NOMEM or (
        code == sqlite3.SQLITE_IOERR_SHMMAP and limits.memory_is_limited()
    ):
        return limits.NO_MEMORY
    return None


def _explain(folder: Path, error: sqlite3.Error | OSError) -> IndexerError | None:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    number = getattr(error, "errno", None)
    cause = getattr(error, "strerror", None) or error
    if what := _shortage(error):
        return limits.ran_out(what)
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return damaged(folder, cause)
    is_too_old = code == sqlite3.SQLITE_ERROR and sqlite3.sqlite_version_info < _OLDEST_SQLITE
    if is_too_old or str(error).startswith(("no such table: json_", "no such function", "no such module")):
        return StorageError(
            f"This Python's SQLite, {sqlite3.sqlite_version}, lacks what indexer needs ({cause}). "
            "Use a Python with a newer one. The index is not at fault."
        )
    if code == sqlite3.SQLITE_ERROR and (
        str(error).startswith("no such ") or " has no column " in str(error)
    ):
        return StorageError(
            f"The tables in {folder / DATABASE_NAME} are not as this release expects ({cause}). If another "
            "program changed them, undo that. If not, keep the index and report this as a bug in indexer."
        )
    if number in (errno.ENAMETOOLONG, errno.ELOOP) or (
        code == sqlite3.SQLITE_CANTOPEN and len(folder_key(folder)) > _LONGEST_FOLDER
    ):
        cause = cause if number else f"SQLite takes paths of up to {_LONGEST_FOLDER} bytes"
        return StorageError(f"{folder} cannot hold an index ({cause}). Choose another folder with --index.")
    if code == sqlite3.SQLITE_FULL or number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return StorageError(
            f"The disk that holds {folder} is full ({cause}). All that was committed is safe: "
            "free some space and run the command again."
        )
    if code == sqlite3.SQLITE_IOERR or number == errno.EIO:
        # SQLite reports a disk that fills during a sync in this way too.
        return StorageError(
            f"The disk that holds {folder} is {'failing' if number else 'full or failing'} ({cause}). "
            "All that was committed is safe: check the disk and run the command again."
        )
    if getattr(error, "winerror", None) in (5, 32) and (name := getattr(error, "filename2", None)):
        return StorageError(
            f"Another program has {name} open, perhaps `indexer serve`. Close it and try again."
        )
    if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM) or number in (
        errno.EROFS,
        errno.EACCES,
        errno.EPERM,
    ):
        return StorageError(
            f"The index in {folder} is read-only or closed to this user ({cause}). "
            "Change its permissions, or choose another folder with --index."
        )
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return StorageError(f"Another program has locked the database in {folder}. Close it and try again.")
    return None
