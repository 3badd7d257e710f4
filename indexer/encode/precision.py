"""The check that a reduced precision must pass: the user's own photos, against fp32, on this machine.

What it remembers is in the `precision` folder of a conversion:

    samples.safetensors   the photos gathered so far, as the model sees them; until a choice, or a wipe
    MACHINE.json          the variant that won on that kind of machine, and what each one scored
    MACHINE.blob          the winner, compiled, if it was tuned on the samples
    MACHINE.attempts      when checks began that never ended

All of it can be made again, so a cache that is full or read-only costs time and nothing else.
"""

import contextlib
import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from blake3 import blake3

from indexer.disk.files import TEMPORARY_SUFFIX, atomic_write, hashed
from indexer.encode.conversion import Model, sole_writer
from indexer.encode.failures import is_gpu_failure, raise_if_shortage
from indexer.encode.transformer import unit_length
from indexer.encode.weights import Array, Weights, write_weights
from indexer.workers.platform import is_out_of_memory

FULL = "fp32"
SAMPLE_COUNT = 24
CALIBRATION_COUNT = 8  # These samples tune int8, and only the others judge it.
LEAST_MEAN_COSINE = 0.996
LEAST_COSINE = 0.97
_WORTHWHILE = 0.9  # A candidate may take this share of the time of the best before it.
_HOPELESS = 10  # Times fp32's time: a CPU may offer a precision that it only emulates.
_SAME_PICTURE = 0.9  # Correlation of the pixels, as in a burst or from a tripod.
_TIMED_BATCH = 4
RULES = 3  # Raise this when the variants or the pass marks change.
_ATTEMPTS_AT_ONCE = 2
_ATTEMPT_LAPSES = 600  # Seconds.
_FOLDER, _SAMPLES = "precision", "samples.safetensors"

Run = Callable[[Array], Array]  # From pixels to vectors of any length.


class Runtime(Protocol):
    """A variant is a way to run the tower. Its name is a precision, then perhaps a dot and a detail."""

    machine: str  # All that a choice depends on, apart from the model.
    streams: int
    ladders: list[list[str]]  # Down each ladder, variants get slower and more faithful.
    compares_speed: bool

    def load(self, variant: str, calibration: Array | None = None, exported: Path | None = None) -> Run:
        """A variant that is tuned on photos needs either those, or what `export` made of it."""

    def buffer(self, shape: tuple[int, ...]) -> Array:
        """Bytes that it can take pixels from most quickly."""

    def load_exact(self) -> Run:
        """fp32 for a few images, beside another variant."""

    def export(self, variant: str, run: Run) -> memoryview | None:
        """None where the variant's name is enough to load it again."""


class Samples(NamedTuple):
    pixels: Array
    vectors: Array  # In fp32.

    @property
    def complete(self) -> bool:
        return len(self.pixels) >= SAMPLE_COUNT

    def checksum(self) -> Array:
        return np.frombuffer(blake3(self.pixels.tobytes()).update(self.vectors.tobytes()).digest(), np.uint8)

    def extended(self, pixels: Array, vectors: Array) -> "Samples":
        """The sample, plus those of these pictures that are detailed and unlike what it has."""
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
    variant: str
    mean_cosine: float
    least_cosine: float
    seconds: float  # Of CPU time an image.

    @property
    def passed(self) -> bool:
        return self.mean_cosine >= LEAST_MEAN_COSINE and self.least_cosine >= LEAST_COSINE  # False for NaN.


class Choice(NamedTuple):
    variant: str
    run: Run | None  # None for fp32.
    trials: list[Trial]


def precision_of(variant: str) -> str:
    return variant.partition(".")[0]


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


