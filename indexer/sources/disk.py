"""Folders on a disk. Listing takes bounded memory and opens no file, so a FIFO cannot block it."""

import contextlib
import errno
import functools
import itertools
import operator
import os
import stat
import sys
from collections.abc import Callable, Container, Iterator
from typing import BinaryIO, cast

from indexer.disk.paths import SEPARATOR, Stamp, folder_key, is_in_cloud, is_url, native, stamp_of, upwards
from indexer.sources import NotAFileError, container
from indexer.sources.latency import Latency
from indexer.sources.source import (
    DANGLING,
    IN_CLOUD,
    NOT_A_PHOTO,
    PAGE_NAMES,
    SPECIAL,
    Identity,
    Page,
    Rules,
    Source,
    require_same,
)
from indexer.workers import platform, volumes

Entry = os.DirEntry[bytes]

_NOT_THERE = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR)
_LINK_TAGS = (0xA0000003, 0xA000000C)
_STUB = b".icloud"  # Before macOS 14, iCloud left `.a.jpg.icloud` in place of `a.jpg`.
# These number their files anew at each mount, which is no cause to read a drive again.
_PASSING_INODES = ("vfat", "exfat", "msdos", "fuse", "macfuse")
_fields_of: Callable[[os.stat_result], tuple[int, int, int, int]] = stamp_of
if sys.platform != "win32":
    _fields_of = operator.attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


class Disk(Source):
    """Its pages name the subfolders, and do not go into them: each may be a mount point or a link."""

    def __init__(self) -> None:
        self.latency = Latency()

    def pages(self, folder: bytes, rules: Rules, links: Container[bytes] = ()) -> Iterator[Page]:
        """At least one. `links` to folders are not looked behind, where a dead mount may wait."""
        with self.latency.map(_entries, [folder])[0] as entries:
            while True:
                some = list(itertools.islice(entries, PAGE_NAMES))
                yield self._page(folder, some, rules, links)
                if len(some) < PAGE_NAMES:
                    return

    def pages_of(
        self, folder: bytes, names: list[bytes], rules: Rules, links: Container[bytes] = ()
    ) -> Iterator[Page]:
        """As `pages`, were these the folder's only names."""
        entries = []
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                entries.append(cast(Entry, _Named(folder, name)))
        yield self._page(folder, entries, rules, links)

    def _page(self, folder: bytes, entries: list[Entry], rules: Rules, links: Container[bytes]) -> Page:
        page, has_a_cloud = Page(folder), not platform.LINUX
        candidates, files = _sift(entries, rules, links, page), page.files
        for entry, status in zip(candidates, self.latency.map(_status, candidates), strict=True):
            if (
                isinstance(status, OSError)
                or not stat.S_ISREG(status.st_mode)
                or (_is_link(entry) and rules.against_file(folder, entry.name))
            ):
                _place_unusual(entry, status, rules.against_file(folder, entry.name), page)
            elif has_a_cloud and is_in_cloud(status):
                _leave_in_cloud(entry.name, page)
            else:
                files[entry.name] = _fields_of(status)
        if rules.archives:
            page.set_archives_aside()
        return page

    def names_in(self, folder: bytes) -> Iterator[bytes]:
        with _entries(folder) as entries:
            yield from (entry.name for entry in entries)

    def stamps(self, paths: list[bytes]) -> list[Stamp | OSError]:
        return self.latency.map(_stamp, paths)

    def open(self, path: bytes, size: int, mtime_ns: int) -> BinaryIO:
        file = open_regular(path)
        require_same(size, mtime_ns, stamp_of(os.fstat(file.fileno())))
        return file

    def holds_something(self, folder: bytes) -> bool:
        return any(self.names_in(folder))

    def sign_of_life(self, start: bytes, rules: Rules) -> bytes | None:
        seen, waiting = set(), [start]
        while waiting:
            folder = waiting.pop()
            try:
                real = folder_key(folder)
                if real in seen or (folder != start and start.startswith(real)):
                    continue
                seen.add(real)
                with _entries(folder) as entries:
                    for entry in entries:
                        if not (os.path.isdir(entry) if _is_link(entry) else entry.is_dir()):
                            if not rules.against_file(folder, entry.name):
                                return folder + entry.name
                        elif not rules.against_folder(folder, entry.name):
                            waiting.append(folder + entry.name + SEPARATOR)
            except PermissionError:
                return folder
            except OSError:
                continue
        return None

    def identity(self, folder: bytes) -> Identity:
        point = self.mount_point(folder)
        serial, top = volumes.serial(folder, point), self.mounts.get(point, ("", "", b"/"))[2]
        return Identity(serial, top) if serial or top != b"/" else Identity()

    def has_lasting_inodes(self, folder: bytes) -> bool:
        kind, *_ = self.mounts.get(self.mount_point(folder), ("",))
        return not kind.startswith(_PASSING_INODES)

    def mount_point(self, folder: bytes) -> bytes:
        """The folder itself, where the system names none."""
        return next((outer for outer in upwards(folder) if outer in self.mounts), folder)

    @functools.cached_property
    def mounts(self) -> dict[bytes, tuple[str, str, bytes]]:
        return {os.path.join(point, b""): about for point, about in platform.mounts().items()}


