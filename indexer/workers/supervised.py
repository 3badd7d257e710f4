"""The one way that a child is looked after: started on demand, held to a deadline, and started again."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, BinaryIO, Literal, NamedTuple

from indexer.report.units import format_size
from indexer.workers import platform
from indexer.workers.loop import Loop
from indexer.workers.worker import Death, Worker, cannot_start


class Failure(NamedTuple):
    kind: Literal["start", "deadline", "memory-limit", "death"]
    words: str  # They follow "it".
    peak_memory: int = 0
    death: Death | None = None

    def __str__(self) -> str:
        return self.words


class Supervised:
    """Runs `module` on `loop`. After `on_failure` the child is gone, and the next `send` starts another.

    Each new child is sent `setup` first. `pulse` is a sign of life besides messages: a value that changes.
    """

    def __init__(
        self,
        loop: Loop,
        module: str,
        on_message: Callable[[Any], None],
        on_failure: Callable[[Failure], None],
        *,
        setup: object = None,
        files: Sequence[BinaryIO] = (),
        environment: dict[str, str] | None = None,
        pulse: Callable[[], object] = lambda: None,
    ) -> None:
        self._loop, self._on_message, self._on_failure = loop, on_message, on_failure
        self._new_worker = partial(Worker, module, files=files, environment=environment)
        self._setup, self.pulse = setup, pulse
        self.worker: Worker | None = None
        self._untold: Failure | None = None  # Reported by the loop, so that `send` never calls back.
        self.failures = 0  # Its owner resets the count.
        self.patience: float | None = None  # Seconds that it may give no sign of life. None while it is idle.
        self.memory_limit: int | None = None
        self.counts_mapped_files = True
        self.peak_memory = 0
        self.last_sign = 0.0
        self._last_pulse: object = None

    @property
    def is_started(self) -> bool:
        return bool(self.worker or self._untold)

    def report_to(self, on_message: Callable[[Any], None], on_failure: Callable[[Failure], None]) -> None:
        """Hands it to a new owner."""
        self._on_message, self._on_failure = on_message, on_failure

    def start(self) -> None:
        if self.is_started:
            return
        self._loop.guards[self._guard] = None
        try:
            self.worker = worker = self._new_worker()
        except OSError as error:
            self._untold = Failure("start", f"could not start ({error.strerror})")
            return
        self.last_sign, self.peak_memory = self._loop.now, 0
        self._loop.adopt(worker, self._heard, self._died)
        if self._setup is not None:
            worker.channel.send(self._setup)

    def send(self, message: object, *, patience: float | None) -> None:
        """More work for a busy child does not renew its deadline."""
        self.start()
        if self.patience is None:
            self.last_sign = self._loop.now
        self.patience = patience
        if self.worker:
            self.worker.channel.send(message)

    def memory(self, *, private: bool = False) -> int:
        return platform.resident_memory(self.worker.pid, private=private) if self.worker else 0

    def cpu_seconds(self) -> float:
        return platform.cpu_seconds(self.worker.pid) if self.worker else 0.0

    def stop(self) -> None:
        if self.worker:
            self._loop.end(self.worker)
        self._loop.guards.pop(self._guard, None)
        self.worker = self._untold = self.patience = None

    def fail(self, failure: Failure) -> None:
        self.stop()
        self.failures += 1
        self._on_failure(failure)

    def _heard(self, message: object) -> None:
        self.last_sign = self._loop.now
        self._on_message(message)

    def _died(self, death: Death) -> None:
        self.fail(Failure("death", str(death), self.peak_memory, death))

    def _guard(self) -> None:
        if self.worker is None:
            assert self._untold
            self.fail(self._untold)
            return
        self.worker.trim_log()
        if self.patience is None:
            return
        if self._last_pulse != (pulse := self.pulse()):
            self._last_pulse, self.last_sign = pulse, self._loop.now
        resident = self.memory(private=not self.counts_mapped_files) if self.memory_limit else 0
        self.peak_memory = max(self.peak_memory, resident)
        if self.memory_limit and resident > self.memory_limit:
            words = f"took more than {format_size(self.memory_limit)} of memory"
            self.fail(Failure("memory-limit", words, resident))
        elif self._loop.now - self.last_sign > self.patience:
            self.fail(Failure("deadline", f"gave no answer in {self.patience:g} s", self.peak_memory))


class ChildFailedError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


class Service:
    """A supervised child for a caller that waits for each answer. It ends with its last reference.

    With `works_silently`, using the CPU counts as a sign of life.
    """

    def __init__(
        self,
        module: str,
        *,
        setup: object = None,
        environment: dict[str, str] | None = None,
        works_silently: bool = False,
    ) -> None:
        try:
            self._loop = Loop()
        except OSError as error:
            raise cannot_start("a worker", error.strerror) from error
        self._inbox: deque[Any] = deque()
        put = self._inbox.append
        self.child = Supervised(self._loop, module, put, put, setup=setup, environment=environment)
        if works_silently:
            self.child.pulse = self.child.cpu_seconds
        self.child.counts_mapped_files = False
        weakref.finalize(self, _close, self._loop, os.getpid())

    def ask(
        self,
        question: object,
        *,
        seconds: float | None,
        memory: int | None = None,
        notify: Callable[[str], None] | None = None,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> Any:
        """Raises `ChildFailedError`. With `notify`, a text from the child is only a notice."""
        try:
            self._loop.turn(0)  # Neither idle time nor a death in it is this question's doing.
            self._inbox.clear()
            self.child.memory_limit = memory
            self.child.send(question, patience=seconds or float("inf"))
            while True:
                while not self._inbox:
                    self._loop.turn(0.05)
                    meanwhile()
                answer = self._inbox.popleft()
                if isinstance(answer, Failure):
                    raise ChildFailedError(answer)
                if not (notify and isinstance(answer, str)):
                    self.child.patience = None
                    return answer
                notify(answer)
        except BaseException:  # Ctrl-C too: a late answer must not be taken for the next question's.
            self.child.stop()
            raise


def _close(loop: Loop, owner: int) -> None:
    if os.getpid() == owner:  # A fork has a copy of the object, and no claim on the process.
        loop.close()
