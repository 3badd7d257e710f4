"""The contents below a folder, page by page, for comparing two parts of an index."""

import json
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from indexer.disk.paths import span
from indexer.store import videos
from indexer.store.vector_search import Ids


class Side(NamedTuple):
    folder: bytes
    but: bytes | None  # The other side, if it lies in this one.

    def holds(self, path: bytes) -> bool:
        return path.startswith(self.folder) and not (self.but and path.startswith(self.but))


def content_ids(db: sqlite3.Connection, side: Side) -> Ids:
    """In order, and each once."""
    rows = db.execute(
        """SELECT content_id FROM folders CROSS JOIN files ON folder_id = folders.id
           WHERE path >= ? AND path < ? AND NOT (path >= ? AND path < ?) AND +content_id IS NOT NULL""",
        (*span(side.folder), *(span(side.but) if side.but else (b"", b""))),
    )
    return np.unique(np.fromiter((content_id for (content_id,) in rows), np.int64))


def pictures(
    db: sqlite3.Connection, model_id: int, ids: Iterable[int]
) -> list[tuple[int, int, int, bytes, bytes]]:
    """Id, width, height, sketch and vector, for the still pictures that have one."""
    return db.execute(
        f"""SELECT contents.id, width, height, sketch, vector FROM json_each(?)
            CROSS JOIN contents ON contents.id = value
            CROSS JOIN vectors ON content_id = contents.id AND model_id = ? WHERE {videos.is_still(db)}""",
        (json.dumps(list(ids)), model_id),
    ).fetchall()
