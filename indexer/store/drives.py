"""Drives that take turns at one path. The folders of one that is away are set aside, and count as offline."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from indexer.disk.paths import SEPARATOR, span, upwards
from indexer.sources.source import Identity
from indexer.store import files, history

HERE = 0  # In place of a drive's id, on the folders that are not set aside.
_AWAY_FILES = "folders CROSS JOIN files ON folder_id = folders.id WHERE away_on AND away_on = :drive"


class Drive(NamedTuple):
    id: int
    anchor: bytes
    identity: Identity


def identity_at(db: sqlite3.Connection, anchor: bytes) -> Identity:
    """Of the drive that a scan last saw there."""
    row = db.execute("SELECT serial, shown FROM drives WHERE anchor = ? AND NOT is_away", (anchor,))
    return Identity(*row.fetchone() or ())


def record(db: sqlite3.Connection, anchor: bytes, identity: Identity) -> None:
    db.execute("INSERT OR REPLACE INTO drives (anchor, serial, shown) VALUES (?, ?, ?)", (anchor, *identity))


def inherit(db: sqlite3.Connection, root: bytes) -> None:
    """A new root takes over folders that were seen on the drive around it."""
    if identity := next(filter(any, (identity_at(db, outer) for outer in upwards(root))), None):
        record(db, root, identity)


def could_be_mistaken(db: sqlite3.Connection) -> bool:
    """Whether an indexed file waits to be encoded again. Until a scan, its path may be another drive's."""
    return bool(db.execute("SELECT 1 FROM jobs WHERE is_unchanged").fetchone())


def away(db: sqlite3.Connection, anchor: bytes | None = None) -> list[Drive]:
    """From this anchor, or from any. The one that left last comes first."""
    where, values = ("1", ()) if anchor is None else ("anchor = ?", (anchor,))
    query = f"SELECT id, anchor, serial, shown FROM drives WHERE {where} AND is_away ORDER BY id DESC"
    return [Drive(drive_id, at, Identity(*rest)) for drive_id, at, *rest in db.execute(query, values)]


def folders_on(
    db: sqlite3.Connection, drive_id: int, root_id: int, anchor: bytes
) -> Iterator[tuple[int, bytes]]:
    """This root's, at and below `anchor`. Page by page, so that a slow caller holds no snapshot."""
    (start, end), limit = span(anchor), 1  # The first folder is nearly always all that a scan asks for.
    query = """SELECT id, path FROM folders WHERE path >= ? AND path < ? AND +away_on = ? AND +root_id = ?
               ORDER BY path LIMIT ?"""
    while rows := db.execute(query, (start, end, drive_id, root_id, limit)).fetchall():
        yield from rows
        start, limit = rows[-1][1] + b"\0", 1024


def paths_in(db: sqlite3.Connection, folder_id: int, folder: bytes) -> Iterator[bytes]:
    """Of its files. For the members of an archive, the archive's."""
    start, limit = b"", 1
    query = f"""SELECT name, {files.ARCHIVE_PATH} FROM files
                WHERE folder_id = ? AND name >= ? ORDER BY name LIMIT ?"""
    while rows := db.execute(query, (folder_id, start, limit)).fetchall():
        for name, archive in rows:
            if archive:
                yield archive[:-1]
                return
            yield folder + name
        start, limit = rows[-1][0] + b"\0", 1024
    if not start:  # An archive with no picture.
        yield folder.rstrip(SEPARATOR)


def has_path(db: sqlite3.Connection, drive_id: int, folder: bytes, name: bytes) -> bool:
    """Whether that drive has a file or an archive of this path."""
    query = """SELECT 1 FROM folders CROSS JOIN files ON folder_id = folders.id
               WHERE path = ?2 AND away_on = ?1 AND name = ?3
               UNION ALL SELECT 1 FROM folders WHERE path >= ?4 AND path < ?5 AND +away_on = ?1"""
    return bool(db.execute(query, (drive_id, folder, name, *span(folder + name + SEPARATOR))).fetchone())


