"""Contents and their vectors. A vector belongs to content, so a copy, move or rename reuses it."""

import sqlite3
import time

from indexer.paths import Stamp

ORPHAN_SECONDS = 30 * 24 * 3600


def content_with_vector(
    db: sqlite3.Connection, digest: bytes, model_id: int, *, full_quality: bool
) -> int | None:
    row = db.execute(
        """SELECT content_id FROM contents JOIN vectors ON content_id = contents.id
           WHERE digest = ? AND model_id = ? AND full_quality >= ?""",
        (digest, model_id, full_quality),
    ).fetchone()
    return int(row[0]) if row else None


def add_content(db: sqlite3.Connection, digest: bytes, width: int, height: int, taken: str | None) -> int:
    added = db.execute(
        "INSERT OR IGNORE INTO contents (digest, width, height, taken) VALUES (?, ?, ?, ?)",
        (digest, width, height, taken),
    )
    if added.rowcount and added.lastrowid:
        return added.lastrowid
    return int(db.execute("SELECT id FROM contents WHERE digest = ?", (digest,)).fetchone()[0])


def store(
    db: sqlite3.Connection,
    content_id: int,
    model_id: int,
    *,
    vector: bytes,
    sketch: bytes,
    recipe: int,
    full_quality: bool,
) -> None:
    """A vector that replaces another gets a new id, so that the old one is dead in its segment."""
    db.execute(
        """INSERT OR REPLACE INTO vectors (content_id, model_id, recipe, full_quality, sketch, vector)
           VALUES (?, ?, ?, ?, ?, ?)""",
        (content_id, model_id, recipe, full_quality, sketch, vector),
    )


def attach(db: sqlite3.Connection, file_id: int, content_id: int | None, stamp: Stamp) -> None:
    """`stamp` is the file as it was hashed, which may be later than the scan saw it.

    An unchanged file keeps the scan's inode: on SMB and FUSE, a cluster's nodes each see their own.
    """
    db.execute(
        """UPDATE files SET content_id = ?1, size = ?2, mtime_ns = ?3, ctime_ns = ?4,
               inode = CASE WHEN (size, mtime_ns, ctime_ns) = (?2, ?3, ?4) THEN inode ELSE ?5 END
           WHERE id = ?6""",
        (content_id, *stamp, file_id),
    )


def has_any(db: sqlite3.Connection, model_id: int) -> bool:
    return db.execute("SELECT 1 FROM vectors WHERE model_id = ?", (model_id,)).fetchone() is not None


def purge_orphans(db: sqlite3.Connection, *, at_once: bool) -> None:
    """Contents without a file are otherwise kept for 30 days, in case it turns up elsewhere."""
    before = (1 << 62) if at_once else int(time.time()) - ORPHAN_SECONDS
    db.execute("DELETE FROM contents WHERE orphaned_at < ?", (before,))


def give_back_space(db: sqlite3.Connection) -> None:
    db.executescript("PRAGMA incremental_vacuum")
