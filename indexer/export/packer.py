"""The process that copies samples into a tar. It opens archives, so it is held to a limit and a deadline."""

import contextlib
import io
import json
import os
import re
import tarfile
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from indexer import decode
from indexer.disk.paths import Stamp
from indexer.report.units import MB
from indexer.sources import BadDataError, Location, NeedsMemoryError, fields
from indexer.sources.opener import Opener, stamp_now
from indexer.sources.registry import Sources
from indexer.sources.source import require_same
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

MODULE = "indexer.export.packer"
PATIENCE = 60
_PIECE = MB
_NOT_IN_A_NAME = re.compile(rb"[\0-\x1f/\\]")


class Part(NamedTuple):
    ending: bytes | None  # None for a table's row, which becomes several parts.
    path: bytes
    stamp: Stamp
    location: Location | None


class Sample(NamedTuple):
    key: str
    path: bytes  # Of its picture.
    parts: list[Part]


class Pack(NamedTuple):
    """Answered with `Packed`."""

    tar: bytes
    offset: int  # Whatever follows it is from an attempt that failed.
    samples: list[Sample]
    allowance: int


class Packed(NamedTuple):
    offset: int
    left_out: list[tuple[bytes, str]]  # A picture's path, and the cause.
    layouts: set[str]  # The endings of a sample, as in "jpg+txt".
    error: tuple[bytes, OSError] | None = None  # Of reading that path, or of writing if it is the tar's.


class _Packer:
    def __init__(self, channel: Channel) -> None:
        self._sources = Sources(PATIENCE, partial(channel.send, "working"))
        self._opener = Opener(self._sources, lambda _path: True)
        self._at = b""  # The file that an OSError would be about.

    def pack(self, request: Pack) -> Packed:
        offset, left_out, layouts = request.offset, [], set()
        self._opener.expect((part.path, part.location) for sample in request.samples for part in sample.parts)
        self._at = request.tar
        try:
            with open(request.tar, "r+b") as tar:
                for sample in request.samples:
                    tar.seek(offset)
                    try:
                        layouts.add(self._add(tar, sample, request))
                        offset = tar.tell()
                    except BadDataError as error:
                        left_out.append((sample.path, error.words))
                    except NeedsMemoryError:
                        left_out.append((sample.path, "it takes more memory than is free"))
                    self._at = request.tar
                    self._sources.meanwhile()
                tar.truncate(offset)
        except OSError as error:
            return Packed(offset, left_out, layouts, (self._at, OSError(error.errno, error.strerror)))
        return Packed(offset, left_out, layouts)

    def _add(self, tar: BinaryIO, sample: Sample, request: Pack) -> str:
        taken: set[bytes] = set()
        for part in sample.parts:
            self._at = part.path
            for ending, file in self._files(part, request.allowance):
                ending = _NOT_IN_A_NAME.sub(b"_", ending.lower())
                while ending in taken:  # A reader takes a second x.jpg for the start of another sample.
                    ending = b"other." + ending
                taken.add(ending)
                header = tarfile.TarInfo(f"{sample.key}.{ending.decode(errors='replace')}")
                header.size = left = file.seek(0, os.SEEK_END)
                file.seek(0)
                pending = header.tobuf(encoding="utf-8")
                while pending:
                    self._at = request.tar
                    tar.write(pending)
                    self._at = part.path
                    left -= len(pending := file.read(min(left, _PIECE)))
                    if len(pending) == _PIECE:
                        self._sources.meanwhile()
                if left:
                    raise BadDataError("corrupt", "it ends early")
                self._at = request.tar
                tar.write(bytes(-header.size % tarfile.BLOCKSIZE))
        return b"+".join(sorted(taken)).decode(errors="replace")

    def _files(self, part: Part, allowance: int) -> Iterator[tuple[bytes, BinaryIO]]:
        with self._opener.open(part.path, part.location, allowance) as file:
            if not part.location:
                require_same(part.stamp.size, part.stamp.mtime_ns, stamp_now(file))
            yield part.ending if part.ending is not None else _ending(file.read(decode.HEAD_BYTES)), file
        if part.ending is None and part.location:
            for ending, data in _parts_of_a_row(self._opener.other_columns(part.location)):
                yield ending, io.BytesIO(data)


def _ending(head: bytes) -> bytes:
    with contextlib.suppress(decode.DecodeError):
        return decode.sniff(head, videos=True).extensions.partition(" ")[0].encode() or b"bin"
    return b"bin"


def _parts_of_a_row(row: dict[str, Any]) -> Iterator[tuple[bytes, bytes]]:
    """A column of bytes is a part of its own, and the caption is the .txt. All the rest is in the .json."""
    plain = {}
    for name, value in row.items():
        data = value["bytes"] if isinstance(value, dict) and value.keys() == {"bytes", "path"} else value
        if isinstance(data, bytes):
            yield name.encode() + b"." + _ending(data[: decode.HEAD_BYTES]), data
        else:
            plain[name] = value
    if caption := fields.caption(plain):
        yield b"txt", caption.encode()
    if plain:
        spelled = partial(json.dumps, ensure_ascii=False)
        yield b"json", spelled(plain, default=lambda v: v.hex() if isinstance(v, bytes) else str(v)).encode()


def main(channel: Channel) -> None:
    packer = _Packer(channel)
    while True:
        answer = packer.pack(channel.receive())
        platform.limit_growth(None)
        channel.send(answer)


if __name__ == "__main__":
    from indexer.export import packer as under_its_name  # Which its answers carry.

    serve(under_its_name.main, oom_score=1000)
