"""The page in Chromium: what it holds while every tile of a large library is scrolled by and loaded.

python -m benchmarks.page [--photos N]
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.serve import server, write_photos
from tests.support.synthetic_index import library

GROWTH_ALLOWED = 1.25  # From a tenth of the way to the end.
PICTURES = 20
MB = 1 << 20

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


def held(page: Page) -> dict[str, float]:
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--photos", type=int, default=20_000)
    count = parser.parse_args().photos
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-gpu",
    ]
    with (
        tempfile.TemporaryDirectory() as name,
        server(write_library(Path(name).resolve(), count)) as (port, _),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 700, "height": 1400}, reduced_motion="reduce")
        page.goto(f"http://127.0.0.1:{port}/")
        figures = []
        for stop in (count // 10, count // 2, count - 200):  # At the very end the window is smaller.
            page.evaluate(SCROLL, stop)
            figures.append(held(page))
            print(
                f"After {stop:>7,} tiles:",
                "   ".join(f"{k} {v:,.1f}" for k, v in figures[-1].items()),
                flush=True,
            )
        page.evaluate(SCROLL, count)
        print(f"All {count:,} were seen.")
    is_bounded = all(figures[-1][name] <= GROWTH_ALLOWED * first for name, first in figures[0].items())
    print(f"Nothing grew by more than a quarter: {'met' if is_bounded else 'MISSED'}")
    return 0 if is_bounded else 1


if __name__ == "__main__":
    sys.exit(main())
