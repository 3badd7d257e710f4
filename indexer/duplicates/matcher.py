"""Pairs of contents that are one picture, even if it was mirrored, squashed, cropped or brightened.

For each picture of B, the nearest of A by vector and by outline are candidates. The index's sketches rule
most out, and the files of the rest decide.
"""

import functools
from collections.abc import Callable, Iterator
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from indexer.decode.client import Decoders
from indexer.duplicates import alignment, near, versions
from indexer.duplicates.inverted import InvertedFile, Points, Rows, unit
from indexer.models import find_own
from indexer.search import scoring
from indexer.spec.frame import Frame
from indexer.store import copies, database, lookup, members, models
from indexer.store.lookup import StoredFile
from indexer.store.vector_search import Floats, Ids, widened
from indexer.workers.threads import Threads

_PAGE = 2048
_BY_VECTOR, _BY_OUTLINE = 8, 4
_DIRECTIONS = 128  # Of a vector, to find candidates by.
# Correlations: of sketches to read the files, of the files to match, and of sketches where files are away.
_WORTH_READING, _SAME, _SAME_UNREAD = 0.65, 0.8, 0.93
_FINE_KEPT = 1024
_PAGES_AT_ONCE = 8
_MOST_MISSES = (
    2  # For one picture. The larger the set, the more look-alikes would otherwise be read for each.
)


class Match(NamedTuple):
    in_a: int
    in_b: int
    score: float
    is_mirrored: bool = False
    likeness: float = 1.0


class _Pictures(NamedTuple):
    ids: Ids
    sizes: Floats  # Height and width.
    sketches: Floats
    vectors: Floats


class _Points(NamedTuple):
    """All that is in memory of a whole set: 400 bytes a picture."""

    ids: Ids
    vectors: Points
    outlines: Points


