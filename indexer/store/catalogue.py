"""Reading facts: of some files, of one file in full, and counted over many."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from indexer.facts import words
from indexer.facts.record import FACTS, Facts
from indexer.store import conditions, places
from indexer.store.selection import Selection

_WITH_PLACE = "LEFT JOIN cells ON cells.id = cell LEFT JOIN places ON places.id = place_id"
_NAMES_TRIED = 500
_ONE_SHOT = 2  # Seconds.


def of_files(db: sqlite3.Connection, file_ids: Iterable[int]) -> dict[int, tuple[Facts, str | None]]:
    """Those that have any, each with its place."""
    rows = db.execute(
        f"""SELECT file_id, coalesce(places.name, location), {", ".join(Facts._fields)}
            FROM json_each(?) CROSS JOIN facts ON file_id = value {_WITH_PLACE}""",
        (json.dumps(list(file_ids)),),
    )
    return {file_id: (Facts(*row), place) for file_id, place, *row in rows}


def companions(db: sqlite3.Connection, file_ids: Iterable[int]) -> dict[int, list[tuple[int, bytes]]]:
    """For each file that has any, the id and the path of the other halves of its shot."""
    has_raws = places.has_token(db, f"{FACTS['kind'].letter}raw")
    rows = db.execute(
        """SELECT files.id, folder_id, name, kind, identifier, contents.taken
           FROM json_each(?) CROSS JOIN files ON files.id = value
           CROSS JOIN contents ON contents.id = content_id LEFT JOIN facts ON file_id = files.id
           WHERE ? OR identifier IS NOT NULL""",
        (json.dumps(list(file_ids)), has_raws),
    )
    found = {}
    for file_id, folder_id, name, kind, identifier, taken in rows:
        others = _of_raw_pair(db, folder_id, name, kind, taken) if has_raws and kind != "video" else []
        others += _of_live_photo(db, folder_id, kind, identifier) if identifier else []
        if others:
            found[file_id] = others
    return found


def _of_raw_pair(
    db: sqlite3.Connection, folder_id: int, name: bytes, kind: str | None, taken: str | None
) -> list[tuple[int, bytes]]:
    """A RAW and its JPEG have one folder, one name up to the extension, and no different times."""
    stem = os.path.splitext(name)[0]
    rows = db.execute(
        f"""SELECT files.id, path, name FROM folders CROSS JOIN files ON folder_id = folders.id
            CROSS JOIN contents ON contents.id = content_id LEFT JOIN facts ON file_id = files.id
            WHERE folders.id = ? AND name > ? AND name < ? AND (kind IS 'raw') != ? AND kind IS NOT 'video'
              AND coalesce(abs(strftime('%s', ?) - strftime('%s', contents.taken)), 0) <= {_ONE_SHOT}""",
        (folder_id, stem + b".", stem + b"/", kind == "raw", taken),
    )
    return [(other_id, path + other) for other_id, path, other in rows if os.path.splitext(other)[0] == stem]


def _of_live_photo(
    db: sqlite3.Connection, folder_id: int, kind: str, identifier: str
) -> list[tuple[int, bytes]]:
    """A still and its clip have one identifier. Of the other's copies, one in the same folder comes first."""
    rows = db.execute(
        """SELECT files.id, CAST(path || name AS BLOB) FROM facts CROSS JOIN files ON files.id = file_id
           CROSS JOIN folders ON folders.id = folder_id
           WHERE identifier = ? AND (kind = 'video') != ? AND content_id IS NOT NULL
           ORDER BY folder_id != ?, offline, 2 LIMIT 1""",
        (identifier, kind == "video", folder_id),
    )
    return rows.fetchall()


class Entry(NamedTuple):
    content_id: int | None
    digest: bytes | None
    size: int
    mtime_ns: int
    offline: bool
    is_pending: bool
    reason: str | None
    detail: str | None
    text: str | None
    sidecars: bytes | None


def entry(db: sqlite3.Connection, file_id: int) -> Entry:
    row = db.execute(
        """SELECT files.content_id, digest, size, mtime_ns, offline,
                  EXISTS (SELECT 1 FROM encode_jobs WHERE file_id = files.id), reason, detail, text, names
           FROM files CROSS JOIN folders ON folders.id = folder_id
           LEFT JOIN contents ON contents.id = files.content_id
           LEFT JOIN texts ON texts.content_id = files.content_id
           LEFT JOIN verdicts ON verdicts.file_id = files.id LEFT JOIN sidecars ON sidecars.file_id = files.id
           WHERE files.id = ?""",
        (file_id,),
    )
    return Entry._make(row.fetchone())


class Counted(NamedTuple):
    """Photos with the same facts."""

    place: str | None
    camera: str | None
    tags: str | None
    year: str | None
    kind: str


def counted(selection: Selection) -> Counter[frozenset[Counted]]:
    """How many photos have these facts. A photo has those of all its copies that pass."""
    files, tests = selection.files()
    passing = f"""FROM {files} CROSS JOIN contents ON contents.id = files.content_id
                  LEFT JOIN facts ON file_id = files.id {_WITH_PLACE} WHERE {tests}"""
    is_copy = (
        "EXISTS (SELECT 1 FROM files other WHERE content_id = files.content_id AND other.id != files.id)"
    )
    rows = selection.run(
        f"""SELECT CASE WHEN {is_copy} THEN files.content_id END, coalesce(wider, location), camera, tags,
                   coalesce(substr(coalesce(facts.taken, contents.taken), 1, 4),
                            strftime('%Y', mtime_ns / 1000000000, 'unixepoch', 'localtime')),
                   coalesce(kind, 'photo'), count(DISTINCT files.id)
            {passing} GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1"""
    )
    counts = Counter[frozenset[Counted]]()
    for copied, group in groupby(rows, itemgetter(0)):
        if copied:
            counts[frozenset(Counted._make(row[1:-1]) for row in group)] += 1
        else:
            counts.update({frozenset([Counted._make(row[1:-1])]): row[-1] for row in group})
    return counts


def names_with(db: sqlite3.Connection, text: str) -> Iterator[bytes]:
    """Some of the names that have all these words, in any order. It looks at no name that is not indexed."""
    if wanted := words.words(text):
        query = """SELECT name FROM name_words CROSS JOIN files ON id = name_words.rowid
                   WHERE name_words MATCH ? AND content_id IS NOT NULL LIMIT ?"""
        yield from (name for (name,) in db.execute(query, (conditions.all_of(wanted), _NAMES_TRIED)))


def failed_texts(db: sqlite3.Connection) -> int:
    query = "SELECT count(*) FROM texts WHERE text IS NULL AND content_id IN (SELECT content_id FROM files)"
    return int(db.execute(query).fetchone()[0])


def has_texts(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM texts WHERE text IS NOT NULL").fetchone())
