"""Listing and opening files that are not plainly on a disk: members of archives, and objects in a store.

    scanner → lister (a guarded child) → tar, zip, parquet → a `Member` in each file's row
    decoder → opener ──────────────────→ tar, zip, parquet → the file's bytes

`s3` lies below both, and `lists` reads what users name. To add a kind of archive, write a module with
`entries(file)` and a `Reader`, and give it a line in `KINDS`. Importing this package loads none of them.
"""

import importlib
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, Protocol, cast

from indexer.disk.paths import SEPARATOR, Stamp, times_agree


class Kind(NamedTuple):
    module: str
    signature: bytes  # A pattern for the file's start.
    library_memory: int = 0  # That loading it takes.


OBJECT = 0  # In a store, and in no archive. The numbers are stored.
KINDS = {
    1: Kind("tar", rb".{257}ustar|.{148}[0-7 ]{6,7}[\0 ]|\0{1024}"),
    2: Kind("zip", rb"PK(\x03\x04|\x05\x06)"),
    3: Kind("parquet", rb"PAR[1E]", 48 << 20),
}
_ARCHIVE = rb"\.(tar|zip|parquet|tgz|tar\.(gz|bz2|xz|zst))"
_IS_ARCHIVE = re.compile(_ARCHIVE + re.escape(SEPARATOR) + rb"?\Z", re.IGNORECASE)
_IN_ARCHIVE = re.compile(_ARCHIVE + rb"(?=%s.)" % re.escape(SEPARATOR), re.IGNORECASE | re.DOTALL)
# Numbers of an `OSError` that no system gives: the store failed, and it failed for several objects in a row.
UNREACHABLE, STORE_IS_DOWN = -1001, -1002
_FIELDS = struct.Struct("<BI8q")


def is_archive(path: bytes) -> bool:
    """By its name. Compressed tars count, so that they are explained and not passed over."""
    return bool(_IS_ARCHIVE.search(path))


def archives_around(path: bytes) -> list[bytes]:
    """Those starts of a path that are named like an archive."""
    return [path[: match.end()] for match in _IN_ARCHIVE.finditer(path)]


class Member(NamedTuple):
    """Where a file's bytes are, so that one read gets them. An object is the one member of itself."""

    kind: int
    name_length: int  # Of the part of its path that follows its archive's.
    archive_size: int
    archive_mtime_ns: int
    archive_ctime_ns: int
    size: int
    mtime_ns: int
    offset: int  # For Parquet, the row's number in its group.
    length: int  # As stored. For Parquet, the group's number.
    detail: int  # Its kind's own.
    key: bytes = b""  # What joins it to its labels.

    @property
    def stamp(self) -> Stamp:
        """Any change to an archive may be a change to each member. The last field stands for an inode."""
        place = self.archive_mtime_ns + self.archive_size + self.offset + (self.length << 32)
        return Stamp(self.size, self.mtime_ns, self.archive_ctime_ns, place % (1 << 62) if self.kind else 0)

    def is_in_a_copy_as(self, other: "Member") -> bool:
        """Whether it has the same place in an archive of the same size and mtime."""
        one, two = ((m.archive_size, m.size, m.offset, m.length, m.detail) for m in (self, other))
        return one == two and times_agree(self.archive_mtime_ns, other.archive_mtime_ns)

    def archive(self, path: bytes) -> bytes:
        return path[: len(path) - self.name_length]

    def packed(self) -> bytes:
        return _FIELDS.pack(*self[:-1]) + self.key

    @classmethod
    def unpacked(cls, data: bytes) -> "Member":
        return cls._make((*_FIELDS.unpack_from(data), data[_FIELDS.size :]))

    @classmethod
    def of_object(cls, stamp: Stamp) -> "Member":
        return cls(OBJECT, 0, *stamp[:3], *stamp[:2], 0, stamp.size, 0)


class Entry(NamedTuple):
    """A member as its archive lists it. Nothing in it is trusted."""

    name: bytes
    size: int
    mtime: float | None = None
    offset: int = 0
    length: int = 0
    detail: int = 0
    key: bytes | None = None  # A row's. Others have the WebDataset key of their name.
    link: bytes | None = None  # The earlier member whose bytes it shares.
    skipped: str | None = None  # Why it is no file to read.
    refusal: str | None = None  # Why it cannot be read, and what to do.


class Remark(NamedTuple):
    """About a whole archive, as words that follow its name."""

    words: str


class BadDataError(Exception):
    """An archive, or one member, cannot be read. `words` are the cause, and for an archive the remedy too."""

    def __init__(self, reason: str, words: str) -> None:
        super().__init__(reason, words)
        self.reason, self.words = reason, words


class NoBucketError(OSError):
    """The store answers, and has no such bucket."""


class NeedsMemoryError(Exception):
    """Nothing was read."""

    def __init__(self, cost: int, description: str) -> None:
        super().__init__(cost, description)
        self.cost, self.description = cost, description


NO_PICTURES = "no pictures"  # A reason that is no fault in a folder: img2dataset writes such tables.
DOWNLOAD_AGAIN = "Copy or download it again; a changed archive is read anew"


class Reader(Protocol):
    """Of one open archive."""

    held: int  # The memory that it keeps between members.

    def span(self, member: Member) -> range:
        """The bytes that reading it is likely to take."""

    def cost(self, member: Member) -> int:
        """The memory that reading it takes now."""

    def read(self, member: Member) -> bytes: ...


class Format(Protocol):
    def entries(self, file: BinaryIO) -> Iterator[Entry | Remark]:
        """Raises `BadDataError` once it has given all that is whole."""

    def Reader(self, file: BinaryIO) -> Reader: ...


def format_of(kind: int) -> Format:
    return cast(Format, importlib.import_module(f"{__name__}.{KINDS[kind].module}"))
