"""Which files could be deleted without losing anything. People pipe this list into `rm`.

A file is spare only if a kept file has the same bytes, and nothing beside it shares its name or stem.
"""

import contextlib
import filecmp
import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

from indexer.disk.paths import folder_key, native, shown, split, stamp_of, times_agree
from indexer.facts.pairing import Pairing, may_be_sidecar
from indexer.sources import packed_in
from indexer.store.lookup import StoredFile
from indexer.workers import platform

_LABEL = re.compile("tags|rating|comment", re.IGNORECASE)  # In the name of an extended attribute.


class _HeldError(Exception):
    """Its text follows the file's path in a sentence."""


def held_back(pairs: Iterable[tuple[StoredFile, StoredFile]], *, verify: bool) -> dict[int, str]:
    """Takes files, each with the kept one that was identical. Gives the reason of each that must stay.

    It goes by the disk at this moment. With `verify`, the two are always compared byte by byte.
    """
    reasons, candidates = {}, []
    for file, kept in pairs:
        try:
            _require_same(file, kept, verify)
            candidates.append(file)
        except _HeldError as reason:
            reasons[file.id] = str(reason)
        except OSError as error:
            reasons[file.id] = f"cannot be compared with {shown(kept.path)} ({error.strerror})"
    found = beside(candidates)
    for file in candidates:
        if (names := found.get(file.id)) is None:
            reasons[file.id] = "is in a folder that cannot be listed"
        elif names:
            reasons[file.id] = f"has {' and '.join(map(os.fsdecode, names))} beside it"
    return reasons


def is_sound(file: StoredFile, twin: StoredFile | None) -> bool:
    """Whether it is a plain file as it was indexed, and not another name of its identical `twin`."""
    try:
        status = _status(file, "")
    except (_HeldError, OSError):
        return False
    with contextlib.suppress(OSError):
        return not (twin and _may_be_one(file, status, twin, os.stat(native(twin.path))))
    return True


def beside(files: Iterable[StoredFile]) -> dict[int, list[bytes]]:
    """The other names in each one's folder that belong with it. A folder that cannot be listed gives none."""
    folders, found = defaultdict(list), dict[int, list[bytes]]()
    for file in files:
        folder, name = split(file.path)
        folders[folder].append((file.id, name))
    for folder, own in folders.items():
        try:
            names = os.listdir(os.fsencode(native(folder)))
        except OSError:
            continue
        sharing = {_stem(name): set[bytes]() for _, name in own}
        for name in names:
            for start in sharing.keys() & _starts(name):
                sharing[start].add(name)
        takeout = Pairing(filter(may_be_sidecar, names))  # It cuts names short, and moves their numbers.
        found |= {
            id: sorted({*sharing[_stem(name)], *takeout.sidecars_of(name)} - {name}) for id, name in own
        }
    return found


def _folded(name: bytes) -> str:
    return unicodedata.normalize("NFC", name.decode(errors="surrogateescape")).casefold()


def _stem(name: bytes) -> str:
    return _folded(os.path.splitext(name)[0]).lstrip(".")


def _starts(name: bytes) -> Iterator[str]:
    """Up to each dot: `a.jpg.pp3` belongs with `a`. So do the hidden `.a.jpg.xmp` and macOS's `._a.jpg`."""
    for text in {_folded(name).lstrip("."), _folded(name.removeprefix(b"._"))}:
        parts = text.split(".")
        yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _require_same(file: StoredFile, kept: StoredFile, verify: bool) -> None:
    own, other = _status(file, ""), _status(kept, f"is a copy of {shown(kept.path)}, which ")
    if _may_be_one(file, own, kept, other):
        raise _HeldError(f"may be the same file as {shown(kept.path)}, reached by another way")
    # Without a ctime, a stamp does not show an edit that kept the size and the mtime.
    is_unsure = sys.platform == "win32" or file.is_relocated or kept.is_relocated
    if (verify or is_unsure) and not filecmp.cmp(native(file.path), native(kept.path), shallow=False):
        raise _HeldError(f"no longer has the same bytes as {shown(kept.path)}")
    if _labels(file.path) - _labels(kept.path):
        raise _HeldError("has tags, stars or a comment from a file manager")


def _labels(path: bytes) -> set[tuple[str, bytes]]:
    """File managers keep them in extended attributes, which Python reads only on Linux."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # The file system has none.
            return {(name, os.getxattr(path, name)) for name in os.listxattr(path) if _LABEL.search(name)}
    elif sys.platform == "darwin":
        import ctypes

        name, value = "com.apple.metadata:_kMDItemUserTags", ctypes.create_string_buffer(1 << 16)
        size = ctypes.CDLL(None).getxattr(path, name.encode(), value, ctypes.c_size_t(len(value)), 0, 0)
        return {(name, value.raw[:size])} if size > 0 else set()
    return set()


def _status(file: StoredFile, subject: str) -> os.stat_result:
    """Of a plain file on a disk that is as it was indexed."""
    if file.offline:
        raise _HeldError(f"{subject}is offline")
    if outer := packed_in(file.path):
        raise _HeldError(f"{subject}is in {outer}")
    if os.path.islink(native(file.path)):
        raise _HeldError(f"{subject}is a link")
    try:
        status = os.stat(native(file.path))
    except FileNotFoundError:
        raise _HeldError(f"{subject}has gone since the last build") from None
    if not file.is_as_indexed(stamp_of(status)):
        raise _HeldError(f"{subject}has changed since the last build")
    return status


def _may_be_one(file: StoredFile, status: os.stat_result, best: StoredFile, kept: os.stat_result) -> bool:
    """A share that is mounted twice, or a pool and one of its disks, shows one file with two inodes."""
    if status.st_dev == kept.st_dev:
        return status.st_ino == kept.st_ino
    if status.st_size != kept.st_size or not times_agree(status.st_mtime_ns, kept.st_mtime_ns):
        return False
    # A copy gets a ctime of its own, but two protocols need not report the same one.
    return times_agree(status.st_ctime_ns, kept.st_ctime_ns) or all(
        platform.network_file_system(folder_key(split(one.path)[0])) for one in (file, best)
    )
