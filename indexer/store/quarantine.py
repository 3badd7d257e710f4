"""Verdicts: recording, listing, releasing, and letting them lapse."""

import contextlib
import json
import os
import sqlite3
from collections.abc import Collection, Hashable, Sequence
from typing import get_args

from indexer.disk.paths import SEPARATOR, as_path, native, span, split, stamp_of
from indexer.report.errors import UsageError
from indexer.report.messages import Command, Message
from indexer.report.results import QuarantinedFile, Reason
from indexer.report.units import count_of
from indexer.sources import may_be_packed
from indexer.store import files, jobs, members, roots

_RELEASE = Command("quarantine", "release", "PATH")
_BY_HAND = f"Kept out by hand. To index it again: {_RELEASE}"
_MANUAL = ("manual", _BY_HAND, 0, None, None)
_WITH_PATHS = "verdicts CROSS JOIN files ON files.id = file_id CROSS JOIN folders ON folders.id = folder_id"
# Every verdict with its folder. That of a whole archive has the archive for its folder, and no name.
ALL = f"""(SELECT root_id, offline, path, name, reason, detail, attempts FROM {_WITH_PATHS}
           UNION ALL SELECT root_id, offline, path, X'', reason, detail, attempts
           FROM archives CROSS JOIN folders ON folders.id = folder_id WHERE reason NOTNULL)"""
_INODE = "iif(files.inode, files.inode, ctime_ns)"  # Windows gives none, and its ctime is the file's birth.


def check_reason(reason: str | None) -> None:
    if reason is not None and reason not in get_args(Reason):
        raise UsageError(f"There is no reason called {reason!r}. Use one of: {', '.join(get_args(Reason))}.")


def record(
    db: sqlite3.Connection,
    file_id: int,
    verdict: tuple[str, str, int, int | None, float | None],
    decoder_version: int | None,
) -> None:
    """`verdict` is reason, detail, attempts, memory and timeout."""
    reason, detail, attempts, memory, timeout = verdict
    storable = detail.encode(errors="backslashreplace").decode()  # It may quote a name that is not UTF-8.
    db.execute("DELETE FROM jobs WHERE file_id = ?", (file_id,))
    db.execute("UPDATE files SET content_id = NULL WHERE id = ?", (file_id,))
    db.execute(
        "INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?)",
        (file_id, reason, storable, attempts, memory and min(memory, 1 << 62), timeout, decoder_version),
    )


def reason_of(db: sqlite3.Connection, file_id: int) -> str | None:
    row = db.execute("SELECT reason FROM verdicts WHERE file_id = ?", (file_id,)).fetchone()
    return str(row[0]) if row else None


def count(db: sqlite3.Connection) -> int:
    return int(db.execute(f"SELECT count(*) FROM {ALL} WHERE NOT offline").fetchone()[0])


def left_out(db: sqlite3.Connection, folders: Collection[bytes]) -> list[str]:
    """A notice for an answer that should cover all of these folders, or with none, all of the index."""
    rows = db.execute(f"SELECT path FROM {ALL} WHERE NOT offline AND reason != 'manual'")
    inside = tuple(folders) or b""
    if not (number := sum(path.startswith(inside) for (path,) in rows)):
        return []
    what = count_of(number, "quarantined file")
    return [Message(f"This leaves out {what}. To see why: ", Command("quarantine", "list"))]


def listed(db: sqlite3.Connection, reason: str | None, *, offline: bool = False) -> list[QuarantinedFile]:
    rows = db.execute(
        f"""SELECT * FROM (
                SELECT path, name, reason, detail, attempts FROM {ALL}
                WHERE (? OR NOT offline) AND reason != 'manual'
                UNION ALL SELECT folder, name, 'manual', ?, 0 FROM kept_out
            ) WHERE reason = coalesce(?, reason) ORDER BY 1, 2""",
        (offline, _BY_HAND, reason),
    )
    return [
        QuarantinedFile(path=as_path(folder + name), reason=why, detail=detail, attempts=attempts)
        for folder, name, why, detail, attempts in rows
    ]


