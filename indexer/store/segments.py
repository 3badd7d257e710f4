"""Segments: immutable FAISS files, each a copy of one range of a model's vectors."""

import contextlib
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from indexer.disk.files import PRIVATE_FOLDER, TEMPORARY_SUFFIX, atomic_write, hashed
from indexer.workers import limits

# A merge holds one segment in memory, so this bounds it however large the index grows.
SEGMENT_BYTES = 16 << 20
_SUFFIX = ".faiss"


class Segment(NamedTuple):
    name: str
    model_id: int
    first_id: int
    last_id: int
    vector_count: int
    size: int
    checksum: str


class Checkpoint(NamedTuple):
    """A segment to write, and those that it replaces."""

    model_id: int
    first_id: int
    last_id: int
    replaces: tuple[Segment, ...]


def path_of(folder: Path, name: str) -> Path:
    return folder / "segments" / name


def listed(db: sqlite3.Connection, model_id: int | None = None) -> list[Segment]:
    rows = db.execute(
        """SELECT name, model_id, first_id, last_id, count, size, checksum FROM segments
           WHERE model_id = coalesce(?, model_id) ORDER BY first_id""",
        (model_id,),
    )
    return [Segment(*row) for row in rows]


def capacity(dimensions: int) -> int:
    return min(SEGMENT_BYTES // (2 * dimensions), 1 << 15)


def to_merge(sizes: Sequence[int], new: int, limit: int) -> int:
    """How many of the latest segments a new one takes in: each that is under twice what it has become."""
    taken = 0
    for size in reversed(sizes):
        if size >= 2 * new or size + new > limit:
            break
        new += size
        taken += 1
    return taken


def plan_tail(db: sqlite3.Connection, model_id: int, dimensions: int, *, at_least: int) -> Checkpoint | None:
    """The next checkpoint, if the tail has `at_least` vectors."""
    existing = listed(db, model_id)
    after = existing[-1].last_id if existing else 0
    limit = capacity(dimensions)
    count, last_id = db.execute(
        """SELECT count(*), max(id)
           FROM (SELECT id FROM vectors WHERE model_id = ? AND id > ? ORDER BY id LIMIT ?)""",
        (model_id, after, limit),
    ).fetchone()
    if count < min(at_least, limit):
        return None
    merged = existing[len(existing) - to_merge([s.vector_count for s in existing], count, limit) :]
    return Checkpoint(model_id, merged[0].first_id if merged else after + 1, last_id, tuple(merged))


def plan_rewrite(segment: Segment) -> Checkpoint:
    return Checkpoint(segment.model_id, segment.first_id, segment.last_id, (segment,))


def live_count(db: sqlite3.Connection, segment: Segment) -> int:
    query = "SELECT count(*) FROM vectors WHERE model_id = ? AND id BETWEEN ? AND ?"
    return int(db.execute(query, (segment.model_id, segment.first_id, segment.last_id)).fetchone()[0])


def write(folder: Path, db: sqlite3.Connection, plan: Checkpoint) -> Segment | None:
    """Writes the range from SQLite, so that a damaged segment cannot spread. None if it is empty."""
    import faiss
    import numpy as np

    (dimensions,) = db.execute("SELECT dimensions FROM models WHERE id = ?", (plan.model_id,)).fetchone()
    flat = faiss.IndexScalarQuantizer(dimensions, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
    index = faiss.IndexIDMap(flat)
    rows = db.execute(
        "SELECT id, vector FROM vectors WHERE +model_id = ? AND id BETWEEN ? AND ? ORDER BY id", plan[:3]
    )
    while chunk := rows.fetchmany(1024):
        ids, vectors = zip(*chunk, strict=True)
        codes = np.frombuffer(b"".join(vectors), np.uint8).reshape(len(ids), -1)
        index.add_sa_codes(codes, np.array(ids, np.int64))
    if not index.ntotal:
        return None
    # Vectors only ever leave a range, so a name always means the same bytes.
    name = f"{plan.model_id}-{plan.first_id}-{plan.last_id}-{index.ntotal}{_SUFFIX}"
    path = path_of(folder, name)
    path.parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
    checksum = blake3()
    with atomic_write(path) as file:

        def consume(data: bytes) -> int:
            checksum.update(data)
            return file.write(data)

        faiss.write_index(index, faiss.PyCallbackIOWriter(consume))  # FAISS's own writer hides short writes.
    return Segment(name, *plan[:3], index.ntotal, path.stat().st_size, checksum.hexdigest())


def record(db: sqlite3.Connection, plan: Checkpoint, written: Segment | None) -> None:
    db.executemany("DELETE FROM segments WHERE name = ?", [(old.name,) for old in plan.replaces])
    if written:
        db.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?)", written)


def damage(folder: Path, segment: Segment) -> str | None:
    """What is wrong with the file, if anything."""
    try:
        with path_of(folder, segment.name).open("rb", buffering=0) as file:
            checksum = hashed(file)
            if (size := file.tell()) != segment.size:
                return f"has {size:,} bytes instead of {segment.size:,}"
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        if limits.shortage(error):
            raise
        return f"cannot be read ({error.strerror})"
    return None if checksum.hexdigest() == segment.checksum else "does not match its checksum"


def remove_strays(folder: Path, db: sqlite3.Connection) -> None:
    """Deletes files that have no row. Only the lock's holder may, while no checkpoint is being written."""
    wanted = {segment.name for segment in listed(db)}
    for pattern in (f"[0-9]*-*-*-*{_SUFFIX}", f".*{_SUFFIX}.*{TEMPORARY_SUFFIX}"):
        for path in (folder / "segments").glob(pattern):
            if path.name not in wanted:
                with contextlib.suppress(OSError):  # Windows keeps a file that a search has mapped.
                    path.unlink()
