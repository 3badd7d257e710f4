"""Times `indexer duplicates` on synthetic libraries with planted copies, and checks what it finds.

    python -m benchmarks.duplicates [--photos N] [--frames N ...]

The library's rows are made to be hard: all vectors share a direction, as CLIP's do; a tenth of the photos are
pale pages of one layout and brightness; and each planted near copy has a look-alike that must stay out. It
has no files, so it times the search for candidates.

The tripod's frames are real JPEGs with one vector, which differ only in noise and a slight flicker. Ten have
a half-size copy, in one row with its EXIF and in the other without.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from indexer import decode
from indexer.spec.frame import Frame
from tests.support.synthetic_index import library

DIMENSIONS = 512
PLANT_EVERY = 20
COPIES = 10
FRAME = Frame(224, 224)

Groups = set[tuple[tuple[str, ...], bool]]


def plant(folder: Path, count: int) -> Groups:
    """Writes the index, and returns the groups that it holds."""
    random = np.random.default_rng(0)
    shared = random.standard_normal(DIMENSIONS) * 1.2
    page = np.pad(np.full((12, 12), 215.0), 2, constant_values=250)
    planted = set()

    def grey(cells: np.ndarray) -> bytes:
        return cells.clip(0, 255).astype(np.uint8).tobytes()

    with library(folder, DIMENSIONS) as index:
        number = rows = 0
        while rows < count:
            number += 1
            rows += 1
            vector = shared + random.standard_normal(DIMENSIONS)
            if number % 10 == 5:
                cells = page + random.normal(0, 2.5, (16, 16))
            else:
                shapes = np.kron(random.normal(0, 35, (4, 4)), np.ones((4, 4)))
                cells = random.normal(115, 25) + shapes + random.normal(0, 15, (16, 16))
            path = f"/photos/{number // 200}/{number}"
            content = index.content(vector, sketch=grey(cells), size=(6000, 4000))
            index.file(f"{path}.jpg", content)
            if number % PLANT_EVERY == 0:
                close = vector + random.normal(0, 0.3, DIMENSIONS)
                noisy = grey(cells + random.normal(0, 0.7, (16, 16)))
                index.file(f"{path}-small.jpg", index.content(close, sketch=noisy, size=(1200, 800)))
                moved = grey(np.roll(cells, 1, axis=1))
                index.file(f"{path}-next.jpg", index.content(close, sketch=moved, size=(6000, 4000)))
                planted.add(((f"{path}.jpg", f"{path}-small.jpg"), False))
                rows += 2
            elif number % PLANT_EVERY == 1:
                index.file(f"{path}-copy.jpg", content)
                planted.add(((f"{path}.jpg", f"{path}-copy.jpg"), True))
    return planted


def film(folder: Path, count: int) -> dict[str, Groups]:
    """Writes the frames, and an index for each kind of copy. Returns the groups that each index holds."""
    random = np.random.default_rng(0)
    colours = Image.fromarray(random.integers(30, 220, (12, 18, 3), np.uint8))
    scene = np.asarray(colours.resize((480, 320), Image.Resampling.BICUBIC), np.float32)
    planted: dict[str, Groups] = {"with": set(), "without": set()}
    with library(folder / "with") as dated, library(folder / "without") as undated:
        indexes = {"with": dated, "without": undated}

        def save(path: Path, image: Image.Image, quality: int, exif: bytes, *kinds: str) -> None:
            image.save(path, quality=quality, exif=exif)
            picture, status = decode.inspect(io.BytesIO(path.read_bytes()), FRAME), path.stat()
            sketch, taken = decode.sketch(picture.pixels(), FRAME), picture.metadata.taken
            for index in map(indexes.__getitem__, kinds):
                content = index.content(np.ones(8), sketch=sketch, size=image.size, taken=taken)
                file = index.file(path, content, size=status.st_size)
                query = "UPDATE files SET mtime_ns = ?, ctime_ns = ? WHERE id = ?"
                index.db.execute(query, (status.st_mtime_ns, status.st_ctime_ns, file))

        for number in range(count):
            noise = 2 * random.standard_normal((320, 480, 1), np.float32)
            pixels = (scene * random.uniform(0.995, 1.005) + noise).round().clip(0, 255).astype(np.uint8)
            tags = Image.Exif()
            tags[0x8769] = {0x9003: f"{datetime(2024, 6, 30) + timedelta(seconds=number):%Y:%m:%d %H:%M:%S}"}
            save(path := folder / f"{number}.jpg", Image.fromarray(pixels), 92, tags.tobytes(), *indexes)
            if number % max(1, count // COPIES) == 0:
                with Image.open(path) as frame:
                    half = frame.resize((240, 160))
                for kind, exif in (("with", tags.tobytes()), ("without", b"")):
                    save(copy := folder / f"{number}-{kind}.jpg", half, 85, exif, kind)
                    planted[kind].add(((str(path), str(copy)), False))
    return planted


def measure(label: str, index: Path, planted: Groups) -> tuple[bool, float]:
    """Prints a row. Returns whether the groups are right, and the seconds. CPU time includes the decoders."""
    command = [sys.executable, "-m", "indexer", "duplicates", "--json", "--index", index]
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    seconds, peak = time.monotonic() - start, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    found = {(tuple(group["paths"]), group["exact"]) for group in json.loads(printed)}
    print(
        f"{label}: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {peak} MB;",
        f"{len(found & planted):,} of {len(planted):,} planted groups, and {len(found - planted):,} others",
        flush=True,
    )
    return found == planted, seconds


def main() -> int:
    parser = argparse.ArgumentParser(description="Times `indexer duplicates`.")
    parser.add_argument("--photos", type=int, default=100_000, help="in the library, or 0 for none")
    parser.add_argument("--frames", type=int, nargs="*", default=[200, 2000], help="from the tripod")
    options, passed = parser.parse_args(), []
    if count := options.photos:
        with tempfile.TemporaryDirectory() as scratch:
            is_right, seconds = measure(f"{count:,} photos", Path(scratch), plant(Path(scratch), count))
            passed.append(is_right and seconds <= 120 * max(1, count / 100_000))
    for count in options.frames:
        with tempfile.TemporaryDirectory() as scratch:
            for kind, planted in film(Path(scratch), count).items():
                label = f"{count:,} tripod frames, copies {kind} EXIF"
                passed.append(measure(label, Path(scratch, kind), planted)[0])
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
