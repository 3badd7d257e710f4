"""Segments: immutable FAISS files, each with the codes of one range of a model's vectors."""

import contextlib
import sqlite3
from collections.abc import Sequence
from itertools import dropwhile
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from blake3 import blake3
from xxhash import xxh3_128

from indexer.disk.files import PRIVATE_FOLDER, TEMPORARY_SUFFIX, atomic_write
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
    holds_codes: bool  # Those of releases up to 0.2.0 hold whole vectors, until a writer replaces them.

    @property
    def range(self) -> tuple[int, int, int]:
        return self.model_id, self.first_id, self.last_id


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
        """SELECT name, model_id, first_id, last_id, count, size, checksum, holds_codes FROM segments
           WHERE model_id = coalesce(?, model_id) ORDER BY first_id""",
        (model_id,),
    )
    return [Segment(*row) for row in rows]


def code_bytes(dimensions: int) -> int:
    """One bit a dimension."""
    return min(max(dimensions // 8, 1), 128)


def capacity(dimensions: int) -> int:
    return min(SEGMENT_BYTES // code_bytes(dimensions), 1 << 18)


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


def plan_upgrade(db: sqlite3.Connection, model_id: int, dimensions: int) -> Checkpoint | None:
    """One segment of codes for the first run of those that hold whole vectors, if any is left."""
    run: list[Segment] = []
    room = capacity(dimensions)
    for segment in dropwhile(attrgetter("holds_codes"), listed(db, model_id)):
        if run and (segment.holds_codes or segment.vector_count > room):
            break
        run.append(segment)
        room -= segment.vector_count
    return Checkpoint(model_id, run[0].first_id, run[-1].last_id, tuple(run)) if run else None


def live_count(db: sqlite3.Connection, segment: Segment) -> int:
    query = "SELECT count(*) FROM vectors WHERE model_id = ? AND id BETWEEN ? AND ?"
    return int(db.execute(query, (segment.model_id, segment.first_id, segment.last_id)).fetchone()[0])


def write(folder: Path, db: sqlite3.Connection, plan: Checkpoint) -> Segment | None:
    """Writes the range from SQLite, so that a damaged segment cannot spread. None if it is empty."""
    from indexer.store import codes

    (dimensions,) = db.execute("SELECT dimensions FROM models WHERE id = ?", (plan.model_id,)).fetchone()
    if (index := codes.of_range(db, *plan[:3], code_bytes(dimensions))) is None:
        return None
    # Vectors only ever leave a range, so a name always means the same vectors.
    name = f"{plan.model_id}-{plan.first_id}-{plan.last_id}-{index.ntotal}-codes{_SUFFIX}"
    path = path_of(folder, name)
    path.parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
    checksum = xxh3_128()
    with atomic_write(path) as file:

        def consume(data: bytes) -> int:
            checksum.update(data)
            return file.write(data)

        codes.write(index, consume)
    return Segment(name, *plan[:3], index.ntotal, path.stat().st_size, checksum.hexdigest(), True)


def read(folder: Path, segment: Segment, *, is_sound: bool = False) -> Any:
    """Its FAISS index. Raises ValueError if it is damaged, which FAISS itself would not notice."""
    from indexer.store import codes

    with path_of(folder, segment.name).open("rb", buffering=0) as file:
        if not is_sound and (problem := _damage_in(file, segment)):
            raise ValueError(problem)
        file.seek(0)
        return codes.read(file)


def record(db: sqlite3.Connection, plan: Checkpoint, written: Segment | None) -> None:
    db.executemany("DELETE FROM segments WHERE name = ?", [(old.name,) for old in plan.replaces])
    if written:
        db.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?)", written)


def damage(folder: Path, segment: Segment) -> str | None:
    """What is wrong with the file, if anything."""
    try:
        with path_of(folder, segment.name).open("rb", buffering=0) as file:
            return _damage_in(file, segment)
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        if limits.shortage(error):
            raise
        return f"cannot be read ({error.strerror})"


def _damage_in(file: BinaryIO, segment: Segment) -> str | None:
    # Each cold search hashes every segment, so it must be quick. Earlier releases wrote the longer BLAKE3.
    checksum = xxh3_128() if len(segment.checksum) == 2 * xxh3_128().digest_size else blake3()
    while chunk := file.read(1 << 18):
        checksum.update(chunk)
    if (size := file.tell()) != segment.size:
        return f"has {size:,} bytes instead of {segment.size:,}"
    return None if checksum.hexdigest() == segment.checksum else "does not match its checksum"


def remove_strays(folder: Path, db: sqlite3.Connection) -> None:
    """Deletes files that have no row. Only the lock's holder may, while no checkpoint is being written."""
    wanted = {segment.name for segment in listed(db)}
    for pattern in (f"[0-9]*-*-*-*{_SUFFIX}", f".*{_SUFFIX}.*{TEMPORARY_SUFFIX}"):
        for path in (folder / "segments").glob(pattern):
            if path.name not in wanted:
                with contextlib.suppress(OSError):  # Windows keeps a file that a search has mapped.
                    path.unlink()
