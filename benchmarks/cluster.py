"""Times builds on a Dask cluster on loopback, and exits with 1 if one misses its target. Linux only.

Two nodes, each pinned to one core, are set against a local build on both. The scheduler and the coordinator
have no core of their own, so what they use is taken from the nodes. Then the nodes' pipelines are replaced
by instant ones, which leaves the coordinator and the way to it.
"""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import photos, synthetic, table
from benchmarks.harness import (
    DEFAULT_WORK,
    REPOSITORY,
    BenchmarkError,
    Word,
    emptied,
    indexer_command,
    median_ratio,
    paired,
    positive,
    run,
    say,
)
from benchmarks.product import Build, checked_build
from benchmarks.random_models import default_shape
from indexer.report.units import count_of
from tests.support.cluster import Dask

PHOTOS, RESULTS, ROUNDS = 1500, 100_000, 3
_WARM_UP = 60
_SHARE_WANTED, _RATE_WANTED = 0.85, 5000


def two_nodes(work: Path, size: int, rounds: int, samples: Path) -> table.Line:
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
    return table.Line(
        f"Two one-core nodes against a local two-core build ({size:,} web-size JPEGs, "
        f"{count_of(rounds, 'round')})",
        f"{share:.0%}: {median(spread):.1f} s against {median(local):.1f} s",
        f"≥ {_SHARE_WANTED:.0%}",
        share >= _SHARE_WANTED,
    )


def coordinator(work: Path, results: int, rounds: int) -> table.Line:
    cores, both = _two_cores()
    empty_files = synthetic.tree(work, results)
    with _cluster(work, cores, "--preload", "benchmarks.instant_node") as dask:
        rates = [results / _build(work, empty_files, results, both, dask).seconds for _ in range(rounds)]
    return table.Line(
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


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--count", type=positive, default=PHOTOS, help="web-size photos in a build")
    parser.add_argument("--results", type=positive, default=RESULTS, help="for the coordinator alone")
    parser.add_argument("--rounds", type=positive, default=ROUNDS)
    parser.add_argument("--photos", type=Path, default=photos.DEFAULT_SAMPLES, help="the sample photos")
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK, help="what is kept between runs")
    options = parser.parse_args()
    work = options.work.resolve()
    os.environ["INDEXER_CACHE"] = str(work / "cache")
    try:
        lines = [
            two_nodes(work, options.count, options.rounds, options.photos),
            coordinator(work, options.results, options.rounds),
        ]
    except BenchmarkError as error:
        say(str(error))
        return 2
    print(table.markdown(lines))
    print(f"\n{table.hardware()}.")
    return int(not all(line.met for line in lines))


if __name__ == "__main__":
    sys.exit(main())
