"""A whole build on a GPU, beside a plain open_clip loop. Exits with 1 if a row misses its target.

It needs no download, no photos of yours, no OpenVINO and no installation.
"""

import argparse
import contextlib
import json
import math
import os
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks import photos, random_models, table
from benchmarks.cpu_time import Profile, microseconds_each
from benchmarks.harness import DEFAULT_WORK, BenchmarkError, median_ratio, module, paired, positive, run, say
from benchmarks.product import Product, cosines, read_vectors
from benchmarks.table import Line
from indexer import IndexerError
from indexer.encode.devices import is_cpu, resolve_devices
from indexer.store.database import DATABASE_NAME

Timeline = Sequence[tuple[float, int]]  # A time in seconds, and the photos finished by then.
# By row: what its photos are, how they are made, and the least ratio to the loop's steady rate on a GPU.
_ROWS = {"web": ("web-size JPEGs", photos.web_size, 2.0), "camera": ("camera JPEGs", photos.camera, 4.3)}
_LEAST_MEAN_COSINE = 0.99
_ENOUGH_FOR_THE_PRECISION_CHECK = 200


class Comparison:
    def __init__(self, work: Path, device: str) -> None:
        self._work, self._device, self._weights = work, device, random_models.full_size_model(work)
        self._product = Product(work, f"local-dir:{self._weights}", device)
        self._index, self._plain_vectors = work / "scratch" / "gpu-index", work / "scratch" / "plain.npz"
        self._our_rates: list[float] = []
        self._plain_rates: list[float] = []
        self.precision = ""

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
            f"{table.seconds(took)} against {table.seconds(plain_took)}",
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
        self.precision = build.precision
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
            *module("benchmarks.plain_loop"), self._weights, self._device, folder, self._plain_vectors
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


def main() -> int:
    options = _options()
    work = options.work.resolve()
    os.environ["INDEXER_CACHE"] = str(work / "cache")
    web, camera = (60, 24) if options.quick else (60_000, 1536)
    counts = {"web": options.web or web, "camera": options.camera or camera}
    device = resolve_devices(options.device)[0]
    say("Making the photos and the model ready.")
    samples = options.photos or photos.made_up_samples(
        work, min(counts["camera"] // 8 + 1, 32), min(counts["web"], 200)
    )
    comparison = Comparison(work, device)
    comparison.warm_up(photos.web_size(work, min(counts["web"], _ENOUGH_FOR_THE_PRECISION_CHECK), samples))
    lines = []
    for row in [options.only] if options.only else _ROWS:
        what, make, target = _ROWS[row]
        say(f"Measuring {what}.")
        folder, is_judged = make(work, counts[row], samples), not (options.quick or is_cpu(device))
        for line in comparison.lines(
            f"{counts[row]:,} {what}", folder, options.rounds, target if is_judged else None
        ):
            lines.append(line)
            say(f"  {' | '.join(table.cells(line))}")  # So that a run which is cut short has said it.
    if options.quick:
        print("**A quick run: its sizes are too small to compare speed.**\n")
    print(table.markdown(lines))
    print(
        f"\n{_name_of(device)}; {table.hardware()}. "
        f"Random weights in the shape of {random_models.ARCHITECTURE}; "
        f"{'your photos' if options.photos else 'enlarged sample pictures with grain'}. "
        f"indexer ran in {comparison.precision}. "
        "The plain loop is a DataLoader with a worker for each core, "
        f"in {'fp32' if is_cpu(device) else 'fp16'}. "
        "The steady rate is over the last two thirds of the photos."
    )
    return int(any(line.met is False for line in lines))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("--device", default="cuda", help="cuda, cuda:N, mps or cpu; every side gets one device")
    add("--photos", type=Path, metavar="DIR", help="with JPEGs in camera/ and web-size ones in labelled/")
    add("--web", type=positive, metavar="N", help="files of web size (default: 60,000)")
    add("--camera", type=positive, metavar="N", help="files of camera size (default: 1,536)")
    add("--only", choices=list(_ROWS), help="one kind of photo")
    add("--rounds", type=positive, default=1, metavar="N")
    add("--work", type=Path, default=DEFAULT_WORK, metavar="DIR", help="kept between runs: about 14 GB")
    add("--quick", action="store_true", help="small sizes, to see that it works")
    return parser.parse_args()


def _name_of(device: str) -> str:
    if not device.startswith("cuda"):
        return device
    import torch

    return torch.cuda.get_device_name(device)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchmarkError, IndexerError) as error:
        sys.exit(str(error))
