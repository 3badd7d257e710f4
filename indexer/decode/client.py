"""A few decoders for queries and thumbnails, started on demand and kept warm."""

import errno
import io
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, TypeVar, cast

from indexer.decode import decoder
from indexer.decode.decoder import Needs, OutOfMemory, Read, Rejected, Unreadable
from indexer.disk.files import RangeFile
from indexer.report.errors import PathError, ResourceError
from indexer.report.messages import Message, Option
from indexer.report.units import GB, MB, format_size
from indexer.sources import Location
from indexer.spec.frame import Frame
from indexer.workers import platform
from indexer.workers.supervised import ChildFailedError, Failure, Service
from indexer.workers.worker import ONE_THREAD, Death, cannot_start

SECONDS = 30.0
SHARE = 384 * MB
_MOST_ALONE = 4 * GB
_SLOWER_ALONE = 4
_PIECE = 4 * MB
_IDLE_MEMORY = 200 * MB  # A decoder that has grown past this is replaced.

T = TypeVar("T")


class Decoders:
    """A file is given as an absolute path, or as its bytes. Safe to share between threads.

    `locate` gives what an index knows of a file's location, which saves listing its archive.
    """

    def __init__(
        self,
        locate: Callable[[bytes], Location | None] = lambda _path: None,
        *,
        seconds: float = SECONDS,
        share: int = SHARE,
    ) -> None:
        self._locate = locate
        self.count = max(2, min(platform.usable_cores(), 4))
        self._seconds, self._share = seconds, share
        self._idle: list[Service] = []
        self._slots = threading.Semaphore(self.count)
        self._heavy_lane = threading.Lock()

    def digest(self, file: str | bytes) -> bytes:
        return self.read(file, decoder.digest)

    def pixels(self, file: str | bytes, frame: Frame, at_ms: int | None = None) -> bytes:
        return self.read(file, partial(decoder.pixels, frame, at_ms))

    def preview(
        self, file: str | bytes, longest_side: int, at_ms: int | None = None, turn: int | None = None
    ) -> bytes:
        return self.read(file, partial(decoder.preview, longest_side, at_ms, turn))

    def open(self, path: str) -> tuple[BinaryIO, str]:
        """A member or an object, and its format's extension. Reading a large one may raise `PathError`."""
        data, size, extension = self.read(path, decoder.whole)
        if data is not None:
            return io.BytesIO(data), extension
        location = self._locate(os.fsencode(path))
        return io.BufferedReader(_InPieces(Decoders(lambda _: location), path, size), _PIECE), extension

    def read(self, file: str | bytes, reader: Callable[[BinaryIO, int], T | Needs]) -> T:
        """What `reader`, a function that can be pickled, makes of the file in a decoder."""
        allowance, location = self._share, self._locate(os.fsencode(file)) if isinstance(file, str) else None
        answer = self._ask(Read(file, reader, allowance, location), self._seconds)
        if isinstance(answer, Needs | OutOfMemory):
            with self._heavy_lane:
                allowance = min(platform.available_memory() * 3 // 4, _MOST_ALONE)
                if isinstance(answer, OutOfMemory) or answer.cost <= allowance:
                    answer = self._ask(Read(file, reader, allowance, location), self._seconds * _SLOWER_ALONE)
        name = file if isinstance(file, str) else Option("--like", "the given bytes")
        remedy = "Choose another file."
        match answer:
            case Needs():
                cause, remedy = (
                    f"it needs more than {format_size(allowance)} of memory",
                    "Use a smaller copy.",
                )
            case OutOfMemory():
                remedy = f"Free some memory, or raise the limit on it{platform.ulimit('-v')}, and try again."
                raise ResourceError(Message("There was not enough memory to read ", name, f". {remedy}"))
            case Unreadable(errno.EMFILE | errno.ENFILE, words):
                raise cannot_start("a decoder", words.lower())
            case Unreadable(errno.EACCES | errno.EPERM, words):
                cause, remedy = words.lower(), "Make it readable for this user."
            case Unreadable(errno.ENOENT | errno.ENOTDIR, words):
                cause, remedy = words.lower(), "Check its path."
            case Unreadable(_, words):
                cause = words.lower()
            case Rejected(_, words):
                cause = words
            case ChildFailedError(failure=Failure(death=Death(is_bug=True))):
                advice = "The file may well be sound: keep it, and report this."
                raise PathError(Message("Cannot read ", name, f": its decoder {answer}. {advice}"))
            case ChildFailedError():
                cause = f"its decoder {answer}"
            case _:
                return cast(T, answer)
        raise PathError(Message("Cannot read ", name, f" as a picture: {cause}. {remedy}"))

    def _ask(self, request: Read, seconds: float) -> Any:
        """One death proves nothing against a file: the decoder may have been killed from outside."""
        with self._slots:
            answer = self._attempt(self._take(), request, seconds)
            if isinstance(answer, ChildFailedError) and answer.failure.kind != "deadline":
                answer = self._attempt(_fresh(), request, seconds)
        return answer

    def _attempt(self, service: Service, request: Read, seconds: float) -> Any:
        memory = request.allowance + _IDLE_MEMORY + 3 * len(request.file)  # The bytes in transit too.
        try:
            answer = service.ask(request, seconds=seconds, memory=memory)
        except ChildFailedError as error:
            if error.failure.kind == "start":
                raise cannot_start("a decoder", f"it {error}") from None
            if error.failure.death and platform.is_out_of_memory(error.failure.death.last_words):
                return OutOfMemory(error.failure.peak_memory)
            return error.with_traceback(None)
        if not isinstance(answer, OutOfMemory) and service.child.memory(private=True) <= _IDLE_MEMORY:
            self._idle.append(service)
        return answer

    def _take(self) -> Service:
        try:
            return self._idle.pop()
        except IndexError:
            return _fresh()


class _InPieces(RangeFile):
    """Its decoders are its own. They keep the file open, and end when it is closed."""

    def __init__(self, decoders: Decoders, path: str, size: int) -> None:
        self._read: Callable[[decoder.Piece], bytes] = partial(decoders.read, path)
        self.size = size

    def at(self, offset: int, count: int) -> bytes:
        wanted = min(count, _PIECE)
        if len(piece := self._read(decoder.Piece(offset, wanted))) < wanted:
            raise OSError(errno.EIO, "It ends early")
        return piece

    def close(self) -> None:
        vars(self).pop("_read", None)
        super().close()


def _fresh() -> Service:
    return Service(decoder.MODULE, environment=ONE_THREAD)
