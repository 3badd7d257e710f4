"""Blocking work, kept off the server's event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from indexer import ResourceError

T = TypeVar("T")


class Lane(asyncio.Semaphore):
    """Each kind of work has a lane, so that a slow kind holds up no other."""

    async def run(self, request: Request, work: Callable[[], T]) -> T:
        """Work that is still waiting is dropped when its client scrolls past, or types another letter."""
        async with self:
            if await request.is_disconnected():
                raise ClientDisconnect
            try:
                future = started(work)
            except RuntimeError as error:
                raise ResourceError("The server may start no more threads. Raise its limit.") from error
            return await asyncio.wrap_future(future)


def started(work: Callable[[], T]) -> Future[T]:
    """Not in a standard pool, which takes no work once the main thread has ended."""
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="indexer-request", daemon=False).start()
    return future
