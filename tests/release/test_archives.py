"""What release 0.2.0 packed into single columns is migrated whole, so that no member is read again."""

import contextlib
import os
import sqlite3
import tarfile

import pytest
from blake3 import blake3

from indexer.disk.paths import split
from indexer.indexing.scanner import messages
from indexer.sources.opener import Opener
from indexer.sources.registry import Sources
from indexer.sources.source import sidecar_locations
from indexer.store import members, quarantine, sidecars, unfinished
from tests.release import library
from tests.support.scans import scanning

FILES = """SELECT files.id, CAST(path || name AS BLOB), digest FROM files
           JOIN folders ON folders.id = folder_id JOIN contents ON contents.id = content_id"""


@pytest.fixture
def scan(tmp_path):
    with tarfile.open(library.HERE / "archives-0.2.0.tar.xz") as archive:
        library.write(
            tmp_path, {one.name: archive.extractfile(one).read() for one in archive if one.isfile()}
        )
    with contextlib.closing(sqlite3.connect(tmp_path / "index" / "index.db")) as db, db:
        db.create_function(
            "moved", 1, lambda path: bytes(tmp_path) + path.removeprefix(library.MADE_IN.encode())
        )
        for table in ("roots", "folders"):
            db.execute(f"UPDATE {table} SET path = moved(path)")
    with scanning(tmp_path / "index") as scans:
        yield scans


def test_each_member_and_sidecar_is_found_at_its_place(scan):
    opener, rows = Opener(Sources(1, lambda: None)), scan.db.execute(FILES).fetchall()
    locations = members.locations(scan.db, {file_id: path for file_id, path, _ in rows})
    for file_id, path, digest in rows:
        with opener.open(path, locations.get(file_id), 1 << 40) as file:
            assert blake3(file.read()).digest() == digest
    keys = [b"0", b"2", b"3", b"4.png", b"5.png", b"6.png", b"7", b"sub/0", b"sub/1"]
    assert len(rows) == 10 and sorted(one.key for one in locations.values()) == keys
    [(file_id, beside)] = (one for one in sidecars.between(scan.db, 0, 100).items() if one[0] in locations)
    [location] = sidecar_locations(locations[file_id], beside.places)
    assert b"zipped" in opener.open(b"2.xmp", location, 1 << 40).read()
    opener.close()


def test_answers_say_that_the_released_archive_is_unfinished(scan):
    [notice] = unfinished.of_files(scan.db)
    assert "photos may be missing" in notice


def test_archives_are_listed_once_more_for_their_fields_and_nothing_is_read(scan, tmp_path):
    assert [(file.path.name, file.reason) for file in quarantine.listed(scan.db, None)] == [
        ("cut.tar", "corrupt")
    ]
    for path in (tmp_path / "home").iterdir():  # No copy keeps a ctime.
        chosen = "SELECT archives.id FROM archives JOIN folders ON folders.id = folder_id WHERE path = ?2"
        for table, ids in (
            ("files", f"SELECT file_id FROM members WHERE archive_id IN ({chosen})"),
            ("archives", chosen),
        ):
            query = f"UPDATE {table} SET ctime_ns = ?1 WHERE id IN ({ids})"
            scan.db.execute(query, (path.stat().st_ctime_ns, os.path.join(bytes(path), b"")))
    listed = [split(one.archive.path)[1] for one in scan() if isinstance(one, messages.ArchiveListed)]
    assert sorted(listed) == sorted([*os.listdir(bytes(tmp_path / "home")), b"d.tar"])
    assert quarantine.count(scan.db) == 2
    assert not any(isinstance(one, messages.ArchiveListed) for one in scan())
    # The stamp of a zip's sidecar holds that zip's ctime, which was changed above.
    unread = "sidecars WHERE stamp IS NOT read_stamp AND names != CAST('2.xmp' AS BLOB)"
    for work in ("jobs", unread, "files WHERE is_relocated"):
        assert not scan.db.execute(f"SELECT * FROM {work}").fetchall(), work
