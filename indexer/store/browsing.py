"""What browsing asks: whole lists of contents in order, their digests, and what a drive holds."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from indexer.disk.paths import span
from indexer.store import bulk
from indexer.store.conditions import TAKEN
from indexer.store.selection import Selection
from indexer.store.vector_search import Ids

_SECONDS = f"""coalesce(strftime('%s', {TAKEN}),
                        strftime('%s', mtime_ns / 1000000000, 'unixepoch', 'localtime'), 0)"""


def in_order(selection: Selection, *, by_date: bool) -> tuple[Ids, Ids]:
    """Every content that passes, the latest added first; or the newest first, with each one's local time."""
    files, tests = selection.files()
    keys = (_SECONDS, "files.id") if by_date else ("first_build", "first_file")
    row = selection.run(
        f"""SELECT {", ".join(f"group_concat({column})" for column in (*keys, "content_id"))}
            FROM {files} {"" if by_date else "CROSS JOIN contents added ON added.id = files.content_id"}
            WHERE +content_id IS NOT NULL AND {tests}"""
    ).fetchone()
    first, second, contents = (np.fromstring(text or "", np.int64, sep=",") for text in row)
    order = np.lexsort((contents, second, first))[::-1]
    order = order[np.sort(np.unique(contents[order], return_index=True)[1])]
    return contents[order], first[order]


def count(selection: Selection) -> int:
    files, tests = selection.files()
    return int(selection.run(f"SELECT count(DISTINCT +content_id) FROM {files} WHERE {tests}").fetchone()[0])


def content_with(db: sqlite3.Connection, digest: bytes) -> int | None:
    """The content whose digest starts so, while a file holds it."""
    query = "SELECT id FROM contents WHERE digest BETWEEN ? AND ? AND orphaned_at IS NULL"
    row = db.execute(query, (digest, digest + b"\xff" * 32)).fetchone()
    return int(row[0]) if row else None


def digests(db: sqlite3.Connection, content_ids: Iterable[int]) -> dict[int, str]:
    query = "SELECT contents.id, digest FROM json_each(?) CROSS JOIN contents ON contents.id = value"
    return {content: digest.hex() for content, digest in bulk.select(db, query, content_ids)}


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


def states_below(db: sqlite3.Connection, folder: bytes, *, were_offline: bool) -> Counter[str]:
    """How many files there are indexed, pending and quarantined, or would be if they were not offline."""
    inside, values = "path >= ? AND path < ? AND offline = ? AND NOT away_on", (*span(folder), were_offline)
    rows = db.execute(
        f"""SELECT CASE WHEN files.id IN (SELECT file_id FROM verdicts) THEN 'quarantined'
                        WHEN files.id IN (SELECT file_id FROM encode_jobs) THEN 'pending' ELSE 'indexed' END,
                   count(*)
            FROM folders CROSS JOIN files ON folder_id = folders.id WHERE {inside} GROUP BY 1""",
        values,
    )
    return Counter(dict(rows))
