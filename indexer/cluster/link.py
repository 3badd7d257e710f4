"""The line to one node, on the connection's thread: check the Dask worker, start the node, relay."""

import asyncio
import contextlib
import pickle
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any

import indexer
from indexer.cluster.actor import Occupation, Relay
from indexer.cluster.messages import Build, Died, Member, Message, Unfit
from indexer.disk.paths import shown, split
from indexer.encode.failures import summary
from indexer.pipeline.executor import Deferred, Event, Failed, Orders, Report
from indexer.sources import landmarks

_FAREWELL_SECONDS = 0.5


class _UnfitError(Exception):
    pass


class Link:
    """`send` and `close` may be called from any thread. `post` is given all that the node says."""

    def __init__(
        self,
        client: Any,
        loop: asyncio.AbstractEventLoop,
        member: Member,
        post: Callable[["Link", Message], None],
    ) -> None:
        self._client, self._loop, self._member, self._post = client, loop, member, post
        self._outbox: asyncio.Queue[Orders] = asyncio.Queue()
        self._relay: Any = None
        self._occupation: Any = None
        self._places_seen: set[int | bytes] = set()
        self._paths: dict[int, bytes] = {}
        self._closing = asyncio.Event()

    def send(self, orders: Orders) -> None:
        self._loop.call_soon_threadsafe(self._outbox.put_nowait, orders)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)

    async def run(self, build: Build, samples: dict[int, bytes], lease: float) -> None:
        """`samples` holds a file of each root met so far."""
        serving = asyncio.create_task(self._serve(build, samples, lease))
        await self._closing.wait()
        serving.cancel()
        with contextlib.suppress(Exception):  # If this does not arrive, the lease runs out.
            await asyncio.wait_for(self._relay.stop(), _FAREWELL_SECONDS)
        self._relay = self._occupation = None

    async def _serve(self, build: Build, samples: dict[int, bytes], lease: float) -> None:
        try:
            await self._check_version()
            await self._place_relay()
            await self._check_roots(samples)
            if refusal := pickle.loads(await self._relay.start(pickle.dumps((build, self._member)), lease)):
                raise _UnfitError(refusal.cause)
            async with asyncio.TaskGroup() as both:
                both.create_task(self._give())
                both.create_task(self._take())
        except* _UnfitError as errors:
            self._post(self, Unfit(str(errors.exceptions[0])))
        except* Exception as errors:  # Dask has many ways to say that a worker is gone.
            self._post(self, Died(f"its connection failed ({summary(errors.exceptions[0])})"))

    async def _check_version(self) -> None:
        """Asks with the standard library alone, which is there whatever else is not."""
        address, ours = self._member.address, indexer.__version__
        try:
            replies = await self._client.run(pkgutil.resolve_name, "indexer:__version__", workers=[address])
        except (ImportError, AttributeError):
            raise _UnfitError(f"It has no indexer. Install version {ours} beside its Dask worker.") from None
        if replies[address] != ours:
            raise _UnfitError(
                f"It has version {replies[address]} of indexer. Install {ours} there, and restart its worker."
            )

    async def _place_relay(self) -> None:
        client = self._client
        # As a pickle in a pickle, so that the scheduler needs no indexer.
        self._placement = client.submit(
            pickle.loads, pickle.dumps(Relay()), actor=True, pure=False, workers=[self._member.address]
        )
        self._relay = await self._placement
        try:
            await self._relay.look(pickle.dumps([]))
        except OSError:
            await self._check_version()
            client.direct_to_workers = False  # The worker lives, and only its scheduler can reach it.
        await self._relay.take_name(name := str(self._placement.key))
        self._occupation = client.submit(
            pickle.loads, pickle.dumps(Occupation(name)), pure=False, workers=[self._member.address]
        )

    async def _give(self) -> None:
        while True:
            jobs, answers, known, _ = await self._outbox.get()
            while not self._outbox.empty():
                more = self._outbox.get_nowait()
                jobs += more.jobs
                answers += more.answers
                known += more.known
            await self._check_roots({job.root: job.path for job in jobs})
            self._paths.update((job.id, job.path) for job in jobs)
            await self._relay.give(pickle.dumps(Orders(jobs, answers, known)))

    def forget(self, job_id: int) -> None:
        self._paths.pop(job_id, None)

    async def _take(self) -> None:
        while True:
            for message in map(pickle.loads, pickle.loads(await self._relay.take())):
                if isinstance(message, Report):  # A node that has lost its mount must not speak for files.
                    unread = filter(None, map(self._unread_path, message.events))
                    await self._check_folders(
                        {landmarks.bucket(path) or split(path)[0]: path for path in unread}.values()
                    )
                self._post(self, message)

    def _unread_path(self, event: Event) -> bytes | None:
        if (isinstance(event, Deferred) and event.why not in ("changing", "store")) or (
            isinstance(event, Failed) and event.verdict.reason == "unreadable"
        ):
            return self._paths.get(event.job_id)
        return None

    async def _check_roots(self, samples: dict[int, bytes]) -> None:
        places = {landmarks.bucket(path) or root: path for root, path in samples.items()}
        await self._check_folders([path for place, path in places.items() if place not in self._places_seen])
        self._places_seen.update(places)

    async def _check_folders(self, samples: Iterable[bytes]) -> None:
        for sample in samples:
            paths = await asyncio.to_thread(landmarks.beside, sample)
            before = await asyncio.to_thread(landmarks.look, paths)
            if not any(before):
                continue
            theirs = pickle.loads(await self._relay.look(pickle.dumps(paths)))
            after = await asyncio.to_thread(landmarks.look, paths)
            if problem := landmarks.difference(before, theirs, after):
                remedy = landmarks.remedy(sample)
                raise _UnfitError(f"It {problem} {shown(split(sample)[0])}. {remedy}")
