"""Writing facts: a file's record, and the words of its name."""

import json
import sqlite3
from collections.abc import Collection, Iterable

from indexer.disk.paths import Stamp
from indexer.facts import words
from indexer.facts.record import OWN_DATES, Facts
from indexer.store import bulk, notes

FACTS_VERSION, NAMES_INDEXED = "facts_version", "names_indexed"  # Notes.
_NAMES_WRITTEN = "names_written"
_NAMES_AT_ONCE = 20_000
_WORDS = (
    ("fact_words", "file_id", "facts"),
    ("text_words", "content_id", "texts"),
    ("sample_words", "file_id", "samples"),
)
_COLUMNS = ", ".join(Facts._fields)
_INSERT = f"INSERT INTO facts (file_id, {_COLUMNS}) VALUES (?{', ?' * len(Facts._fields)})"
# A file that was edited after the scan says nothing about the content on its row.
_CONTENT_OF_UNCHANGED = "SELECT content_id FROM files WHERE id = ?1 AND size = ?2 AND mtime_ns = ?3"


def replace(db: sqlite3.Connection, file_ids: Collection[int], found: Iterable[tuple[int, Facts]]) -> None:
    """These files have been read, and those in `found` have facts."""
    if not file_ids:
        return
    ends = min(file_ids), max(file_ids)
    if db.execute("SELECT 1 FROM facts WHERE file_id BETWEEN ? AND ?", ends).fetchone():
        bulk.for_keys(db, "DELETE FROM facts WHERE file_id IN ({rows})", sorted(file_ids))
    if not (rows := sorted(found)):
        return
    db.executemany(_INSERT, [(file_id, *row) for file_id, row in rows])
    cells = {row.cell for _, row in rows if row.cell is not None}
    bulk.for_keys(db, "INSERT OR IGNORE INTO cells (id) VALUES {rows}", cells)
    if with_words := [file_id for file_id, row in rows if row.words]:
        db.execute(
            """INSERT INTO fact_words (rowid, words)
               SELECT file_id, words FROM json_each(?) CROSS JOIN facts ON file_id = value""",
            (json.dumps(with_words),),
        )


def correct_dates(db: sqlite3.Connection, read: Iterable[tuple[int, Stamp, Facts | None]]) -> None:
    """For files whose content was known: an earlier reader may have missed its date, or taken a wrong one."""
    db.executemany(
        f"UPDATE contents SET taken = ?4 WHERE id = ({_CONTENT_OF_UNCHANGED}) AND taken IS NOT ?4",
        [
            (file_id, stamp.size, stamp.mtime_ns, row and row.taken)
            for file_id, stamp, row in read
            if row is None or row.taken_from in (None, *OWN_DATES)
        ],
    )


def content_if_unchanged(db: sqlite3.Connection, file_id: int, stamp: Stamp) -> int | None:
    row = db.execute(_CONTENT_OF_UNCHANGED, (file_id, stamp.size, stamp.mtime_ns)).fetchone()
    return row[0] if row else None


# Names


def index_names(db: sqlite3.Connection) -> bool:
    """Some more of those that are new. False once there are none."""
    done = notes.get(db, NAMES_INDEXED)
    query = "SELECT id, name FROM files WHERE id > ? ORDER BY id LIMIT ?"
    if not (rows := db.execute(query, (done or 0, _NAMES_AT_ONCE)).fetchall()):
        return False
    written = notes.get(db, _NAMES_WRITTEN) or 0
    if done is None:
        db.execute("INSERT INTO name_words (name_words) VALUES ('delete-all')")
        written = 0
    file_ids, names = zip(*rows, strict=True)
    db.executemany(
        "INSERT INTO name_words (rowid, words) VALUES (?, ?)",
        zip(file_ids, words.in_names(names), strict=True),
    )
    notes.leave(db, NAMES_INDEXED, file_ids[-1])
    notes.leave(db, _NAMES_WRITTEN, written + len(rows))
    return True


def purge(db: sqlite3.Connection, *, at_once: bool) -> None:
    """Drops what is left of files that are gone. Their names otherwise stay until they are the most."""
    written = notes.get(db, _NAMES_WRITTEN) or 0
    if at_once or written > 2 * db.execute("SELECT count(*) FROM files").fetchone()[0]:
        db.execute("DELETE FROM notes WHERE name IN (?, ?)", (NAMES_INDEXED, _NAMES_WRITTEN))
        db.execute("INSERT INTO name_words (name_words) VALUES ('delete-all')")
    if at_once:
        db.execute("DELETE FROM cells WHERE NOT EXISTS (SELECT 1 FROM facts WHERE cell = cells.id)")
        db.execute("DELETE FROM places WHERE NOT EXISTS (SELECT 1 FROM cells WHERE place_id = places.id)")
        db.execute(
            """DELETE FROM area_names WHERE area NOT IN (SELECT value FROM places, json_each(
                   json_array(town, city, region, country)) WHERE value IS NOT NULL)"""
        )
        for index, key, table in _WORDS:
            # A deleted token can stay in it.
            db.execute(f"INSERT INTO {index} ({index}) VALUES ('delete-all')")
            db.execute(
                f"INSERT INTO {index} (rowid, words) SELECT {key}, words FROM {table} WHERE words != ''"
            )
