"""What a build is given to index, checked and spelled as the index has it: roots, and listed files."""

import functools
import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from indexer.disk.paths import (
    SEPARATOR,
    folder_key,
    is_url,
    native,
    respelled,
    scheme_of,
    shown,
    upwards,
    url_key,
)
from indexer.indexing.scanner.rules import Rules
from indexer.report.errors import PathError, UsageError
from indexer.report.messages import Command, Message, Option
from indexer.sources import container, is_archive, lists
from indexer.store import database, roots

Listed = str | bytes | os.PathLike[str] | Iterable[str | bytes | os.PathLike[str]]

_SCHEME = re.compile(rb"([a-zA-Z][a-zA-Z0-9+]+)://")
_COMPRESSED = re.compile(rb"\.(tgz|gz|bz2|xz|zst)\Z", re.IGNORECASE)
_LOOKED_FOR = 1000


def root_keys(index: Path, names: Iterable[bytes], prune: bool) -> list[bytes]:
    return list(dict.fromkeys(root_key(index, one, prune) for name in names for one in lists.expanded(name)))


def root_key(index: Path, name: bytes, prune: bool) -> bytes:
    if not name or b"\0" in name:
        raise UsageError("A folder's name is empty or not valid. Name the folder that holds the photos.")
    if is_url(name):
        return os.path.join(_url(name), b"")
    key = folder_key(name)
    if is_archive(name) and not os.path.isdir(key):  # The hub's cache links each shard to a bare hash.
        key = _in_real_folder(name.rstrip(SEPARATOR)) + SEPARATOR
    try:
        mode = os.stat(native(key[:-1] or key)).st_mode
        if stat.S_ISDIR(mode):
            os.scandir(native(key)).close()
            return key
        if stat.S_ISREG(mode) and is_archive(key) and not _COMPRESSED.search(key[:-1]):
            return key
        problem = "is a file. Name the folder that holds it, or a .tar, .zip or .parquet file."
        if is_archive(key):
            problem = (
                "is a compressed tar, whose members cannot be read one at a time. Decompress it (gunzip, "
                "unxz, unzstd) and build the .tar; pictures take hardly more room that way."
            )
    except FileNotFoundError:
        problem = "does not exist. Check its name, or mount its drive."
        if b"*" in name:
            problem = "does not exist, and indexer expands no *. Name the folder, with --archives for shards."
        if scheme := _SCHEME.match(name):
            raise UsageError(
                f"indexer reads no {scheme[1].decode()}:// addresses. Download the files, mount them, or "
                "reach them as s3:// with AWS_ENDPOINT_URL."
            ) from None
    except PermissionError:
        raise PathError(f"The folder {shown(key)} is closed to this user. Check its permissions.") from None
    except OSError as error:
        problem = f"cannot be read ({error.strerror}). Check its name and its drive."
        if container(key) != key:
            problem = "lies in an archive. Name the archive, and leave parts out with --exclude."
    if database.exists(index):
        with database.snapshot(index) as db:
            if roots.is_root(db, key) or (prune and roots.knows(db, key)):
                return key  # The build marks it offline, or prunes it.
    raise PathError(f"{shown(key)} {problem}")


def require_unscanned(index: Path, name: bytes) -> None:
    """Refuses a folder whose files the next build would take for new photos."""
    with database.snapshot(index) as db:
        listed = {root.path: root for root in roots.listed(db)}
        links = [path for root in listed for path, is_link in roots.mounts_below(db, root).items() if is_link]
    real = folder_key(name)
    spellings = [real, os.path.join(os.path.abspath(name), b"")]
    spellings += [link + real.removeprefix(to) for link in links if real.startswith(to := folder_key(link))]
    for folder in spellings:
        root = next((listed[outer] for outer in upwards(folder) if outer in listed), None)
        if root is None or not Rules.for_root(root).reach(root.path, folder):
            continue
        cause = f"{shown(folder)} lies in the root {shown(root.path)}, where builds would index the hits."
        if folder == root.path:
            raise PathError(f"{cause} Choose a folder outside it.")
        glob = os.fsdecode(folder[len(root.path) - 1 : -1].replace(SEPARATOR, b"/"))
        raise PathError(
            Message(
                f"{cause} Choose a folder outside it, or leave this one out first: ",
                Command("build", shown(root.path), "--exclude", glob),
            )
        )


def _url(name: bytes) -> bytes:
    key = url_key(name)
    if not re.fullmatch(rb"[\w.-]{1,255}", key.split(SEPARATOR)[2]):
        raise UsageError(f"{shown(name)} names no bucket. Write {scheme_of(name)}://BUCKET/PREFIX.")
    return key


def _in_real_folder(path: bytes) -> bytes:
    folder, name = os.path.split(path)
    return folder_key(folder or b".") + name


def listed(given: Listed) -> tuple[bytes, list[bytes]]:
    """The files, packed for `unpacked`, and the archives among them, which become roots."""
    if isinstance(given, str | bytes | os.PathLike):  # Its bytes are the names, whatever the locale.
        lines = (line.encode(errors="surrogateescape") for line in lists.lines_of(given, "--files-from"))
    else:
        lines = (os.fsencode(path) for path in given)
    real_folder = functools.lru_cache(4096)(folder_key)
    packer, packed, archives = zlib.compressobj(1), [], []
    first, is_found, count = b"", False, 0

    def pack(path: bytes) -> bytes:
        if is_url(path):
            path = _url(path)
        else:
            folder, name = os.path.split(os.path.expanduser(path))
            path = real_folder(folder or b".") + name
        if path.endswith(SEPARATOR):
            return b""
        packed.append(packer.compress(path + b"\0"))
        return path

    for path in map(_as_meant, lines):
        if is_archive(path):
            archives.append(path)
            continue
        if container(path) != path:
            raise UsageError(f"{shown(path)} lies in an archive. List the archive, and not its members.")
        if b"\0" not in path and (path := pack(path)):
            first, count = first or path, count + 1
            is_found = is_found or is_url(path) or count > _LOOKED_FOR or _is_a_file(path)
    if is_found:  # Among pictures, a compressed tar is one more file that is none, and stops nothing.
        for path in filter(_COMPRESSED.search, archives):
            pack(path)
        archives = [path for path in archives if not _COMPRESSED.search(path)]
    if not (first or archives):
        raise PathError(Message("The list for ", Option("--files-from"), " is empty. Give one path a line."))
    if first and not (is_found or archives):
        raise PathError(
            f"None of the listed files is there, such as {shown(first)}. Give one path a line and nothing "
            "else; a relative one starts from the current folder."
        )
    return b"".join([*packed, packer.flush()]) if first else b"", archives


def _is_a_file(path: bytes) -> bool:
    return os.path.lexists(path) and not os.path.isdir(path)


def _as_meant(line: bytes) -> bytes:
    """Windows copies a path in quotes, and writes backslashes. A name that is there as it stands stays."""
    plain = line.strip()
    if len(plain) > 1 and plain[0] == plain[-1] and plain[:1] in b"\"'":
        plain = plain[1:-1]
    plain = plain.replace(b"\\", SEPARATOR)
    if (plain == line and line.isascii()) or b"\0" in line or os.path.lexists(line):
        return line
    return respelled(plain)


NOTHING_NEW = zlib.compress(b"")  # Packed: the earlier lists are followed, and gain nothing.


def unpacked(packed: bytes) -> Iterator[bytes]:
    unpacker, rest = zlib.decompressobj(), b""
    for start in range(0, len(packed), 1 << 14):
        *paths, rest = (rest + unpacker.decompress(packed[start : start + (1 << 14)])).split(b"\0")
        yield from paths
