"""The process that opens query pictures and makes thumbnails, so that no file can harm the caller."""

import io
import os
import stat
from typing import BinaryIO, Literal

from indexer import decode
from indexer.decode.families import HEAD_BYTES
from indexer.files import hashed
from indexer.frame import Frame
from indexer.workers import child, system
from indexer.workers.channel import Channel

# What is wanted: the file's hash, a model's input, or a JPEG with this longest side.
Want = Literal["digest"] | Frame | int
Answer = tuple[Literal["done"], bytes] | tuple[Literal["refused"], str] | tuple[Literal["needs"], int]

_LARGEST_HASHED = 1 << 30


def answer(source: str | bytes, want: Want, allowance: int) -> Answer:
    """`needs` gives the memory that would do, or 0 if only trying can tell."""
    try:
        with _open(source) as file:
            head = file.read(HEAD_BYTES)
            decode.sniff(head)
            if isinstance(want, str):
                return "done", _digest(file)
            decode.preload(head)
            system.limit_growth(allowance)
            return _draw(file, want, allowance)
    except decode.DecodeError as error:
        return "refused", str(error)
    except OSError as error:
        return "refused", (error.strerror or str(error)).lower()
    except MemoryError:
        return "needs", 0
    finally:
        system.limit_growth(None)


def _open(source: str | bytes) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if not stat.S_ISREG(mode := os.stat(source).st_mode):  # Opening a FIFO would wait for a writer.
        raise OSError("it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
    return open(source, "rb")


def _digest(file: BinaryIO) -> bytes:
    """Empty for a file so large that hashing it would save no time."""
    return b"" if file.seek(0, os.SEEK_END) > _LARGEST_HASHED else hashed(file).digest()


def _draw(file: BinaryIO, want: Frame | int, allowance: int) -> Answer:
    picture = decode.inspect(file, want if isinstance(want, Frame) else Frame(want, want, "longest"))
    cost = picture.cost if isinstance(want, Frame) else picture.preview_cost(want)
    if cost > allowance:
        return "needs", cost
    return "done", picture.pixels() if isinstance(want, Frame) else picture.preview(want)


def main(channel: Channel) -> None:
    while True:
        channel.send(answer(*channel.receive()))


if __name__ == "__main__":
    child.run(main, oom_score=900)
