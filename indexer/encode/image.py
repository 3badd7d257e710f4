"""Pixels to vectors for a build: in fp32 at first, then in the quickest precision that passes the check."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from indexer.encode.conversion import Model
from indexer.encode.devices import is_cpu, may_reduce_precision, return_freed_memory
from indexer.encode.failures import is_gpu_failure, plain_memory_errors, raise_if_shortage
from indexer.encode.precision import (
    FULL,
    Records,
    Run,
    Runtime,
    Samples,
    StoredChoice,
    choose,
    measure_full,
    precision_of,
)
from indexer.encode.transformer import unit_length
from indexer.encode.weights import Array
from indexer.report.errors import ResourceError

_SECONDS_BETWEEN_ATTEMPTS = 30


def open_image_encoder(model: Model, device: str, *, full_quality: bool, threads: int) -> "ImageEncoder":
    """`device` is one of `resolve_devices`, and `threads` is how many cores a CPU encoder may keep busy."""
    runtime: Runtime
    if is_cpu(device) and model.image_kind != "torch":
        from indexer.encode.openvino_runtime import OpenVinoRuntime

        runtime = OpenVinoRuntime(model, threads)
    else:
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # An idle thread leaves its core to the decoders.
        from indexer.encode.torch_runtime import TorchRuntime

        runtime = TorchRuntime(model, device, threads)
    may_reduce = bool(runtime.ladders) and may_reduce_precision(model, full_quality=full_quality)
    return ImageEncoder(model, runtime, may_reduce=may_reduce)


class ImageEncoder:
    """`streams` threads can encode at once. The call that completes the samples also runs the check."""

    def __init__(self, model: Model, runtime: Runtime, *, may_reduce: bool) -> None:
        self.streams = runtime.streams
        self.precision = FULL
        self.before_check: Callable[[], None] = lambda: None
        self._model, self._runtime = model, runtime
        self._run: Run | None = None
        self._exact: Run | None = None
        self._lanes = threading.Semaphore(self.streams)
        self._loading, self._checking = threading.Lock(), threading.Lock()
        self._samples: Samples | None = None  # None once no check is to come.
        self._next_attempt = 0.0
        self._last_call = threading.local()
        if may_reduce:
            self._records = Records(model, runtime.machine)
            if not self._adopt(self._records.read()):
                self._samples = self._records.read_samples()
        self._loaded(exact=False)
        return_freed_memory()

    def buffer(self, count: int) -> NDArray[np.uint8]:
        """Where to put this many pictures for `encode`."""
        with plain_memory_errors():
            return self._runtime.buffer((count, self._model.frame.height, self._model.frame.width, 3))

    def encode(self, pixels: NDArray[np.uint8], *, exact: bool = False) -> NDArray[np.float32]:
        """A row of unit length for each picture, or one that is not finite where the model failed on it.

        `exact` computes in fp32 whatever the precision. After a `MemoryError` the encoder still works.
        """
        if not len(pixels):
            return np.empty((0, self._model.dimensions), np.float32)
        with self._lanes, plain_memory_errors():
            self._last_call.precision = FULL if exact else self.precision  # A check needs every lane.
            vectors = unit_length(self._loaded(exact=exact)(pixels))
        if self._samples is not None and not exact:
            with self._checking:
                self._learn_from(pixels, vectors)
        return vectors

    @property
    def used_precision(self) -> str:
        """The precision of this thread's last `encode`. `precision` is that of the next, and may differ."""
        return getattr(self._last_call, "precision", self.precision)

    def _loaded(self, *, exact: bool) -> Run:
        with self._loading:
            if exact and self.precision != FULL:
                self._exact = self._exact or self._load(self._runtime.load_exact)
                return self._exact
            self._run = self._run or self._load(lambda: self._runtime.load(FULL))
            return self._run

    def _load(self, load: Callable[[], Run]) -> Run:
        """Loads from the weights on disk, which may have been damaged since the build began."""
        try:
            with plain_memory_errors():
                self._model.verify("image")
                return load()
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            if is_gpu_failure(error):
                raise
            raise self._model.load_failure(error) from error

    def _learn_from(self, pixels: Array, vectors: Array) -> None:
        if self._samples is None:
            return
        samples = self._samples.extended(pixels, vectors)
        if samples is not self._samples:
            self._samples = samples
            self._records.write_samples(samples)
        if not samples.complete or time.monotonic() < self._next_attempt:
            return
        with self._alone(), contextlib.suppress(MemoryError, ResourceError), plain_memory_errors():
            self._next_attempt = time.monotonic() + _SECONDS_BETWEEN_ATTEMPTS
            # Another encoder may have reached the choice meanwhile.
            if not self._adopt(self._records.read()) and self._records.begin_attempt():
                self.before_check()
                self._check(samples)
        return_freed_memory()

    def _check(self, samples: Samples) -> None:
        full = measure_full(self._loaded(exact=False), samples)
        self._run = None  # Makes room for the candidates. If none passes, the next call loads it again.
        return_freed_memory()
        self._model.verify("image")  # What is tuned from the weights now is kept for every later build.
        choice = choose(self._runtime, samples, full)
        self._run, self.precision, self._samples = choice.run, precision_of(choice.variant), None
        self._records.write(choice, self._runtime.export(choice.variant, choice.run) if choice.run else None)

    def _adopt(self, stored: StoredChoice | None) -> bool:
        if stored is None:
            return False
        if stored.variant != FULL:
            if not any(stored.variant in ladder for ladder in self._runtime.ladders):
                return False  # Its record is damaged.
            if not stored.exported:
                self._model.verify("image")
            self._run = None
            try:
                with plain_memory_errors():
                    self._run = self._runtime.load(stored.variant, exported=stored.exported)
            except (OSError, ValueError, KeyError, RuntimeError) as error:
                raise_if_shortage(error, self._model.name)
                return False  # A new check replaces it.
        self.precision, self._samples = precision_of(stored.variant), None
        return True

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        with contextlib.ExitStack() as lanes:
            for _ in range(self.streams):
                lanes.enter_context(self._lanes)
            yield
