"""The process that lists archives. It parses untrusted bytes, so it is held to a limit and a deadline."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from indexer.disk.paths import Stamp
from indexer.report.units import MB
from indexer.sources import DOWNLOAD_AGAIN, KINDS, BadDataError, Entry, Remark, format_of
from indexer.sources.registry import Sources
from indexer.sources.source import PAGE_NAMES
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

MODULE = "indexer.sources.lister"
ALLOWANCE = 96 * MB
_COMPRESSORS = {b"\x1f\x8b": "gunzip", b"BZh": "bunzip2", b"\xfd7zXZ": "unxz", b"\x28\xb5\x2f\xfd": "unzstd"}


class Begin(NamedTuple):
    """Answered with the first `Batch`. Each None that follows is answered with the next."""

    path: bytes
    stamp: Stamp
    patience: float


class Look(NamedTuple):
    """Answered with an object's stamp, or with None."""

    path: bytes
    patience: float


class Batch(NamedTuple):
    kind: str | None
    entries: list[Entry | Remark]
    is_last: bool
    error: BadDataError | OSError | MemoryError | None = None


def kind_of(head: bytes) -> str:
    """By content, whatever the extension says."""
    for kind in KINDS:
        if re.match(KINDS[kind].signature, head, re.DOTALL):
            return kind
    for signature, tool in _COMPRESSORS.items():
        if head.startswith(signature):
            raise BadDataError(
                "unsupported",
                f"The tar is compressed, so its members cannot be read one at a time. Decompress it with "
                f"{tool}, and build the .tar; pictures take hardly more room that way.",
            )
    if head.startswith(b"version https://git-lfs"):
        raise BadDataError("corrupt", "The file is a Git LFS pointer. Fetch its content with: git lfs pull")
    what = f"is no tar, zip or Parquet archive: it starts with {head[:24]!r}" if head else "is empty"
    raise BadDataError("corrupt", f"The file {what}. {DOWNLOAD_AGAIN}.")


def batches(sources: Sources, path: bytes, stamp: Stamp) -> Iterator[Batch]:
    kind = None
    entries: list[Entry | Remark] = []
    try:
        platform.limit_growth(None)
        with sources.at(path).open(path, stamp.size, stamp.mtime_ns) as file:
            kind = kind_of(file.read(1024))
            listing = sources.loaded(partial(format_of, kind)).entries
            platform.limit_growth(ALLOWANCE)
            for entry in listing(file):
                entries.append(entry)
                if len(entries) == PAGE_NAMES:
                    yield Batch(kind, entries, False)
                    entries = []
    except (BadDataError, OSError, MemoryError) as error:
        platform.limit_growth(None)
        yield Batch(kind, entries, True, MemoryError() if isinstance(error, MemoryError) else error)
    else:
        yield Batch(kind, entries, True)


def main(channel: Channel) -> None:
    sources = None
    listing = iter([Batch(None, [], True)])  # To say that it has started.
    while True:
        if question := channel.receive():
            sources = sources or Sources(question.patience, partial(channel.send, "waiting"))
            if isinstance(question, Look):
                channel.send(_stamp(sources, question.path))
                continue
            listing = batches(sources, question.path, question.stamp)
        channel.send(next(listing))


def _stamp(sources: Sources, path: bytes) -> Stamp | None:
    try:
        return sources.at(path).stamp(path)
    except OSError:
        return None


if __name__ == "__main__":
    from indexer.sources import lister  # Under its own name, which its answers carry.

    serve(lister.main, oom_score=1000)
