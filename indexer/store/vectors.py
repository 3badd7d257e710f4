"""Contents and their vectors. A vector belongs to content, so a copy, move or rename reuses it."""

import itertools
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from indexer.store import bulk

ORPHAN_SECONDS = 30 * 24 * 3600
DISTRUSTED = 0  # In place of the decoders' version, on a vector that a repair wants made again.


class Content(Protocol):
    """What a decoder has learned of a file's bytes."""

    @property
    def digest(self) -> bytes: ...
    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    @property
    def taken(self) -> str | None: ...
    @property
    def sketch(self) -> bytes: ...
    @property
    def duration_ms(self) -> int | None: ...
    @property
    def moments(self) -> Sequence[int]: ...
    @property
    def sharpness(self) -> float | None: ...
    @property
    def turn(self) -> int | None: ...


class Wanted(NamedTuple):
    """The vectors that a build makes. A content that has one is known."""

    model_id: int
    full_quality: bool

    @property
    def condition(self) -> str:
        """Only full quality needs more than the indexes."""
        return f"model_id = {self.model_id:d}" + " AND full_quality" * self.full_quality


def known(db: sqlite3.Connection, digests: Iterable[bytes], wanted: Wanted) -> dict[bytes, int]:
    """The id of each of these contents that is known."""
    # CROSS JOIN: left to itself, SQLite would read all of the model's vectors.
    query = f"""SELECT digest, content_id FROM contents CROSS JOIN vectors ON content_id = contents.id
                WHERE digest IN ({{rows}}) AND {wanted.condition} AND decoder_version != {DISTRUSTED}"""
    return dict(bulk.for_keys(db, query, digests))


def known_digests(db: sqlite3.Connection, wanted: Wanted) -> Iterator[bytes]:
    """All of them, and any that are distrusted, one after another, in runs."""
    rows = db.execute(
        f"""SELECT digest FROM vectors INDEXED BY vectors_by_model
            CROSS JOIN contents ON contents.id = content_id WHERE {wanted.condition}"""
    )
    while run := rows.fetchmany(1 << 14):
        yield b"".join(digest for (digest,) in run)


def store(
    db: sqlite3.Connection, results: Sequence[tuple[Content, bytes]], wanted: Wanted, decoder_version: int
) -> tuple[dict[bytes, int], int]:
    """Gives each content its vectors, unless it is known. Returns their ids, and how many were not.

    A replaced vector's id is not reused, so it is dead in its segment.
    """
    new = {content.digest: (content, vector) for content, vector in results}
    ids = dict(bulk.for_keys(db, "SELECT digest, id FROM contents WHERE digest IN ({rows})", new))
    for digest in known(db, ids, wanted):
        del new[digest]
    (highest,) = db.execute("SELECT coalesce(max(id), 0) FROM contents").fetchone()
    ids.update(zip([digest for digest in new if digest not in ids], itertools.count(highest + 1)))
    bulk.execute(
        db,
        """INSERT INTO contents (id, digest, width, height, taken, duration_ms, sharpness, turn) VALUES {rows}
           ON CONFLICT (id) DO UPDATE SET width = excluded.width, height = excluded.height,
               taken = excluded.taken, sharpness = excluded.sharpness, turn = excluded.turn""",
        [
            (ids[digest], digest, of.width, of.height, of.taken, of.duration_ms, of.sharpness, of.turn)
            for digest, (of, _) in new.items()
        ],
    )
    same = (wanted.model_id, decoder_version, int(wanted.full_quality))
    rows: list[tuple[int | bytes, ...]] = []
    for digest, (content, vector) in new.items():
        if content.duration_ms is None:
            rows.append((ids[digest], 0, content.sketch, vector, *same))
            continue
        # Its earlier moments may have been at other times.
        db.execute(
            "DELETE FROM vectors WHERE content_id = ? AND model_id = ?", (ids[digest], wanted.model_id)
        )
        parts = (_parts(whole, len(content.moments)) for whole in (content.sketch, vector))
        rows += [(ids[digest], *moment, *same) for moment in zip(content.moments, *parts, strict=True)]
    bulk.execute(
        db,
        """INSERT OR REPLACE INTO vectors
           (content_id, moment_ms, sketch, vector, model_id, decoder_version, full_quality) VALUES {rows}""",
        rows,
    )
    return ids, len(new)


def _parts(whole: bytes, count: int) -> list[bytes]:
    size = len(whole) // count
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def attach(db: sqlite3.Connection, files: Sequence[tuple[int, int | None, *tuple[int, ...]]]) -> None:
    """Takes each file's id, its content's, and its stamp when it was hashed, which may be after the scan.

    An unchanged file keeps the scan's inode: on SMB and FUSE, a cluster's nodes each see their own.
    """
    db.executemany(
        """UPDATE files SET content_id = ?2, size = ?3, mtime_ns = ?4, ctime_ns = ?5,
               inode = CASE WHEN (size, mtime_ns, ctime_ns) = (?3, ?4, ?5) THEN inode ELSE ?6 END
           WHERE id = ?1""",
        files,
    )


def purge_orphans(db: sqlite3.Connection, *, at_once: bool) -> None:
    """Contents without a file are otherwise kept for 30 days, in case it turns up elsewhere."""
    before = (1 << 62) if at_once else int(time.time()) - ORPHAN_SECONDS
    db.execute("DELETE FROM contents WHERE orphaned_at < ?", (before,))


def give_back_space(db: sqlite3.Connection) -> None:
    db.executescript("PRAGMA incremental_vacuum")
