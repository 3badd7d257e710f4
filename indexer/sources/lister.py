"""The process that lists archives. It parses untrusted bytes, so it is held to a limit and a deadline."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from indexer.disk.paths import Stamp
from indexer.report.units import MB
from indexer.sources import (
    DOWNLOAD_AGAIN,
    KINDS,
    BadDataError,
    Entry,
    Finding,
    Location,
    Reader,
    fields,
    format_of,
)
from indexer.sources.fields import ANY_COLUMN, Fields, Flaw, ImageColumn
from indexer.sources.registry import Sources
from indexer.sources.source import PAGE_NAMES
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

MODULE = "indexer.sources.lister"
ALLOWANCE = 96 * MB
_FIELDS_A_BATCH = MB
_COMPRESSORS = {b"\x1f\x8b": "gunzip", b"BZh": "bunzip2", b"\xfd7zXZ": "unxz", b"\x28\xb5\x2f\xfd": "unzstd"}


class Begin(NamedTuple):
    """Answered with the first `Batch`. Each None that follows is answered with the next."""

    path: bytes
    stamp: Stamp
    patience: float
    column: ImageColumn = ANY_COLUMN


class Look(NamedTuple):
    """Answered with an object's stamp, or with None."""

    path: bytes
    patience: float


class Batch(NamedTuple):
    kind: str | None
    entries: list[Finding]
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


def batches(sources: Sources, path: bytes, stamp: Stamp, column: ImageColumn = ANY_COLUMN) -> Iterator[Batch]:
    kind, size = None, 0
    entries: list[Finding] = []
    opening = partial(sources.at(path).open, path, stamp.size, stamp.mtime_ns)
    try:
        platform.limit_growth(None)
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(opening())
            kind = kind_of(file.read(1024))
            format = sources.loaded(partial(format_of, kind))
            # Going back and forth between a zip's directory and its members would fetch each block often.
            for_fields = stack.enter_context(opening()) if kind == "zip" else file
            platform.limit_growth(ALLOWANCE)
            for entry in _with_fields(format.entries(file, column), partial(format.Reader, for_fields)):
                entries.append(entry)
                size += len(entry.text) if isinstance(entry, Fields) else 0
                if len(entries) == PAGE_NAMES or size > _FIELDS_A_BATCH:
                    yield Batch(kind, entries, False)
                    entries, size = [], 0
    except (BadDataError, OSError, MemoryError) as error:
        platform.limit_growth(None)
        yield Batch(kind, entries, True, MemoryError() if isinstance(error, MemoryError) else error)
    else:
        yield Batch(kind, entries, True)


def _with_fields(listing: Iterator[Finding], reader: Callable[[], Reader]) -> Iterator[Finding]:
    for entry in listing:
        yield entry
        if not (isinstance(entry, Entry) and fields.holds_fields(entry.name)):
            continue
        if entry.skipped or entry.refusal or entry.link is not None or _is_litter(entry.name):
            continue
        if entry.size > fields.LARGEST:
            yield Flaw(entry.name, fields.TOO_LARGE)
            continue
        member = Location(Stamp(entry.size, 0, 0, 0), place=entry.place)
        try:
            yield fields.of_member(entry.name, reader().read(member))
        except (BadDataError, MemoryError):
            yield Flaw(entry.name, "damaged")


def _is_litter(name: bytes) -> bool:
    """macOS packs a ._x.txt beside each x.txt."""
    return name.rpartition(b"/")[2].startswith(b"._")


def main(channel: Channel) -> None:
    sources = None
    listing = iter([Batch(None, [], True)])  # To say that it has started.
    while True:
        if question := channel.receive():
            sources = sources or Sources(question.patience, partial(channel.send, "waiting"))
            if isinstance(question, Look):
                channel.send(_stamp(sources, question.path))
                continue
            listing = batches(sources, question.path, question.stamp, question.column)
        channel.send(next(listing))


def _stamp(sources: Sources, path: bytes) -> Stamp | None:
    try:
        return sources.at(path).stamp(path)
    except OSError:
        return None


if __name__ == "__main__":
    from indexer.sources import lister  # Under its own name, which its answers carry.

    serve(lister.main, oom_score=1000)
