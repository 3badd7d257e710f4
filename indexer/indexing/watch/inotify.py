"""Hints on Linux, which watches one folder at a time.

Only folders that a scan enters get a watch: a Synology keeps a folder of thumbnails for every photo.
"""

import contextlib
import errno
import os
import time
from collections.abc import Callable

from inotify_simple import INotify, flags

from indexer.disk.paths import SEPARATOR
from indexer.indexing.watch.areas import GATHER_SECONDS, Area, Changed, Missed, Unwatched, Working

_CAME, _WENT = flags.CREATE | flags.MOVED_TO, flags.DELETE | flags.MOVED_FROM
_ITSELF_WENT = flags.DELETE_SELF | flags.MOVE_SELF | flags.UNMOUNT
_MASK = _CAME | _WENT | _ITSELF_WENT | flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB | flags.ONLYDIR
_NO_WATCHES = "the system has no watch left for its folders (raise the sysctl fs.inotify.max_user_watches)"
_NO_INSTANCE = "the system allows no further watcher (raise the sysctl fs.inotify.max_user_instances)"


class Inotify:
    def __init__(self, send: Callable[[object], None]) -> None:
        self._send = send
        self._folders: dict[int, dict[bytes, Area]] = {}  # A folder can have several names.
        self._watches: dict[bytes, int] = {}
        self._last_sign = 0.0
        try:
            self._inotify = INotify()
        except OSError:
            self._inotify = None

    def watch(self, area: Area) -> None:
        if self._inotify is None:
            self._send(Unwatched(area.anchor, _NO_INSTANCE))
        else:
            self._add(area.anchor, area)

    def _add(self, top: bytes, area: Area) -> None:
        """A folder is watched before it is listed, so that nothing falls between."""
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            if time.monotonic() - self._last_sign > 1:
                self._last_sign = time.monotonic()
                self._send(Working())
            try:
                watch = self._inotify.add_watch(folder, _MASK)
                if self._watches.get(folder, watch) != watch:
                    self._forget(folder)
                self._watches[folder] = watch
                self._folders.setdefault(watch, {})[folder] = area
                with os.scandir(folder) as entries:
                    names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
                waiting += [folder + name + SEPARATOR for name in names if area.has_folder(folder, name)]
            except OSError as error:  # One that is gone or closed is its parent's to report.
                if error.errno in (errno.ENOSPC, errno.ENOMEM):
                    self._drop(area.anchor, area)  # Other programs need watches too.
                    self._send(Unwatched(area.anchor, _NO_WATCHES))
                    return

    def _drop(self, top: bytes, area: Area) -> None:
        for folder in [folder for folder in self._watches if folder.startswith(top)]:
            if self._folders[self._watches[folder]][folder] is area:
                self._forget(folder)

    def _forget(self, folder: bytes) -> None:
        if (watch := self._watches.pop(folder, None)) is not None:
            del self._folders[watch][folder]
            if not self._folders[watch]:
                del self._folders[watch]
                with contextlib.suppress(OSError):  # It went with its folder.
                    self._inotify.rm_watch(watch)

    def wait(self, seconds: float) -> None:
        if self._inotify is None:
            time.sleep(seconds)
            return
        changed = set()
        for event in self._inotify.read(max(1, int(1000 * seconds)), 1000 * GATHER_SECONDS):
            if event.mask & flags.Q_OVERFLOW:
                self._send(Missed())
            name = os.fsencode(event.name)
            for folder, area in list(self._folders.get(event.wd, {}).items()):
                if folder == area.anchor and event.mask & _ITSELF_WENT:
                    self._send(Missed())
                elif name and self._is_news(folder, name, event.mask, area):
                    changed.add(folder + name)
        if changed:
            self._send(Changed(changed))

    def _is_news(self, folder: bytes, name: bytes, mask: int, area: Area) -> bool:
        if not mask & flags.ISDIR:
            return area.cares_for(folder, name)
        below = folder + name + SEPARATOR
        if not area.has_folder(folder, name):
            return False
        if mask & flags.DELETE:
            self._forget(below)  # It was empty.
        elif mask & flags.MOVED_FROM:
            self._drop(below, area)
        elif mask & _CAME or below not in self._watches:  # Its permissions may have been mended.
            self._add(below, area)
        else:
            return False  # Every copying tool sets a folder's dates.
        return True
