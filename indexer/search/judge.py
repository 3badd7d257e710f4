"""Applies the rule for matches to an index."""

import functools
import sqlite3
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from indexer.search import matches
from indexer.store import lookup
from indexer.store.models import StoredModel
from indexer.store.vector_search import Floats

LEADERS = 50  # Of a search's best hits, which set its bar. It is then the same for every page.
_SAMPLE = 256

Verdicts = Callable[[Sequence[int]], dict[int, bool]]  # For contents.


class Judge:
    """For the queries of one snapshot."""

    def __init__(self, db: sqlite3.Connection, model: StoredModel, everyday: Floats) -> None:
        self._db, self._model, self._everyday = db, model, everyday

    def verdicts(self, query: Floats, ranked: Sequence[int]) -> Verdicts:
        """`ranked` starts with the search's `LEADERS`. The sample stands in for what its filters hide."""
        contents, photos, size = self._library
        typical = photos.standings(query)
        leading = self._standings(query, ranked[:LEADERS])
        best = _highest(zip(contents, typical.tolist(), strict=True)) | leading
        bar = matches.bar(list(best.values()), typical, size)

        def judge(contents: Sequence[int]) -> dict[int, bool]:
            standings = leading | self._standings(query, [one for one in contents if one not in leading])
            return {content: standings[content] >= bar for content in contents}

        return judge

    @functools.cached_property
    def _library(self) -> tuple[Sequence[int], matches.Photos, int]:
        rows = lookup.spread_vectors(self._db, self._model, _SAMPLE)
        photos = self._photos(b"".join(vector for _, vector in rows))
        return [content for content, _ in rows], photos, lookup.estimated_vector_count(self._db, self._model)

    def _standings(self, query: Floats, contents: Sequence[int]) -> dict[int, float]:
        return _highest(
            pair
            for ids, vectors in lookup.moments_of(self._db, self._model.id, contents)
            for pair in zip(ids, self._photos(vectors).standings(query).tolist(), strict=True)
        )

    def _photos(self, stored: bytes) -> matches.Photos:
        vectors = np.frombuffer(stored, "<f2").reshape(-1, self._model.dimensions).astype(np.float32)
        return matches.Photos(vectors, self._everyday)


def _highest(standings: Iterable[tuple[int, float]]) -> dict[int, float]:
    """A video stands as high as its best moment."""
    highest: dict[int, float] = {}
    for content, standing in standings:
        highest[content] = max(standing, highest.get(content, standing))
    return highest
