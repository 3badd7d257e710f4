"""What a pipeline and its own processes say to each other."""

from typing import NamedTuple

from indexer.frame import Frame
from indexer.paths import Stamp
from indexer.pipeline.events import Photo

# To a decoder


class DecoderSetup(NamedTuple):
    frame: Frame
    full_quality: bool
    measure_peaks: bool


class Open(NamedTuple):
    """Answered by `Opened`, then told the allowance to decode with, or None to drop the file."""

    path: bytes
    slot: int
    allowance: int


class Control(NamedTuple):
    """Read a good file (or list a folder), take this much memory, and decode a known picture."""

    witness: bytes
    memory: int


# From a decoder


class Opened(NamedTuple):
    digest: bytes
    stamp: Stamp
    cost: int
    description: str
    read_seconds: float
    blocked_seconds: float


class Decoded(NamedTuple):
    photo: Photo
    seconds: float
    peak_memory: int


class Rejected(NamedTuple):
    reason: str
    words: str
    stamp: Stamp | None


class Unreadable(NamedTuple):
    errno: int
    words: str


class Changing(NamedTuple):
    pass


class Passed(NamedTuple):
    """The control succeeded, after waiting this long for the storage's first answer."""

    waited: float


# To and from an encoder


class Batch(NamedTuple):
    id: int
    slots: list[int]
    exact: bool


class EncoderReady(NamedTuple):
    streams: int


class Vectors(NamedTuple):
    batch_id: int
    rows: list[bytes]
    seconds: float
    precision: str


class BatchFailed(NamedTuple):
    """It did not fit in memory, and the encoder is still sound."""

    batch_id: int


# From either


class Ready(NamedTuple):
    """A decoder has started."""


class OutOfMemory(NamedTuple):
    peak_memory: int
