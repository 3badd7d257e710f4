"""Which names a scan leaves out, and why."""

import copy
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from indexer.decode import EXTENSIONS, VIDEO_EXTENSIONS
from indexer.disk.globs import Globs
from indexer.disk.paths import SEPARATOR, split, upwards
from indexer.report.options import RootOptions, not_default
from indexer.sources import is_archive
from indexer.sources.source import IN_CLOUD, NOT_A_PHOTO

if TYPE_CHECKING:
    from indexer.store.roots import StoredRoot

_DEFAULTS = RootOptions()
_NOT_OF_MEMBERS = "archives", "ocr"  # These options do not change what an archive's listing gives.
# What NAS boxes and operating systems leave among photos; most of it holds thumbnails or deleted files.
_LITTER = frozenset(
    name.lower().encode()
    for name in (
        *("@eaDir", "#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", ".@__thumb", ".AppleDouble"),
        *("$RECYCLE.BIN", "RECYCLER", "System Volume Information", "lost+found", "__MACOSX", "node_modules"),
    )
)
# Where apps keep their own renderings of photos, as the end of a folder's path. Only the outermost such
# folder matches, so it can be named as a root. A bundle is never left out whole: it may hold the originals.
_APP_CACHES = (
    # Apple Photos. Shared albums, in `resources/cloudsharing` and `scopes`, exist nowhere else on the disk.
    r"\.photoslibrary/(private|internal|previews|thumbnails)",
    r"\.photoslibrary/(scopes/[^/]+/)?resources/(derivatives|renders|proxies|media|caches|cpl|modelresources)",
    # iPhoto and Aperture
    r"(\.(migrated)?(photo|ap)library|iphoto library)/(previews|thumbnails|modified|data(\.noindex)?)",
    r"(ipod|apple tv) photo cache",
    # Lightroom Classic, whose smart previews are DNGs, and Lightroom
    r"\.lrdata|\.lrlibrary/[^/]+/(previews|proxies)",
    # Capture One's sessions and catalogs
    r"(captureone|\.cocatalog)/cache",
    # Luminar
    r"luminar[^/]* catalog/[^/]*(cache|preview|thumbnail)[^/]*",
    # darktable, digiKam's bin, Picasa, Adobe Bridge
    r"mipmaps-[0-9a-f]{40}\.d|\.dtrash|google/picasa2|adobe/bridge[^/]*/cache",
    # Shotwell, RawTherapee, and the thumbnails of Linux desktops and Android
    r"\.cache/(shotwell|rawtherapee|thumbnails)|\.shotwell/thumbs|\.(sh_)?thumbnails",
)
# A pattern that starts with a dot may be the end of a name. Any other starts where a name does.
_APP_CACHE = re.compile(rf"(?:^|(?<=/)|(?=\.))(?:{'|'.join(_APP_CACHES)})\Z".encode())
_CACHE_DEPTH = 5  # The most names that a pattern spans.
HIDDEN, SYSTEM, CACHE, EXCLUDED, LINKED_TWICE = "hidden", "system", "app-cache", "excluded", "linked twice"
_MOST_LABELS = 200  # For one reason. Files named by number would otherwise each have their own.


