"""A build that finds nothing changed, beside `find`; and the same on storage that is slow.

python -m benchmarks.rescan [--files N] [--per-folder N] [--rounds N] [--slow]
"""

import argparse
import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.processes import tree_pss
from indexer.paths import folder_key, stamp_of
from indexer.store import files as stored_files
from indexer.store import jobs, models, roots, segments, vectors
from indexer.store.writer import open_writer
from indexer.units import MB

TARGET_RATIO = 5
DIMENSIONS = 512
LATENCY = 0.02
COMMAND = [sys.executable, "-m", "indexer"]

# Loaded by every Python process of the build, so that each look at the library is a round trip.
_SLOW_STORAGE = """
import os, time

def slowed(call):
    def slow(path, **options):
        if isinstance(path, bytes) and path.startswith({library!r}):
            time.sleep({latency})
        return call(path, **options)
    return slow

os.stat, os.lstat, os.scandir = map(slowed, (os.stat, os.lstat, os.scandir))
"""


def make_library(work: Path, files: int, per_folder: int) -> tuple[Path, Path]:
    """Empty files, and the index that a build would have made of them: a vector each, and segments."""
    library, index = work / "photos", work / "index"
    unit = np.full(DIMENSIONS, DIMENSIONS**-0.5, "<f2").tobytes()
    with open_writer(index, create=True) as writer:
        db = writer.db
        db.execute("PRAGMA synchronous = OFF")
        models.choose(db, "basic", "never loaded", DIMENSIONS, False)
        roots.register(db, folder_key(library), None, None)
        (root,), model = roots.listed(db), models.being_built(db)
        assert model
        for number in range(files):
            album, place = divmod(number, per_folder)
            if not place:
                folder = folder_key(library / f"{2000 + album // 50}" / f"album {album:06}")
                os.makedirs(folder)
            name = b"IMG_%07d.JPG" % number
            os.close(os.open(folder + name, os.O_CREAT, 0o644))
            stamp = stamp_of(os.stat(folder + name))
            stored_files.add(db, root.id, folder, [(name, *stamp)])
            file_id = number + 1
            content = vectors.add_content(db, number.to_bytes(32), 4000, 3000, None)
            vectors.store(db, content, model.id, vector=unit, sketch=bytes(256), recipe=1, full_quality=False)
            vectors.attach(db, file_id, content, stamp)
            jobs.finish(db, file_id)
            if number % 20_000 == 0:
                db.commit()
        while plan := segments.plan_tail(db, model.id, DIMENSIONS, at_least=1):
            segments.record(db, plan, segments.write(index, db, plan))
        db.commit()
    return library, index


def _environment(work: Path) -> dict[str, str]:
    """An installed package has its bytecode compiled."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(work / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return environment


def _timed(command: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU in the whole tree."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _watched(command: list[str], environment: dict[str, str]) -> tuple[dict[str, object], int]:
    """The build's report, and its tree's peak PSS."""
    peak = 0
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as build:
        while build.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, tree_pss(build))
            time.sleep(0.01)
        return json.load(build.stdout), peak


def measure(work: Path, files: int, rounds: int, per_folder: int = 200) -> dict[str, float]:
    """Medians of paired rounds, with the folders in the page cache."""
    library, index = make_library(work, files, per_folder)
    return compare(library, index, files, rounds, _environment(work))


def compare(
    library: Path, index: Path, files: int, rounds: int, environment: dict[str, str]
) -> dict[str, float]:
    build = [*COMMAND, "build", "--index", str(index), "--json"]
    find = ["find", str(library), "-printf", "%s %T@\n"]
    _timed(build, environment)
    report, peak = _watched(build, environment)
    status = report["status"]
    if not isinstance(status, dict) or status["indexed"] != files or report["encoded"] or report["reused"]:
        raise RuntimeError(f"The rescan found changes: {report}")
    pairs = [(*_timed(build, environment), *_timed(find, environment)) for _ in range(rounds)]
    return {
        "files": files,
        "ratio": statistics.median(ours / theirs for ours, _, theirs, _ in pairs),
        "cpu_ratio": statistics.median(ours / theirs for _, ours, _, theirs in pairs),
        "seconds": statistics.median(pair[0] for pair in pairs),
        "find_seconds": statistics.median(pair[2] for pair in pairs),
        "peak_memory": peak,
    }


def measure_slow(work: Path, files: int, per_folder: int) -> dict[str, float]:
    """Files a second that the scanner gets through when each `stat` and each listing takes 20 ms."""
    library, index = make_library(work, files, per_folder)
    (work / "sitecustomize.py").write_text(_SLOW_STORAGE.format(library=folder_key(library), latency=LATENCY))
    build = [*COMMAND, "build", "--index", str(index), "--json"]
    environment = _environment(work) | {"PYTHONPATH": str(work)}
    report = json.loads(subprocess.run(build, env=environment, capture_output=True, check=True).stdout)
    return {"files": files, "files_per_second": files / report["stage_seconds"]["scan"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--per-folder", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--slow", action="store_true", help="add 20 ms to every stat and listing")
    options = parser.parse_args()
    print(f"{options.files:,} unchanged files, {options.per_folder:,} to a folder")
    with tempfile.TemporaryDirectory() as work:
        if options.slow:
            rate = measure_slow(Path(work), options.files, options.per_folder)["files_per_second"]
            print(f"{rate:,.0f} files/s at {LATENCY * 1000:.0f} ms a call")
            return
        result = measure(Path(work), options.files, options.rounds, options.per_folder)
    print(
        f"{result['seconds']:.2f} s beside find's {result['find_seconds']:.2f} s: {result['ratio']:.1f}× "
        f"(target {TARGET_RATIO}×; {result['cpu_ratio']:.1f}× in CPU time), "
        f"peak memory {result['peak_memory'] / MB:.0f} MB"
    )


if __name__ == "__main__":
    main()
