"""From a path that a user gave to the index's own spelling of it, and the folders that it can offer."""

import os
import sqlite3
import unicodedata
from functools import partial
from itertools import islice
from pathlib import Path

from indexer.disk.paths import SEPARATOR, as_path, folder_key, has_one_spelling, respelled, spellings
from indexer.report.errors import PathError
from indexer.report.messages import Command, Message, Option
from indexer.store import database, files, lookup, roots
from indexer.store.conditions import Filters


def as_indexed(index: Path, paths: list[bytes]) -> list[bytes]:
    """An accent may be given in either of its Unicode forms."""
    if all(map(has_one_spelling, paths)):
        return paths
    if not database.exists(index):
        return list(map(respelled, paths))
    with database.snapshot(index) as db:
        return [respelled(path, partial(lookup.knows_path, db)) for path in paths]


def resolve(db: sqlite3.Connection, filters: Filters, *, only_known: bool = False) -> Filters:
    """With each folder as the index spells it, and none inside another."""
    outermost: list[bytes] = []
    for key in sorted(folder(db, name, only_known=only_known) for name in filters.folders):
        if not (outermost and key.startswith(outermost[-1])):
            outermost.append(key)
    return Filters(
        each._replace(values=tuple(outermost)) if each.keyword == "in_" else each for each in filters
    )


def folder(db: sqlite3.Connection, given: bytes, *, only_known: bool) -> bytes:
    name = os.fsdecode(respelled(given, partial(lookup.knows_path, db)))
    if key := known_folder(db, name):
        return key
    if indexed_file(db, name):
        raise PathError(f"{name} is one file. Give a folder or an archive, such as {os.path.dirname(name)}")
    if only_known:
        raise PathError(
            Message(f"The index has nothing in {name}. Check the path, or: ", Command("build", name))
        )
    if not os.path.isdir(name):
        cause = f"{name} is not a folder, here or in the index."
        raise PathError(Message(f"{cause} Check the path given as ", Option("--in"), "."))
    return folder_key(name)


def known_folder(db: sqlite3.Connection, name: str) -> bytes | None:
    return next((key for key in spellings(name) if files.has_folders(db, key)), None)


def indexed_file(db: sqlite3.Connection, path: str) -> tuple[int, bytes] | None:
    """The id of the file at this path, in whatever state, and the index's own spelling of the path."""
    parent, name = os.path.split(path)
    for key in spellings(parent):
        if file_id := files.id_of(db, key, os.fsencode(name)):
            return file_id, key + os.fsencode(name)
    return None


def matching_folders(db: sqlite3.Connection, prefix: str, top: int) -> list[Path]:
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
