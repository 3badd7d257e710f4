"""Where a walk starts. An anchor is what a folder hangs from: its root, a mount point or a link."""

import functools
import os
import threading
from bisect import bisect_left
from collections.abc import Iterator

from indexer.disk.paths import folder_key, native, span, upwards
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.drives import Drives
from indexer.indexing.scanner.rules import Rules
from indexer.indexing.scanner.scan import Scan
from indexer.sources.source import Identity
from indexer.store import files, roots
from indexer.store.drives import HERE

_GLANCE_SECONDS = 2


class Anchors:
    """Those of one root. They tell offline from deleted."""

    def __init__(self, scan: Scan, drives: Drives, root: roots.StoredRoot) -> None:
        self._scan, self._db, self._order, self._disk = scan, scan.db, scan.order, scan.sources.disk
        self._drives, self._root = drives, root
        self._pinned: dict[bytes, tuple[bytes, Identity]] = {}  # Each one's real path, and its drive.
        self._photo_rules = scan.root_rules[root.path].without_excludes()  # An excluded photo is a sign too.
        self._signs_of_life: dict[bytes, bytes | None] = {}  # For each that was entered.
        self.unmet = roots.mounts_below(scan.db, root.path)  # Whether each recorded one is a link.
        self.offline: set[bytes] = set()

    def enter(self, anchor: bytes, *, is_link: bool, is_mount_point: bool) -> bool:
        """Whether it is online."""
        was_link = self.unmet.pop(anchor, None)
        if was_link is not None and not (is_link or is_mount_point):
            # What shows under an unmounted drive is another folder, unless the photos were moved there.
            known = [] if was_link or self._order.prune else self._known(anchor)
            if known and not any(map(_exists, known)):
                self.go_offline(anchor)
                return False
            self._scan.write(roots.drop_mount, anchor)
        self._signs_of_life[anchor] = None
        if not self.is_alive(anchor):
            return False
        if (is_link or is_mount_point) and was_link != is_link:
            self._scan.write(roots.record_mount, anchor, is_link)
        return True

    def pin(self, anchor: bytes, real: bytes) -> None:
        """From now on, it is offline if another drive takes its place."""
        self._pinned[anchor] = real, self._disk.identity(real)

    def is_alive(self, anchor: bytes) -> bool:
        """Asked again before anything is called gone, because a drive can go at any moment."""
        if anchor in self.offline:
            return False
        real, identity = self._pinned.get(anchor, (anchor, Identity()))
        if any(identity) and identity.differs_from(self._disk.identity(real)):
            self.go_offline(anchor)
            return False
        if (sign := self._signs_of_life[anchor]) and os.path.lexists(sign):
            return True
        known = self._known(anchor)
        sign = next(filter(_exists, known), None)
        if not sign and anchor in self._pinned and self._drives.own(self._root.id, anchor):
            sign = self._drives.file_left(HERE, self._root.id, anchor)  # Other photos may be another drive's.
        elif not sign:
            sign = self._disk.sign_of_life(anchor, self._photo_rules)
        self._signs_of_life[anchor] = sign
        if sign or ((self._order.prune or not known) and os.path.isdir(native(anchor))):
            return True
        self.go_offline(anchor)
        return False

    def check_all(self) -> None:
        for anchor in self._signs_of_life:
            self.is_alive(anchor)

    def go_offline(self, anchor: bytes) -> None:
        self.offline.add(anchor)
        if anchor == self._root.path or self._known(anchor):
            self._scan.send(messages.Offline(self._root.id, anchor))
        else:
            self._scan.write(roots.drop_mount, anchor)

    def leave_out(self, path: bytes) -> None:
        if self.unmet.pop(path, None) is not None:
            self._scan.write(roots.drop_mount, path)

    def _known(self, anchor: bytes) -> list[bytes]:
        return files.some_below(self._db, self._root.id, anchor)


class Aliases:
    """Gives each folder one name, however many lead to it: a root's, or else the first link's."""

    def __init__(self, scan: Scan) -> None:
        self._db, self._root_ids, self._roots = scan.db, scan.order.root_ids, scan.roots
        self._root_rules = scan.root_rules
        self._followed: dict[bytes, Rules] = {}

    def is_a_start(self, real: bytes) -> bool:
        return real in self._root_rules or real in self._followed

    def is_below_a_root(self, real: bytes) -> bool:
        return _is_reached(real, self._root_rules)

    def follow(self, target: bytes, rules: Rules) -> bool:
        """False if that folder is scanned under another name."""
        if any(
            _is_reached(target, starts) for starts in (self._root_rules, self._followed, self._their_links)
        ):
            return False
        self._followed[target] = rules
        return True

    def news_of_other_roots(self) -> Iterator[messages.Offline | messages.Alias]:
        """New files may be those of a root that was moved, or that reaches them through a link."""
        scanned = {path: rules for path, rules in self._root_rules.items() if self._is_scanned(path)}
        tops = sorted(scanned)
        for path, real in self._other_anchors.items():
            root = self._roots[self._root_of(path)]
            if real is None:
                if path == root.path and not root.offline:
                    yield messages.Offline(root.id, path)
            elif real != path:
                first, end = (bisect_left(tops, bound) for bound in span(real))
                inside = [top[len(real) :] for top in tops[first:end]]
                for below in [b""] if _is_reached(real, scanned) else inside:
                    yield messages.Alias(root.id, path + below, real + below)

    def _root_of(self, path: bytes) -> bytes:
        return next(folder for folder in upwards(path) if folder in self._roots)

    def _is_scanned(self, path: bytes) -> bool:
        return self._roots[self._root_of(path)].id in self._root_ids

    @functools.cached_property
    def _their_links(self) -> dict[bytes, Rules]:
        anchors = self._other_anchors.items()
        return {
            real: self._root_rules[self._root_of(path)] for path, real in anchors if real and real != path
        }

    @functools.cached_property
    def _other_anchors(self) -> dict[bytes, bytes | None]:
        """Where the roots that this scan leaves out, and their links, lead. None if to nothing."""
        others = [path for path in self._roots if os.path.isabs(path) and not self._is_scanned(path)]
        for top in list(others):
            mounts = roots.mounts_below(self._db, top).items()
            others += [path for path, is_link in mounts if is_link and self._root_of(path) == top]
        found: dict[bytes, bytes | None] = {}

        def look() -> None:
            for path in others:
                try:
                    os.stat(path)
                    found[path] = folder_key(path)
                except FileNotFoundError:
                    found[path] = None
                except OSError:
                    continue

        thread = threading.Thread(target=look, daemon=True)  # Their dead mounts must not hold this scan up.
        thread.start()
        thread.join(_GLANCE_SECONDS)
        return found.copy()


def _is_reached(folder: bytes, starts: dict[bytes, Rules]) -> bool:
    return any(start in starts and starts[start].reach(start, folder) for start in upwards(folder))


def _exists(path: bytes) -> bool:
    return os.path.lexists(native(path))
