"""The one loop gives the same answers for a folder, a list, an archive and a store."""

import errno
import os
import shutil
import sys
import zlib
from types import SimpleNamespace

import pytest

from indexer.disk.paths import LIST_ROOT, Stamp, folder_key, stamp_of
from indexer.indexing.scanner import comparison, messages
from indexer.sources import UNREACHABLE, stores
from indexer.sources.source import Identity
from indexer.store import drives, files, lists, members, quarantine, relocation, roots
from indexer.workers import platform
from tests.support import shards
from tests.support.scans import scanning

FIRST = {"a.jpg": b"1", "b.jpg": b"2", "sub/c.jpg": b"3", "sub/d.jpg": b"4", "other/e.jpg": b"5"}


@pytest.fixture
def scan(tmp_path):
    with scanning(tmp_path / "index") as scans:
        yield scans


class Folder:
    def __init__(self, base, _monkeypatch):
        self.path = base / "set"
        self.top = self.root = folder_key(self.path)

    def hold(self, contents):
        for old in self.path.rglob("*.*"):
            if old.read_bytes() != contents.get(old.relative_to(self.path).as_posix()):
                old.unlink()
        for name, data in contents.items():
            if not (path := self.path / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
                (path.parent / "notes").touch()  # A listed file's empty folder would count as offline.

    def register(self, db, _names):
        roots.register(db, self.root)

    def toggle(self):
        away = self.path.with_name("away")
        away.rename(self.path) if away.exists() else self.path.rename(away)


class List(Folder):
    def register(self, db, names):
        roots.register(db, LIST_ROOT)
        lists.add(db, [self.top + os.fsencode(os.path.normpath(name)) for name in names])


class Archive(Folder):
    def __init__(self, base, _monkeypatch):
        self.path = base / "disk" / "set.tar"
        self.path.parent.mkdir()
        self.top = self.root = folder_key(self.path)

    def hold(self, contents):
        shards.write_tar(self.path, contents.items())

    def toggle(self):
        away, disk = self.path.parent.with_name("away"), self.path.parent
        away.rename(disk) if away.exists() else disk.rename(away)


class Store(Folder):
    def __init__(self, _base, monkeypatch):
        self.top = self.root = folder_key("s3://bucket/set")
        self.is_up, self.breaks_after, bucket = True, None, self

        class InMemory(stores.Store):
            def batches(self, folder):
                for number, (url, data) in enumerate(sorted(bucket.objects.items())):
                    if not bucket.is_up or number == bucket.breaks_after:
                        raise OSError(UNREACHABLE, "it is down")
                    yield [(url, Stamp(len(data), 0, zlib.crc32(data), 0))] * url.startswith(folder)

            def get(self, url, span):
                raise OSError(errno.EIO, "a scan reads no object")

        monkeypatch.setitem(sys.modules, "indexer.sources.s3", SimpleNamespace(Store=InMemory))

    def hold(self, contents):
        self.objects = {
            self.top + os.fsencode(os.path.normpath(name)): data for name, data in contents.items()
        }

    def toggle(self):
        self.is_up = not self.is_up


def indexed(scan, place, condition="1"):
    query = f"SELECT path, name FROM folders JOIN files ON folder_id = folders.id WHERE {condition}"
    paths = (folder + name for folder, name in scan.db.execute(query))
    return {os.fsdecode(path.removeprefix(place.top)).replace(os.sep, "/") for path in paths}


def queued(scan, place):
    """Since the last call."""
    names = indexed(scan, place, "files.id IN (SELECT file_id FROM jobs)")
    scan.db.execute("DELETE FROM jobs")
    return names


@pytest.fixture
def place(request, scan, tmp_path, monkeypatch):
    place = request.param(tmp_path, monkeypatch)
    place.hold(FIRST)
    place.register(scan.db, [*FIRST, "sub/new.jpg"])
    scan()
    assert queued(scan, place) == set(FIRST)
    return place


def of(*kinds):
    return pytest.mark.parametrize("place", kinds, indirect=True)


@of(Folder, List, Archive, Store)
@pytest.mark.parametrize("read_whole", [0, 8192])
def test_what_is_new_changed_or_gone_is_found_once(scan, place, monkeypatch, read_whole):
    monkeypatch.setattr(comparison, "_READ_WHOLE", read_whole)
    assert scan() == []
    now = {"a.jpg": b"edited", "b.jpg": b"2", "sub/c.jpg": b"3", "sub/new.jpg": b"6"}
    place.hold(now)
    scan()
    assert indexed(scan, place) == set(now)
    assert queued(scan, place) == (set(now) if isinstance(place, Archive) else {"a.jpg", "sub/new.jpg"})
    assert scan() == [] and scan.db.execute("SELECT count(*) FROM folders").fetchone() == (2,)


@of(Folder, List, Archive, Store)
def test_what_cannot_be_reached_is_offline_and_comes_back_unread(scan, place):
    place.toggle()
    scan()
    assert indexed(scan, place, "offline") == set(FIRST)
    place.toggle()
    scan()
    assert indexed(scan, place, "NOT offline") == set(FIRST) and not queued(scan, place)


@of(Folder, List, Archive, Store)
def test_a_sidecar_is_paired_though_it_comes_late_and_is_missed_when_it_goes(scan, place):
    query = "SELECT name, names FROM sidecars JOIN files ON id = file_id"
    place.hold(FIRST | {"sub/c.jpg.xmp": b"<x/>"})
    scan()
    assert scan.db.execute(query).fetchall() == [(b"c.jpg", b"c.jpg.xmp")] and scan() == []
    place.hold(FIRST)
    scan()
    assert scan.db.execute(query).fetchall() == [(b"c.jpg", b"")]


@of(Store)
def test_a_listing_that_breaks_off_removes_nothing(scan, place):
    place.hold({name: data for name, data in FIRST.items() if name != "b.jpg"})
    place.breaks_after = 3
    scan()
    assert indexed(scan, place, "offline") == set(FIRST)


@of(Store)
def test_a_prefix_leaves_the_objects_of_a_root_in_it_to_that_root(scan, place):
    scan.register("s3://bucket/set/sub")
    assert indexed(scan, place, "root_id = 2") == {"sub/c.jpg", "sub/d.jpg"}
    assert indexed(scan, place) == set(FIRST) and scan() == []


@of(Archive)
def test_members_keep_their_version_of_an_archive_until_its_listing_has_ended(scan, place):
    def sizes():
        return {one.archive.size for one in members.by_file(scan.db, range(10)).values()}

    before = place.path.stat().st_size
    place.hold({"a.jpg": bytes(20_000)})
    scan(only=messages.Found)
    assert sizes() == {before, place.path.stat().st_size}
    scan()
    assert sizes() == {place.path.stat().st_size} and indexed(scan, place) == {"a.jpg"}
    assert scan.db.execute("SELECT kind, member_count FROM archives").fetchall() == [("tar", 1)]


@of(Archive)
def test_a_listing_that_was_cut_short_is_repeated_and_queues_no_member_twice(scan, place):
    place.hold(FIRST | {"z.jpg": b"6"})
    scan(only=messages.Found)
    assert len(queued(scan, place)) == 6
    assert [type(message) for message in scan()] == [messages.Write, messages.ArchiveListed]  # Its fields.
    assert not queued(scan, place)


@of(Archive)
def test_an_unchanged_archive_is_listed_again_if_the_index_has_lost_a_member(scan, place):
    roots.drop(scan.db, os.path.join(place.top, b"sub", b""))
    scan()
    assert queued(scan, place) == {"sub/c.jpg", "sub/d.jpg"}


@of(Archive)
def test_the_verdict_on_an_archive_is_no_file_and_goes_when_it_is_released(scan, place):
    place.path.write_text("<html>")
    scan()
    [verdict] = quarantine.listed(scan.db, None)
    assert (verdict.path, verdict.reason, indexed(scan, place)) == (place.path, "corrupt", set())
    assert scan() == [] and quarantine.release_all(scan.db, "timeout") == 0
    assert quarantine.release_path(scan.db, place.top, b"", None) == 1 and quarantine.count(scan.db) == 0
    scan()
    assert quarantine.count(scan.db) == 1


@of(Archive)
def test_an_archive_that_was_unpacked_under_its_own_name_has_no_members(scan, place, tmp_path):
    shutil.unpack_archive(place.path.rename(tmp_path / "packed.tar"), place.path)
    scan()
    assert indexed(scan, place) == set(FIRST) and not members.by_file(scan.db, range(10))


@of(Archive)
def test_an_archive_on_a_drive_that_is_away_keeps_its_members_places(scan, place):
    place.hold({"sub/c.jpg": b"3"})  # So its own folder has no file.
    scan()
    before = members.by_file(scan.db, range(10))
    drives.swap(
        scan.db, place.top, Identity(), [row[0] for row in scan.db.execute("SELECT id FROM folders")], None
    )
    [drive] = drives.away(scan.db)
    drives.settle(scan.db, drive, prune=False)
    assert members.by_file(scan.db, range(10)) == before and len(before) == 1


@of(Folder, Archive)
def test_a_relocated_file_is_trusted_once_by_its_size_and_mtime(scan, place, tmp_path):
    outer = place.path if place.path.is_dir() else place.path.parent
    shutil.copytree(outer, tmp_path / "copy")
    old, place.top = place.top, place.top.replace(folder_key(outer), folder_key(tmp_path / "copy"))
    relocation.move(scan.db, old, place.top, lambda path: place.top + path.removeprefix(old))
    assert indexed(scan, place, "is_relocated") == set(FIRST)
    scan()
    assert not indexed(scan, place, "is_relocated") and not queued(scan, place) and scan() == []


@pytest.mark.parametrize(("file_system", "changed"), [("ext4", {1, 2}), ("exfat", {2}), ("fuse.sshfs", {2})])
def test_a_new_inode_is_a_change_only_where_inodes_outlast_a_mount(
    scan, photos, monkeypatch, file_system, changed
):
    folder, rows = folder_key(photos), []
    for name, difference in (("a.jpg", {"inode": 1}), ("b.jpg", {"ctime_ns": 1}), ("c.jpg", {})):
        (photos / name).touch()
        rows.append((name.encode(), *stamp_of((photos / name).stat())._replace(**difference)))
    monkeypatch.setattr(platform, "mounts", lambda: {bytes(photos): (file_system, "", b"/")})
    roots.register(scan.db, folder)
    files.add(scan.db, 1, folder, rows)
    [found] = (message for message in scan() if isinstance(message, messages.Found))
    assert {file_id for file_id, _, _ in found.changed} == changed
