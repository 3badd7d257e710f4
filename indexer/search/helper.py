"""A child process that answers one question at a time, under a deadline and a watch on its memory."""

import os
import weakref
from typing import Any

from indexer.errors import ResourceError
from indexer.units import format_size
from indexer.workers import system
from indexer.workers.loop import Loop
from indexer.workers.worker import ONE_THREAD, Death, Worker


class HelperLostError(Exception):
    """The process is gone. The message says how, to follow "it"."""


class Helper:
    """Ends with its last reference."""

    def __init__(self, module: str) -> None:
        self._inbox: list[Any] = []
        try:
            self._loop = Loop()
            self._worker = Worker(module, environment=ONE_THREAD)
        except OSError as error:
            raise ResourceError(
                f"Cannot start a process to read pictures ({error.strerror}). Free some memory and try again."
            ) from error
        self._loop.adopt(self._worker, self._inbox.append, self._inbox.append)
        self.end = weakref.finalize(self, _close, self._loop, os.getpid())

    def memory(self) -> int:
        return system.resident_memory(self._worker.pid, private=True)

    def is_alive(self) -> bool:
        if self.end.alive:
            self._loop.turn(0)
        return self.end.alive and not self._inbox

    def ask(self, question: object, *, seconds: float, memory: int) -> Any:
        try:
            self._loop.turn(0)  # Time spent idle is no part of the deadline.
            deadline = self._loop.now + seconds
            self._worker.channel.send(question)
            while not self._inbox:
                if self._loop.now > deadline:
                    raise HelperLostError(f"gave no answer in {seconds:.0f} s")
                if self.memory() > memory:
                    raise HelperLostError(f"took more than {format_size(memory)} of memory")
                self._loop.turn(0.05)
            if isinstance(answer := self._inbox.pop(0), Death):
                raise HelperLostError(str(answer))
        except BaseException:  # Ctrl-C too: a late answer must not be taken for the next question's.
            self.end()
            raise
        if self.is_alive():
            self._worker.trim_log()
        return answer


def _close(loop: Loop, owner: int) -> None:
    if os.getpid() == owner:  # A fork has a copy of the object, and no claim on the process.
        loop.close()
