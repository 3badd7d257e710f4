"""Thumbnails and large views, in a cache that is bounded in bytes and in age."""

import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import LRUCache, TTLCache

from indexer.paths import Stamp, stamp_of
from indexer.results import Hit, Status
from indexer.units import MB

if TYPE_CHECKING:
    from indexer.index import Index

SIZES = (320, 800, 1600, 2560)  # An iPhone's HEIC carries a picture of 320, a hundred times quicker to read.
CACHE_BYTES = 96 * MB
_CACHE_SECONDS = 600
_REMEMBERED_PATHS = 20_000


class Pictures:
    """An edited file keeps its id, so a picture is kept under its file's stamp as well."""

    def __init__(self, index: "Index", cache_bytes: int = CACHE_BYTES) -> None:
        self._index = index
        self._lock = threading.Lock()
        self._paths: LRUCache[int, Path] = LRUCache(_REMEMBERED_PATHS)
        self._jpegs: TTLCache[tuple[int, int, Stamp], bytes] = TTLCache(
            cache_bytes, _CACHE_SECONDS, getsizeof=len
        )
        self._status: Status | None = None

    def note_hits(self, hits: Iterable[Hit]) -> None:
        with self._lock:
            self._paths.update((hit.id, hit.path) for hit in hits)

    def note_status(self, status: Status) -> None:
        """Starts afresh after a change to the index, which may have dropped a file."""
        with self._lock:
            if not status.building and status != self._status:
                self._status = status
                self._jpegs.clear()

    def jpeg(self, photo: int, size: int) -> bytes:
        stamp = self._stamp(photo)
        if stamp is None:
            return self._index.thumbnail(photo, size=size)
        with self._lock:
            jpeg = self._jpegs.get((photo, size, stamp))
        if jpeg is None:
            jpeg = self._index.thumbnail(photo, size=size)
            with self._lock:
                if len(jpeg) <= self._jpegs.maxsize:
                    self._jpegs[photo, size, stamp] = jpeg
        return jpeg

    def _stamp(self, photo: int) -> Stamp | None:
        with self._lock:
            path = self._paths.get(photo)
        try:
            return stamp_of(os.stat(path)) if path else None
        except OSError:
            return None
