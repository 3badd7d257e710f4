"""indexer as its users run it, with a check that each run did its work."""

import compileall
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks import photos
from benchmarks.harness import (
    REPOSITORY,
    BenchmarkError,
    Finished,
    Watcher,
    Word,
    emptied,
    indexer_command,
    run,
)

Vectors = dict[str, NDArray[np.float32]]  # By path.
QUERY = "a dog on a beach"
HITS = 10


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
