"""Archives and their members, and the files that lists have named."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from indexer.disk.paths import Stamp, is_url, span, split
from indexer.sources import archives_around
from indexer.store import bulk, database, drives, files

_PRIME = 65_521


class Archive(NamedTuple):
    """As the index has it."""

    listing: str | None
    checksum: int  # Of its members' stamps.
    is_released: bool  # Its own verdict has lapsed.
    is_offline: bool


def checksum(stamp: Stamp) -> int:
    return 1 + (stamp.inode % _PRIME + stamp.ctime_ns % _PRIME) % _PRIME


def archive_at(db: sqlite3.Connection, folder: bytes) -> Archive | None:
    query = "SELECT listing FROM folders WHERE path = ? AND away_on = 0"
    if not (row := db.execute(query, (folder,)).fetchone()):
        return None
    below = "path >= ? AND path < ? AND NOT away_on"
    (total,) = db.execute(
        f"""SELECT coalesce(sum(1 + (inode % {_PRIME} + ctime_ns % {_PRIME}) % {_PRIME}), 0)
            FROM folders CROSS JOIN files ON folder_id = folders.id WHERE {below} AND member IS NOT NULL""",
        span(folder),
    ).fetchone()
    job = db.execute("SELECT 1 FROM jobs WHERE file_id = ?", (files.nameless_in(db, folder),)).fetchone()
    offline = db.execute(f"SELECT 1 FROM folders WHERE {below} AND offline", span(folder)).fetchone()
    return Archive(row[0], total, bool(job), bool(offline))


def has_anything(db: sqlite3.Connection, folder: bytes) -> bool:
    return bool(db.execute("SELECT 1 FROM folders WHERE path >= ? AND path < ?", span(folder)).fetchone())


def set_online(db: sqlite3.Connection, folder: bytes) -> None:
    query = "UPDATE folders SET offline = 0 WHERE path >= ? AND path < ? AND offline AND NOT away_on"
    db.execute(query, span(folder))


def set_listing(db: sqlite3.Connection, folder: bytes, listing: str) -> None:
    db.execute("UPDATE folders SET listing = ? WHERE path = ? AND away_on = 0", (listing, folder))


def folder_state(db: sqlite3.Connection, path: bytes) -> tuple[int, bool]:
    """Its id (0 if it is unknown), and whether it is offline."""
    query = "SELECT id, offline FROM folders WHERE path = ? AND away_on = 0"
    return db.execute(query, (path,)).fetchone() or (0, False)


def located(index: Path, path: bytes) -> bytes | None:
    """The packed member at this path. An ordinary path costs no query."""
    if not (is_url(path) or archives_around(path)):
        return None
    with database.snapshot(index) as db:
        row = db.execute(
            """SELECT member FROM folders CROSS JOIN files ON folder_id = folders.id
                WHERE path = ? AND name = ? ORDER BY offline""",
            split(path),
        ).fetchone()
    return row[0] if row else None


# Lists


def add_listed(db: sqlite3.Connection, paths: Iterable[bytes]) -> None:
    db.executemany("INSERT OR IGNORE INTO listed VALUES (?, ?)", map(split, paths))


def listed_folders(db: sqlite3.Connection) -> Iterator[bytes]:
    after, query = b"", "SELECT min(folder) FROM listed WHERE folder > ?"
    while after := db.execute(query, (after,)).fetchone()[0]:
        yield after


def listed_names(db: sqlite3.Connection, folder: bytes) -> Iterator[list[bytes]]:
    after, query = b"", "SELECT name FROM listed WHERE folder = ? AND name > ? ORDER BY name LIMIT ?"
    while names := [name for (name,) in db.execute(query, (folder, after, files.MOST_NAMES))]:
        yield names
        after = names[-1]


def remove_listed(db: sqlite3.Connection, file_ids: Sequence[int]) -> int:
    """Their names stay listed, in case they come back."""
    ids = bulk.for_keys(db, "SELECT id FROM files WHERE id IN ({rows})", file_ids)
    bulk.execute(db, "DELETE FROM files WHERE id IN ({rows})", ids)
    return len(ids)


def forget_listed(db: sqlite3.Connection, folder: bytes) -> None:
    db.execute("DELETE FROM listed WHERE folder >= ? AND folder < ?", span(folder))


def forget_lists(db: sqlite3.Connection, root_id: int) -> int:
    """Returns the number of files dropped. Those that lie in another root are left to its next build."""
    folders = list(listed_folders(db))
    db.execute("DELETE FROM listed")
    ours = "FROM folders WHERE root_id = ?"
    removed = db.execute(f"DELETE FROM files WHERE folder_id IN (SELECT id {ours})", (root_id,)).rowcount
    db.execute(f"DELETE {ours}", (root_id,))
    db.execute("DELETE FROM roots WHERE id = ?", (root_id,))
    for folder in folders:
        drives.drop_unused(db, folder)
    return removed
