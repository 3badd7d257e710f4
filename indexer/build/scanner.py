"""The scanner process. It streams the differences between the folders and the index.

A file is gone only if its folder was listed completely without it, while its anchor (the root or
mount point that it hangs from) still showed photos. Otherwise it is offline, or left as it was.
"""

import os
import sqlite3
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from indexer.build import findings
from indexer.build.listing import Chunk, list_folder, sign_of_life
from indexer.build.rules import Rules
from indexer.errors import IndexerError
from indexer.paths import SEPARATOR
from indexer.store import database, files, roots
from indexer.workers import child, system
from indexer.workers.channel import Channel

_SEEN_ELSEWHERE = "linked twice"


class Place(NamedTuple):
    path: bytes
    real: bytes  # With links resolved.
    anchor: bytes


class Scanner:
    """What all roots' scans share."""

    def __init__(self, channel: Channel, db: sqlite3.Connection, order: findings.ScanOrder) -> None:
        self.db, self.order = db, order
        self.send = channel.send
        self.rules = {
            root.path: Rules(root.excludes, root.excludes_base, root.include_hidden)
            for root in roots.listed(db)
        }
        self.mount_points = {os.path.join(point, b"") for point in system.mounts()}
        self.highest_id = files.highest_id(db)
        self.seen = bytearray(self.highest_id + 1)
        self.skipped_files: Counter[str] = Counter()
        self.skipped_folders: Counter[str] = Counter()
        self._last_sign = (b"", 0.0)

    def still_at(self, anchor: bytes) -> None:
        if anchor != self._last_sign[0] or time.monotonic() - self._last_sign[1] > 1:
            self._last_sign = (anchor, time.monotonic())
            self.send(findings.Scanning(anchor))


