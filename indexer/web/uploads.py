"""Pictures to search by. They stay in memory, and only a guarded decoder looks inside one."""

import asyncio
import secrets

from cachetools import TTLCache
from starlette.exceptions import HTTPException
from starlette.requests import Request

from indexer.errors import PathError, UsageError
from indexer.units import MB

UPLOAD_BYTES = 100 * MB  # A RAW file fits.
_KEPT_BYTES = 128 * MB
_KEPT_SECONDS = 3600
_LEAST_COST = MB  # Bounds their number too.
_AT_ONCE = 2
_SILENCE_SECONDS = 30


class Uploads:
    """Kept for a while, so that paging or refining a search need not send the picture again."""

    def __init__(self) -> None:
        self._kept: TTLCache[str, bytes] = TTLCache(
            _KEPT_BYTES, _KEPT_SECONDS, getsizeof=lambda data: max(len(data), _LEAST_COST)
        )
        self._turn = asyncio.Semaphore(_AT_ONCE)

    async def receive(self, request: Request) -> str:
        _check_size(int(request.headers.get("content-length", 0)))
        async with self._turn:
            data = await _read(request)
        if not data:
            raise UsageError("That file is empty. Choose a picture.")
        key = secrets.token_hex(8)
        self._kept[key] = data
        return key

    def get(self, key: str) -> bytes:
        if (data := self._kept.get(key)) is None:
            raise PathError("The picture that you searched by is no longer kept. Drop it on the page again.")
        return data


async def _read(request: Request) -> bytes:
    chunks: list[bytes] = []
    size = 0
    stream = request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(stream), _SILENCE_SECONDS):
            size += len(chunk)
            _check_size(size)  # A chunked request states no length.
            chunks.append(chunk)
    except TimeoutError:
        raise HTTPException(408, "The upload stalled. Drop the picture on the page again.") from None
    return b"".join(chunks)


def _check_size(size: int) -> None:
    if size > UPLOAD_BYTES:
        raise HTTPException(413, f"That file is over {UPLOAD_BYTES // MB} MB. Search by a smaller copy.")
