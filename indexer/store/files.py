"""Folders and files: what the scanner compares with, and what it changes.

A scan sees no folder that is `away_on` another drive.
"""

import sqlite3
from collections.abc import Iterator, Sequence

from indexer.disk.paths import SEPARATOR, Stamp, span
from indexer.sources import Location
from indexer.store import bulk

Row = tuple[bytes, int, *tuple[int | None, ...]]  # Name, id and stamp. A relocated file's matches none.
_ROWS = """SELECT name, id, size, mtime_ns, iif(is_relocated, NULL, ctime_ns), inode FROM files
           WHERE folder_id = ?"""
# The folder that stands for a file's archive, or NULL.
ARCHIVE_PATH = """(SELECT path FROM members CROSS JOIN archives ON archives.id = archive_id
                   CROSS JOIN folders ON folders.id = archives.folder_id WHERE file_id = files.id)"""
_UNLISTED = """NOT EXISTS (SELECT 1 FROM listed WHERE listed.name = files.name
                            AND folder = (SELECT path FROM folders WHERE id = folder_id))"""
_IS_ONLY_NAMED = """SELECT 1 FROM files CROSS JOIN contents ON contents.id = content_id
                    WHERE files.id = ? AND imported = 'without-digest'"""


def prepare_for_lookups(db: sqlite3.Connection) -> None:
    """A folder lists its names in no order, so a large one's rows are read from all over the table."""
    db.execute("PRAGMA cache_size = -16384")


def folder_at(db: sqlite3.Connection, path: bytes) -> tuple[int, bool]:
    """Its id (0 if it is unknown), and whether it is offline."""
    query = "SELECT id, offline FROM folders WHERE path = ? AND away_on = 0"
    return db.execute(query, (path,)).fetchone() or (0, False)


def count_in(db: sqlite3.Connection, folder_id: int) -> int:
    return int(db.execute("SELECT count(*) FROM files WHERE folder_id = ?", (folder_id,)).fetchone()[0])


def has_folders(db: sqlite3.Connection, top: bytes) -> bool:
    return bool(db.execute("SELECT 1 FROM folders WHERE path >= ? AND path < ?", span(top)).fetchone())


def offline_folders(db: sqlite3.Connection, root_id: int) -> list[tuple[int, bytes]]:
    return db.execute("SELECT id, path FROM folders WHERE root_id = ? AND offline", (root_id,)).fetchall()


