"""A model's exact vectors, as pages of arrays read from SQLite."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from indexer.store import bulk

Ids = NDArray[np.int64]
Floats = NDArray[np.float32]
Mask = NDArray[np.uint8]  # A bit for each vector id, lowest first.

_PAGE_ROWS = 512
_SHRUNK_BY = np.float32(2.0**112)


class Page(NamedTuple):
    ids: Ids
    vectors: NDArray[np.float16]


class Scored(NamedTuple):
    ids: Ids
    scores: Floats


def in_range(db: sqlite3.Connection, model_id: int, first_id: int, last_id: int) -> Iterator[Page]:
    query = "SELECT id, vector FROM vectors WHERE +model_id = ? AND id BETWEEN ? AND ? ORDER BY id"
    return _pages(db.execute(query, (model_id, first_id, last_id)))


def with_ids(db: sqlite3.Connection, ids: Ids) -> Iterator[Page]:
    """Those that still exist, each once and in order."""
    query = "SELECT vectors.id, vector FROM json_each(?) CROSS JOIN vectors ON vectors.id = value"
    return _pages(bulk.select(db, query, sorted(set(ids.tolist()))))


def _pages(rows: sqlite3.Cursor) -> Iterator[Page]:
    while fetched := rows.fetchmany(_PAGE_ROWS):
        ids, vectors = zip(*fetched, strict=True)
        yield Page(np.array(ids, np.int64), np.frombuffer(b"".join(vectors), "<f2").reshape(len(ids), -1))


def widened(vectors: NDArray[np.float16]) -> Floats:
    """To fp32, several times as fast as numpy converts.

    The bits of an fp16, moved to their places in an fp32, give exactly its value ÷ `_SHRUNK_BY`.
    """
    bits = vectors.view("<i2").astype(np.int32)
    bits <<= 13
    bits &= ~0x7000_0000
    return np.multiply(floats := bits.view(np.float32), _SHRUNK_BY, out=floats)


def mean_of(moments: bytes, dimensions: int) -> Floats:
    """The vector that stands for a whole video. A photo's own comes back as it is."""
    rows = np.frombuffer(moments, "<f2").reshape(-1, dimensions).astype(np.float32)
    total = rows.sum(axis=0)
    return np.asarray(total if len(rows) == 1 else total / np.linalg.norm(total), np.float32)


def mask_of(ids: Ids) -> Mask:
    chosen = np.zeros(ids.max(initial=0) + 1, bool)
    chosen[ids] = True
    return np.packbits(chosen, bitorder="little")


def are_in(mask: Mask, ids: Ids) -> NDArray[np.bool_]:
    bits = mask.take(ids >> 3, mode="clip") >> (ids & 7).astype(np.uint8) & 1
    return np.asarray((bits == 1) & (ids >> 3 < len(mask)))


def best_of(parts: list[Scored], count: int | None = None) -> Scored:
    """In order. Of equals, the earliest comes first."""
    nothing = Scored(np.empty(0, np.int64), np.empty(0, np.float32))
    ids, scores = map(np.concatenate, zip(nothing, *parts, strict=True))
    order = np.lexsort((ids, -scores))[:count]
    return Scored(ids[order], scores[order])
