"""A few vectors that stand for the whole library."""

import json
import sqlite3

from indexer.store import lookup
from indexer.store.models import StoredModel


def spread_vectors(db: sqlite3.Connection, model: StoredModel, count: int) -> list[tuple[int, bytes]]:
    """Up to `count`, each with its content, at even steps through the order in which they were made."""
    (lowest,) = db.execute("SELECT min(id) FROM vectors WHERE model_id = ?", (model.id,)).fetchone()
    if lowest is None:
        return []
    span = lookup.highest_vector_id(db, model) + 1 - lowest
    starts = sorted({lowest + span * step // count for step in range(count)})
    query = """SELECT content_id, vector FROM vectors WHERE id IN (
                   SELECT (SELECT min(id) FROM vectors WHERE model_id = ? AND id >= value) FROM json_each(?)
               )"""
    return db.execute(query, (model.id, json.dumps(starts))).fetchall()
