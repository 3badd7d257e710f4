"""The rows that time a whole build, or weigh it."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import peer, photos
from benchmarks.bench import Bench
from benchmarks.processes import median_ratio, module, paired, run, tree_pss
from benchmarks.table import Line, cpu_flags, seconds
from benchmarks.work import BenchmarkError, emptied
from indexer.units import MB, count_of

_LATENCY_MS = 20


def camera(bench: Bench) -> Iterator[Line]:
    yield _against_rclip(
        bench, "Camera JPEGs", photos.camera(bench.work, bench.sizes.camera, bench.samples), 2.0
    )


def web_size(bench: Bench) -> Iterator[Line]:
    yield _against_rclip(
        bench, "Web-size JPEGs", photos.web_size(bench.work, bench.sizes.web, bench.samples), 2.3
    )


def progressive(bench: Bench) -> Iterator[Line]:
    folder = photos.progressive(bench.work, bench.sizes.progressive, bench.samples)
    yield _against_rclip(bench, "Progressive JPEGs", folder, 2.5)


def _against_rclip(bench: Bench, what: str, folder: Path, target: float) -> Line:
    rclip = bench.rclip
    ours, theirs = paired(bench.rounds(), lambda: _timed(bench, folder), lambda: rclip.build(folder))
    ratio = median_ratio(theirs, ours)
    return Line(
        _described(what, folder, ours),
        f"{ratio:.2f}×: {seconds(ours)} against {seconds(theirs)}",
        f"≥ {target}× rclip {peer.VERSION}",
        ratio >= target,
    )


def heic(bench: Bench) -> Iterator[Line]:
    folder = photos.iphone(bench.work, bench.sizes.heic, bench.samples)
    quick, full = paired(
        bench.rounds(1),  # The full decodes take minutes.
        lambda: _timed(bench, folder),
        lambda: bench.product.build(folder, full_quality=True).seconds,
    )
    ratio = median_ratio(full, quick)
    measured = f"{ratio:.1f}×: {seconds(quick)} against {seconds(full)}"
    yield Line(_described("iPhone HEICs", folder, quick), measured, "≥ 15× `--full-quality`", ratio >= 15)


def tiny(bench: Bench) -> Iterator[Line]:
    count = bench.sizes.tiny
    folder = photos.tiny(bench.work, count, bench.samples)

    def bare_rate() -> float:
        report = json.loads(run(*module("benchmarks.bare_encoder"), bench.model.name, str(count // 4)).output)
        _require_precision(report["precision"], bench.precision)
        return float(report["rate"])

    ours, bare = paired(bench.rounds(1), lambda: count / _timed(bench, folder), bare_rate)
    share = median_ratio(ours, bare)
    yield Line(
        _described("Tiny images", folder, ours),
        f"{share:.1%}: {median(ours):.1f}/s with start-up, against {median(bare):.1f}/s without",
        "≥ 90% of the bare encoder's rate",
        share >= 0.9,
    )


def memory(bench: Bench) -> Iterator[Line]:
    if sys.platform != "linux":
        raise BenchmarkError("Only Linux reports PSS. Leave this row out with --rows.")

    def peak(count: int) -> float:
        readings = [0]
        folder = photos.mixed(bench.work, count, bench.samples)
        bench.product.build(folder, watch=lambda top: readings.append(tree_pss(top)))
        return max(readings) / MB

    count = bench.sizes.memory
    few, many = map(median, paired(bench.rounds(1), lambda: peak(count), lambda: peak(10 * count)))
    yield Line(
        "Peak memory of the whole tree (PSS), web-size and camera JPEGs",
        f"{few:.0f} MB at {count:,} files, {many:.0f} MB at {10 * count:,} ({many / few - 1:+.1%})",
        "≤ 900 MB, and ≤ 10% more at ten times the files",
        max(few, many) <= 900 and many <= 1.1 * few,
    )


def avx2(bench: Bench) -> Iterator[Line]:
    what = "Web-size JPEGs with our encoder held to AVX2"
    flags = cpu_flags()
    if "avx2" not in flags:
        yield Line(what, "this CPU does not report AVX2", "none", None)
        return
    if not any(flag.startswith(("avx512", "avx_vnni", "amx")) for flag in flags):
        yield Line(what, "this CPU has nothing above AVX2, so every row is an AVX2 figure", "none", None)
        return
    cap = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    folder, rclip = photos.web_size(bench.work, bench.sizes.extra, bench.samples), bench.rclip
    precision = bench.make_ready(cap)

    def capped() -> float:
        build = bench.product.build(folder, environment=cap)
        _require_precision(build.precision, precision)
        return build.seconds

    ours, theirs = paired(bench.rounds(1), capped, lambda: rclip.build(folder))
    measured = (
        f"{median_ratio(theirs, ours):.2f}× rclip, which is not capped: "
        f"{seconds(ours)} in {precision}, against {seconds(theirs)}"
    )
    yield Line(_described(what, folder, ours), measured, "none", None)


def slow_storage(bench: Bench) -> Iterator[Line]:
    count = bench.sizes.extra
    folder = photos.web_size(bench.work, count, bench.samples)
    scratch = emptied(bench.work / "scratch" / "latency")
    shim, tally = scratch / "latency.so", scratch / "tally"
    if sys.platform != "linux" or not shutil.which("cc"):
        raise BenchmarkError("Adding latency takes Linux and a C compiler. Leave this row out with --rows.")
    run("cc", "-shared", "-fPIC", "-O2", "-o", shim, Path(__file__).with_name("latency.c"), "-ldl")
    slow_down = {"LATENCY_BELOW": str(folder), "LATENCY_MS": str(_LATENCY_MS), "LATENCY_TALLY": str(tally)}

    def delayed() -> float:
        tally.write_bytes(b"")
        took = _timed(bench, folder, slow_down | {"LD_PRELOAD": str(shim)})
        if (delays := tally.stat().st_size) < count:
            raise BenchmarkError(f"Only {delays:,} of {count:,} files were delayed: see latency.c.")
        return took

    slow, quick = paired(bench.rounds(1), delayed, lambda: _timed(bench, folder))
    share = median_ratio(quick, slow)
    yield Line(
        _described(f"Web-size JPEGs with {_LATENCY_MS} ms of latency a file", folder, slow),
        f"{share:.1%}: {seconds(slow)} against {seconds(quick)}",
        "≥ 90% of the rate without",
        share >= 0.9,
    )


def _timed(bench: Bench, folder: Path, environment: dict[str, str] | None = None) -> float:
    build = bench.product.build(folder, environment=environment)
    _require_precision(build.precision, bench.precision)
    return build.seconds


def _require_precision(used: str, expected: str) -> None:
    if used != expected:
        raise BenchmarkError(f"The precision went from {expected} to {used} after the warm-up. Run again.")


def _described(what: str, folder: Path, figures: list[float]) -> str:
    return f"{what} ({len(photos.files_in(folder)):,} files, {count_of(len(figures), 'round')})"
