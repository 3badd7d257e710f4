"""Folders as filters: the index's own spelling of one, and those that it can offer."""

import contextlib
import os
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from indexer.disk.paths import SEPARATOR, as_path, folder_key, is_url
from indexer.report.errors import PathError, UsageError
from indexer.report.messages import Command, Message, Option
from indexer.search import asking
from indexer.store import catalogue, files, lookup, roots
from indexer.store.conditions import Asked, Filters, Period

MOST_FOLDERS = 1000


class Given(NamedTuple):
    """Filters that have been checked, and have not yet met the index."""

    folders: Sequence[str] = ()
    period: Period | None = None
    asked: Asked = Asked()

    @property
    def is_empty(self) -> bool:
        return not (self.folders or self.period or self.asked != Asked())


def resolve(db: sqlite3.Connection, given: Given) -> tuple[Filters, list[str]]:
    """The filters as the store takes them, and a notice for each that may find less than was meant."""
    names = given.folders
    if len(names) > MOST_FOLDERS:
        raise UsageError(f"--in was given {len(names):,} folders. Give at most {MOST_FOLDERS:,}.")
    keys = set()
    notices: list[str] = []
    for name in names:
        key = known_folder(db, name)
        if key is None:
            if not os.path.isdir(name):
                raise PathError(
                    Message(
                        f"{name} is not a folder, here or in the index. Check the path given as ",
                        Option("--in"),
                        ".",
                    )
                )
            notices.append(
                Message(f"The index has no photos in {name}. Add them with: ", Command("build", "FOLDER"))
            )
        keys.add(key or folder_key(name))
    outermost: list[bytes] = []
    for key in sorted(keys):
        if not (outermost and key.startswith(outermost[-1])):
            outermost.append(key)
    wanted = Filters(tuple(outermost), given.period, given.asked)
    return wanted, [*notices, *asking.notices(db, wanted)]


def known_folder(db: sqlite3.Connection, name: str) -> bytes | None:
    return next((key for key in _spellings(name) if lookup.knows_folder(db, key)), None)


def required_folder(db: sqlite3.Connection, name: str) -> bytes:
    if (folder := known_folder(db, name)) is None:
        raise PathError(
            Message(f"The index has nothing in {name}. Check the path, or: ", Command("build", name))
        )
    return folder


def offline_file(db: sqlite3.Connection, path: str) -> int | None:
    """The id of the offline photo that the index keeps under this path."""
    folder, name = os.path.split(path)
    ids = (lookup.offline_file(db, key, os.fsencode(name)) for key in _spellings(folder))
    return next(filter(None, ids), None)


def indexed_file(db: sqlite3.Connection, path: str) -> tuple[int, bytes] | None:
    """The id of the file at this path, in whatever state, and the index's own spelling of the path."""
    folder, name = os.path.split(path)
    for key in _spellings(folder):
        if file_id := files.id_of(db, key, os.fsencode(name)):
            return file_id, key + os.fsencode(name)
    return None


def unchanged_video(db: sqlite3.Connection, path: str) -> int | None:
    """Its id, going by size and time: a video is too large to be hashed for a query."""
    if (found := indexed_file(db, path)) and (entry := catalogue.entry(db, found[0])).content_id:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            return found[0] if (status.st_size, status.st_mtime_ns) == (entry.size, entry.mtime_ns) else None
    return None


def _spellings(name: str) -> Iterator[bytes]:
    """Links are resolved down to a root and kept below it. The first spelling touches no dead mount."""
    if is_url(os.fsencode(name)):
        yield folder_key(name)
        return
    parts = Path(name).parts
    for resolved in range(1, len(parts) + 1):
        yield os.path.join(folder_key(Path(*parts[:resolved])), *map(os.fsencode, parts[resolved:]), b"")


def matching(db: sqlite3.Connection, prefix: str, top: int) -> list[Path]:
    """Outer folders first."""
    wanted = _folded(os.path.expanduser(prefix))
    wanted = wanted if os.path.isabs(wanted) else os.sep + wanted
    found = [path for path in _with_parents(db) if wanted in _folded(os.fsdecode(path))]
    found.sort(key=lambda path: (path.count(SEPARATOR), path))
    useful = (path for path in found if lookup.has_photos_below(db, path))
    return [as_path(path) for path in islice(useful, top)]


def _with_parents(db: sqlite3.Connection) -> set[bytes]:
    """Every folder from a root down to one that the index lists."""
    known = {root.path for root in roots.listed(db)}
    for path in lookup.folder_paths(db):
        while path and path not in known:
            known.add(path)
            path = path[: path.rfind(SEPARATOR, 0, -1) + 1]
    return known


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
