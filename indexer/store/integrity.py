"""What must hold between the tables, whatever has been killed when, and the repair of wrong vectors."""

import sqlite3
from typing import NamedTuple

from indexer.store import database, jobs, vectors, videos

_LARGEST_VIDEO = 256 << 20
_BEING_BUILT = "(SELECT id FROM models ORDER BY role = 'target' DESC LIMIT 1)"
_RULES = {
    "files have no vector, job or verdict": f"""
        SELECT count(*) FROM files
        WHERE id NOT IN (SELECT file_id FROM encode_jobs) AND id NOT IN (SELECT file_id FROM verdicts)
          AND NOT EXISTS (
              SELECT 1 FROM vectors WHERE content_id = files.content_id AND model_id = {_BEING_BUILT}
          )""",
    "quarantined files have a job or content": """
        SELECT count(*) FROM verdicts JOIN files ON files.id = file_id
        WHERE content_id IS NOT NULL OR file_id IN (SELECT file_id FROM jobs)""",
    "contents are wrong about having a file": """
        SELECT count(*) FROM contents
        WHERE (orphaned_at IS NULL) != EXISTS (SELECT 1 FROM files WHERE content_id = contents.id)""",
    "vectors lie between segments": """
        SELECT coalesce(sum(
            (SELECT count(*) FROM vectors WHERE model_id = models.id
               AND id <= (SELECT max(last_id) FROM segments WHERE model_id = models.id))
            - (SELECT count(*) FROM segments CROSS JOIN vectors ON vectors.model_id = segments.model_id
               AND vectors.id BETWEEN first_id AND last_id WHERE segments.model_id = models.id)
        ), 0) FROM models""",
    "rows refer to rows that are gone": "SELECT count(*) FROM pragma_foreign_key_check",
}


def problems(db: sqlite3.Connection) -> list[str]:
    if structural := database.structural_problems(db, thorough=True):
        return structural
    counts = {what: db.execute(query).fetchone()[0] for what, query in _RULES.items()}
    counts["vectors are not of unit length"] = _unsound_vectors(db)
    return [f"{count:,} {what}" for what, count in counts.items() if count]


def _unsound_vectors(db: sqlite3.Connection) -> int:
    import numpy as np

    unsound = 0
    for model_id, dimensions in db.execute("SELECT id, dimensions FROM models").fetchall():
        rows = db.execute("SELECT vector FROM vectors WHERE +model_id = ?", (model_id,))
        while chunk := rows.fetchmany(4096):
            whole = b"".join(vector for (vector,) in chunk if len(vector) == 2 * dimensions)
            floats = np.frombuffer(whole, "<f2").reshape(-1, dimensions).astype(np.float32)
            with np.errstate(invalid="ignore"):
                unsound += len(chunk) - int((abs(np.linalg.norm(floats, axis=1) - 1) < 0.01).sum())
    return unsound


class StoredVector(NamedTuple):
    """With one of the files that it stands for."""

    content_id: int
    digest: bytes
    full_quality: bool
    turn: int | None
    sketch: bytes
    vector: bytes
    root_id: int
    path: bytes


_INDEXED_FILES = """files CROSS JOIN folders ON folders.id = folder_id
                    WHERE files.content_id = vectors.content_id AND NOT offline
                      AND files.id NOT IN (SELECT file_id FROM encode_jobs)"""


def comparable_vectors(db: sqlite3.Connection, model_id: int) -> list[int]:
    """Those with a file that is neither offline nor pending, in the order in which they were made.

    A video's first moment stands for it, unless hashing it again would take too long.
    """
    test = "1"
    if videos.exist(db):
        test = f"""(SELECT duration_ms FROM contents WHERE id = vectors.content_id) IS NULL
            OR size <= {_LARGEST_VIDEO} AND moment_ms = (SELECT min(moment_ms) FROM vectors all_of_it
                WHERE all_of_it.content_id = files.content_id AND all_of_it.model_id = vectors.model_id)"""
    query = f"""SELECT id FROM vectors
                WHERE model_id = ? AND EXISTS (SELECT 1 FROM {_INDEXED_FILES} AND ({test})) ORDER BY id"""
    return [vector_id for (vector_id,) in db.execute(query, (model_id,))]


def stored_vector(db: sqlite3.Connection, vector_id: int) -> StoredVector | None:
    row = db.execute(
        f"""SELECT contents.id, digest, full_quality, turn, sketch, vector, root_id, path, name
            FROM vectors CROSS JOIN contents ON contents.id = vectors.content_id CROSS JOIN {_INDEXED_FILES}
              AND vectors.id = ?""",
        (vector_id,),
    ).fetchone()
    return StoredVector._make((*row[:-2], row[-2] + row[-1])) if row else None


def drop_content(db: sqlite3.Connection, content_id: int) -> None:
    """Its files are queued as new ones. A picture that was on its side has the wrong width and height too."""
    for (file_id,) in db.execute("SELECT id FROM files WHERE content_id = ?", (content_id,)).fetchall():
        jobs.queue(db, file_id)
    db.execute("UPDATE files SET content_id = NULL WHERE content_id = ?", (content_id,))
    db.execute("DELETE FROM contents WHERE id = ?", (content_id,))


def distrust_vectors(db: sqlite3.Connection, model_id: int) -> None:
    """Queues every file. Searches use a vector until it is replaced, but no build reuses it."""
    db.execute("UPDATE vectors SET decoder_version = ? WHERE model_id = ?", (vectors.DISTRUSTED, model_id))
    indexed = "SELECT id, 1 FROM files WHERE content_id IS NOT NULL"
    db.execute(f"INSERT OR IGNORE INTO jobs (file_id, is_unchanged) {indexed}")
