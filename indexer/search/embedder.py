"""From a query's terms to one vector: texts and pictures are encoded, and indexed photos are looked up."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from indexer.disk.paths import native, stamp_of
from indexer.report.errors import ModelError, PathError, UsageError
from indexer.report.units import format_time
from indexer.search import scoring, spelling
from indexer.search.encoders import Encoders
from indexer.search.query import Term
from indexer.store import database, lookup, models, videos
from indexer.store.models import StoredModel
from indexer.store.vector_search import Floats, mean_of

if TYPE_CHECKING:
    from indexer.decode.client import Decoders

_CANCELLED = 0.01  # Of the weights' sum: what is left below this is rounding.

Known = Mapping[Term, Floats]


class ModelReplacedError(Exception):
    pass


class Embedder:
    """Safe to share between threads. It starts the encoders and decoders when they are first needed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._encoders: Encoders | None = None
        self._decoders: Decoders | None = None
        self._encoders_lock, self._decoders_lock = threading.Lock(), threading.Lock()

    @contextlib.contextmanager
    def snapshot(self, model: StoredModel) -> Iterator[sqlite3.Connection]:
        with database.snapshot(self._folder) as db:
            active = models.get(db, "active")
            if active is None or (active.id, active.fingerprint) != (model.id, model.fingerprint):
                raise ModelReplacedError
            yield db

    def vectors(self, model: StoredModel, queries: Sequence[Sequence[Term]]) -> Known:
        """Of each text and picture once: the texts in batches, and several pictures at a time."""
        terms = {_key(term): term for terms in queries for term in terms if term.kind != "vector"}
        texts = [key for key, term in terms.items() if term.kind == "text"]
        others = [key for key, term in terms.items() if term.kind != "text"]
        vectors = [*scoring.threads("pictures").map(partial(self._vector, model), map(terms.get, others))]
        if texts:
            vectors += list(self.encoders(model).texts([terms[key].value for key in texts]))
        return dict(zip(others + texts, vectors, strict=True))

    def combine(self, model: StoredModel, terms: Sequence[Term], known: Known) -> Floats:
        total = np.zeros(model.dimensions)
        for term in terms:
            is_known = term.kind != "vector" and _key(term) in known
            vector = known[_key(term)] if is_known else self._vector(model, term)
            total += term.weight * vector.astype(np.float64)
        length = np.linalg.norm(total)
        if not np.isfinite(length):
            raise ModelError(f"{model.name} gives no usable vector for this query. Try another.")
        if length <= _CANCELLED * sum(abs(term.weight) for term in terms):
            raise UsageError("The terms cancel each other out. Drop one, or change a weight, as in cat::2.")
        return np.asarray(total / length, np.float32)

    def _vector(self, model: StoredModel, term: Term) -> Floats:
        if term.kind == "text":
            return self.encoders(model).text(term.value)
        if term.kind == "vector":
            if len(term.value) != model.dimensions:
                raise UsageError(
                    f"The vector has {len(term.value):,} numbers, and those of {model.name} have "
                    f"{model.dimensions:,}. Give one from this index's embed or export."
                )
            return np.asarray(term.value, np.float32)
        from indexer.decode import has_video_name  # A search by words needs no format.

        file, file_id = term.value, term.value if term.kind == "id" else None
        if term.is_path and (not os.path.exists(native(file)) or has_video_name(os.fsencode(file))):
            with self.snapshot(model) as db:
                file_id = _offline_or_unchanged(db, file)
        digest = self.decoders().digest(file) if file_id is None else b""
        with self.snapshot(model) as db:
            if file_id is None:
                content = lookup.content_of_digest(db, digest)
            elif indexed := lookup.by_id(db, file_id):
                content, file = indexed.content_id, os.fsdecode(indexed.path)
            else:
                raise unknown_file(file_id)
            if content and (stored := _stored_vector(db, model, content, term.at_ms)) is not None:
                return stored
        if file_id is not None and term.at_ms is None:  # Only a frame between a video's moments is decoded.
            raise unknown_file(file_id)
        encoders = self.encoders(model)
        return encoders.picture(self.decoders().pixels(file, encoders.model.frame, term.at_ms))

    def encoders(self, model: StoredModel) -> Encoders:
        with self._encoders_lock:
            kept = self._encoders
            if kept is None or kept.model.fingerprint != model.fingerprint or not kept.model.folder.is_dir():
                self._encoders = kept = Encoders(model)
            return kept

    def decoders(self) -> "Decoders":
        from indexer.decode.client import Decoders
        from indexer.store import members

        with self._decoders_lock:
            self._decoders = self._decoders or Decoders(partial(members.located, self._folder))
            return self._decoders


def _offline_or_unchanged(db: sqlite3.Connection, path: str) -> int | None:
    """The indexed file's id, going by size and time: a video is too large to be hashed for a query."""
    if (found := spelling.indexed_file(db, path)) and (known := lookup.by_id(db, found[0])):
        with contextlib.suppress(OSError):
            if known.offline or stamp_of(os.stat(path))[:2] == (known.size, known.mtime_ns):
                return found[0]
    return None


def _stored_vector(
    db: sqlite3.Connection, model: StoredModel, content: int, at_ms: int | None
) -> Floats | None:
    if at_ms is not None and (duration_ms := videos.durations(db, [content]).get(content)) is not None:
        if 0 < duration_ms < at_ms:
            length = format_time(duration_ms / 1000)
            raise UsageError(
                f"The video ends at {length}, before {format_time(at_ms / 1000)}. Give an earlier time."
            )
        stored = videos.moment_from(db, model.id, content, at_ms)
    else:
        stored = b"".join(vector for _, vector in lookup.vectors_of(db, model.id, [content]))
    return mean_of(stored, model.dimensions) if stored else None


def _key(term: Term) -> Term:
    return term._replace(weight=1.0)


def unknown_file(file_id: int) -> PathError:
    return PathError(f"No indexed file has the id {file_id}. Search again for current ids.")
