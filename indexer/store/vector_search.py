"""Scores the vectors of one segment, or of rows read from SQLite, against a query.

It also knows the bytes around the vectors in FAISS's files, since FAISS can only write an index that is
whole in memory, and trusts every header that it reads.
"""

import os
import sqlite3
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from indexer.store.models import StoredModel

Ids = NDArray[np.int64]
Floats = NDArray[np.float32]
Mask = NDArray[np.uint8]  # A bit for each vector id, lowest first.

_ROWS_IN_CACHE = 256
_ROWS_FETCHED = 4096
_STRETCH_BYTES = 4 << 20  # It stays in the processor's cache between the read and the scan.
_SPARSE = 16  # With fewer than one row in this many wanted, picking them out beats reading all.
_SHRUNK_BY = np.float32(2.0**112)
_FP16 = 4  # FAISS's number for this kind of quantizer.


class Scored(NamedTuple):
    ids: Ids
    scores: Floats


def mean_of(moments: bytes, dimensions: int) -> Floats:
    """The vector that stands for a whole video. A photo's own comes back as it is."""
    rows = np.frombuffer(moments, "<f2").reshape(-1, dimensions).astype(np.float32)
    total = rows.sum(axis=0)
    return np.asarray(total if len(rows) == 1 else total / np.linalg.norm(total), np.float32)


def mask_of(ids: Ids, highest: int) -> Mask:
    chosen = np.zeros(highest + 1, bool)
    chosen[ids] = True
    return np.packbits(chosen, bitorder="little")


class VectorArray(NamedTuple):
    ids: Ids
    vectors: NDArray[np.float16]

    def best(self, query: Floats, count: int, mask: Mask | None) -> Scored:
        """The `count` best, and perhaps more, in any order."""
        ids, vectors = self
        if mask is not None:
            rows = np.flatnonzero(_chosen(ids, mask))
            ids, vectors = ids[rows], vectors[rows]
        return _top(np.array(ids), _products(vectors, query), count)


