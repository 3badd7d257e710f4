"""The job table. pending → claimed → done; after a death, claimed → suspect ⇄ trying.

A job of another kind than 'encode' is for a file that is indexed already, and can never cost it that.
"""

import sqlite3
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from indexer.store import bulk
from indexer.workers import scoreboard

_WITH_PATHS = "CROSS JOIN files ON files.id = file_id CROSS JOIN folders ON folders.id = folder_id"

# Encoding reads a file's facts too, and its words are queued again afterwards.
OR_TAKE_OVER = "ON CONFLICT DO UPDATE SET kind = 'encode', is_unchanged = 1 WHERE kind != 'encode'"

Pending = tuple[int, bytes, int, bytes | None]  # Id, path, root and member.


class Suspect(NamedTuple):
    id: int
    path: bytes
    root: int
    member: bytes | None
    deaths: int
    kind: str = "encode"
    strikes: int = 0


def _of_roots(root_ids: Collection[int]) -> str:
    return f"root_id IN ({','.join(str(int(root_id)) for root_id in root_ids)})"


def _within(root_ids: Collection[int]) -> str:
    return f"NOT offline AND {_of_roots(root_ids)}"


def queue(db: sqlite3.Connection, file_id: int) -> bool:
    """For a file that may have changed. True if it was not pending yet."""
    if db.execute(
        "UPDATE jobs SET is_unchanged = 0 WHERE file_id = ? AND kind = 'encode'", (file_id,)
    ).rowcount:
        return False
    db.execute("INSERT OR REPLACE INTO jobs (file_id) VALUES (?)", (file_id,))
    return True


def queue_unencoded(
    db: sqlite3.Connection, model_id: int, root_ids: Collection[int], *, full_quality: bool
) -> None:
    """Queues the files whose content lacks this model's vector, or one of full quality."""
    db.execute(
        f"""INSERT INTO jobs (file_id, is_unchanged)
            SELECT files.id, 1 FROM files JOIN folders ON folders.id = folder_id
            WHERE content_id IS NOT NULL AND {_of_roots(root_ids)} AND NOT EXISTS (
                SELECT 1 FROM vectors
                WHERE content_id = files.content_id AND model_id = ? AND full_quality >= ?
            ) {OR_TAKE_OVER}""",
        (model_id, full_quality),
    )


def count(db: sqlite3.Connection, root_ids: Collection[int], kind: str = "encode") -> int:
    query = f"SELECT count(*) FROM jobs {_WITH_PATHS} WHERE kind = ? AND {_within(root_ids)}"
    return int(db.execute(query, (kind,)).fetchone()[0])


def pending(
    db: sqlite3.Connection, root_ids: Collection[int], after_id: int, limit: int, kind: str = "encode"
) -> list[Pending]:
    rows = db.execute(
        f"""SELECT file_id, CAST(path || name AS BLOB), root_id, member
            FROM jobs INDEXED BY jobs_pending {_WITH_PATHS}
            WHERE state = 'pending' AND kind = ? AND file_id > ? AND {_within(root_ids)}
            ORDER BY file_id LIMIT ?""",
        (kind, after_id, limit),
    )
    return rows.fetchall()


def claim(db: sqlite3.Connection, found: list[Pending]) -> None:
    """The caller commits before it hands any to a worker."""
    first, last, update = found[0][0], found[-1][0], "UPDATE jobs SET state = 'claimed' WHERE file_id"
    if last - first + 1 == len(found):  # As it nearly always is.
        db.execute(f"{update} BETWEEN ? AND ?", (first, last))
    else:
        bulk.for_keys(db, f"{update} IN ({{rows}})", (row[0] for row in found))


def suspects(db: sqlite3.Connection) -> list[Suspect]:
    """The likeliest first. Offline ones wait."""
    rows = db.execute(
        f"""SELECT file_id, CAST(path || name AS BLOB), root_id, member, deaths, kind, strikes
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


def begin_attempt(db: sqlite3.Connection, file_id: int) -> None:
    db.execute("UPDATE jobs SET state = 'trying' WHERE file_id = ?", (file_id,))


def end_attempt(db: sqlite3.Connection, file_id: int) -> None:
    """The run survived it, which clears it."""
    db.execute("UPDATE jobs SET state = 'claimed', deaths = 0, strikes = 0 WHERE file_id = ?", (file_id,))


def on_trial(db: sqlite3.Connection) -> list[tuple[int, bytes, int | None, int]]:
    """The id, path, `died_at` and `interruptions` of each job that is being tried."""
    query = f"""SELECT file_id, CAST(path || name AS BLOB), died_at, interruptions
                FROM jobs INDEXED BY jobs_in_hand {_WITH_PATHS}
                WHERE state != 'pending' AND state = 'trying'"""
    return db.execute(query).fetchall()


def excuse(db: sqlite3.Connection, file_id: int) -> None:
    """Ends an attempt that was cut short from outside."""
    query = "UPDATE jobs SET state = 'suspect', interruptions = interruptions + 1 WHERE file_id = ?"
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


def finish(db: sqlite3.Connection, file_ids: Iterable[int]) -> list[int]:
    """Returns those that had a job. The others have meanwhile left the index."""
    rows = bulk.for_keys(db, "SELECT file_id FROM jobs WHERE file_id IN ({rows})", file_ids)
    bulk.execute(db, "DELETE FROM jobs WHERE file_id IN ({rows})", rows)
    return [file_id for (file_id,) in rows]


def finish_if_encoded(db: sqlite3.Connection, file_id: int, model_id: int) -> bool:
    """Ends the job of an unchanged file that has this model's vector, of whatever quality."""
    query = """DELETE FROM jobs WHERE file_id = ?1 AND is_unchanged AND EXISTS (
                   SELECT 1 FROM files CROSS JOIN vectors USING (content_id)
                   WHERE files.id = ?1 AND model_id = ?2
               )"""
    return bool(db.execute(query, (file_id, model_id)).rowcount)


def note(db: sqlite3.Connection, name: str) -> int | None:
    row = db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
    return int(row[0]) if row else None


def leave_note(db: sqlite3.Connection, name: str, value: int) -> None:
    if note(db, name) != value:
        db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))
