"""Drives that take turns at one path. None costs another its photos."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from indexer import PathError
from tests.indexing.spying import counts
from tests.support import shards
from tests.support.pictures import write_photo, write_photos


class Slot:
    """A mount point, in a mount namespace of the test's own."""

    def __init__(self, run, inside, scratch, point):
        self._run, self._inside, self._scratch, self._point = run, inside, scratch, point
        point.mkdir(parents=True, exist_ok=True)

    def insert(self, card):
        """At first it is given a file system of its own, with a copy of the folder `card`."""
        script = """mountpoint -q "$2" && umount "$2"
                    [ -d "$1.fs" ] || { mkdir "$1.fs"; mount -t tmpfs none "$1.fs"; cp -a "$1"/. "$1.fs"; }
                    mount -B "$1.fs" "$2" """
        self._shell(script, self._scratch / card)

    def bind(self, folder):
        """One folder of the card that was inserted, as a container is given it."""
        self._shell('umount "$2"; mount -B "$1" "$2"', self._scratch / folder)

    def build(self, *arguments, **options):
        done = self._run("build", "--json", *arguments, mounts_of=self._inside, **options)
        report = json.loads(done.stdout)
        changes = {name: report[name] for name in ("encoded", "reused", "removed") if report[name]}
        return changes, done.stderr

    def _shell(self, script, source):
        inside = ["nsenter", "-m", "-t", str(self._inside)]
        subprocess.run([*inside, "sh", "-c", script, "sh", source, self._point], check=True)


@pytest.fixture
def slot(run, inside, tmp_path):
    if subprocess.run(["sort", "-VC"], input=f"6.9\n{os.uname().release}\n", text=True).returncode:
        pytest.skip("only since Linux 6.9 can a tmpfs be asked for its identity")
    return Slot(run, inside, tmp_path, tmp_path / "media/usb")


def write_card(folder, seeds):
    return [write_photo(folder / f"DCIM/IMG_{number}.jpg", seed) for number, seed in enumerate(seeds)]


@pytest.mark.parametrize("root", ["media/usb", "media"])
def test_two_cards_with_the_same_names_both_keep_their_photos(index, slot, tmp_path, root):
    first, second = write_card(tmp_path / "one", [0, 1, 2]), write_card(tmp_path / "two", [3, 4])
    slot.insert("one")
    assert slot.build(tmp_path / root)[0] == {"encoded": 3}

    slot.insert("two")
    changes, said = slot.build("-q", "--fail-on", "offline,empty", expect=3)
    assert changes == {"encoded": 2} and "Another drive is at" in said and "3 files" in said
    assert index.counts() == {"indexed": 2, "offline": 3}
    old, new = (index.search(like=card[0], top=1)[0] for card in (first, second))
    assert old.path == new.path and (old.offline, new.offline) == (True, False)
    assert index.show(new.path).id == new.id
    shutil.copytree(tmp_path / "two", tmp_path / "media/usb", dirs_exist_ok=True)  # As it shows outside.
    with pytest.raises(PathError, match="offline"):
        index.thumbnail(old.id, try_offline=True)

    slot.insert("one")
    assert slot.build()[0] == {} and index.counts() == {"indexed": 3, "offline": 2}
    assert not index.search(like=first[0], top=1)[0].offline
    assert slot.build(tmp_path / root, "--prune")[0] == {"removed": 2}
    assert index.counts() == {"indexed": 3} and index.check(sample=0).ok


def test_encoding_again_does_not_read_one_cards_photos_from_another(index, slot, tmp_path):
    write_card(tmp_path / "one", [0, 1]), write_card(tmp_path / "two", [2, 3])
    slot.insert("one")
    slot.build(tmp_path / "media/usb")
    slot.insert("two")
    (log := tmp_path / "spy.log").touch()
    slow_scan = {"SPY_LOG": log, "SPY_TRIPWIRE": tmp_path / "media/usb", "SPY_COMMAND": "sleep 10"}
    slow_scan |= {"PYTHONPATH": Path(__file__).parents[1] / "spy"}
    slot.build("--full-quality", env={name: str(value) for name, value in slow_scan.items()})
    assert "tripped" in log.read_text() and index.counts() == {"indexed": 2, "offline": 2}


