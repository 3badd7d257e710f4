import asyncio
import pickle

import psutil
import pytest

from indexer.cluster.actor import Relay
from indexer.cluster.messages import Build, Joined, Member, Released
from indexer.models import find_model
from indexer.pipeline.executor import Setup
from indexer.report.options import BuildOptions

pytestmark = pytest.mark.cold


def test_a_node_ends_when_its_coordinator_stops_renewing_the_lease(model):
    task = Build(
        model, find_model(model).fingerprint, Setup(BuildOptions(device="cpu"), 0, False, bytearray(1024))
    )
    member = Member("", "", "", "", 1, 1, None)

    def nodes():
        return [child for child in psutil.Process().children() if "indexer.cluster.node" in child.cmdline()]

    async def take(relay):
        return [pickle.loads(message) for message in pickle.loads(await relay.take())]

    async def coordinate():
        relay, heard = Relay(), []
        await relay.start(pickle.dumps((task, member)), lease=0.5)
        while len(heard) < 6:  # Signs of life, for longer than one lease.
            heard += await take(relay)
        assert isinstance(heard[0], Joined)
        assert Released not in map(type, heard)
        assert nodes()
        while nodes():
            await asyncio.sleep(0.05)
        assert isinstance((await take(relay))[-1], Released)

    asyncio.run(coordinate())
