"""Whether a node sees the same folder as the coordinator, told from a few files that neither opens."""

import contextlib
import itertools
import os
from typing import NamedTuple

from indexer.disk.paths import SEPARATOR, STORES, is_url, scheme_of, split
from indexer.sources import container

_SAMPLE, _MOST_LISTED = 8, 256
_STORE_SECONDS, _START_SECONDS = 8, 60
_CLOCK_GRAIN = 2  # Seconds. Some protocols round a file's time.


class Sight(NamedTuple):
    size: int
    mtime: float
    readable: bool


def beside(path: bytes) -> list[bytes]:
    """This file, or else its archive, and a few of its kind from its folder."""
    if is_url(path := container(path)):
        return [path]
    suffix = os.path.splitext(path)[1]
    found = [path]
    with contextlib.suppress(OSError), os.scandir(split(path)[0]) as entries:
        found += [
            entry.path
            for entry in itertools.islice(entries, _MOST_LISTED)
            if entry.name.endswith(suffix) and not entry.name.startswith(b".") and entry.path != path
        ]
    return found[:_SAMPLE]


def bucket(path: bytes) -> bytes | None:
    """One look tells of a whole bucket, however many shards in it are roots."""
    return path.split(SEPARATOR)[2] if is_url(path) else None


def remedy(path: bytes) -> str:
    if scheme := scheme_of(path):
        return f"Give its worker the same {STORES[scheme]}, and restart it."
    return "Mount the same storage at the same path there, open to its worker's user."


def look(paths: list[bytes]) -> list[Sight | None]:
    return [_sight_of_object(path) if is_url(path) else _sight(path) for path in paths]


def _sight_of_object(url: bytes) -> Sight | None:
    """In a child, with this machine's keys: a Dask worker's own settings are not ours to change."""
    from indexer.sources import lister
    from indexer.workers.supervised import ChildFailedError, Service

    service = Service(lister.MODULE)
    try:
        stamp = service.ask(lister.Look(url, _STORE_SECONDS), seconds=_START_SECONDS, notify=lambda _: None)
    except ChildFailedError:
        return None
    service.child.stop()
    return Sight(stamp.size, stamp.mtime_ns / 1e9, True) if stamp else None


def _sight(path: bytes) -> Sight | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Sight(status.st_size, status.st_mtime, os.access(path, os.R_OK))


def difference(
    before: list[Sight | None], theirs: list[Sight | None], after: list[Sight | None]
) -> str | None:
    """What is wrong with the node's view. The coordinator looks twice, so a file that changes says nothing.

    One file among several is not enough, since a network file system may show it as it was a minute ago.
    """
    pairs = [
        (ours, seen)
        for ours, seen, again in zip(before, theirs, after, strict=True)
        if ours and ours.readable and ours == again
    ]
    absent = sum(seen is None for _, seen in pairs)
    other = sum(seen is not None and not _alike(ours, seen) for ours, seen in pairs)
    if 2 * (absent + other) > len(pairs):
        return "sees other files in" if other else "cannot see the files in"
    if len(pairs) > 1 and not any(seen and seen.readable for _, seen in pairs):
        return "may not read the files in"
    return None


def _alike(ours: Sight, theirs: Sight) -> bool:
    return ours.size == theirs.size and abs(ours.mtime - theirs.mtime) <= _CLOCK_GRAIN
