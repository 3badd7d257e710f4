"""What searches and exports ask about files, folders and vectors."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from indexer.disk.paths import SEPARATOR, Stamp, span, split
from indexer.store import bulk, segments
from indexer.store.models import StoredModel

# A pending file may no longer hold the content on its row. A switch of model makes every file pending,
# changed or not, so then all count.
SETTLED = """(offline OR EXISTS (SELECT 1 FROM models WHERE role = 'target')
               OR NOT EXISTS (SELECT 1 FROM encode_jobs WHERE file_id = files.id))"""
KEY_BYTES = 8  # Enough to tell a billion contents apart in a link.


class StoredFile(NamedTuple):
    """A file, with the facts of its content."""

    id: int
    path: bytes
    offline: bool
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int
    is_relocated: bool
    width: int
    height: int
    taken: str | None
    content_id: int
    key: bytes  # The start of its content's digest.
    is_away: bool  # Another drive is at its path, so whatever is there is not this file.

    @property
    def is_as_indexed(self) -> Callable[[Stamp], bool]:
        """A test of the file's present stamp, which can be sent to a decoder."""
        stamp = Stamp(self.size, self.mtime_ns, self.ctime_ns, self.inode)
        return partial(stamp.describes, is_relocated=self.is_relocated)


def _files(
    db: sqlite3.Connection, column: str, ids: Iterable[int], only_settled: bool
) -> Iterator[StoredFile]:
    query = f"""SELECT files.id, folders.path, name, offline, size, mtime_ns, ctime_ns, inode, is_relocated,
                       width, height, taken, content_id, substr(digest, 1, {KEY_BYTES}), away_on != 0
                FROM json_each(?) CROSS JOIN files ON {column} = value
                CROSS JOIN contents ON contents.id = content_id CROSS JOIN folders ON folders.id = folder_id
                WHERE {SETTLED if only_settled else 1}"""
    for file_id, folder, name, offline, *facts in bulk.select(db, query, ids):
        yield StoredFile(file_id, folder + name, bool(offline), *facts)


def files_of(
    db: sqlite3.Connection, content_ids: Iterable[int], *, only_settled: bool = False
) -> dict[int, list[StoredFile]]:
    found = defaultdict(list)
    for file in _files(db, "content_id", content_ids, only_settled):
        found[file.content_id].append(file)
    return found


def by_ids(
    db: sqlite3.Connection, ids: Iterable[int], *, only_settled: bool = False
) -> dict[int, StoredFile]:
    """The files among them that are indexed or offline."""
    return {file.id: file for file in _files(db, "files.id", ids, only_settled)}


def by_id(db: sqlite3.Connection, file_id: int) -> StoredFile | None:
    return by_ids(db, [file_id]).get(file_id)


def content_of_digest(db: sqlite3.Connection, digest: bytes) -> int | None:
    row = db.execute("SELECT id FROM contents WHERE digest = ?", (digest,)).fetchone()
    return row[0] if row else None


def knows_path(db: sqlite3.Connection, path: bytes) -> bool:
    """Whether it is a file that the index lists or keeps out, or a folder with such a file or a root."""
    query = """SELECT 1 FROM folders WHERE path >= ?1 AND path < ?2
        UNION ALL SELECT 1 FROM roots WHERE path >= ?1 AND path < ?2
        UNION ALL SELECT 1 FROM kept_out WHERE folder >= ?1 AND folder < ?2
        UNION ALL SELECT 1 FROM kept_out WHERE folder = ?3 AND name = ?4
        UNION ALL SELECT 1 FROM folders JOIN files ON folder_id = folders.id WHERE path = ?3 AND name = ?4"""
    return bool(db.execute(query, (*span(path + SEPARATOR), *split(path))).fetchone())


def has_photos_below(db: sqlite3.Connection, folder: bytes) -> bool:
    row = db.execute(
        """SELECT 1 FROM folders CROSS JOIN files ON folder_id = folders.id
           WHERE path >= ? AND path < ? AND +content_id IS NOT NULL""",
        span(folder),
    )
    return bool(row.fetchone())


def folder_paths(db: sqlite3.Connection) -> list[bytes]:
    return [path for (path,) in db.execute("SELECT path FROM folders ORDER BY path")]


def vectors_of(db: sqlite3.Connection, model_id: int, content_ids: Iterable[int]) -> sqlite3.Cursor:
    """Rows of a content and a vector. A video has one for each moment."""
    query = """SELECT content_id, vector FROM json_each(?)
               CROSS JOIN vectors ON content_id = value AND model_id = ?"""
    return bulk.select(db, query, content_ids, model_id)


def highest_vector_id(db: sqlite3.Connection, model: StoredModel) -> int:
    """0 if the model has no vectors."""
    return db.execute("SELECT max(id) FROM vectors WHERE model_id = ?", (model.id,)).fetchone()[0] or 0


def estimated_vector_count(db: sqlite3.Connection, model: StoredModel) -> int:
    """Of the vectors that a search has to score."""
    listed = segments.listed(db, model.id)
    (tail,) = db.execute(
        "SELECT count(*) FROM vectors WHERE model_id = ? AND id > ?",
        (model.id, listed[-1].last_id if listed else 0),
    ).fetchone()
    return int(tail) + sum(segment.vector_count for segment in listed)


def spread_vectors(db: sqlite3.Connection, model: StoredModel, count: int) -> list[tuple[int, bytes]]:
    """A sample of the library, each with its content, at even steps through the order of their making."""
    (lowest,) = db.execute("SELECT min(id) FROM vectors WHERE model_id = ?", (model.id,)).fetchone()
    if lowest is None:
        return []
    length = highest_vector_id(db, model) + 1 - lowest
    starts = sorted({lowest + length * step // count for step in range(count)})
    query = """SELECT content_id, vector FROM vectors WHERE id IN (
                   SELECT (SELECT min(id) FROM vectors WHERE model_id = ? AND id >= value) FROM json_each(?)
               )"""
    return db.execute(query, (model.id, json.dumps(starts))).fetchall()
