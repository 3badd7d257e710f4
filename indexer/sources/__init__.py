"""Where files lie, and how they are listed and opened. No other package needs to know the difference.

A `Source` (`source.py`) is the disk, or a kind of store. An archive can lie in any source, and a list can
name files in any, so both are built on that interface. All four give the scanner the same `Listing`.

    scanner → disk, stores, archives → lister (a guarded child) → tar, zip, parquet
    decoder → opener → disk, stores ────────────────────────────→ tar, zip, parquet

Importing this package loads none of them. The lister also reads a sample's `fields`, and the scanner pairs
them with pictures (`samples`). While a build works on an archive in a store, it has a copy (`spool`).
"""

import importlib
import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, Protocol, cast

from indexer.disk.paths import SEPARATOR, Stamp, is_url, native, times_agree
from indexer.sources.fields import Fields, Flaw, ImageColumn


class Kind(NamedTuple):
    signature: bytes  # A pattern for the file's start.
    library_memory: int = 0  # That loading it takes.


# Of archives, by the name of the module and of the extension. The first whose signature matches is taken.
KINDS = {
    "parquet": Kind(rb"PAR[1E]", 48 << 20),
    "zip": Kind(rb"PK(\x03\x04|\x05\x06)"),
    "tar": Kind(rb".{257}ustar|.{148}[0-7 ]{6,7}[\0 ]|\0{1024}"),
}
_ARCHIVE = rb"\.(%s|tgz|tar\.(gz|bz2|xz|zst))" % "|".join(KINDS).encode()
_IS_ARCHIVE = re.compile(_ARCHIVE + re.escape(SEPARATOR) + rb"?\Z", re.IGNORECASE)
_IN_ARCHIVE = re.compile(_ARCHIVE + rb"(?=%s)" % re.escape(SEPARATOR), re.IGNORECASE)
# Numbers of an `OSError` that no system gives: the store failed, and it failed for several objects in a row.
UNREACHABLE, STORE_IS_DOWN = -1001, -1002
LARGE_ROW_GROUP = "Its Parquet row group"  # Describes a row whose own picture may be small.

Place = dict[str, int]  # Of a member in its archive, in the terms of that kind of archive.


def is_archive(path: bytes) -> bool:
    """By its name. Compressed tars count, so that they are explained and not passed over."""
    return bool(_IS_ARCHIVE.search(path))


def may_be_packed(path: bytes) -> bool:
    """Whether its name leaves open that this is a member or an object. It touches no disk."""
    return is_url(path) or bool(_IN_ARCHIVE.search(path))


def container(path: bytes) -> bytes:
    """The file or object that holds this path's bytes: an archive around it, or else itself."""
    archives = (path[: match.end()] for match in _IN_ARCHIVE.finditer(path))
    return next((outer for outer in archives if is_url(outer) or os.path.isfile(native(outer))), path)


def packed_in(path: bytes) -> str | None:
    """For messages: what keeps this from being a plain file on a disk."""
    return "a store" if is_url(path) else "an archive" if container(path) != path else None


class Archive(NamedTuple):
    """As it was when it was listed. Once it has changed, its members' places lead anywhere."""

    path: bytes
    kind: str | None  # None if it is of no known kind.
    size: int
    mtime_ns: int
    ctime_ns: int


class Location(NamedTuple):
    """What it takes to get a member's or an object's bytes in one read. A file on a disk needs none."""

    stamp: Stamp  # A member has its archive's ctime, since any change to that may be a change to each member.
    archive: Archive | None = None
    place: Place = {}  # noqa: RUF012  It is never changed.
    key: bytes = b""  # What joins a member to its labels.

    def is_in_a_copy_as(self, other: "Location") -> bool:
        """Whether both have the same place, in archives of the same size and mtime."""
        ours, theirs = self.archive, other.archive
        if not (ours and theirs and self.place == other.place):
            return False
        return ours.size == theirs.size and times_agree(ours.mtime_ns, theirs.mtime_ns)


class Extent(NamedTuple):
    """Where a member's bytes lie in its archive."""

    span: range
    is_deflated: bool = False
    crc: int | None = None  # A zip gives one.


class Entry(NamedTuple):
    """A member as its archive lists it. Nothing in it is trusted."""

    name: bytes
    size: int  # 0 for a row, whose size shows only when it is read.
    mtime: float | None
    place: Place
    key: bytes | None = None  # A row's. Others have the WebDataset key of their name.
    link: bytes | None = None  # The earlier member whose bytes it shares.
    skipped: str | None = None  # Why it is no file to read.
    refusal: str | None = None  # Why it cannot be read, and what to do.


class Remark(NamedTuple):
    """About a whole archive, as words that follow its name."""

    words: str


Finding = Entry | Remark | Fields | Flaw | ImageColumn


class Problem(NamedTuple):
    """The verdict on a whole archive."""

    reason: str
    detail: str
    attempts: int = 1
    timeout: float | None = None  # The deadline that it passed.


class BadDataError(Exception):
    """An archive, or one member, cannot be read. `words` are the cause, and for an archive the remedy too."""

    def __init__(self, reason: str, words: str) -> None:
        super().__init__(reason, words)
        self.reason, self.words = reason, words


class NoBucketError(OSError):
    """The store answers, and has no such bucket."""


class NotAFileError(FileNotFoundError):
    """A folder, a FIFO or the like has that name."""


class NeedsMemoryError(Exception):
    """Nothing was read."""

    def __init__(self, cost: int, description: str) -> None:
        super().__init__(cost, description)
        self.cost, self.description = cost, description


NO_PICTURES = "no pictures"  # A reason that is no fault in a folder: img2dataset writes such tables.
NO_SUCH_COLUMN = "no such column"  # More likely the fault of --image-column than of the table.
DOWNLOAD_AGAIN = "Copy or download it again; a changed archive is read anew"


class Reader(Protocol):
    """Of one open archive."""

    held: int  # The memory that it keeps between members.

    def span(self, member: Location) -> range:
        """The bytes that reading it is likely to take."""

    def cost(self, member: Location) -> int:
        """The memory that reading it takes now."""

    def read(self, member: Location) -> bytes: ...

    def extent(self, member: Location) -> Extent | None:
        """For reading it in place. None if it can only be read whole."""


class Format(Protocol):
    def entries(self, file: BinaryIO, image_column: ImageColumn, /) -> Iterator[Finding]:
        """Raises `BadDataError` once it has given all that is whole."""

    def Reader(self, file: BinaryIO) -> Reader: ...


def format_of(kind: str | None) -> Format:
    return cast(Format, importlib.import_module(f"{__name__}.{kind}"))