def test_a_new_disk_with_the_old_photos_leaves_offline_only_what_it_lacks(index, slot, tmp_path):
    write_card(tmp_path / "old", [0, 1, 2])
    (tmp_path / "old/broken.jpg").write_text("no picture")
    shutil.copytree(tmp_path / "old", tmp_path / "new", ignore=shutil.ignore_patterns("IMG_2.jpg"))
    slot.insert("old")
    slot.build(tmp_path / "media/usb")
    slot.insert("new")
    assert slot.build()[0] == {"reused": 2}
    assert index.counts() == {"indexed": 2, "quarantined": 1, "offline": 1}
    assert index.history(index.history()[0].id)[0].removed_files == ()


def test_archives_and_listed_files_are_known_by_their_drive_too(index, slot, tmp_path):
    usb = tmp_path / "media/usb"
    for card, seed in (("one", 0), ("two", 10)):
        write_card(tmp_path / "disk" / card, [seed])
        shards.write_tar(tmp_path / "disk" / card / "a.tar", shards.samples([seed + 1, seed + 2]))
    (tmp_path / "list").write_text(f"{usb}/DCIM/IMG_0.jpg\n")
    slot.insert("disk")
    slot.bind("disk.fs/one")
    slot.build(usb / "a.tar", "--files-from", tmp_path / "list")
    slot.bind("disk.fs/two")
    assert slot.build()[0] == {"encoded": 3} and index.counts() == {"indexed": 3, "offline": 3}
    slot.bind("disk.fs/one")
    assert slot.build()[0] == {} and index.counts() == {"indexed": 3, "offline": 3}


def test_where_none_of_a_roots_files_is_left_they_are_offline_until_pruned(index, photos, tmp_path):
    first = write_photos(photos, 3)
    write_photos(tmp_path / "two", 2, first_seed=3)
    index.build(photos)

    def exchange():
        photos.rename(tmp_path / "in hand")
        (tmp_path / "two").rename(photos)
        (tmp_path / "in hand").rename(tmp_path / "two")

    exchange()
    for changes in ({"encoded": 2}, {}):
        seen = index.spy(quiet=True)
        assert seen.changes == changes and counts(seen.report.status) == {"indexed": 2, "offline": 3}
        assert (
            f"of {photos} as offline, since none of them is there" in seen.notices
            and "--prune" in seen.notices
        )

    exchange()
    first[0].unlink()
    seen = index.spy()
    assert (seen.changes, seen.opened) == ({"removed": 1}, set())
    assert index.counts() == {"indexed": 2, "offline": 2}
    assert index.build(photos, prune=True).removed == 2 and index.paths() == first[1:]


def test_files_that_turn_up_moved_show_that_it_is_the_same_drive(index, photos):
    paths = write_photos(photos / "old", 3)
    index.build(photos)
    paths[0].unlink()
    (photos / "old").rename(photos / "new")
    seen = index.spy()
    assert (seen.changes, index.counts()) == ({"reused": 2, "removed": 3}, {"indexed": 2})
    assert "offline" not in seen.notices


def test_a_copy_of_one_photo_does_not_vouch_for_a_whole_drive(index, photos, tmp_path):
    paths = write_photos(photos, 3)
    index.build(photos)
    photos.rename(tmp_path / "unplugged").with_name(photos.name).mkdir()
    shutil.copy2(tmp_path / "unplugged" / paths[0].name, photos / "copy.jpg")
    assert counts(index.build().status) == {"indexed": 1, "offline": 2}


def test_a_drive_that_is_exchanged_during_a_scan_loses_nothing(index, photos, tmp_path):
    write_photos(photos / "a", 2)
    write_photos(photos / "b", 2, first_seed=2)
    write_photo(tmp_path / "two/b/other.jpg", 9)
    index.build(photos)
    seen = index.spy(trip=(photos / "b", f"mv {photos} {tmp_path}/one && mv {tmp_path}/two {photos}"))
    assert seen.report.removed == 0
    photos.rename(tmp_path / "two")
    (tmp_path / "one").rename(photos)
    assert index.spy().opened == set() and index.status().indexed == 4
