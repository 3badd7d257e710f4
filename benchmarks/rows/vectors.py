"""At one and at ten million photos: what a search by codes finds, its time and memory, and the upkeep."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import indexer
from benchmarks.bench import Bench
from benchmarks.harness import (
    HITS,
    QUERY,
    BenchmarkError,
    Line,
    indexer_command,
    median_ratio,
    paired,
    peak_memory,
    run,
    seconds,
)
from benchmarks.inputs import photos, spread
from benchmarks.inputs.models import full_size_model
from benchmarks.inputs.spread import Large
from indexer.report.units import GB, MB, count_of
from indexer.spec.model_names import FALLBACK_MODEL
from indexer.store import database, segments, vector_search

_PEER_HOLDS = 1_000_000  # Vectors. That is far more than any cache holds, so it scans them again and again.
_TIMED_QUERIES = 12
_COLD_ROUNDS = 7
_ID_BYTES = 8


def _light(bench: Bench, count: int) -> Large:
    """With the 512 dimensions of `light`."""
    return spread.large(bench, count, f"local-dir:{full_size_model(bench.work)}")


def _both(bench: Bench) -> Iterator[tuple[int, Large]]:
    yield bench.sizes.huge, spread.large(bench, bench.sizes.huge, FALLBACK_MODEL)
    yield bench.sizes.vast, _light(bench, bench.sizes.vast)


def _described(count: int, made: Large) -> str:
    return f"{count:,} vectors of {made.queries.shape[1]} dimensions"


def recall(bench: Bench) -> Iterator[Line]:
    for count, made in _both(bench):
        index, kinds = indexer.Index(made.index), {}
        for name, filters in spread.filters(made.root).items():
            answers = index.search_many(made.queries, top=HITS, **filters)
            found = [{spread.number_of(hit.path) for hit in answer.hits} for answer in answers]
            shares = [
                len(ours & {*best}) / HITS for ours, best in zip(found, made.answers[name], strict=True)
            ]
            kinds[name] = np.mean(shares[: made.texts]), np.mean(shares[made.texts :])
        yield Line(
            f"Recall at 10 for {made.texts} texts and {len(made.queries) - made.texts} pictures "
            f"({_described(count, made)})",
            "; ".join(f"{name} {texts:.3f} and {pictures:.3f}" for name, (texts, pictures) in kinds.items()),
            "≥ 0.99",
            bool(min(map(min, kinds.values())) >= 0.99),
        )


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _exact_scan(made: Large, count: int) -> Callable[[vector_search.Floats], object]:
    import faiss

    held = min(count, _PEER_HOLDS)
    index = faiss.index_factory(made.queries.shape[1], "SQfp16", faiss.METRIC_INNER_PRODUCT)
    with database.snapshot(made.index) as db:
        for page in vector_search.in_range(db, 1, 1, held):
            index.add_sa_codes(page.vectors.view(np.uint8))
    return lambda query: [index.search(query[None], HITS) for _ in range(count // held)]


def warm(bench: Bench) -> Iterator[Line]:
    """Both sides are given the vectors of real texts, so neither pays for encoding."""
    for (count, made), target in zip(_both(bench), (5, 20), strict=True):
        index, scan = indexer.Index(made.index), _exact_scan(made, count)
        queries = made.queries[: made.texts : made.texts // _TIMED_QUERIES]
        index.search_many(queries)  # Its codes are in memory from the second search on.
        ours, theirs = [], []
        for query in np.tile(queries, (bench.rounds(1), 1)):
            ours.append(_timed(partial(index.search, vector=query)))
            theirs.append(_timed(partial(scan, query)))
        ratio = median_ratio(theirs, ours)
        yield Line(
            f"Warm search ({_described(count, made)}, {len(ours)} texts)",
            f"{ratio:.1f}×: {1e3 * median(ours):.0f} ms [{1e3 * min(ours):.0f}–{1e3 * max(ours):.0f}] "
            f"against {1e3 * median(theirs):.0f} ms",
            f"≥ {target}× FAISS's exact fp16 scan",
            ratio >= target,
        )


def cold(bench: Bench) -> Iterator[Line]:
    few, many = bench.sizes.search, bench.sizes.vast
    commands = [[*indexer_command(), "search", QUERY, "--index", _light(bench, n).index] for n in (few, many)]

    def search(command: list[str | Path]) -> float:
        if len((finished := run(*command)).output.splitlines()) != HITS:
            raise BenchmarkError(f"A search did not give {HITS} hits: {finished.output}")
        return finished.seconds

    sides, peaks = [partial(search, command) for command in commands], [0]
    paired(1, *sides)
    for _ in range(3):
        run(*commands[1], watch=peak_memory(peaks))
    small, large = paired(bench.rounds(_COLD_ROUNDS), *sides)
    ratio = median_ratio(large, small)
    yield Line(
        f"Cold search ({many:,} photos, {count_of(len(large), 'round')})",
        f"{ratio:.2f}×: {seconds(large)} against {seconds(small)}, in {max(peaks) / MB:,.0f} MB",
        f"≤ 2× the time at {few:,}, in under 1.5 GB",
        ratio <= 2 and max(peaks) < 1.5 * GB,
    )


def size(bench: Bench) -> Iterator[Line]:
    """Release 0.2.0 had the same database, and in its segments each vector whole with its id."""
    for count, made in _both(bench):
        with database.snapshot(made.index) as db:
            codes = sum(segment.size for segment in segments.listed(db)) / count
        now = sum(path.stat().st_size for path in photos.files_in(made.index)) / count
        before = now - codes + 2 * made.queries.shape[1] + _ID_BYTES
        yield Line(
            f"Index on disk ({_described(count, made)})",
            f"{now / before:.0%}: {now:,.0f} bytes a photo, {codes:.0f} of codes, against {before:,.0f}",
            "≤ 75% of that with whole vectors in its segments",
            now <= 0.75 * before,
        )


def upkeep(bench: Bench) -> Iterator[Line]:
    for count, made in _both(bench):
        took = []
        for words in (["status"], ["facets"], ["search", "--since", "2011"], ["build"]):
            peaks = [0]
            finished = run(
                *indexer_command(), *words, "--json", "--index", made.index, watch=peak_memory(peaks)
            )
            took.append(f"`{' '.join(words)}` {finished.seconds:.1f} s in {max(peaks) / MB:,.0f} MB")
        if (report := json.loads(finished.output))["status"]["indexed"] != count or report["encoded"]:
            raise BenchmarkError(f"The rescan found changes: {report}")
        index = indexer.Index(made.index)
        first, further = _timed(index.window), _timed(partial(index.window, rank=count // 2))
        took.append(f"the page's first screen {first:.1f} s, and a later one {1e3 * further:.0f} ms")
        took.append(f"its first suggestion {_timed(partial(index.suggest, 'model')):.1f} s")
        yield Line(f"Upkeep ({count:,} photos)", "; ".join(took), "–", None)
