"""The sidecars that a scan last saw beside each file, and whether they have been read."""

import sqlite3
from collections.abc import Iterable, Sequence

from indexer.facts.record import Sidecars


def exist(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sidecars").fetchone())


def stamps_in(db: sqlite3.Connection, folder: bytes) -> dict[bytes, int | None]:
    """By the name of each file that has some. None after a relocation."""
    query = """SELECT name, iif(sidecars.is_relocated, NULL, stamp)
               FROM folders CROSS JOIN files ON folder_id = folders.id
               CROSS JOIN sidecars ON file_id = files.id WHERE path = ? AND away_on = 0 AND names != x''"""
    return dict(db.execute(query, (folder,)))


def note(db: sqlite3.Connection, folder: bytes, changed: Iterable[tuple[bytes, Sidecars]]) -> None:
    """Those that were read before a relocation stay read, if their sizes and mtimes are the same."""
    db.executemany(
        """INSERT INTO sidecars (file_id, names, stamp, portable_stamp, places)
           SELECT files.id, ?1, ?2, ?3, ?4 FROM folders CROSS JOIN files ON folder_id = folders.id
           WHERE path = ?5 AND away_on = 0 AND name = ?6
           ON CONFLICT DO UPDATE SET names = ?1, stamp = ?2, portable_stamp = ?3, places = ?4,
               is_relocated = 0, read_stamp = iif(
                   is_relocated AND read_stamp = stamp AND portable_stamp = ?3, ?2, read_stamp
               )""",
        [(*sidecars, folder, name) for name, sidecars in changed],
    )


def between(db: sqlite3.Connection, first_id: int, last_id: int) -> dict[int, Sidecars]:
    query = "SELECT file_id, names, stamp, portable_stamp, places FROM sidecars WHERE file_id BETWEEN ? AND ?"
    return {file_id: Sidecars(*rest) for file_id, *rest in db.execute(query, (first_id, last_id))}


def note_read(db: sqlite3.Connection, stamps: Sequence[tuple[int, int | None]]) -> None:
    """Takes the stamp of each file's sidecars as they were read: a scan may have seen newer ones since."""
    if stamps:
        db.executemany("UPDATE sidecars SET read_stamp = ?2 WHERE file_id = ?1", stamps)
        db.executemany("DELETE FROM sidecars WHERE file_id = ? AND stamp = ? AND names = x''", stamps)


def is_live(db: sqlite3.Connection, file_id: int) -> bool:
    """Whether it is a still that may have a Live Photo's clip."""
    query = "SELECT 1 FROM facts WHERE file_id = ? AND identifier IS NOT NULL AND kind != 'video'"
    return bool(db.execute(query, (file_id,)).fetchone())
