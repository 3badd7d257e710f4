"""What one part of an index shares with another, such as a test set with a training set.

For each picture of B, the nearest of A by vector and by outline are candidates. The index's sketches rule
most out, and the files of the rest decide. Memory holds a batch of B and a page of A, whatever their sizes.
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from indexer.decode.client import Decoders
from indexer.disk.paths import as_path, shown
from indexer.duplicates import alignment, near, versions
from indexer.models import find_own
from indexer.report.errors import UsageError
from indexer.report.results import Found, SharedPair
from indexer.search import batches, blas, scoring, spelling
from indexer.spec.frame import Frame
from indexer.store import copies, database, lookup, members, models, quarantine, unfinished
from indexer.store.copies import Side
from indexer.store.lookup import StoredFile
from indexer.store.vector_search import Floats, Ids, widened
from indexer.workers.threads import Threads

_BATCH, _SHARE, _PAGE = 16_384, 1024, 2048
_BY_VECTOR, _BY_OUTLINE = 8, 4
# Correlations: of sketches to read the files, of the files to match, and of sketches where files are away.
_WORTH_READING, _SAME, _SAME_UNREAD = 0.65, 0.8, 0.93
_FINE_KEPT = 1024


class _Pictures(NamedTuple):
    ids: Ids
    sizes: Floats  # Height and width.
    sketches: Floats
    vectors: Floats


class _Share(NamedTuple):
    """Of B, for one thread."""

    ids: Ids
    vectors: Floats
    outlines: list[Floats]  # As they are, and mirrored.
    leaders: list[batches.Leaders]  # By vector, and by outline.


def _score(a: _Pictures, outlines: Floats, b: _Share) -> None:
    plain, mirrored = (turned @ outlines.T for turned in b.outlines)
    b.leaders[0].add(b.vectors @ a.vectors.T, a.ids)
    b.leaders[1].add(np.maximum(plain, mirrored, out=plain), a.ids)


class _Match(NamedTuple):
    in_a: int
    in_b: int
    score: float
    is_mirrored: bool = False
    likeness: float = 1.0


def find(index: Path, names: list[bytes], min_score: float, *, exact: bool) -> Found[SharedPair]:
    if len(names) != 2:
        raise UsageError("--between takes two folders or archives, such as: train test")
    with database.snapshot(index) as db:
        a, b = (spelling.folder(db, name, only_known=True) for name in names)
        if a == b:
            raise UsageError(
                f"--between was given {shown(a)} twice. For copies within it, leave --between out."
            )
        notices = [*unfinished.of_files(db, counted=True), *quarantine.left_out(db, (a, b))]
        if (model := models.get(db, "active")) is None:
            return Found([], notices)
        two = Side(a, b if b.startswith(a) else None), Side(b, a if a.startswith(b) else None)
        in_a, in_b = (copies.content_ids(db, side) for side in two)
    with blas.one_thread():
        comparison = _Comparison(index, model, two)
        matches = [_Match(same, same, 1.0) for same in np.intersect1d(in_a, in_b).tolist()]
        for start in () if exact else range(0, len(in_b), _BATCH):
            matches += comparison.near_copies(in_a, in_b[start : start + _BATCH], min_score)
        pairs = [
            pair
            for start in range(0, len(matches), _PAGE)
            for pair in comparison.pairs(matches[start : start + _PAGE])
        ]
    pairs.sort(key=lambda pair: (str(pair.paths[1]), -pair.score, str(pair.paths[0])))
    return Found(pairs, notices)


class _Comparison:
    """It takes a snapshot for each page, since a long one would let a build's log grow."""

    def __init__(self, index: Path, model: models.StoredModel, two: tuple[Side, Side]) -> None:
        self._index, self._model, self._sides = index, model, two
        converted = find_own(model.name, model.fingerprint)
        self._frame = converted.frame if converted else Frame(1, 1)
        self._threads = scoring.threads("between")
        self._decoders = Decoders(functools.partial(members.located, index))
        self._readers = Threads(2 * self._decoders.count, "between-files")

    def near_copies(self, in_a: Ids, in_b: Ids, min_score: float) -> Iterator[_Match]:
        fine = functools.lru_cache(_FINE_KEPT)(self._fine)
        for pairs in self._candidates(in_a, in_b):
            likely = [match for match in self._by_sketch(*pairs) if match.score >= min_score]
            with database.snapshot(self._index) as db:
                files = lookup.files_of(db, {content for match in likely for content in match[:2]})

            def is_same(match: _Match, files: dict[int, list[StoredFile]] = files) -> bool:
                one, other = (fine(tuple(files[content])) for content in match[:2])
                if one is None or other is None:
                    return match.likeness >= _SAME_UNREAD
                return alignment.likeness(one, other[:, ::-1] if match.is_mirrored else other, _SAME) >= _SAME

            verdicts = zip(likely, self._readers.map(is_same, likely), strict=True)
            yield from {match[:2]: match for match, same in verdicts if same}.values()

    def _candidates(self, in_a: Ids, in_b: Ids) -> Iterator[tuple[Ids, Ids]]:
        """Pairs of contents, for one share of B at a time."""
        shares = []
        for start in range(0, len(in_b), _SHARE):
            b = self._load(in_b[start : start + _SHARE])
            if not len(b.ids):  # They are all videos.
                continue
            turned = [alignment.outlines(cells) for cells in (b.sketches, b.sketches[..., ::-1])]
            leaders = [batches.Leaders(len(b.ids), count) for count in (_BY_VECTOR, _BY_OUTLINE)]
            shares.append(_Share(b.ids, b.vectors, turned, leaders))
        for start in range(0, len(in_a), _PAGE):
            a = self._load(in_a[start : start + _PAGE])

            if len(a.ids):
                score = functools.partial(_score, a, alignment.outlines(a.sketches))
                list(self._threads.map(score, shares))
        for ids, _, _, leaders in shares:
            found = [np.stack([ids[rows], of_a], 1) for rows, of_a, _ in map(batches.Leaders.best, leaders)]
            pairs = np.unique(np.concatenate(found), axis=0)
            pairs = pairs[pairs[:, 0] != pairs[:, 1]]
            for start in range(0, len(pairs), _PAGE):
                yield pairs[start : start + _PAGE, 1], pairs[start : start + _PAGE, 0]

    def _by_sketch(self, in_a: Ids, in_b: Ids) -> Iterator[_Match]:
        all_ = self._load(np.union1d(in_a, in_b))
        is_there = np.isin(in_a, all_.ids) & np.isin(in_b, all_.ids)  # A build may have dropped one.
        a, b = (np.searchsorted(all_.ids, ids[is_there]) for ids in (in_a, in_b))
        parts = self._parts_shown(all_.sizes)
        # A copy of another shape was squashed, and shows another part; or it was cropped, and shows the same.
        likeness = np.maximum(
            alignment.sketch_likeness(all_.sketches[a], all_.sketches[b], parts[a], parts[b]),
            alignment.sketch_likeness(all_.sketches[a], all_.sketches[b], parts[a], parts[a]),
        )
        for pair, is_mirrored in zip(*np.nonzero(likeness.T >= _WORTH_READING), strict=True):
            one, other = all_.vectors[a[pair]], all_.vectors[b[pair]]
            score = round(min(1.0, float(one @ other / np.linalg.norm(one) / np.linalg.norm(other))), 6)
            ids = int(all_.ids[a[pair]]), int(all_.ids[b[pair]])
            yield _Match(*ids, score, bool(is_mirrored), float(likeness[is_mirrored, pair]))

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

    def pairs(self, matches: list[_Match]) -> Iterator[SharedPair]:
        """Each file of a match stands in a pair, but a thousand copies on each side do not make a million."""
        with database.snapshot(self._index) as db:
            files = lookup.files_of(
                db, {content for match in matches for content in match[:2]}, only_settled=True
            )
        for match in matches:
            a, b = (
                sorted(file.path for file in files[content] if side.holds(file.path))
                for content, side in zip(match[:2], self._sides, strict=True)
            )
            for place in range(max(len(a), len(b)) if a and b else 0):
                paths = as_path(a[place % len(a)]), as_path(b[place % len(b)])
                yield SharedPair(paths=paths, score=match.score, exact=match.in_a == match.in_b)
