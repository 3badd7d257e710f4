"""Where an imported file belongs in the index, and whether it is in reach."""

import contextlib
import functools
import os
import re
import sqlite3
import stat
from pathlib import Path
from typing import NamedTuple

from indexer.disk.paths import (
    LIST_ROOT,
    Stamp,
    folder_key,
    is_url,
    native,
    normalised,
    split,
    stamp_of,
    upwards,
)
from indexer.sources import is_archive
from indexer.store import files, imports, lists, roots

_FOLDERS_KEPT = 4096
_ESCAPE = re.compile(rb"\\x([89a-f][0-9a-f])")  # How an export spells a byte that is not UTF-8.


class Place(NamedTuple):
    path: bytes
    archive: bytes | None  # The one around it, as a folder.
    stamp: Stamp | None  # None if it is out of reach. A store is not asked: only a build goes there.


class Finder:
    """`is_spelled` says that the paths come from an index, which has resolved the links that it means to."""

    def __init__(self, source: Path, known_roots: list[bytes], *, is_spelled: bool) -> None:
        self._source, self._roots, self._is_spelled = folder_key(source), set(known_roots), is_spelled
        self._folder = functools.lru_cache(_FOLDERS_KEPT)(self._spelled_folder)
        self._keys = sqlite3.connect("")  # It spills to the disk.
        self._keys.execute("CREATE TABLE keys (key PRIMARY KEY, count) WITHOUT ROWID")
        self.not_found = 0  # Relative paths with an ending, which a key lacks.

    def close(self) -> None:
        self._keys.close()

    def start_again(self) -> None:
        self._keys.execute("DELETE FROM keys")
        self.not_found = 0

    def place(self, given: bytes) -> Place:
        folder, name = split(self._absolute(given))
        folder, archive = self._folder(folder)
        if is_url(folder):
            return Place(folder + name, archive, None)
        if archive:
            return Place(folder + name, archive, _stamp(archive[:-1]) and imports.NO_STAMP)
        return Place(folder + name, None, _stamp(folder + name))

    def _absolute(self, path: bytes) -> bytes:
        """A relative path starts from the current folder, or beside the source. A bare key lies in it."""
        if _ESCAPE.search(path) and os.sep == "/" and not os.path.lexists(path):
            path = _ESCAPE.sub(lambda escape: bytes.fromhex(escape[1].decode()), path)
        if is_url(path) or os.path.isabs(path):
            return normalised(path)
        tried = (os.path.join(start, path) for start in (os.getcwdb(), split(self._source[:-1])[0]))
        return normalised(next(filter(os.path.lexists, tried), None) or self._source + self._as_a_key(path))

    def _as_a_key(self, path: bytes) -> bytes:
        """Keys may start again in each shard. The second 0000 becomes 0000~2."""
        stem, ending = os.path.splitext(path)
        self.not_found += bool(ending)
        query = "INSERT INTO keys VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        [(count,)] = self._keys.execute(query, (path,)).fetchall()
        return path if count == 1 else b"%s~%d%s" % (stem, count, ending)

    def _spelled_folder(self, folder: bytes) -> tuple[bytes, bytes | None]:
        if not self._is_spelled and self._roots.isdisjoint(upwards(folder)):
            folder = folder_key(folder)
        archives = (outer for outer in reversed([*upwards(folder)]) if is_archive(outer))
        return folder, next((outer for outer in archives if not os.path.isdir(native(outer))), None)


def _stamp(path: bytes) -> Stamp | None:
    with contextlib.suppress(OSError):
        if stat.S_ISREG((status := os.stat(native(path))).st_mode):
            return stamp_of(status)
    return None


class Folders:
    """An import names files, as a list does. It makes no folder a root, which a build would then walk."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._found = functools.lru_cache(_FOLDERS_KEPT)(self._find)

    def id_for(self, place: Place, *, is_video: bool) -> int:
        folder_id, has_a_root = self._found(split(place.path)[0], place.archive, place.stamp is not None)
        if not place.archive and (is_video or not has_a_root):  # Its root may leave videos out.
            lists.add(self._db, [place.path])
            if has_a_root:
                roots.register(self._db, LIST_ROOT)
        return folder_id

    def _find(self, folder: bytes, archive: bytes | None, is_in_reach: bool) -> tuple[int, bool]:
        db = self._db
        if archive:
            roots.register(db, archive)
        elif not roots.is_in_a_root(db, folder):
            roots.register(db, LIST_ROOT)
        root_id = (around := roots.id_around(db, folder)) or roots.id_around(db, LIST_ROOT) or 0
        known_id, is_offline = files.folder_at(db, folder)
        if is_in_reach or (is_url(folder) and known_id and not is_offline):
            return files.add_folder(db, root_id, folder), bool(around)
        if archive:
            roots.set_offline(db, root_id, archive)
        add = imports.folder_elsewhere if not archive and _holds_something(folder) else imports.offline_folder
        return add(db, root_id, folder), bool(around)


def _holds_something(folder: bytes) -> bool:
    with contextlib.suppress(OSError), os.scandir(native(folder)) as entries:
        return any(entries)
    return False
