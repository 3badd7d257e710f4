"""The check that a reduced precision must pass: the user's own photos, against fp32, on this machine."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from indexer.encode.failures import is_gpu_failure, is_memory_failure
from indexer.encode.transformer import unit_length
from indexer.encode.weights import Array

FULL = "fp32"
SAMPLE_COUNT = 24
CALIBRATION_COUNT = 8  # These samples tune int8, and only the others judge it.
LEAST_MEAN_COSINE = 0.996
LEAST_COSINE = 0.97
_WORTHWHILE = 0.9  # A candidate may take this share of the time of the best before it.
_HOPELESS = 10  # Times fp32's time: a CPU may offer a precision that it only emulates.
_SAME_PICTURE = 0.9  # Correlation of the pixels, as in a burst or from a tripod.
_TIMED_BATCH = 4

Run = Callable[[Array], Array]  # From pixels to vectors of any length.


class Runtime(Protocol):
    """A recipe is a way to run the tower. Its name is a precision, then perhaps a dot and a variant."""

    machine: str  # All that a verdict depends on, apart from the model.
    streams: int
    ladders: list[list[str]]  # Down each ladder, recipes get slower and more faithful.
    compares_speed: bool

    def load(self, recipe: str, calibration: Array | None = None, exported: Path | None = None) -> Run:
        """A recipe that is tuned on photos needs either those, or what `export` made of it."""

    def load_exact(self) -> Run:
        """fp32 for a few images, beside another recipe."""

    def export(self, recipe: str, run: Run) -> memoryview | None:
        """None where the recipe's name is enough to load it again."""


class Samples(NamedTuple):
    pixels: Array
    vectors: Array  # In fp32.

    @property
    def complete(self) -> bool:
        return len(self.pixels) >= SAMPLE_COUNT

    def extended(self, pixels: Array, vectors: Array) -> "Samples":
        """With those of these pictures that can tell us something: detailed, and new."""
        samples = self
        for picture, vector in zip(pixels, vectors, strict=True):
            if samples.complete:
                break
            if np.isfinite(vector).all() and looks_like_a_photo(picture) and _is_new(picture, samples.pixels):
                samples = Samples(
                    np.concatenate([samples.pixels, [picture]]), np.vstack([samples.vectors, vector])
                )
        return samples


class Trial(NamedTuple):
    recipe: str
    mean_cosine: float
    least_cosine: float
    seconds: float  # Of CPU time an image.

    @property
    def passed(self) -> bool:
        return self.mean_cosine >= LEAST_MEAN_COSINE and self.least_cosine >= LEAST_COSINE  # False for NaN.


class Choice(NamedTuple):
    recipe: str
    run: Run | None  # None for fp32.
    trials: list[Trial]


def precision_of(recipe: str) -> str:
    return recipe.partition(".")[0]


def looks_like_a_photo(picture: Array) -> bool:
    """Neither blank nor noise, which would pass or fail for reasons that no photo shares."""
    rows = picture[::4, :, 1].astype(np.float32)
    contrast, detail = rows.std(), np.abs(np.diff(rows)).mean()
    return bool(contrast >= 15 and 1 <= detail <= 0.8 * contrast)


def _is_new(picture: Array, others: Array) -> bool:
    sketches = np.concatenate([picture[None, ::4, ::4, 1], others[:, ::4, ::4, 1]]).reshape(
        1 + len(others), -1
    )
    sketches = unit_length(sketches - sketches.mean(1, keepdims=True))
    return not (sketches[1:] @ sketches[0] >= _SAME_PICTURE).any()


def measure(recipe: str, run: Run, pixels: Array, expected: Array, patience: float = math.inf) -> Trial:
    """In CPU time, which busy decoders do not stretch. The quickest batch counts: the first one warms up.

    It gives up on a recipe that takes more than `patience` seconds an image.
    """
    vectors, seconds = [], []
    for batch in np.split(pixels, [1, *range(_TIMED_BATCH, len(pixels), _TIMED_BATCH)]):
        began = time.process_time()
        vectors.append(run(batch))
        seconds.append((time.process_time() - began) / len(batch))
        if min(seconds) > patience:
            break
    found = unit_length(np.concatenate(vectors))
    cosines = (found * expected[: len(found)]).sum(1)
    return Trial(recipe, float(cosines.mean()), float(cosines.min()), min(seconds))


def measure_full(run: Run, samples: Samples) -> Trial:
    return measure(FULL, run, samples.pixels[: 2 * _TIMED_BATCH], samples.vectors[: 2 * _TIMED_BATCH])


def choose(runtime: Runtime, samples: Samples, full: Trial) -> Choice:
    """The quickest recipe that passes."""
    calibration = samples.pixels[:CALIBRATION_COUNT]
    judges = samples.pixels[CALIBRATION_COUNT:], samples.vectors[CALIBRATION_COUNT:]
    best, best_run, trials = full, None, [full]
    patience = _HOPELESS * full.seconds if runtime.compares_speed else math.inf
    for ladder in runtime.ladders:
        for recipe in ladder:
            run = None  # The last candidate's memory is free before the next one loads.
            try:
                run = runtime.load(recipe, calibration)
                trial = measure(recipe, run, *judges, patience)
            except RuntimeError as error:
                if is_memory_failure(error) or is_gpu_failure(error):
                    raise  # A passing trouble must not become a verdict.
                continue  # This machine cannot run it.
            trials.append(trial)
            if runtime.compares_speed and trial.seconds > _WORTHWHILE * best.seconds:
                break
            if trial.passed:
                best, best_run = trial, run
                break
    return Choice(best.recipe, best_run, trials)
