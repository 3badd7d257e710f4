"""The job table. pending → claimed → done; after a death, claimed → suspect ⇄ trying.

A file has at most one job of each kind. A build works on one kind at a time, so to the pipeline and the
scoreboard a job's id is its file's.
"""

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from indexer.disk.paths import span, split
from indexer.store import bulk
from indexer.workers import scoreboard

ENCODE = "encode"  # The one kind that keeps a file from counting as indexed.
_WITH_PATHS = "CROSS JOIN files ON files.id = file_id CROSS JOIN folders ON folders.id = folder_id"

Pending = tuple[int, bytes, int]  # Id, path and root.


class Suspect(NamedTuple):
    id: int
    path: bytes
    root: int
    deaths: int
    kind: str
    strikes: int


def _of_roots(root_ids: Collection[int]) -> str:
    return f"root_id IN ({','.join(str(int(root_id)) for root_id in root_ids)})"


def _within(root_ids: Collection[int]) -> str:
    return f"NOT offline AND {_of_roots(root_ids)}"


def queue(db: sqlite3.Connection, file_id: int) -> bool:
    """For a file that may have changed. True if it was not pending yet."""
    unsure = "UPDATE jobs SET is_unchanged = 0 WHERE file_id = ? AND kind = ?"
    if db.execute(unsure, (file_id, ENCODE)).rowcount:
        return False
    db.execute("INSERT INTO jobs (file_id) VALUES (?)", (file_id,))
    return True


def queue_unencoded(
    db: sqlite3.Connection, model_id: int, root_ids: Collection[int], *, full_quality: bool
) -> None:
    """Queues the files whose content lacks this model's vector, or one of full quality."""
    db.execute(
        f"""INSERT OR IGNORE INTO jobs (file_id, is_unchanged)
            SELECT files.id, 1 FROM files JOIN folders ON folders.id = folder_id
            WHERE content_id IS NOT NULL AND {_of_roots(root_ids)} AND NOT EXISTS (
                SELECT 1 FROM vectors
                WHERE content_id = files.content_id AND model_id = ? AND full_quality >= ?
            )""",
        (model_id, full_quality),
    )


def queue_selected(db: sqlite3.Connection, kind: str, query: str, values: Sequence[object] = ()) -> None:
    """`query` selects the `id` of files. One that is still to be encoded is left for later."""
    db.execute(
        f"""INSERT OR IGNORE INTO jobs (kind, file_id) SELECT ?, id FROM ({query})
            WHERE NOT EXISTS (SELECT 1 FROM encode_jobs WHERE file_id = id)""",
        (kind, *values),
    )


def queue_contents(
    db: sqlite3.Connection,
    kind: str,
    root_ids: Collection[int],
    changed: Iterable[bytes] | None,
    test: str,
    values: Sequence[object] = (),
) -> None:
    """One file of each row of `contents` that passes `test`.

    With `changed`, only in the folders at, below and right around those paths.
    """
    if not root_ids:
        return
    query = f"""SELECT min(files.id) AS id FROM files CROSS JOIN contents ON contents.id = content_id
                WHERE folder_id IN (SELECT id FROM folders WHERE {{where}} AND NOT offline) AND {test}
                GROUP BY content_id"""
    where, roots = "root_id IN (SELECT value FROM json_each(?))", json.dumps(list(root_ids))
    if changed is None:
        queue_selected(db, kind, query.replace("{where}", where), (roots, *values))
        return
    tops = {os.path.join(path, b"") for path in changed}
    around = {split(top[:-1] or top)[0] for top in tops}
    query = query.replace("{where}", f"+{where} AND path >= ? AND path < ?")
    for ends in (*map(span, tops), *((one, one + b"\0") for one in around)):
        queue_selected(db, kind, query, (roots, *ends, *values))


def call_off(db: sqlite3.Connection, kind: str, root_ids: Collection[int]) -> None:
    chosen = f"SELECT file_id FROM jobs {_WITH_PATHS} WHERE kind = ?1 AND {_of_roots(root_ids)}"
    db.execute(f"DELETE FROM jobs WHERE kind = ?1 AND file_id IN ({chosen})", (kind,))


def left(db: sqlite3.Connection, kind: str, most: int = -1) -> int:
    """In the whole index. It asks in two parts, since each has an index of its own."""
    query = """SELECT 1 FROM jobs INDEXED BY jobs_pending WHERE kind = ?1 AND state = 'pending' UNION ALL
               SELECT 1 FROM jobs INDEXED BY jobs_in_hand WHERE kind = ?1 AND state != 'pending' LIMIT ?2"""
    return int(db.execute(f"SELECT count(*) FROM ({query})", (kind, most)).fetchone()[0])


def count(db: sqlite3.Connection, root_ids: Collection[int], kind: str = ENCODE) -> int:
    query = f"SELECT count(*) FROM jobs {_WITH_PATHS} WHERE kind = ? AND {_within(root_ids)}"
    return int(db.execute(query, (kind,)).fetchone()[0])


def pending(
    db: sqlite3.Connection, root_ids: Collection[int], after_id: int, limit: int, kind: str = ENCODE
) -> list[Pending]:
    rows = db.execute(
        f"""SELECT file_id, CAST(path || name AS BLOB), root_id
            FROM jobs INDEXED BY jobs_pending {_WITH_PATHS}
            WHERE state = 'pending' AND kind = ? AND file_id > ? AND {_within(root_ids)}
            ORDER BY file_id LIMIT ?""",
        (kind, after_id, limit),
    )
    return rows.fetchall()


