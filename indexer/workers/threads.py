"""A pool of threads that, unlike the standard one, still takes work after the main thread has ended."""

import functools
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")


class Threads(Executor):
    """A thread ends when nothing waits, so none holds up the exit, and a pool need not be shut down."""

    def __init__(self, count: int, name: str) -> None:
        self._spare, self._name = count, f"indexer-{name}"
        self._waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._lock = threading.Lock()

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future = Future[T]()
        with self._lock:
            self._waiting.append((future, functools.partial(function, *arguments, **keywords)))
            if not self._spare:
                return future
            self._spare -= 1
        try:
            threading.Thread(target=self._work, name=self._name, daemon=False).start()
        except RuntimeError:  # The system allows no more threads, so the caller's does the work.
            self._work()
        return future

    def cancel_waiting(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, deque()
        for future, _ in waiting:
            future.cancel()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._spare += 1
                    return
                future, call = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)
