"""Folders and files: what the scanner compares with, and what it changes.

A scan sees no folder that is `away_on` another drive.
"""

import sqlite3
from collections.abc import Iterator, Sequence

from indexer.disk.paths import SEPARATOR, Stamp, span
from indexer.sources import Member
from indexer.store import bulk

MOST_NAMES = 900  # In one query: older SQLites allow 999 parameters.

Row = tuple[bytes, int, *tuple[int, ...]]  # Name, id and stamp.
_ROWS = "SELECT name, id, size, mtime_ns, ctime_ns, inode FROM files WHERE folder_id = ?"
_NAMELESS = "SELECT id FROM files WHERE folder_id = ? AND name = X''"
_UNLISTED = """NOT EXISTS (SELECT 1 FROM listed WHERE listed.name = files.name
                            AND folder = (SELECT path FROM folders WHERE id = folder_id))"""


def prepare_for_lookups(db: sqlite3.Connection) -> None:
    """A folder lists its names in no order, so a large one's rows are read from all over the table."""
    db.execute("PRAGMA cache_size = -16384")


def folder_at(db: sqlite3.Connection, path: bytes) -> tuple[int, bool, int]:
    """Its id (0 if it is unknown), whether it is offline, and the number of its files."""
    query = """SELECT id, offline, (SELECT count(*) FROM files WHERE folder_id = folders.id)
               FROM folders WHERE path = ? AND away_on = 0"""
    return db.execute(query, (path,)).fetchone() or (0, False, 0)


def folder_id_of(db: sqlite3.Connection, path: bytes) -> int:
    """0 if it is unknown."""
    row = db.execute("SELECT id FROM folders WHERE path = ? AND away_on = 0", (path,)).fetchone()
    return int(row[0]) if row else 0


def holds_more_than(db: sqlite3.Connection, folder_id: int, count: int) -> bool:
    query = "SELECT 1 FROM files WHERE folder_id = ? LIMIT 1 OFFSET ?"
    return bool(db.execute(query, (folder_id, count)).fetchone())


def folder_ids_below(db: sqlite3.Connection, root_id: int, folder: bytes, up_to: int) -> list[int]:
    query = """SELECT id FROM folders
               WHERE path >= ? AND path < ? AND +root_id = ? AND +id <= ? AND NOT away_on"""
    return [folder_id for (folder_id,) in db.execute(query, (*span(folder), root_id, up_to))]


def folder_path(db: sqlite3.Connection, folder_id: int) -> bytes | None:
    row = db.execute("SELECT path FROM folders WHERE id = ?", (folder_id,)).fetchone()
    return bytes(row[0]) if row else None


def folder_ids(db: sqlite3.Connection, root_id: int, up_to: int) -> Iterator[int]:
    """Page by page, so that a slow caller holds no snapshot."""
    after = 0
    query = """SELECT id FROM folders WHERE root_id = ? AND id > ? AND id <= ? AND NOT away_on
               ORDER BY id LIMIT 4096"""
    while rows := db.execute(query, (root_id, after, up_to)).fetchall():
        yield from (folder_id for (folder_id,) in rows)
        (after,) = rows[-1]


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
        """SELECT CAST(path || name AS BLOB), member FROM folders CROSS JOIN files ON folder_id = folders.id
           WHERE path >= ? AND path < ? AND +root_id = ? AND NOT away_on LIMIT 20""",
        (*span(folder), root_id),
    )
    return [
        Member.unpacked(member).archive(path) if member else path.rstrip(SEPARATOR) for path, member in rows
    ]


def add(db: sqlite3.Connection, root_id: int, path: bytes, found: Sequence[Sequence[object]]) -> int:
    """Adds files, as name, stamp and perhaps member, to a folder that is online. Returns how many jobs."""
    if not db.execute("UPDATE folders SET offline = 0 WHERE path = ? AND away_on = 0", (path,)).rowcount:
        db.execute("INSERT INTO folders (root_id, path) VALUES (?, ?)", (root_id, path))
    folder_id, before = folder_id_of(db, path), highest_id(db)
    columns = "name, size, mtime_ns, ctime_ns, inode" + ", member" * bool(found and len(found[0]) > 5)
    bulk.execute(
        db,
        f"INSERT OR IGNORE INTO files (folder_id, {columns}) VALUES {{rows}}",
        [(folder_id, *file) for file in found],
    )
    return db.execute("INSERT INTO jobs (file_id) SELECT id FROM files WHERE id > ?", (before,)).rowcount


def restamp(db: sqlite3.Connection, file_id: int, stamp: Stamp, member: bytes | None = None) -> bool:
    """True if the file may have changed."""
    row = db.execute("SELECT size, mtime_ns, ctime_ns, inode, member FROM files WHERE id = ?", (file_id,))
    if not (found := row.fetchone()) or (before := Stamp._make(found[:4])) == stamp:
        return False
    is_same = before.is_relocated and before.describes(stamp)
    if before.is_relocated and found[4] and member:  # The listing of a table does not have a row's size.
        is_same = Member.unpacked(found[4]).is_in_a_copy_as(Member.unpacked(member))
    db.execute(
        "UPDATE files SET size = ?, mtime_ns = ?, ctime_ns = ?, inode = ?, member = ? WHERE id = ?",
        (before.size if is_same else stamp.size, *stamp[1:], member, file_id),
    )
    return not is_same


def remove(db: sqlite3.Connection, file_ids: Sequence[int]) -> int:
    """A listed file stays: it need not be what a walk looks for."""
    query = f"DELETE FROM files WHERE id = ? AND {_UNLISTED}"
    return db.executemany(query, [(file_id,) for file_id in file_ids]).rowcount


def remove_folder(db: sqlite3.Connection, folder_id: int) -> int:
    remove(db, [file_id for (file_id,) in db.execute(_NAMELESS, (folder_id,))])  # An archive's own verdict.
    removed = db.execute(f"DELETE FROM files WHERE folder_id = ? AND {_UNLISTED}", (folder_id,)).rowcount
    if not holds_more_than(db, folder_id, 0):
        db.execute("DELETE FROM folders WHERE id = ?", (folder_id,))
    return removed


def ids_of(db: sqlite3.Connection, path: bytes, name: bytes) -> list[int]:
    """Each drive that has been at that path can have such a file. One that is online comes first."""
    query = """SELECT files.id FROM folders CROSS JOIN files ON folder_id = folders.id
               WHERE path = ? AND name = ? ORDER BY offline"""
    return [file_id for (file_id,) in db.execute(query, (path, name))]


def id_of(db: sqlite3.Connection, path: bytes, name: bytes) -> int | None:
    return next(iter(ids_of(db, path, name)), None)


def nameless_in(db: sqlite3.Connection, archive: bytes) -> int | None:
    """The file that has an archive's own verdict."""
    row = db.execute(_NAMELESS, (folder_id_of(db, archive),)).fetchone()
    return int(row[0]) if row else None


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