def as_message(detail: str) -> Message:
    """A verdict is stored as text, and the one command that it may suggest stands at its end."""
    return Message(detail.removesuffix(_RELEASE), _RELEASE) if detail.endswith(_RELEASE) else Message(detail)


def has_path(db: sqlite3.Connection, path: bytes) -> bool:
    """With a verdict, or kept out by hand though it is no photo."""
    query = """SELECT 1 FROM kept_out WHERE folder = ?1 AND name = ?2
               UNION ALL SELECT 1 FROM folders CROSS JOIN files ON folder_id = folders.id
               CROSS JOIN verdicts ON file_id = files.id WHERE path = ?1 AND name = ?2"""
    return bool(db.execute(query, split(path)).fetchone())


def places_in(db: sqlite3.Connection, archive: bytes) -> set[Hashable]:
    """The values of the place of each member that has a verdict. Unlike a name, it is one member's alone."""
    query = """SELECT place FROM folders CROSS JOIN archives ON folder_id = folders.id
               CROSS JOIN members ON archive_id = archives.id CROSS JOIN verdicts USING (file_id)
               WHERE path = ?"""
    return {tuple(json.loads(place).values()) for (place,) in db.execute(query, (archive + SEPARATOR,))}


def keep_out(db: sqlite3.Connection, folder: bytes, name: bytes) -> bool:
    """True if the path was not kept out before."""
    added = db.execute("INSERT OR IGNORE INTO kept_out VALUES (?, ?)", (folder, name)).rowcount
    for file_id in files.ids_of(db, folder, name):
        record(db, file_id, _MANUAL, None)
    db.executemany("INSERT OR IGNORE INTO kept_out_stamps VALUES (?, ?, ?)", _stamps_at(db, folder, name))
    return bool(added)


def _stamps_at(db: sqlite3.Connection, folder: bytes, name: bytes) -> list[tuple[int, int, int]]:
    """As the index has them, and as the disk has it now."""
    query = f"SELECT size, mtime_ns, {_INODE} FROM files WHERE id = ?"
    found = [db.execute(query, (file_id,)).fetchone() for file_id in files.ids_of(db, folder, name)]
    with contextlib.suppress(OSError):
        size, mtime_ns, ctime_ns, inode = stamp_of(os.stat(native(folder + name)))
        found.append((size, mtime_ns, inode or ctime_ns))
    return found


def _follow(db: sqlite3.Connection, condition: str, file_id: int) -> None:
    """Keeps out the new paths of kept-out files, among the files that meet the condition.

    A renamed file has its inode still. One that was moved to another drive has its name, and left its path.
    """
    query = f"""SELECT path, name, stamps.inode = {_INODE}
                FROM files CROSS JOIN kept_out_stamps AS stamps USING (size, mtime_ns)
                CROSS JOIN folders ON folders.id = folder_id WHERE files.id {condition} ?"""
    for folder, name, has_its_inode in db.execute(query, (file_id,)).fetchall():
        earlier = db.execute("SELECT folder FROM kept_out WHERE name = ?", (name,))
        if (has_its_inode and not may_be_packed(folder + name)) or any(
            not os.path.lexists(native(old + name)) for (old,) in earlier
        ):
            db.execute("INSERT OR IGNORE INTO kept_out VALUES (?, ?)", (folder, name))


def _hold(db: sqlite3.Connection, file_id: int) -> None:
    record(db, file_id, _MANUAL, None)
    db.execute(
        f"INSERT OR IGNORE INTO kept_out_stamps SELECT size, mtime_ns, {_INODE} FROM files WHERE id = ?",
        (file_id,),
    )


def _drop_stamps(db: sqlite3.Connection, condition: str, values: Sequence[object]) -> None:
    for folder, name in db.execute(f"SELECT * FROM kept_out WHERE {condition}", values).fetchall():
        query = "DELETE FROM kept_out_stamps WHERE size = ? AND mtime_ns = ? AND inode = ?"
        db.executemany(query, _stamps_at(db, folder, name))


