"""Whether what is at a path is still the drive that the index has seen there."""

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from indexer.disk.paths import native, upwards
from indexer.indexing.scanner import messages
from indexer.store import drives, roots
from indexer.store.drives import HERE
from indexer.workers import platform, volumes

if TYPE_CHECKING:
    from indexer.indexing.scanner.scanner import Scanner


class Drives:
    """A drive is known by its identity, and in any case by having one of its files left."""

    def __init__(self, scanner: "Scanner") -> None:
        self._scanner, self._db = scanner, scanner.db
        self._shown = {os.path.join(point, b""): top for point, (*_, top) in platform.mounts().items()}
        self.has_swapped = False

    def identity(self, real: bytes) -> str | None:
        """A container's bind mount shows one folder of a drive, and that folder is part of the identity."""
        point = next((outer for outer in upwards(real) if outer in self._shown), real)
        serial, top = volumes.serial(real, point), self._shown.get(point, b"/")
        return f"{serial or ''} {top.decode(errors='backslashreplace')}" if serial or top != b"/" else None

    def is_in_place(self, root_id: int, anchor: bytes, real: bytes) -> bool:
        """Of a root, mount point or link on a disk. If not, it is left for the scan that follows."""

        def has_a_file_left(drive_id: int) -> bool:
            return self.file_left(drive_id, root_id, anchor) is not None

        return self.check(anchor, self.identity(real), has_a_file_left, lambda: self.own(root_id, anchor))

    def check(
        self,
        anchor: bytes,
        identity: str | None,
        has_a_file_left: Callable[[int], bool],
        folders: Callable[[], list[int]],
    ) -> bool:
        """`has_a_file_left` is asked about a drive's id. `folders` are those that go with the drive."""
        order, last_seen = self._scanner.order, drives.identity_at(self._db, anchor)
        is_another = drives.differ(last_seen, identity)
        if is_another or not (anchor in order.swapped or has_a_file_left(HERE)):
            away = [one for one in drives.away(self._db, anchor) if not drives.differ(one.identity, identity)]
            away.sort(key=lambda drive: drive.identity != identity)
            returning = next((drive.id for drive in away if has_a_file_left(drive.id)), None)
            if (leaving := folders()) or returning:
                self._scanner.send(messages.Swap(anchor, identity, leaving, returning))
                self.has_swapped = True
                return False
        if identity and identity != last_seen:
            self._scanner.send(messages.Drive(anchor, identity))
        return True

    def file_left(self, drive_id: int, root_id: int, anchor: bytes) -> bytes | None:
        """A file of that drive, or a folder that may hide one."""
        for path in self._paths(drive_id, root_id, anchor):
            try:
                os.lstat(native(path))
            except (FileNotFoundError, NotADirectoryError):
                self._scanner.still_at(anchor)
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
