"""What must hold between the tables, whatever has been killed when."""

import sqlite3

from indexer.store import database

_BEING_BUILT = "(SELECT id FROM models ORDER BY role = 'target' DESC LIMIT 1)"
_RULES = {
    "files have no vector, job or verdict": f"""
        SELECT count(*) FROM files
        WHERE id NOT IN (SELECT file_id FROM jobs) AND id NOT IN (SELECT file_id FROM verdicts)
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
            vectors = np.frombuffer(whole, "<f2").reshape(-1, dimensions).astype(np.float32)
            with np.errstate(invalid="ignore"):
                unsound += len(chunk) - int((abs(np.linalg.norm(vectors, axis=1) - 1) < 0.01).sum())
    return unsound
