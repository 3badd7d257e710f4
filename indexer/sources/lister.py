"""The process that lists archives. It parses untrusted bytes, so it is held to a limit and a deadline."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast

from indexer.disk.paths import Stamp, is_url
from indexer.report.units import MB
from indexer.sources import DOWNLOAD_AGAIN, KINDS, BadDataError, Entry, Remark, format_of
from indexer.sources.opener import loaded, new_store, open_regular, require_same, stamp_now
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

if TYPE_CHECKING:
    from indexer.sources.s3 import Store

MODULE = "indexer.sources.lister"
ALLOWANCE = 96 * MB
_PAGE = 900
_COMPRESSORS = {b"\x1f\x8b": "gunzip", b"BZh": "bunzip2", b"\xfd7zXZ": "unxz", b"\x28\xb5\x2f\xfd": "unzstd"}


class Begin(NamedTuple):
    """Answered with the first `Page`. Each None that follows is answered with the next."""

    path: bytes
    stamp: Stamp
    patience: float


class Look(NamedTuple):
    """Answered with an object's stamp, or with None."""

    url: bytes
    patience: float


class Page(NamedTuple):
    kind: int
    entries: list[Entry | Remark]
    is_last: bool
    error: BadDataError | OSError | MemoryError | None = None


def kind_of(head: bytes) -> int:
    """By content, whatever the extension says."""
    for kind in sorted(KINDS, reverse=True):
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


def pages(begin: Begin, store: "Store | None", meanwhile: Callable[[], None]) -> Iterator[Page]:
    kind = 0
    entries: list[Entry | Remark] = []
    try:
        with _open(begin, store) as file:
            kind = kind_of(file.read(1024))
            listing = loaded(partial(format_of, kind), meanwhile).entries
            platform.limit_growth(ALLOWANCE)
            for entry in listing(file):
                entries.append(entry)
                if len(entries) == _PAGE:
                    yield Page(kind, entries, False)
                    entries = []
    except (BadDataError, OSError, MemoryError) as error:
        platform.limit_growth(None)
        yield Page(kind, entries, True, MemoryError() if isinstance(error, MemoryError) else error)
    else:
        yield Page(kind, entries, True)


def _open(begin: Begin, store: "Store | None") -> BinaryIO:
    platform.limit_growth(None)
    check = partial(require_same, begin.stamp.size, begin.stamp.mtime_ns)
    if not (store and is_url(begin.path)):
        check(stamp_now(file := open_regular(begin.path)))
        return file
    from indexer.sources.s3 import ObjectFile

    return cast(BinaryIO, ObjectFile(store, begin.path, begin.stamp.size, check))


def main(channel: Channel) -> None:
    store, meanwhile = None, partial(channel.send, "waiting")
    listing = iter([Page(0, [], True)])  # To say that it has started.
    while True:
        question: Begin | Look | None = channel.receive()
        if question and store is None and is_url(question[0]):
            store = new_store(question.patience, meanwhile)
        if store and isinstance(question, Look):
            try:
                channel.send(store.stamp(question.url))
            except OSError:
                channel.send(None)
            continue
        if isinstance(question, Begin):
            listing = pages(question, store, meanwhile)
        channel.send(next(listing))


if __name__ == "__main__":
    from indexer.sources import lister  # Under its own name, which its answers carry.

    serve(lister.main, oom_score=1000)
