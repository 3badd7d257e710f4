"""The best vectors of a model's segments and its tail, exactly. It knows nothing of files: `ranking` does."""

import contextlib
import sqlite3
import sys
import threading
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from indexer.store import lookup, segments, vector_search
from indexer.store.models import StoredModel
from indexer.store.segments import Segment
from indexer.store.vector_search import FaissScorer, Floats, Ids, Scored
from indexer.workers import limits
from indexer.workers.platform import usable_cores

if TYPE_CHECKING:
    from concurrent.futures import Executor

# Below this many bytes of segments, numpy has finished before FAISS would have loaded.
FAISS_FROM_BYTES = 64 << 20
MOST_THREADS = 8


def threads(name: str) -> "Executor":
    from indexer.workers.threads import Threads  # A search of a small index cannot afford it.

    return Threads(min(usable_cores(), MOST_THREADS), name)


class Ranking(NamedTuple):
    """The best vectors in order. Some may have no file any more."""

    ids: Ids
    scores: Floats
    is_complete: bool  # There are no others.
    unreadable: list[Segment]


class Scorer:
    """Safe to share between threads."""

    def __init__(self, folder: Path, *, faiss_from_bytes: int = FAISS_FROM_BYTES) -> None:
        self._folder = folder
        # On macOS, FAISS and torch abort a process that uses both, and the caller may load torch at any time.
        self._faiss_from_bytes = sys.maxsize if sys.platform == "darwin" else faiss_from_bytes
        self._idle: list[FaissScorer] = []
        self._threads: Executor | None = None
        self._lock = threading.Lock()

    def preload(self, listed: list[Segment], dimensions: int) -> None:
        """Starts to load what a search of these segments needs, while the caller encodes its query."""
        if pool := self._faiss_threads(listed):
            pool.submit(self._load_faiss, dimensions)

    def rank(
        self, db: sqlite3.Connection, model: StoredModel, query: Floats, count: int, among: Ids | None = None
    ) -> Ranking:
        """The `count` best of all vectors, or of those in `among`."""
        listed = segments.listed(db, model.id)
        highest = lookup.highest_vector_id(db, model)
        in_segments = listed[-1].last_id if listed else 0
        mask = None if among is None else vector_search.mask_of(among, max(highest, in_segments))
        pool = self._faiss_threads(listed)
        found: dict[Segment, list[Scored]] = {}
        unreadable, from_rows = set(), set()

        def search_file(segment: Segment, depth: int) -> Scored | None:
            size = segment.vector_count
            try:
                with segments.path_of(self._folder, segment.name).open("rb") as file:
                    vector_search.require_sound(file, model.dimensions, size)
                    if pool:
                        with self._faiss(model.dimensions) as scorer:
                            return scorer.best(file, size, query, depth, mask)
                    return vector_search.mapped(file, model.dimensions, size).best(query, depth, mask)
            except (OSError, ValueError) as error:
                if not limits.shortage(error):  # The rows need no file and no mapping, so they may still do.
                    unreadable.add(segment)
                return None

        def search_rows(first_id: int, last_id: int) -> list[Scored]:
            rows = vector_search.from_database(db, model, first_id, last_id)
            return [vectors.best(query, count, mask) for vectors in rows]

        def search(chosen: list[Segment], depth: int) -> None:
            answers = (pool.map if pool else map)(search_file, chosen, repeat(depth))
            for segment, matches in zip(chosen, answers, strict=True):
                if matches is None:
                    from_rows.add(segment)
                found[segment] = [matches] if matches else search_rows(segment.first_id, segment.last_id)

        # Each segment gives twice its even share. One whose worst still makes the list is asked for more.
        share = min(count, 2 * count // max(len(listed), 1) + 1)
        search(listed, share)
        tail = search_rows(in_segments + 1, highest)
        best = _merge(chain(tail, *found.values()), count)
        cut = best.scores[-1] if len(best.ids) == count else -np.inf
        crowded = [
            segment
            for segment in (found.keys() - from_rows if share < count else ())
            if len(scores := found[segment][0].scores) >= share and scores.min() >= cut
        ]
        if crowded:
            search(crowded, count)
            best = _merge(chain(tail, *found.values()), count)
        return Ranking(*best, len(best.ids) < count, list(unreadable))

    def _faiss_threads(self, listed: list[Segment]) -> "Executor | None":
        if sum(segment.size for segment in listed) < self._faiss_from_bytes:
            return None
        with self._lock:
            self._threads = self._threads or threads("search")
            return self._threads

    def _load_faiss(self, dimensions: int) -> None:
        with self._faiss(dimensions):
            pass

    @contextlib.contextmanager
    def _faiss(self, dimensions: int) -> Iterator[FaissScorer]:
        with self._lock:
            scorer = self._idle.pop() if self._idle else None
        if scorer is None or scorer.dimensions != dimensions:
            scorer = FaissScorer(dimensions)
        yield scorer
        self._idle.append(scorer)


def _merge(parts: Iterable[Scored], count: int) -> Scored:
    nothing = Scored(np.empty(0, np.int64), np.empty(0, np.float32))
    ids, scores = map(np.concatenate, zip(nothing, *parts, strict=True))
    order = np.lexsort((ids, -scores))[:count]
    return Scored(ids[order], scores[order])
