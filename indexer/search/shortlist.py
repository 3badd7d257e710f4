"""The vectors whose codes score best. Run as a child, this module holds the segments and scans them.

FAISS stays out of the caller's process: on macOS, FAISS and torch abort a process that uses both, and the
caller may load torch at any time. It also lets FAISS load while a cold search encodes its query.
"""

import contextlib
import threading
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

_Lists = tuple[dict[Segment, Scored], list[Segment]]


class Shortlister:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self._service = Service(__name__, setup=folder, environment=ONE_THREAD, works_silently=True)
        self._lock = threading.Lock()

    def start(self) -> None:
        if not self._service.child.is_started:
            with self._lock:
                self._service.child.start()

    def best(
        self, listed: list[Segment], wanted: dict[Segment, int], query: Floats, mask: Mask | None
    ) -> _Lists:
        """So many of the best estimates in each of the `wanted` segments, and those that are damaged.

        A segment also lacks a list if memory or open files ran out. Any but the `listed` ones are let go.
        """
        ask = partial(self._service.ask, (listed, wanted, query, mask), seconds=_STALL_SECONDS)
        with self._lock:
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
    # A segment is kept from its second use on. For a single search, the fresh memory would double the time.
    loaded: dict[Segment, Any] = {}

    def scan(query: Floats, mask: Mask | None, answer: _Lists, segment: Segment, count: int) -> None:
        lists, damaged = answer
        if mask is not None and not mask[segment.first_id >> 3 : (segment.last_id >> 3) + 1].any():
            lists[segment] = best_of([])
            return
        try:
            index = loaded.get(segment) or segments.read(folder, segment)
        except (OSError, ValueError, MemoryError) as error:
            if not limits.shortage(error):
                damaged.append(segment)
            return
        if segment.holds_codes:  # An earlier release's whole vectors are too large to keep.
            loaded[segment] = index if segment in loaded else None
        lists[segment] = codes.scan(index, query, min(count, segment.vector_count), mask)

    while True:
        listed, wanted, query, mask = channel.receive()
        for segment in loaded.keys() - set(listed):
            del loaded[segment]
        answer: _Lists = {}, []
        list(pool.map(partial(scan, query, mask, answer), wanted, wanted.values()))
        channel.send(answer)


if __name__ == "__main__":
    serve(main)
