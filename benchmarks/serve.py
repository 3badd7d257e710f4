"""The running server: text queries at 100,000 photos, then eight clients searching during a build.

python -m benchmarks.serve [--photos N] [--new-photos N] [--model NAME]
"""

import argparse
import contextlib
import http.client
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
from PIL import Image

import indexer
from benchmarks.harness import DEFAULT_WORK, indexer_command
from benchmarks.random_models import default_shape
from indexer.store import database, models
from tests.support.synthetic_index import library

TARGET_MS = 100
CLIENTS = 8
PAGE = 60
QUERIES = 100


def queries(seed: int) -> Iterator[str]:
    """No text comes twice, so no cache can answer one."""
    subjects = ["a dog", "two children", "a red boat", "an old bridge", "a bird", "a market", "a tent"]
    places = ["on a beach", "in the snow", "at night", "by a lake", "in the rain", "at sunset"]
    choose = random.Random(seed).choice
    return (f"{choose(subjects)} {choose(places)} {seed} {number}" for number in itertools.count())


def write_photos(folder: Path, seeds: range, size: tuple[int, int] = (640, 480)) -> Path:
    folder.mkdir()
    for seed in seeds:
        colours = Image.frombytes("RGB", (8, 6), random.Random(seed).randbytes(8 * 6 * 3))
        colours.resize(size, Image.Resampling.BICUBIC).save(folder / f"{seed}.jpg")
    return folder


def add_synthetic_rows(index: Path, root: Path, count: int) -> None:
    """Random unit vectors, 200 to a folder, for files that do not exist. Two in five may be of a burst."""
    (root / "0").mkdir(parents=True)  # A build takes a missing or empty root for offline.
    noise = np.random.default_rng(0)
    with database.snapshot(index) as db:
        model = models.get(db, "active")
    with library(index, model.dimensions, model.name, model.fingerprint, root=root) as rows:
        for number in range(count):
            later = timedelta(days=20 * 365) * (number - number % 5) / count
            later += timedelta(seconds=(0, 1, 60, 120, 180)[number % 5])
            taken = f"{datetime(2005, 1, 1) + later:%Y-%m-%d %H:%M:%S}"
            content = rows.content(noise.standard_normal(model.dimensions), taken=taken, size=(6000, 4000))
            rows.file(root / str(number // 200) / f"{number}.jpg", content)


@contextlib.contextmanager
def server(index: Path) -> Iterator[tuple[int, psutil.Process]]:
    command = [*indexer_command(), "serve", "--port", "0", "--no-token", "--index", index]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield urlsplit(process.stdout.readline().strip()).port, psutil.Process(process.pid)
        finally:
            process.terminate()


def timed_search(connection: http.client.HTTPConnection, **values: str) -> float:
    """Milliseconds until the page has its first window of hits. Raises unless it is a full one."""
    start = time.perf_counter()
    connection.request("GET", f"/api/window?{urlencode(values)}")
    response = connection.getresponse()
    body = response.read()
    milliseconds = 1000 * (time.perf_counter() - start)
    if response.status != 200 or len(json.loads(body)["hits"]) < PAGE:
        raise http.client.HTTPException(f"{response.status} {body[:200]!r}")
    return milliseconds


def search_while(build: subprocess.Popen, port: int, seed: int) -> tuple[list[float], list[Exception]]:
    times, errors = [], []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for text in itertools.takewhile(lambda _: build.poll() is None, queries(seed)):
            try:
                times.append(timed_search(connection, q=text))
            except (OSError, http.client.HTTPException) as error:
                errors.append(error)
                connection.close()
    return times, errors


def report(label: str, times: list[float], extra: str = "") -> float:
    slow = statistics.quantiles(times, n=20)[-1]
    median = statistics.median(times)
    print(f"{label:<42} median {median:4.0f} ms   95% {slow:4.0f} ms   {len(times):,} queries{extra}")
    return slow


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--photos", type=int, default=100_000)
    parser.add_argument("--new-photos", type=int, default=200)
    parser.add_argument("--model", help="default: random weights in the default's shape")
    options = parser.parse_args()
    options.model = options.model or default_shape(DEFAULT_WORK)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        index = indexer.Index(scratch / "index")
        index.build(write_photos(scratch / "first", range(8)), model=options.model)
        add_synthetic_rows(index.folder, scratch / "synthetic", options.photos - 16)
        index.build(write_photos(scratch / "second", range(8, 16)))  # Its checkpoint writes the segments.
        new = write_photos(scratch / "new", range(16, 16 + options.new_photos))
        before = index.status().indexed
        print(f"{before:,} photos, model {options.model}, {PAGE} hits a query")

        with server(index.folder) as (port, process):
            slowest = 0.0
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                timed_search(connection, q="the first query loads the model")
                texts = queries(0)
                for label, filters in (
                    ("Text", {}),
                    ("Text, in one folder", {"in": str(scratch / "synthetic" / "0")}),
                    ("Text, in ten of twenty years", {"since": "2010", "until": "2019"}),
                ):
                    start = sum(process.cpu_times()[:2])
                    times = [timed_search(connection, q=next(texts), **filters) for _ in range(QUERIES)]
                    cpu = 1000 * (sum(process.cpu_times()[:2]) - start) / QUERIES
                    slowest = max(slowest, report(label, times, f"   {cpu:.0f} ms of CPU each"))

                for label, order in (("Latest additions", "score"), ("Timeline", "date")):
                    first, again = (
                        timed_search(connection, sort=order, rank=rank) for rank in ("0", "50000")
                    )
                    print(f"{label:<42} first  {first:4.0f} ms   a window further down {again:4.0f} ms")

            command = [*indexer_command(), "build", new, "--index", index.folder]
            with (
                subprocess.Popen(command, stdout=subprocess.DEVNULL) as build,
                ThreadPoolExecutor(CLIENTS) as pool,
            ):
                results = list(pool.map(lambda seed: search_while(build, port, seed), range(1, CLIENTS + 1)))
        errors = [error for _, failed in results for error in failed]
        built = index.status().indexed - before
        report(
            f"{CLIENTS} clients during a build of {built} photos", [t for times, _ in results for t in times]
        )

    is_quick = slowest < TARGET_MS and before == options.photos
    is_sound = not errors and build.returncode == 0 and built == options.new_photos
    print(f"95% of text queries under {TARGET_MS} ms: {'met' if is_quick else 'MISSED'}")
    print(
        f"No error during a whole build: {'met' if is_sound else 'MISSED'} ({len(errors)} errors)",
        *errors[:3],
    )
    return 0 if is_quick and is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