def highest_folder_id(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM folders").fetchone()[0])


def rows_in(db: sqlite3.Connection, folder_id: int) -> dict[bytes, Row]:
    return {row[0]: row for row in db.execute(_ROWS, (folder_id,))}


def rows_named(
    db: sqlite3.Connection, folder_id: int, names: Sequence[bytes], up_to: int
) -> dict[bytes, Row]:
    query = f"{_ROWS} AND +id <= ? AND name IN ({','.join('?' * len(names))})"
    return {row[0]: row for row in db.execute(query, (folder_id, up_to, *names))}


def highest_id(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM files").fetchone()[0])


def ids_in(db: sqlite3.Connection, folder_id: int, up_to: int) -> Iterator[list[int]]:
    after = b""
    query = "SELECT name, id FROM files WHERE folder_id = ? AND name > ? ORDER BY name LIMIT 4096"
    while rows := db.execute(query, (folder_id, after)).fetchall():
        yield [file_id for _, file_id in rows if file_id <= up_to]
        after = rows[-1][0]


def some_below(db: sqlite3.Connection, root_id: int, folder: bytes) -> list[bytes]:
    """A few paths of this root's files at and below `folder`. A member's is its archive's."""
    rows = db.execute(
        f"""SELECT coalesce({ARCHIVE_PATH}, CAST(path || name AS BLOB))
            FROM folders CROSS JOIN files ON folder_id = folders.id
            WHERE path >= ? AND path < ? AND +root_id = ? AND NOT away_on LIMIT 20""",
        (*span(folder), root_id),
    )
    return [path.rstrip(SEPARATOR) for (path,) in rows]


def add_folder(db: sqlite3.Connection, root_id: int, path: bytes) -> int:
    """It is online from now on. Returns its id."""
    if not db.execute("UPDATE folders SET offline = 0 WHERE path = ? AND away_on = 0", (path,)).rowcount:
        db.execute("INSERT INTO folders (root_id, path) VALUES (?, ?)", (root_id, path))
    return folder_at(db, path)[0]


def set_online(db: sqlite3.Connection, top: bytes) -> None:
    query = "UPDATE folders SET offline = 0 WHERE path >= ? AND path < ? AND offline AND NOT away_on"
    db.execute(query, span(top))


def add(db: sqlite3.Connection, root_id: int, path: bytes, found: Sequence[Sequence[object]]) -> int:
    """Adds files, as name and stamp, to a folder that is online. Returns how many jobs."""
    folder_id, before = add_folder(db, root_id, path), highest_id(db)
    bulk.execute(
        db,
        "INSERT OR IGNORE INTO files (folder_id, name, size, mtime_ns, ctime_ns, inode) VALUES {rows}",
        [(folder_id, *file) for file in found],
    )
    return db.execute("INSERT INTO jobs (file_id) SELECT id FROM files WHERE id > ?", (before,)).rowcount


def restamp(
    db: sqlite3.Connection,
    file_id: int,
    now: Stamp,
    was_at: Location | None = None,
    is_at: Location | None = None,
) -> bool:
    """True if the file may have changed. It has a location, before or now, if it is a member."""
    query = "SELECT is_relocated, size, mtime_ns, ctime_ns, inode FROM files WHERE id = ?"
    if not (row := db.execute(query, (file_id,)).fetchone()):
        return False
    is_relocated, before = row[0], Stamp._make(row[1:])
    is_same = before.describes(now, is_relocated=True) if is_relocated else before == now
    if not (before.ctime_ns or was_at) and db.execute(_IS_ONLY_NAMED, (file_id,)).fetchone():
        before, is_same = now, True  # It was out of reach when it was imported, and nothing can tell.
    elif was_at and is_at:
        is_same = is_relocated and was_at.is_in_a_copy_as(is_at)
    elif was_at:  # Its archive has been unpacked.
        db.execute(
            "DELETE FROM archives WHERE id = (SELECT archive_id FROM members WHERE file_id = ?)", (file_id,)
        )
    db.execute(  # The listing of a table does not have a row's size.
        "UPDATE files SET size = ?, mtime_ns = ?, ctime_ns = ?, inode = ?, is_relocated = 0 WHERE id = ?",
        (before.size if is_same else now.size, *now[1:], file_id),
    )
    return not is_same


def remove(db: sqlite3.Connection, file_ids: Sequence[int], *, even_listed: bool = False) -> int:
    """A name stays listed in any case, since its file may come back."""
    query = f"DELETE FROM files WHERE id = ? AND {1 if even_listed else _UNLISTED}"
    return db.executemany(query, [(file_id,) for file_id in file_ids]).rowcount


def remove_folder(db: sqlite3.Connection, folder_id: int) -> int:
    removed = db.execute(f"DELETE FROM files WHERE folder_id = ? AND {_UNLISTED}", (folder_id,)).rowcount
    db.execute("DELETE FROM archives WHERE folder_id = ?", (folder_id,))
    remove_if_empty(db, folder_id)
    return removed


def remove_if_empty(db: sqlite3.Connection, folder_id: int) -> None:
    query = """DELETE FROM folders WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM files WHERE folder_id = ?1)
               AND NOT EXISTS (SELECT 1 FROM archives WHERE folder_id = ?1)"""
    db.execute(query, (folder_id,))


def ids_of(db: sqlite3.Connection, path: bytes, name: bytes) -> list[int]:
    """Each drive that has been at that path can have such a file. One that is online comes first."""
    query = """SELECT files.id FROM folders CROSS JOIN files ON folder_id = folders.id
               WHERE path = ? AND name = ? ORDER BY offline"""
    return [file_id for (file_id,) in db.execute(query, (path, name))]


def id_of(db: sqlite3.Connection, path: bytes, name: bytes) -> int | None:
    return next(iter(ids_of(db, path, name)), None)


def good_file(db: sqlite3.Connection, root_id: int) -> bytes | None:
    """An indexed file of this root, if one is quickly found."""
    row = db.execute(
        """SELECT path, name FROM (
               SELECT files.id, path, name, content_id FROM folders CROSS JOIN files ON folder_id = folders.id
               WHERE root_id = ? AND NOT offline LIMIT 2000
           ) WHERE content_id IS NOT NULL AND id NOT IN (SELECT file_id FROM encode_jobs)""",
        (root_id,),
    ).fetchone()
    return bytes(row[0] + row[1]) if row else None