class FaissScorer:
    """Passes a segment through one small FAISS index, a stretch at a time. For one thread at a time.

    Copying from the page cache costs less than mapping a gigabyte, and nothing is left to unmap at the exit.
    """

    def __init__(self, dimensions: int, stretch_bytes: int = _STRETCH_BYTES) -> None:
        import faiss

        faiss.omp_set_num_threads(1)
        self.dimensions = dimensions
        shape = max(1, stretch_bytes // (2 * dimensions)), 2 * dimensions
        kind = faiss.ScalarQuantizer.QT_fp16
        self._index = faiss.IndexScalarQuantizer(dimensions, kind, faiss.METRIC_INNER_PRODUCT)
        self._index.add_sa_codes(np.zeros(shape, np.uint8))
        self._rows = faiss.rev_swig_ptr(self._index.codes.data(), shape[0] * shape[1]).reshape(shape)

    def best(self, file: BinaryIO, size: int, query: Floats, count: int, mask: Mask | None) -> Scored:
        """As `VectorArray.best`, for a sound segment of `size` vectors."""
        import faiss

        faiss.omp_set_num_threads(1)  # For this thread only. One query gives the others nothing to do.
        ids = np.empty(size, "<i8")
        file.seek(-ids.nbytes, os.SEEK_END)
        _fill(file, ids)
        chosen = None if mask is None else _chosen(ids, mask)
        if chosen is not None and np.count_nonzero(chosen) * _SPARSE < size:
            return mapped(file, self.dimensions, size).best(query, count, mask)
        file.seek(len(segment_header(self.dimensions, size)))
        found = []
        for start in range(0, size, len(self._rows)):
            self._index.ntotal = length = min(len(self._rows), size - start)
            _fill(file, self._rows[:length])
            options = None
            if chosen is not None:
                bits = np.packbits(chosen[start : start + length], bitorder="little")
                options = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
            [scores], [rows] = self._index.search(query[None], min(count, length), params=options)
            found.append(Scored(ids[start + rows[rows >= 0]], scores[rows >= 0]))
        ids, scores = map(np.concatenate, zip(*found, strict=True))
        return _top(ids, scores, count)


def require_sound(file: BinaryIO, dimensions: int, count: int) -> None:
    """Raises ValueError unless all but the vectors and their ids is as it was written."""
    header = segment_header(dimensions, count)
    start = file.read(len(header))
    end_of_rows = file.seek(len(header) + 2 * dimensions * count)
    counted = int.from_bytes(file.read(8), "little")
    if (start, counted, file.seek(0, os.SEEK_END)) != (header, count, end_of_rows + 8 + 8 * count):
        raise ValueError("not a whole segment")


def mapped(file: BinaryIO, dimensions: int, count: int) -> VectorArray:
    """A sound segment, without FAISS."""
    data = np.asarray(np.memmap(file, np.uint8, "r"))
    rows = data[len(segment_header(dimensions, count)) : -8 - 8 * count]
    return VectorArray(data[-8 * count :].view("<i8"), rows.view("<f2").reshape(count, dimensions))


def from_database(
    db: sqlite3.Connection, model: StoredModel, first_id: int, last_id: int
) -> Iterator[VectorArray]:
    rows = db.execute(
        "SELECT id, vector FROM vectors WHERE model_id = ? AND id BETWEEN ? AND ?",
        (model.id, first_id, last_id),
    )
    while fetched := rows.fetchmany(_ROWS_FETCHED):
        ids, vectors = zip(*fetched, strict=True)
        yield VectorArray(np.array(ids), np.frombuffer(b"".join(vectors), "<f2").reshape(len(ids), -1))


def _fill(file: BinaryIO, array: NDArray[Any]) -> None:
    if file.readinto(array) != array.nbytes:  # type: ignore[attr-defined]
        raise ValueError("not a whole segment")


def _chosen(ids: Ids, mask: Mask) -> NDArray[np.bool_]:
    return np.asarray(mask.take(ids >> 3, mode="clip") >> (ids & 7).astype(np.uint8) & 1, bool)


def _top(ids: Ids, scores: Floats, count: int) -> Scored:
    if len(ids) <= count:
        return Scored(ids, scores)
    rows = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return Scored(ids[rows], scores[rows])


def widened(vectors: NDArray[np.float16]) -> Floats:
    """To fp32, several times as fast as numpy converts."""
    return np.multiply(floats := _shrunk(vectors), _SHRUNK_BY, out=floats)


def _products(vectors: NDArray[np.float16], query: Floats) -> Floats:
    """`widened(vectors) @ query`."""
    scores, scaled = np.empty(len(vectors), np.float32), query * _SHRUNK_BY
    for start in range(0, len(vectors), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        np.dot(_shrunk(vectors[rows]), scaled, out=scores[rows])
    return scores


def _shrunk(vectors: NDArray[np.float16]) -> Floats:
    """The bits of an fp16, moved to their places in an fp32, give exactly its value ÷ `_SHRUNK_BY`."""
    bits = vectors.view("<i2").astype(np.int32)
    bits <<= 13
    bits &= ~0x7000_0000
    return bits.view(np.float32)


def _header(kind: bytes, dimensions: int, count: int) -> bytes:
    unused, is_trained, inner_product = 1 << 20, True, 0
    return struct.pack("<4siqqq?i", kind, dimensions, count, unused, unused, is_trained, inner_product)


def flat_header(dimensions: int, count: int) -> bytes:
    """Of an `IndexFlatIP`. The fp32 rows follow, and end the file."""
    return _header(b"IxFI", dimensions, count) + struct.pack("<Q", count * dimensions)


def segment_header(dimensions: int, count: int) -> bytes:
    """Of an `IndexIDMap` over fp16. The rows follow, then their count and their ids, all as int64."""
    quantizer = struct.pack("<iifQQQ", _FP16, 0, 0, dimensions, 2 * dimensions, 0)
    codes = struct.pack("<Q", 2 * dimensions * count)
    return _header(b"IxMp", dimensions, count) + _header(b"IxSQ", dimensions, count) + quantizer + codes
