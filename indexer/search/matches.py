"""Whether a photo shows what was asked for, or is only the closest that there is.

A cosine has no scale of its own. But a photo's cosines with a few hundred everyday descriptions give it
one, since nearly all of those are wrong. A photo's *standing* for a query is how many deviations the query
scores above them. That needs no number for each model, only the descriptions' vectors, which are made once.
Run as a child, this module makes them.

The best standings in the library say whether the thing is there at all. If it is, the bar for a match lies
between the usual standing and the best: a model gives "a man" far less than "a skateboard", even where
both are plain to see. The numbers were chosen on the tuning half of `make bench-quality`.
"""

import contextlib
import functools
import math
import os
import re
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from indexer.disk import environment
from indexer.disk.files import atomic_write
from indexer.models import Model
from indexer.report.errors import IndexerError, PathError
from indexer.store import lookup
from indexer.store.models import StoredModel
from indexer.store.vector_search import Floats

MODULE = "indexer.search.matches"
NOTICE = "Preparing the model to tell which hits match. This is done once, and may take a minute."
_DESCRIPTIONS = Path(__file__).with_name("everyday.txt")
_PRESENT, _PRESENT_ALONE = 3.05, 4.2  # Standings: of the best few photos, and of a single one.
# In a library below that size chance gives less, so less is asked: so much for each factor of e.
_FULL_SIZE, _EASING = 500, 0.25
_HEAD_START = 0.15  # The share of the usual standing that says nothing about the library.
_HIGHEST_USUAL = 0.5  # Beyond it, most of the library shows the thing.
_SHARE_OF_THE_LEAD, _MARGIN = 0.5, 0.35
_PLURALS = {"man": "men", "woman": "women", "child": "children", "mouse": "mice", "cactus": "cacti"}
_PLURALS |= {"leaf": "leaves", "knife": "knives", "shelf": "shelves", "scarf": "scarves"}
LEADERS = 50  # Of a search's best hits, which set its bar. It is then the same for every page.
_SAMPLE = 256
_ROWS_AT_ONCE = 4096

AreMatches = Callable[[Sequence[int]], dict[int, bool]]  # For each of these contents.


class Photos:
    def __init__(self, vectors: Floats, everyday: Floats) -> None:
        scores = vectors @ everyday.T
        self._vectors, self._mean, self._deviation = vectors, scores.mean(axis=1), scores.std(axis=1)

    def standings(self, query: Floats) -> Floats:
        return np.asarray((self._vectors @ query - self._mean) / np.maximum(self._deviation, 1e-9))


