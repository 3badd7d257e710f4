"""The rows for a cold search: a new process, with the index in the page cache."""

import contextlib
import os
import shutil
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

import indexer
from benchmarks import limits
from benchmarks.bench import Bench
from benchmarks.harness import HITS, Line, emptied, kept, median_ratio, paired, seconds
from benchmarks.inputs import photos, synthetic
from benchmarks.rows import scale
from indexer.disk.paths import folder_key, span
from indexer.encode.query import TextEncoder
from indexer.report.units import count_of
from indexer.store.database import DATABASE_NAME

_ROUNDS = 7  # They are short, and so noisy.
_QUERIES = [
    f"{subject} {place}"
    for subject in ("a dog", "a red car", "two boats", "a church", "a bird")
    for place in ("in the snow", "beside a lake", "near a tractor", "under an umbrella")
]


@dataclass(frozen=True)
class Case:
    what: str
    index: Path
    inside: Path | None
    eligible: Path  # The folder that holds all the files which may be hits.


def small(bench: Bench) -> Iterator[Line]:
    count, rclip = bench.sizes.search, bench.rclip
    # rclip keeps and ranks a vector for every copy, so copies give it a full index without the wait.
    folder = photos.copies(bench.work, count, bench.samples)
    data = kept(bench.place_for(f"rclip-{count}"), partial(rclip.build, folder))
    index = scale.synthetic_index(bench, count)
    sides = partial(bench.product.search, index), partial(rclip.search, folder, data)
    paired(1, *sides)
    ours, theirs = paired(bench.rounds(_ROUNDS), *sides)
    ratio = median_ratio(theirs, ours)
    yield limits.held_to_floor(
        "search",
        f"Cold search against `rclip -n` ({count:,} photos, {count_of(len(ours), 'round')})",
        f"{ratio:.2f}×: {seconds(ours)} against {seconds(theirs)}",
        ratio,
    )


def huge(bench: Bench) -> Iterator[Line]:
    count = bench.sizes.huge
    root, index = synthetic.tree(bench.work, count), scale.synthetic_index(bench, count)
    thinned = _copy_without(index, root / "even", emptied(bench.work / "scratch" / "thinned"))
    one_folder = synthetic.folder_of(root, 1)
    cases = [
        Case("", index, None, root),
        Case(f", `--in` a folder of {synthetic.FILES_A_FOLDER:,}", index, one_folder, one_folder),
        Case(", `--in` half of them", index, root / "odd", root / "odd"),
        Case(", half of them deleted", thinned, None, root / "odd"),
    ]
    sides = [partial(bench.product.search, scale.synthetic_index(bench, bench.sizes.search))]
    for case in cases:
        options = ["--in", str(case.inside)] if case.inside else []
        sides.append(partial(bench.product.search, case.index, *options))
    paired(1, *sides)
    base, *figures = paired(bench.rounds(_ROUNDS), *sides)
    scores = _all_scores(bench, count)
    for case, took in zip(cases, figures, strict=True):
        extra = median(large - little for large, little in zip(took, base, strict=True))
        recall = _recall(case, root, scores)
        yield Line(
            f"Cold search ({count:,} vectors{case.what}, {count_of(len(took), 'round')})",
            f"{extra:+.2f} s: {seconds(took)}; recall@10 {recall:.3f}",
            f"≤ 0.25 s more than at {bench.sizes.search:,}; recall@10 ≥ 0.99",
            extra <= 0.25 and recall >= 0.99,
        )
    shutil.rmtree(thinned)


def _copy_without(index: Path, folder: Path, copy: Path) -> Path:
    """The index as a build leaves it after a deletion: the files are gone, and their vectors are not."""
    shutil.copytree(index, copy, dirs_exist_ok=True)
    with contextlib.closing(sqlite3.connect(copy / DATABASE_NAME)) as db:
        db.executescript("PRAGMA foreign_keys = ON; PRAGMA cache_size = -500000")
        db.execute("DELETE FROM folders WHERE path >= ? AND path < ?", span(folder_key(folder)))
        db.commit()
    os.sync()
    return copy


def _all_scores(bench: Bench, count: int) -> NDArray[np.float32]:
    """By brute force, from the fp32 vectors and not from the index: a row for each query."""
    queries = TextEncoder(bench.model).encode(_QUERIES)
    folders = range(count // synthetic.FILES_A_FOLDER)
    return np.hstack([queries @ synthetic.vectors_of(number, bench.model.dimensions).T for number in folders])


def _recall(case: Case, root: Path, scores: NDArray[np.float32]) -> float:
    folders = range(scores.shape[1] // synthetic.FILES_A_FOLDER)
    is_eligible = [synthetic.folder_of(root, number).is_relative_to(case.eligible) for number in folders]
    eligible = np.flatnonzero(np.repeat(is_eligible, synthetic.FILES_A_FOLDER))
    index, found = indexer.Index(case.index), 0
    for query, row in zip(_QUERIES, scores, strict=True):
        best = eligible[np.argpartition(-row[eligible], HITS)[:HITS]]
        hits = index.search(query, top=HITS, in_=case.inside)
        found += len({synthetic.number_of(bytes(hit.path)) for hit in hits} & set(best.tolist()))
    return found / (HITS * len(_QUERIES))
