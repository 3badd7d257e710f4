"""What a build is given to index: roots, which are held against those of the index, and listed files."""

import os
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from indexer.disk.paths import SEPARATOR, folder_key, scheme_of, shown, upwards
from indexer.indexing.scanner.rules import Rules
from indexer.report.errors import PathError
from indexer.report.messages import Command, Message
from indexer.sources import lists, names, registry
from indexer.store import database, roots


def root_keys(index: Path, given: Iterable[bytes], prune: bool) -> list[bytes]:
    return list(dict.fromkeys(root_key(index, one, prune) for name in given for one in names.expanded(name)))


def root_key(index: Path, name: bytes, prune: bool) -> bytes:
    key, problem = names.root(name)
    if problem is None:
        return key
    if database.exists(index):
        with database.snapshot(index) as db:
            if roots.is_root(db, key) or (prune and roots.knows(db, key)):
                return key  # The build marks it offline, or prunes it.
    raise PathError(f"{shown(key)} {problem}")


def sign_in(index: Path, keys: list[bytes], packed: bytes) -> None:
    """To the stores that the build will read, while there is a user to ask."""
    paths = chain(keys, unpacked(packed))
    if not (keys or packed):
        with database.snapshot(index) as db:
            paths = chain([root.path for root in roots.listed(db)])
    for scheme in set(filter(None, map(scheme_of, paths))):
        registry.kind_of_store(scheme).sign_in()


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


def listed(given: lists.Listed) -> tuple[bytes, list[bytes]]:
    """The files, packed for `unpacked`, and the archives among them."""
    packer, archives = zlib.compressobj(1), list[bytes]()
    packed = [packer.compress(path + b"\0") for path in lists.paths_in(given, archives)]
    return b"".join([*packed, packer.flush()]) if packed else b"", archives


NOTHING_NEW = zlib.compress(b"")  # Packed: the earlier lists are followed, and gain nothing.


def unpacked(packed: bytes) -> Iterator[bytes]:
    unpacker, rest = zlib.decompressobj(), b""
    for start in range(0, len(packed), 1 << 14):
        *paths, rest = (rest + unpacker.decompress(packed[start : start + (1 << 14)])).split(b"\0")
        yield from paths
