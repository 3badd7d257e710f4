"""`make marathon`: 70,000 mixed files with a memory hog halfway, in one command, under `--memory 2G`."""

import argparse
import contextlib
import io
import json
import statistics
import tempfile
import time
from pathlib import Path

import pillow_heif
import psutil
from PIL import Image

from indexer import Index, NoIndexError
from indexer.report.units import GB, MB
from tests.support.command import Command
from tests.support.faults import tree, tree_memory
from tests.support.models import tiny_model
from tests.support.pictures import picture, write_photo
from tests.support.sabotage import Sabotage

MIX = ["JPEG"] * 28 + ["PNG"] * 6 + ["WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIF"]
HOG_WIDTH = 101


def write_library(folder, count):
    """Each file has its own bytes, so each is decoded. Returns the hog."""
    pillow_heif.register_heif_opener()
    templates = []
    for number, kind in enumerate(MIX):
        size = (128, 96) if kind in ("TIFF", "BMP") else (160 + 16 * number, 120 + 12 * number)
        picture(number, size if kind == "JPEG" else (128, 96)).save(encoded := io.BytesIO(), kind)
        templates.append((kind.lower(), encoded.getvalue()))
    for number in range(count - 2):
        suffix, data = templates[number % len(templates)]
        path = folder / f"{number // 500:03}" / f"{number:05}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data + b"\0\0\0\x10free%08d" % number)  # A box that HEIF and AVIF allow too.
    halfway = folder / f"{count // 1000:03}"
    Image.new("L", (1, 190_000), 128).save(halfway / "thin.png")
    return write_photo(halfway / "hog.jpg", 0, (HOG_WIDTH, 64))


def watch(process, index):
    """Samples of (files indexed, the tree's PSS, its open descriptors), and the highest PSS in between."""
    samples, peak = [], 0
    while process.poll() is None:
        members = tree(process)
        with contextlib.suppress(psutil.Error, NoIndexError):
            descriptors = sum(member.num_fds() for member in members)
            samples.append((index.status().indexed, tree_memory(members), descriptors))
        for _ in range(10):
            peak = max(peak, tree_memory(members))
            time.sleep(0.05)
    return samples, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=70_000)
    count = parser.parse_args().files
    with tempfile.TemporaryDirectory() as folder, Command(Path(folder, "index"), tiny_model()) as command:
        work = Path(folder)
        hog = write_library(work / "photos", count)
        sabotage = Sabotage(work / "sabotage")
        env = sabotage.env(hogs={HOG_WIDTH: "heap"}) | {"INDEXER_CACHE": f"{work}/cache"}
        with open(work / "stderr", "w+") as log:
            process = command.start("build", work / "photos", "--memory", "2G", "--json", env=env, stderr=log)
            samples, peak = watch(process, Index(command.index))
        stderr = (work / "stderr").read_text()
        assert process.returncode == 0, stderr
        report = json.load(process.stdout)
        print(*(line for line in stderr.splitlines() if hog.name in line), sep="\n")
        assert sabotage.fired("hog_heap") == 2 and f"Quarantined {hog}" in stderr
        assert command.quarantine() == {hog.name: "out-of-memory"}
        assert report["encoded"] == report["status"]["indexed"] == count - 1
        assert command.json("check")["ok"]
    print(f"{report['encoded']:,} files in {report['seconds']:.0f} s, peak {peak // MB} MB.")
    assert peak <= 2 * GB
    for column, name, unit in ((1, "Memory (PSS, MB)", MB), (2, "Open descriptors", 1)):
        early, late = (
            statistics.median(sample[column] for sample in samples if low <= sample[0] / count < low + 0.05)
            / unit
            for low in (0.1, 0.945)
        )
        print(f"{name}: {early:.0f} after a tenth, {late:.0f} at the end ({late / early - 1:+.1%}).")
        assert abs(late / early - 1) <= 0.1


if __name__ == "__main__":
    main()
