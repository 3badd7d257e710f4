"""What the coordinator and a node say to each other."""

from typing import NamedTuple

from indexer.pipeline.events import Event, Job
from indexer.pipeline.options import Options


class Member(NamedTuple):
    """A Dask worker, as its scheduler describes it."""

    address: str
    name: str  # For messages.
    lineage: str  # The same for a worker that its nanny has restarted.
    host: str
    threads: int
    host_threads: int  # Of all the workers on its host.
    memory_limit: int | None


# To a node


class Task(NamedTuple):
    """What every node of a build is to do."""

    model: str
    fingerprint: str
    options: Options
    halvings: int
    expect_new: bool


class Batch(NamedTuple):
    jobs: list[Job]
    answers: list[tuple[int, bool]]


# From a node


class Ready(NamedTuple):
    description: str


class Report(NamedTuple):
    """Also sent empty, as a sign of life."""

    events: list[Event]
    limit: int  # How many jobs it wants to have been sent since it started.


# The three ways in which a node ends


class Unfit(NamedTuple):
    """Its environment is at fault. It is left out, and no file is suspected."""

    cause: str


class Released(NamedTuple):
    """Its lease ran out while the coordinator was suspended. No file is suspected."""


class Died(NamedTuple):
    how: str


Message = Ready | Report | Unfit | Released | Died
