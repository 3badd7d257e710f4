"""What a build asks of whatever does its jobs, and what it is told. All of it can cross a network."""

from typing import Any, Literal, NamedTuple, Protocol

from indexer.disk.paths import Stamp
from indexer.facts.record import Reading, Sidecars
from indexer.pipeline.reader import Reader
from indexer.report.options import BuildOptions
from indexer.sources import Location


class Setup(NamedTuple):
    """What a pipeline starts from."""

    options: BuildOptions
    halvings: int  # Of its batches: the whole runs that died just before this one.
    expect_new: bool  # It loads the model at once, and not when new content turns up.
    known: bytearray  # The bits of a `KnownContents`.
    reader: Reader | None = None  # All its jobs are this reader's, so it has no encoder, and larger decoders.


class Job(NamedTuple):
    id: int
    path: bytes
    root: int
    good_file: bytes | None = None  # Of the same root, for the control.
    suspect: bool = False  # A decoder, or a whole run, died while it may have been open.
    location: Location | None = None
    reader: Reader | None = None  # With none, it is to be encoded.
    sidecars: Sidecars | None = None
    turn: int | None = None  # As its sidecars last said, for when they are not read.


class Verdict(NamedTuple):
    reason: str
    detail: str
    attempts: int = 1
    memory: int | None = None  # The least budget that is worth another try.
    timeout: float | None = None  # The deadline that it passed.


class Decoded(NamedTuple):
    """What a decoder learned about a file."""

    job_id: int
    digest: bytes
    stamp: Stamp
    width: int
    height: int
    taken: str | None
    sketch: bytes
    cost: tuple[float, int] | None = None  # Seconds and peak memory, in a verbose build.
    reading: Reading | None = None
    duration_ms: int | None = None  # Of a video.
    sharpness: float | None = None  # Of a still.
    turn: int | None = None  # That a sidecar gave it.
    moments: tuple[int, ...] = (0,)  # Their times. `sketch` and the vector hold theirs, one after another.


# Questions. The pipeline holds the job until `answer(ticket, go)`.


class Hashed(NamedTuple):
    """This content may be known. Is it worth decoding?"""

    ticket: int
    job_id: int
    digest: bytes
    stamp: Stamp
    reading: Reading | None = None


class Trying(NamedTuple):
    """A suspect's attempt begins (or has ended) as soon as that is committed."""

    ticket: int
    job_id: int
    begins: bool


class Died(NamedTuple):
    """A decoder died at this job. Its row of the scoreboard stays until that is committed."""

    ticket: int
    job_id: int
    steps: int | None  # How far it had come, by the scoreboard.
    oom_kill_seen: bool


# Outcomes. Each job ends in one, unless its `Hashed` was answered with no.


class Encoded(NamedTuple):
    files: list[Decoded]
    vectors: list[bytes]
    precision: str


class Learned(NamedTuple):
    """By a job's reader."""

    job_id: int
    stamp: Stamp
    result: Any


class Failed(NamedTuple):
    job_id: int
    verdict: Verdict
    stamp: Stamp | None


class Deferred(NamedTuple):
    """The file is being written, or gone, or its storage is failing. Time or a scan will tell."""

    job_id: int
    why: Literal["changing", "missing", "io-error", "store", "store-down"]
    detail: str = ""


class Lost(NamedTuple):
    """A whole node went, with these jobs in its hands."""

    job_ids: tuple[int, ...]


class Playing(NamedTuple):
    """A video that takes long has come this far."""

    job_id: int
    at_ms: int
    duration_ms: int


class Spent(NamedTuple):
    """Workers' seconds in each stage, since the last of these."""

    seconds: dict[str, float]


class Notice(NamedTuple):
    text: str


Question = Hashed | Trying | Died
Event = Question | Encoded | Learned | Failed | Deferred | Lost | Playing | Spent | Notice


class Executor(Protocol):
    """Where jobs are done: one pipeline on this machine, or one on each node of a cluster."""

    def room(self) -> int:
        """How many more jobs it wants now."""

    def submit(self, jobs: list[Job]) -> None: ...

    def answer(self, ticket: int, go: bool) -> None: ...

    def step(self) -> list[Event]:
        """Called after each turn of the loop. Raises an `IndexerError` when it cannot go on."""

    def close(self) -> None: ...


# Between an executor and a pipeline


class Orders(NamedTuple):
    jobs: list[Job]
    answers: list[tuple[int, bool]]
    known: bytes = b""  # Digests, one after another, of what other pipelines have encoded.
    filter: bytes = b""  # In place of `Setup.known`.


class Report(NamedTuple):
    """Also sent empty, as a sign of life."""

    events: list[Event]
    limit: int  # How many jobs it wants to have been sent since it started.
