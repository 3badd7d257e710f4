"""The rows that time a whole build, or weigh it."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import limits
from benchmarks.bench import Bench
from benchmarks.cpu_time import Profile
from benchmarks.harness import (
    REPOSITORY,
    BenchmarkError,
    Line,
    Watcher,
    emptied,
    median_ratio,
    module,
    paired,
    peak_memory,
    run,
    seconds,
)
from benchmarks.inputs import models, photos
from benchmarks.peers import rclip
from indexer.report.units import MB, count_of
from indexer.workers.platform import usable_cores

_LATENCY_MS = 20
_MOST_MB = 450
_MOST_HOST_TIME = 1.7  # Three quarters of what release 0.2.0 took.


def camera(bench: Bench) -> Iterator[Line]:
    folder = photos.camera(bench.work, bench.sizes.camera, bench.samples)
    yield from _against_rclip(bench, "camera", "Camera JPEGs", folder)


def web_size(bench: Bench) -> Iterator[Line]:
    folder = photos.web_size(bench.work, bench.sizes.web, bench.samples)
    yield from _against_rclip(bench, "web", "Web-size JPEGs", folder)


def progressive(bench: Bench) -> Iterator[Line]:
    folder = photos.progressive(bench.work, bench.sizes.progressive, bench.samples)
    yield from _against_rclip(bench, "progressive", "Progressive JPEGs", folder)


def _against_rclip(bench: Bench, row: str, what: str, folder: Path) -> Iterator[Line]:
    peer = bench.rclip
    theirs, ours = paired(bench.rounds(), lambda: peer.build(folder), lambda: _timed(bench, folder))
    yield _above_floor(bench, row, f"{what} against rclip {rclip.VERSION}", folder, ours, theirs)


def siglip(bench: Bench) -> Iterator[Line]:
    folder = photos.web_size(bench.work, bench.sizes.siglip, bench.samples)
    product, vectors = bench.real_product, emptied(bench.work / "scratch" / "plain") / "vectors.npz"
    loop = *module("benchmarks.peers.plain_loop"), models.open_clip_folder(bench.work), "cpu", folder, vectors
    ours, theirs = paired(bench.rounds(1), lambda: product.build(folder).seconds, lambda: run(*loop).seconds)
    ratio = median_ratio(theirs, ours)
    yield limits.held_to_floor(
        "siglip",
        _described("Web-size JPEGs with `siglip` against open_clip's plain loop", folder, ours),
        f"{ratio:.2f}×: {seconds(ours)} against {seconds(theirs)}",
        ratio,
    )


def host(bench: Bench) -> Iterator[Line]:
    """What a photo costs the decoders, from its name to a slot. That bounds a GPU."""
    product, count = bench.tiny_product_for(256), bench.sizes.host
    folder = photos.web_size(bench.work, count, bench.samples)

    def decoders() -> float:
        profile = Profile(bench.work, product.scratch_index)
        product.build(folder, environment=profile.environment, watch=profile.watch)
        return profile.processes()["decoder"] / count

    bare = partial(limits.pillow_seconds, photos.originals(bench.samples / "labelled"))
    ours, theirs = paired(bench.rounds(), decoders, bare)
    ratio = median_ratio(ours, theirs)
    yield Line(
        _described("The decoders' CPU time for a web-size JPEG", folder, ours),
        f"{ratio:.2f}×: {1e3 * median(ours):.2f} ms against {1e3 * median(theirs):.2f} ms",
        f"≤ {_MOST_HOST_TIME}× Pillow's bare decoding",
        ratio <= _MOST_HOST_TIME,
    )


def heic(bench: Bench) -> Iterator[Line]:
    folder = photos.iphone(bench.work, bench.sizes.heic, bench.samples)
    quick, full = paired(
        bench.rounds(1),  # The full decodes take a minute.
        lambda: _timed(bench, folder),
        lambda: bench.product.build(folder, options=["--full-quality"]).seconds,
    )
    yield _above_floor(bench, "heic", "iPhone HEICs against `--full-quality`", folder, quick, full)


def _above_floor(
    bench: Bench, row: str, what: str, folder: Path, ours: list[float], theirs: list[float]
) -> Line:
    """The limit is the rate of cores that did nothing but decode and encode."""
    paths, cores = photos.files_in(folder), usable_cores()
    decoding = limits.decode_seconds(paths[:30], bench.model.frame)
    encoding = _bare_encoder(bench, 32 * cores).cpu_seconds
    rate, limit = len(paths) / median(ours), cores / (decoding + encoding)
    ratio = median_ratio(theirs, ours)
    return limits.held_to_floor(
        row,
        _described(what, folder, ours),
        f"{ratio:.2f}×: {seconds(ours)} against {seconds(theirs)}. {rate:.1f}/s is {rate / limit:.0%} of the "
        f"limit ({1e3 * decoding:.0f} ms to decode, {1e3 * encoding:.0f} ms to encode in {bench.precision})",
        ratio,
    )


def _bare_encoder(bench: Bench, pictures: int) -> limits.BareEncoder:
    bare = limits.bare_encoder(bench.model.name, pictures)
    _require_precision(bare.precision, bench.precision)
    return bare


def memory(bench: Bench) -> Iterator[Line]:
    if sys.platform != "linux":
        raise BenchmarkError("Only Linux reports PSS. Leave this row out with --rows.")

    def peak(count: int) -> float:
        readings = [0]
        folder = photos.mixed(bench.work, count, bench.samples)
        _timed(bench, folder, watch=peak_memory(readings))
        return max(readings) / MB

    count = bench.sizes.memory
    few, many = map(median, paired(bench.rounds(1), lambda: peak(count), lambda: peak(10 * count)))
    yield Line(
        "Peak memory of the whole tree (PSS), web-size and camera JPEGs",
        f"{few:.0f} MB at {count:,} files, {many:.0f} MB at {10 * count:,} ({many / few - 1:+.1%})",
        f"≤ {_MOST_MB} MB, and ≤ 10% more at ten times the files",
        max(few, many) <= _MOST_MB and many <= 1.1 * few,
    )
    product, readings = bench.real_product, [0]
    product.build(photos.mixed(bench.work, count, bench.samples), watch=peak_memory(readings))
    real = max(readings) / MB
    yield Line(
        "The same with `siglip`", f"{real:.0f} MB at {count:,} files", f"≤ {_MOST_MB} MB", real <= _MOST_MB
    )


def slow_storage(bench: Bench) -> Iterator[Line]:
    count = bench.sizes.slow
    folder = photos.web_size(bench.work, count, bench.samples)
    scratch = emptied(bench.work / "scratch" / "latency")
    shim, tally = scratch / "latency.so", scratch / "tally"
    if sys.platform != "linux" or not shutil.which("cc"):
        raise BenchmarkError("Adding latency takes Linux and a C compiler. Leave this row out with --rows.")
    run(
        "cc",
        "-shared",
        "-fPIC",
        "-O2",
        "-o",
        shim,
        REPOSITORY / "benchmarks" / "stand_ins" / "latency.c",
        "-ldl",
    )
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


def _timed(
    bench: Bench, folder: Path, environment: dict[str, str] | None = None, watch: Watcher | None = None
) -> float:
    expected = bench.precision  # Asking makes the model ready.
    build = bench.product.build(folder, environment=environment, watch=watch)
    _require_precision(build.precision, expected)
    return build.seconds


def _require_precision(used: str, expected: str) -> None:
    if used != expected:
        raise BenchmarkError(f"The precision went from {expected} to {used} after the warm-up. Run again.")


def _described(what: str, folder: Path, figures: list[float]) -> str:
    return f"{what} ({len(photos.files_in(folder)):,} files, {count_of(len(figures), 'round')})"
