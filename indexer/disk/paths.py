"""Paths as the index holds them: bytes, absolute, and for folders with a closing separator."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from indexer.report.errors import UsageError

if TYPE_CHECKING:
    from pathlib import Path

SEPARATOR = os.fsencode(os.sep)
LARGEST_INTEGER = (1 << 63) - 1  # That SQLite stores.
LIST_ROOT = b"list:" + SEPARATOR  # Stands for the listed files that lie in no other root.
IGNORES_CASE = sys.platform in ("win32", "darwin")  # As their disks do, unless they are set up not to.
# The kinds of store. Each has a module of its scheme's name in `sources/`, and settings that users give it.
STORES = {
    "s3": "AWS_* variables",
}
_URL_STARTS = tuple(f"{scheme}:{slash}".encode() for scheme in STORES for slash in {"/", os.sep})
_UNLIMITED, _UNLIMITED_SHARE = b"\\\\?\\", b"\\\\?\\UNC\\"
_FETCHED_ON_USE = 0x1000 | 0x40000 | 0x400000  # Windows: OFFLINE, RECALL_ON_OPEN and RECALL_ON_DATA_ACCESS.
_DATALESS = 0x40000000  # macOS


class Stamp(NamedTuple):
    """A file is hashed again when any of these changes. `ctime` catches an edit that keeps its mtime."""

    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int

    def describes(self, now: "Stamp", *, is_relocated: bool) -> bool:
        """The inode is left out, since FAT drives number their files anew."""
        if is_relocated:  # Its ctime is then that of the old place.
            return self.size == now.size and times_agree(self.mtime_ns, now.mtime_ns)
        return self[:3] == now[:3]


def times_agree(one_ns: int, other_ns: int) -> bool:
    """Or one is the other as SMB, exFAT, FAT or a copying tool rounds it."""
    grains = (1, 10**2, 10**3, 10**6, 10**7, 10**9, 2 * 10**9)
    return any(
        abs(one_ns - other_ns) < grain and not (one_ns % grain and other_ns % grain) for grain in grains
    )


def stamp_of(status: os.stat_result) -> Stamp:
    ctime_ns, inode = status.st_ctime_ns, status.st_ino
    if sys.platform == "win32":  # Of a listing, `stat` and `fstat`, no two agree on both ctime and inode.
        ctime_ns, inode = getattr(status, "st_birthtime_ns", ctime_ns), 0
    return storable((status.st_size, status.st_mtime_ns, ctime_ns, inode))


def storable(fields: tuple[int, int, int, int]) -> Stamp:
    """SQLite's integers are signed: network inodes and dates past 2262 would overflow them."""
    size, mtime_ns, ctime_ns, inode = fields
    most = LARGEST_INTEGER
    return Stamp(size, max(-most, min(mtime_ns, most)), ctime_ns & most, inode & most)


def is_in_cloud(status: os.stat_result) -> bool:
    """A placeholder of OneDrive, iCloud or the like, which reading would download."""
    return bool(
        getattr(status, "st_file_attributes", 0) & _FETCHED_ON_USE
        or getattr(status, "st_flags", 0) & _DATALESS
    )


def native(path: str | bytes) -> str | bytes:
    """For opening. Only in this form does Windows take over 260 characters, or a name that ends in a dot."""
    if sys.platform != "win32" or not os.path.splitdrive(path)[0] or not os.path.isabs(path):
        return path
    name = os.path.normpath(os.fsencode(path))
    if name[2:4] in (b"?\\", b".\\"):
        return name
    return _UNLIMITED_SHARE + name[2:] if name.startswith(b"\\") else _UNLIMITED + name


def folder_key(folder: str | bytes | os.PathLike[str]) -> bytes:
    """The one spelling of `~/photos`, `./photos/` and a link to it."""
    if is_url(name := os.fsencode(folder)):
        return os.path.join(url_key(name), b"")
    real = os.path.realpath(native(os.path.expanduser(name)))
    return os.path.join(_with_plain_drive(os.fsencode(real)), b"")


def _with_plain_drive(path: bytes) -> bytes:
    """On Windows, `C:` or `\\\\server\\share`, which the system leaves as they were typed."""
    if sys.platform != "win32":
        return path
    if path.startswith(_UNLIMITED_SHARE):
        path = 2 * SEPARATOR + path.removeprefix(_UNLIMITED_SHARE)
    elif path[5:6] == b":":
        path = path.removeprefix(_UNLIMITED)
    drive, rest = os.path.splitdrive(path)
    return (drive.upper() if drive.endswith(b":") else drive.lower()) + rest


def is_url(path: bytes) -> bool:
    return path.startswith(_URL_STARTS)


def scheme_of(path: bytes) -> str | None:
    return path.partition(b":")[0].decode() if is_url(path) else None


def require_no_url(name: str, what: str) -> None:
    """For a place to write to. `pathlib` may have dropped one of the two slashes."""
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:[/\\]", name):
        raise UsageError(
            f"{name} is a URL, and {what} must be on a disk. Write it there, and copy it afterwards."
        )


