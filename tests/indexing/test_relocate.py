import contextlib
import os
import random
import shutil
import sqlite3
import unicodedata
from pathlib import Path

import pytest

from indexer import PathError, UsageError
from indexer.disk.paths import times_agree
from tests.support.pictures import picture, rated, write_photo, write_photos
from tests.support.shards import as_img2dataset, samples, write_table, write_tar, write_zip


def as_on_another_machine(old, new, grain=100):
    """Other inodes and ctimes, and mtimes as a share rounds them."""
    shutil.copytree(old, new, symlinks=True)
    for path in new.rglob("*"):
        os.utime(path, ns=(0, path.stat().st_mtime_ns // grain * grain))
    shutil.rmtree(old)
    return new


def test_the_laptop_opens_only_the_photos_that_have_changed(index, photos, tmp_path, run):
    write_photos(photos / "2024", 40)
    write_photo(photos / "private" / "a.jpg", 50)
    write_photo(photos / "unwanted.jpg", 51)
    (photos / "broken.jpg").write_bytes(b"no picture")
    for number in (5, 6):
        (photos / "2024" / f"0000{number}.xmp").write_text(rated(3))
    index.quarantine_add(photos / "unwanted.jpg")
    index.build(photos, exclude=f"{photos}/private")
    new = as_on_another_machine(photos, tmp_path / "Volumes" / "photo")
    assert index.spy().report.status.offline == 42
    edited = write_photo(new / "2024" / "00001.jpg", 60)
    os.utime(touched := new / "2024" / "00003.jpg")

    (new / "2024" / "00006.xmp").write_text(rated(5) + " ")

    assert run.json("relocate", photos, new)["relocated"] == 42
    assert index.counts() == {"indexed": 40, "quarantined": 2}
    assert index.thumbnail(index.browse(top=1)[0].id)
    seen = index.spy()
    assert (seen.opened, seen.changes) == (
        {edited, touched, new / "2024" / "00006.jpg"},
        {"encoded": 1, "reused": 1},
    )
    assert {hit.path.stem: hit.rating for hit in index.search(rating=1)} == {"00005": 3, "00006": 5}
    assert index.paths() == sorted((new / "2024").glob("*.jpg"))
    assert run.quarantine() == {"broken.jpg": "corrupt", "unwanted.jpg": "manual"}
    assert index.check(sample=2).ok

    before = (sly := new / "2024" / "00004.jpg").stat()  # From now on the ctime counts again.
    os.utime(sly, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert index.spy().opened == {sly}


def test_a_wrong_folder_is_refused_and_nothing_changes(index, photos, tmp_path):
    paths = write_photos(photos, 6)
    index.build(photos, other := write_photo(tmp_path / "other" / "a.jpg", 9).parent)
    shutil.copytree(photos, tmp_path / "nas" / "photos")
    (tmp_path / "empty").mkdir()
    for path in paths:  # The same names, sizes and times.
        (twin := tmp_path / "twins" / path.name).parent.mkdir(exist_ok=True)
        twin.write_bytes(path.read_bytes()[:-3] + b"abc")
        shutil.copystat(path, twin)
    before = index.status(), index.paths()
    for old, new, words in [
        (photos, tmp_path / "empty", "6 are missing or different"),
        (photos, tmp_path / "twins", "6 are missing or different"),
        (photos, tmp_path / "nas", f"Perhaps: indexer relocate {photos} {tmp_path}/nas/photos"),
        (photos, tmp_path / "typo", "does not exist"),
        (photos, other, "has photos in .* already"),
        (tmp_path / "nas" / "photos", photos, f"is not a folder of this index, which has {other}, {photos}"),
    ]:
        with pytest.raises(PathError, match=words):
            index.relocate(old, new)
    with pytest.raises(UsageError):
        index.relocate("", photos)
    assert (index.status(), index.paths()) == before


def test_members_and_listed_files_come_along_unread(index, photos, tmp_path):
    (photos / "shards").mkdir()
    write_tar(photos / "shards" / "a.tar", samples(range(3)))
    write_zip(photos / "shards" / "b.zip", samples(range(3, 6)))
    table = write_table(photos / "c.parquet", as_img2dataset(samples(range(6, 9))))
    listed = write_photo(photos / "loose" / "no extension", 20)
    index.build(photos / "shards", table, archives=True, files_from=[listed])
    before = [path.relative_to(photos) for path in index.paths()]
    new = as_on_another_machine(photos, tmp_path / "new", grain=10**9)
    report = index.relocate(photos, new)
    assert (report.relocated, report.compared, report.differing) == (10, 10, 0)
    assert all(index.thumbnail(hit.id) for hit in index.browse())
    assert index.spy().changes == {}
    assert index.paths() == [new / path for path in before]
    assert index.check(sample="all").compared == 10


def test_a_part_of_a_root_moves_with_its_options_even_into_itself(index, photos, tmp_path):
    write_photos(photos, 2)
    for year in (2015, 2016, 2017):
        write_photos(photos / str(year), 3, first_seed=10 * year)
        write_photo(photos / str(year) / "a.png", year)
    write_photo(photos / "2015" / "rejects" / "a.jpg", 20)
    index.build(photos, exclude=["2015/rejects", "*.png"])
    for old, new in [
        ("photos/2015", "attic/2015"),
        ("photos/2016", "photos/old/2016"),
        ("photos/2017", "photos/.hidden/2017"),
        ("photos", "photos/old"),
        ("attic", "attic"),
    ]:
        (tmp_path / old).rename(tmp_path / "on the way")
        (tmp_path / new).parent.mkdir(exist_ok=True)
        (tmp_path / "on the way").rename(tmp_path / new)
        index.relocate(tmp_path / old, tmp_path / new)
    seen = index.spy()
    assert (seen.opened, seen.changes) == (set(), {})
    roots = {str(root.path.relative_to(tmp_path)): root.indexed for root in index.status().roots}
    assert roots == {"attic/2015": 3, "photos/old": 5, "photos/old/.hidden/2017": 3}
    assert index.check(sample=0).ok


def test_videos_come_along_and_are_collected(index, photos, tmp_path, shared_data):
    shutil.copytree(shared_data / "live", photos / "phone")
    clip = (shared_data / "video" / "sample.3gp").read_bytes()
    write_zip(photos / "phone" / "a.zip", [("clip.3gp", clip)])
    write_photo(photos / "stays.jpg", 1)
    index.build(photos, videos=True, archives=True)
    new = as_on_another_machine(photos / "phone", tmp_path / "phone")
    assert index.relocate(photos / "phone", new).differing == 0
    assert (index.spy().changes, index.counts()) == ({}, {"indexed": 4})
    hits = index.search(in_=new, stack=True, copy_to=tmp_path / "out")
    stacks = {hit.collected.name: (hit.stack, hit.companions) for hit in hits}
    assert stacks == {"IMG_3616.HEIC": ((), (new / "IMG_3616.mov",)), "clip.3gp": ((), ())}
    assert (tmp_path / "out" / "clip.3gp").read_bytes() == clip


def test_a_root_that_did_not_come_along_is_offline(index, tmp_path):
    nas = tmp_path / "volume1"
    write_photos(nas / "photo", 9), write_photos(nas / "homes", 2, first_seed=20)
    index.build(nas / "photo", nas / "homes")
    as_on_another_machine(nas / "photo", tmp_path / "Volumes" / "photo")
    assert index.relocate(nas, tmp_path / "Volumes").differing == 2
    assert index.counts() == {"indexed": 9, "offline": 2}


def test_an_index_from_windows_on_a_share_that_spells_accents_the_other_way(index, photos, tmp_path):
    names = [Path("Côte d'Azur", "été.jpg"), Path("Côte d'Azur", "b.jpg"), Path(os.fsdecode(b"caf\xe9.jpg"))]
    for seed, name in enumerate(names):
        write_photo(photos / name, seed)
    index.build(photos)
    decomposed = [tmp_path / "mac" / unicodedata.normalize("NFD", str(name)) for name in names]
    for name, path in zip(names, decomposed, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(photos / name, path)
    with contextlib.closing(sqlite3.connect(index.folder / "index.db")) as db, db:
        db.create_function(
            "windows", 1, lambda path: path.replace(bytes(photos), b"D:/Bilder").replace(b"/", b"\\")
        )
        db.execute("UPDATE roots SET path = windows(path)")
        db.execute("UPDATE folders SET path = windows(path)")
    assert index.relocate("D:\\Bilder", tmp_path / "mac").relocated == 3
    assert index.spy().opened == set()
    assert index.paths() == sorted(decomposed)


def test_near_copies_are_still_read_before_the_next_build(index, photos, tmp_path):
    picture(1, (640, 480)).save(photos / "large.jpg", quality=95)
    picture(1, (640, 480)).resize((320, 240)).save(photos / "small.jpg", quality=80)
    os.link(photos / "large.jpg", photos / "link.jpg")
    index.build(photos)
    index.relocate(photos, photos.rename(tmp_path / "new"))
    (group,) = index.duplicates()
    assert (len(group.paths), group.unread) == (2, ())


def test_times_agree_however_they_were_rounded_and_not_otherwise():
    seeded = random.Random(1)
    for _ in range(500):
        exact = seeded.randrange(10**18, 2 * 10**18) | 1
        for grain in (100, 1000, 10**7, 10**9, 2 * 10**9):
            assert times_agree(exact, exact // grain * grain) and times_agree(
                -(-exact // grain) * grain, exact
            )
            assert not times_agree(exact + 2 * 10**9, exact // grain * grain)
        assert not times_agree(exact, exact + 2 * seeded.randrange(1, 10**9))
