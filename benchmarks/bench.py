"""What the table's rows share: sizes, the tools, each made ready when a row first needs it."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmarks import photos
from benchmarks.harness import REPOSITORY, BenchmarkError, kept, say
from benchmarks.peer import Rclip
from benchmarks.product import Product
from benchmarks.random_models import default_shape, full_size_model
from indexer.models import Model, find_model
from indexer.spec.model_names import FALLBACK_MODEL
from tests.support.random_models import write_tiny_model


class Sizes(NamedTuple):
    """In files. The defaults are the method."""

    fed: int = 60_000
    stand_ins: int = 60_000
    death: int = 2000
    camera: int = 300
    web: int = 500
    progressive: int = 90
    heic: int = 180
    tiny: int = 1200
    memory: int = 120  # And ten times as many.
    extra: int = 300  # For AVX2 and for slow storage.
    search: int = 1000
    large: int = 100_000
    huge: int = 1_000_000
    video_seconds: int = 96


QUICK = Sizes(2000, 15_000, 300, 15, 60, 9, 6, 60, 20, 60, 200, 2000, 20_000, 16)
_ENOUGH_FOR_THE_PRECISION_CHECK = 60


class Bench:
    def __init__(self, work: Path, samples: Path, sizes: Sizes, rounds: int | None) -> None:
        self.work, self.samples, self.sizes = work, samples, sizes
        self._rounds = rounds
        self._warm_up = photos.web_size(work, _ENOUGH_FOR_THE_PRECISION_CHECK, samples)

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
        say("  Making the model ready. The first time, this takes a few minutes.")
        return self.make_ready({})

    def make_ready(self, environment: dict[str, str]) -> str:
        """An untimed build, which converts the model and checks its precision if need be. Returns that."""
        return self.product.build(self._warm_up, environment=environment).precision

    def rounds(self, usually: int = 3) -> int:
        return self._rounds or usually

    @cached_property
    def model(self) -> Model:
        if self.precision and (model := find_model(self.product.model)):
            return model
        raise BenchmarkError(f"The model has gone from {self.work}. Run the benchmark again.")

    @cached_property
    def tiny_product(self) -> Product:
        """With a model that costs next to nothing, and whose vectors are as long as the default's."""
        folder = kept(self.work / "tiny-model-768", lambda folder: write_tiny_model(folder, dimensions=768))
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
