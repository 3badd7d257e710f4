"""The scanner's look at sidecars. It opens none: their names pair them, and their stamps date them."""

import contextlib
import os
import pickle
import sqlite3
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import filterfalse, islice

from indexer.disk.paths import is_url, native
from indexer.facts.pairing import PICASA, Pairing, is_bare, may_be_sidecar, usual_names
from indexer.facts.record import Sidecars
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.labels import Labels, stem_of
from indexer.indexing.scanner.rules import HIDDEN
from indexer.sources import Location
from indexer.sources.fields import ENDINGS, holds_fields
from indexer.sources.registry import Sources
from indexer.sources.source import NOT_A_PHOTO, PAGE_NAMES, Listing, Page, sidecar_places
from indexer.store import sidecars as stored

_MOST_TRIED = 32
_NONE = Sidecars(b"", 0)

Found = dict[bytes, Location | None]  # A folder's sidecars by name. One on a disk has no location.


class SidecarScan:
    """A sidecar may come long before or after its photo, so a listing's names wait until it has ended."""

    def __init__(self, db: sqlite3.Connection, sources: Sources, send: Callable[[object], None]) -> None:
        self._db, self._sources, self._send = db, sources, send
        self._index_has_some = stored.exist(db)
        self._last: Page | None = None  # Most listings have no other page. The earlier ones go to the disk.
        self._earlier, self._has_earlier = sqlite3.connect(""), False
        self._earlier.execute("CREATE TABLE pages (folder, photos, sidecars)")
        self._earlier.execute("CREATE INDEX by_folder ON pages (folder)")
        self._labels = Labels(self._earlier)

    def close(self) -> None:
        self._earlier.close()

    def begin(self) -> None:
        if self._has_earlier:
            self._earlier.execute("DELETE FROM pages")
        self._last, self._has_earlier = None, False
        self._labels.clear()

    def add(self, page: Page | None) -> None:
        if last := self._last:
            row = last.folder, b"\0".join(last.files), pickle.dumps(_sidecars_on(last))
            self._earlier.execute("INSERT INTO pages VALUES (?, ?, ?)", row)
            self._has_earlier = True
        self._last = page
        if page and page.skipped and not page.archive:  # In an archive, the lister reads the labels.
            others = (name for name, why in page.skipped if why == NOT_A_PHOTO)
            self._labels.add(page.folder, ((name, page.locations.get(name)) for name in others))

    def report(self, listing: Listing) -> None:
        """Once all of its pages have been added."""
        if self._has_earlier:
            self.add(None)
            for (folder,) in self._earlier.execute("SELECT DISTINCT folder FROM pages"):
                parts = map(pickle.loads, self._column("sidecars", folder))
                photos = (
                    name for names in self._column("photos", folder) for name in names.split(b"\0") if name
                )
                self._compare(folder, photos, {name: at for part in parts for name, at in part.items()})
        elif self._last and listing.names is None:
            self._compare(self._last.folder, self._last.files, _sidecars_on(self._last))
        elif self._last and listing.names:
            self._report_for_changed(listing.folder, listing.names, self._last.files)

    def _column(self, name: str, folder: bytes) -> Iterator[bytes]:
        for (value,) in self._earlier.execute(f"SELECT {name} FROM pages WHERE folder = ?", (folder,)):
            yield value

    def _report_for_changed(self, folder: bytes, names: Collection[bytes], photos: Collection[bytes]) -> None:
        """A new photo must not cost a listing of a large folder. The next full scan finds odd spellings."""
        usual = (
            native(folder + name)
            for photo in photos
            for name in (PICASA, *usual_names(photo), *(stem_of(photo) + ending for ending in ENDINGS))
        )
        if any(may_be_sidecar(name) or holds_fields(name) for name in names):
            self.report_beside(folder, self._sources.disk.names_in(folder))
        elif len(photos) > _MOST_TRIED or any(map(os.path.lexists, usual)):
            self.report_beside(folder, photos)

    def report_beside(self, folder: bytes, photos: Iterable[bytes]) -> None:
        """For photos on a disk whose folder has not been listed."""
        with contextlib.suppress(OSError):  # The next scan will tell.
            self._labels.clear()
            self._labels.add(folder, ((name, None) for name in self._sources.disk.names_in(folder)))
            names = filter(may_be_sidecar, self._sources.disk.names_in(folder))
            self._compare(folder, photos, dict.fromkeys(names))

    def _compare(self, folder: bytes, photos: Iterable[bytes], found: Found) -> None:
        stamps = stored.stamps_in(self._db, folder) if self._index_has_some else {}
        has_labels = self._labels.are_in(folder)
        if not (found or stamps or has_labels):
            return
        pairing, stamped = Pairing(found), partial(_stamped, folder)
        of_all = [PICASA] * (PICASA in found)

        def beside(photo: bytes) -> Found:
            sidecars = {name: found[name] for name in pairing.sidecars_of(photo) + of_all}
            return self._labels.of(folder, photo) | sidecars if has_labels else sidecars

        paired = ((name, beside(name)) for name in photos if not (may_be_sidecar(name) or holds_fields(name)))
        pairs = ((name, its) for name, its in paired if its or name in stamps)
        while some := dict(islice(pairs, PAGE_NAMES)):
            now = zip(some, self._sources.disk.latency.map(stamped, list(some.values())), strict=True)
            if changed := [(name, its) for name, its in now if its.stamp != stamps.get(name, 0)]:
                self._send(messages.SidecarsChanged(folder, changed))
            self._sources.meanwhile()


def _sidecars_on(page: Page) -> Found:
    names = [name for name, why in page.skipped if why == NOT_A_PHOTO and may_be_sidecar(name)]
    if (PICASA, HIDDEN) in page.skipped and not (page.archive or is_url(page.folder)):
        names.append(PICASA)
    if page.archive and page.archive.kind == "tar":  # There, x.json is a part of a dataset's sample.
        names = [*filterfalse(is_bare, names)]
    return {name: page.locations.get(name) for name in names if not page.archive or name in page.locations}


def _stamped(folder: bytes, names: Found) -> Sidecars:
    """A rescan does this for every photo that has some."""
    if not names:
        return _NONE
    joined, locations = b"\0".join(names), []
    stamp, portable = zlib.crc32(joined), 0
    for name, location in names.items():
        if location:
            locations.append(location)
            fields = (*location.stamp[:3], location.archive.mtime_ns if location.archive else 0)
        else:
            try:
                status = os.stat(native(folder + name))
            except OSError:  # Whoever reads it will say why.
                continue
            fields = status.st_size, status.st_mtime_ns, status.st_ctime_ns, 0  # Inodes may not last.
        stamp = zlib.crc32(b"%d %d %d %d " % fields, stamp)
        portable = zlib.crc32(b"%d %d " % (fields[0], fields[1] // 10**9), portable)
    return Sidecars(joined, stamp >> 1 | 1, portable, sidecar_places(locations) if locations else None)
