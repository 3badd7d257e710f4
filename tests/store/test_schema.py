import contextlib
import dataclasses
import sqlite3
from pathlib import Path

import pytest

from indexer import Index
from indexer.store import database
from tests.support.library import searchable
from tests.support.pictures import write_photo, write_photos

SCRIPTS = sorted((Path(__file__).parents[2] / "migrations").glob("*.sql"))


def in_earlier_format(index, version):
    """The same rows, in a database that only the first scripts have shaped."""
    path = index.folder / "index.db"
    newest = path.rename(index.folder.with_name("newest.db"))
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("".join(script.read_text() for script in SCRIPTS[:version]))
        db.execute("ATTACH ? AS newest", (str(newest),))
        query = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
        query += " AND rootpage"  # A virtual table's rows lie in ordinary ones.
        for (table,) in db.execute(query).fetchall():
            columns = ", ".join(row[1] for row in db.execute(f"PRAGMA main.table_info({table})"))
            columns = columns.replace("recipe", "decoder_version")
            db.execute(f"REPLACE INTO main.{table} SELECT {columns} FROM newest.{table}")
        db.executescript(
            f"""CREATE TABLE _sqlite_migrations AS SELECT * FROM newest._sqlite_migrations LIMIT {version};
                DETACH newest; PRAGMA user_version = {version}; PRAGMA journal_mode = WAL;
                PRAGMA application_id = {database.APPLICATION_ID}"""
        )


def test_the_format_version_is_the_number_of_migrations():
    assert len(SCRIPTS) == database.FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, database.FORMAT_VERSION))
def test_an_earlier_format_is_read_as_it_is_and_migrated_by_a_build(tmp_path, photos, model, version):
    index, paths = Index(tmp_path / "index"), write_photos(photos, 4)
    index.build(photos, model=model)
    index.quarantine_add(paths[:2])
    index.quarantine_release(paths[0])

    def seen():
        status = dataclasses.replace(index.status(), notices=())
        return status, index.search("a cat"), set(searchable(index.folder)), index.check()

    before = seen()
    in_earlier_format(index, version)
    assert seen() == before
    assert ["facts" in notice for notice in index.status().notices] == [True] * (version < 3)
    report = index.build()
    assert (report.encoded, report.reused, report.status.indexed, report.status.quarantined) == (1, 0, 3, 1)
    with database.snapshot(index.folder) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (database.FORMAT_VERSION,)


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
