"""What the server keeps in memory: thumbnails, and the pictures that were uploaded to search by."""

import asyncio
import secrets
import threading

from cachetools import TTLCache, cached
from starlette.exceptions import HTTPException
from starlette.requests import Request

from indexer.report.errors import PathError, UsageError
from indexer.report.units import MB
from indexer.sources.disk import stamp_on_disk
from indexer.store.lookup import StoredFile
from indexer.web import Searchable, photos
from indexer.web.photos import Ref
from indexer.web.presence import Presence

# An iPhone's HEIC carries a picture of 320, a hundred times quicker to read. The last two are for zooming.
SIZES = (320, 800, 1600, 2560, 4096, 8192)
CACHE_BYTES = 96 * MB
_CACHE_SECONDS = 600
UPLOAD_BYTES = 100 * MB  # A RAW file fits.
_KEPT_BYTES = 128 * MB
_KEPT_SECONDS = 3600
_LEAST_COST = MB  # Bounds their number too.
_AT_ONCE = 2
_SILENCE_SECONDS = 30


class Thumbnails:
    """Bounded in bytes and in age. An edited file keeps its id, so the file's stamp is part of the key."""

    def __init__(self, index: Searchable, cache_bytes: int = CACHE_BYTES) -> None:
        @cached(TTLCache(cache_bytes, _CACHE_SECONDS, getsizeof=len), lock=threading.Lock())
        def decoded(file: StoredFile, _stamp: object, size: int, at: float | None) -> bytes:
            return index.thumbnail(file.id, size=size, at=at, try_offline=True)

        self._folder, self._decoded = index.folder, decoded

    def jpeg(self, ref: Ref, size: int, at: float | None, presence: Presence) -> bytes:
        file = photos.living(self._folder, ref, presence)
        return self._decoded(file, stamp_on_disk(file.path), size, at)


class Uploads:
    """Kept for a while, so that paging or refining a search need not send the picture again.

    Only a guarded decoder looks inside one.
    """

    def __init__(self) -> None:
        self._kept: TTLCache[str, bytes] = TTLCache(
            _KEPT_BYTES, _KEPT_SECONDS, getsizeof=lambda data: max(len(data), _LEAST_COST)
        )
        self._lock = threading.Lock()  # The event loop stores, and the lanes' threads fetch.
        self._turn = asyncio.Semaphore(_AT_ONCE)

    async def receive(self, request: Request) -> str:
        _check_size(int(request.headers.get("content-length", 0)))
        async with self._turn:
            data = await _read(request)
        if not data:
            raise UsageError("That file is empty. Choose a picture.")
        key = secrets.token_hex(8)
        with self._lock:
            self._kept[key] = data
        return key

    def get(self, key: str) -> bytes:
        with self._lock:
            data = self._kept.get(key)
        if data is None:
            raise PathError("The picture that you searched by is no longer kept. Drop it on the page again.")
        return data


async def _read(request: Request) -> bytes:
    pieces: list[bytes] = []
    size = 0
    stream = request.stream()
    try:
        while piece := await asyncio.wait_for(anext(stream), _SILENCE_SECONDS):
            size += len(piece)
            _check_size(size)  # A chunked request states no length.
            pieces.append(piece)
    except TimeoutError:
        raise HTTPException(408, "The upload stalled. Drop the picture on the page again.") from None
    return b"".join(pieces)


def _check_size(size: int) -> None:
    if size > UPLOAD_BYTES:
        raise HTTPException(413, f"That file is over {UPLOAD_BYTES // MB} MB. Search by a smaller copy.")
