"""The scanner process. It walks the folders, and streams how they differ from the index.

A file is gone only if its folder was listed completely without it, while its anchor still showed
photos and the same drive. Otherwise it is offline, or left as it was.
"""

import contextlib
import functools
import heapq
import os
import sqlite3
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from indexer.disk.paths import LIST_ROOT, SEPARATOR, Stamp, folder_key, is_url, native, stamp_of, upwards
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.anchors import Aliases, Anchors
from indexer.indexing.scanner.comparison import Comparison, FolderComparison, NamesComparison, fields_compared
from indexer.indexing.scanner.drives import Drives
from indexer.indexing.scanner.listing import OVERLAP, Latency, Page, list_folder, list_names, read_ahead
from indexer.indexing.scanner.rules import LINKED_TWICE, Skipped
from indexer.indexing.scanner.scope import Scope
from indexer.indexing.scanner.sidecars import FolderSidecars
from indexer.report.errors import IndexerError
from indexer.sources import is_archive
from indexer.store import database, roots
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

if TYPE_CHECKING:
    from indexer.indexing.scanner.archives import Archives
    from indexer.sources.s3 import Store


class Place(NamedTuple):
    path: bytes
    real: bytes  # With the links above it resolved.


class Scanner:
    """What all roots' walks share."""

    def __init__(self, channel: Channel, db: sqlite3.Connection, order: messages.ScanOrder) -> None:
        self.db, self.order, self.send = db, order, channel.send
        self.aliases = Aliases(db, order.root_ids)
        self.comparison = Comparison(db, channel.send)
        self.scope = None if order.changed is None else Scope(order.changed)
        self.latency = Latency()
        self.file_systems = {
            os.path.join(point, b""): kind for point, (kind, *_) in platform.mounts().items()
        }
        self.skipped_files, self.skipped_folders = Skipped(), Skipped()
        self._last_sign = (b"", 0.0)
        self.drives = Drives(self)

    def run(self) -> messages.Finished:
        start = time.perf_counter()
        every = roots.listed(self.db)
        try:
            for root in every:
                if root.id in self.order.root_ids and (not self.scope or self.scope.touches(root.path)):
                    self._scan_root(root)
            if LIST_ROOT in self.aliases.root_rules and not self.drives.has_swapped:  # Else in the next pass.
                from indexer.indexing.scanner import other_roots

                other_roots.scan_listed(self, every)
        finally:
            if "archives" in vars(self):
                self.archives.close()
        if self.comparison.found_new:
            for message in self.aliases.news_of_other_roots():
                self.send(message)
        skipped = self.skipped_files.commonest_first(), self.skipped_folders.commonest_first()
        return messages.Finished(*skipped, time.perf_counter() - start)

    def _scan_root(self, root: roots.StoredRoot) -> None:
        if is_url(root.path) or is_archive(root.path):
            self.still_at(root.path)
            if is_url(root.path) or root.path in self.order.unresponsive or not os.path.isdir(root.path):
                from indexer.indexing.scanner import other_roots  # A rescan of folders cannot afford it.

                other_roots.scan(self, root)
                return
        if root.path != LIST_ROOT:
            RootWalk(self, root).run()

    @functools.cached_property
    def archives(self) -> "Archives":
        from indexer.indexing.scanner.archives import Archives

        return Archives(self)

    @functools.cached_property
    def store(self) -> "Store":
        from indexer.sources.s3 import Store

        return Store(self.order.patience, lambda: self.still_at(self._last_sign[0]))

    def stamp_of(self, path: bytes) -> Stamp:
        return self.store.stamp(path) if is_url(path) else stamp_of(os.stat(native(path)))

    def fields_compared(self, mount_point: bytes) -> int:
        return fields_compared(self.file_systems.get(mount_point, ""))

    def still_at(self, anchor: bytes) -> None:
        if anchor != self._last_sign[0] or time.monotonic() - self._last_sign[1] > 1:
            self._last_sign = (anchor, time.monotonic())
            self.send(messages.Scanning(anchor))