def apply_kept_out(db: sqlite3.Connection, folder: bytes, *, after_id: int) -> int:
    _follow(db, ">", after_id)
    rows = db.execute(
        """SELECT files.id FROM kept_out CROSS JOIN folders ON path = folder
           CROSS JOIN files ON folder_id = folders.id AND files.name = kept_out.name
           WHERE folder = ? AND +files.id > ?""",
        (folder, after_id),
    ).fetchall()
    for (file_id,) in rows:
        _hold(db, file_id)
    return len(rows)


def _release(db: sqlite3.Connection, condition: str, values: Sequence[object]) -> list[int]:
    file_ids = [row[0] for row in db.execute(f"SELECT file_id FROM {_WITH_PATHS} WHERE {condition}", values)]
    for file_id in file_ids:
        db.execute("DELETE FROM verdicts WHERE file_id = ?", (file_id,))
        jobs.queue(db, file_id)
    return file_ids


def release_all(db: sqlite3.Connection, reason: str | None) -> int:
    released = _release(db, "reason != 'manual' AND reason = coalesce(?, reason)", (reason,))
    return len(released) + members.release(db, reason)


def release_path(db: sqlite3.Connection, folder: bytes, name: bytes, reason: str | None) -> int:
    """Releases the file at this path, or all below it if it is a folder."""
    where = "({0} = ? AND name = ? OR {0} >= ? AND {0} < ?)"
    values = (folder, name, *span(os.path.join(folder + name, b"")))
    released = members.release(db, reason, values[2])
    if reason in (None, "manual"):
        _drop_stamps(db, where.format("folder"), values)
        _release(db, f"reason = 'manual' AND {where.format('path')}", values)
        released += db.execute(f"DELETE FROM kept_out WHERE {where.format('folder')}", values).rowcount
    return released + len(
        _release(db, f"reason = coalesce(?, reason) AND {where.format('path')}", (reason, *values))
    )


def forget_kept_out(db: sqlite3.Connection, folder: bytes) -> None:
    """If a root around it will bring the folder back, its files' stamps stay to keep them out."""
    if not roots.ids_around(db, folder):
        _drop_stamps(db, "folder >= ? AND folder < ?", span(folder))
    db.execute("DELETE FROM kept_out WHERE folder >= ? AND folder < ?", span(folder))


def lapse_changed(db: sqlite3.Connection, file_id: int) -> bool:
    """Queues a file that has changed, unless it is kept out by hand. True if that made a new job."""
    db.execute("DELETE FROM verdicts WHERE file_id = ? AND reason != 'manual'", (file_id,))
    _follow(db, "=", file_id)
    query = """SELECT 1 FROM files CROSS JOIN folders ON folders.id = folder_id
               CROSS JOIN kept_out ON folder = path AND kept_out.name = files.name WHERE files.id = ?"""
    if db.execute(query, (file_id,)).fetchone():
        _hold(db, file_id)
    return not reason_of(db, file_id) and jobs.queue(db, file_id)


def lapse(db: sqlite3.Connection, reason: Reason) -> list[int]:
    return _release(db, "reason = ?", (reason,))


def lapse_outgrown(
    db: sqlite3.Connection,
    root_ids: Collection[int],
    *,
    decoder_version: int,
    budget: int,
    budget_was_given: bool,
    timeout: float | None,
) -> list[int]:
    """Queues the files that deserve another try under this build's limits.

    The default budget moves with free RAM, so it can lapse only `too-large`, which is checked
    from the header and cannot hurt.
    """
    return _release(
        db,
        """root_id IN (SELECT value FROM json_each(?)) AND (
                reason = 'unreadable' OR decoder_version < ? OR timeout < ?
                OR memory <= ? AND (? OR reason = 'too-large')
            )""",
        (json.dumps(list(root_ids)), decoder_version, timeout, budget, budget_was_given),
    )
