"""What the rows share: sizes, the product as its users run it, and tools that are made ready on demand."""

import compileall
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import (
    HITS,
    QUERY,
    REPOSITORY,
    BenchmarkError,
    Finished,
    Watcher,
    Word,
    emptied,
    indexer_command,
    kept,
    run,
    say,
)
from benchmarks.inputs import photos
from benchmarks.inputs.models import default_shape, full_size_model
from benchmarks.peers.rclip import Rclip
from indexer.models import Model, find_model
from indexer.spec.model_names import FALLBACK_MODEL
from tests.support import random_models

Vectors = dict[str, NDArray[np.float32]]  # By path.


class Sizes(NamedTuple):
    """In files. The defaults are the method."""

    fed: int = 60_000
    camera: int = 300
    web: int = 500
    progressive: int = 90
    heic: int = 180
    memory: int = 120  # And ten times as many.
    slow: int = 300
    words: int = 60
    search: int = 1000
    large: int = 100_000
    huge: int = 1_000_000
    vast: int = 10_000_000
    video_seconds: int = 96
    tiles: int = 20_000
    gpu_web: int = 60_000
    gpu_camera: int = 1536
    siglip: int = 200
    host: int = 4000


QUICK = Sizes(2000, 15, 60, 9, 6, 20, 60, 4, 200, 2000, 20_000, 120_000, 16, 1000, 60, 24, 12, 200)
_ENOUGH_FOR_THE_PRECISION_CHECK = 60


class Build(NamedTuple):
    seconds: float
    precision: str
    stages: dict[str, float]


def checked_build(finished: Finished, count: int, folder: Path) -> Build:
    """What `build --json` reported, if it encoded all `count` files."""
    report = json.loads(finished.output)
    if not count == report["encoded"] == report["status"]["indexed"]:
        raise BenchmarkError(f"indexer encoded {report['encoded']:,} of {count:,} files in {folder}.")
    return Build(finished.seconds, report["status"]["precision"], report["stage_seconds"])


class Product:
    def __init__(self, work: Path, model: str, device: str) -> None:
        self.model, self.command = model, indexer_command()
        self.scratch_index = work / "scratch" / "index"
        self._device = device
        compileall.compile_dir(REPOSITORY / "indexer", quiet=2)

    def build(
        self,
        *folders: Path,
        index: Path | None = None,
        options: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        watch: Watcher | None = None,
    ) -> Build:
        """From an empty index, with the photos in the page cache."""
        count = sum(map(photos.read_into_cache, folders))
        command = self.build_command(folders, emptied(index or self.scratch_index), options)
        finished = run(*command, environment=environment, watch=watch)
        return checked_build(finished, count, folders[0])

    def build_command(self, folders: Sequence[Path], index: Path, options: Sequence[str]) -> list[Word]:
        chosen = ["--model", self.model, "--device", self._device, *options]
        return [*self.command, "build", *folders, "--index", index, "--json", *chosen]

    def search(self, index: Path, *options: Word) -> float:
        finished = run(*self.command, "search", QUERY, "--index", index, *options)
        if len(finished.output.splitlines()) != HITS:
            raise BenchmarkError(f"A search of {index} did not give {HITS} hits: {finished.output}")
        return finished.seconds

    def vectors(self, index: Path) -> Vectors:
        exported = index.with_name(f"{index.name}.npz")
        exported.unlink(missing_ok=True)
        run(*self.command, "export", exported, "--index", index)
        return read_vectors(exported)


def read_vectors(npz: Path) -> Vectors:
    with np.load(npz) as arrays:
        rows = arrays["vectors"].astype(np.float32)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return dict(zip(arrays["paths"].tolist(), rows, strict=True))


def cosines(some: Vectors, others: Vectors) -> NDArray[np.float32]:
    """For each of `some`, against the other vector of the same path."""
    return np.array([vector @ others[path] for path, vector in some.items()])


@dataclass
class Bench:
    work: Path
    samples: Path
    sizes: Sizes
    given_rounds: int | None
    device: str  # For the rows of a GPU.
    half: str  # Of the captioned photos and their words.

    @cached_property
    def _warm_up(self) -> Path:
        return photos.web_size(self.work, _ENOUGH_FOR_THE_PRECISION_CHECK, self.samples)

    @cached_property
    def product(self) -> Product:
        """For timing: random weights in the default's shape."""
        return Product(self.work, default_shape(self.work), "cpu")

    @cached_property
    def real_product(self) -> Product:
        """For quality: real weights."""
        product = Product(self.work, FALLBACK_MODEL, "cpu")
        product.build(self._warm_up)
        return product

    @cached_property
    def precision(self) -> str:
        """Of an untimed build, which converts the model and checks its precision if need be."""
        say("  Making the model ready. The first time, this takes a few minutes.")
        return self.product.build(self._warm_up).precision

    def rounds(self, usually: int = 3) -> int:
        return self.given_rounds or usually

    @cached_property
    def model(self) -> Model:
        if self.precision and (model := find_model(self.product.model)):
            return model
        raise BenchmarkError(f"The model has gone from {self.work}. Run the benchmark again.")

    @cached_property
    def tiny_product(self) -> Product:
        """With a model that costs next to nothing, and whose vectors are as long as the default's."""
        return self.tiny_product_for(random_models.SIZE)

    def tiny_product_for(self, side: int) -> Product:
        """The same, for pictures of this many pixels."""
        folder = kept(
            self.work / f"tiny-model-{side}px",
            partial(random_models.write_tiny_model, dimensions=768, size=side),
        )
        product = Product(self.work, f"local-dir:{folder}", "cpu")
        product.build(self._warm_up)
        return product

    @cached_property
    def rclip(self) -> Rclip:
        rclip = Rclip(self.work, full_size_model(self.work))
        rclip.build(self._warm_up)
        return rclip

    def place_for(self, name: str) -> Path:
        """For an index that later runs can use, until the model, the photos or the format change."""
        digest = hashlib.sha256(f"{self.model.fingerprint} {self._warm_up}".encode())
        digest.update(b"".join(path.read_bytes() for path in sorted(REPOSITORY.glob("migrations/*.sql"))))
        return self.work / "indexes" / f"{name}-{digest.hexdigest()[:8]}"
