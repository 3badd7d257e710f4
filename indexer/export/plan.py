"""Which samples an export of shards holds, in which order, and where the parts of each lie."""

import contextlib
import functools
import os
import re
import sqlite3
import stat
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from indexer import decode
from indexer.disk.globs import Globs
from indexer.disk.paths import SEPARATOR, Stamp, native, split, stamp_of, upwards
from indexer.export.attachments import SIDECARS
from indexer.export.packer import PATIENCE, Part, Sample
from indexer.export.rows import PAGE_ROWS, Rows
from indexer.sources import Location
from indexer.sources.registry import Sources
from indexer.sources.samples import Group, key_of
from indexer.store import members, quarantine, roots, samples

_NOT_IN_A_KEY = re.compile(rb"[^A-Za-z0-9_-]")
_LONGEST_STEM = 60
# Outside a tar, any other file that shares a picture's name may be private.
_DATA = b"cls caption csv tsv jsonl xml yaml yml npy npz mat pt pth safetensors wav flac mp3".split()
_PARTS = {*SIDECARS, *_DATA, *(ending[1:] for ending in decode.EXTENSIONS | decode.VIDEO_EXTENSIONS)}


class Plan:
    """It spills to the disk. Members stay in their archive's order, so that each archive is read once."""

    def __init__(self, db: sqlite3.Connection, rows: Rows) -> None:
        self._db, self._spill, self.offline = db, sqlite3.connect(""), 0
        self._spill.executescript(
            """CREATE TABLE chosen (container, place, id, path, size, mtime_ns);
               CREATE TABLE written (first PRIMARY KEY) WITHOUT ROWID;
               CREATE TABLE beside (key, name, size, mtime_ns, ctime_ns);
               CREATE INDEX by_key ON beside (key, name)"""
        )
        self._sources, self._listed = Sources(PATIENCE, lambda: None), b""
        self._group: tuple[bytes, Group, dict[bytes, Stamp | None]] | None = None
        self._globs = {root.path: [Globs(*each) for each in root.excludes] for root in roots.listed(db)}
        self._in_quarantine = functools.lru_cache(1)(functools.partial(quarantine.places_in, db))
        self.count, self.withheld = 0, Counter[bytes]()  # Parts, by their last ending.
        for page in rows.samples():
            located = members.by_file(db, (row[0] for row in page))
            online = [(file_id, *rest) for file_id, is_offline, *rest in page if not is_offline]
            self.offline, self.count = self.offline + len(page) - len(online), self.count + len(online)
            self._spill.executemany(
                "INSERT INTO chosen VALUES (?, ?, ?, ?, ?, ?)",
                [(*_order(row[1], located.get(row[0])), *row) for row in online],
            )

    def close(self) -> None:
        self._spill.close()

    def samples(self) -> Iterator[Sample]:
        """A sample with several pictures comes once. Raises OSError if a folder cannot be listed."""
        query = "SELECT id, path, size, mtime_ns FROM chosen ORDER BY container, place, path"
        chosen, number = self._spill.execute(query), 0
        while page := list(islice(chosen, PAGE_ROWS)):
            located = members.locations(self._db, {row[0]: row[1] for row in page})
            for file_id, path, size, mtime_ns in page:
                location = located.get(file_id)
                if location and location.archive:
                    parts = self._parts_of_a_member(file_id, path, location)
                else:
                    parts = self._parts_beside(path, Stamp(size, mtime_ns, 0, 0), location)
                if len(parts) > 1 and not self._is_first(parts[0]):
                    continue
                stem = _NOT_IN_A_KEY.sub(b"_", key_of(split(path)[1]))[:_LONGEST_STEM].decode()
                wanted = [part for part in parts if part.path == path or self._may_go(part)]
                self.withheld.update(_ending(part.path) for part in parts if part not in wanted)
                yield Sample(f"{number:09}_{stem}", path, wanted)
                number += 1

    def _may_go(self, part: Part) -> bool:
        """What the user has kept out of the index stays out of the shards."""
        folder, name = split(part.path)
        archive = part.location and part.location.archive
        globs = next((self._globs[root] for root in upwards(folder) if root in self._globs), [])
        if any(each.match(folder, name) for each in globs) or quarantine.has_path(self._db, part.path):
            return False
        if (
            archive
            and part.location
            and (*part.location.place.values(),) in self._in_quarantine(archive.path)
        ):
            return False
        return _ending(name) in _PARTS or bool(archive and archive.kind == "tar")

    def _parts_of_a_member(self, file_id: int, path: bytes, member: Location) -> list[Part]:
        if "row" in member.place:
            return [Part(None, path, member.stamp, member)]
        parts = samples.parts(self._db, file_id, path, member) or [samples.Part(_ending(path), path, member)]
        return [Part(ending, its_path, location.stamp, location) for ending, its_path, location in parts]

    def _is_first(self, part: Part) -> bool:
        archive = part.location and part.location.archive
        identity = repr((archive.path, part.location.place) if archive and part.location else part.path)
        return bool(self._spill.execute("INSERT OR IGNORE INTO written VALUES (?)", (identity,)).rowcount)

    def _parts_beside(self, path: bytes, stamp: Stamp, location: Location | None) -> list[Part]:
        folder, name = split(path)
        if folder != self._listed:
            self._spill.execute("DELETE FROM beside")
            self._spill.executemany("INSERT INTO beside VALUES (?, ?, ?, ?, ?)", self._names(folder))
            self._listed, self._group = folder, None
        if not (self._group and self._group[0] == key_of(name)):
            query = "SELECT name, size, mtime_ns, ctime_ns FROM beside WHERE key = ? ORDER BY name"
            found = self._spill.execute(query, (key_of(name),))
            stamps = {row[0]: None if row[1] is None else Stamp._make([*row[1:], 0]) for row in found}
            names = list(stamps) or [name]
            pictures = {other for other in names if b"." + _ending(other) in decode.EXTENSIONS}
            self._group = key_of(name), Group(names, pictures, is_webdataset=False), stamps
        _, group, stamps = self._group
        endings = group.parts(name) if name in stamps else {name: _ending(name)}
        parts = []
        for other, ending in endings.items():
            if other == name:
                parts.append(Part(ending if b"." in name else b"bin", path, stamp, location))
            elif its := stamps[other] or _stamp_on_disk(folder + other):
                parts.append(Part(ending, folder + other, its, location and Location(its)))
        return parts

    def _names(self, folder: bytes) -> Iterator[tuple[bytes, bytes, int | None, int | None, int | None]]:
        if store := self._sources.store_at(folder):
            for url, stamp in store.objects(folder):
                if split(url)[0] == folder:
                    yield key_of(name := split(url)[1]), name, *stamp[:3]
            return
        with os.scandir(native(folder)) as entries:
            for name in (os.fsencode(entry.name) for entry in entries):
                yield key_of(name), name, None, None, None


def _order(path: bytes, member: Location | None) -> tuple[bytes, int]:
    if not (member and member.archive):
        return split(path)[0], 0
    place = member.place
    return member.archive.path + SEPARATOR, place["offset"] if "offset" in place else int(split(path)[1])


def _stamp_on_disk(path: bytes) -> Stamp | None:
    """Of a regular file. A link may lead to any file, so it counts only if it keeps its ending."""
    with contextlib.suppress(FileNotFoundError):
        status = os.stat(native(path))
        if stat.S_ISREG(status.st_mode) and _ending(os.path.realpath(path)) == _ending(path):
            return stamp_of(status)
    return None


def _ending(name: bytes) -> bytes:
    return name.rpartition(b".")[2].lower()