class RootWalk:
    def __init__(self, scanner: Scanner, root: roots.StoredRoot) -> None:
        self._scanner, self._aliases, self._send = scanner, scanner.aliases, scanner.send
        self._root, self._scope = root, scanner.scope
        self._rules = scanner.aliases.root_rules[root.path]
        self._anchors = Anchors(scanner.db, scanner.send, root, scanner.order, scanner.drives)
        self._known_links = {path for path, is_link in self._anchors.unmet.items() if is_link}
        self._left_alone: set[bytes] = set()
        # Taken by name, each when the last is done, so that the same one of two links always wins.
        self._anchors_ahead = [(Place(root.path, root.path), False)]

    def run(self) -> None:
        while self._anchors_ahead:
            place, is_link = heapq.heappop(self._anchors_ahead)
            if not self._is_out_of_sight(place.path) and (start := self._enter(place, is_link)):
                self._walk(start)
        self._settle_mounts()
        self._settle_folders()

    def _enter(self, place: Place, is_link: bool) -> Place | None:
        scanner, path = self._scanner, place.path
        scanner.still_at(path)
        if path in scanner.order.unresponsive:
            self._anchors.go_offline(path)
            return None
        real, is_root = folder_key(path), path == self._root.path
        if is_root and real != path and self._aliases.is_below_a_root(real):  # Moved, with a link left.
            self._send(messages.Alias(self._root.id, path, real))
            self._left_alone.add(path)
            return None
        leads_up = place.real.startswith(real) or self._root.path.startswith(real)
        if is_link and (leads_up or not self._aliases.follow(real, self._rules)):
            self._leave_out(path, LINKED_TWICE)
            return None
        if not self._anchors.enter(path, is_link=is_link, is_mount_point=real in scanner.file_systems):
            return None
        if not scanner.drives.is_in_place(self._root.id, path, real):
            self._left_alone.add(path)
            return None
        self._anchors.pin(path, real)
        if is_root:
            self._send(messages.Online(self._root.id))
        return Place(path, real)

    def _walk(self, anchor: Place) -> None:
        """Every folder down to the next anchors."""
        latency = self._scanner.latency
        kinds = self._scanner.file_systems
        file_system = next((kinds[point] for point in upwards(anchor.real) if point in kinds), "")
        waiting = [anchor]
        begun: deque[tuple[Place, Iterator[Page]]] = deque()
        while (waiting or begun) and anchor.path not in self._anchors.offline:
            while waiting and len(begun) < (OVERLAP if (is_slow := latency.is_high()) else 1):
                place = waiting.pop()
                if (names := self._names_in(place.path)) is None:
                    pages = list_folder(place.path, self._rules, latency, self._known_links)
                else:
                    pages = list_names(place.path, names, self._rules, latency, self._known_links)
                begun.append((place, read_ahead(pages) if is_slow else pages))
            place, pages = begun.popleft()
            subfolders = self._scan_folder(place.path, pages, anchor.path, file_system)
            for name, is_link in sorted(subfolders, reverse=True):
                if below := self._descend(place, name, is_link):
                    waiting.append(below)

    def _names_in(self, folder: bytes) -> list[bytes] | None:
        return self._scope.names_in(folder) if self._scope else None

    def _descend(self, place: Place, name: bytes, is_link: bool) -> Place | None:
        below = Place(place.path + name + SEPARATOR, place.real + name + SEPARATOR)
        if below.path in self._aliases.root_rules:  # A root of its own.
            return None
        if reason := self._rules.against_folder(place.path, name):
            self._leave_out(below.path, reason)
        elif below.path != below.real and self._aliases.is_a_start(below.real):
            self._leave_out(below.path, LINKED_TWICE)
        elif is_link or below.real in self._scanner.file_systems or below.path in self._anchors.unmet:
            heapq.heappush(self._anchors_ahead, (below, is_link))
        else:
            return below
        return None

    def _leave_out(self, folder: bytes, reason: str) -> None:
        self._scanner.skipped_folders.add_folder(folder, reason)
        self._anchors.leave_out(folder)

    def _scan_folder(
        self, folder: bytes, pages: Iterator[Page], anchor: bytes, file_system: str
    ) -> list[tuple[bytes, bool]]:
        """Returns its subfolders."""
        scanner = self._scanner
        where, names = (scanner.comparison, self._root.id, folder, file_system), self._names_in(folder)
        comparison = FolderComparison(*where) if names is None else NamesComparison(*where, names)
        subfolders, error, sidecars = [], None, FolderSidecars(scanner, folder, names)
        archives: list[tuple[bytes, os.stat_result]] = []
        try:
            for page in pages:
                if self._rules.archives:
                    archives += [(name, page.photos.pop(name)) for name in [*filter(is_archive, page.photos)]]
                comparison.add(page)
                sidecars.add(page)
                subfolders += page.folders
                for name, reason in page.skipped:
                    if folder + name + SEPARATOR not in self._aliases.root_rules:
                        scanner.skipped_files.add_file(name, reason)
                for name in page.dangling:
                    self._send(messages.Dangling(folder + name))
                for name, cause in page.unexamined.items():
                    error = cause or error
                    self._left_alone.add(folder + name + SEPARATOR)
                scanner.still_at(anchor)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as listing_error:
            error, subfolders = listing_error, []
            self._left_alone.add(folder)
        else:
            if comparison.has_lost_files() and self._anchors.is_alive(anchor):
                comparison.report_lost_files()
            sidecars.report(anchor)
        if error and self._anchors.is_alive(anchor):
            self._send(messages.UnreadableFolder(folder, error.strerror or str(error)))
        for name, status in sorted(archives):
            self._scan_archive(folder + name, stamp_of(status), anchor)
        return subfolders

    def _scan_archive(self, path: bytes, stamp: Stamp, anchor: bytes) -> None:
        if path + SEPARATOR in self._aliases.root_rules or anchor in self._anchors.offline:
            return
        try:
            self._scanner.archives.scan(self._root.id, self._rules, path, stamp, anchor)
        except OSError as error:
            self._left_alone.add(path + SEPARATOR)
            if self._anchors.is_alive(anchor):
                self._send(messages.UnreadableFolder(path + SEPARATOR, error.strerror or str(error)))

    # What the walk did not reach

    def _is_out_of_sight(self, path: bytes) -> bool:
        for folder in upwards(path):
            if folder in self._left_alone or folder in self._anchors.offline:
                return True
            if folder in self._aliases.root_rules:
                return folder != self._root.path
        return False

    def _settle_mounts(self) -> None:
        """A link that is gone was deleted. A mount point that is gone was unplugged."""
        for path, was_link in sorted(self._anchors.unmet.items()):
            if self._is_out_of_sight(path) or (self._scope and not self._scope.covers(path)):
                continue
            if was_link or not self._rules.reach(self._root.path, path):
                self._anchors.leave_out(path)
            else:
                self._anchors.go_offline(path)

    def _settle_folders(self) -> None:
        if self._is_out_of_sight(self._root.path):
            return
        not_seen = self._scanner.comparison.folders_not_seen(self._root, self._scope)
        for count, (folder_id, path) in enumerate(not_seen):
            self._scanner.still_at(self._root.path)
            if not count:
                self._anchors.check_all()  # One may have gone while it was being walked.
            if not self._is_out_of_sight(path):
                self._send(messages.FolderGone(folder_id))


def main(channel: Channel) -> None:
    while True:
        order: messages.ScanOrder = channel.receive()
        folder, outcome = Path(order.index_folder), object()
        try:
            with database.explained(folder), contextlib.closing(database.connect(folder)) as db:
                outcome = Scanner(channel, db, order).run()
        except IndexerError as error:
            outcome = error
        channel.send(outcome)


if __name__ == "__main__":
    serve(main)
