"""What tells that several contents are one shot, or one burst, and which of them is the best."""

import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

from indexer.store import bulk, catalogue, videos
from indexer.store.selection import Selection


class Merits(NamedTuple):
    """What the best file of a stack is chosen by."""

    file_id: int
    content_id: int
    rating: int
    is_edited: bool
    is_raw: bool
    pixels: int
    sharpness: float | None
    taken: str | None


def merits(db: sqlite3.Connection, content_ids: Iterable[int]) -> list[Merits]:
    """Of all files that hold these contents."""
    query = """SELECT files.id, content_id, coalesce(rating, 0), is_edited IS 1, kind IS 'raw',
                   width * height, sharpness, contents.taken
               FROM json_each(?) CROSS JOIN files ON content_id = value
               CROSS JOIN contents ON contents.id = content_id LEFT JOIN facts ON file_id = files.id"""
    return list(map(Merits._make, bulk.select(db, query, content_ids)))


def sharpness(db: sqlite3.Connection, content_ids: Iterable[int]) -> dict[int, float | None]:
    query = "SELECT contents.id, sharpness FROM json_each(?) CROSS JOIN contents ON contents.id = value"
    return dict(bulk.select(db, query, content_ids))


def least_sharp(selection: Selection, count: int) -> list[int]:
    """The contents that pass. Those that have no sharpness come last."""
    files, tests = selection.files()
    query = f"""SELECT id FROM contents WHERE id IN (SELECT content_id FROM {files} WHERE {tests})
                ORDER BY sharpness NULLS LAST, id LIMIT :most"""
    return [content_id for (content_id,) in selection.run(query, most=count)]


def _is_timed(table: str) -> str:
    """A photo with a file and a time of day. A date alone, as scans get, reads as midnight."""
    is_still = f"{table}.duration_ms IS NULL"
    return f"{is_still} AND {table}.orphaned_at IS NULL AND {table}.taken NOT LIKE '% 00:00:00'"


def crowded_seconds(db: sqlite3.Connection, content_ids: Iterable[int], gap: int) -> set[int]:
    """The second, counted from 1970, of each photo that has another within `gap` seconds."""
    query = f"""SELECT CAST(strftime('%s', own.taken) AS INTEGER)
        FROM json_each(?) CROSS JOIN contents own ON own.id = value
        WHERE {_is_timed("own")} AND EXISTS (
            SELECT 1 FROM contents WHERE id != own.id AND taken
            BETWEEN datetime(own.taken, '-{gap:d} seconds') AND datetime(own.taken, '+{gap:d} seconds'))"""
    return {second for (second,) in bulk.select(db, query, content_ids)}


def frames_at(db: sqlite3.Connection, model_id: int, second: int, most: int) -> list[tuple[Any, ...]]:
    """The content, camera, sketch and vector of each photo of that second."""
    return db.execute(
        f"""SELECT contents.id, (
                SELECT min(camera) FROM files CROSS JOIN facts ON file_id = files.id
                WHERE files.content_id = contents.id
            ), sketch, vector
            FROM contents CROSS JOIN vectors ON content_id = contents.id AND model_id = ?
            WHERE contents.taken = datetime(?, 'unixepoch') AND {_is_timed("contents")} LIMIT ?""",
        (model_id, second, most),
    ).fetchall()


def raw_pairs(db: sqlite3.Connection, content_ids: Iterable[int]) -> set[tuple[int, int]]:
    """Each of these contents, with the other half of each RAW and JPEG pair that it is in."""
    of_files = "SELECT files.id, content_id FROM json_each(?) CROSS JOIN files ON {} = value"
    contents = dict(bulk.select(db, of_files.format("content_id"), content_ids))
    pairs = [(one, other) for one, found in catalogue.companions(db, contents).items() for other, _ in found]
    contents |= bulk.select(db, of_files.format("files.id"), (other for _, other in pairs))
    joined = {(contents[one], contents[other]) for one, other in pairs}
    clips = videos.durations(db, {content for pair in joined for content in pair}).keys()  # Of Live Photos.
    return {pair for pair in joined if clips.isdisjoint(pair)}
