"""Whether what is at a path is still the drive that the index has seen there."""

import os
from collections.abc import Callable, Iterator

from indexer.disk.paths import native, upwards
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.scan import Scan
from indexer.sources.source import Identity
from indexer.store import drives, roots
from indexer.store.drives import HERE


class Drives:
    """A drive is known by its identity, and in any case by having one of its files left."""

    def __init__(self, scan: Scan) -> None:
        self._scan, self._db = scan, scan.db
        self.has_swapped = False

    def is_in_place(self, root_id: int, anchor: bytes, real: bytes) -> bool:
        """Of a root, mount point or link on a disk."""

        def has_a_file_left(drive_id: int) -> bool:
            return self.file_left(drive_id, root_id, anchor) is not None

        identity = self._scan.sources.disk.identity(real)
        return self.is_the_same(anchor, identity, lambda: self.own(root_id, anchor), has_a_file_left)

    def is_the_same(
        self,
        anchor: bytes,
        identity: Identity,
        folders: Callable[[], list[int]],
        has_a_file_left: Callable[[int], bool] = lambda _drive_id: True,
    ) -> bool:
        """If not, it is left for the scan that follows. `folders` are those that go with the drive."""
        order, last_seen = self._scan.order, drives.identity_at(self._db, anchor)
        is_another = identity.differs_from(last_seen)
        if is_another or not (anchor in order.swapped or has_a_file_left(HERE)):
            away = [one for one in drives.away(self._db, anchor) if not identity.differs_from(one.identity)]
            away.sort(key=lambda drive: drive.identity != identity)
            returning = next((drive.id for drive in away if has_a_file_left(drive.id)), None)
            if (leaving := folders()) or returning:
                self._scan.send(messages.Swap(anchor, identity, leaving, returning))
                self.has_swapped = True
                return False
        if any(identity) and identity != last_seen:
            self._scan.write(drives.record, anchor, identity)
        return True

    def file_left(self, drive_id: int, root_id: int, anchor: bytes) -> bytes | None:
        """A file of that drive, or a folder that may hide one."""
        for path in self._paths(drive_id, root_id, anchor):
            try:
                os.lstat(native(path))
            except (FileNotFoundError, NotADirectoryError):
                self._scan.now_at(anchor)
                continue
            except OSError:
                pass
            return path
        return None

    def own(self, root_id: int, anchor: bytes) -> list[int]:
        """Its folders, but for those on other drives."""
        others, folders = self._others(anchor), drives.folders_on(self._db, HERE, root_id, anchor)
        return [folder_id for folder_id, path in folders if others.isdisjoint(upwards(path))]

    def _others(self, anchor: bytes) -> set[bytes]:
        """The mount points below it, and the links that are still there."""
        inner = roots.mounts_below(self._db, anchor).items()
        return {path for path, is_link in inner if not is_link or os.path.lexists(path[:-1])} - {anchor}

    def _paths(self, drive_id: int, root_id: int, anchor: bytes) -> Iterator[bytes]:
        """Those on other drives come last, if at all: a dead mount among them would be taken for this one."""
        others, has_own = self._others(anchor), False
        for folder_id, folder in drives.folders_on(self._db, drive_id, root_id, anchor):
            if others.isdisjoint(upwards(folder)):
                has_own = True
                yield from drives.paths_in(self._db, folder_id, folder)
        for folder_id, folder in drives.folders_on(self._db, drive_id, root_id, anchor) if has_own else ():
            if not others.isdisjoint(upwards(folder)):
                yield from drives.paths_in(self._db, folder_id, folder)
