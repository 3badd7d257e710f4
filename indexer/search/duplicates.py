"""Exact copies, and near ones: the same picture, resized or compressed again.

A model is made to give photos of one subject close vectors, so its score alone cannot tell. Candidates
therefore come from the sketches, and must then agree in shape, in camera date and in the model's eyes.
Each member of a group matches the group's best copy itself, so a slow change never chains into one group.
"""

import sqlite3
from collections.abc import Container, Iterator
from itertools import compress, islice
from pathlib import Path

import numpy as np

from indexer.results import DuplicateGroup
from indexer.search import blas
from indexer.search.hits import path_of
from indexer.search.sketches import Sketches
from indexer.store import database, library, models
from indexer.store.blocks import Floats
from indexer.store.photos import Copy

MIN_SCORE = 0.5  # Low, because a small, rough copy can score 0.6 against its own original.
_BATCH = 64


def find(index: Path, min_score: float) -> list[DuplicateGroup]:
    with database.snapshot(index) as db, blas.one_thread():
        if (model := models.get(db, "active")) is None:
            return []
        sketches = Sketches(library.sketches(db, model.id))
        contents = library.settled_copies_of(db, {*sketches.places, *library.copied_contents(db)})
        copies = {content: _distinct_files(files) for content, files in contents.items()}
        groups = list(_groups(db, model.id, sketches, copies, min_score))
    found = [
        DuplicateGroup(
            paths=tuple(map(path_of, members)),
            exact=len(group) == 1,
            offline=tuple(path_of(copy) for copy in members if copy.offline),
        )
        for group in groups
        if len(members := [copy for content in group for copy in copies[content]]) > 1
    ]
    return sorted(found, key=lambda group: group.paths)


def _groups(
    db: sqlite3.Connection, model_id: int, sketches: Sketches, copies: dict[int, list[Copy]], min_score: float
) -> Iterator[list[int]]:
    """Every content once, and the best of each group first."""
    waiting = {content: _rank(files[0]) for content, files in copies.items()}
    for best in sorted(waiting, key=waiting.__getitem__):
        if waiting.pop(best, None) is None:
            continue
        alike = list(_matches(sketches, copies, best, waiting))
        if alike:
            alike = list(compress(alike, _scores(db, model_id, best, alike) >= min_score))
        yield [best, *sorted(alike, key=waiting.pop)]


def _matches(
    sketches: Sketches, copies: dict[int, list[Copy]], best: int, waiting: Container[int]
) -> Iterator[int]:
    """Copies are the closest neighbours. Among thousands of look-alikes, it stops at a batch without one."""
    shot = copies[best][0]
    candidates = (one for one in map(int, sketches.neighbours(best)) if one in waiting)
    while batch := list(islice(candidates, _BATCH)):
        others = [one for one in batch if _same_shot(shot, copies[one][0])]
        resized = [copies[one][0].width != shot.width for one in others]
        if not (matched := list(compress(others, sketches.match(best, others, resized)))):
            return
        yield from matched


def _scores(db: sqlite3.Connection, model_id: int, best: int, others: list[int]) -> Floats:
    stored = library.vectors_of(db, model_id, [best, *others])
    vectors = np.array([np.frombuffer(stored[one], "<f2") for one in (best, *others)], np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(np.round(vectors[1:] @ vectors[0], 5))


def _same_shot(best: Copy, other: Copy) -> bool:
    if best.taken and other.taken and best.taken != other.taken:
        return False  # Frames of a burst or a time-lapse.
    # A sketch shows only the centre, so the shapes must agree, to within the rounding of the smaller.
    slack = 1.5 / min(other.width, other.height) + 0.005
    return abs(best.width * other.height / (best.height * other.width) - 1) <= slack


def _rank(copy: Copy) -> tuple[int, bool, int, bytes]:
    """Lowest is best: the most pixels, then with its camera date, then the largest file."""
    return -copy.width * copy.height, copy.taken is None, -copy.size, copy.path


def _distinct_files(copies: list[Copy]) -> list[Copy]:
    """Online ones first, then the oldest. A link is no copy: deleting its target would lose the photo."""
    files: dict[object, Copy] = {}
    for copy in sorted(copies, key=lambda copy: (copy.offline, copy.mtime_ns, len(copy.path), copy.path)):
        files.setdefault((copy.inode, copy.mtime_ns, copy.ctime_ns) if copy.inode else copy.id, copy)
    return list(files.values())
