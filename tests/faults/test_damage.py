"""Segments are derived and come back. A damaged or newer database is left as it is."""

import contextlib
import sqlite3

import pytest

from indexer import Index
from tests.support.faults import Poison
from tests.support.pictures import write_photos


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x40
    path.write_bytes(data)


SEGMENT_DAMAGE = {
    "is missing": lambda path: path.unlink(),
    "bytes instead of": lambda path: path.write_bytes(path.read_bytes()[:-300]),
    "does not match its checksum": flip_a_byte,
}


# The sample that a check compares is another matter, and does open photos.
@pytest.mark.parametrize("repair", [("build",), ("check", "--repair", "--sample", "0")], ids=" ".join)
@pytest.mark.parametrize("problem", SEGMENT_DAMAGE)
def test_a_damaged_segment_is_found_and_rebuilt_without_a_photo(built, library, problem, repair):
    def hits():
        return [(hit.path, round(hit.score, 3)) for hit in Index(built.index).search("anything", top=60)]

    (segment,) = built.index.glob("segments/*")
    original, before = segment.read_bytes(), hits()
    SEGMENT_DAMAGE[problem](segment)
    report = built.json("check", expect=1)
    assert not report["ok"] and problem in report["problems"][0]
    assert "checksum" in problem or sorted(hits()) == sorted(before)
    with Poison(library.paths[0]) as tripwire:
        built(*repair)
    assert not tripwire.fired
    assert segment.read_bytes() == original
    library.assert_complete(built.index)


def overwrite_table(path, table):
    with contextlib.closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
        (size,) = db.execute("PRAGMA page_size").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xa5" * size)


def make_newer(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


DATABASE_DAMAGE = {
    "garbage": (lambda path: path.write_bytes(b"not a database" * 999), "damaged"),
    "emptied": (lambda path: path.write_bytes(b""), "damaged"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "damaged"),
    "one page": (lambda path: overwrite_table(path, "vectors"), "damaged"),
    "newer": (make_newer, "newer format"),
}


@pytest.mark.parametrize("kind", DATABASE_DAMAGE)
def test_a_damaged_or_newer_database_gets_a_clear_message_and_is_not_made_worse(built, photos, kind):
    def contents():
        return {path: path.read_bytes() for path in [database, *built.index.glob("segments/*")]}

    write_photos(photos, 1, first_seed=100)
    database = built.index / "index.db"
    damage, words = DATABASE_DAMAGE[kind]
    damage(database)
    before = contents()
    for command in (
        ("build", photos),
        ("check", "--repair"),
        ("export", photos / "out.npz"),
        ("forget", photos),
    ):
        result = built(*command, expect=1)
        assert words in result.stdout + result.stderr
    assert contents() == before


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("DELETE FROM vectors WHERE id = 5", "no vector, job or verdict"),
        ("UPDATE vectors SET vector = zeroblob(length(vector)) WHERE id = 5", "not of unit length"),
        ("UPDATE segments SET first_id = 9", "between segments"),
        ("UPDATE contents SET orphaned_at = 1 WHERE id = 5", "wrong about having a file"),
    ],
)
def test_check_finds_rows_that_contradict_each_other(built, change, problem):
    with contextlib.closing(sqlite3.connect(built.index / "index.db")) as db, db:
        assert db.execute(change).rowcount == 1
    report = Index(built.index).check()
    assert not report.ok and problem in report.problems[0]
