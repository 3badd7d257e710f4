"""Blocking work, kept off the server's event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from indexer.workers import limits
from indexer.workers.threads import Threads

T = TypeVar("T")


class Lane(Threads):
    """Threads for blocking work. Each kind has a lane, so that a slow kind holds up no other."""

    async def run(self, request: Request, work: Callable[[], T]) -> T:
        """Work that is still waiting is dropped when its client scrolls past, or types another letter."""
        with limits.explained():
            result = asyncio.wrap_future(self.submit(work))
        left = asyncio.ensure_future(_until_disconnected(request))
        either: list[asyncio.Future[Any]] = [result, left]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not result.done() or result.cancelled():
                raise ClientDisconnect
            return result.result()
        finally:
            result.cancel()
            left.cancel()


async def _until_disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
