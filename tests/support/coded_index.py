"""An index with enough vectors for a codebook, and its right answers."""

import contextlib
import sqlite3

import numpy as np
from blake3 import blake3

from indexer.store import segments
from tests.support.synthetic_index import library

FOLDERS = 10


def drawn(random, count, dimensions=64, *, decay=1.0):
    """Around a shared direction, with a few strong directions and many weak ones, as a model's are."""
    fixed = np.random.default_rng(0)
    axes = np.linalg.qr(fixed.standard_normal((dimensions, dimensions))).Q
    rows = random.standard_normal((count, dimensions)) * np.arange(1, dimensions + 1) ** (-decay / 2) @ axes
    rows += np.linalg.norm(rows, axis=1).mean() * axes[-1]
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype("<f2")


def write(folder, vectors, checkpoints=(), **model):
    """Photo n is /photos/D/n.jpg, where D is its last digit."""
    with library(folder, vectors.shape[1], **model) as index:
        for number, vector in enumerate(vectors, 1):
            index.file(f"/photos/{(number - 1) % FOLDERS}/{number - 1}.jpg", index.content(vector))
            if number in checkpoints:
                index.checkpoint()
    return folder


def numbers(hits):
    return [int(hit.path.stem) for hit in hits]


def true_best(vectors, query, count=10, among=None):
    among = np.arange(len(vectors)) if among is None else among
    return among[np.argsort(-(vectors[among].astype(np.float32) @ query), kind="stable")[:count]].tolist()


def stored_segments(folder):
    with contextlib.closing(sqlite3.connect(folder / "index.db")) as db:
        return segments.listed(db)


def with_whole_vectors(folder, rows_each):
    """Gives an index without segments those that release 0.2.0 wrote, as the migration leaves them."""
    import faiss

    (folder / "segments").mkdir(0o700, exist_ok=True)
    with contextlib.closing(sqlite3.connect(folder / "index.db")) as db, db:
        rows = db.execute("SELECT id, vector FROM vectors ORDER BY id").fetchall()
        for start in range(0, len(rows), rows_each):
            ids, vectors = zip(*rows[start : start + rows_each], strict=True)
            floats = np.frombuffer(b"".join(vectors), "<f2").reshape(len(ids), -1).astype(np.float32)
            index = faiss.index_factory(floats.shape[1], "IDMap,SQfp16", faiss.METRIC_INNER_PRODUCT)
            index.add_with_ids(floats, np.array(ids))
            data, name = faiss.serialize_index(index).tobytes(), f"1-{ids[0]}-{ids[-1]}-{len(ids)}.faiss"
            segments.path_of(folder, name).write_bytes(data)
            row = name, ids[0], ids[-1], len(ids), len(data), blake3(data).hexdigest()
            db.execute("INSERT INTO segments VALUES (?, 1, ?, ?, ?, ?, ?, 0)", row)
    return folder