def claim(db: sqlite3.Connection, kind: str, found: list[Pending]) -> None:
    """The caller commits before it hands any to a worker."""
    first, last = found[0][0], found[-1][0]
    update = f"UPDATE jobs SET state = 'claimed' WHERE kind = '{kind}' AND file_id"
    if last - first + 1 == len(found):  # As it nearly always is.
        db.execute(f"{update} BETWEEN ? AND ?", (first, last))
    else:
        bulk.for_keys(db, f"{update} IN ({{rows}})", (row[0] for row in found))


def suspects(db: sqlite3.Connection) -> list[Suspect]:
    """The likeliest first. Offline ones wait."""
    rows = db.execute(
        f"""SELECT file_id, CAST(path || name AS BLOB), root_id, deaths, kind, strikes
            FROM jobs INDEXED BY jobs_in_hand {_WITH_PATHS}
            WHERE state != 'pending' AND state = 'suspect' AND NOT offline
            ORDER BY deaths DESC, strikes DESC, file_id"""
    )
    return list(map(Suspect._make, rows))


def in_hand(db: sqlite3.Connection) -> list[int]:
    return [
        row[0]
        for row in db.execute("SELECT file_id FROM jobs INDEXED BY jobs_in_hand WHERE state != 'pending'")
    ]


def open_now(folder: Path, in_hand: Collection[int]) -> Mapping[int, int | None]:
    """The jobs in hand whose files a decoder has open, or had when it died, each with its steps.

    All of them, where no scoreboard can be trusted. One that names any other job is some other run's.
    """
    steps = scoreboard.steps_by_job(folder)
    return steps if steps is not None and steps.keys() <= set(in_hand) else dict.fromkeys(in_hand)


def begin_attempt(db: sqlite3.Connection, kind: str, file_id: int) -> None:
    db.execute("UPDATE jobs SET state = 'trying' WHERE file_id = ? AND kind = ?", (file_id, kind))


def end_attempt(db: sqlite3.Connection, kind: str, file_id: int) -> None:
    """The run survived it, which clears it."""
    query = "UPDATE jobs SET state = 'claimed', deaths = 0, strikes = 0 WHERE file_id = ? AND kind = ?"
    db.execute(query, (file_id, kind))


def on_trial(db: sqlite3.Connection) -> list[tuple[int, bytes, int | None, int]]:
    """The id, path, `died_at` and `interruptions` of each job that is being tried."""
    query = f"""SELECT file_id, CAST(path || name AS BLOB), died_at, interruptions
                FROM jobs INDEXED BY jobs_in_hand {_WITH_PATHS}
                WHERE state != 'pending' AND state = 'trying'"""
    return db.execute(query).fetchall()


def excuse(db: sqlite3.Connection, file_id: int) -> None:
    """Ends an attempt that was cut short from outside."""
    query = """UPDATE jobs SET state = 'suspect', interruptions = interruptions + 1
               WHERE file_id = ? AND state = 'trying'"""
    db.execute(query, (file_id,))


def mark_suspects(db: sqlite3.Connection, steps: Mapping[int, int | None], *, whole_run: bool) -> None:
    """The run or decoder that held these jobs died. A step is None if the file may not have been open."""
    db.executemany(
        """UPDATE jobs SET state = 'suspect', died_at = ?2, deaths = deaths + (state = 'trying' AND ?3),
               strikes = strikes + (state = 'trying' OR state = 'claimed' AND ?2 IS NOT NULL)
           WHERE file_id = ?1 AND state != 'pending'""",
        [(file_id, step, whole_run) for file_id, step in steps.items()],
    )


def put_back(db: sqlite3.Connection, file_ids: Iterable[int]) -> None:
    """An orderly end: nothing new is suspected, and nothing is cleared."""
    db.executemany(
        "UPDATE jobs SET state = CASE state WHEN 'claimed' THEN 'pending' ELSE 'suspect' END"
        " WHERE file_id = ? AND state IN ('claimed', 'trying')",
        [(file_id,) for file_id in file_ids],
    )


def finish(db: sqlite3.Connection, kind: str, file_ids: Iterable[int]) -> list[int]:
    """Returns those that had a job. The others have meanwhile left the index."""
    query = f"DELETE FROM jobs WHERE kind = '{kind}' AND file_id IN ({{rows}}) RETURNING file_id"
    return sorted(file_id for (file_id,) in bulk.for_keys(db, query, file_ids))


def exists(db: sqlite3.Connection, kind: str, file_id: int) -> bool:
    return bool(db.execute("SELECT 1 FROM jobs WHERE file_id = ? AND kind = ?", (file_id, kind)).fetchone())


def finish_if_encoded(db: sqlite3.Connection, kind: str, file_id: int, model_id: int) -> bool:
    """Ends a job that only asks for another vector, if the file has this model's, of any quality."""
    query = """DELETE FROM jobs WHERE file_id = ?1 AND kind = ?2 AND is_unchanged AND EXISTS (
                   SELECT 1 FROM files CROSS JOIN vectors USING (content_id)
                   WHERE files.id = ?1 AND model_id = ?3
               )"""
    return bool(db.execute(query, (file_id, kind, model_id)).rowcount)