def measure(variant: str, run: Run, pixels: Array, expected: Array, patience: float = math.inf) -> Trial:
    """In CPU time, which busy decoders do not stretch. The quickest batch counts, but not the first:
    it warms up, and is too short for Windows' clock, which ticks every 16 ms.

    It gives up on a variant that takes more than `patience` seconds an image.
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
    return Trial(variant, float(cosines.mean()), float(cosines.min()), min(seconds[1:] or seconds))


def measure_full(run: Run, samples: Samples) -> Trial:
    return measure(FULL, run, samples.pixels[: 2 * _TIMED_BATCH], samples.vectors[: 2 * _TIMED_BATCH])


def choose(runtime: Runtime, samples: Samples, full: Trial) -> Choice:
    """The quickest variant that passes."""
    calibration = samples.pixels[:CALIBRATION_COUNT]
    judges = samples.pixels[CALIBRATION_COUNT:], samples.vectors[CALIBRATION_COUNT:]
    best, best_run, trials = full, None, [full]
    patience = _HOPELESS * full.seconds if runtime.compares_speed else math.inf
    for ladder in runtime.ladders:
        for variant in ladder:
            run = None  # The last candidate's memory is free before the next one loads.
            try:
                run = runtime.load(variant, calibration)
                trial = measure(variant, run, *judges, patience)
            except RuntimeError as error:
                if is_out_of_memory(error) or is_gpu_failure(error):
                    raise  # A passing trouble must not become a choice.
                raise_if_shortage(error)
                continue  # This machine cannot run it.
            trials.append(trial)
            if runtime.compares_speed and trial.seconds > _WORTHWHILE * best.seconds:
                break
            if trial.passed:
                best, best_run = trial, run
                break
    return Choice(best.variant, best_run, trials)


def drop_samples(conversions: Path) -> None:
    """Deletes every model's sample pictures, even half-written ones, since nothing records their photos."""
    for path in conversions.glob(f"*/{_FOLDER}/*{_SAMPLES}*"):
        path.unlink(missing_ok=True)


class StoredChoice(NamedTuple):
    variant: str
    exported: Path | None


class Records:
    def __init__(self, model: Model, machine: str) -> None:
        self._model, self._machine = model, machine
        self._folder = model.folder / _FOLDER
        self._choice, self._exported, self._attempts = self._files(RULES)
        self._samples = self._folder / _SAMPLES
        if any(self._folder.glob(f"*{TEMPORARY_SUFFIX}")):
            with contextlib.suppress(OSError), self._writing():
                pass  # Taking the lock removes what a killed writer left.

    def read(self) -> StoredChoice | None:
        try:
            stored = json.loads(self._choice.read_bytes())
            if stored["checksum"] is None:
                return StoredChoice(stored["recipe"], None)
            with self._exported.open("rb") as file:
                checksum = hashed(file).hexdigest()
            if checksum == stored["checksum"]:
                return StoredChoice(stored["recipe"], self._exported)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise_if_shortage(error)
        return None

    def write(self, choice: Choice, exported: memoryview | None) -> None:
        stored = {
            "machine": self._machine,
            "recipe": choice.variant,
            "checksum": None if exported is None else blake3(exported).hexdigest(),
            "trials": [trial._asdict() for trial in choice.trials],
        }
        with contextlib.suppress(OSError), self._writing():
            if exported is not None:
                with atomic_write(self._exported) as file:
                    file.write(exported)
            with atomic_write(self._choice) as file:
                file.write(json.dumps(stored, indent=1).encode())
            self._samples.unlink(missing_ok=True)
            self._attempts.unlink(missing_ok=True)
            for rules in range(RULES):  # Other kinds of machine, and later releases, may share the cache.
                for superseded in self._files(rules):
                    superseded.unlink(missing_ok=True)

    def read_samples(self) -> Samples:
        frame = self._model.frame
        picture, vector = (-1, frame.height, frame.width, 3), (-1, self._model.dimensions)
        try:
            stored = Weights(self._samples)
            samples = Samples(
                stored["pixels"].reshape(picture).copy(), stored["vectors"].reshape(vector).copy()
            )
            if np.array_equal(samples.checksum(), stored["checksum"]):
                return samples
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise_if_shortage(error)
        return Samples(np.empty((0, *picture[1:]), np.uint8), np.empty((0, *vector[1:]), np.float32))

    def write_samples(self, samples: Samples) -> None:
        with contextlib.suppress(OSError), self._writing():
            write_weights(self._samples, samples._asdict() | {"checksum": samples.checksum()})

    def begin_attempt(self) -> bool:
        """False after checks that never ended: one that kills its process must not do so at each restart."""
        now, began = time.time(), []
        with contextlib.suppress(OSError, ValueError, TypeError):
            began = [
                then for then in json.loads(self._attempts.read_bytes()) if abs(now - then) < _ATTEMPT_LAPSES
            ]
        if len(began) >= _ATTEMPTS_AT_ONCE:
            return False
        with contextlib.suppress(OSError), self._writing(), atomic_write(self._attempts) as file:
            file.write(json.dumps([*began, now]).encode())
        return True

    def _files(self, rules: int) -> list[Path]:
        key = blake3(f"{rules} {self._machine}".encode()).hexdigest(8)
        return [self._folder / f"{key}.{suffix}" for suffix in ("json", "blob", "attempts")]

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        self._folder.mkdir(0o700, exist_ok=True)  # Private, for the samples. Fails if the conversion is gone.
        with sole_writer(self._folder, notify=lambda _: None):
            yield
