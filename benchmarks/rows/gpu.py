"""A whole build on a GPU, beside a plain open_clip loop.

It needs no download, no photos of yours and no installation. The weights are random, in the shape of `light`.
The loop is a DataLoader with a worker for each core. The steady rate leaves out the first third.
"""

import contextlib
import json
import math
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks.bench import Bench, Product, cosines, read_vectors
from benchmarks.cpu_time import Profile, microseconds_each
from benchmarks.harness import BenchmarkError, Line, median_ratio, module, paired, run, say, seconds
from benchmarks.inputs import models, photos
from indexer.encode.devices import is_cpu, resolve_devices
from indexer.store.database import DATABASE_NAME

Timeline = Sequence[tuple[float, int]]  # A time in seconds, and the photos finished by then.
_LEAST_MEAN_COSINE = 0.99
_ENOUGH_FOR_THE_PRECISION_CHECK = 200


class Comparison:
    def __init__(self, work: Path, device: str) -> None:
        self._work, self._device, self._weights = work, device, models.full_size_model(work)
        self._product = Product(work, f"local-dir:{self._weights}", device)
        self._index, self._plain_vectors = work / "scratch" / "gpu-index", work / "scratch" / "plain.npz"
        self._our_rates: list[float] = []
        self._plain_rates: list[float] = []

    def warm_up(self, folder: Path) -> None:
        """Converts the model and checks its precision. It also brings torch into the page cache."""
        self._product.build(folder)

    def lines(self, what: str, folder: Path, rounds: int, target: float | None) -> Iterator[Line]:
        ours, plain = self._our_rates, self._plain_rates = [], []
        took, plain_took = paired(rounds, partial(self._build, folder), partial(self._plain, folder))
        ratio = median_ratio(ours, plain)
        yield Line(
            f"{what} against the plain loop",
            f"steady {ratio:.2f}×: {median(ours):,.0f}/s against {median(plain):,.0f}/s. "
            f"Whole process {median_ratio(plain_took, took):.2f}×: "
            f"{seconds(took)} against {seconds(plain_took)}",
            f"steady ≥ {target}×" if target else "none",
            ratio >= target if target else None,
        )
        vectors, reference = self._product.vectors(self._index), read_vectors(self._plain_vectors)
        same, rows = cosines(vectors, reference), list(reference.values())
        unlike = cosines(vectors, dict(zip(reference, rows[1:] + rows[:1], strict=True)))
        yield Line(
            f"{what}: cosine to the plain loop",
            f"mean {same.mean():.4f}, least {same.min():.4f} (to another photo: {unlike.mean():.2f})",
            f"mean ≥ {_LEAST_MEAN_COSINE}",
            bool(same.mean() >= _LEAST_MEAN_COSINE),
        )

    def _build(self, folder: Path) -> float:
        index, timeline = self._index, []
        profile = Profile(self._work, index) if sys.platform == "linux" else None

        def watch(top: psutil.Process) -> None:
            if profile:
                profile.watch(top)
            uri = f"{(index / DATABASE_NAME).as_uri()}?mode=ro"
            with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
                (done,) = db.execute("SELECT coalesce(max(rowid), 0) FROM vectors").fetchone()
                timeline.append((time.perf_counter(), done))

        environment = profile.environment if profile else None
        build = self._product.build(folder, index=index, environment=environment, watch=watch)
        if not timeline:
            raise BenchmarkError(f"The vectors in {index} could not be counted during the build.")
        self._our_rates.append(steady_rate(timeline))
        say(f"  indexer: {build.seconds:.1f} s, steady {self._our_rates[-1]:,.0f}/s, in {build.precision}")
        say(f"    stage_seconds: {build.stages}")
        if profile:
            kinds, count = profile.processes(), timeline[-1][1] or 1
            say(f"    CPU seconds: {', '.join(f'{kind} {used:.1f}' for kind, used in kinds.items())}")
            say(f"    CPU time a file, with start-up: {microseconds_each(kinds, count)}")
        return build.seconds

    def _plain(self, folder: Path) -> float:
        photos.read_into_cache(folder)
        finished = run(
            *module("benchmarks.peers.plain_loop"), self._weights, self._device, folder, self._plain_vectors
        )
        self._plain_rates.append(steady_rate(json.loads(finished.output)))
        say(f"  the plain loop: {finished.seconds:.1f} s, steady {self._plain_rates[-1]:,.0f}/s")
        return finished.seconds


def steady_rate(timeline: Timeline) -> float:
    """Photos a second after the first third of them; NaN where the rest came all at once."""
    total = timeline[-1][1]
    start, done = next(moment for moment in timeline if 3 * moment[1] >= total)
    end, _ = next(moment for moment in timeline if moment[1] == total)
    return (total - done) / (end - start) if end > start else math.nan


def web_size(bench: Bench) -> Iterator[Line]:
    yield from _compare(bench, "web-size JPEGs", photos.web_size, bench.sizes.gpu_web, 2.0)


def camera(bench: Bench) -> Iterator[Line]:
    yield from _compare(bench, "camera JPEGs", photos.camera, bench.sizes.gpu_camera, 4.3)


def _compare(bench: Bench, what: str, make: Callable[..., Path], count: int, target: float) -> Iterator[Line]:
    work, device, samples = bench.work, resolve_devices(bench.device)[0], bench.samples
    if not samples.is_dir():
        samples = photos.made_up_samples(work, min(bench.sizes.gpu_camera // 8 + 1, 32), 200)
        what = f"made-up {what}"
    comparison = Comparison(work, device)
    comparison.warm_up(photos.web_size(work, min(count, _ENOUGH_FOR_THE_PRECISION_CHECK), samples))
    what = f"{count:,} {what} on {_name_of(device)}"
    yield from comparison.lines(
        what, make(work, count, samples), bench.rounds(1), None if is_cpu(device) else target
    )


def _name_of(device: str) -> str:
    if not device.startswith("cuda"):
        return device
    import torch

    return torch.cuda.get_device_name(device)