def open_regular(path: str | bytes) -> BinaryIO:
    if is_in_cloud(_regular(path := native(path))):
        raise OSError(errno.ENOENT, "it is only in the cloud")
    return open(path, "rb")


def stamp_on_disk(path: bytes) -> Stamp | None:
    """Of the file, or of the archive that holds it."""
    stamp = _stamp(container(path))
    return None if isinstance(stamp, OSError) else stamp


def may_be_there(path: bytes) -> bool:
    """At a glance, which asks no store."""
    return is_url(path) or bool(stamp_on_disk(path))


def _regular(path: str | bytes) -> os.stat_result:
    status = os.stat(path)
    if not stat.S_ISREG(mode := status.st_mode):  # Opening a FIFO would wait for a writer.
        raise NotAFileError(
            errno.ENOENT, "it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file"
        )
    return status


def _stamp(path: bytes) -> Stamp | OSError:
    try:
        return stamp_of(_regular(native(path)))
    except OSError as error:
        return error


def _entries(folder: bytes) -> "os._ScandirIterator[bytes]":
    return os.scandir(os.fsencode(native(folder)))


def _is_link(entry: Entry) -> bool:
    if sys.platform == "win32":  # A junction leads elsewhere too.
        return entry.stat(follow_symlinks=False).st_reparse_tag in _LINK_TAGS
    return entry.is_symlink()


class _Named:
    """What a listing would say of one name. Raises OSError."""

    def __init__(self, folder: bytes, name: bytes) -> None:
        self.name, self.path = name, native(folder + name)
        self._mode = os.lstat(self.path).st_mode

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def is_symlink(self) -> bool:
        return stat.S_ISLNK(self._mode)

    def is_dir(self) -> bool:
        return stat.S_ISDIR(self._mode)


def _leave_in_cloud(name: bytes, page: Page) -> None:
    page.skipped.append((name, IN_CLOUD))
    page.unexamined[name] = None


def _sift(entries: list[Entry], rules: Rules, links: Container[bytes], page: Page) -> list[Entry]:
    """Files in the page what the listing alone can settle, and returns what needs a `stat`."""
    folder, candidates = page.folder, []
    for entry in entries:
        try:
            if _is_link(entry):
                if folder + entry.name + SEPARATOR in links:
                    page.folders.append((entry.name, True))
                else:
                    candidates.append(entry)
            elif entry.is_dir():
                page.folders.append((entry.name, False))
            elif reason := rules.against_file(folder, entry.name):
                name = entry.name[1 : -len(_STUB)] if entry.name.endswith(_STUB) else b""
                if name and entry.name[:1] == b"." and not rules.against_file(folder, name):
                    _leave_in_cloud(name, page)
                else:
                    page.skipped.append((entry.name, reason))
            else:
                candidates.append(entry)
        except OSError as error:  # Some file systems need a `stat` even to tell a file from a folder.
            page.unexamined[entry.name] = error
    return candidates


def _status(entry: Entry) -> os.stat_result | OSError:
    try:
        # On Windows the listing has it all, and `stat` would open the file.
        return entry.stat() if sys.platform == "win32" else os.stat(entry.path)
    except OSError as error:
        return error


def _place_unusual(entry: Entry, status: os.stat_result | OSError, reason: str | None, page: Page) -> None:
    name = entry.name
    if not isinstance(status, OSError):
        if stat.S_ISDIR(status.st_mode):
            page.folders.append((name, _is_link(entry)))
        else:
            page.skipped.append((name, reason or SPECIAL))
    elif reason and (reason != NOT_A_PHOTO or b"." in name):  # With no extension, it may mean a folder.
        page.skipped.append((name, reason))
    elif status.errno not in _NOT_THERE:
        page.unexamined[name] = status
    elif _is_link(entry):
        page.skipped.append((name, DANGLING))
