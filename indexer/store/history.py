"""What each build did. It is written in the build's own transactions, so a kill leaves it true."""

import contextlib
import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from indexer.disk.paths import as_path, shown, span
from indexer.report.errors import UsageError
from indexer.report.messages import Command, Message
from indexer.report.results import Build, BuildDetails, QuarantinedFile

COUNTS = ("done", "total", "encoded", "reused", "removed", "newly_quarantined", "kept", "skipped")
_MOST_BUILDS = 1000
_MOST_EARLIER_FILES = 1_000_000
_MODEL = "(SELECT name FROM models ORDER BY role = 'target' DESC LIMIT 1)"
_PATH = "CAST(path || name AS BLOB)"


def begin(db: sqlite3.Connection, roots: Sequence[bytes]) -> int:
    """Returns its id. Until `end`, each file that this connection removes or quarantines is noted."""
    now, named = time.time(), json.dumps([os.fsdecode(root) for root in roots])
    insert = "INSERT INTO builds (started, ended, roots, counts) VALUES (?, ?, ?, '{}')"
    build_id = int(db.execute(insert, (now, now, named)).lastrowid or 0)
    db.execute(
        "DELETE FROM builds WHERE id <= (SELECT id FROM builds ORDER BY id DESC LIMIT 1 OFFSET ?)",
        (_MOST_BUILDS,),
    )
    db.execute(
        "DELETE FROM build_files WHERE rowid <= (SELECT max(rowid) FROM build_files) - ?",
        (_MOST_EARLIER_FILES,),
    )
    _stop_noting(db)
    db.execute(
        f"""CREATE TEMP TRIGGER note_removed BEFORE DELETE ON main.files BEGIN
                INSERT INTO build_files (build_id, path)
                SELECT {build_id}, CAST(path || old.name AS BLOB) FROM folders WHERE id = old.folder_id;
            END"""
    )
    db.execute(
        f"""CREATE TEMP TRIGGER note_quarantined AFTER INSERT ON main.verdicts BEGIN
                INSERT INTO build_files SELECT {build_id}, {_PATH}, new.reason, new.detail, new.attempts
                FROM files CROSS JOIN folders ON folders.id = folder_id WHERE files.id = new.file_id;
            END"""
    )
    db.execute(
        f"""CREATE TEMP TRIGGER note_archive AFTER UPDATE OF reason ON main.archives
            WHEN new.reason NOTNULL BEGIN
                INSERT INTO build_files SELECT {build_id}, path, new.reason, new.detail, new.attempts
                FROM folders WHERE id = new.folder_id;
            END"""
    )
    return build_id


def _stop_noting(db: sqlite3.Connection) -> None:
    for name in ("note_removed", "note_quarantined", "note_archive"):
        db.execute(f"DROP TRIGGER IF EXISTS temp.{name}")


@contextlib.contextmanager
def unnoted(db: sqlite3.Connection) -> Iterator[None]:
    """For rows that are deleted though their files stay in the index."""
    (last,) = db.execute("SELECT coalesce(max(rowid), 0) FROM build_files").fetchone()
    yield
    db.execute("DELETE FROM build_files WHERE rowid > ?", (last,))


def update(db: sqlite3.Connection, build_id: int, counts: Mapping[str, int]) -> None:
    db.execute(
        f"UPDATE builds SET ended = ?, counts = ?, model = coalesce(model, {_MODEL}) WHERE id = ?",
        (time.time(), json.dumps({name: counts.get(name, 0) for name in COUNTS}), build_id),
    )


def end(db: sqlite3.Connection, build_id: int, outcome: str, message: str | None) -> None:
    _stop_noting(db)
    query = "UPDATE builds SET ended = ?, outcome = ?, message = ? WHERE id = ?"
    db.execute(query, (time.time(), outcome, message and _storable(message), build_id))


