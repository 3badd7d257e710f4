"""Which files of a listing are new, changed or gone, against the index's rows."""

import sqlite3
from collections.abc import Iterator

from indexer.disk.paths import storable
from indexer.indexing.scanner import messages
from indexer.sources.source import Listing, Page
from indexer.store import files, members

_READ_WHOLE = 8192  # The rows of a larger folder are looked up page by page.


class Seen:
    """What a whole scan has met so far. It holds a byte for each known file.

    Rows that the supervisor adds meanwhile are what this scan has found, and are left out.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        files.prepare_for_lookups(db)
        self.last_file, self.last_folder = files.highest_id(db), files.highest_folder_id(db)
        self.files, self.folders = bytearray(self.last_file + 1), bytearray(self.last_folder + 1)
        self.new_files = False


class Comparison:
    """Of one listing."""

    def __init__(self, db: sqlite3.Connection, seen: Seen, root_id: int, listing: Listing) -> None:
        self._db, self._seen, self._root_id, self._listing = db, seen, root_id, listing
        self._compared = 4 if listing.has_lasting_inodes else 3  # Of a stamp's fields.
        self._rows: dict[bytes, files.Row] | None = None  # Those still to match, if all were read at once.
        self._unmatched: dict[int, int] = {}  # How many rows, for each folder that was met.
        if listing.keeps_folder or listing.names is not None:
            self._meet(listing.folder)

    def _meet(self, folder: bytes) -> tuple[int, bool]:
        """Its id (0 if the index lacked it when the scan began), and whether it was offline."""
        db, seen, listing = self._db, self._seen, self._listing
        folder_id, was_offline = files.folder_at(db, folder)
        if not 0 < folder_id <= seen.last_folder:
            return 0, was_offline
        if folder_id not in self._unmatched:
            seen.folders[folder_id] = True
            if listing.names is not None:
                self._rows = files.rows_named(db, folder_id, listing.names, seen.last_file)
            count = files.count_in(db, folder_id) if self._rows is None else len(self._rows)
            if self._rows is None and count <= _READ_WHOLE and not listing.is_recursive:
                self._rows = files.rows_in(db, folder_id)
            self._unmatched[folder_id] = count
        return folder_id, was_offline

    def add(self, page: Page) -> messages.Found | None:
        if not (page.files or page.unexamined):
            return None  # A folder that has lost all its files is dropped as a whole, when its root is done.
        folder_id, was_offline = self._meet(page.folder)
        rows, seen, compared = self._rows_for(folder_id, page), self._seen.files, self._compared
        new, changed, before = [], [], len(rows)
        for name, fields in page.files.items():
            if (row := rows.pop(name, None)) is None:
                new.append((name, *storable(fields)))
                continue
            seen[row[1]] = True
            stored = row[2:]  # Its stamp. Most are equal as they are, which spares `storable`.
            if stored != fields and (stamp := storable(fields))[:compared] != stored[:compared]:
                changed.append((row[1], name, stamp))
        for name in page.unexamined.keys() & rows.keys() if page.unexamined else ():
            seen[rows.pop(name)[1]] = True
        if folder_id:
            self._unmatched[folder_id] -= before - len(rows)
        if not (new or changed or was_offline):
            return None
        self._seen.new_files |= bool(new)
        names = [*(file[0] for file in new), *(file[1] for file in changed)] if page.archive else []
        members = {name: page.locations[name] for name in names}
        in_order = new if page.archive else sorted(new)  # Members are read in the order in which they lie.
        return messages.Found(self._root_id, page.folder, in_order, changed, page.archive, members)

    def _rows_for(self, folder_id: int, page: Page) -> dict[bytes, files.Row]:
        if self._rows is not None or not folder_id:
            return self._rows or {}
        rows = files.rows_named(self._db, folder_id, [*page.files, *page.unexamined], self._seen.last_file)
        if page.archive:  # A member that has moved has changed, whatever its stamp says.
            stored = members.by_file(self._db, [row[1] for row in rows.values()])
            for name, row in rows.items():
                was, now = stored.get(row[1]), page.locations[name]
                if was and not now.stamp.size and was._replace(stamp=was.stamp._replace(size=0)) == now:
                    page.files[name], page.locations[name] = was.stamp, was  # A listing lacks a row's size.
                elif was != now:
                    rows[name] = row[:2]  # Without a stamp, the row equals no file.
        return rows

    def has_lost_files(self) -> bool:
        return any(self._unmatched.values())

    def lost_files(self) -> Iterator[tuple[int, list[int]]]:
        """A folder's id, and those of some of its files."""
        seen = self._seen
        for folder_id in filter(self._unmatched.get, self._unmatched):
            if self._rows is not None:
                yield folder_id, [row[1] for row in self._rows.values()]
                continue
            for some in files.ids_in(self._db, folder_id, seen.last_file):
                if gone := [file_id for file_id in some if not seen.files[file_id]]:
                    yield folder_id, gone
