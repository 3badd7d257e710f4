import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.requests import ClientDisconnect, Request

from indexer.web.app import Lane


def test_work_is_dropped_when_its_client_leaves_before_its_turn():
    async def disconnect():
        return {"type": "http.disconnect"}

    lane, freed, done = Lane(1, "test"), threading.Event(), []
    lane.submit(freed.wait)
    request = lane.run(Request({"type": "http"}, disconnect), lambda: done.append("abandoned"))
    try:
        with ThreadPoolExecutor() as thread, pytest.raises(ClientDisconnect):
            thread.submit(asyncio.run, request).result()
    finally:
        freed.set()
    lane.submit(lambda: done.append("wanted")).result()
    assert done == ["wanted"]