def discard(db: sqlite3.Connection, build_id: int) -> None:
    db.execute("DELETE FROM builds WHERE id = ?", (build_id,))


def names(db: sqlite3.Connection, folder: bytes) -> bool:
    """Whether a build was given this folder or one in it, or has noted a file there."""
    noted = db.execute("SELECT 1 FROM build_files WHERE path >= ? AND path < ?", span(folder)).fetchone()
    given = (root for (roots,) in db.execute("SELECT roots FROM builds") for root in json.loads(roots))
    return bool(noted) or any(os.fsencode(root).startswith(folder) for root in given)


def forget(db: sqlite3.Connection, folder: bytes) -> None:
    """The builds stay, with their counts."""
    db.execute("DELETE FROM build_files WHERE path >= ? AND path < ?", span(folder))
    _replace_roots(db, folder, lambda _: None)
    query = "UPDATE builds SET message = ? WHERE instr(message, ?)"
    db.execute(query, ("Its message named a folder that has been forgotten.", _storable(shown(folder))))


def forget_listed(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM build_files WHERE path IN (SELECT CAST(folder || name AS BLOB) FROM listed)")


def move(db: sqlite3.Connection, old: bytes, new: bytes) -> None:
    """So that forgetting the new folder leaves no name behind."""
    db.execute(
        "UPDATE build_files SET path = CAST(? || substr(path, ?) AS BLOB) WHERE path >= ? AND path < ?",
        (new, len(old) + 1, *span(old)),
    )
    _replace_roots(db, old, lambda root: new + root.removeprefix(old))
    db.execute(
        "UPDATE builds SET message = replace(message, ?, ?)", [_storable(shown(one)) for one in (old, new)]
    )


def _replace_roots(db: sqlite3.Connection, folder: bytes, other: Callable[[bytes], bytes | None]) -> None:
    for build_id, stored in db.execute("SELECT id, roots FROM builds").fetchall():
        given = map(os.fsencode, json.loads(stored))
        kept = filter(None, (other(root) if root.startswith(folder) else root for root in given))
        db.execute(
            "UPDATE builds SET roots = ? WHERE id = ?", (json.dumps([*map(os.fsdecode, kept)]), build_id)
        )


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def listed(db: sqlite3.Connection, *, building: bool) -> list[Build]:
    rows = db.execute(
        "SELECT id, started, ended, outcome, message, model, roots, counts FROM builds ORDER BY id DESC"
    )
    return [_build(building and not place, *row) for place, row in enumerate(rows)]


def _build(may_run: bool, build_id: int, started: float, ended: float, outcome: Any, *rest: Any) -> Build:
    message, model, roots, counts = rest
    outcome = outcome or ("running" if may_run else "killed")
    return Build(
        id=build_id,
        started=_moment(started),
        ended=None if outcome == "running" else _moment(ended),
        outcome=outcome,
        message=message,
        model=model,
        roots=tuple(as_path(os.fsencode(root)) for root in json.loads(roots)),
        seconds=round(max(0.0, ended - started), 3),
        **dict.fromkeys(COUNTS, 0) | json.loads(counts),
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3)).astimezone()


def details(db: sqlite3.Connection, build_id: int, *, building: bool) -> BuildDetails:
    build = next((build for build in listed(db, building=building) if build.id == build_id), None)
    if build is None:
        raise UsageError(Message(f"No build with the id {build_id} is on record. See: ", Command("history")))
    removed, quarantined = [], []
    query = "SELECT path, reason, detail, attempts FROM build_files WHERE build_id = ? ORDER BY path"
    for path, reason, detail, attempts in db.execute(query, (build_id,)):
        if reason is None:
            removed.append(as_path(path))
        else:
            quarantined.append(
                QuarantinedFile(path=as_path(path), reason=reason, detail=detail, attempts=attempts)
            )
    return BuildDetails(**vars(build), removed_files=tuple(removed), quarantined_files=tuple(quarantined))
