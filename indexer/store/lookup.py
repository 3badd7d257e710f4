"""What searches and exports ask about files, folders and vectors."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from indexer.disk.paths import LARGEST_INTEGER, SEPARATOR, Stamp, span, split
from indexer.store import segments, videos
from indexer.store.conditions import Conditions
from indexer.store.models import StoredModel

# A pending file may no longer hold the content on its row. A switch of model makes every file pending,
# changed or not, so then all count.
SETTLED = """(offline OR EXISTS (SELECT 1 FROM models WHERE role = 'target')
               OR NOT EXISTS (SELECT 1 FROM encode_jobs WHERE file_id = files.id))"""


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

    @property
    def is_as_indexed(self) -> Callable[[Stamp], bool]:
        """A test of the file's present stamp, which can be sent to a decoder."""
        stamp = Stamp(self.size, self.mtime_ns, self.ctime_ns, self.inode)
        return partial(stamp.describes, is_relocated=self.is_relocated)


def files_of(
    db: sqlite3.Connection, content_ids: Iterable[int], *, only_settled: bool = False
) -> dict[int, list[StoredFile]]:
    rows = db.execute(
        f"""SELECT content_id, files.id, folders.path, name, offline,
                   size, mtime_ns, ctime_ns, inode, is_relocated, width, height, taken
            FROM json_each(?) CROSS JOIN contents ON contents.id = value
            CROSS JOIN files ON content_id = contents.id CROSS JOIN folders ON folders.id = folder_id
            WHERE {SETTLED if only_settled else 1}""",
        (json.dumps(list(content_ids)),),
    )
    found = defaultdict(list)
    for content_id, file_id, folder, name, offline, *facts in rows:
        found[content_id].append(StoredFile(file_id, folder + name, bool(offline), *facts))
    return found


class Location(NamedTuple):
    content_id: int
    path: bytes
    offline: bool
    is_away: bool  # Another drive is at its path, so whatever is there is not this file.
    size: int
    mtime_ns: int


def location(db: sqlite3.Connection, file_id: int) -> Location | None:
    """None unless the file is indexed or offline."""
    query = """SELECT content_id, CAST(path || name AS BLOB), offline, away_on != 0, size, mtime_ns
               FROM files JOIN folders ON folders.id = folder_id
               WHERE files.id = ? AND content_id IS NOT NULL"""
    row = db.execute(query, (file_id,)).fetchone() if 0 <= file_id <= LARGEST_INTEGER else None
    return Location._make(row) if row else None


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


def exported(
    db: sqlite3.Connection,
    model_id: int,
    folders: Sequence[bytes],
    conditions: Conditions,
    columns: str,
    moments: bool = False,
) -> Iterator[tuple[Any, ...]]:
    """Of each indexed or offline file that has a vector, in these folders or in all, by folder and name.

    A video has a row for its first moment, or with `moments` for each, in order.
    """
    contents = "CROSS JOIN contents ON contents.id = files.content_id" if "digest" in columns else ""
    tests = " AND ".join(condition.test for condition in conditions.all) or "1"
    order = "path, name"
    if videos.exist(db):
        first = "SELECT min(moment_ms) FROM vectors WHERE content_id = files.content_id AND model_id = :model"
        tests, order = (
            (tests, f"{order}, moment_ms") if moments else (f"{tests} AND moment_ms = ({first})", order)
        )
    query = f"""SELECT {columns} FROM folders CROSS JOIN files ON folder_id = folders.id
                CROSS JOIN vectors ON vectors.content_id = files.content_id AND model_id = :model {contents}
                WHERE path >= :first AND path < :end AND {SETTLED} AND {tests} ORDER BY {order}"""
    # Not `yield from`: dropped half read, that would close its cursor after the database, and complain.
    return chain.from_iterable(
        db.execute(query, conditions.values | {"model": model_id, "first": start, "end": end})
        for start, end in (map(span, folders) if folders else [(b"", b"\xff")])
    )


def moments_of(
    db: sqlite3.Connection, model_id: int, content_ids: Iterable[int]
) -> Iterator[tuple[Sequence[int], bytes]]:
    """All their vectors, in runs: each one's content, and the vectors one after another."""
    query = """SELECT content_id, vector FROM json_each(?)
               CROSS JOIN vectors ON content_id = value AND model_id = ?"""
    rows = db.execute(query, (json.dumps(list(content_ids)), model_id))
    while run := rows.fetchmany(4096):
        ids, vectors = zip(*run, strict=True)
        yield ids, b"".join(vectors)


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