def bar(best: Sequence[float], typical: Floats, size: int) -> float:
    """The standing that a match needs, or infinity if the thing is absent.

    `best` holds the highest standings among `size` photos, and `typical` those of a sample.
    """
    top = sorted(best, reverse=True)[: min(3, 1 + size // 100)]
    high = sum(top) / len(top)
    usual = min(float(np.sort(typical)[len(typical) // 4]), _HIGHEST_USUAL)
    needed = _PRESENT - _EASING * math.log(max(1, _FULL_SIZE / size)) + _HEAD_START * usual
    if high < needed and top[0] < _PRESENT_ALONE:
        return math.inf
    return usual + _SHARE_OF_THE_LEAD * (high - usual) + _MARGIN


class Judge:
    """For the queries of one snapshot."""

    def __init__(self, db: sqlite3.Connection, model: StoredModel, everyday: Floats) -> None:
        self._db, self._model, self._everyday = db, model, everyday

    def for_query(self, query: Floats, ranked: Sequence[int]) -> AreMatches:
        """`ranked` starts with the search's `LEADERS`. The sample stands in for what its filters hide."""
        sample, photos, size = self._library
        typical = photos.standings(query)
        leading = self._standings(query, ranked[:LEADERS])
        best = _highest(zip(sample, typical.tolist(), strict=True)) | leading
        needed = bar(list(best.values()), typical, size)

        def judge(contents: Sequence[int]) -> dict[int, bool]:
            standings = leading | self._standings(query, [one for one in contents if one not in leading])
            return {content: standings[content] >= needed for content in contents}

        return judge

    @functools.cached_property
    def _library(self) -> tuple[Sequence[int], Photos, int]:
        sample, photos = self._photos(lookup.spread_vectors(self._db, self._model, _SAMPLE))
        return sample, photos, lookup.estimated_vector_count(self._db, self._model)

    def _standings(self, query: Floats, contents: Sequence[int]) -> dict[int, float]:
        rows = lookup.vectors_of(self._db, self._model.id, contents)
        runs = map(self._photos, iter(lambda: rows.fetchmany(_ROWS_AT_ONCE), []))
        return _highest(
            pair for ids, photos in runs for pair in zip(ids, photos.standings(query).tolist(), strict=True)
        )

    def _photos(self, rows: Sequence[tuple[int, bytes]]) -> tuple[Sequence[int], Photos]:
        """From rows of a content and a vector."""
        contents, stored = zip(*rows, strict=True)
        vectors = np.frombuffer(b"".join(stored), "<f2").reshape(len(rows), -1).astype(np.float32)
        return contents, Photos(vectors, self._everyday)


def _highest(standings: Iterable[tuple[int, float]]) -> dict[int, float]:
    """A video stands as high as its best moment."""
    highest: dict[int, float] = {}
    for content, standing in standings:
        highest[content] = max(standing, highest.get(content, standing))
    return highest


def row_of(text: str) -> int | None:
    """Of the everyday description that this text is, but for its article and its number."""
    return _rows().get(_bare(text))


@functools.cache
def _rows() -> dict[str, int]:
    descriptions = _DESCRIPTIONS.read_text("utf-8").splitlines()
    counted = {row: _bare(text) for row, text in enumerate(descriptions) if re.match("an? ", text)}
    plurals = {_plural(text): row for row, text in counted.items()}
    return plurals | {_bare(text): row for row, text in enumerate(descriptions)}  # Glasses are no glass.


def _bare(text: str) -> str:
    return re.sub("^(an?|the) ", "", " ".join(text.lower().split()))


def _plural(noun: str) -> str:
    if noun.endswith(("s", "x", "sh", "ch")):
        return _PLURALS.get(noun, f"{noun}es")
    return _PLURALS.get(noun) or f"{re.sub('(?<=[^aeiou])y$', 'ie', noun)}s"


def cache_path(fingerprint: str) -> Path:
    key = zlib.crc32(fingerprint.encode() + _DESCRIPTIONS.read_bytes())
    return environment.cache_folder() / "everyday" / f"{fingerprint[-24:]}-{key:08x}"


def is_prepared(model: Model) -> bool:
    """Also where there is nothing to prepare, or no place to keep it."""
    try:
        if model.manifest()["text"]["kind"] == "none":
            return True
        return cache_path(model.fingerprint).exists() or not os.access(model.folder, os.W_OK)
    except (IndexerError, OSError):
        return True


def everyday(fingerprint: str, encode: Callable[[Sequence[str]], Floats]) -> Floats:
    """From the cache, where a checksum follows them."""
    descriptions = _DESCRIPTIONS.read_text("utf-8").splitlines()
    data = b""
    with contextlib.suppress(OSError, PathError):
        data = cache_path(fingerprint).read_bytes()
    if not data[:-4] or _checksum(data[:-4]) != data[-4:]:
        data = encode(descriptions).astype("<f4").tobytes()
        data += _checksum(data)
        with contextlib.suppress(OSError, PathError):
            cache_path(fingerprint).parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(cache_path(fingerprint)) as file:
                file.write(data)
    return np.frombuffer(data[:-4], "<f4").reshape(len(descriptions), -1)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


if __name__ == "__main__":
    from indexer.encode.query import TextEncoder
    from indexer.workers.channel import Channel
    from indexer.workers.worker import serve

    def prepare(channel: Channel) -> None:
        model = channel.receive()
        with contextlib.suppress(IndexerError):  # A search meets the same, and explains or mends it.
            everyday(model.fingerprint, TextEncoder(model).encode)
        channel.send(True)

    serve(prepare)
