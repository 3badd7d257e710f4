"""The roots that need no walk: an archive, a prefix in a store, and the files that lists have named."""

import errno
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

from indexer.disk.paths import LIST_ROOT, SEPARATOR, shown, split, upwards
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.drives import Drives
from indexer.indexing.scanner.scan import Origin, Scan
from indexer.indexing.scanner.scope import Scope
from indexer.sources import UNREACHABLE, NoBucketError, is_archive
from indexer.sources.source import GONE, MISSING, Listing, Page
from indexer.store import drives as stored_drives
from indexer.store import files, lists, roots
from indexer.store.roots import StoredRoot

if TYPE_CHECKING:
    from indexer.sources.stores import Store


def scan_whole(scan: Scan, drives: Drives, root: StoredRoot) -> None:
    """Nothing is removed unless the whole root was listed: one that cannot be reached is offline."""
    try:
        _require_answer(scan, root.path)
        if (store := scan.sources.store_at(root.path)) and not is_archive(root.path):
            _scan_prefix(scan, drives, root, store)
        else:
            _scan_archive(scan, drives, root)
    except OSError as error:
        if isinstance(error, PermissionError) and not scan.sources.at(root.path).is_remote:
            scan.send(messages.UnreadableFolder(root.path, str(error.strerror)))
        elif scan.order.prune and (error.errno in GONE or isinstance(error, NoBucketError)):
            scan.send(messages.Pruned(root.id, root.path))
        else:
            _go_offline(scan, root.id, root.path, error)


def _require_answer(scan: Scan, anchor: bytes) -> None:
    scan.now_at(anchor)
    if anchor in scan.order.unresponsive:
        raise OSError(UNREACHABLE, "it does not answer")


def _go_offline(scan: Scan, root_id: int, folder: bytes, error: OSError) -> None:
    if scan.sources.at(folder).is_remote:
        scan.send(messages.Unreachable(root_id, folder, str(error.strerror)))
    else:
        scan.send(messages.Offline(root_id, folder))


def _scan_archive(scan: Scan, drives: Drives, root: StoredRoot) -> None:
    source, path = scan.sources.at(root.path), root.path[:-1]
    stamp = source.stamp(path)
    if not drives.is_the_same(
        root.path, source.identity(split(path)[0]), lambda: drives.own(root.id, root.path)
    ):
        return
    scan.write(roots.set_online, root.id)
    try:
        scan.compare_archive(path, stamp, root.id, scan.root_rules[root.path])
    except OSError as error:
        if source.is_remote and error.errno not in GONE:
            raise
        source.stamp(path)  # Raises if it is gone, and not merely being written.
        scan.send(messages.UnreadableFolder(root.path, str(error.strerror)))


def _scan_prefix(scan: Scan, drives: Drives, root: StoredRoot, store: "Store") -> None:
    top, rules = root.path, scan.root_rules[root.path]

    def has_a_file_left(drive_id: int) -> bool:
        return any(stored_drives.folders_on(scan.db, drive_id, root.id, top)) and any(
            stored_drives.has_path(scan.db, drive_id, *split(url)) for url, _ in store.objects(top)
        )

    def is_online() -> bool:
        """Another endpoint can have a bucket of the same name."""
        if has_a_file_left(stored_drives.HERE):
            return True
        if store.sign_of_life(top, rules.without_excludes()):
            return drives.is_the_same(
                top, store.identity(top), lambda: drives.own(root.id, top), has_a_file_left
            )
        if scan.order.prune:
            return True
        if files.some_below(scan.db, root.id, top):
            raise FileNotFoundError(errno.ENOENT, "it has no picture left in it")
        # A bucket may be empty. A prefix is only there by its objects.
        if top.count(SEPARATOR) > 3 and not store.holds_something(top):
            raise FileNotFoundError(
                errno.ENOENT, "no object lies below it; single pictures go in a list for --files-from"
            )
        return True

    def pages() -> Iterator[Page]:
        return (page for page in store.pages(top, rules) if scan.root_around(page.folder) == root)

    if is_online():
        scan.write(roots.set_online, root.id)
        scan.compare(Listing(top, pages(), is_recursive=True), Origin(root.id, rules, is_online))
        for count, (folder_id, path) in enumerate(scan.folders_not_seen(root.id, top)):
            if not (count or is_online()):
                return
            if scan.left_alone.isdisjoint(upwards(path)):
                scan.send(messages.FolderGone(folder_id))


def scan_listed(scan: Scan, drives: Drives, scope: Scope | None) -> None:
    """A listed file counts for the root that it lies in, if there is one."""
    no_root = scan.roots[LIST_ROOT]
    for folder in lists.folders(scan.db):
        root = scan.root_around(folder) or no_root
        is_asked = not scan.order.root_ids.isdisjoint((root.id, no_root.id))
        if is_asked and (not scope or scope.touches(folder) or scope.touches(LIST_ROOT)):
            try:
                _scan_listed_in(scan, drives, root, folder)
            except OSError as error:
                _go_offline(scan, root.id, folder, error)


def _scan_listed_in(scan: Scan, drives: Drives, root: StoredRoot, folder: bytes) -> None:
    """A missing file is deleted if its folder still holds something, and otherwise offline."""
    source, disk = scan.sources.at(folder), scan.sources.disk
    _require_answer(scan, disk.mount_point(folder))
    folder_id, _ = files.folder_at(scan.db, folder)
    own = [folder_id] * bool(folder_id)
    if root.path == LIST_ROOT and not drives.is_the_same(folder, source.identity(folder), lambda: own):
        return
    for names in lists.names_in(scan.db, folder):
        page = source.page_of(folder, names)
        if page.skipped and folder_id and not (scan.order.prune or source.holds_something(folder)):
            raise FileNotFoundError(errno.ENOENT, "it has nothing left in it")
        listing = Listing(folder, [page], names, has_lasting_inodes=disk.has_lasting_inodes(folder))
        scan.compare(listing, Origin(root.id, None))
        missing = next((name for name, reason in page.skipped if reason == MISSING), None)
        if missing and scan.order.has_new_list:
            scan.send(messages.Remark(f"Skipped {shown(folder + missing)}: it is listed, and not there."))
    if source is disk:
        scan.sidecars.report_beside(folder, chain.from_iterable(lists.names_in(scan.db, folder)))
