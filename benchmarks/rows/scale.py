"""At a hundred thousand and a million files: the supervisor, rescans, and the size of the index."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from benchmarks import limits
from benchmarks.bench import Bench
from benchmarks.cpu_time import Profile, microseconds_each
from benchmarks.harness import (
    BenchmarkError,
    Line,
    indexer_command,
    kept,
    median_ratio,
    paired,
    run,
    say,
    tree_pss,
)
from benchmarks.inputs import photos, synthetic
from indexer.disk.paths import folder_key
from indexer.indexing import launch
from indexer.indexing.request import Request
from indexer.report.options import BuildOptions
from indexer.report.units import MB, count_of
from indexer.spec.frame import Frame

_GROWTH = 0.25  # What still counts as linear, and as flat, at ten times the files.
_DEFAULT_FRAME = Frame(256, 256)
_CORES_WANTED = 32


class Rescan(NamedTuple):
    ratio: float
    seconds: float
    find_seconds: float
    peak_memory: int


def supervisor(bench: Bench) -> Iterator[Line]:
    for count in (bench.sizes.large, bench.sizes.huge):
        rates = [count / _rebuild(bench, count) for _ in range(bench.rounds(1))]
        yield Line(
            f"Supervisor, job table and committer alone, with scan and checkpoints "
            f"({count:,} files, {count_of(len(rates), 'round')})",
            f"{median(rates):,.0f} files/s",
            "≥ 5,000 files/s",
            median(rates) >= 5000,
        )


def rescans(bench: Bench) -> Iterator[Line]:
    def measure(count: int, rounds: int) -> Rescan:
        root, index = synthetic.tree(bench.work, count), synthetic_index(bench, count)
        return rescan(root, index, count, bench.rounds(rounds))

    few, many = bench.sizes.large, bench.sizes.huge
    large, huge = measure(few, 5), measure(many, 1)
    yield Line(
        f"Rescan ({few:,} unchanged files, {count_of(bench.rounds(5), 'round')})",
        f"{large.ratio:.1f}×: {large.seconds:.2f} s against {large.find_seconds:.2f} s",
        "≤ 5× `find -printf '%s %T@\\n'`",
        large.ratio <= 5,
    )
    time_growth = (huge.seconds / many) / (large.seconds / few) - 1
    memory_growth = huge.peak_memory / large.peak_memory - 1
    yield Line(
        f"Rescan ({many:,} unchanged files, {count_of(bench.rounds(1), 'round')})",
        f"{huge.seconds:.1f} s ({time_growth:+.0%} a file, {huge.ratio:.1f}× `find`); "
        f"{huge.peak_memory / MB:.0f} MB against {large.peak_memory / MB:.0f} MB",
        f"linear and flat: time a file and peak PSS ≤ {_GROWTH:.0%} more",
        max(time_growth, memory_growth) <= _GROWTH,
    )


def rescan(library: Path, index: Path, files: int, rounds: int) -> Rescan:
    """Medians of paired rounds, with the folders in the page cache."""
    build = [*indexer_command(), "build", "--index", index, "--json"]
    find = ["find", library, "-fprintf", "/dev/null", "%s %T@\n"]
    sizes: list[int] = []
    report = json.loads(run(*build, watch=lambda command: sizes.append(tree_pss(command))).output)
    if report["status"]["indexed"] != files or report["encoded"] or report["reused"]:
        raise BenchmarkError(f"The rescan found changes: {report}")
    ours, theirs = paired(rounds, lambda: run(*build).seconds, lambda: run(*find).seconds)
    return Rescan(median_ratio(ours, theirs), median(ours), median(theirs), max(sizes))


def size(bench: Bench) -> Iterator[Line]:
    def bytes_each(count: int) -> float:
        return sum(path.stat().st_size for path in photos.files_in(synthetic_index(bench, count))) / count

    each = {count: bytes_each(count) for count in (bench.sizes.search, bench.sizes.huge)}
    measured = ", ".join(f"{amount:,.0f} bytes a photo at {count:,}" for count, amount in each.items())
    yield Line("Index on disk", measured, "≤ 3.5 KB a photo", max(each.values()) <= 3500)


def synthetic_index(bench: Bench, count: int) -> Path:
    """The one that the supervisor's row left, where there is one."""
    return kept(bench.place_for(f"synthetic-{count}"), lambda index: _build(bench, count, index))


def _rebuild(bench: Bench, count: int) -> float:
    took: list[float] = []
    kept(
        bench.place_for(f"synthetic-{count}"),
        lambda index: took.append(_build(bench, count, index)),
        anew=True,
    )
    return took[0]


def _build(bench: Bench, count: int, index: Path) -> float:
    return build_instantly(bench, synthetic.tree(bench.work, count), count, index)


def build_instantly(bench: Bench, root: Path, count: int, index: Path) -> float:
    request = Request(index, [folder_key(root)], BuildOptions(model=bench.model.name))
    start = time.perf_counter()
    report = launch.run("benchmarks.stand_ins.instant_build", request, None)
    took = time.perf_counter() - start
    if not count == report.encoded == report.status.indexed:
        raise BenchmarkError(f"The supervisor committed {report.encoded:,} of {count:,} files.")
    return took


def rescan_with_sidecars(bench: Bench) -> Iterator[Line]:
    count, work = bench.sizes.large, bench.work / "with-sidecars"
    root = synthetic.tree(work, count)

    def fill(index: Path) -> None:
        for path in list(root.glob("*/*/*.jpg")):
            path.with_suffix(".xmp").touch()
        build_instantly(bench, root, count, index)

    found = rescan(root, kept(bench.place_for(f"sidecars-{count}"), fill), count, bench.rounds(5))
    yield Line(
        f"Rescan ({count:,} photos, each with a sidecar, {count_of(bench.rounds(5), 'round')})",
        f"{found.ratio:.1f}×: {found.seconds:.2f} s against {found.find_seconds:.2f} s",
        "≤ 5× `find`",
        found.ratio <= 5,
    )


def fed(bench: Bench) -> Iterator[Line]:
    product, count = bench.tiny_product, bench.sizes.fed
    folder, web_size = (
        photos.tiny(bench.work, count, bench.samples),
        photos.originals(bench.samples / "labelled"),
    )
    for _ in range(bench.rounds(1)):
        profile = Profile(bench.work, product.scratch_index)
        before = limits.decode_seconds(web_size, _DEFAULT_FRAME)
        build = product.build(folder, environment=profile.environment, watch=profile.watch)
        decoding = mean([before, limits.decode_seconds(web_size, _DEFAULT_FRAME)])
        threads = profile.writer_threads()
        busiest = max(threads.values()) / count
        yield Line(
            f"Cores of web-size decoding that one supervisor feeds ({count:,} tiny JPEGs, a tiny model)",
            f"{decoding / busiest:.1f}: {1e3 * decoding:.2f} ms to decode ÷ {1e6 * busiest:.0f} µs. "
            f"A file costs its threads: {microseconds_each(threads, count)}. "
            f"The whole build: {count / build.seconds:,.0f} files/s",
            f"≥ {_CORES_WANTED}",
            decoding / busiest >= _CORES_WANTED,
        )
        say(f"  CPU time a file: {microseconds_each(profile.processes(), count)}. Stages: {build.stages}")
