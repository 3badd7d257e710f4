"""Which files of a listing are new, changed or gone, against the index's rows."""

import sqlite3
from collections.abc import Callable, Iterator

from indexer.disk.paths import stamp_of
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.listing import Page
from indexer.indexing.scanner.scope import Scope
from indexer.store import facts, files, roots

_READ_WHOLE = 8192  # The rows of a larger folder are looked up page by page.


def fields_compared(file_system: str) -> int:
    """Of a stamp. These number their files anew at each mount, which is no cause to read a drive again."""
    return 3 if file_system.startswith(("vfat", "exfat", "msdos", "fuse", "macfuse")) else 4


class Comparison:
    """Of listings with the index. It holds a byte for each known file.

    Rows that the supervisor adds meanwhile are this scan's own findings, and are left out.
    """

    def __init__(self, db: sqlite3.Connection, send: Callable[[object], None]) -> None:
        self.db, self.send = db, send
        files.prepare_for_lookups(db)
        self.highest_id, self._highest_folder_id = files.highest_id(db), files.highest_folder_id(db)
        self.files_seen = bytearray(self.highest_id + 1)
        self.folders_seen = bytearray(self._highest_folder_id + 1)
        self.found_new, self.has_sidecars = False, facts.has_sidecars(db)

    def see_folder(self, folder_id: int) -> bool:
        """False if the index did not have it when the scan began."""
        if is_known := 0 < folder_id <= self._highest_folder_id:
            self.folders_seen[folder_id] = True
        return is_known

    def folders_not_seen(self, root: roots.StoredRoot, scope: Scope | None) -> Iterator[tuple[int, bytes]]:
        db, highest = self.db, self._highest_folder_id
        ids = files.folder_ids(db, root.id, highest)
        if scope and not scope.covers(root.path):
            ids = (found for top in scope.tops for found in files.folder_ids_below(db, root.id, top, highest))
        for folder_id in ids:
            if not self.folders_seen[folder_id] and (path := files.folder_path(self.db, folder_id)):
                yield folder_id, path


class FolderComparison:
    def __init__(self, whole: Comparison, root_id: int, path: bytes, file_system: str) -> None:
        self._compared = fields_compared(file_system)
        self._whole, self._root_id, self._path = whole, root_id, path
        self._read_rows()

    def _read_rows(self) -> None:
        db = self._whole.db
        self._id, self._was_offline, self._unmatched = files.folder_at(db, self._path)
        self._is_small = self._unmatched <= _READ_WHOLE
        self._rows = files.rows_in(db, self._id) if self._unmatched and self._is_small else {}

    def add(self, page: Page) -> None:
        if not (page.photos or page.unexamined):
            return
        whole, rows, seen = self._whole, self._rows, self._whole.files_seen
        whole.folders_seen[self._id] = True
        if not self._is_small:
            rows = files.rows_named(whole.db, self._id, [*page.photos, *page.unexamined], whole.highest_id)
        new, changed, before, compared = [], [], len(rows), self._compared
        for name, status in page.photos.items():
            if (row := rows.pop(name, None)) is None:
                new.append((name, *stamp_of(status)))
                continue
            seen[row[1]] = True
            # Nearly all are unchanged, and making a stamp costs more than this comparison.
            is_same = row[2:] == (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            if not is_same and (stamp := stamp_of(status))[:compared] != row[2:][:compared]:
                changed.append((row[1], stamp))
        for name in page.unexamined.keys() & rows.keys() if page.unexamined else ():
            seen[rows.pop(name)[1]] = True
        self._unmatched -= before - len(rows)
        if new or changed or self._was_offline:
            whole.found_new |= bool(new)
            whole.send(messages.Found(self._root_id, self._path, sorted(new), changed))

    def has_lost_files(self) -> bool:
        """A folder that has lost them all is dropped as a whole, when the walk is over."""
        return bool(self._unmatched and self._whole.folders_seen[self._id])

    def report_lost_files(self) -> None:
        whole = self._whole
        for file_ids in files.ids_in(whole.db, self._id, whole.highest_id):
            if gone := [file_id for file_id in file_ids if not whole.files_seen[file_id]]:
                whole.send(messages.FilesGone(gone))


class NamesComparison(FolderComparison):
    """Of only some names in a folder."""

    def __init__(
        self, whole: Comparison, root_id: int, path: bytes, file_system: str, names: list[bytes]
    ) -> None:
        self._names = names
        super().__init__(whole, root_id, path, file_system)

    def _read_rows(self) -> None:
        whole = self._whole
        self._id = files.folder_id_of(whole.db, self._path)
        self._rows = files.rows_named(whole.db, self._id, self._names, whole.highest_id)
        self._was_offline, self._unmatched, self._is_small = False, len(self._rows), True

    def has_lost_files(self) -> bool:
        return bool(self._rows)

    def report_lost_files(self) -> None:
        whole, gone = self._whole, [row[1] for row in self._rows.values()]
        if whole.folders_seen[self._id] or files.holds_more_than(whole.db, self._id, len(gone)):
            whole.send(messages.FilesGone(gone))
        else:
            whole.send(messages.FolderGone(self._id))
