"""Reading facts: of some files, of one file in full, and counted over many."""

import contextlib
import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from indexer.facts.record import FACTS, LEVEL, Fact
from indexer.store import bulk, places
from indexer.store.selection import Selection

_WITH_PLACE = "LEFT JOIN cells ON cells.id = cell LEFT JOIN places ON places.id = place_id"
_WITH_FACTS = f"""LEFT JOIN contents ON contents.id = files.content_id
                  LEFT JOIN facts ON file_id = files.id {_WITH_PLACE}"""
# The facts that are more than their column. A file whose facts are not read yet has its content's date.
_SHOWN = {
    "taken": "coalesce(facts.taken, contents.taken)",
    "taken_from": "coalesce(taken_from, iif(contents.taken IS NULL, 'mtime', 'exif'))",
    "kind": "coalesce(kind, 'photo')",
    "place": "coalesce(places.name, location)",
}
# The same for counting, where a join that few rows need would cost a third of the time.
_COUNTED = _SHOWN | {
    "taken": "substr(coalesce(taken, (SELECT taken FROM contents WHERE id = files.content_id)), 1, 4)",
    "place": """coalesce(iif(cell NOTNULL, (SELECT wider FROM cells CROSS JOIN places ON places.id = place_id
                                            WHERE cells.id = cell), NULL), location)""",
}
_ONE_SHOT = 2  # Seconds.


def facts_of(
    db: sqlite3.Connection, file_ids: Iterable[int], names: Sequence[str]
) -> dict[int, dict[str, Any]]:
    """These facts of each file, as results give them."""
    facts = [FACTS[name] for name in names]
    query = f"""SELECT files.id, {", ".join(_SHOWN.get(fact.name, fact.column) for fact in facts)}
                FROM json_each(?) CROSS JOIN files ON files.id = value {_WITH_FACTS}"""
    return {
        file_id: {fact.name: _loaded(fact, stored) for fact, stored in zip(facts, row, strict=True)}
        for file_id, *row in bulk.select(db, query, file_ids)
    }


def _loaded(fact: Fact, stored: Any) -> Any:
    if fact.name == "taken":
        return as_datetime(stored)
    return tuple(json.loads(stored or "[]")) if fact.is_list else stored


def as_datetime(taken: str | None) -> datetime | None:
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(taken or "")
    return None


def companions(db: sqlite3.Connection, file_ids: Iterable[int]) -> dict[int, list[tuple[int, bytes]]]:
    """For each file that has any, the id and the path of the other halves of its shot."""
    has_raws = places.has_token(db, f"{FACTS['kind'].letter}raw")
    query = """SELECT files.id, folder_id, name, kind, identifier, contents.taken
               FROM json_each(?) CROSS JOIN files ON files.id = value
               CROSS JOIN contents ON contents.id = content_id LEFT JOIN facts ON file_id = files.id
               WHERE ? OR identifier IS NOT NULL"""
    found = {}
    for file_id, folder_id, name, kind, identifier, taken in bulk.select(db, query, file_ids, has_raws):
        others = _raw_or_jpeg(db, folder_id, name, kind, taken) if has_raws and kind != "video" else []
        others += _still_or_clip(db, folder_id, kind, identifier) if identifier else []
        if others:
            found[file_id] = others
    return found


def _raw_or_jpeg(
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


def _still_or_clip(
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


def quarantined_archive(db: sqlite3.Connection, folder: bytes) -> Entry | None:
    row = db.execute(
        """SELECT NULL, NULL, size, mtime_ns, offline, 0, reason, detail, NULL, NULL
           FROM folders CROSS JOIN archives ON folder_id = folders.id
           WHERE path = ? AND reason NOTNULL ORDER BY offline""",
        (folder,),
    ).fetchone()
    return Entry._make(row) if row else None


def counted(selection: Selection, facts: Sequence[Fact]) -> tuple[int, list[Counter[str | None]]]:
    """How many photos pass, and for each fact how many have each value, or None.

    A photo has the values of all its copies that pass.
    """
    files, tests = selection.files(once=True)
    is_copy = "SELECT 1 FROM files other WHERE content_id = files.content_id AND other.id != files.id"
    columns = ", ".join(_COUNTED.get(fact.name, fact.column) for fact in facts)
    rows = selection.run(  # One key sorts far more quickly than its columns would.
        f"""SELECT iif(EXISTS ({is_copy}), files.content_id, NULL), json_array({columns}), count(*)
            FROM {files} LEFT JOIN facts ON file_id = files.id WHERE +files.content_id IS NOT NULL AND {tests}
            GROUP BY 1, 2 ORDER BY 1, 2"""
    )
    photos = Counter[tuple[str, ...]]()  # By the facts of their copies.
    for copied, group in groupby(rows, itemgetter(0)):
        if copied:
            photos[tuple(key for _, key, _ in group)] += 1
        else:
            photos.update({(key,): count for _, key, count in group})
    counters = [Counter[str | None]() for _ in facts]
    for copies, count in photos.items():
        for fact, counter, stored in zip(
            facts, counters, zip(*map(json.loads, copies), strict=True), strict=True
        ):
            for value in _values(fact, stored) or [None]:
                counter[value] += count
    return photos.total(), counters


def known_values(db: sqlite3.Connection, fact: Fact) -> set[str]:
    rows = db.execute(f"SELECT DISTINCT {_COUNTED.get(fact.name, fact.column)} FROM facts")
    return _values(fact, (stored for (stored,) in rows))


def _values(fact: Fact, stored: Iterable[str | None]) -> set[str]:
    """Each level of a list's item is a value by itself."""
    given = set(filter(None, stored))
    if not fact.is_list:
        return given
    return {level for items in given for item in json.loads(items) for level in item.split(LEVEL)}


def names_with(
    db: sqlite3.Connection, words: list[str], most: int, *, is_unfinished: bool = False
) -> Iterator[bytes]:
    """Some indexed files' names with all these words, in any order. The last word may be unfinished."""
    wanted = " ".join(f'"{word}"' for word in words) + "*" * is_unfinished
    query = """SELECT name FROM name_words CROSS JOIN files ON id = name_words.rowid
               WHERE name_words MATCH ? AND content_id IS NOT NULL LIMIT ?"""
    return (name for (name,) in (db.execute(query, (wanted, most)) if words else ()))


def failed_texts(db: sqlite3.Connection) -> int:
    query = "SELECT count(*) FROM texts WHERE text IS NULL AND content_id IN (SELECT content_id FROM files)"
    return int(db.execute(query).fetchone()[0])


def has_texts(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM texts WHERE text IS NOT NULL").fetchone())
