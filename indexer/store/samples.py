"""What a dataset says of each picture: its fields, and the other parts of its sample."""

import json
import os
import sqlite3
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from indexer.disk.paths import span, split
from indexer.facts import words
from indexer.facts.record import TEXT
from indexer.sources import Location, fields
from indexer.store.conditions import values_of_field

if TYPE_CHECKING:
    from indexer.sources.samples import Sample

LISTER_VERSION = 2  # Raise it when listing improves: every archive is then listed again.
_NAMES_FROM = 1000  # Samples.

Row = tuple[bytes, bytes, str, str, str | None]


class Part(NamedTuple):
    ending: bytes
    path: bytes
    location: Location


def as_row(sample: "Sample") -> Row:
    """The scanner makes these, which spares the supervisor."""
    parts = [(os.fsdecode(ending), size, place) for ending, size, place in sample.parts]
    return (
        sample.folder,
        sample.name,
        *_stored(sample.fields),
        json.dumps(parts, separators=(",", ":")) if parts else None,
    )


def _stored(found: dict[str, Any]) -> tuple[str, str]:
    tokens = words.padded([words.tokens(TEXT, fields.caption(found) or "")])
    return json.dumps(found, ensure_ascii=False, separators=(",", ":")), tokens


def parts(db: sqlite3.Connection, file_id: int, path: bytes, member: Location) -> list[Part]:
    """Of a member's sample, with itself, in the archive's order. It has none if it is alone, or a row."""
    from indexer.sources.samples import key_of

    row = db.execute("SELECT parts FROM samples WHERE file_id = ? AND parts NOTNULL", (file_id,)).fetchone()
    stored = json.loads(row[0]) if row else []
    folder, name = split(path)
    has_dots = any("." in ending for ending, _, place in stored if place == member.place)
    start = folder + (key_of(name) if has_dots else name.rpartition(b".")[0]) + b"."
    return [
        Part(
            os.fsencode(ending),
            path if place == member.place else start + os.fsencode(ending),
            member._replace(stamp=member.stamp._replace(size=size), place=place),
        )
        for ending, size, place in stored
    ]


def drop_below(db: sqlite3.Connection, folder: bytes) -> None:
    db.execute(
        """DELETE FROM samples WHERE file_id IN (SELECT files.id FROM folders CROSS JOIN files
           ON folder_id = folders.id WHERE path >= ? AND path < ? AND away_on = 0)""",
        span(folder),
    )


def add(db: sqlite3.Connection, rows: list[Row]) -> None:
    """For files that have none. One that is kept out by hand gets none."""
    query = """INSERT OR IGNORE INTO samples SELECT files.id, ?3, ?4, ?5
               FROM folders CROSS JOIN files ON folder_id = folders.id
               WHERE path = ?1 AND away_on = 0 AND name = ?2
                   AND NOT EXISTS (SELECT 1 FROM verdicts WHERE file_id = files.id AND reason = 'manual')
               RETURNING file_id, words"""
    _insert(db, query, rows)


def replace_loose(db: sqlite3.Connection, by_file: Mapping[int, dict[str, Any] | None]) -> None:
    """For files whose sidecars have been read. A member's fields are left to its archive's listing."""
    query = "DELETE FROM samples WHERE file_id = ?1 AND NOT EXISTS (SELECT 1 FROM members WHERE file_id = ?1)"
    db.executemany(query, [(file_id,) for file_id in by_file])
    query = """INSERT OR IGNORE INTO samples SELECT id, ?2, ?3, NULL FROM files WHERE id = ?1
               RETURNING file_id, words"""
    _insert(db, query, [(file_id, *_stored(found)) for file_id, found in by_file.items() if found])


def _insert(db: sqlite3.Connection, query: str, rows: Iterable[tuple[object, ...]]) -> None:
    added = [found for row in rows for found in db.execute(query, row).fetchall() if found[1]]
    db.executemany("INSERT INTO sample_words (rowid, words) VALUES (?, ?)", sorted(added))


def fields_of(db: sqlite3.Connection, file_ids: Iterable[int]) -> dict[int, dict[str, Any]]:
    query = "SELECT file_id, fields FROM json_each(?) CROSS JOIN samples ON file_id = value"
    return {file_id: json.loads(text) for file_id, text in db.execute(query, (json.dumps([*file_ids]),))}


def has_field(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute(f"SELECT 1 FROM {values_of_field(name, '?')}", (name,)).fetchone())


def some_names(db: sqlite3.Connection) -> list[str]:
    query = "SELECT DISTINCT key FROM (SELECT fields FROM samples LIMIT ?), json_each(fields)"
    return [name for (name,) in db.execute(query, (_NAMES_FROM,))]


def unread_archives(
    db: sqlite3.Connection, folders: tuple[bytes, ...] = (), *, only_online: bool = False
) -> int:
    """Those whose samples a build has yet to read: in these folders, or anywhere."""
    query = """SELECT path FROM archives CROSS JOIN folders ON folders.id = folder_id
               WHERE (member_count IS NULL OR coalesce(json_extract(listed_with, '$.version'), 0) < ?)
                   AND NOT (? AND offline)
                   AND EXISTS (SELECT 1 FROM members WHERE archive_id = archives.id)"""
    paths = (path for (path,) in db.execute(query, (LISTER_VERSION, only_online)))
    return sum(
        not folders or path.startswith(folders) or any(f.startswith(path) for f in folders) for path in paths
    )
