"""A run of vectors that can name its best matches: a segment, or rows read from SQLite."""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from indexer.store.faiss_layout import segment_header
from indexer.store.models import StoredModel

Ids = NDArray[np.int64]
Floats = NDArray[np.float32]
Mask = NDArray[np.uint8]  # A bit for each vector id, lowest first. It may end early.

_ROWS_IN_CACHE = 256
_ROWS_FETCHED = 4096


class Matches(NamedTuple):
    ids: Ids
    scores: Floats


def mask_of(ids: Ids, highest: int) -> Mask:
    chosen = np.zeros(highest + 1, bool)
    chosen[ids] = True
    return np.packbits(chosen, bitorder="little")


class ArrayBlock(NamedTuple):
    ids: Ids
    vectors: NDArray[np.float16]

    def best(self, query: Floats, count: int, mask: Mask | None) -> Matches:
        """The `count` best, and perhaps more, in any order."""
        ids, vectors = self
        if mask is not None:
            rows = np.flatnonzero(mask.take(ids >> 3, mode="clip") >> (ids & 7) & 1)
            ids, vectors = ids[rows], vectors[rows]
        scores = _products(vectors, query)
        if len(ids) <= count:
            return Matches(np.array(ids), scores)
        rows = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        return Matches(ids[rows], scores[rows])


class FaissBlock:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        import faiss

        name = str(path)
        if not name.isascii() and os.path.exists(alias := f"/dev/fd/{file.fileno()}"):
            name = alias  # FAISS takes only UTF-8 names.
        self._index = faiss.read_index(name, faiss.IO_FLAG_MMAP_IFC)

    def best(self, query: Floats, count: int, mask: Mask | None) -> Matches:
        import faiss

        faiss.omp_set_num_threads(1)  # For this thread only. One query gives the others nothing to do.
        selector = None if mask is None else faiss.IDSelectorBitmap(mask)
        options = None if selector is None else faiss.SearchParameters(sel=selector)
        [scores], [ids] = self._index.search(query[None], min(count, self._index.ntotal), params=options)
        return Matches(ids[ids >= 0], scores[ids >= 0])


def require_sound(file: BinaryIO, dimensions: int, count: int) -> None:
    """Raises ValueError unless all but the vectors and their ids is as it was written."""
    header = segment_header(dimensions, count)
    start = file.read(len(header))
    end_of_rows = file.seek(len(header) + 2 * dimensions * count)
    counted = int.from_bytes(file.read(8), "little")
    if (start, counted, file.seek(0, os.SEEK_END)) != (header, count, end_of_rows + 8 + 8 * count):
        raise ValueError("not a whole segment")


def mapped(file: BinaryIO, dimensions: int, count: int) -> ArrayBlock:
    """A sound segment, without FAISS."""
    data = np.asarray(np.memmap(file, np.uint8, "r"))
    rows = data[len(segment_header(dimensions, count)) : -8 - 8 * count]
    return ArrayBlock(data[-8 * count :].view("<i8"), rows.view("<f2").reshape(count, dimensions))


def from_database(
    db: sqlite3.Connection, model: StoredModel, first_id: int, last_id: int
) -> Iterator[ArrayBlock]:
    rows = db.execute(
        "SELECT id, vector FROM vectors WHERE model_id = ? AND id BETWEEN ? AND ?",
        (model.id, first_id, last_id),
    )
    while chunk := rows.fetchmany(_ROWS_FETCHED):
        ids, vectors = zip(*chunk, strict=True)
        yield ArrayBlock(np.array(ids), np.frombuffer(b"".join(vectors), "<f2").reshape(len(ids), -1))


def _products(vectors: NDArray[np.float16], query: Floats) -> Floats:
    """`vectors @ query`, at five times the speed of numpy's own conversion from fp16.

    The bits of an fp16, moved to their places in an fp32, give exactly its value times 2 ** -112.
    """
    scores = np.empty(len(vectors), np.float32)
    scaled = query * np.float32(2.0**112)
    for start in range(0, len(vectors), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        bits = vectors[rows].view("<i2").astype(np.int32)
        bits <<= 13
        bits &= ~0x7000_0000
        np.dot(bits.view(np.float32), scaled, out=scores[rows])
    return scores
