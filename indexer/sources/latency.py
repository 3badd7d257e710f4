"""Overlapping the calls to a file system once it has proved slow."""

import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from indexer.workers import platform

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

OVERLAP = 32
_SLOW_CALL_SECONDS = 0.001
_TIMED_TOGETHER = 16
_PATIENCE_SECONDS = 0.03  # Of waiting, beyond the time spent working.
_TRUSTED_SECONDS = 1


class Latency:
    """On a network share each look at a name is a round trip, so there they overlap.

    On a local disk threads would cost more than the work itself, so the storage is timed.
    """

    def __init__(self) -> None:
        self._high_until = self._last_wait = self._waited = 0.0
        self._thread = threading.get_ident()  # Others wait for the interpreter too, so they time nothing.

    def is_high(self) -> bool:
        return time.monotonic() < self._high_until

    def map(self, call: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: list[Result] = []
        while len(results) < len(items):
            if self.is_high() or threading.get_ident() != self._thread:
                return results + _overlapped(call, items[len(results) :])
            some = items[len(results) : len(results) + _TIMED_TOGETHER]
            start, times_blocked = time.monotonic(), platform.times_blocked()
            results += map(call, some)
            now = time.monotonic()
            if now - start > len(some) * _SLOW_CALL_SECONDS and platform.times_blocked() > times_blocked:
                self._waited = max(0.0, self._waited - (start - self._last_wait)) + now - start
                self._last_wait = now
                if self._waited > _PATIENCE_SECONDS:
                    self._high_until = now + _TRUSTED_SECONDS
        return results


def _overlapped(call: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) <= 1:
        return list(map(call, items))
    size = -(-len(items) // OVERLAP)
    shares = [map(call, items[start : start + size]) for start in range(0, len(items), size)]
    done: Iterator[list[Result]] = _threads("names").map(list, shares)
    return list(itertools.chain.from_iterable(done))


def read_ahead(results: Iterator[Result]) -> Iterator[Result]:
    """The same results, the first of which a thread starts on now."""
    first = _threads("folders").submit(results.__next__)
    return itertools.chain((future.result() for future in [first]), results)


@functools.cache
def _threads(purpose: str) -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(OVERLAP, purpose)
