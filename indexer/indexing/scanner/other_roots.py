"""The roots that are no folder on a disk: an archive, a prefix in a store, and the files that lists named."""

import errno
import functools
import os
import stat
from collections import defaultdict
from itertools import chain
from typing import TYPE_CHECKING

from indexer.disk.paths import LIST_ROOT, SEPARATOR, Stamp, is_url, native, shown, split, stamp_of, upwards
from indexer.facts.pairing import may_be_sidecar
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.archives import Members
from indexer.indexing.scanner.rules import EXCLUDED, MISSING, NOT_A_PHOTO, SPECIAL
from indexer.indexing.scanner.sidecars import FolderSidecars, ScatteredSidecars
from indexer.sources import UNREACHABLE, Member, NoBucketError, is_archive
from indexer.store import drives, files, members
from indexer.store.roots import StoredRoot

if TYPE_CHECKING:
    from indexer.indexing.scanner.scanner import Scanner

_GONE = (errno.ENOENT, errno.ENOTDIR)


def scan(scanner: "Scanner", root: StoredRoot) -> None:
    """Nothing is removed unless the whole root was listed: one that cannot be reached is offline."""
    scanner.still_at(root.path)
    try:
        if root.path in scanner.order.unresponsive:
            raise OSError(UNREACHABLE, "it does not answer")
        left_alone = _scan_archive(scanner, root) if is_archive(root.path) else _scan_prefix(scanner, root)
    except OSError as error:
        is_gone = error.errno in _GONE or isinstance(error, NoBucketError)
        if not is_url(root.path) and error.errno in (errno.EACCES, errno.EPERM):
            scanner.send(messages.UnreadableFolder(root.path, str(error.strerror)))
        elif is_gone and scanner.order.prune:
            scanner.send(messages.Alias(root.id, root.path))
        else:
            scanner.send(messages.Offline(root.id, root.path, str(error.strerror) * is_url(root.path)))
        return
    for folder_id, path in scanner.comparison.folders_not_seen(root, None):
        if left_alone.isdisjoint(upwards(path)):
            scanner.send(messages.FolderGone(folder_id))


def _scan_archive(scanner: "Scanner", root: StoredRoot) -> set[bytes]:
    """Returns its own path, if it could not be read, or is on another drive."""
    path, rules = root.path[:-1], scanner.aliases.root_rules[root.path]
    stamp = scanner.stamp_of(path)
    if not (is_url(path) or scanner.drives.is_in_place(root.id, root.path, split(path)[0])):
        return {root.path}
    scanner.send(messages.Online(root.id))
    try:
        scanner.archives.scan(root.id, rules, path, stamp, root.path)
    except OSError as error:
        if is_url(path) and error.errno not in _GONE:
            raise
        scanner.stamp_of(path)  # Raises if it is gone, and not merely being written.
        scanner.send(messages.UnreadableFolder(root.path, str(error.strerror)))
        return {root.path}
    return set()


def _scan_prefix(scanner: "Scanner", root: StoredRoot) -> set[bytes]:
    """Returns the archives that could not be read."""
    all_rules, objects = scanner.aliases.root_rules, Members(scanner.comparison, root.id)
    rules, unread, is_alive = all_rules[root.path], set(), False
    is_there = (
        root.path.count(SEPARATOR) == 3
    )  # A bucket may be empty. A prefix is only there by its objects.
    sidecars, is_checked = ScatteredSidecars(scanner, root.path), False

    @functools.lru_cache(64)
    def against(folder: bytes) -> str | None:
        is_ours = next(outer for outer in upwards(folder) if outer in all_rules) == root.path
        return rules.against_way(root.path, folder) if is_ours else ""

    for page in scanner.store.pages(root.path):
        scanner.still_at(root.path)
        found, archives, is_there = [], [], is_there or bool(page)
        for url, stamp in page:
            folder, name = split(url)
            if not name or not url.startswith(root.path):  # Consoles write an empty object for a folder.
                continue
            if (reason := against(folder)) == "" or (is_archive(name) and url + SEPARATOR in all_rules):
                is_alive = True  # It is another root's.
            elif reason := reason or rules.against_file(folder, name):
                scanner.skipped_files.add_file(name, reason)
                is_alive |= is_archive(name) or reason == EXCLUDED
                if reason == NOT_A_PHOTO and may_be_sidecar(name):
                    sidecars.add(url, Member.of_object(stamp).packed())
            elif is_archive(name):
                archives.append((url, stamp))
            else:
                found.append((url, stamp, Member.of_object(stamp).packed()))
        if (found or archives) and not is_checked:
            if not _is_same_store(scanner, root, page):
                return {root.path}
            is_checked = True
        if found or archives:
            scanner.send(messages.Online(root.id))
            is_alive = True
        for start in range(0, len(found), files.MOST_NAMES):
            objects.add(found[start : start + files.MOST_NAMES], compared=3)
        sidecars.add_photos(url for url, _, _ in found)
        for url, stamp in archives:
            try:
                scanner.archives.scan(root.id, rules, url, stamp, root.path)
            except OSError as error:
                next(scanner.store.pages(root.path))  # Raises if it is the store that fails.
                unread.add(url + SEPARATOR)
                scanner.send(messages.UnreadableFolder(url + SEPARATOR, str(error.strerror)))
    if not (is_alive or scanner.order.prune) and files.some_below(scanner.db, root.id, root.path):
        raise FileNotFoundError(errno.ENOENT, "it has no picture left in it")
    if not (is_there or scanner.order.prune):
        raise FileNotFoundError(
            errno.ENOENT, "no object lies below it; single pictures go in a list for --files-from"
        )
    scanner.send(messages.Online(root.id))
    objects.report_lost_files()
    sidecars.finish(root.path)
    return unread


