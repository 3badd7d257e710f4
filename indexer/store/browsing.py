"""What the page asks: whole lists of contents in order, and the files behind a link."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from indexer.disk.paths import span
from indexer.store import lookup
from indexer.store.conditions import TAKEN
from indexer.store.selection import Selection
from indexer.store.vector_search import Ids

_SECONDS = f"""coalesce(strftime('%s', {TAKEN}),
                        strftime('%s', mtime_ns / 1000000000, 'unixepoch', 'localtime'), 0)"""


def in_order(selection: Selection, *, by_date: bool) -> tuple[Ids, Ids]:
    """Every content that passes, the newest or the latest added first, and each one's local time."""
    files, tests = selection.files()
    columns = ("files.id", "content_id", _SECONDS if by_date else "0")
    row = selection.run(
        f"""SELECT {", ".join(f"group_concat({column})" for column in columns)}
            FROM {files} WHERE +content_id IS NOT NULL AND {tests}"""
    ).fetchone()
    file_ids, contents, seconds = (np.fromstring(text or "", np.int64, sep=",") for text in row)
    order = np.lexsort((file_ids, seconds))[::-1]
    order = order[np.sort(np.unique(contents[order], return_index=True)[1])]
    return contents[order], seconds[order]


def count(selection: Selection) -> int:
    files, tests = selection.files()
    return int(selection.run(f"SELECT count(DISTINCT +content_id) FROM {files} WHERE {tests}").fetchone()[0])


def content_of(db: sqlite3.Connection, file_id: int, key: bytes) -> int | None:
    """The content with this key while a file holds it, wherever that is; or else the file's own."""
    by_key = "SELECT id FROM contents WHERE digest BETWEEN ? AND ? AND orphaned_at IS NULL"
    if key and (row := db.execute(by_key, (key, key + b"\xff" * 32)).fetchone()):
        return int(row[0])
    return found.content_id if (found := lookup.by_id(db, file_id)) else None


class Anchor(NamedTuple):
    """A root, or a mount point or link below one: what a drive takes with it."""

    path: bytes
    was_offline: bool  # At the last build.
    some_files: tuple[bytes, ...]


def anchor_paths(db: sqlite3.Connection) -> list[bytes]:
    return [path for (path,) in db.execute("SELECT path FROM roots UNION SELECT path FROM mounts")]


def anchors(db: sqlite3.Connection, paths: Iterable[bytes]) -> list[Anchor]:
    """Those that have files, outer ones first."""
    query = """SELECT path, name, offline FROM folders CROSS JOIN files ON folder_id = folders.id
                WHERE path >= ? AND path < ? AND NOT away_on LIMIT 20"""
    found = []
    for path in sorted(paths):
        if rows := db.execute(query, span(path)).fetchall():
            some_files = tuple(folder + name for folder, name, _ in rows)
            found.append(Anchor(path, all(offline for *_, offline in rows), some_files))
    return found


def held_below(db: sqlite3.Connection, folder: bytes) -> tuple[int, int]:
    """The files that count as indexed, and as offline."""
    row = db.execute(
        """SELECT total(NOT offline AND content_id IS NOT NULL
                        AND files.id NOT IN (SELECT file_id FROM encode_jobs)), total(offline)
           FROM folders CROSS JOIN files ON folder_id = folders.id
           WHERE path >= ? AND path < ? AND NOT away_on""",
        span(folder),
    ).fetchone()
    return int(row[0]), int(row[1])
