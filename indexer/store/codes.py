"""What a segment holds: a short code for each vector, from which FAISS estimates its score.

Each segment is trained on its own vectors, and carries its own codebook. So there is none to share or to
outgrow: a merge trains again, and a library that drifts from scans to photos gets codes that suit each part.
"""

import sqlite3
from collections.abc import Callable
from typing import Any, BinaryIO

import faiss
import numpy as np

from indexer.store import vector_search
from indexer.store.vector_search import Floats, Ids, Mask, Scored, widened

LEAST_TRAINED = 8192  # In a smaller segment, a codebook would take more room than it saves.
_SAMPLE, _SAMPLE_FOR_CODES = 8192, 2048
_ROUNDS = 8  # Of k-means.
_DIMENSIONS_A_PART = 3  # The weakest quarter of the directions adds nothing at this length of code.
_READ_BYTES = 1 << 18  # Few enough that malloc uses the same memory again.


def of_range(db: sqlite3.Connection, model_id: int, first_id: int, last_id: int, code_bytes: int) -> Any:
    """A FAISS index of these vectors under their ids, or None if there are none."""
    query = "SELECT id FROM vectors WHERE model_id = ? AND id BETWEEN ? AND ?"
    ids = np.fromiter((one for (one,) in db.execute(query, (model_id, first_id, last_id))), np.int64)
    trained = _trained(db, ids, code_bytes)
    if trained is None:
        return None
    index = faiss.IndexIDMap(trained)
    for page in vector_search.in_range(db, model_id, first_id, last_id):
        index.add_with_ids(widened(page.vectors), page.ids)
    return index if index.ntotal else None


def _trained(db: sqlite3.Connection, ids: Ids, code_bytes: int) -> Any:
    chosen = np.random.default_rng(0).permutation(ids)[:_SAMPLE]
    if not (sample := [page.vectors for page in vector_search.with_ids(db, chosen)]):
        return None
    dimensions, parts = sample[0].shape[1], 2 * code_bytes
    if len(ids) < LEAST_TRAINED or dimensions < parts * _DIMENSIONS_A_PART:
        index = faiss.IndexScalarQuantizer(
            dimensions, faiss.ScalarQuantizer.QT_4bit, faiss.METRIC_INNER_PRODUCT
        )
        index.train(widened(np.array([end(page, axis=0) for page in sample for end in (np.min, np.max)])))
        return index
    directions = _directions(sum(rows.T @ rows for rows in map(widened, sample)), parts)
    rotation = faiss.LinearTransform(dimensions, len(directions), False)
    faiss.copy_array_to_vector(directions.ravel(), rotation.A)
    rotation.is_trained = True
    product = faiss.IndexPQFastScan(len(directions), parts, 4, faiss.METRIC_INNER_PRODUCT)
    product.pq.cp.niter = _ROUNDS
    product.train(
        np.vstack([widened(page[:: _SAMPLE // _SAMPLE_FOR_CODES]) for page in sample]) @ directions.T
    )
    return faiss.IndexPreTransform(rotation, product)


def _directions(moments: Any, parts: int) -> Floats:
    """The strongest, dealt out so that each part of a code has one strong direction and some weak ones.

    For text queries, the estimates' correlation with the true scores is then 0.96, and without it 0.91.
    The vectors are not centred, so that the estimates of all segments are on one scale.
    """
    strongest = np.linalg.eigh(moments).eigenvectors.T[::-1]
    # Alone in its part, the very strongest would have its rare, large values cut off, and those make hits.
    mixing = np.linalg.qr(np.random.default_rng(0).standard_normal((parts // 2, parts // 2))).Q
    strongest[: len(mixing)] = mixing @ strongest[: len(mixing)]
    dealt = np.arange(parts * _DIMENSIONS_A_PART).reshape(-1, parts)
    dealt[1:] = dealt[1:, ::-1]
    return np.ascontiguousarray(strongest[dealt.T.ravel()], np.float32)


def write(index: Any, consume: Callable[[bytes], int]) -> None:
    faiss.write_index(index, faiss.PyCallbackIOWriter(consume))  # Given a name, FAISS hides short writes.


def read(file: BinaryIO) -> Any:
    return faiss.read_index(faiss.PyCallbackIOReader(file.read, _READ_BYTES))


def scan(index: Any, query: Floats, count: int, mask: Mask | None) -> Scored:
    """The best estimates, in order."""
    options = None if mask is None else faiss.SearchParameters(sel=faiss.IDSelectorBitmap(mask))
    [estimates], [ids] = index.search(query[None], count, params=options)
    return Scored(ids[ids >= 0], estimates[ids >= 0])