def url_key(url: bytes) -> bytes:
    """With the system's separator, as any path. `pathlib` drops one of the two that follow the scheme."""
    scheme, _, rest = url.partition(b":")
    return scheme + b":" + 2 * SEPARATOR + rest.replace(b"/", SEPARATOR).lstrip(SEPARATOR)


def absolute(name: bytes) -> bytes:
    """Not normalised: after a link, ".." leads elsewhere than it seems to."""
    if is_url(name):
        return url_key(name)
    name = os.path.expanduser(name)
    return name if os.path.isabs(name) else os.path.join(os.getcwdb(), name)


def normalised(name: bytes) -> bytes:
    """Absolute, and with no closing separator. Its links stay."""
    return url_key(name).rstrip(SEPARATOR) if is_url(name) else os.path.abspath(os.path.expanduser(name))


def spellings(name: str) -> Iterator[bytes]:
    """Links are resolved down to a root and kept below it. The first spelling touches no dead mount."""
    if is_url(os.fsencode(name)):
        yield folder_key(name)
        return
    from pathlib import Path

    parts = Path(name).parts
    for resolved in range(1, len(parts) + 1):
        yield os.path.join(folder_key(Path(*parts[:resolved])), *map(os.fsencode, parts[resolved:]), b"")


def as_path(path: bytes) -> "Path":
    """For results. An object's path is its URL."""
    if is_url(path):
        from indexer.disk.urls import Url

        return Url.exactly(shown(path))
    from pathlib import Path

    return Path(os.fsdecode(path))


def respelled(path: bytes, is_indexed: Callable[[bytes], bool] = lambda _path: False) -> bytes:
    """`path` with each accent as the index or the disk has it: é is one code point, or two.

    On Windows and macOS, each letter's case too. A name that is there as it was given stays, so two
    that differ only in this way remain two.
    """
    if is_url(path):
        return url_key(path)
    if has_one_spelling(path) or not path or b"\0" in path:
        return path
    whole = _absolute(path)
    first, *names = _with_plain_drive(whole).split(SEPARATOR)
    found = first
    for name in names:
        folder = found + SEPARATOR
        found = folder + (name if name.isascii() else _name_in(folder, name, is_indexed))
        if IGNORES_CASE and name and not is_indexed(found):
            found = folder + _in_its_case(folder, found[len(folder) :])
    return path if found == whole else found


def has_one_spelling(path: bytes) -> bool:
    return path.isascii() and not IGNORES_CASE


def _in_its_case(folder: bytes, name: bytes) -> bytes:
    def folded(name: bytes) -> str:
        return os.fsdecode(_in_form("NFC", name)).lower()

    with contextlib.suppress(OSError):
        os.lstat(native(folder + name))  # A disk that minds case does not have it.
        if name not in (names := list(map(os.fsencode, os.listdir(native(folder))))):
            return next((other for other in names if folded(other) == folded(name)), name)
    return name


def _absolute(path: bytes) -> bytes:
    path = os.path.expanduser(path).replace(b"/", SEPARATOR)
    if sys.platform == "win32":  # `D:photos` and `\photos` are relative too.
        return os.path.abspath(path) + SEPARATOR * path.endswith(SEPARATOR)
    return path if os.path.isabs(path) else os.path.join(os.getcwdb(), path)


def _name_in(folder: bytes, name: bytes, is_indexed: Callable[[bytes], bool]) -> bytes:
    composed = _in_form("NFC", name)
    others = sorted({composed, _in_form("NFD", name)} - {name})
    if not others or is_indexed(folder + name):  # So far, no dead mount was touched.
        return name
    places = {folder, folder_key(folder)}
    if any(is_indexed(place + name) for place in places):
        return name
    exists = os.path.lexists(folder + name)
    for other in others:
        if any(is_indexed(place + other) for place in places):
            with contextlib.suppress(OSError):  # macOS finds one file under both names.
                if not exists or os.path.samestat(os.lstat(folder + name), os.lstat(folder + other)):
                    return other
    if exists:
        return name
    there = [other for other in others if os.path.lexists(folder + other)]
    if not there:  # A name can also mix both forms.
        with contextlib.suppress(OSError):
            there = [other for other in os.listdir(folder) if _in_form("NFC", other) == composed]
    return there[0] if len(there) == 1 else name


def _in_form(form: Literal["NFC", "NFD"], name: bytes) -> bytes:
    from unicodedata import normalize

    return normalize(form, name.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def span(folder: bytes) -> tuple[bytes, bytes]:
    """`low <= path < high` holds for this folder and all below it, and for nothing else."""
    return folder, folder[:-1] + bytes([folder[-1] + 1])


def upwards(folder: bytes) -> Iterator[bytes]:
    """The folder itself, then each one around it."""
    end = len(folder)
    while end:
        yield folder[:end]
        end = folder.rfind(SEPARATOR, 0, end - 1) + 1


def split(path: bytes) -> tuple[bytes, bytes]:
    """A file's folder, with its closing separator, and its name."""
    cut = path.rindex(SEPARATOR) + 1
    return path[:cut], path[cut:]


def shown(path: bytes) -> str:
    """For messages."""
    name = os.fsdecode(path.rstrip(SEPARATOR) if os.path.splitdrive(path)[1].strip(SEPARATOR) else path)
    return name.replace(os.sep, "/") if is_url(path) else name
