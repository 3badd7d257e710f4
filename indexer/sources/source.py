"""The one interface of every place where files lie, and the listing that each gives."""

import abc
import errno
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple, Protocol

from indexer.disk.paths import Stamp, storable
from indexer.sources import Archive, Location, NotAFileError, is_archive

PAGE_NAMES = 900  # The index is asked for all of a page's names in one query.
GONE = (errno.ENOENT, errno.ENOTDIR)
# Why a name is skipped, as a build's report spells it. The scanner's rules have more reasons.
NOT_A_PHOTO, SPECIAL, DANGLING, IN_CLOUD = "other-type", "special", "dangling", "cloud-only"
MISSING = "missing"  # Of a list.
_CLOCK_GRAIN_NS = 2 * 10**9  # Some protocols round a file's time, so a cluster's nodes may disagree.


class Rules(Protocol):
    """Which names a listing leaves out. Each method gives the reason, or None."""

    archives: bool

    def against_file(self, folder: bytes, name: bytes) -> str | None: ...

    def against_folder(self, folder: bytes, name: bytes) -> str | None: ...

    def against_way(self, start: bytes, folder: bytes) -> str | None: ...


@dataclass(slots=True)
class Page:
    """Some of the names in one folder."""

    folder: bytes
    # Plain tuples, not yet `storable`: nearly all are unchanged, and a `Stamp` costs more than comparing.
    files: dict[bytes, tuple[int, int, int, int]] = field(default_factory=dict)
    folders: list[tuple[bytes, bool]] = field(default_factory=list)  # Still to list, and whether a link.
    archives: list[tuple[bytes, Stamp]] = field(default_factory=list)  # Still to list, by path.
    skipped: list[tuple[bytes, str]] = field(default_factory=list)  # Name and reason.
    # These are there, and no more is known of them. None stands for one that is in the cloud.
    unexamined: dict[bytes, OSError | None] = field(default_factory=dict)
    locations: dict[bytes, Location] = field(default_factory=dict)  # Of members, and of possible sidecars.
    archive: Archive | None = None  # That the folder lies in.

    def set_archives_aside(self) -> None:
        for name in [*filter(is_archive, self.files)]:
            self.archives.append((self.folder + name, storable(self.files.pop(name))))


class Listing(NamedTuple):
    """A file is gone if it lay in a folder of these pages, and is not on them."""

    folder: bytes
    pages: Iterable[Page]  # They raise OSError if the listing breaks off.
    names: Sequence[bytes] | None = None  # If given, it says nothing of any other name.
    is_recursive: bool = False  # Its pages are of all folders below too, in any order.
    has_lasting_inodes: bool = True
    keeps_folder: bool = False  # The index keeps `folder` though it has no file, as it does an archive.


class Identity(NamedTuple):
    """Of a drive. A container's bind mount shows one folder of a drive, so that folder is part of it."""

    serial: str | None = None
    folder: bytes | None = None

    def differs_from(self, other: "Identity") -> bool:
        """Whether they are known to be two drives."""
        return any(ours and theirs and ours != theirs for ours, theirs in zip(self, other, strict=True))


class Source(abc.ABC):
    """A failure is an `OSError`. One with `UNREACHABLE` is the source's own, and says nothing of a file."""

    is_remote = False  # Each look is then a request, which can fail for a cause that the user should hear.

    @abc.abstractmethod
    def pages(self, folder: bytes, rules: Rules) -> Iterator[Page]:
        """Lists a folder."""

    @abc.abstractmethod
    def stamps(self, paths: list[bytes]) -> list[Stamp | OSError]:
        """Of regular files, or what is wrong with each."""

    @abc.abstractmethod
    def open(self, path: bytes, size: int, mtime_ns: int) -> BinaryIO:
        """Raises `FileNotFoundError`, now or on reading, unless the file has this size and mtime."""

    @abc.abstractmethod
    def holds_something(self, folder: bytes) -> bool:
        """A folder that holds nothing may be offline."""

    @abc.abstractmethod
    def sign_of_life(self, folder: bytes, rules: Rules) -> bytes | None:
        """A photo below this folder, or a folder that may hide one. None if there is only litter."""

    def identity(self, folder: bytes) -> Identity:
        """Tells whether this is still the same drive. With none, only the names of its files can tell."""
        return Identity()

    def stamp(self, path: bytes) -> Stamp:
        [stamp] = self.stamps([path])
        if isinstance(stamp, OSError):
            raise stamp
        return stamp

    def page_of(self, folder: bytes, names: list[bytes]) -> Page:
        """Of files that a list has named. No rule applies to them."""
        page = Page(folder)
        for name, stamp in zip(names, self.stamps([folder + name for name in names]), strict=True):
            if not isinstance(stamp, OSError):
                page.files[name] = stamp
            elif stamp.errno in GONE:
                page.skipped.append((name, SPECIAL if isinstance(stamp, NotAFileError) else MISSING))
            else:
                page.unexamined[name] = stamp
        return page


def require_same(size: int, mtime_ns: int, now: Stamp) -> None:
    """In a changed archive, a stored offset leads anywhere. What this misses, the next scan does not."""
    if now.size != size or abs(now.mtime_ns - mtime_ns) > _CLOCK_GRAIN_NS:
        raise FileNotFoundError(errno.ENOENT, "It has changed or moved since the last build")


def sidecar_places(locations: Sequence[Location]) -> str:
    """As the index keeps them, for the sidecars of a member or an object."""
    return json.dumps([{**one.stamp._asdict(), "place": one.place} for one in locations])


def sidecar_locations(photo: Location, places: str | None) -> list[Location]:
    """It leaves out those whose archive has changed since they were listed."""
    found = [
        Location(place=one.pop("place"), stamp=Stamp(**one), archive=photo.archive)
        for one in json.loads(places or "[]")
    ]
    return [one for one in found if not one.archive or one.archive.ctime_ns == one.stamp.ctime_ns]
