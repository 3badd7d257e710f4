"""Making sure that no byte of a deleted row is left in the database's files."""

import sqlite3
from pathlib import Path

from indexer.disk.paths import span
from indexer.report.errors import StorageError
from indexer.report.units import format_size
from indexer.store import database, history, notes

_OWED = "wipe_owed"  # A note.
_AGAIN = "and run the same command again. Searches no longer find what it dropped."


def has_a_trace(db: sqlite3.Connection, folder: bytes) -> bool:
    """Of a folder whose photos have left the index already, as when it was deleted or excluded."""
    return history.names(db, folder) or any(
        db.execute(f"SELECT 1 FROM {table} WHERE folder >= ? AND folder < ?", span(folder)).fetchone()
        for table in ("kept_out", "listed")
    )


def owe(db: sqlite3.Connection) -> None:
    """Call it in the transaction that deletes, so that the command can be repeated after a kill."""
    notes.leave(db, _OWED, 1)


def is_owed(db: sqlite3.Connection) -> bool:
    return bool(notes.get(db, _OWED))


def rewrite(folder: Path, db: sqlite3.Connection) -> None:
    """SQLite leaves old copies of rows in the gaps of its pages, so all pages are written anew."""
    try:
        db.executescript("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_FULL:
            raise
        size = format_size((folder / database.DATABASE_NAME).stat().st_size)
        raise StorageError(
            f"There is no room to wipe the index. Free {size} beside {folder} and in the folder for "
            f"temporary files, {_AGAIN}"
        ) from error
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise StorageError(
            f"Another program is reading the index in {folder}, so it could not be wiped. "
            f"Let that finish, {_AGAIN}"
        )
    notes.leave(db, _OWED, 0)
