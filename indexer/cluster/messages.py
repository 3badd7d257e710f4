"""What the coordinator and a node say to each other."""

from typing import NamedTuple

from indexer.pipeline.executor import Report, Setup


class Member(NamedTuple):
    """A Dask worker, as its scheduler describes it."""

    address: str
    name: str  # For messages.
    lineage: str  # The same for a worker that its nanny has restarted.
    host: str
    threads: int
    host_threads: int  # Of all the workers on its host.
    memory_limit: int | None


class Build(NamedTuple):
    """What a node is sent first. `Orders` follow, and it answers with `Joined` and then each `Report`."""

    model: str
    fingerprint: str
    setup: Setup
    revisions: str = ""


class Joined(NamedTuple):
    description: str


# The three ways in which a node ends


class Unfit(NamedTuple):
    """Its environment is at fault. It is left out, and no file is suspected."""

    cause: str


class Released(NamedTuple):
    """Its lease ran out while the coordinator was suspended. No file is suspected."""


class Died(NamedTuple):
    how: str


Message = Joined | Report | Unfit | Released | Died
