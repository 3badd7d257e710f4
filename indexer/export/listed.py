"""`--files-from`, as a filter of an export."""

import functools
import os
import sqlite3
from collections.abc import Iterator

from indexer.disk.paths import span, spellings
from indexer.report.errors import PathError
from indexer.report.messages import Message, Option
from indexer.report.units import count_of
from indexer.search import query, spelling
from indexer.sources.lists import Listed, as_meant, lines_of
from indexer.store import files
from indexer.store.conditions import Chosen, Condition, Filters

_BELOW = "SELECT files.id FROM folders JOIN files ON folder_id = folders.id WHERE path >= ? AND path < ?"


def narrowed(db: sqlite3.Connection, filters: Filters, given: Listed) -> tuple[Filters, list[str]]:
    """Also returns a notice of the paths that the index lacks. A folder stands for its files."""
    is_listed, unknown, first = bytearray(files.highest_id(db) + 1), 0, ""
    keys_of = functools.lru_cache(256)(lambda parent: list(spellings(parent)))

    def ids_at(line: bytes) -> list[int]:
        parent, name = os.path.split(path := query.absolute(line, "--files-from"))
        found = [file_id for key in keys_of(parent) if (file_id := files.id_of(db, key, os.fsencode(name)))]
        if not found and (folder := spelling.known_folder(db, path)):
            found = [file_id for (file_id,) in db.execute(_BELOW, span(folder))]
        return found

    for line in _lines(given):
        found = ids_at(line) or ids_at(as_meant(line) or line)
        for file_id in found:
            is_listed[file_id] = True
        if not found:
            unknown, first = unknown + 1, first or os.fsdecode(line)
    if not any(is_listed):
        cause = f"has no path that is in the index, such as {first}" if first else "is empty"
        remedy = "Give one path a line, as an export or a search prints them."
        raise PathError(Message("The list for ", Option("--files-from"), f" {cause}. {remedy}"))
    db.create_function("is_listed", 1, is_listed.__getitem__, deterministic=True)
    chosen = Chosen("files_from", (True,), lambda *_: [Condition("is_listed(files.id)")], False)
    notice = f"The index lacks {count_of(unknown, 'listed path')}, such as {first}."
    return Filters([*filters, chosen]), [notice] * bool(unknown)


def _lines(given: Listed) -> Iterator[bytes]:
    if isinstance(given, str | bytes | os.PathLike):  # Its bytes are the names, whatever the locale.
        lines = lines_of(given, "--files-from", nul_ends=True)
        return (line.encode(errors="surrogateescape") for line in lines)
    return (os.fsencode(query.absolute(path, "--files-from")) for path in given)
