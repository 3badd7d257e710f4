"""The files that lists have named."""

import sqlite3
from collections.abc import Iterable, Iterator

from indexer.disk.paths import span, split
from indexer.sources.source import PAGE_NAMES
from indexer.store import drives


def add(db: sqlite3.Connection, paths: Iterable[bytes]) -> None:
    db.executemany("INSERT OR IGNORE INTO listed VALUES (?, ?)", map(split, paths))


def folders(db: sqlite3.Connection) -> Iterator[bytes]:
    after, query = b"", "SELECT min(folder) FROM listed WHERE folder > ?"
    while after := db.execute(query, (after,)).fetchone()[0]:
        yield after


def names_in(db: sqlite3.Connection, folder: bytes) -> Iterator[list[bytes]]:
    after, query = b"", "SELECT name FROM listed WHERE folder = ? AND name > ? ORDER BY name LIMIT ?"
    while names := [name for (name,) in db.execute(query, (folder, after, PAGE_NAMES))]:
        yield names
        after = names[-1]


def forget_below(db: sqlite3.Connection, folder: bytes) -> None:
    db.execute("DELETE FROM listed WHERE folder >= ? AND folder < ?", span(folder))


def forget_all(db: sqlite3.Connection, root_id: int) -> int:
    """Returns the number of files dropped. Those that lie in another root are left to its next build."""
    listed = list(folders(db))
    db.execute("DELETE FROM listed")
    ours = "FROM folders WHERE root_id = ?"
    removed = db.execute(f"DELETE FROM files WHERE folder_id IN (SELECT id {ours})", (root_id,)).rowcount
    db.execute(f"DELETE {ours}", (root_id,))
    db.execute("DELETE FROM roots WHERE id = ?", (root_id,))
    for folder in listed:
        drives.drop_unused(db, folder)
    return removed
