"""Hints on macOS and Windows, which watch a whole tree at once."""

import contextlib
import os
import queue
import time
from collections.abc import Callable

from watchdog import events, observers

from indexer.disk.paths import SEPARATOR, folder_key, split
from indexer.indexing.watch.areas import GATHER_SECONDS, Area, Changed, Missed, Unwatched

_KINDS: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent, events.FileDeletedEvent),
    *(events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
    *(events.FileAttribEvent, events.DirAttribEvent, events.EventsLostEvent),
]


class _Handler(events.FileSystemEventHandler):
    def __init__(self, area: Area, put: Callable[[bytes | None], None]) -> None:
        self._area, self._put = area, put
        self.real = folder_key(area.anchor)  # macOS reports resolved paths.

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        area = self._area
        if isinstance(event, events.EventsLostEvent):
            self._put(None)
            return
        for real in map(os.fsencode, (event.src_path, event.dest_path)):
            if real.startswith(self.real):
                folder, name = split(path := area.anchor + real[len(self.real) :].rstrip(SEPARATOR))
                if (
                    name
                    and not folder.startswith(area.order.index_folder)
                    and area.rules.reach(area.anchor, folder)
                ):
                    # Windows cannot say whether what is gone was a folder.
                    may_be_folder = event.is_directory or event.event_type == events.EVENT_TYPE_DELETED
                    if (may_be_folder and area.has_folder(folder, name)) or area.cares_for(folder, name):
                        self._put(path)


class Observer:
    def __init__(self, send: Callable[[object], None]) -> None:
        self._send = send
        self._paths: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # None where events were lost.
        self._observer = observers.Observer()
        self._observer.start()

    def watch(self, area: Area) -> None:
        handler = _Handler(area, self._paths.put)
        if os.path.isdir(handler.real):  # Else it is offline, and its return is noticed.
            try:
                top = os.fsdecode(handler.real)
                self._observer.schedule(handler, top, recursive=True, event_filter=_KINDS)
            except OSError as error:
                self._send(Unwatched(area.anchor, f"the system refused ({error.strerror})"))

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            changed = {self._paths.get(timeout=seconds)}
            time.sleep(GATHER_SECONDS)
            changed.update(self._paths.get() for _ in range(self._paths.qsize()))
            self._send(Missed() if None in changed else Changed(set(filter(None, changed))))