def swap(
    db: sqlite3.Connection, anchor: bytes, identity: Identity, leaving: Sequence[int], returning: int | None
) -> None:
    """Sets the `leaving` folders aside, and puts those of the `returning` drive back for a scan to find."""
    insert = "INSERT INTO drives (anchor, serial, shown, is_away) VALUES (?, ?, ?, 1)"
    drive_id = db.execute(insert, (anchor, *identity_at(db, anchor))).lastrowid
    db.executemany(
        "UPDATE folders SET offline = 1, away_on = ? WHERE id = ?", [(drive_id, folder) for folder in leaving]
    )
    db.execute("UPDATE OR IGNORE folders SET away_on = 0 WHERE away_on AND away_on = ?", (returning,))
    record(db, anchor, identity)
    drop_unused(db, anchor, only_away=True)


def drop_unused(db: sqlite3.Connection, folder: bytes, *, only_away: bool = False) -> None:
    """The drives at and below `folder` that have no folder left."""
    query = "SELECT id, anchor, is_away FROM drives WHERE anchor >= ? AND anchor < ? AND is_away >= ?"
    used = "SELECT 1 FROM folders WHERE path >= ? AND path < ? AND +away_on = ?"
    for drive_id, anchor, is_away in db.execute(query, (*span(folder), only_away)).fetchall():
        if not db.execute(used, (*span(anchor), drive_id if is_away else HERE)).fetchone():
            db.execute("DELETE FROM drives WHERE id = ?", (drive_id,))


def count(db: sqlite3.Connection, drive: Drive) -> int:
    return int(db.execute(f"SELECT count(*) FROM {_AWAY_FILES}", {"drive": drive.id}).fetchone()[0])


def settle(db: sqlite3.Connection, drive: Drive, *, prune: bool) -> int:
    """Drops the files of a drive that is away which have turned up, or with `prune` all. Returns how many.

    One that has the same path and content on the drive that is there now is not counted: that is a new disk
    with the old photos on it.
    """
    values: dict[str, object] = dict(zip(("start", "end"), span(drive.anchor), strict=True), drive=drive.id)

    def delete(condition: str) -> int:
        chosen = f"SELECT files.id FROM {_AWAY_FILES} AND ({condition})"
        return db.execute(f"DELETE FROM files WHERE id IN ({chosen})", values).rowcount

    with history.unnoted(db):
        delete(
            """EXISTS (SELECT 1 FROM folders AS here CROSS JOIN files AS twin ON twin.folder_id = here.id
                       WHERE here.path = folders.path AND here.away_on = 0 AND twin.name = files.name
                         AND +twin.content_id IS files.content_id AND (twin.content_id IS NOT NULL
                           OR twin.size = files.size AND twin.mtime_ns = files.mtime_ns))"""
        )
    may_be_here = not drive.identity.differs_from(identity_at(db, drive.anchor))
    removed = 0
    if prune or (may_be_here and _was_sorted_anew(db, values)):
        removed = delete("1")
    elif may_be_here:
        removed = delete(
            f"""+content_id IN (SELECT content_id FROM files CROSS JOIN folders ON folders.id = folder_id
                                WHERE NOT away_on AND files.id > (SELECT max(files.id) FROM {_AWAY_FILES}))"""
        )
    db.execute(
        """DELETE FROM folders WHERE away_on AND away_on = :drive
           AND NOT EXISTS (SELECT 1 FROM files WHERE folder_id = folders.id)
           AND NOT EXISTS (SELECT 1 FROM archives CROSS JOIN members ON archive_id = archives.id
                           WHERE folder_id = folders.id)""",
        values,
    )
    drop_unused(db, drive.anchor, only_away=True)
    return removed


def _was_sorted_anew(db: sqlite3.Connection, values: dict[str, object]) -> bool:
    """One of its very files is there under another name. A mere copy could be on any drive."""
    stamp = """size, mtime_ns, coalesce(  -- A member has no inode.
        (SELECT archives.mtime_ns FROM members CROSS JOIN archives ON archives.id = archive_id
         WHERE file_id = files.id), inode)"""
    query = f"""SELECT 1 FROM folders CROSS JOIN files ON folder_id = folders.id
                WHERE path >= :start AND path < :end AND NOT offline
                  AND ({stamp}) IN (SELECT {stamp} FROM {_AWAY_FILES})"""
    return bool(db.execute(query, values).fetchone())
