"""Which drives and files are there now. The index only knows what the last build saw."""

import contextlib
import os
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from indexer.disk.paths import SEPARATOR
from indexer.sources import is_archive
from indexer.sources.disk import may_be_there, stamp_on_disk
from indexer.store.browsing import Anchor

_FRESH_SECONDS = 1
_GLANCE_SECONDS = 0.25
_SILENT_SECONDS = 5
_MOST_WATCHED = 100

State = Literal["here", "missing", "offline"]


@dataclass(frozen=True)
class Presence:
    away: tuple[bytes, ...] = ()  # None lies inside another.
    back: tuple[bytes, ...] = ()  # Offline at the last build, and there now.

    def is_offline(self, path: bytes, was_offline: bool) -> bool:
        return path.startswith(self.away) or (was_offline and not path.startswith(self.back))

    def state(self, path: bytes, was_offline: bool) -> State:
        """It touches no drive that is away."""
        if self.is_offline(path, was_offline):
            return "offline"
        return "here" if may_be_there(path) else "missing"


def _is_there(anchor: Anchor) -> bool:
    """Where a drive is not mounted there is nothing, or a folder with none of its photos."""
    if any(map(stamp_on_disk, anchor.some_files)):
        return True
    with contextlib.suppress(OSError), os.scandir(anchor.path.rstrip(SEPARATOR) or SEPARATOR) as entries:
        return not anchor.was_offline and any(not entry.name.startswith(b".") for entry in entries)
    return False


class _Probe:
    """A look at a dead mount may never return, so it has a thread that nothing waits for."""

    def __init__(self, anchor: Anchor, earlier: bool) -> None:
        self.anchor, self.began, self._answer = anchor, time.monotonic(), earlier
        self.ended = threading.Event()
        threading.Thread(target=self._look, name="indexer-presence", daemon=True).start()

    def _look(self) -> None:
        self._answer = _is_there(self.anchor)
        self.ended.set()

    def is_there(self) -> bool:
        return self._answer and (self.ended.is_set() or time.monotonic() - self.began < _SILENT_SECONDS)

    def is_due(self, anchor: Anchor) -> bool:
        is_old = anchor != self.anchor or time.monotonic() - self.began > _FRESH_SECONDS
        return self.ended.is_set() and is_old


def watched(paths: Iterable[bytes]) -> list[bytes]:
    """For the others, such as stores, lists, and a dataset's many shards, the last build's word stands."""
    on_disk = filter(os.path.isabs, paths)
    return sorted(on_disk, key=lambda path: (is_archive(path), len(path)))[:_MOST_WATCHED]


class Lookout:
    def __init__(self) -> None:
        self._probes: dict[bytes, _Probe] = {}
        self._lock = threading.Lock()

    def look(self, anchors: Sequence[Anchor], *, waits: bool) -> Presence:
        with self._lock:
            waits = waits or not self._probes
            probes = self._probes = {anchor.path: self._probe(anchor) for anchor in anchors}
        for probe in probes.values() if waits else ():
            probe.ended.wait(max(0, probe.began + _GLANCE_SECONDS - time.monotonic()))
        away: tuple[bytes, ...] = ()
        back: tuple[bytes, ...] = ()
        for anchor in anchors:
            if not probes[anchor.path].is_there():
                away += () if anchor.path.startswith(away) else (anchor.path,)
            elif anchor.was_offline and not anchor.path.startswith(back):
                back += (anchor.path,)
        return Presence(away, back)

    def _probe(self, anchor: Anchor) -> _Probe:
        if (probe := self._probes.get(anchor.path)) is None:
            return _Probe(anchor, not anchor.was_offline)
        return _Probe(anchor, probe.is_there()) if probe.is_due(anchor) else probe
