"""Folders and files: what the scanner compares with, and what it changes."""

import sqlite3
from collections.abc import Iterator, Sequence

from indexer.paths import Stamp, span
from indexer.store import quarantine

MOST_NAMES = 900  # In one query: older SQLites allow 999 parameters.


def folders_of(db: sqlite3.Connection, root_id: int) -> dict[bytes, tuple[int, bool]]:
    """Each folder's id, and whether it is offline."""
    rows = db.execute("SELECT path, id, offline FROM folders WHERE root_id = ?", (root_id,))
    return {path: (folder_id, offline) for path, folder_id, offline in rows}


def count_in(db: sqlite3.Connection, folder_id: int) -> int:
    return int(db.execute("SELECT count(*) FROM files WHERE folder_id = ?", (folder_id,)).fetchone()[0])


def named(
    db: sqlite3.Connection, folder_id: int, names: Sequence[bytes], up_to: int
) -> list[tuple[bytes, int, *tuple[int, ...]]]:
    """Name, id and stamp of those that the folder has."""
    return db.execute(
        f"""SELECT name, id, size, mtime_ns, ctime_ns, inode FROM files
            WHERE folder_id = ? AND +id <= ? AND name IN ({",".join("?" * len(names))})""",
        (folder_id, up_to, *names),
    ).fetchall()


def highest_id(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM files").fetchone()[0])


def ids_in(db: sqlite3.Connection, folder_id: int, up_to: int) -> Iterator[list[int]]:
    """Page by page, so that a slow caller holds no snapshot."""
    after = b""
    query = "SELECT name, id FROM files WHERE folder_id = ? AND name > ? ORDER BY name LIMIT 4096"
    while rows := db.execute(query, (folder_id, after)).fetchall():
        yield [file_id for _, file_id in rows if file_id <= up_to]
        after = rows[-1][0]


def some_below(db: sqlite3.Connection, root_id: int, folder: bytes) -> list[bytes]:
    """A few paths of this root's files at and below `folder`."""
    rows = db.execute(
        """SELECT path, name FROM folders CROSS JOIN files ON folder_id = folders.id
           WHERE path >= ? AND path < ? AND +root_id = ? LIMIT 20""",
        (*span(folder), root_id),
    )
    return [path + name for path, name in rows]


def add(
    db: sqlite3.Connection, root_id: int, path: bytes, found: Sequence[tuple[bytes, *tuple[int, ...]]]
) -> int:
    """Adds files, as name and stamp, to a folder that is online. Returns the number of new jobs."""
    db.execute(
        "INSERT INTO folders (root_id, path) VALUES (?, ?) ON CONFLICT (path) DO UPDATE SET offline = 0",
        (root_id, path),
    )
    (folder_id,) = db.execute("SELECT id FROM folders WHERE path = ?", (path,)).fetchone()
    before = highest_id(db)
    db.executemany(
        f"""INSERT OR IGNORE INTO files (folder_id, name, size, mtime_ns, ctime_ns, inode)
            VALUES ({int(folder_id)}, ?, ?, ?, ?, ?)""",
        found,
    )
    queued = db.execute("INSERT INTO jobs (file_id) SELECT id FROM files WHERE id > ?", (before,)).rowcount
    return queued - quarantine.apply_kept_out(db, path, after_id=before)


def restamp(db: sqlite3.Connection, file_id: int, stamp: Stamp) -> bool:
    """True if the stamp is new."""
    return bool(
        db.execute(
            """UPDATE files SET size = ?1, mtime_ns = ?2, ctime_ns = ?3, inode = ?4
               WHERE id = ?5 AND (size, mtime_ns, ctime_ns, inode) != (?1, ?2, ?3, ?4)""",
            (*stamp, file_id),
        ).rowcount
    )


def remove(db: sqlite3.Connection, file_ids: Sequence[int]) -> int:
    return db.executemany("DELETE FROM files WHERE id = ?", [(file_id,) for file_id in file_ids]).rowcount


def remove_folder(db: sqlite3.Connection, folder_id: int) -> int:
    removed = db.execute("DELETE FROM files WHERE folder_id = ?", (folder_id,)).rowcount
    db.execute("DELETE FROM folders WHERE id = ?", (folder_id,))
    return removed


def id_of(db: sqlite3.Connection, path: bytes, name: bytes) -> int | None:
    row = db.execute(
        "SELECT files.id FROM files JOIN folders ON folders.id = folder_id WHERE path = ? AND name = ?",
        (path, name),
    ).fetchone()
    return int(row[0]) if row else None


def witness(db: sqlite3.Connection, root_id: int) -> bytes | None:
    """An indexed file of this root, if one is quickly found."""
    row = db.execute(
        """SELECT path, name FROM (
               SELECT files.id, path, name, content_id FROM folders CROSS JOIN files ON folder_id = folders.id
               WHERE root_id = ? AND NOT offline LIMIT 2000
           ) WHERE content_id IS NOT NULL AND id NOT IN (SELECT file_id FROM jobs)""",
        (root_id,),
    ).fetchone()
    return bytes(row[0] + row[1]) if row else None