class Rules:
    def __init__(
        self, excludes: Sequence[tuple[bytes, tuple[str, ...]]] = (), options: RootOptions = _DEFAULTS
    ) -> None:
        """`excludes` has the globs of each root that they were given for."""
        self.archives, self._options = options.archives, options
        # An archive that was listed with other settings is listed again.
        self.settings = {
            name: value for name, value in not_default(options).items() if name not in _NOT_OF_MEMBERS
        }
        self.settings["excludes"] = [glob for _, globs in excludes for glob in globs]
        self._extensions = EXTENSIONS | VIDEO_EXTENSIONS if options.videos else EXTENSIONS
        self._globs = [Globs(base, globs) for base, globs in excludes]

    @classmethod
    def for_root(cls, root: "StoredRoot") -> "Rules":
        return cls(root.excludes, root.options)

    def against_file(self, folder: bytes, name: bytes) -> str | None:
        if name[0] == 0x2E:  # A dot.
            if name.startswith(b"._"):
                return SYSTEM
            if not self._options.include_hidden:
                return HIDDEN
        if name[name.rfind(b".") :].lower() not in self._extensions and not (
            self.archives and is_archive(name)
        ):
            return NOT_A_PHOTO
        return EXCLUDED if self._globs and self.excludes_file(folder, name) else None

    def against_folder(self, folder: bytes, name: bytes) -> str | None:
        if name.lower() in _LITTER:
            return SYSTEM
        if name.startswith(b".") and not self._options.include_hidden:
            return HIDDEN
        if _app_cache(folder + name):
            return CACHE
        return EXCLUDED if self._globs and self._excludes_folder(folder, name) else None

    def against_way(self, start: bytes, folder: bytes) -> str | None:
        """What keeps a scan from `start` from getting to `folder`."""
        for name in folder[len(start) :].split(SEPARATOR)[:-1]:
            if reason := self.against_folder(start, name):
                return reason
            start += name + SEPARATOR
        return None

    def reach(self, start: bytes, folder: bytes) -> bool:
        return self.against_way(start, folder) is None

    def for_members(self) -> "Rules":
        """An archive in an archive is not opened."""
        rules = copy.copy(self)
        rules.archives = False
        return rules

    def without_excludes(self) -> "Rules":
        rules = copy.copy(self)
        rules._globs = []
        return rules

    def excludes_file(self, folder: bytes, name: bytes) -> bool:
        return any(globs.match(folder, name) for globs in self._globs)

    def excludes_way(self, start: bytes, folder: bytes) -> bool:
        """Whether a glob matches `folder`, or a folder between it and `start`."""
        between = (split(path[:-1]) for path in upwards(folder) if len(path) > len(start))
        return any(self._excludes_folder(*place) for place in between)

    def _excludes_folder(self, folder: bytes, name: bytes) -> bool:
        return any(globs.match(folder, name, ("", "/")) for globs in self._globs)


class Skipped:
    """Counts by reason, and by a label that tells a user what they are."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[bytes]] = defaultdict(Counter)

    def add_file(self, name: bytes, reason: str) -> None:
        if reason in (NOT_A_PHOTO, IN_CLOUD, EXCLUDED):
            name = name[dot:].lower() if (dot := name.rfind(b".")) >= 0 else b"no extension"
        self._add(reason, b"._*" if reason == SYSTEM else name)

    def add_folder(self, folder: bytes, reason: str) -> None:
        """An app's cache is labelled from its bundle on, since `Previews` alone would say little."""
        self._add(reason, _app_cache(folder[:-1]) or os.path.basename(folder[:-1]))

    def add_counts(self, counts: dict[str, dict[str, int]]) -> None:
        """As `commonest_first` gives them."""
        for reason, labels in counts.items():
            for label, count in labels.items():
                self._add(reason, os.fsencode(label), count)

    def _add(self, reason: str, label: bytes, count: int = 1) -> None:
        counts = self._counts[reason]
        counts[label if label in counts or len(counts) < _MOST_LABELS else b""] += count

    def commonest_first(self) -> dict[str, dict[str, int]]:
        return {
            reason: {
                os.fsdecode(label): counts[label] for label in sorted(counts, key=lambda k: (-counts[k], k))
            }
            for reason, counts in sorted(self._counts.items())
        }


def _app_cache(path: bytes) -> bytes | None:
    end = b"/".join(path.rsplit(SEPARATOR, _CACHE_DEPTH)[-_CACHE_DEPTH:])
    match = _APP_CACHE.search(end.lower())
    return end[end.rfind(b"/", 0, match.start()) + 1 :] if match else None
