"""What the search for duplicates asks: within one set of files, and between two sides."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from indexer.disk.paths import span, split
from indexer.facts.pairing import PICASA
from indexer.store import bulk, catalogue, lookup
from indexer.store.conditions import Filters
from indexer.store.lookup import SETTLED
from indexer.store.selection import Selection
from indexer.store.vector_search import Ids


def passing_files(db: sqlite3.Connection, filters: Filters) -> dict[int, int]:
    """The content of each indexed or offline file that passes."""
    selection = Selection(db, filters, live_clips=True)
    files, tests = selection.files()
    query = f"""SELECT files.id, content_id FROM {files} CROSS JOIN folders ON folders.id = folder_id
                WHERE content_id IS NOT NULL AND {SETTLED} AND {tests}"""
    return dict(selection.run(query))


def sketches(db: sqlite3.Connection, model_id: int) -> Iterator[tuple[int, bytes, str | None]]:
    """Each still picture that an indexed or offline file holds, with its sketch and its camera date."""
    return db.execute(
        f"""SELECT content_id, sketch, taken FROM vectors CROSS JOIN contents ON contents.id = content_id
            WHERE +model_id = ? AND duration_ms IS NULL
              AND EXISTS (SELECT 1 FROM files CROSS JOIN folders ON folders.id = folder_id
                          WHERE files.content_id = vectors.content_id AND {SETTLED})""",
        (model_id,),
    )


def copied_contents(db: sqlite3.Connection) -> list[int]:
    query = "SELECT content_id FROM files WHERE content_id IS NOT NULL GROUP BY 1 HAVING count(*) > 1"
    return [content_id for (content_id,) in db.execute(query)]


def pending_in_a_switch(db: sqlite3.Connection) -> set[int]:
    """Files that count as settled, though a scan may have found them changed."""
    query = "SELECT file_id FROM models CROSS JOIN encode_jobs WHERE role = 'target'"
    return {file_id for (file_id,) in db.execute(query)}


def with_partners(db: sqlite3.Connection, file_ids: Iterable[int]) -> set[int]:
    """The files among these that have a companion in their own folder."""
    found = catalogue.companions(db, file_ids)
    return {
        file.id
        for file in lookup.by_ids(db, found).values()
        if any(split(path)[0] == split(file.path)[0] for _, path in found[file.id])
    }


def with_sidecars(db: sqlite3.Connection, file_ids: Iterable[int]) -> set[int]:
    """Picasa's lies beside all the photos of a folder, and counts only where it may have said something."""
    query = f"""SELECT file_id FROM json_each(?) CROSS JOIN sidecars ON sidecars.file_id = value
                LEFT JOIN facts USING (file_id)
                WHERE names != x'{PICASA.hex()}' OR coalesce(people, rating, tags, caption) NOTNULL"""
    return {file_id for (file_id,) in bulk.select(db, query, file_ids)}


class Side(NamedTuple):
    folder: bytes
    but: bytes | None  # The other side, if it lies in this one.

    def holds(self, path: bytes) -> bool:
        return path.startswith(self.folder) and not (self.but and path.startswith(self.but))


def content_ids(db: sqlite3.Connection, side: Side) -> Ids:
    """In order, and each once."""
    rows = db.execute(
        """SELECT content_id FROM folders CROSS JOIN files ON folder_id = folders.id
           WHERE path >= ? AND path < ? AND NOT (path >= ? AND path < ?) AND +content_id IS NOT NULL""",
        (*span(side.folder), *(span(side.but) if side.but else (b"", b""))),
    )
    return np.unique(np.fromiter((content_id for (content_id,) in rows), np.int64))


def pictures(
    db: sqlite3.Connection, model_id: int, ids: Iterable[int]
) -> list[tuple[int, int, int, bytes, bytes]]:
    """Id, width, height, sketch and vector, for the still pictures that have one."""
    query = """SELECT contents.id, width, height, sketch, vector FROM json_each(?)
               CROSS JOIN contents ON contents.id = value
               CROSS JOIN vectors ON content_id = contents.id AND model_id = ? WHERE duration_ms IS NULL"""
    return bulk.select(db, query, ids, model_id).fetchall()
