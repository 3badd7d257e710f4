"""Rows for photos whose vectors were made elsewhere, and what a build later learns from their files."""

import sqlite3
from typing import NamedTuple

from blake3 import blake3

from indexer.disk.paths import Stamp
from indexer.store import files, jobs

NO_SKETCH = bytes(256)  # It is flat, and so like no other.
NO_STAMP = Stamp(0, 0, 0, 0)
TRUE_DIGEST = "iif(imported IS 'without-digest', NULL, digest)"  # Of a row of `contents`.


class Photo(NamedTuple):
    path: bytes
    digest: bytes | None
    width: int  # 0 if it is not known.
    height: int
    taken: str | None
    moments: dict[int, bytes]  # Each one's vector, by its time.


def _stand_in_digest(path: bytes) -> bytes:
    """For a content whose bytes nobody has hashed yet."""
    return blake3(path, derive_key_context="indexer: an imported path").digest()


def is_settled(db: sqlite3.Connection, folder: bytes, name: bytes) -> bool:
    """Whether the index has a vector or a verdict for this path, or keeps it out."""
    query = """SELECT 1 FROM folders CROSS JOIN files ON folder_id = folders.id WHERE path = ?1 AND name = ?2
                   AND (content_id IS NOT NULL OR files.id IN (SELECT file_id FROM verdicts))
               UNION ALL SELECT 1 FROM kept_out WHERE folder = ?1 AND name = ?2"""
    return bool(db.execute(query, (folder, name)).fetchone())


def offline_folder(db: sqlite3.Connection, root_id: int, path: bytes) -> int:
    folder_id = files.add_folder(db, root_id, path)
    db.execute("UPDATE folders SET offline = 1 WHERE id = ?", (folder_id,))
    return folder_id


def folder_elsewhere(db: sqlite3.Connection, root_id: int, path: bytes) -> int:
    """For files that a folder lacks, though it is there. They count as those of a drive that is away."""
    query = """SELECT folders.id FROM folders CROSS JOIN drives ON drives.id = away_on
               WHERE path = ?1 AND anchor = ?1 AND serial IS NULL AND shown IS NULL"""
    if row := db.execute(query, (path,)).fetchone():
        return int(row[0])
    drive_id = db.execute("INSERT INTO drives (anchor, is_away) VALUES (?, 1)", (path,)).lastrowid
    query = "INSERT INTO folders (root_id, path, offline, away_on) VALUES (?, ?, 1, ?)"
    return db.execute(query, (root_id, path, drive_id)).lastrowid or 0


def add(
    db: sqlite3.Connection,
    folder_id: int,
    name: bytes,
    stamp: Stamp,
    photo: Photo,
    *,
    is_video: bool,
    made_by: tuple[int, int, bool],
) -> None:
    """`made_by` is the model's id, the decoders' version, and whether it counts as full quality.

    With a digest, the file gets a stamp that no scan finds. The next build then hashes it, and reuses the
    vector only if the bytes are the same. Until then, `duplicates` calls none of its copies spare.
    """
    if photo.digest:
        stamp = stamp._replace(ctime_ns=0, inode=0)
    [(content_id,)] = db.execute(
        """INSERT INTO contents (digest, width, height, taken, duration_ms, imported)
           VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (digest) DO UPDATE SET orphaned_at = NULL RETURNING id""",
        (
            photo.digest or _stand_in_digest(photo.path),
            *photo[2:5],
            max(photo.moments) if is_video else None,
            "with-digest" if photo.digest else "without-digest",
        ),
    ).fetchall()
    if not _has_a_vector(db, content_id, made_by[0]):
        db.executemany(
            """INSERT INTO vectors
               (content_id, model_id, decoder_version, full_quality, sketch, moment_ms, vector)
               VALUES (?, ?, ?, ?, ?, ?, ?)""",
            [(content_id, *made_by, NO_SKETCH, *moment) for moment in photo.moments.items()],
        )
    [(file_id,)] = db.execute(
        """INSERT INTO files (folder_id, name, size, mtime_ns, ctime_ns, inode)
           VALUES (?1, ?2, ?3, ?4, ?5, ?6)
           ON CONFLICT (folder_id, name) DO UPDATE SET (size, mtime_ns, ctime_ns, inode) = (?3, ?4, ?5, ?6)
           RETURNING id""",
        (folder_id, name, *stamp),
    ).fetchall()
    db.execute("UPDATE files SET content_id = ? WHERE id = ?", (content_id, file_id))  # For its triggers.
    db.execute("DELETE FROM jobs WHERE file_id = ?", (file_id,))


def _has_a_vector(db: sqlite3.Connection, content_id: int, model_id: int) -> bool:
    query = "SELECT 1 FROM vectors WHERE content_id = ? AND model_id = ?"
    return bool(db.execute(query, (content_id, model_id)).fetchone())


class Seen(NamedTuple):
    """What a decoder finds in an imported file."""

    digest: bytes
    width: int
    height: int
    duration_ms: int | None
    sketch: bytes
    sharpness: float | None


def complete(db: sqlite3.Connection, file_id: int, content_id: int, seen: Seen) -> None:
    query = "SELECT id FROM contents WHERE digest = ? AND id != ?"
    if known := db.execute(query, (seen.digest, content_id)).fetchone():  # It proves to be a copy.
        db.execute("UPDATE files SET content_id = ? WHERE id = ?", (*known, file_id))
        models = db.execute("SELECT id FROM models").fetchall()
        if not all(_has_a_vector(db, *known, *model) for model in models):
            jobs.queue(db, file_id)
        return
    db.execute(
        """UPDATE contents SET (digest, width, height, duration_ms, sharpness) = (?, ?, ?, ?, ?),
           imported = NULL WHERE id = ?""",
        (*seen[:4], seen.sharpness, content_id),
    )
    query = "UPDATE vectors SET sketch = ? WHERE content_id = ? AND sketch = ?"
    db.execute(query, (seen.sketch, content_id, NO_SKETCH))
