"""What a build's decoder says of its files. `outcomes.py` follows each up."""

from typing import NamedTuple

from indexer.decode.decoder import OutOfMemory, Rejected, Unreadable
from indexer.disk.paths import Stamp
from indexer.facts.record import Reading
from indexer.pipeline.executor import Decoded, Learned


class Started(NamedTuple):
    pass


class Opened(NamedTuple):
    """A file's header. As an outcome, nothing was decoded: it needs more memory, or is a video."""

    stamp: Stamp
    cost: int
    description: str


class Seen(NamedTuple):
    """The content may be known, so it was not decoded."""

    digest: bytes
    stamp: Stamp
    reading: Reading | None  # Its name and sidecars are its own.


class Bad(NamedTuple):
    rejected: Rejected
    stamp: Stamp


class Changing(NamedTuple):
    pass


Outcome = Decoded | Learned | Opened | Seen | Bad | Changing | Unreadable | OutOfMemory


class Answer(NamedTuple):
    """Ends a chunk. A file with no outcome by then was not touched."""

    outcomes: dict[int, Outcome]
    waits: list[float]  # For the storage, of each file.
    read_seconds: float
    decode_seconds: float
    memory: int
    held: int = 0  # The most of that memory that is an archive's or a store's.
    shared_seconds: float = 0.0  # Of the reading, what served the whole chunk.
    shared_wait: float = 0.0


class Early(NamedTuple):
    """Outcomes that a slow file would otherwise hold back."""

    outcomes: dict[int, Outcome]


class Sample(NamedTuple):
    """A video has played this far. The decoder waits until it is sent the slot for its next moment."""

    digest: bytes
    at_ms: int
    duration_ms: int
    sketch: bytes  # Of the pixels in its slot. Empty if they are not worth a vector.


class Passed(NamedTuple):
    """The control succeeded, after waiting this long for the storage's first answer."""

    waited: float