class Matcher:
    """It takes a snapshot for each page, since a long one would let a build's log grow."""

    def __init__(self, index: Path, model: models.StoredModel) -> None:
        self._index, self._model = index, model
        converted = find_own(model.name, model.fingerprint)
        self._frame = converted.frame if converted else Frame(1, 1)
        self._decoders = Decoders(functools.partial(members.located, index))
        self._readers = Threads(2 * self._decoders.count, "between-files")

    def matches(self, in_a: Ids, in_b: Ids, min_score: float) -> Iterator[Match]:
        """Where `in_b` is `in_a`, each pair comes once."""
        fine, pairs = functools.lru_cache(_FINE_KEPT)(self._fine), self._candidates(in_a, in_b)
        pages, pool = np.split(pairs, range(_PAGE, len(pairs), _PAGE)), scoring.threads("sketches")
        for start in range(0, len(pages), _PAGES_AT_ONCE):
            found = chain.from_iterable(pool.map(self._by_sketch, pages[start : start + _PAGES_AT_ONCE]))
            likely = [match for match in found if match.score >= min_score]
            with database.snapshot(self._index) as db:
                files = lookup.files_of(db, {content for match in likely for content in match[:2]})
            of_each = (list(same) for _, same in groupby(likely, attrgetter("in_b")))
            yield from chain.from_iterable(
                self._readers.map(functools.partial(_confirmed, fine, files), of_each)
            )

    def _candidates(self, in_a: Ids, in_b: Ids) -> Ids:
        """Rows of a content of B and one of A, in order."""
        is_one_set = in_b is in_a
        sample = self._load(np.random.default_rng(0).permutation(np.union1d(in_a, in_b))[:_PAGE]).vectors
        mean = sample.sum(axis=0) / max(len(sample), 1)
        directions = np.linalg.eigh((sample - mean).T @ (sample - mean)).eigenvectors[:, -_DIRECTIONS:]
        a = self._points(in_a, mean, directions)
        b = a if is_one_set else self._points(in_b, mean, directions)
        by_vector = scoring.threads("vectors").submit(
            lambda: InvertedFile(a.vectors).nearest(b.vectors, _BY_VECTOR + is_one_set)[0]
        )
        found = np.hstack([_by_outline(a.outlines, b.outlines, _BY_OUTLINE + is_one_set), by_vector.result()])
        rows, places = np.nonzero(found >= 0)
        of_b, of_a = b.ids[rows], a.ids[found[rows, places]]
        if is_one_set:
            of_b, of_a = np.maximum(of_a, of_b), np.minimum(of_a, of_b)
        base = of_a.max(initial=0) + 1
        return np.stack(np.divmod(np.unique((of_b * base + of_a)[of_a != of_b]), base), axis=1)

    def _points(self, ids: Ids, mean: Floats, directions: Floats) -> _Points:
        def reduced(page: _Pictures) -> _Points:
            drawn = page.sketches.any(axis=(1, 2))  # An imported picture has no sketch at first.
            vectors = unit((page.vectors[drawn] - mean) @ directions)
            outlines = alignment.outlines(page.sketches[drawn])
            return _Points(page.ids[drawn], vectors.astype(np.float16), outlines.astype(np.float16))

        pages = map(self._load, np.split(ids, range(_PAGE, len(ids), _PAGE)))
        return _Points(*map(np.concatenate, zip(*map(reduced, pages), strict=True)))

    def _by_sketch(self, pairs: Ids) -> list[Match]:
        in_b, in_a = pairs.T
        all_ = self._load(np.union1d(in_a, in_b))
        is_there = np.isin(in_a, all_.ids) & np.isin(in_b, all_.ids)  # A build may have dropped one.
        a, b = (np.searchsorted(all_.ids, ids[is_there]) for ids in (in_a, in_b))
        parts = self._parts_shown(all_.sizes)
        # A copy of another shape was squashed, and shows another part; or it was cropped, and shows the same.
        likeness = np.maximum(
            alignment.sketch_likeness(all_.sketches[a], all_.sketches[b], parts[a], parts[b]),
            alignment.sketch_likeness(all_.sketches[a], all_.sketches[b], parts[a], parts[a]),
        )
        kept, is_mirrored = np.nonzero(likeness.T >= _WORTH_READING)
        a, b = a[kept], b[kept]
        cosines = np.vecdot(unit(all_.vectors[a]), unit(all_.vectors[b])).astype(np.float64)
        columns = (
            all_.ids[a],
            all_.ids[b],
            np.minimum(cosines, 1).round(6),
            is_mirrored == 1,
            likeness[is_mirrored, kept],
        )
        return list(map(Match, *(column.tolist() for column in columns)))

    def _parts_shown(self, sizes: Floats) -> Floats:
        if self._frame.resize_mode == "squash":
            return np.ones_like(sizes)
        fitted = np.array([self._frame.height, self._frame.width], np.float32) / sizes
        return np.asarray(
            fitted / (np.max if self._frame.resize_mode == "shortest" else np.min)(fitted, 1)[:, None]
        )

    def _load(self, ids: Ids) -> _Pictures:
        with database.snapshot(self._index) as db:
            rows = copies.pictures(db, self._model.id, ids.tolist())
        sketches = np.frombuffer(b"".join(row[3] for row in rows), np.uint8)
        vectors = np.frombuffer(b"".join(row[4] for row in rows), "<f2")
        return _Pictures(
            np.array([row[0] for row in rows], np.int64),
            np.array([(row[2], row[1]) for row in rows], np.float32).reshape(-1, 2),
            sketches.reshape(-1, alignment.SIDE, alignment.SIDE).astype(np.float32),
            widened(vectors.reshape(-1, self._model.dimensions)),
        )

    def _fine(self, files: tuple[StoredFile, ...]) -> Floats | None:
        sketch = near.read_first(self._decoders, versions.fine_sketch, files[:4])
        return np.frombuffer(sketch.cells, np.float32).reshape(versions.FINE_SIDE, -1) if sketch else None


def _confirmed(
    fine: Callable[[tuple[StoredFile, ...]], Floats | None],
    files: dict[int, list[StoredFile]],
    likely: list[Match],
) -> list[Match]:
    """Of one picture's candidates. They are tried against their files, the likeliest first."""
    found: dict[int, Match] = {}
    missed: set[int] = set()
    for match in sorted(likely, key=lambda match: -match.likeness - match.score):
        if match.in_a in found or (len(missed) == _MOST_MISSES and match.in_a not in missed):
            continue
        one, other = (fine(tuple(files[content])) for content in match[:2])
        if one is None or other is None:
            is_same = match.likeness >= _SAME_UNREAD
        else:
            is_same = alignment.likeness(one, other[:, ::-1] if match.is_mirrored else other, _SAME) >= _SAME
        if is_same:
            found[match.in_a] = match
            missed.discard(match.in_a)
        else:
            missed.add(match.in_a)
    return list(found.values())


def _by_outline(of_a: Points, of_b: Points, count: int) -> Rows:
    """The nearest to each as it is or mirrored. A flat picture has no outline, and is left out."""
    shown, asking = np.flatnonzero(of_a.any(axis=1)), np.flatnonzero(of_b.any(axis=1))
    index, found = InvertedFile(of_a[shown]), np.full((len(of_b), count), -1, np.intp)
    both = [index.nearest(turned, count) for turned in (of_b[asking], alignment.mirrored(of_b[asking]))]
    rows, cosines = map(np.hstack, zip(*both, strict=True))
    found[asking] = np.append(shown, -1)[np.take_along_axis(rows, np.argsort(-cosines)[:, :count], 1)]
    return found
