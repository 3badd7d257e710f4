"""A library too large to photograph: empty files, each with a vector that follows from its name."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import kept

FILES_A_FOLDER = 200


def tree(work: Path, count: int) -> Path:
    def fill(root: Path) -> None:
        for first in range(0, count, FILES_A_FOLDER):
            folder = folder_of(root, first // FILES_A_FOLDER)
            folder.mkdir(parents=True)
            for number in range(first, min(count, first + FILES_A_FOLDER)):
                os.close(os.open(f"{folder}/IMG_{number:08}.jpg", os.O_CREAT | os.O_WRONLY, 0o644))
        os.sync()

    return kept(work / "photos" / f"empty-{count}", fill)


def folder_of(root: Path, folder_number: int) -> Path:
    """`root/even` and `root/odd` each hold half of the library."""
    return root / ("odd" if folder_number % 2 else "even") / f"{folder_number:05}"


def number_of(path: bytes) -> int:
    return int(path[-len("00000000.jpg") : -len(".jpg")])


def vectors_of(folder_number: int, dimensions: int) -> NDArray[np.float32]:
    """A row for each file of the folder. They share a direction, as CLIP's do, which narrows their gaps."""
    shared = np.random.default_rng(0).standard_normal(dimensions, np.float32)
    random = np.random.default_rng(1 + folder_number)
    rows = shared + 4 * (random.random((FILES_A_FOLDER, dimensions), np.float32) - 0.5)
    unit: NDArray[np.float32] = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return unit