def _is_same_store(scanner: "Scanner", root: StoredRoot, page: list[tuple[bytes, Stamp]]) -> bool:
    """Another endpoint can have a bucket of the same name."""

    def has_a_file_left(drive_id: int) -> bool:
        if not any(drives.folders_on(scanner.db, drive_id, root.id, root.path)):
            return False
        for some in chain([page], scanner.store.pages(root.path)):  # Nearly always, no second listing starts.
            scanner.still_at(root.path)
            if any(drives.has_path(scanner.db, drive_id, *split(url)) for url, _ in some):
                return True
        return False

    return scanner.drives.check(
        root.path, None, has_a_file_left, lambda: scanner.drives.own(root.id, root.path)
    )


def scan_listed(scanner: "Scanner", roots: list[StoredRoot]) -> None:
    """A listed file counts for the root that it lies in, if there is one."""
    ids = {root.path: root.id for root in roots}
    if LIST_ROOT not in ids:
        return
    for folder in members.listed_folders(scanner.db):
        root_id = ids[next((outer for outer in upwards(folder) if outer in ids), LIST_ROOT)]
        is_asked = not scanner.order.root_ids.isdisjoint((root_id, ids[LIST_ROOT]))
        if is_asked and (not scanner.scope or any(map(scanner.scope.touches, (folder, LIST_ROOT)))):
            _scan_listed_in(scanner, root_id, folder, is_in_a_root=root_id != ids[LIST_ROOT])


def _scan_listed_in(scanner: "Scanner", root_id: int, folder: bytes, *, is_in_a_root: bool) -> None:
    """A missing file is deleted if its folder still holds something, and otherwise offline."""
    whole, kinds = scanner.comparison, scanner.file_systems
    anchor = next((point for point in upwards(folder) if point in kinds), folder)
    folder_id, found_files = members.folder_state(whole.db, folder)[0], Members(whole, root_id)
    scanner.still_at(anchor)
    try:
        if anchor in scanner.order.unresponsive:
            raise OSError(UNREACHABLE, "it does not answer")
        if not (is_in_a_root or is_url(folder)):
            identity, own = scanner.drives.identity(folder), [folder_id] * bool(folder_id)
            if not scanner.drives.check(folder, identity, lambda _: True, lambda: own):
                return
        for names in members.listed_names(whole.db, folder):
            found, lost = [], defaultdict[str, list[bytes]](list)
            for name, stamp in zip(names, _stamps(scanner, folder, names), strict=True):
                if isinstance(stamp, Stamp):
                    found.append(
                        (folder + name, stamp, Member.of_object(stamp).packed() if is_url(folder) else None)
                    )
                elif stamp is None or stamp.errno in _GONE:
                    lost[SPECIAL if stamp is None else MISSING].append(name)
                elif stamp.errno == UNREACHABLE:
                    raise stamp
                else:
                    scanner.send(messages.UnreadableFolder(folder, str(stamp.strerror)))
            found_files.add(found, compared=3 if is_url(folder) else scanner.fields_compared(anchor))
            if lost and folder_id and not (scanner.order.prune or _holds_something(scanner, folder)):
                raise FileNotFoundError(errno.ENOENT, "it has nothing left in it")
            for reason, names in lost.items():
                for name in names:
                    scanner.skipped_files.add_file(name, reason)
                if reason == MISSING and scanner.order.has_new_list:
                    scanner.send(
                        messages.Remark(f"Skipped {shown(folder + names[0])}: it is listed, and not there.")
                    )
                rows = files.rows_named(whole.db, folder_id, names, whole.highest_id)
                scanner.send(messages.ListedGone([row[1] for row in rows.values()]))
            scanner.still_at(anchor)
        if not is_url(folder):
            listed = chain.from_iterable(members.listed_names(whole.db, folder))
            FolderSidecars(scanner, folder, []).report_for(listed, anchor)
    except OSError as error:
        scanner.send(messages.Offline(root_id, folder, str(error.strerror) * is_url(folder)))


def _stamps(scanner: "Scanner", folder: bytes, names: list[bytes]) -> list[Stamp | OSError | None]:
    """None for what is no regular file."""

    def on_disk(name: bytes) -> Stamp | OSError | None:
        try:
            status = os.stat(native(folder + name))
        except OSError as error:
            return error
        return stamp_of(status) if stat.S_ISREG(status.st_mode) else None

    if not is_url(folder):
        return scanner.latency.map(on_disk, names)
    stamps: list[Stamp | OSError | None] = []
    started = [scanner.store.start_stamp(folder + name) for name in names]
    try:
        for future in started:
            scanner.still_at(folder)
            try:
                stamps.append(scanner.store.result(future))
            except (FileNotFoundError, PermissionError) as error:
                stamps.append(error)
    finally:
        for future in started:
            future.cancel()
    return stamps


def _holds_something(scanner: "Scanner", folder: bytes) -> bool:
    if is_url(folder):
        return any(scanner.store.pages(folder))
    with os.scandir(folder) as entries:
        return next(entries, None) is not None
