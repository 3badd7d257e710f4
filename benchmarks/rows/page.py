"""The server under queries, and the page in Chromium while a large library is scrolled by."""

import contextlib
import http.client
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil
from PIL import Image

import indexer
from benchmarks.bench import Bench
from benchmarks.harness import BenchmarkError, Line, emptied, indexer_command
from indexer.report.units import MB
from indexer.store import database, models
from tests.support.synthetic_index import library

TARGET_MS = 100
CLIENTS = 8
PAGE = 120  # Hits that the page asks for at first.
QUERIES = 100
NEW_PHOTOS = 200
GROWTH_ALLOWED = 1.25  # From a tenth of the way to the end.
PICTURES = 20
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]

# Goes on a screen at a time, each when all its pictures are there, until this many have been seen.
SCROLL = """async (wanted) => {
    window.seen ??= new Uint8Array(1_000_000);
    for (window.count ??= 0; count < wanted; scrollBy(0, innerHeight - 150)) {
        let tiles;
        do {
            await new Promise(done => setTimeout(done, 20));
            tiles = [...document.querySelectorAll('.tile')].filter(tile => {
                const { top, bottom } = tile.getBoundingClientRect();
                return bottom > 0 && top < innerHeight;
            });
        } while (!tiles.length || !tiles.every(tile => tile.querySelector('img')));
        for (const { dataset: { rank } } of tiles) count += !seen[rank]++;
    }
}"""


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
def server(index: Path) -> Iterator[int]:
    command = [*indexer_command(), "serve", "--port", "0", "--no-token", "--index", index]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield urlsplit(process.stdout.readline().strip()).port
        finally:
            process.terminate()


def timed_search(connection: http.client.HTTPConnection, **values: str) -> float:
    """Milliseconds until the page has its first window of hits. Raises unless it is a full one."""
    start = time.perf_counter()
    connection.request("POST", "/v1/search", json.dumps(values | {"top": PAGE, "stack": True}))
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
                times.append(timed_search(connection, text=text))
            except (OSError, http.client.HTTPException) as error:
                errors.append(error)
                connection.close()
    return times, errors


def searches(bench: Bench) -> Iterator[Line]:
    count, scratch = bench.sizes.large, emptied(bench.work / "scratch" / "serve")
    index = indexer.Index(scratch / "index")
    index.build(write_photos(scratch / "first", range(8)), model=bench.model.name)
    add_synthetic_rows(index.folder, scratch / "synthetic", count - 16)
    index.build(write_photos(scratch / "second", range(8, 16)))  # Its checkpoint writes the segments.
    new = write_photos(scratch / "new", range(16, 16 + NEW_PHOTOS))
    with server(index.folder) as port:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            timed_search(connection, text="the first query loads the model")
            texts = queries(0)
            for label, filters in (
                ("", {}),
                (", in one folder", {"in": str(scratch / "synthetic" / "0")}),
                (", in ten of twenty years", {"since": "2010", "until": "2019"}),
            ):
                times = [timed_search(connection, text=next(texts), **filters) for _ in range(QUERIES)]
                slow = statistics.quantiles(times, n=20)[-1]
                yield Line(
                    f"A query on the page ({count:,} photos{label})",
                    f"median {statistics.median(times):.0f} ms, and 95% within {slow:.0f} ms",
                    f"95% < {TARGET_MS} ms",
                    slow < TARGET_MS,
                )
        command = [*indexer_command(), "build", new, "--index", index.folder]
        with (
            subprocess.Popen(command, stdout=subprocess.DEVNULL) as build,
            ThreadPoolExecutor(CLIENTS) as pool,
        ):
            results = list(pool.map(lambda seed: search_while(build, port, seed), range(1, CLIENTS + 1)))
    times, errors = ([one for result in results for one in result[part]] for part in (0, 1))
    if build.returncode or index.status().indexed != count + NEW_PHOTOS:
        raise BenchmarkError(f"The build beside the server did not index all of {new}.")
    yield Line(
        f"{CLIENTS} clients during a build of {NEW_PHOTOS} photos",
        f"{len(times):,} queries, median {statistics.median(times):.0f} ms; {len(errors)} errors",
        "no error",
        not errors,
    )


def write_library(folder: Path, count: int) -> Path:
    """Each row has a file of its own, which is a link to one of a few pictures."""
    pictures = sorted(write_photos(folder / "pictures", range(PICTURES), (160, 120)).iterdir())
    (root := folder / "photos").mkdir()
    noise = np.random.default_rng(0)
    with library(folder / "index", root=root) as rows:
        for number in range(count):
            os.link(pictures[number % PICTURES], path := root / f"{number}.jpg")
            rows.file(path, rows.content(noise.standard_normal(8), size=(int(noise.integers(320, 900)), 480)))
    return folder / "index"


def held(page: Any) -> dict[str, float]:
    """Nodes count those that are off the page and not yet freed, so a leak of tiles would show."""
    page.wait_for_timeout(3000)  # For a window that is on its way.
    session = page.context.new_cdp_session(page)
    session.send("HeapProfiler.collectGarbage")
    processes = page.context.browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")[
        "processInfo"
    ]
    return {
        "nodes": session.send("Memory.getDOMCounters")["nodes"],
        "script heap, MB": session.send("Runtime.getHeapUsage")["usedSize"] / MB,
        "whole browser, MB": sum(psutil.Process(each["id"]).memory_full_info().pss for each in processes)
        / MB,
    }


def scrolling(bench: Bench) -> Iterator[Line]:
    from playwright.sync_api import sync_playwright  # The machine of a GPU may lack it.

    count, figures = bench.sizes.tiles, []
    stops = count // 10, count - 200  # At the very end the window is smaller.
    with (
        server(write_library(emptied(bench.work / "scratch" / "page"), count)) as port,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        page = browser.new_page(viewport={"width": 700, "height": 1400}, reduced_motion="reduce")
        page.goto(f"http://127.0.0.1:{port}/")
        for stop in stops:
            page.evaluate(SCROLL, stop)
            figures.append(held(page))
    early, late = figures
    yield Line(
        f"Chromium after {stops[0]:,} and {stops[1]:,} tiles, every picture loaded",
        "; ".join(f"{name} {early[name]:,.1f} and {late[name]:,.1f}" for name in early),
        f"≤ {GROWTH_ALLOWED}×",
        all(late[name] <= GROWTH_ALLOWED * early[name] for name in early),
    )
