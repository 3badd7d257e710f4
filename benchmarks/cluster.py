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

import psutil

from benchmarks import photos, synthetic, table
from benchmarks.processes import Watcher, Word, indexer_command, median_ratio, paired, positive, run, say
from benchmarks.product import Build, checked_build
from benchmarks.work import DEFAULT_WORK, REPOSITORY, BenchmarkError, emptied
from indexer.encode import BASIC_MODEL
from tests.cluster.dask_processes import Dask

RESULTS, ROUNDS = 100_000, 3
_BUILD_SECONDS, _WARM_UP = 25, 60
_SHARE_WANTED, _RATE_WANTED = 0.85, 5000


def measure(
    work: Path = DEFAULT_WORK,
    *,
    count: int | None = None,
    results: int = RESULTS,
    rounds: int = ROUNDS,
    samples: Path = photos.DEFAULT_SAMPLES,
) -> dict[str, float]:
    """Without `count`, a build has as many photos as this machine does in about 25 s."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise BenchmarkError("Two nodes need two cores, and this process may use one.")
    both = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    few = photos.web_size(work, _WARM_UP, samples)
    _build(work, few, _WARM_UP, both)  # Converts the model, and checks its precision.

    with _cluster(work, cores) as dask:
        stages = _build(work, few, _WARM_UP, both, dask).stages
        seconds_each = (stages["decode"] + stages["encode"]) / _WARM_UP / len(cores)
        size = count or max(100, int(round(_BUILD_SECONDS / seconds_each, -2)))
        photos.read_into_cache(folder := photos.web_size(work, size, samples))

        def locally() -> float:
            with _paused(dask):  # Even an idle Dask takes a tenth of a core.
                return _build(work, folder, size, both).seconds

        local, spread = paired(rounds, locally, lambda: _build(work, folder, size, both, dask).seconds)

    empty_files, coordinator_cpu = synthetic.tree(work, results), [0.0]

    def watch(command: psutil.Process) -> None:
        coordinator_cpu.extend(sum(child.cpu_times()[:2]) for child in command.children())

    with _cluster(work, cores, "--preload", "benchmarks.instant_node") as dask:
        seconds = _build(work, empty_files, results, both, dask, watch).seconds
    return {
        "photos": size,
        "local_seconds": median(local),
        "cluster_seconds": median(spread),
        "share_of_local": median_ratio(local, spread),
        "results_a_second": results / seconds,
        "coordinator_cpu_seconds_a_result": max(coordinator_cpu) / results,
    }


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


def _build(
    work: Path,
    folder: Path,
    count: int,
    under: list[str],
    dask: Dask | None = None,
    watch: Watcher | None = None,
) -> Build:
    """The whole command, from an empty index."""
    options: list[Word] = ["--index", emptied(work / "scratch" / "cluster-index"), "--json"]
    options += ["--model", BASIC_MODEL, "--device", "cpu", *(["--cluster", dask.address] if dask else [])]
    finished = run(*under, *indexer_command(), "build", folder, *options, watch=watch)
    say(f"  {count:,} files {'on the cluster' if dask else 'locally'}: {finished.seconds:.1f} s")
    return checked_build(finished, count, folder)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--count", type=positive, help="web-size photos in a build (default: 25 s of them)")
    parser.add_argument("--results", type=positive, default=RESULTS, help="for the coordinator alone")
    parser.add_argument("--rounds", type=positive, default=ROUNDS)
    parser.add_argument("--photos", type=Path, default=photos.DEFAULT_SAMPLES, help="the sample photos")
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK, help="what is kept between runs")
    options = parser.parse_args()
    work = options.work.resolve()
    os.environ["INDEXER_CACHE"] = str(work / "cache")
    try:
        figures = measure(
            work, count=options.count, results=options.results, rounds=options.rounds, samples=options.photos
        )
    except BenchmarkError as error:
        say(str(error))
        return 2
    share, rate = figures["share_of_local"], figures["results_a_second"]
    lines = [
        table.Line(
            f"Two one-core nodes against a local two-core build ({figures['photos']:,} web-size JPEGs)",
            f"{share:.0%}: {figures['cluster_seconds']:.1f} s against {figures['local_seconds']:.1f} s",
            f"≥ {_SHARE_WANTED:.0%}",
            share >= _SHARE_WANTED,
        ),
        table.Line(
            f"The coordinator with instant nodes ({options.results:,} files)",
            f"{rate:,.0f} results/s, {figures['coordinator_cpu_seconds_a_result'] * 1e6:.0f} µs of CPU each",
            f"≥ {_RATE_WANTED:,} results/s",
            rate >= _RATE_WANTED,
        ),
    ]
    print(table.markdown(["Row", "Measured", "Target", ""], map(table.cells, lines)))
    print(f"\n{table.hardware()}.")
    return int(not all(line.met for line in lines))


if __name__ == "__main__":
    sys.exit(main())
