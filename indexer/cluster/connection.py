"""The Dask client, on a thread of its own, so that no network can hold the supervisor's loop up."""

import asyncio
import contextlib
import re
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from indexer.cluster.link import Link
from indexer.cluster.messages import Build, Member, Message
from indexer.encode.failures import summary
from indexer.report.errors import ClusterError, UsageError
from indexer.workers.loop import Mailbox

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[\w:.%]+\]):([0-9]{1,5})/?", re.ASCII)
_CONNECT_SECONDS = 5  # Dask's own default is half a minute of retrying a closed port.
_LEAST_PATIENCE = 11  # Seconds. Below it, Dask fails every connection.
_ROLL_SECONDS = 0.5
_CLOSE_SECONDS = 0.7
# No worker has this, so a task that needs it waits for as long as the build is connected. The scheduler is
# then not idle, also while the build only scans, and an adaptive cluster that has no worker starts one.
_NOWHERE = {"indexer-build": 1}


class Roll(NamedTuple):
    """The scheduler has just answered, with these workers."""

    members: dict[str, Member]


class Said(NamedTuple):
    link: Link
    message: Message


class Connection:
    def __init__(self, address: str) -> None:
        if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match[1]) < 65536:
            raise UsageError(
                f"--cluster cannot be {address!r}. Give a Dask scheduler's address: "
                "tcp://HOST:PORT or tls://HOST:PORT."
            )
        self.address = address.removesuffix("/")
        self.mailbox = Mailbox[Roll | Said | ClusterError]()
        self.patience = 0.0  # Dask's own limit on a silent peer, known once connected.
        self.is_managed = False  # By one of Dask's cluster managers, which may start workers on demand.
        self._demand: Any = None
        self._connected: Future[None] = Future()
        self._links: dict[Link, Future[None]] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="dask", daemon=True).start()
        self._running = asyncio.run_coroutine_threadsafe(self._run(), self._loop)

    # On the supervisor's thread

    def wait_until_connected(self, meanwhile: Callable[[], None]) -> None:
        while not wait([self._connected], 0.02).done:
            meanwhile()
        self._connected.result()

    def link(self, member: Member, build: Build, samples: dict[int, bytes]) -> Link:
        link = Link(
            self._client, self._loop, member, lambda link, message: self.mailbox.put(Said(link, message))
        )
        running = link.run(build, dict(samples), lease=2 * self.patience)
        self._links[link] = future = asyncio.run_coroutine_threadsafe(running, self._loop)
        future.add_done_callback(lambda _: self._links.pop(link))
        return link

    def close(self) -> None:
        links = self._links.copy()
        for link in links:
            link.close()
        wait(links.values(), _CLOSE_SECONDS)
        self._running.cancel()

    def lost(self, cause: str) -> ClusterError:
        return ClusterError(
            f"The scheduler at {self.address} {cause}. Finished work is saved and no file is blamed: "
            "run the same command to go on, with or without --cluster."
        )

    # On its own thread

    async def _run(self) -> None:
        try:
            self._client = await self._connect()
        except ClusterError as error:
            self._connected.set_exception(error)
            return
        self._connected.set_result(None)
        try:
            await self._call_rolls()
        except Exception as error:
            self.mailbox.put(self.lost(f"was lost ({summary(error)})"))

    async def _connect(self) -> Any:
        try:
            import dask.config
            from dask.utils import parse_timedelta
            from distributed import Client
        except ImportError as error:
            raise ClusterError(
                f"--cluster needs Dask ({summary(error)}). "
                "Install it from the folder of indexer's source with: pip install '.[cluster]'"
            ) from None
        except Exception as error:  # Dask reads its settings as it is imported.
            raise ClusterError(
                f"Dask cannot start ({summary(error)}). Check its YAML files and DASK_ variables."
            ) from None
        with contextlib.suppress(ValueError, LookupError, TypeError):
            self.patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.tcp")) or 0
        if self.patience < _LEAST_PATIENCE:
            raise ClusterError(
                f"Dask needs distributed.comm.timeouts.tcp to be a time of at least {_LEAST_PATIENCE}s. "
                "Change it in Dask's YAML files or DASK_ variables."
            )
        try:
            chosen = dask.config.get("distributed.comm.timeouts.connect", _CONNECT_SECONDS)
            timeout = _CONNECT_SECONDS if chosen == "30s" else parse_timedelta(chosen)
            async with asyncio.timeout(timeout + 1):  # Dask waits for ever for a silent port's greeting.
                client = await Client(
                    self.address, asynchronous=True, name="indexer", timeout=timeout, direct_to_workers=True
                )
                self.is_managed = bool(await client.get_metadata("cluster-manager-info", None))
                return client
        except Exception as error:
            raise ClusterError(
                f"Cannot reach a Dask scheduler at {self.address} ({_cause_of(error)}). "
                "Check the address, that `dask scheduler` runs there, and Dask's TLS settings if it uses TLS."
            ) from None

    async def _call_rolls(self) -> None:
        client, members = self._client, dict[str, Member]()
        first_stream = client.scheduler_comm  # A client that has reconnected has lost its actors.
        while client.scheduler_comm is first_stream and client.status == "running":
            if self._demand is None or self._demand.done():  # Dask can be set to give such a task up.
                self._demand = client.submit(int, pure=False, resources=_NOWHERE)
            if (await client.nthreads()).keys() != members.keys():
                members = _members((await client.scheduler.identity())["workers"])
            self.mailbox.put(Roll(members))
            await asyncio.sleep(_ROLL_SECONDS)
        raise ConnectionError("it closed the connection")


def _cause_of(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, MemoryError):  # Dask takes any greeting for the length of a message.
        return "something else answers there"
    return _cause_of(error.__cause__) if error.__cause__ else summary(error)


def _members(workers: dict[str, dict[str, Any]]) -> dict[str, Member]:
    host_threads = Counter[str]()
    for worker in workers.values():
        host_threads[worker["host"]] += worker["nthreads"]
    return {
        address: Member(
            address,
            address if worker["name"] == address else f"{worker['name']} ({address})",
            worker["nanny"] or address,
            worker["host"],
            worker["nthreads"],
            host_threads[worker["host"]],
            worker["memory_limit"],
        )
        for address, worker in workers.items()
    }
