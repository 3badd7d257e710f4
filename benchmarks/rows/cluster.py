"""Builds on a Dask cluster on loopback. Linux only.

Two nodes, each pinned to one core, are set against a local build on both. The scheduler and the coordinator
have no core of their own, so what they use is taken from the nodes. Then the nodes' pipelines are replaced
by instant ones, which leaves the coordinator and the way to it.
"""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench, Build, checked_build
from benchmarks.harness import (
    REPOSITORY,
    BenchmarkError,
    Line,
    Word,
    emptied,
    indexer_command,
    median_ratio,
    paired,
    run,
    say,
)
from benchmarks.inputs import photos, synthetic
from benchmarks.inputs.models import default_shape
from indexer.report.units import count_of
from tests.support.cluster import Dask

_WARM_UP = 60
_SHARE_WANTED, _RATE_WANTED = 0.85, 5000


def two_nodes(bench: Bench) -> Iterator[Line]:
    work, size, rounds, samples = bench.work, 3 * bench.sizes.web, bench.rounds(), bench.samples
    cores, both = _two_cores()
    few = photos.web_size(work, _WARM_UP, samples)
    precision = _build(work, few, _WARM_UP, both).precision  # The first build also converts the model.

    with _cluster(work, cores) as dask:
        _build(work, few, _WARM_UP, both, dask)
        photos.read_into_cache(folder := photos.web_size(work, size, samples))

        def seconds_on(cluster: Dask | None) -> float:
            # Even an idle Dask takes a tenth of a core.
            with contextlib.nullcontext() if cluster else _paused(dask):
                build = _build(work, folder, size, both, cluster)
            if build.precision != precision:
                raise BenchmarkError(f"One side encoded in {build.precision}, and the other in {precision}.")
            return build.seconds

        local, spread = paired(rounds, lambda: seconds_on(None), lambda: seconds_on(dask))
    share = median_ratio(local, spread)
    yield Line(
        f"Two one-core nodes against a local two-core build ({size:,} web-size JPEGs, "
        f"{count_of(rounds, 'round')})",
        f"{share:.0%}: {median(spread):.1f} s against {median(local):.1f} s",
        f"≥ {_SHARE_WANTED:.0%}",
        share >= _SHARE_WANTED,
    )


def coordinator(bench: Bench) -> Iterator[Line]:
    work, results, rounds = bench.work, bench.sizes.large, bench.rounds()
    cores, both = _two_cores()
    empty_files = synthetic.tree(work, results)
    with _cluster(work, cores, "--preload", "benchmarks.stand_ins.instant_node") as dask:
        rates = [results / _build(work, empty_files, results, both, dask).seconds for _ in range(rounds)]
    yield Line(
        f"The coordinator with instant nodes ({results:,} files, {count_of(rounds, 'round')})",
        f"{median(rates):,.0f} results/s [{min(rates):,.0f}–{max(rates):,.0f}]",
        f"≥ {_RATE_WANTED:,} results/s",
        median(rates) >= _RATE_WANTED,
    )


def _two_cores() -> tuple[list[int], list[str]]:
    """Their numbers, and the command that holds another to them."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise BenchmarkError("Two nodes need two cores, and this process may use one.")
    return cores, ["taskset", "--cpu-list", ",".join(map(str, cores))]


@contextlib.contextmanager
def _cluster(work: Path, cores: list[int], *options: str) -> Iterator[Dask]:
    with Dask(emptied(work / "scratch" / "dask"), env={"PYTHONPATH": str(REPOSITORY)}) as dask:
        os.sched_setaffinity(dask.scheduler.pid, cores)
        for core in cores:
            dask.start_worker("--nthreads", "1", *options, under=["taskset", "--cpu-list", str(core)])
        dask.wait_for_workers()
        yield dask


@contextlib.contextmanager
def _paused(dask: Dask) -> Iterator[None]:
    groups = [process.pid for process in (dask.scheduler, *dask.workers)]
    for group in groups:
        os.killpg(group, signal.SIGSTOP)
    try:
        yield
    finally:
        for group in groups:
            os.killpg(group, signal.SIGCONT)


def _build(work: Path, folder: Path, count: int, under: list[str], dask: Dask | None = None) -> Build:
    """The whole command, from an empty index."""
    options: list[Word] = ["--index", emptied(work / "scratch" / "cluster-index"), "--json"]
    options += [
        "--model",
        default_shape(work),
        "--device",
        "cpu",
        *(["--cluster", dask.address] if dask else []),
    ]
    finished = run(*under, *indexer_command(), "build", folder, *options)
    say(f"  {count:,} files {'on the cluster' if dask else 'locally'}: {finished.seconds:.1f} s")
    return checked_build(finished, count, folder)
