"""Keeps numpy's OpenBLAS to one thread while a search runs.

Its threads spin while they wait for each other, so beside a build a query would cost ten times the CPU.
The setting belongs to the whole process: the caller gets theirs back when the last search ends.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any


class _OneThread:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = _libraries().limit(limits=1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


_by_process: dict[int, _OneThread] = {}  # A fork inherits the count, and none of the searches.


def one_thread() -> contextlib.AbstractContextManager[None]:
    if "OPENBLAS_NUM_THREADS" in os.environ:  # The user has chosen, or the command line has.
        return contextlib.nullcontext()
    return _by_process.setdefault(os.getpid(), _OneThread()).held()


@functools.cache
def _libraries() -> Any:
    """FAISS has an OpenBLAS too, on OpenMP, which a search never wakes."""
    import numpy  # noqa: F401  Only a library that is loaded can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(threading_layer="pthreads")
