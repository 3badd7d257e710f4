"""The way through a root on a disk, where each folder may be a mount point or a link."""

import heapq
from collections import deque
from functools import partial
from itertools import chain
from typing import NamedTuple

from indexer.disk.paths import SEPARATOR, folder_key, upwards
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.anchors import Aliases, Anchors
from indexer.indexing.scanner.drives import Drives
from indexer.indexing.scanner.rules import LINKED_TWICE
from indexer.indexing.scanner.scan import Origin, Scan
from indexer.indexing.scanner.scope import Scope
from indexer.sources.latency import OVERLAP, read_ahead
from indexer.sources.source import Listing
from indexer.store import roots


class Place(NamedTuple):
    path: bytes
    real: bytes  # With the links above it resolved.


class Walk:
    def __init__(
        self, scan: Scan, drives: Drives, aliases: Aliases, root: roots.StoredRoot, scope: Scope | None
    ) -> None:
        self._scan, self._drives, self._aliases, self._root, self._scope = scan, drives, aliases, root, scope
        self._send, self._disk, self._rules = scan.send, scan.sources.disk, scan.root_rules[root.path]
        self._anchors = Anchors(scan, drives, root)
        self._known_links = {path for path, is_link in self._anchors.unmet.items() if is_link}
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
        scan, path = self._scan, place.path
        scan.now_at(path)
        if path in scan.order.unresponsive:
            self._anchors.go_offline(path)
            return None
        real, is_root = folder_key(path), path == self._root.path
        if is_root and real != path and self._aliases.is_below_a_root(real):  # Moved, with a link left.
            self._send(messages.Alias(self._root.id, path, real))
            self._scan.left_alone.add(path)
            return None
        leads_up = place.real.startswith(real) or self._root.path.startswith(real)
        if is_link and (leads_up or not self._aliases.follow(real, self._rules)):
            self._leave_out(path, LINKED_TWICE)
            return None
        if not self._anchors.enter(path, is_link=is_link, is_mount_point=real in self._disk.mounts):
            return None
        if not self._drives.is_in_place(self._root.id, path, real):
            self._scan.left_alone.add(path)
            return None
        self._anchors.pin(path, real)
        if is_root:
            scan.write(roots.set_online, self._root.id)
        return Place(path, real)

    def _walk(self, anchor: Place) -> None:
        """Every folder down to the next anchors."""
        origin = Origin(self._root.id, self._rules, partial(self._anchors.is_alive, anchor.path))
        has_lasting_inodes, waiting = self._disk.has_lasting_inodes(anchor.real), [anchor]
        begun: deque[tuple[Place, Listing]] = deque()
        while (waiting or begun) and anchor.path not in self._anchors.offline:
            while waiting and len(begun) < (OVERLAP if self._disk.latency.is_high() else 1):
                place = waiting.pop()
                begun.append((place, self._listing(place.path, has_lasting_inodes)))
            place, listing = begun.popleft()
            try:
                subfolders = self._scan.compare(listing, origin)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self._scan.leave_unread(place.path, error, origin)
                continue
            for name, is_link in sorted(subfolders, reverse=True):
                if below := self._descend(place, name, is_link):
                    waiting.append(below)

    def _listing(self, folder: bytes, has_lasting_inodes: bool) -> Listing:
        if (names := self._scope.names_in(folder) if self._scope else None) is None:
            pages = self._disk.pages(folder, self._rules, self._known_links)
        else:
            pages = self._disk.pages_of(folder, names, self._rules, self._known_links)
        pages = read_ahead(pages) if self._disk.latency.is_high() else pages
        return Listing(folder, pages, names, has_lasting_inodes=has_lasting_inodes)

    def _descend(self, place: Place, name: bytes, is_link: bool) -> Place | None:
        below = Place(place.path + name + SEPARATOR, place.real + name + SEPARATOR)
        if below.path in self._scan.roots:  # A root of its own.
            return None
        if reason := self._rules.against_folder(place.path, name):
            self._leave_out(below.path, reason)
        elif below.path != below.real and self._aliases.is_a_start(below.real):
            self._leave_out(below.path, LINKED_TWICE)
        elif is_link or below.real in self._disk.mounts or below.path in self._anchors.unmet:
            heapq.heappush(self._anchors_ahead, (below, is_link))
        else:
            return below
        return None

    def _leave_out(self, folder: bytes, reason: str) -> None:
        self._scan.skipped_folders.add_folder(folder, reason)
        self._anchors.leave_out(folder)

    # What the walk did not reach

    def _is_out_of_sight(self, path: bytes) -> bool:
        for folder in upwards(path):
            if folder in self._scan.left_alone or folder in self._anchors.offline:
                return True
            if folder in self._scan.roots:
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
        scan, scope, top = self._scan, self._scope, self._root.path
        tops = [top] if scope is None or scope.covers(top) else scope.tops
        not_seen = chain.from_iterable(scan.folders_not_seen(self._root.id, top) for top in tops)
        scan.now_at(top)
        for count, (folder_id, path) in enumerate(not_seen):
            if not count:
                self._anchors.check_all()  # One may have gone while it was being walked.
            if not self._is_out_of_sight(path):
                self._send(messages.FolderGone(folder_id))
