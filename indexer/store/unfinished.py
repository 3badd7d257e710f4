"""What builds have still to do, as notices for every answer that it may leave incomplete."""

import sqlite3
from collections.abc import Iterable

from indexer.errors import Command, Message
from indexer.paths import LIST_ROOT, as_path
from indexer.store import database, facts, jobs, models
from indexer.units import count_of

_TO_FINISH = Message("If no build is running, finish with: ", Command("build"))
_PENDING = Message("Some files are not indexed yet.", " To see how many: ", Command("status"))
_FACTS = Message("The facts of some photos are not read yet, so filters may miss them. ", _TO_FINISH)
_BEGUN = "begun:"  # With a root's id, a note. Until it goes, the job table may lack some of that root's work.


def begin(db: sqlite3.Connection, root_ids: Iterable[int]) -> None:
    for root_id in root_ids:
        jobs.leave_note(db, f"{_BEGUN}{root_id}", 1)


def all_is_queued(db: sqlite3.Connection, root_ids: Iterable[int]) -> None:
    db.executemany("DELETE FROM notes WHERE name = ?", [(f"{_BEGUN}{root_id}",) for root_id in root_ids])


def of_files(db: sqlite3.Connection, *, counted: bool = False) -> list[str]:
    """For any answer. Counting takes as long as the job table is large, which a search cannot afford."""
    query = "SELECT 1 FROM encode_jobs"
    if models.get(db, "target"):  # In a switch all files are pending, and the earlier model answers for most.
        query += """ CROSS JOIN files ON files.id = file_id WHERE NOT EXISTS (
            SELECT 1 FROM models CROSS JOIN vectors ON model_id = models.id
            WHERE role = 'active' AND content_id = files.content_id)"""
    if not db.execute(query).fetchone():
        return of_scans(db)
    if not counted:
        return [_PENDING]
    (count,) = db.execute(f"SELECT count(*) FROM ({query})").fetchone()
    return [Message(f"This leaves out {count_of(count, 'pending file')}. ", _TO_FINISH), *of_scans(db)]


def of_scans(db: sqlite3.Connection) -> list[str]:
    query = "SELECT path FROM notes CROSS JOIN roots ON name = ? || roots.id WHERE name GLOB ? ORDER BY path"
    if not (paths := [path for (path,) in db.execute(query, (_BEGUN, f"{_BEGUN}*"))]):
        return []
    first = "a list of files" if paths[0] == LIST_ROOT else as_path(paths[0])
    more = f" and {len(paths) - 1:,} more" if paths[1:] else ""
    return [
        Message(f"The latest build of {first}{more} has not finished, so photos may be missing. ", _TO_FINISH)
    ]


def of_facts(db: sqlite3.Connection) -> list[str]:
    """Of an earlier release's files, of changed sidecars, and places that are still to be looked up."""
    if not (database.has_facts(db) and jobs.note(db, facts.FACTS_VERSION)):
        return [_FACTS] if db.execute("SELECT 1 FROM contents").fetchone() else []
    query = f"""{_jobs_of("facts")}
               UNION ALL SELECT 1 FROM sidecars INDEXED BY sidecars_unread CROSS JOIN files ON id = file_id
                         WHERE stamp IS NOT read_stamp AND content_id IS NOT NULL
               UNION ALL SELECT 1 FROM cells WHERE place_id IS NULL"""
    return [_FACTS] if db.execute(query).fetchone() else []


def of_words(db: sqlite3.Connection) -> list[str]:
    if not database.has_facts(db):
        return []
    if not (count := db.execute(f"SELECT count(*) FROM ({_jobs_of('text')})").fetchone()[0]):
        return []
    return [Message(f"The words in {count_of(count, 'picture')} are not read yet. ", _TO_FINISH)]


def _jobs_of(kind: str) -> str:
    """In two parts, since each has an index of its own."""
    return f"""SELECT 1 FROM jobs WHERE kind = '{kind}' AND state = 'pending' UNION ALL
               SELECT 1 FROM jobs INDEXED BY jobs_in_hand WHERE kind = '{kind}' AND state != 'pending'"""
