"""A node's process: the pipeline of a local build, fed by the coordinator instead of a job table."""

import contextlib
import math
import os
import time
from collections import deque
from typing import NamedTuple

import psutil

from indexer.cluster.messages import Build, Joined, Member, Unfit
from indexer.models import Model
from indexer.models.catalog import Pin
from indexer.models.obtain import obtain_model
from indexer.pipeline import budget
from indexer.pipeline.executor import Notice, Orders, Report
from indexer.pipeline.pipeline import Pipeline
from indexer.report.errors import IndexerError, ModelError
from indexer.report.options import BuildOptions
from indexer.report.units import count_of, format_size
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.loop import Loop
from indexer.workers.worker import serve

_SIGN_OF_LIFE_SECONDS = 0.5


class Portion(NamedTuple):
    cores: int
    memory: int


def portion(member: Member, *, host_cores: int, host_free: int, group_free: int) -> Portion:
    """Workers that share a host share its memory, though by default Dask promises all of it to each.

    `group_free` is what the worker's cgroup has left. It is shared only if their cores are.
    """
    crowding = max(1.0, member.host_threads / host_cores)
    memory = min(
        member.memory_limit or math.inf,
        host_free * member.threads / member.host_threads,
        group_free / crowding,
    )
    return Portion(max(1, round(member.threads / crowding)), max(1, int(memory)))


def _resources(options: BuildOptions, member: Member) -> budget.Resources:
    part = portion(
        member,
        host_cores=os.cpu_count() or 1,
        host_free=psutil.virtual_memory().available,
        group_free=platform.available_memory(),
    )
    return budget.resources(options, cores=part.cores, available=part.memory)


def _obtain_model(channel: Channel, build: Build, memory: int) -> Model:
    last_sign = time.monotonic()

    def show_life() -> None:
        nonlocal last_sign
        if time.monotonic() - last_sign > _SIGN_OF_LIFE_SECONDS:
            last_sign = time.monotonic()
            channel.send(Report([], 0))

    model = obtain_model(
        build.model,
        pin=Pin(build.fingerprint, build.revisions),
        budget=memory,
        notify=lambda text: channel.send(Report([Notice(text)], 0)),
        meanwhile=show_life,
    )
    if model.fingerprint != build.fingerprint:
        raise ModelError(
            f"Its copy of {model.name} has another fingerprint ({model.fingerprint[:12]}, not "
            f"{build.fingerprint[:12]}). Give it the model files of the machine that holds the index."
        )
    return model


def main(channel: Channel) -> None:
    build, member = channel.receive()
    os.environ.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask's nanny sets it, and it slows large allocations.
    try:
        given = _resources(build.setup.options, member)
        model = _obtain_model(channel, build, given.budget)
        with contextlib.closing(Loop()) as loop:
            # Its scoreboard names the file that kills a decoder. What kills the node takes that with it.
            pipeline = Pipeline(loop, model, build.setup, given, platform.anonymous_file())
            cores, memory = count_of(given.cores, "core"), format_size(given.budget)
            channel.send(Joined(f"{', '.join(given.devices)}, {cores}, a memory budget of {memory}"))
            inbox = deque[Orders | None](channel.inbox)
            channel.inbox.clear()
            loop.listen(channel, inbox.append, lambda: inbox.append(None))
            pipeline.run(inbox, channel.send)
    except IndexerError as error:
        channel.socket.setblocking(True)
        channel.send(Unfit(str(error)))


if __name__ == "__main__":
    serve(main)
