"""Reading folders in bounded memory. No file is opened, so a FIFO cannot block it."""

import contextlib
import errno
import functools
import itertools
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Container, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from indexer.disk.paths import SEPARATOR, folder_key, is_in_cloud, native
from indexer.indexing.scanner.rules import DANGLING, IN_CLOUD, NOT_A_PHOTO, SPECIAL, Rules
from indexer.store.files import MOST_NAMES
from indexer.workers import platform

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Entry = os.DirEntry[bytes]
Item = TypeVar("Item")
Result = TypeVar("Result")

OVERLAP = 32
_SLOW_CALL_SECONDS = 0.001
_TIMED_TOGETHER = 16
_PATIENCE_SECONDS = 0.03  # Of waiting, beyond the time spent working.
_TRUSTED_SECONDS = 1
_NOT_THERE = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR)
_LINK_TAGS = (0xA0000003, 0xA000000C)
_STUB = b".icloud"  # Before macOS 14, iCloud left `.a.jpg.icloud` in place of `a.jpg`.


class Latency:
    """On a network share each look at a name is a round trip, so there they overlap.

    On a local disk threads would cost more than the work itself, so the storage is timed.
    """

    def __init__(self) -> None:
        self._high_until = self._last_wait = self._waited = 0.0
        self._thread = threading.get_ident()  # Others wait for the interpreter too, so they time nothing.

    def is_high(self) -> bool:
        return time.monotonic() < self._high_until

    def map(self, call: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: list[Result] = []
        while len(results) < len(items):
            if self.is_high() or threading.get_ident() != self._thread:
                return results + _overlapped(call, items[len(results) :])
            some = items[len(results) : len(results) + _TIMED_TOGETHER]
            start, times_blocked = time.monotonic(), platform.times_blocked()
            results += map(call, some)
            now = time.monotonic()
            if now - start > len(some) * _SLOW_CALL_SECONDS and platform.times_blocked() > times_blocked:
                self._waited = max(0.0, self._waited - (start - self._last_wait)) + now - start
                self._last_wait = now
                if self._waited > _PATIENCE_SECONDS:
                    self._high_until = now + _TRUSTED_SECONDS
        return results


def _overlapped(call: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) <= 1:
        return list(map(call, items))
    size = -(-len(items) // OVERLAP)
    shares = [map(call, items[start : start + size]) for start in range(0, len(items), size)]
    done: Iterator[list[Result]] = _threads("names").map(list, shares)
    return list(itertools.chain.from_iterable(done))


def read_ahead(results: Iterator[Result]) -> Iterator[Result]:
    """The same results, the first of which a thread starts on now."""
    first = _threads("folders").submit(results.__next__)
    return itertools.chain((future.result() for future in [first]), results)


@functools.cache
def _threads(purpose: str) -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(OVERLAP, purpose)


class Page(NamedTuple):
    """Some of a folder's entries."""

    photos: dict[bytes, os.stat_result]
    folders: list[tuple[bytes, bool]]  # Name, and whether it is a link.
    skipped: list[tuple[bytes, str]]  # Name and reason.
    dangling: list[bytes]
    unexamined: dict[bytes, OSError | None]  # They are there, and no more is known. None: in the cloud.


def list_folder(
    folder: bytes, rules: Rules, latency: Latency, folder_links: Container[bytes] = ()
) -> Iterator[Page]:
    """At least one page, or OSError. `folder_links` are not looked behind, where a dead mount may wait."""
    with latency.map(_entries, [folder])[0] as entries:
        while True:
            some = list(itertools.islice(entries, MOST_NAMES))
            yield _page(folder, some, rules, latency, folder_links)
            if len(some) < MOST_NAMES:
                return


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


def list_names(
    folder: bytes, names: list[bytes], rules: Rules, latency: Latency, folder_links: Container[bytes] = ()
) -> Iterator[Page]:
    """As `list_folder`, were these its only names."""
    entries = []
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            entries.append(cast(Entry, _Named(folder, name)))
    yield _page(folder, entries, rules, latency, folder_links)


def _page(
    folder: bytes, entries: list[Entry], rules: Rules, latency: Latency, folder_links: Container[bytes]
) -> Page:
    page = Page({}, [], [], [], {})
    candidates = _sift(folder, entries, rules, folder_links, page)
    for entry, status in zip(candidates, latency.map(_status, candidates), strict=True):
        if isinstance(status, OSError) or _is_link(entry) or not stat.S_ISREG(status.st_mode):
            _place_unusual(entry, status, rules.against_file(folder, entry.name), page)
        else:
            page.photos[entry.name] = status
    if not platform.LINUX:
        for name in [name for name, status in page.photos.items() if is_in_cloud(status)]:
            del page.photos[name]
            _leave_in_cloud(name, page)
    return page


def _leave_in_cloud(name: bytes, page: Page) -> None:
    page.skipped.append((name, IN_CLOUD))
    page.unexamined[name] = None


def _sift(
    folder: bytes, entries: list[Entry], rules: Rules, folder_links: Container[bytes], page: Page
) -> list[Entry]:
    """Files in the page what the listing alone can settle, and returns what needs a `stat`."""
    candidates = []
    for entry in entries:
        try:
            if _is_link(entry):
                if folder + entry.name + SEPARATOR in folder_links:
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
        elif reason or not stat.S_ISREG(status.st_mode):
            page.skipped.append((name, reason or SPECIAL))
        else:
            page.photos[name] = status
    elif reason and (reason != NOT_A_PHOTO or b"." in name):  # With no extension, it may mean a folder.
        page.skipped.append((name, reason))
    elif status.errno not in _NOT_THERE:
        page.unexamined[name] = status
    elif _is_link(entry):
        page.skipped.append((name, DANGLING))
        page.dangling.append(name)


def sign_of_life(start: bytes, rules: Rules) -> bytes | None:
    """A photo below `start`, or a folder that may hide one. None if there is only litter."""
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
