"""The decoder process, for builds, searches and the page alike: the only one that parses a picture's bytes.

A request is a callable that is run here. It is given the channel, to speak or ask before it answers.
"""

import contextlib
import errno
import functools
import io
import os
from collections.abc import Callable
from typing import BinaryIO, NamedTuple, TypeVar

from indexer import decode
from indexer.disk.files import hashed
from indexer.sources import BadDataError, Location, NeedsMemoryError
from indexer.sources.in_place import FileInPlace
from indexer.sources.opener import Opener, stamp_now
from indexer.sources.registry import Sources
from indexer.spec.frame import Frame
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

MODULE = "indexer.decode.decoder"
_LARGEST_HASHED = 1 << 30
_STORE_SECONDS = 20

_kept_open: dict[str | bytes, BinaryIO] = {}  # A decoder that gives pieces serves one file, and ends with it.

T = TypeVar("T")


class Rejected(NamedTuple):
    reason: str  # corrupt or unsupported
    words: str
    remedy: str | None = None

    @classmethod
    def from_error(cls, error: decode.DecodeError | BadDataError) -> "Rejected":
        if isinstance(error, BadDataError):
            return cls("corrupt", error.words)
        reason = "unsupported" if isinstance(error, decode.UnsupportedError) else "corrupt"
        return cls(reason, str(error), error.remedy)


class Unreadable(NamedTuple):
    errno: int
    words: str


class Needs(NamedTuple):
    """The header asks for more memory than was allowed. Nothing was decoded."""

    cost: int


class OutOfMemory(NamedTuple):
    """Libraries are not to be trusted after it, so this decoder must be replaced."""

    peak_memory: int


def guarded(work: Callable[[], T]) -> T | Rejected | Unreadable | OutOfMemory:
    try:
        return work()
    except (decode.DecodeError, BadDataError) as error:
        return Rejected.from_error(error)
    except (OSError, MemoryError) as error:
        if isinstance(error, OSError) and error.errno != errno.ENOMEM:
            return Unreadable(error.errno or errno.EIO, error.strerror or str(error))
        platform.limit_growth(None)
        return OutOfMemory(platform.peak_memory(os.getpid()))


class Whole(NamedTuple):
    """A member or an object, which need not be a picture."""

    data: bytes | None  # None if it is read in place. Ask for each `Piece` then.
    size: int
    extension: str  # Of its format, if it has one of ours.


class Piece(NamedTuple):
    """A reader whose file stays open, so that a deflated one is not unpacked from its start each time."""

    start: int
    size: int

    def __call__(self, file: BinaryIO, _allowance: int) -> bytes:
        file.seek(self.start)
        return file.read(self.size)


class Read(NamedTuple):
    """A request for one file, given as a path or as its bytes."""

    file: str | bytes
    reader: Callable[[BinaryIO, int], object]  # Given the open file and the allowance.
    allowance: int
    location: Location | None = None  # As the index has it.

    def __call__(self, _channel: Channel) -> object:
        if isinstance(self.reader, Piece):
            if self.file not in _kept_open:
                _kept_open[self.file] = self._open(os.fsencode(self.file))
            return self.reader(_kept_open[self.file], self.allowance)
        try:
            file = (
                io.BytesIO(self.file) if isinstance(self.file, bytes) else self._open(os.fsencode(self.file))
            )
        except NeedsMemoryError as error:
            return Needs(error.cost)
        with file:
            platform.limit_growth(None)
            head = file.read(decode.HEAD_BYTES)
            if self.reader is not whole:
                decode.sniff(head, videos=True)
            if self.reader not in (digest, whole):
                decode.preload(head, videos=True)
            platform.limit_growth(self.allowance)
            return self.reader(file, self.allowance)

    def _open(self, path: bytes) -> BinaryIO:
        opener = _opener()
        opener.expect([])
        try:
            return opener.open(path, self.location or opener.find(path), self.allowance)
        finally:
            opener.close()  # On Windows, an archive that is open cannot be replaced.


@functools.cache
def _opener() -> Opener:
    return Opener(Sources(_STORE_SECONDS, lambda: None), decode.has_video_name)


def digest(file: BinaryIO, _allowance: int) -> bytes:
    """Empty for a file so large that hashing it would save no time."""
    return b"" if file.seek(0, os.SEEK_END) > _LARGEST_HASHED else hashed(file).digest()


def whole(file: BinaryIO, allowance: int) -> Whole | Needs:
    size, extension = file.seek(0, os.SEEK_END), ""
    if isinstance(file, FileInPlace):
        return Whole(None, size, extension)
    if 2 * size > allowance:
        return Needs(2 * size)
    file.seek(0)
    data = file.read()
    with contextlib.suppress(decode.DecodeError):
        extension = decode.sniff(data[: decode.HEAD_BYTES], videos=True).extensions.partition(" ")[0]
    return Whole(data, size, extension)


def pixels(frame: Frame, at_ms: int | None, file: BinaryIO, allowance: int) -> bytes | Needs:
    picture = decode.inspect(file, frame, videos=True, at_ms=at_ms)
    return Needs(picture.cost) if picture.cost > allowance else picture.pixels()


def pixels_if_same(
    digest: bytes, frame: Frame, full_quality: bool, turn: int | None, file: BinaryIO, allowance: int
) -> tuple[bytes, bytes] | Needs | None:
    """The pixels and their sketch as a build makes them, if the file holds the content with this hash.

    Of a video, they are its first moment's.
    """
    before = stamp_now(file)
    if hashed(file).digest() != digest:
        return None
    picture = decode.inspect(file, frame, full_quality=full_quality, videos=True, turn=turn)
    if picture.cost > allowance:
        return Needs(picture.cost)
    moments = [(0, picture.pixels())] if picture.duration_ms is None else picture.moments(lambda: None)
    drawn = next(pixels for _, pixels in moments if pixels)
    return (drawn, decode.sketch(drawn, frame)) if stamp_now(file) == before else None


def preview(side: int, at_ms: int | None, turn: int | None, file: BinaryIO, allowance: int) -> bytes | Needs:
    picture = decode.inspect(file, Frame(side, side, "longest"), videos=True, at_ms=at_ms, turn=turn)
    return Needs(cost) if (cost := picture.preview_cost(side)) > allowance else picture.preview(side)


def main(channel: Channel) -> None:
    while True:
        request = channel.receive()
        answer = guarded(lambda: request(channel))  # noqa: B023
        platform.limit_growth(None)
        channel.send(answer)


if __name__ == "__main__":
    from indexer.decode import decoder  # Under its own name, which its answers carry.

    serve(decoder.main, oom_score=1000)