class RootScan:
    def __init__(self, scanner: Scanner, root: roots.StoredRoot) -> None:
        self._scanner, self._db, self._send = scanner, scanner.db, scanner.send
        self._root = root
        self._rules = scanner.rules[root.path]
        self._unvisited = files.folders_of(self._db, root.id)
        self._mounts = roots.mounts_below(self._db, root.path)
        self._signs_of_life: dict[bytes, bytes | None] = {}  # For each anchor that was entered.
        self._left_alone = [
            path for path in scanner.rules if path.startswith(root.path) and path != root.path
        ]
        self._offline: list[bytes] = []
        self._followed: list[bytes] = []

    def run(self) -> None:
        top = self._root.path
        if not self._enter(Place(top, top, top), is_link=False):
            return
        self._send(findings.Online(self._root.id))
        waiting = [Place(top, top, top)]
        while waiting:
            place = waiting.pop()
            if not place.path.startswith(tuple(self._offline)):
                subfolders = self._scan_folder(place)
                waiting += reversed(
                    [below for entry in sorted(subfolders) if (below := self._descend(place, *entry))]
                )
        self._settle_mounts()
        self._settle_folders()

    # Anchors

    def _enter(self, place: Place, *, is_link: bool) -> bool:
        """Whether this root or mount is online."""
        scanner, path = self._scanner, place.path
        scanner.still_at(path)
        was_link = self._mounts.pop(path, None)
        if path in scanner.order.unresponsive:
            return self._go_offline(path)
        is_mount = is_link or place.real in scanner.mount_points
        if was_link is not None and not is_mount:
            # What shows under an unmounted drive is another folder, unless the photos were moved there.
            known = files.some_below(self._db, self._root.id, path)
            if known and not scanner.order.prune and not any(map(os.path.lexists, known)):
                return self._go_offline(path)
            self._send(findings.NoLongerMount(path))
        self._signs_of_life[path] = None
        if not self._is_alive(path):
            return False
        if is_mount and was_link != is_link:
            self._send(findings.Mount(path, is_link))
        return True

    def _is_alive(self, anchor: bytes) -> bool:
        if anchor in self._offline:
            return False
        if (sign := self._signs_of_life[anchor]) and os.path.lexists(sign):
            return True
        self._signs_of_life[anchor] = sign = sign_of_life(anchor)
        may_be_empty = self._scanner.order.prune or not files.some_below(self._db, self._root.id, anchor)
        return bool(sign) or (may_be_empty and os.path.isdir(anchor)) or self._go_offline(anchor)

    def _go_offline(self, anchor: bytes) -> bool:
        self._offline.append(anchor)
        self._send(findings.Offline(self._root.id, anchor))
        return False

    # The walk

    def _descend(self, place: Place, name: bytes, is_link: bool) -> Place | None:
        scanner = self._scanner
        path, real = place.path + name + SEPARATOR, place.real + name + SEPARATOR
        if path in scanner.rules:  # A root of its own.
            return None
        reason = self._rules.against_folder(place.path, name)
        if is_link and not reason:
            real = os.path.join(os.path.realpath(path), b"")
            if self._is_scanned_elsewhere(real, place):
                reason = _SEEN_ELSEWHERE
            else:
                self._followed.append(real)
        elif path != real and (real in scanner.rules or real in self._followed):
            reason = reason or _SEEN_ELSEWHERE
        if reason:
            scanner.skipped_folders[reason] += 1
            if self._mounts.pop(path, None) is not None:
                self._send(findings.NoLongerMount(path))
            return None
        if is_link or real in scanner.mount_points or path in self._mounts:
            below = Place(path, real, path)
            return below if self._enter(below, is_link=is_link) else None
        return Place(path, real, place.anchor)

    def _is_scanned_elsewhere(self, target: bytes, place: Place) -> bool:
        """A link is not followed up into a loop, nor to a folder that is scanned under another name."""
        if place.real.startswith(target) or self._root.path.startswith(target):
            return True
        starts = {**dict.fromkeys(self._followed, self._rules), **self._scanner.rules}
        return any(target.startswith(start) and rules.reach(start, target) for start, rules in starts.items())

    def _scan_folder(self, place: Place) -> list[tuple[bytes, bool]]:
        """Returns its subfolders."""
        scanner = self._scanner
        scanner.still_at(place.anchor)
        folder_id, was_offline = self._unvisited.get(place.path, (None, False))
        expected = files.count_in(self._db, folder_id) if folder_id else 0
        subfolders, matched, has_photos, error = [], 0, False, None
        try:
            for chunk in list_folder(place.path, self._rules, scanner.skipped_files):
                subfolders += chunk.folders
                error = chunk.error or error
                for name in chunk.dangling:
                    self._send(findings.Dangling(place.path + name))
                if chunk.photos:
                    matched += self._compare(place.path, folder_id, chunk, announce=was_offline)
                    has_photos = True
                scanner.still_at(place.anchor)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as listing_error:
            error = listing_error
            self._left_alone.append(place.path)
        if error:
            self._unvisited.pop(place.path, None)
            if self._is_alive(place.anchor):
                self._send(findings.Unreadable(place.path, error.strerror or str(error)))
        elif has_photos and folder_id:
            del self._unvisited[place.path]
            if matched < expected and self._is_alive(place.anchor):
                self._report_missing(folder_id)
        return subfolders

    def _compare(self, folder: bytes, folder_id: int | None, chunk: Chunk, *, announce: bool) -> int:
        """Reports what is new or changed. Returns how many of these files the index had."""
        unknown, changed, seen = chunk.photos, [], self._scanner.seen
        rows = files.named(self._db, folder_id, list(unknown), self._scanner.highest_id) if folder_id else []
        for row in rows:
            seen[row[1]] = True
            if (stamp := unknown.pop(row[0])) != row[2:]:
                changed.append((row[1], stamp))
        if unknown or changed or announce:
            new = [(name, *stamp) for name, stamp in sorted(unknown.items())]
            self._send(findings.Found(self._root.id, folder, new, changed))
        return len(rows)

    def _report_missing(self, folder_id: int) -> None:
        for file_ids in files.ids_in(self._db, folder_id, self._scanner.highest_id):
            if gone := [file_id for file_id in file_ids if not self._scanner.seen[file_id]]:
                self._send(findings.FilesGone(gone))

    # What the walk did not reach

    def _is_out_of_sight(self, path: bytes) -> bool:
        return path.startswith((*self._left_alone, *self._offline))

    def _settle_mounts(self) -> None:
        for path, was_link in self._mounts.items():
            if self._is_out_of_sight(path):
                continue
            if (was_link and not os.path.islink(path[:-1])) or not self._rules.reach(self._root.path, path):
                self._send(findings.NoLongerMount(path))
            else:
                self._go_offline(path)

    def _settle_folders(self) -> None:
        if self._unvisited:
            for anchor in self._signs_of_life:  # One may have gone while it was being walked.
                self._is_alive(anchor)
        for path, (folder_id, _) in self._unvisited.items():
            if not self._is_out_of_sight(path):
                self._send(findings.FolderGone(folder_id))


def main(channel: Channel) -> None:
    order: findings.ScanOrder = channel.receive()
    start = time.perf_counter()
    try:
        with database.explained(Path(order.index)):
            db = database.connect(Path(order.index))
            scanner = Scanner(channel, db, order)
            for root in roots.listed(db):
                if root.id in order.root_ids:
                    RootScan(scanner, root).run()
    except IndexerError as error:
        channel.send(error)
        return
    channel.send(
        findings.Finished(scanner.skipped_files, scanner.skipped_folders, time.perf_counter() - start)
    )


if __name__ == "__main__":
    child.run(main)
