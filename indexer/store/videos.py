"""Videos and their moments."""

import sqlite3
from collections.abc import Iterable

from indexer.store import bulk


def has_still(tests: Iterable[str]) -> str:
    """A test for a row of `files`: it is a Live Photo's clip, whose still is indexed and passes `tests`."""
    passes = " AND ".join(["files.id = still.file_id", "content_id IS NOT NULL", *tests])
    return f"""EXISTS (
        SELECT 1 FROM facts clip CROSS JOIN facts still ON still.identifier = clip.identifier
        WHERE clip.file_id = files.id AND clip.kind = 'video' AND still.kind != 'video'
          AND EXISTS (SELECT 1 FROM files WHERE {passes}))"""


def exist(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM contents WHERE duration_ms IS NOT NULL").fetchone())


def durations(db: sqlite3.Connection, content_ids: Iterable[int]) -> dict[int, int]:
    """In milliseconds, of those that are videos."""
    query = """SELECT contents.id, duration_ms FROM json_each(?) CROSS JOIN contents ON contents.id = value
               WHERE duration_ms IS NOT NULL"""
    return dict(bulk.select(db, query, content_ids))


def time_of(db: sqlite3.Connection, vector_id: int) -> int:
    return int(db.execute("SELECT moment_ms FROM vectors WHERE id = ?", (vector_id,)).fetchone()[0])


def first_time(db: sqlite3.Connection, content_id: int) -> int:
    """Of its first moment, which is no black frame."""
    query = "SELECT min(moment_ms) FROM vectors WHERE content_id = ?"
    return db.execute(query, (content_id,)).fetchone()[0] or 0


def moment_from(db: sqlite3.Connection, model_id: int, content_id: int, at_ms: int) -> bytes | None:
    """The vector at that time, or within the second that a player shows for it."""
    row = db.execute(
        """SELECT vector FROM vectors WHERE content_id = ?1 AND model_id = ?2
           AND moment_ms BETWEEN ?3 AND ?3 / 1000 * 1000 + 999 ORDER BY moment_ms""",
        (content_id, model_id, at_ms),
    ).fetchone()
    return row[0] if row else None
