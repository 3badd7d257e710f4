"""All that runs inside a Dask worker: an actor that relays between the coordinator and a node's process.

Arguments and results are pickles, because Dask would take a list apart and pack each item by itself.
"""

import asyncio
import contextlib
import pickle
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple

from indexer.cluster.messages import Died, Released, Unfit
from indexer.sources import landmarks
from indexer.workers.worker import Worker, cannot_start

_POLL_SECONDS = 1
_in_use: dict[str, threading.Event] = {}  # By each relay's name. Set when the relay is done.


class Occupation(NamedTuple):
    """Unpickling it is a task that lasts as long as the relay of this name, and takes none of Dask's threads.

    Dask counts a worker that has only actors as idle, and an adaptive cluster would retire it.
    """

    name: str

    def __reduce__(self) -> tuple[Callable[[str], None], tuple[str]]:
        return _occupy, (self.name,)


def _occupy(name: str) -> None:
    from distributed import secede

    secede()
    if done := _in_use.get(name):
        done.wait()


def _release(name: str) -> None:
    if done := _in_use.pop(name, None):
        done.set()


class Relay:
    """Dask drops it when the coordinator's connection ends, and the node's process ends with it."""

    async def take_name(self, name: str) -> None:
        _in_use[name] = threading.Event()
        self._release = weakref.finalize(self, _release, name)

    async def look(self, paths: bytes) -> bytes:
        return pickle.dumps(await asyncio.to_thread(landmarks.look, pickle.loads(paths)))

    async def start(self, order: bytes, lease: float) -> bytes:
        try:
            self._process = process = _Process(lease)
        except OSError as error:
            return pickle.dumps(Unfit(str(cannot_start("its pipeline", error.strerror))))
        weakref.finalize(self, process.end_soon).atexit = False
        await process.send(order)
        return pickle.dumps(None)

    async def give(self, batch: bytes) -> None:
        await self._process.send(batch)

    async def take(self) -> bytes:
        """Waits for the node's next messages, each a pickle itself, and renews its lease."""
        return pickle.dumps(await self._process.receive())

    async def stop(self) -> None:
        self._release()
        self._process.end()


class _Process:
    """Lives on the Dask worker's event loop. `lease` is how long it outlasts a silent coordinator."""

    def __init__(self, lease: float) -> None:
        self._worker = Worker("indexer.cluster.node")
        self._channel = self._worker.channel
        self._loop, self._lease = asyncio.get_running_loop(), lease
        self._has_news = asyncio.Event()
        self._has_ended = False
        self._expiry = self._loop.call_later(lease, self.end)
        self._channel.load = bytes
        self._channel.socket.setblocking(False)
        self._loop.add_reader(self._channel.socket, self._read)

    async def send(self, message: bytes) -> None:
        self._channel.send_pickle(message)
        while self._channel.unsent:
            await asyncio.sleep(0.002)
            self._channel.flush()

    async def receive(self) -> list[bytes]:
        if not self._has_ended:
            self._expiry.cancel()
            self._expiry = self._loop.call_later(self._lease + _POLL_SECONDS, self.end)
            self._worker.trim_log()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_POLL_SECONDS):
                await self._has_news.wait()
        self._has_news.clear()
        messages = list(self._channel.inbox)
        self._channel.inbox.clear()
        return messages

    def _read(self) -> None:
        if not self._channel.fill():
            self.end(by_itself=True)
        elif self._channel.inbox:
            self._has_news.set()

    def end_soon(self) -> None:
        """May be called from any thread."""
        with contextlib.suppress(RuntimeError):  # The Dask worker has closed its loop.
            self._loop.call_soon_threadsafe(self.end)

    def end(self, *, by_itself: bool = False) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        self._expiry.cancel()
        self._loop.remove_reader(self._channel.socket)
        death = self._worker.end(patience=0.5 if by_itself else 0)
        self._channel.inbox.append(pickle.dumps(Died(f"its pipeline {death}") if by_itself else Released()))
        self._has_news.set()
