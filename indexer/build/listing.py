"""Reading one folder in bounded memory, and quickly on slow storage too."""

import errno
import functools
import itertools
import os
import stat
import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from indexer.build.rules import Rules
from indexer.paths import SEPARATOR, Stamp, stamp_of
from indexer.store.files import MOST_NAMES

if TYPE_CHECKING:
    from concurrent.futures import Executor

Entry = os.DirEntry[bytes]
DANGLING, SPECIAL = "dangling links", "not regular files"
_SLOW_STAT_SECONDS = 0.001
_SAMPLE = 4


class Chunk(NamedTuple):
    photos: dict[bytes, Stamp]
    folders: list[tuple[bytes, bool]]  # Name, and whether it is a link.
    dangling: list[bytes]
    error: OSError | None  # An entry could not be examined, so the listing is not complete.


def list_folder(folder: bytes, rules: Rules, skipped: Counter[str]) -> Iterator[Chunk]:
    """Opens no file, so a FIFO cannot block it. Raises OSError if the folder cannot be listed."""
    with os.scandir(folder) as entries:
        while batch := list(itertools.islice(entries, MOST_NAMES)):
            yield _examine(folder, batch, rules, skipped)


def _examine(folder: bytes, entries: list[Entry], rules: Rules, skipped: Counter[str]) -> Chunk:
    photos, folders, dangling, error = {}, [], [], None
    candidates = []
    for entry in entries:
        if _is_folder(entry):
            folders.append((entry.name, entry.is_symlink()))
        elif reason := rules.against_file(folder, entry.name):
            skipped[reason] += 1
        else:
            candidates.append(entry)
    for entry, status in zip(candidates, _statuses(candidates), strict=True):
        if not isinstance(status, OSError):
            if stat.S_ISREG(status.st_mode):
                photos[entry.name] = stamp_of(status)
            else:
                skipped[SPECIAL] += 1
        elif status.errno not in (errno.ENOENT, errno.ELOOP, errno.ENOTDIR):
            error = status
        elif entry.is_symlink():
            skipped[DANGLING] += 1
            dangling.append(entry.name)
    return Chunk(photos, folders, dangling, error)


def _is_folder(entry: Entry) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _status(entry: Entry) -> os.stat_result | OSError:
    try:
        return entry.stat()
    except OSError as error:
        return error


def _statuses(entries: list[Entry]) -> list[os.stat_result | OSError]:
    """On a network share each `stat` is a round trip, so there they overlap."""
    start = time.perf_counter()
    sample = [_status(entry) for entry in entries[:_SAMPLE]]
    is_slow = time.perf_counter() - start > _SAMPLE * _SLOW_STAT_SECONDS
    return [*sample, *(_threads().map if is_slow else map)(_status, entries[_SAMPLE:])]


@functools.cache
def _threads() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(32)


def sign_of_life(start: bytes) -> bytes | None:
    """A photo below `start`, or a folder that may hide one. None if there is only litter."""
    rules, seen, waiting = Rules(), set(), [start]
    while waiting:
        folder = waiting.pop()
        try:
            real = os.path.join(os.path.realpath(folder), b"")
            if real in seen or (folder != start and start.startswith(real)):
                continue
            seen.add(real)
            with os.scandir(folder) as entries:
                for entry in entries:
                    if not _is_folder(entry):
                        if not rules.against_file(folder, entry.name):
                            return entry.path
                    elif not rules.against_folder(folder, entry.name):
                        waiting.append(entry.path + SEPARATOR)
        except PermissionError:
            return folder
        except OSError:
            continue
    return None
