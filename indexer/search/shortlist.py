"""The vectors whose codes score best. Run as a child, this module holds the segments and scans them.

FAISS stays out of the caller's process: on macOS, FAISS and torch abort a process that uses both, and the
caller may load torch at any time. It also lets FAISS load while a cold search encodes its query.
"""

import contextlib
import threading
import time
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, cast

from indexer.report.errors import ResourceError
from indexer.store import segments
from indexer.store.segments import Segment
from indexer.store.vector_search import Floats, Mask, Scored, best_of
from indexer.workers import limits
from indexer.workers.channel import Channel
from indexer.workers.platform import usable_cores
from indexer.workers.supervised import ChildFailedError, Service
from indexer.workers.threads import Threads
from indexer.workers.worker import ONE_THREAD, serve

_MOST_THREADS = 8
_STALL_SECONDS = 120
_CHECK_HOLDS_SECONDS = 30
# So that glibc uses one segment's memory again for the next. Fresh memory costs more than reading into it.
_MALLOC = "tcache_count=0", f"mmap_threshold={32 << 20}", f"trim_threshold={64 << 20}"
_ENVIRONMENT = ONE_THREAD | {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{each}" for each in _MALLOC)}

_Lists = tuple[dict[Segment, Scored], list[Segment]]


class Shortlister:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self._service = Service(__name__, setup=folder, environment=_ENVIRONMENT, works_silently=True)
        self._first_query: Floats | None = None
        self._lock = threading.Lock()

    def start(self, listed: list[Segment]) -> None:
        if not self._service.child.is_started:
            with self._lock:
                self._service.child.send(listed, patience=None)

    def best(
        self, listed: list[Segment], wanted: dict[Segment, int], query: Floats, mask: Mask | None
    ) -> _Lists:
        """So many of the best estimates in each of the `wanted` segments, and those that are damaged.

        A segment also lacks a list if memory or open files ran out. Any but the `listed` ones are let go.
        """
        with self._lock:
            # Segments are kept from the second query on. For one, fresh memory would triple the time.
            if self._first_query is None:
                self._first_query = query
            question = listed, wanted, query, mask, query is not self._first_query
            ask = partial(self._service.ask, question, seconds=_STALL_SECONDS)
            with contextlib.suppress(ChildFailedError):
                return cast(_Lists, ask())
            try:
                return cast(_Lists, ask())
            except ChildFailedError as error:
                raise ResourceError(
                    f"The process that scans the index {error}. Free some memory, or search with --exact, "
                    "which is slower and needs little."
                ) from error


def main(channel: Channel) -> None:
    from indexer.store import codes

    folder, pool = channel.receive(), Threads(min(usable_cores(), _MOST_THREADS), "codes")
    loaded: dict[Segment, Any] = {}
    checks: dict[Segment, Future[str | None]] = {}  # Made while the first query is encoded.

    def scan(
        query: Floats, mask: Mask | None, keep: bool, answer: _Lists, segment: Segment, count: int
    ) -> None:
        lists, damaged = answer
        if mask is not None and not mask[segment.first_id >> 3 : (segment.last_id >> 3) + 1].any():
            lists[segment] = best_of([])
            return
        try:
            is_sound = segment in checks and not checks[segment].result()
            index = loaded.get(segment) or segments.read(folder, segment, is_sound=is_sound)
        except (OSError, ValueError, MemoryError) as error:
            if not limits.shortage(error):
                damaged.append(segment)
            return
        if keep and segment.holds_codes:  # An earlier release's whole vectors are too large to keep.
            loaded[segment] = index
        lists[segment] = codes.scan(index, query, min(count, segment.vector_count), mask)

    began = time.monotonic()
    while True:
        if isinstance(question := channel.receive(), list):
            checks.update({segment: pool.submit(segments.damage, folder, segment) for segment in question})
            continue
        listed, wanted, query, mask, keep = question
        if time.monotonic() - began > _CHECK_HOLDS_SECONDS:
            checks.clear()
        for segment in loaded.keys() - set(listed):
            del loaded[segment]
        answer: _Lists = {}, []
        list(pool.map(partial(scan, query, mask, keep, answer), wanted, wanted.values()))
        checks.clear()
        channel.send(answer)


if __name__ == "__main__":
    serve(main)
