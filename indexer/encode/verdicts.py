"""What the precision check remembers, in the `precision` folder of a conversion.

    samples.safetensors   the photos gathered so far, as the model sees them; deleted with a verdict
    MACHINE.json          the recipe that won on that kind of machine, and what each one scored
    MACHINE.blob          the winner, compiled, if it was tuned on the samples
    MACHINE.attempts      when checks began that never ended

All of it can be made again, so a cache that is full or read-only costs time and nothing else.
"""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from blake3 import blake3

from indexer.encode.catalog import Model
from indexer.encode.precision import Choice, Samples
from indexer.encode.publish import sole_writer
from indexer.encode.weights import Weights, write_weights
from indexer.files import TEMPORARY_SUFFIX, atomic_write, hashed

RULES = 2  # Raise this when the recipes or the pass marks change.
_ATTEMPTS_AT_ONCE = 2
_ATTEMPT_LAPSES = 600  # Seconds.


class Verdict(NamedTuple):
    recipe: str
    exported: Path | None


class Verdicts:
    def __init__(self, model: Model, machine: str) -> None:
        self._model, self._machine = model, machine
        self._folder = model.folder / "precision"
        key = blake3(f"{RULES} {machine}".encode()).hexdigest(8)
        self._verdict, self._exported, self._attempts = (
            self._folder / f"{key}.{suffix}" for suffix in ("json", "blob", "attempts")
        )
        self._samples = self._folder / "samples.safetensors"
        if any(self._folder.glob(f"*{TEMPORARY_SUFFIX}")):
            with contextlib.suppress(OSError), self._writing():
                pass  # Taking the lock removes what a killed writer left.

    def read(self) -> Verdict | None:
        try:
            verdict = json.loads(self._verdict.read_bytes())
            if verdict["checksum"] is None:
                return Verdict(verdict["recipe"], None)
            with self._exported.open("rb") as file:
                checksum = hashed(file).hexdigest()
            if checksum == verdict["checksum"]:
                return Verdict(verdict["recipe"], self._exported)
        except (OSError, ValueError, KeyError, TypeError):
            pass
        return None

    def write(self, choice: Choice, exported: memoryview | None) -> None:
        verdict = {
            "machine": self._machine,
            "recipe": choice.recipe,
            "checksum": None if exported is None else blake3(exported).hexdigest(),
            "trials": [trial._asdict() for trial in choice.trials],
        }
        with contextlib.suppress(OSError), self._writing():
            if exported is not None:
                with atomic_write(self._exported) as file:
                    file.write(exported)
            with atomic_write(self._verdict) as file:
                file.write(json.dumps(verdict, indent=1).encode())
            self._samples.unlink(missing_ok=True)
            self._attempts.unlink(missing_ok=True)

    def read_samples(self) -> Samples:
        frame = self._model.frame
        picture, vector = (-1, frame.height, frame.width, 3), (-1, self._model.dimensions)
        try:
            stored = Weights(self._samples)
            return Samples(stored["pixels"].reshape(picture).copy(), stored["vectors"].reshape(vector).copy())
        except (OSError, ValueError, KeyError):
            return Samples(np.empty((0, *picture[1:]), np.uint8), np.empty((0, *vector[1:]), np.float32))

    def write_samples(self, samples: Samples) -> None:
        with contextlib.suppress(OSError), self._writing():
            write_weights(self._samples, samples._asdict())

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

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        self._folder.mkdir(0o700, exist_ok=True)  # Private, for the samples. Fails if the conversion is gone.
        with sole_writer(self._folder, notify=lambda _: None):
            yield
