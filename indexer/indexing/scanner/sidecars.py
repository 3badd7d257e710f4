"""The scanner's look at sidecars. It opens none: their names pair them, and their stamps date them."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse, islice
from typing import TYPE_CHECKING

from indexer.disk.paths import native, split
from indexer.facts.pairing import Pairing, may_be_sidecar, usual_names
from indexer.facts.record import Sidecars
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.listing import Page
from indexer.indexing.scanner.rules import NOT_A_PHOTO
from indexer.sources import Member
from indexer.store import facts, files

if TYPE_CHECKING:
    from indexer.indexing.scanner.scanner import Scanner

_MOST_KEPT = 8192  # Names of photos. A larger folder with sidecars is listed twice.
_MOST_TRIED = 32
_NONE = Sidecars(b"", 0)


class FolderSidecars:
    """Of a folder on a disk. With `names`, only those have changed, and its pages have no others."""

    def __init__(self, scanner: "Scanner", folder: bytes, names: list[bytes] | None = None) -> None:
        self._scanner, self._folder, self._is_whole = scanner, folder, names is None
        self._has_changed_one = any(map(may_be_sidecar, names or ()))
        self._sidecars: list[bytes] = []
        self._photos: list[bytes] = []

    def add(self, page: Page) -> None:
        if page.skipped:
            self._sidecars += [
                name for name, why in page.skipped if why == NOT_A_PHOTO and may_be_sidecar(name)
            ]
        if len(self._photos) <= _MOST_KEPT:
            self._photos += page.photos

    def report(self, anchor: bytes) -> None:
        if self._is_whole and (self._sidecars or self._scanner.comparison.has_sidecars):
            self.report_for(self._photos if len(self._photos) <= _MOST_KEPT else self._names(), anchor)
        elif not self._is_whole and (self._has_changed_one or self._may_have_some()):
            self.report_for(self._names() if self._has_changed_one else self._photos, anchor)

    def _may_have_some(self) -> bool:
        """A new photo must not cost a listing of a large folder. The next full scan finds odd spellings."""
        if len(self._photos) > _MOST_TRIED:
            return True
        names = (name for photo in self._photos for name in usual_names(photo))
        return any(os.path.lexists(native(self._folder + name)) for name in names)

    def report_for(self, photos: Iterable[bytes], anchor: bytes) -> None:
        with contextlib.suppress(OSError):  # The next scan will tell.
            sidecars = self._sidecars if self._is_whole else filter(may_be_sidecar, self._names())
            _report(self._scanner, self._folder, photos, list(sidecars), self._stamped, anchor)

    def _names(self) -> Iterator[bytes]:
        with os.scandir(os.fsencode(native(self._folder))) as entries:
            yield from (entry.name for entry in entries)

    def _stamped(self, names: list[bytes]) -> Sidecars:
        """With no inodes, since some file systems number their files anew at each mount."""
        stamps = []
        for name in names:
            with contextlib.suppress(OSError):  # Whoever reads it will say why.
                status = os.stat(native(self._folder + name))
                stamps.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns, 0))
        return _sidecars(names, stamps)


class ScatteredSidecars:
    """Of an archive or a store, whose files come in no order of folders. It spills to the disk."""

    def __init__(self, scanner: "Scanner", top: bytes) -> None:
        self._scanner, self._top = scanner, top
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE photos (folder, name)")
        self._db.execute("CREATE TABLE sidecars (folder, name, member, PRIMARY KEY (folder, name))")

    def add_photos(self, paths: Iterable[bytes]) -> None:
        self._db.executemany("INSERT INTO photos VALUES (?, ?)", map(split, paths))

    def add(self, path: bytes, member: bytes) -> None:
        self._db.execute("INSERT OR REPLACE INTO sidecars VALUES (?, ?, ?)", (*split(path), member))

    def finish(self, anchor: bytes) -> None:
        with contextlib.closing(self._db) as db:
            folders = {folder for (folder,) in db.execute("SELECT DISTINCT folder FROM sidecars")}
            if self._scanner.comparison.has_sidecars:
                folders.update(facts.folders_with_sidecars(self._scanner.db, self._top))
            if folders:
                db.execute("CREATE INDEX by_folder ON photos (folder)")
            for folder in sorted(folders):
                self._report_folder(folder, anchor)

    def _report_folder(self, folder: bytes, anchor: bytes) -> None:
        members = dict(self._db.execute("SELECT name, member FROM sidecars WHERE folder = ?", (folder,)))
        photos = (name for (name,) in self._db.execute("SELECT name FROM photos WHERE folder = ?", (folder,)))

        def stamped(names: list[bytes]) -> Sidecars:
            packed = [members[name] for name in names]
            stamps = [Member.unpacked(member).stamp for member in packed]
            return _sidecars(names, stamps)._replace(members=b"".join(packed))

        _report(self._scanner, folder, photos, list(members), stamped, anchor)


def _report(
    scanner: "Scanner",
    folder: bytes,
    photos: Iterable[bytes],
    sidecars: list[bytes],
    stamped: Callable[[list[bytes]], Sidecars],
    anchor: bytes,
) -> None:
    stored = facts.sidecars_in(scanner.db, folder) if scanner.comparison.has_sidecars else {}
    if not (sidecars or stored):
        return
    pairing = Pairing(sidecars)
    others = filterfalse(may_be_sidecar, photos)
    pairs = ((name, found) for name in others if (found := pairing.sidecars_of(name)) or name in stored)
    while some := dict(islice(pairs, files.MOST_NAMES)):
        now = zip(some, scanner.latency.map(stamped, list(some.values())), strict=True)
        if changed := [(name, its) for name, its in now if its.stamp != stored.get(name, 0)]:
            scanner.send(messages.SidecarsChanged(folder, changed))
        scanner.still_at(anchor)


def _sidecars(names: list[bytes], stamps: Iterable[tuple[int, int, int, int]]) -> Sidecars:
    """The upper part of their stamp is the same on another machine. A rescan makes one for every photo."""
    if not names:
        return _NONE
    joined = b"\0".join(names)
    upper, lower = 0, zlib.crc32(joined)
    for stamp in stamps:
        upper = zlib.crc32(b"%d %d " % (stamp[0], stamp[1] // 10**9), upper)
        lower = zlib.crc32(b"%d %d %d %d " % stamp, lower)
    return Sidecars(joined, upper << 31 | lower >> 1 | 1)
