import contextlib
import dataclasses
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from indexer import Index
from indexer.report.errors import BusyError
from indexer.store import database, format_3, lock
from indexer.store.writer import open_writer
from tests.faults.test_read_only import MOUNTED
from tests.support.library import searchable
from tests.support.pictures import write_photo, write_photos

SCRIPTS = sorted((Path(__file__).parents[2] / "migrations").glob("*.sql"))
SINCE_CHANGED = {"recipe": "decoder_version", "member": "NULL", "listing": "NULL", "members": "x''"}
SINCE_CHANGED |= dict.fromkeys(["excludes", "include_hidden", "archives", "ocr", "videos"], "NULL")


def in_earlier_format(index, version):
    """The same rows, in a database that only the first scripts have shaped."""
    path = index.folder / "index.db"
    newest = path.rename(index.folder.with_name("newest.db"))
    with contextlib.closing(sqlite3.connect(path)) as db:
        for function in format_3.FUNCTIONS:
            db.create_function(function.__name__, 1, function)
        db.executescript("".join(script.read_text() for script in SCRIPTS[:version]))
        db.execute("ATTACH ? AS newest", (str(newest),))
        query = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
        query += " AND rootpage"  # A virtual table's rows lie in ordinary ones.
        for (table,) in db.execute(query).fetchall():
            names = [row[1] for row in db.execute(f"PRAGMA main.table_info({table})")]
            columns = ", ".join(SINCE_CHANGED.get(name, name) for name in names)
            db.execute(f"REPLACE INTO main.{table} SELECT {columns} FROM newest.{table}")
        if version < 3:  # No facts had been read.
            db.execute("DELETE FROM main.notes")
        db.executescript(
            f"""CREATE TABLE _sqlite_migrations AS SELECT * FROM newest._sqlite_migrations LIMIT {version};
                DETACH newest; PRAGMA user_version = {version}; PRAGMA journal_mode = WAL;
                PRAGMA application_id = {database.APPLICATION_ID}"""
        )


def format_of(index):
    with contextlib.closing(sqlite3.connect(index.folder / "index.db")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_the_format_version_is_the_number_of_migrations():
    assert len(SCRIPTS) == database.FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, database.FORMAT_VERSION))
def test_an_earlier_format_is_migrated_by_a_reader(tmp_path, photos, model, version):
    index, paths = Index(tmp_path / "index"), write_photos(photos, 4)
    index.build(photos, model=model)
    index.quarantine_add(paths[:2])
    index.quarantine_release(paths[0])

    def seen():
        status = dataclasses.replace(index.status(), notices=())
        hits = [dataclasses.replace(hit, sharpness=None) for hit in index.search("a cat")]
        return status, hits, set(searchable(index.folder)), index.check()

    before = seen()
    in_earlier_format(index, version)
    assert seen() == before
    assert ["facts" in notice for notice in index.status().notices] == [True] * (version < 3)
    assert format_of(index) == database.FORMAT_VERSION
    report = index.build()
    assert (report.encoded, report.reused, report.status.indexed, report.status.quarantined) == (1, 0, 3, 1)


@pytest.fixture
def empty(tmp_path):
    """An index of format 1."""
    with open_writer(tmp_path / "index", create=True):
        pass
    for side_file in (tmp_path / "index").glob("index.db-*"):
        side_file.unlink()
    in_earlier_format(index := Index(tmp_path / "index"), 1)
    return index


def test_where_it_cannot_migrate_it_says_what_to_run(empty):
    if subprocess.run([*MOUNTED, empty.folder, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own")
    command = [*MOUNTED, empty.folder, sys.executable, "-m", "indexer", "status", "--index", empty.folder]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1 and format_of(empty) == 1
    assert "cannot write there" in refused.stderr and "run once: indexer status --index" in refused.stderr


def test_it_is_not_migrated_under_an_earlier_release_that_is_writing(empty, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0)
    writer = lock.WriterLock(empty.folder, os.getpid())
    with pytest.raises(BusyError, match="must be upgraded"):
        empty.status()
    assert format_of(empty) == 1
    writer.pass_on_death()
    assert empty.status().indexed == 0 and lock.writer_died(empty.folder)


def test_readers_that_come_at_once_wait_for_one_migration_and_leave_no_lock_in_a_backup(empty):
    (empty.folder / "lock").unlink()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: Index(empty.folder).status().indexed, range(4))) == [0] * 4
    assert not (empty.folder / "lock").exists()


def test_a_damaged_one_is_not_migrated(empty):
    with contextlib.closing(sqlite3.connect(empty.folder / "index.db")) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'kept_out'").fetchone()
    with (empty.folder / "index.db").open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 100)
    assert not empty.check().ok and format_of(empty) == 1


def test_migrating_keeps_vector_ids_from_being_reused_and_makes_room_for_moments(tmp_path, photos, model):
    index, paths = Index(tmp_path / "index"), write_photos(photos, 3)
    index.build(photos, model=model)
    in_earlier_format(index, 2)
    with contextlib.closing(sqlite3.connect(index.folder / "index.db")) as db, db:
        db.execute("UPDATE sqlite_sequence SET seq = 100 WHERE name = 'vectors'")  # The newest were deleted.
    index.quarantine_add(paths[0])
    with contextlib.closing(sqlite3.connect(index.folder / "index.db")) as db:
        copy = """INSERT INTO vectors
                  (content_id, model_id, moment_ms, decoder_version, full_quality, sketch, vector)
                  SELECT content_id, model_id, ?, decoder_version, 0, sketch, vector
                  FROM vectors WHERE id = (SELECT min(id) FROM vectors)"""
        assert db.execute(copy, (2000,)).lastrowid == 101
        with pytest.raises(sqlite3.IntegrityError):
            db.execute(copy, (0,))


def test_migrating_keeps_a_root_with_its_own_excludes_from_inheriting_others(tmp_path, photos, model):
    index = Index(tmp_path / "index")
    paths = [write_photo(photos / name, 0) for name in ("a.jpg", "own/raw/a.jpg")]
    write_photo(photos / "inherits/raw/a.jpg", 1)
    index.build(photos, photos / "own", photos / "inherits", model=model)
    in_earlier_format(index, 3)
    with contextlib.closing(sqlite3.connect(index.folder / "index.db")) as db, db:
        for folder, globs in ((photos, '["raw"]'), (photos / "own", '["*.png"]')):
            db.execute("UPDATE roots SET excludes = ? WHERE path = ?", (globs, bytes(folder) + b"/"))
    for status in (index.status(), index.build().status):
        assert [root.exclude for root in status.roots] == [("raw",), ("raw",), ("*.png",)]
    assert sorted(searchable(index.folder)) == list(map(str, paths))
