"""A copy of an index that is whole and consistent, though a build may be writing to it."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

from indexer.disk.files import PRIVATE_FILE, PRIVATE_FOLDER, atomic_write, sync_folder
from indexer.export import destination
from indexer.report.results import BackupReport
from indexer.store import database, history, jobs, lock, segments

_MARK = "backup"  # A file that tells a backup from an index in use. Any writer adds a lock to it.
_SIDE_FILES = (f"{database.DATABASE_NAME}-wal", f"{database.DATABASE_NAME}-shm")
_LITTER = {".DS_Store", "@eaDir", "Thumbs.db"}  # What a look at a share leaves in it.


def backup(index: Path, out: str) -> BackupReport:
    database.require(index)
    path = destination.checked(out, index, "backup", _is_replaceable)
    destination.remove_leftovers(path)
    with destination.explained(path), destination.staging_folder(path) as staging:
        (copy := staging / "new").mkdir(PRIVATE_FOLDER)
        try:
            files = _write(index, copy)
        except sqlite3.OperationalError as error:
            raise destination.cannot_write(path, error) from error
        size = sum(file.stat().st_size for file in copy.rglob("*") if file.is_file())
        destination.checked(out, index, "backup", _is_replaceable)  # Copying can take minutes.
        destination.put_folder(copy, path)
    return BackupReport(folder=path, files=files, size=size)


def _is_replaceable(path: Path) -> bool:
    if not path.is_dir():
        return False
    names = set(os.listdir(path)) - _LITTER
    return not names or (
        _MARK in names and names <= {_MARK, database.DATABASE_NAME, "segments", *_SIDE_FILES}
    )


def _write(index: Path, copy: Path) -> int:
    """Returns the number of files that it knows."""
    (copy / database.DATABASE_NAME).touch(PRIVATE_FILE)
    with contextlib.closing(sqlite3.connect(copy / database.DATABASE_NAME)) as db:
        # Alone with the file, SQLite needs no shared memory, so the copy may be on a network drive.
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF")
        _copy_database(index, db)
        for segment in segments.listed(db):
            _copy_segment(index, copy, db, segment)
        jobs.put_back(db, jobs.in_hand(db))
        db.commit()
        (files,) = db.execute("SELECT count(*) FROM files").fetchone()
    with atomic_write(copy / _MARK) as file:
        file.write(b"A backup of an index. Until a command writes to it, the next backup may replace it.\n")
    sync_folder(copy)
    return int(files)


def _copy_database(index: Path, db: sqlite3.Connection) -> None:
    with database.explained(index):
        source = database.connect(index)
    try:
        with contextlib.closing(source):
            is_building = lock.writer_pid(index) is not None
            source.backup(db)  # In one step, which is one snapshot.
        if problems := database.structural_problems(db):  # It must not replace a sound backup.
            raise database.damaged(index, problems[0])
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        raise database.damaged(index, error) from error
    if is_building and (builds := history.listed(db, building=True)) and builds[0].outcome == "running":
        history.end(db, builds[0].id, "stopped", "This copy of the index was taken while it ran.")


def _copy_segment(index: Path, copy: Path, db: sqlite3.Connection, segment: segments.Segment) -> None:
    """A segment that is damaged, or that a merge has since removed, is written from the copy's vectors."""
    (target := segments.path_of(copy, segment.name)).parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
    with (
        contextlib.suppress(FileNotFoundError),
        segments.path_of(index, segment.name).open("rb") as source,
        atomic_write(target) as file,
    ):
        shutil.copyfileobj(source, file)
    if segments.damage(copy, segment):
        target.unlink(missing_ok=True)
        plan = segments.plan_rewrite(segment)
        segments.record(db, plan, segments.write(copy, db, plan))
