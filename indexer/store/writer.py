"""Opening an index to write it: lock, verify, create or migrate."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from sqlite_utils import Database, Migrations

from indexer.errors import StorageError
from indexer.files import TEMPORARY_SUFFIX, sync_folder
from indexer.store import database, segments
from indexer.store.lock import WriterLock


class Writer:
    def __init__(self, folder: Path, db: Database, last_writer_died: bool) -> None:
        self.folder = folder
        self.db = db
        self.last_writer_died = last_writer_died

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Database]:
        self.db.conn.execute("BEGIN IMMEDIATE")  # A deferred one fails at once when it finds SQLite busy.
        try:
            yield self.db
            self.db.conn.commit()
        except BaseException:
            self.db.conn.rollback()
            raise

    def give_back_space(self) -> None:
        self.db.conn.executescript("PRAGMA incremental_vacuum")


@contextlib.contextmanager
def open_writer(folder: Path, *, create: bool = False, owner: int | None = None) -> Iterator[Writer]:
    path = folder / database.DATABASE_NAME
    with database.explained(folder):
        database.require_local(folder)
        if create and not database.exists(folder):
            _make_folder(folder)
        else:
            database.connect(folder).close()  # Refuses a newer or foreign one before anything is written.
        lock = WriterLock(folder, owner or os.getpid())
        is_sound = False
        try:
            if not database.exists(folder):
                _create(path)
            elif lock.last_seal != _seal(path):
                _verify(folder)
            with contextlib.closing(_connect(path)) as db:
                _migrate(db)
                segments.remove_strays(folder, db.conn)
                try:
                    is_sound = True
                    yield Writer(folder, db, lock.last_writer_died)
                except sqlite3.Error:
                    is_sound = False
                    raise
                finally:
                    _empty_wal(db)
        finally:
            lock.release(_seal(path) if is_sound else "unverified")


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(
            f"Cannot make the index folder {folder} ({error.strerror}). Choose another with --index."
        ) from error


def _seal(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def _verify(folder: Path) -> None:
    """Reads the whole database, so it runs only after a crash, a copy or another program's write."""
    with database.snapshot(folder) as db:
        if problems := database.structural_problems(db):
            raise database.damaged(folder, problems[0])


def _connect(path: Path) -> Database:
    connection = sqlite3.connect(path, timeout=database.BUSY_SECONDS)
    connection.executescript(
        """
        PRAGMA synchronous = FULL;
        PRAGMA foreign_keys = ON;
        PRAGMA cache_size = -8192;
        PRAGMA wal_autocheckpoint = 4096;
        PRAGMA journal_size_limit = 67108864;
        """
    )
    return Database(connection, execute_plugins=False)


def _create(path: Path) -> None:
    """Built aside and renamed, so that no reader and no kill ever meets half a schema."""
    temporary = path.with_name(path.name + TEMPORARY_SUFFIX)
    for stale in (*path.parent.glob(f"{temporary.name}*"), *path.parent.glob(f"{path.name}-*")):
        stale.unlink()
    with contextlib.closing(Database(temporary, execute_plugins=False)) as db:
        db.executescript(
            f"""
            PRAGMA page_size = 8192;
            PRAGMA auto_vacuum = INCREMENTAL;
            PRAGMA application_id = {database.APPLICATION_ID};
            """
        )
        _migrate(db)
        db.enable_wal()
    temporary.replace(path)
    sync_folder(path.parent)


def _migrate(db: Database) -> None:
    if db.execute("PRAGMA user_version").fetchone()[0] == database.FORMAT_VERSION:
        return
    migrations = Migrations("indexer")
    for version, script in enumerate(migration_scripts(), start=1):

        def step(db: Database, script: Path = script, version: int = version) -> None:
            db.executescript(script.read_text(encoding="utf-8"))
            db.execute(f"PRAGMA user_version = {version}")

        migrations(name=script.stem)(step)
    migrations.apply(db)


def migration_scripts() -> list[Path]:
    package = Path(__file__).parents[1]
    installed = package / "migrations"  # In a checkout they lie beside the package.
    return sorted((installed if installed.is_dir() else package.parent / "migrations").glob("*.sql"))


def _empty_wal(db: Database) -> None:
    with contextlib.suppress(sqlite3.Error):  # A reader or a full disk may prevent it, and nothing is lost.
        db.conn.executescript("PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE)")
