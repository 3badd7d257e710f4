"""Stacks: a RAW and its JPEG, or the frames of a burst, which one hit can stand for.

Two frames are of one burst if one camera took them within `GAP_SECONDS`, and they look alike. A stack is all
that is joined in these ways, so it is the same for every query and every page of hits.

Its best photo has the most stars. Then an original comes before a copy, and then the sharpest.
"""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from indexer.store import shots
from indexer.store.selection import Selection
from indexer.store.vector_search import Floats

GAP_SECONDS = 2
_MOST_IN_A_SECOND = 256  # More is no burst, but a clock that stood still.
LEAST_COSINE = 0.8  # With `siglip`, other photos score about 0.5, and a frame panned by a twelfth over 0.85.
_LEAST_CORRELATION = 0.35  # Of the sketches. It ignores exposure, so a bracket is a stack too.
_DEEPER = 4
_SMALLER = 0.9  # Of the pixels. A RAW has a few more than its JPEG.


class _Second(NamedTuple):
    """The frames of one. Sketches are centred, and of unit length like the vectors."""

    content_ids: list[int]
    cameras: NDArray[np.str_]
    sketches: Floats
    vectors: Floats


class Stacks:
    """Of one snapshot. It looks only at the contents that it is asked about, and at their stacks."""

    def __init__(self, db: sqlite3.Connection, model_id: int, selection: Selection | None = None) -> None:
        """Only a photo that passes `selection` can be the best of its stack."""
        self._db, self._model_id, self._selection = db, model_id, selection
        self._best: dict[int, list[int]] = {}  # By a stack's first member.
        self.lacked_sharpness = False  # For some choice of the best.
        self._stacks: dict[int, list[int]] = {}  # The members of one share a list.
        self._explored: set[int] = set()
        self._joined_seconds: set[int] = set()

    def members(self, content_id: int) -> list[int]:
        """All of its stack, with itself."""
        self._explore([content_id])
        return self._stacks.get(content_id) or [content_id]

    def others(self, content_ids: Sequence[int]) -> dict[int, list[int]]:
        self._explore(content_ids)
        return {one: [other for other in self.members(one) if other != one] for one in content_ids}

    def best(self, content_id: int) -> int:
        """Of its stack. Among equals, it is this one."""
        if len(members := self.members(content_id)) == 1:
            return content_id
        if members[0] not in self._best:
            files = shots.merits(self._db, members)
            if self._selection:
                passing = self._selection.passing_files(file.file_id for file in files)
                files = [file for file in files if file.file_id in passing]
            equals = _best_but_for_sharpness(files) if files else {}
            self.lacked_sharpness |= len(equals) > 1 and None in equals.values()
            sharpest = max((each or 0 for each in equals.values()), default=0)
            self._best[members[0]] = sorted(one for one in equals if (equals[one] or 0) == sharpest)
        best = self._best[members[0]]
        return content_id if content_id in best or not best else best[0]

    def tops(self, ordered: Callable[[int], Sequence[int]], count: int, *, at_best: bool) -> list[int]:
        """One content of each of the first `count` stacks. `ordered(n)` gives the first n contents.

        A stack takes the place of its first content, or with `at_best` that of its best.
        """
        depth = 2 * count
        while True:
            contents, tops, done = ordered(depth), dict[int, int](), 0
            while len(tops) < count and done < len(contents):  # Exploring costs more than ranking.
                self._explore(part := contents[done : done + max(count - len(tops), done // 4)])
                done += len(part)
                for content_id in part:
                    stack = self._stacks.get(content_id, [content_id])[0]
                    if stack not in tops and (not at_best or self.best(content_id) == content_id):
                        tops[stack] = content_id
            if len(tops) >= count or len(contents) < depth:
                return list(tops.values())[:count]
            depth *= _DEEPER

    def _explore(self, content_ids: Iterable[int]) -> None:
        found = set(content_ids)
        while new := found - self._explored:
            self._explored |= new
            pairs = list(shots.raw_pairs(self._db, new))
            seconds = shots.crowded_seconds(self._db, new, GAP_SECONDS) - self._joined_seconds
            self._joined_seconds |= seconds
            loaded: dict[int, _Second | None] = {}
            for second in sorted(seconds):
                around = range(second - GAP_SECONDS, second + GAP_SECONDS + 1)
                loaded = {at: loaded[at] if at in loaded else self._second(at) for at in around}
                for other in loaded.values():
                    pairs += _alike(loaded[second], other)
            for pair in pairs:
                self._join(*pair)
            found = {content_id for pair in pairs for content_id in pair}

    def _join(self, *pair: int) -> None:
        smaller, larger = sorted((self._stacks.setdefault(one, [one]) for one in pair), key=len)
        if smaller is not larger:
            larger += smaller
            self._stacks |= dict.fromkeys(smaller, larger)

    def _second(self, second: int) -> _Second | None:
        frames = shots.frames_at(self._db, self._model_id, second, _MOST_IN_A_SECOND + 1)
        if not 0 < len(frames) <= _MOST_IN_A_SECOND:
            return None
        content_ids, cameras, sketches, vectors = zip(*frames, strict=True)
        cells = np.frombuffer(b"".join(sketches), np.uint8).reshape(len(frames), -1).astype(np.float32)
        cells -= cells.mean(axis=1, keepdims=True)
        return _Second(
            list(content_ids),
            np.array([camera or "" for camera in cameras]),
            cells / np.maximum(np.linalg.norm(cells, axis=1, keepdims=True), 1),
            np.frombuffer(b"".join(vectors), "<f2").reshape(len(frames), -1).astype(np.float32),
        )


def _best_but_for_sharpness(files: Sequence[shots.Merits]) -> dict[int, float | None]:
    """Those contents, with their sharpness. Many exports show only by their size that they are copies."""
    full_size = max((file.pixels for file in files if not file.is_edited), default=0)
    full_size = full_size or max(file.pixels for file in files)
    # Tagging programs sign a file as editors do, so it is a copy only beside an original of its second.
    originals = {file.taken for file in files if not file.is_edited}

    def rank(file: shots.Merits) -> tuple[int, ...]:
        is_smaller = file.pixels < _SMALLER * full_size and not file.is_raw
        is_copy = is_smaller or (file.is_edited and (file.taken in originals or not file.taken))
        return -file.rating, is_copy, is_smaller, -file.pixels * is_smaller, not file.is_raw

    best = min(map(rank, files))
    return {file.content_id: file.sharpness for file in files if rank(file) == best}


def _alike(one: _Second | None, other: _Second | None) -> list[tuple[int, int]]:
    if one is None or other is None:
        return []
    rows, columns = np.nonzero(
        (one.cameras[:, None] == other.cameras)
        & (one.sketches @ other.sketches.T >= _LEAST_CORRELATION)
        & (one.vectors @ other.vectors.T >= LEAST_COSINE)
    )
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [(one.content_ids[row], other.content_ids[column]) for row, column in pairs]
