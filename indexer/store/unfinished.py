"""What builds have still to do, as notices for every answer that it may leave incomplete."""

import sqlite3
from collections.abc import Iterable, Mapping

from indexer.disk.paths import LIST_ROOT, as_path
from indexer.report.messages import Command, Message
from indexer.report.units import count_of
from indexer.store import models

TO_FINISH = Message("If no build is running, finish with: ", Command("build"))
_PENDING = Message("Some files are not indexed yet.", " To see how many: ", Command("status"))
_IMPORTED = Message(
    "The details of some imported photos have not been read, so filters and duplicates may miss them. "
    "Once they are in reach, this reads them without encoding: ",
    Command("build"),
)


def begin(db: sqlite3.Connection, root_ids: Iterable[int]) -> None:
    db.executemany("UPDATE roots SET is_begun = 1 WHERE id = ?", zip(root_ids))


def all_is_queued(db: sqlite3.Connection, root_ids: Iterable[int]) -> None:
    db.executemany("UPDATE roots SET is_begun = 0 WHERE id = ?", zip(root_ids))


def note_unreadable(db: sqlite3.Connection, counts: Mapping[int, int], *, is_whole_scan: bool) -> None:
    """By root. A scan of a part cannot tell that the other folders have become readable."""
    differs = "!=" if is_whole_scan else "<"
    query = f"UPDATE roots SET unreadable_folders = ?2 WHERE id = ?1 AND unreadable_folders {differs} ?2"
    db.executemany(query, counts.items())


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
    return [Message(f"This leaves out {count_of(count, 'pending file')}. ", TO_FINISH), *of_scans(db)]


def of_imports(db: sqlite3.Connection) -> list[str]:
    """For an answer that needs more of a photo than its vector."""
    query = "SELECT 1 FROM contents WHERE imported IS NOT NULL AND orphaned_at IS NULL"
    return [_IMPORTED] if db.execute(query).fetchone() else []


def of_copies(db: sqlite3.Connection) -> list[str]:
    """For a list of duplicates."""
    return [*of_files(db, counted=True), *of_imports(db)]


def of_scans(db: sqlite3.Connection) -> list[str]:
    notices: list[str] = []
    if begun := _roots_with(db, "is_begun"):
        cause = f"The latest build of {_names(begun)} has not finished"
        notices.append(Message(f"{cause}, so photos may be missing. ", TO_FINISH))
    if closed := _roots_with(db, "unreadable_folders"):
        cause = (
            f"The latest build could not read {count_of(sum(closed.values()), 'folder')} in {_names(closed)}"
        )
        remedy = "Mend the permissions, or use --exclude. To see which: "
        notices.append(Message(f"{cause}, so photos may be missing. {remedy}", Command("build")))
    return notices


def _roots_with(db: sqlite3.Connection, column: str) -> dict[bytes, int]:
    return dict(db.execute(f"SELECT path, {column} FROM roots WHERE {column} ORDER BY path"))


def _names(paths: Iterable[bytes]) -> str:
    first, *rest = paths
    more = f" and {len(rest):,} more" if rest else ""
    return f"{'a list of files' if first == LIST_ROOT else as_path(first)}{more}"
