"""Pictures that a sidecar turns. Copies share their vectors, so one file's sidecar turns them all."""

import sqlite3
from collections.abc import Collection

from indexer.store import vectors

_TURNED = "facts INDEXED BY facts_turned"
_OF_CONTENT = "files LEFT JOIN facts ON file_id = files.id WHERE content_id = contents.id"


def of(db: sqlite3.Connection, content_id: int) -> int | None:
    turn: int | None = db.execute("SELECT turn FROM contents WHERE id = ?", (content_id,)).fetchone()[0]
    return turn


def between(db: sqlite3.Connection, first_id: int, last_id: int) -> dict[int, int]:
    """By file, of those that have one."""
    query = f"SELECT file_id, turn FROM {_TURNED} WHERE turn IS NOT NULL AND file_id BETWEEN ? AND ?"
    return dict(db.execute(query, (first_id, last_id)))


def queue_outdated(db: sqlite3.Connection, root_ids: Collection[int]) -> int:
    """One file of each content whose vectors were made with another turn. Returns how many."""
    rows = db.execute(
        f"""WITH outdated AS (
                SELECT id, turn, (SELECT max(facts.turn) FROM {_OF_CONTENT}) AS wanted FROM contents
                WHERE id IN (SELECT id FROM contents INDEXED BY contents_turned WHERE turn IS NOT NULL
                             UNION SELECT content_id FROM {_TURNED} CROSS JOIN files ON files.id = file_id
                             WHERE turn IS NOT NULL))
            SELECT content_id, files.id, root_id FROM outdated CROSS JOIN files ON content_id = outdated.id
            CROSS JOIN folders ON folders.id = folder_id LEFT JOIN facts ON file_id = files.id
            WHERE outdated.turn IS NOT wanted AND facts.turn IS wanted AND NOT offline"""
    )
    chosen = {content_id: file_id for content_id, file_id, root_id in rows if root_id in root_ids}
    distrust = f"UPDATE vectors SET decoder_version = {vectors.DISTRUSTED} WHERE content_id = ?"
    db.executemany(distrust, zip(chosen))
    db.executemany("DELETE FROM texts WHERE content_id = ?", zip(chosen))
    db.executemany("INSERT OR IGNORE INTO jobs (file_id, is_unchanged) VALUES (?, 1)", zip(chosen.values()))
    return len(chosen)
