"""Folders of any size, made from a few real photos.

Each file has bytes of its own, so that no vector is reused, and the camera's own bitstream.
"""

import hashlib
import importlib.util
import os
import shutil
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import REPOSITORY, BenchmarkError, kept
from indexer.workers.platform import usable_cores

DEFAULT_SAMPLES = REPOSITORY.parent / "shared" / "data"
JPEG = (".jpg", ".jpeg")
_FILES_A_FOLDER = 500
_TINY = (32, 32)
_SCENES = ("astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "motorcycle_left.png", "rocket.jpg")
# Size, grain and quality that give a camera's 3 MB a file, and a web photo's 110 KB.
_KINDS = {"camera": ((4000, 3000), 3.5, 93), "labelled": ((500, 375), 6.0, 96)}


def camera(work: Path, count: int, samples: Path = DEFAULT_SAMPLES) -> Path:
    return repeated(work, "camera", count, originals(samples / "camera"))


def web_size(work: Path, count: int, samples: Path = DEFAULT_SAMPLES) -> Path:
    return repeated(work, "web", count, originals(samples / "labelled"))


def progressive(work: Path, count: int, samples: Path = DEFAULT_SAMPLES) -> Path:
    return repeated(work, "progressive", count, originals(samples / "progressive"))


def mixed(work: Path, count: int, samples: Path = DEFAULT_SAMPLES) -> Path:
    """Web-size JPEGs, with a camera's for every tenth."""
    small, large = originals(samples / "labelled"), originals(samples / "camera")
    sources = [path if place % 10 else large[place // 10 % len(large)] for place, path in enumerate(small)]
    return repeated(work, "mixed", count, sources)


def iphone(work: Path, count: int, samples: Path = DEFAULT_SAMPLES) -> Path:
    folder = samples / "formats" / "heic"
    sources = [path for path in originals(folder, (".heic",)) if b"iPhone" in path.read_bytes()]
    if not sources:
        raise BenchmarkError(f"No HEIC in {folder} is from an iPhone. Add some.")
    return repeated(work, "iphone", count, sources)


def tiny(work: Path, count: int, samples: Path = DEFAULT_SAMPLES) -> Path:
    sources = originals(samples / "labelled")

    def shrink(folder: Path) -> None:
        for source in sources:
            with Image.open(source) as picture:
                picture.convert("RGB").resize(_TINY).save(folder / f"{source.stem}.jpg", quality=90)

    shrunk = kept(work / "photos" / f"shrunk-{signature(sources)}", shrink)
    return repeated(work, "tiny", count, originals(shrunk))


def copies(work: Path, count: int, samples: Path = DEFAULT_SAMPLES) -> Path:
    """The exception: ten web-size photos over and over, byte for byte."""
    sources = originals(samples / "labelled")[:10]

    def fill(folder: Path) -> None:
        for number in range(count):
            shutil.copyfile(sources[number % len(sources)], folder / f"{number:07}.jpg")

    return kept(work / "photos" / f"copies-{count}-{signature(sources)}", fill)


def originals(folder: Path, suffixes: Sequence[str] = JPEG) -> list[Path]:
    if found := sorted(path for path in folder.glob("*") if path.suffix.lower() in suffixes):
        return found
    raise BenchmarkError(
        f"{folder} holds no {suffixes[0]} files, and no photos come with the source. Give --photos a folder "
        "with JPEGs in camera/, progressive/ and labelled/ (web-size, named like 17_golden_retriever.jpg), "
        "and iPhone photos in formats/heic/."
    )


def repeated(work: Path, name: str, count: int, sources: Sequence[Path]) -> Path:
    """A folder of `count` distinct files, which go through the sources in turn."""

    def fill(folder: Path) -> None:
        def write_copies(place: int) -> None:
            data, suffix = sources[place].read_bytes(), sources[place].suffix.lower()
            mark = _comment if suffix in JPEG else _free_box
            for number in range(place, count, len(sources)):
                path = folder / f"{number // _FILES_A_FOLDER:04}" / f"{number:07}{suffix}"
                path.write_bytes(mark(data, b"copy %d" % number))

        for first in range(0, count, _FILES_A_FOLDER):
            (folder / f"{first // _FILES_A_FOLDER:04}").mkdir()
        with ThreadPoolExecutor(usable_cores()) as threads:
            list(threads.map(write_copies, range(len(sources))))
        os.sync()  # Or the writing would go on during a timed run.

    return kept(work / "photos" / f"{name}-{count}-{signature(sources)}", fill)


def signature(sources: Sequence[Path]) -> str:
    """Changes with the photos, so that what was made from others is not used."""
    listing = repr([(path.name, path.stat().st_size) for path in sources])
    return hashlib.sha256(listing.encode()).hexdigest()[:8]


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def read_into_cache(folder: Path) -> int:
    """Returns the number of files."""
    paths = files_in(folder)
    for path in paths:
        path.read_bytes()
    return len(paths)


def _comment(jpeg: bytes, text: bytes) -> bytes:
    """It follows the first segment, since JFIF and EXIF each ask to come first."""
    cut = 4 + int.from_bytes(jpeg[4:6])
    return jpeg[:cut] + b"\xff\xfe" + struct.pack(">H", 2 + len(text)) + text + jpeg[cut:]


def _free_box(heic: bytes, text: bytes) -> bytes:
    """It comes last, since the other boxes hold offsets into the file."""
    return heic + struct.pack(">I4s", 8 + len(text), b"free") + text


def made_up_samples(work: Path, camera: int, web: int) -> Path:
    """Parts of scikit-image's pictures, recoloured, enlarged and given grain. Laid out as `--photos` is."""
    package = importlib.util.find_spec("skimage")
    if package is None or package.origin is None:
        raise BenchmarkError("The sample pictures come with scikit-image. Install it, or give --photos.")
    scenes = Path(package.origin).with_name("data")

    def write(folder: Path) -> None:
        def make(kind: str, seed: int) -> None:
            size, grain, quality = _KINDS[kind]
            (folder / kind).mkdir(exist_ok=True)
            picture = _variation(scenes / _SCENES[seed % len(_SCENES)], size, grain, seed)
            picture.save(folder / kind / f"{seed}.jpg", quality=quality, subsampling="4:2:2")

        with ThreadPoolExecutor(usable_cores()) as threads:
            list(threads.map(make, ["camera"] * camera + ["labelled"] * web, range(camera + web)))

    return kept(work / "photos" / f"made-up-{camera}-{web}", write)


def _variation(scene: Path, size: tuple[int, int], grain: float, seed: int) -> Image.Image:
    """Unlike enough from the others to count as a new photo in the precision check, under any weights."""
    random = np.random.default_rng(seed)
    with Image.open(scene) as opened:
        whole = Image.fromarray(np.asarray(opened.convert("RGB"))[..., random.permutation(3)])
    share = random.uniform(0.5, 1)
    left, top = random.uniform(0, 1 - share, 2) * whole.size
    box = left, top, left + share * whole.width, top + share * whole.height
    pixels = np.asarray(whole.resize(size, Image.Resampling.BICUBIC, box), np.float32)
    pixels *= random.uniform(0.6, 1.3, 3)
    pixels += grain * random.standard_normal((size[1], size[0], 1), np.float32)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
