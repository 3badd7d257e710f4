"""The places that a library has been to, and the cells that lie in each."""

import sqlite3
from datetime import datetime

from indexer.facts import words
from indexer.facts.record import FACTS, Located
from indexer.store import bulk


def unlocated(db: sqlite3.Connection, limit: int) -> list[int]:
    return [cell for (cell,) in db.execute("SELECT id FROM cells WHERE place_id IS NULL LIMIT ?", (limit,))]


def are_none(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT 1 FROM places").fetchone()


def record(db: sqlite3.Connection, located: Located) -> None:
    db.executemany("INSERT OR REPLACE INTO places VALUES (?, ?, ?, ?, ?, ?, ?, ?)", located.places)
    bulk.execute(db, "INSERT OR IGNORE INTO area_names VALUES {rows}", located.names)
    db.executemany("UPDATE cells SET place_id = ? WHERE id = ?", located.cells)


def localise_dates(db: sqlite3.Connection, limit: int) -> bool:
    """Puts some dates that were given in UTC into their place's time. False once there are none."""
    rows = db.execute(
        """SELECT file_id, utc, zone FROM facts INDEXED BY facts_in_utc CROSS JOIN cells ON cells.id = cell
           LEFT JOIN places ON places.id = place_id
           WHERE utc IS NOT NULL AND cell IS NOT NULL AND place_id IS NOT NULL LIMIT ?""",
        (limit,),
    ).fetchall()
    db.executemany(
        "UPDATE facts SET taken = coalesce(?, taken), utc = NULL WHERE file_id = ?",
        [(_local_time(utc, zone), file_id) for file_id, utc, zone in rows],
    )
    return bool(rows)


def _local_time(utc: int, zone: str | None) -> str | None:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return datetime.fromtimestamp(utc, ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M:%S") if zone else None
    except (ZoneInfoNotFoundError, OSError):  # A zone newer than this system, or Windows before 1970.
        return None


def called(db: sqlite3.Connection, name: str) -> list[int]:
    """Every place in a town, city, region or country of this name."""
    rows = db.execute("SELECT area FROM area_names WHERE name = ?", (words.folded_place(name),))
    if not (areas := [area for (area,) in rows]):
        return []
    query = """WITH areas AS (SELECT value FROM json_each(?))
               SELECT id FROM places
               WHERE town IN areas OR city IN areas OR region IN areas OR country IN areas"""
    return [place_id for (place_id,) in bulk.select(db, query, areas)]


def is_known(db: sqlite3.Connection, name: str) -> bool:
    """Whether a file is there, by its position or by what is written in it."""
    query = """SELECT 1 FROM cells CROSS JOIN facts ON cell = cells.id
               WHERE place_id IN (SELECT value FROM json_each(?))"""
    if bulk.select(db, query, called(db, name)).fetchone():
        return True
    return has_token(db, words.whole(FACTS["place"].letter, words.folded_place(name)))


def has_token(db: sqlite3.Connection, token: str) -> bool:
    query = "SELECT rowid FROM fact_words WHERE fact_words MATCH ?"
    return bool(db.execute(query, (f'"{token}"',)).fetchone())


def parts_of(db: sqlite3.Connection, name: str) -> list[str]:
    """In "Paris, Texas" or "Paris Texas" each part narrows the other, unless all of it is one name."""
    parts = name.split()
    if (len(parts) < 2 and "," not in name) or is_known(db, name):
        return [name]
    if "," in name:
        return list(filter(words.words, name.split(",")))
    halves = ([" ".join(parts[:cut]), " ".join(parts[cut:])] for cut in range(1, len(parts)))
    return next((pair for pair in halves if all(is_known(db, half) for half in pair)), [name])
