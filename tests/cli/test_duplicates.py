import math
import os
import shutil
import tempfile
import time

import pytest
from PIL import Image

from indexer import Index
from indexer.disk.paths import split, stamp_of
from indexer.duplicates import spare
from indexer.store import files, jobs, models
from indexer.store.writer import open_writer
from indexer.workers import platform
from tests.decode.pictures import raw
from tests.support.facts import exiftool, needs_exiftool, position
from tests.support.pictures import picture, rated, write_photo, write_photos
from tests.support.shards import jpeg, write_zip


def test_exact_and_near_copies_are_listed_best_first_and_nothing_is_deleted(run, photos):
    original, linked, *_ = write_photos(photos, 6)
    copy = shutil.copy(original, photos / "copy\x1b[2J.jpg")
    (photos / "link.jpg").symlink_to(linked)
    large = write_photo(photos / "z-large.png", 9, (600, 400))
    picture(9, (600, 400)).resize((300, 200)).save(photos / "small.jpg", quality=60)
    before = sorted(photos.iterdir())
    run("build", photos)

    exact = {"paths": [str(original), str(copy)], "exact": True, "offline": []}
    near = {"paths": [str(large), str(photos / "small.jpg")], "exact": False, "offline": []}
    for group, sizes in ((exact, [(96, 64)] * 2), (near, [(600, 400), (300, 200)])):
        group |= {"unread": [], "spare": [], "freed": 0}
        group["files"] = [
            {"path": path, "size": os.path.getsize(path), "width": width, "height": height, "taken": None}
            | {"id": Index(run.index).show(path).id, "extras": [], "held": None}
            for path, (width, height) in zip(group["paths"], sizes, strict=True)
        ]
    exact |= {"spare": [str(copy)], "freed": os.path.getsize(copy)}
    near["files"][1]["held"] = f"is not identical to {large}"
    assert run.json("duplicates") == [exact, near]
    assert run.json("duplicates", "--min-score", "1") == [exact]
    shown = run("duplicates")
    facts = f"{math.ceil(original.stat().st_size / 1024):7}K        96 × 64  undated            "
    assert f"files\n{facts}  {original}\n{facts}  {photos}/copy\\x1b[2J.jpg  (spare)\n" in shown.stdout
    assert "2 groups" in shown.stderr
    assert f"1 spare file would free {math.ceil(exact['freed'] / 1024)}K" in shown.stderr
    assert run.json("duplicates", "--exact") == [exact]
    assert run("duplicates", "-0").stdout == f"{copy}\0"
    sheet = photos.with_name("sheet.png")
    assert "Wrote" in run("duplicates", "--sheet", sheet).stderr
    with Image.open(sheet) as drawn:  # Two tiles, a gap, and two more.
        tiles = [drawn.getpixel((172 + 332 * place, 172)) for place in range(5)]
    assert tiles[0] == tiles[1] != tiles[2] == (0x1B, 0x1B, 0x1D)
    middle = picture(9, (600, 400)).getpixel((300, 200))
    assert all(math.dist(tile, middle) < 12 for tile in tiles[3:])
    assert "between -1 and 1" in run("duplicates", "--min-score", "95", expect=2).stderr
    assert sorted(photos.iterdir()) == before


def test_a_best_copy_that_is_out_of_reach_is_marked(run, photos, tmp_path):
    best = write_photo(tmp_path / "drive" / "large.png", 9, (600, 400))
    picture(9, (600, 400)).resize((300, 200)).save(photos / "small.jpg", quality=60)
    run("build", photos, best.parent)
    shutil.rmtree(best.parent)
    run("build")
    assert run.json("duplicates")[0]["offline"] == [str(best)]
    _, first, second, _ = run("duplicates").stdout.splitlines()
    assert first.endswith(f"  {best}  (offline)")
    assert second.endswith(f"  {photos / 'small.jpg'}  (is not identical to {best})")
    held = run("duplicates", "--paths")
    assert not held.stdout and "small.jpg is not identical" in held.stderr


@needs_exiftool
def test_the_list_for_deletion_names_nothing_of_the_users_own_work(run, photos):
    def original(seed, name):
        (image := picture(seed, (480, 320))).save(path := photos / f"{name}.jpg", quality=95)
        os.utime(path, (0, 0))
        return image, path

    _, path = original(1, "tagged")
    exiftool(["-Make=Canon", "-Model=EOS", "-P", path])
    tagged = shutil.copy(path, photos / "tagged 2.jpg")
    exiftool(["-Subject=Grandma", "-Rating=5", "-Description=At home", *position(43.4, 11.8), tagged])
    image, _ = original(2, "grey")
    image.convert("L").resize((240, 160)).save(photos / "grey 2.jpg")
    image, _ = original(3, "graded")
    red, green, blue = image.split()
    warm = Image.merge(
        "RGB", (red.point(lambda v: v + 8), green.point(lambda v: v - 2), blue.point(lambda v: v - 10))
    )
    warm.resize((240, 160)).save(photos / "graded 2.jpg", quality=90)
    image, _ = original(4, "motion")
    image.resize((240, 160)).save(motion := photos / "motion 2.jpg", quality=90)
    motion.write_bytes(motion.read_bytes() + b"\0\0\0\x18ftypmp42" + bytes(500))
    image, _ = original(5, "moving")
    frames = [image.resize((240, 160)), picture(6, (240, 160))]
    frames[0].save(photos / "moving 2.webp", save_all=True, append_images=frames[1:], quality=90)
    besides = {"b.jpg": "b.jpg.json", "c.jpg": "c.jpg.pp3", "d.jpg": "D.AAE", "e(1).jpg": "e.jpg(1).json"}
    besides |= {"f.jpg": "._f.jpg", "g.v2.jpg": "g.v2.unheard-of"}
    _, path = original(7, "a")
    (photos / "a.xmp").write_text(rated(1))  # So that it is the one to keep.
    for name, other in besides.items():
        shutil.copy(path, photos / name), (photos / other).write_text("{}")
    plain = shutil.copy(path, photos / "g.v.jpg")
    again = shutil.copy2(photos / "grey 2.jpg", photos / "grey 2 again.jpg")
    run("build", photos)

    listed, groups = run("duplicates", "-0"), Index(run.index).duplicates()
    assert listed.stdout == f"{plain}\0{again}\0"
    assert [path for group in groups for path in group.spare] == [plain, again]
    assert sum(group.freed for group in groups) == os.path.getsize(plain) + os.path.getsize(again)
    for name, other in besides.items():
        assert f"Not listed: {photos / name} has {other} beside it.\n" in listed.stderr
    assert {file.path.name: file.extras for group in groups for file in group.files if file.extras} == {
        "tagged 2.jpg": ("keywords", "stars", "a caption", "a position"),
        "grey 2.jpg": ("a black-and-white look",),
        "graded 2.jpg": ("other colours",),
        "motion 2.jpg": ("a motion clip",),
        "moving 2.webp": ("more frames or pages",),
    }
    assert "motion 2.jpg  (has a motion clip)" in run("duplicates").stdout


def test_a_copy_with_a_file_managers_tags_or_stars_stays(run, photos):
    copies = [shutil.copy(path, path.with_name(f"copy {path.name}")) for path in write_photos(photos, 3)]
    try:
        os.setxattr(copies[0], "user.xdg.tags", b"Grandma")
    except (AttributeError, OSError):
        pytest.skip("needs Linux's extended attributes")
    os.setxattr(copies[1], "user.baloo.rating", b"10")
    os.setxattr(copies[2], "user.DOSATTRIB", b"0x20")  # Samba's own note.
    run("build", photos)
    done = run("duplicates", "--paths")
    assert done.stdout.splitlines() == [str(copies[2])] and done.stderr.count("file manager") == 2


def test_paths_are_only_those_whose_deletion_loses_nothing(run, photos):
    for seed, name in enumerate(["fine", "best gone", "best edited", "copy edited", "now a link", "a\nb"]):
        os.utime(best := write_photo(photos / "a" / f"{name}.jpg", seed), (0, 0))
        (photos / "b").mkdir(exist_ok=True)
        shutil.copy(best, photos / "b")
    twin = shutil.copy(photos / "b" / "fine.jpg", photos / "b" / "fine too.jpg")
    takeout = write_zip(photos / "takeout.zip", [("old.jpg", jpeg(20))])
    os.utime(write_photo(photos / "unpacked.jpg", 20), (2e9, 2e9))
    run("build", photos, "--archives")
    (photos / "a" / "best gone.jpg").unlink()
    write_photo(photos / "a" / "best edited.jpg", 30)
    write_photo(photos / "b" / "copy edited.jpg", 31)
    (photos / "a" / "now a link.jpg").unlink()
    (photos / "a" / "now a link.jpg").symlink_to(photos / "b" / "now a link.jpg")
    listed = run("duplicates", "--exact", "--paths")
    assert listed.stdout.splitlines() == [f"{photos}/b/fine.jpg", str(twin)]
    for reason in (
        "a/best gone.jpg, which has gone since",
        "a/best edited.jpg, which has changed since",
        "b/copy edited.jpg has changed since",
        "a/now a link.jpg, which is a link",
        f"{takeout}/old.jpg is in an archive",
        "has a line break",
    ):
        assert reason in listed.stderr
    assert run("duplicates", "--in", photos / "b", "-0").stdout == f"{twin}\0"
    assert "not a folder" in run("duplicates", "--in", photos / "typo", expect=1).stderr
    run("duplicates", "--between", photos / "a", photos / "b", "--paths", expect=2)


def test_deleting_the_paths_breaks_no_pair_and_no_link_and_loses_no_edit(run, photos, tmp_path):
    def copy(source, name, *, age=0):
        (target := photos / name).parent.mkdir(exist_ok=True)
        os.utime(shutil.copy(source, target), (1e9 - age, 1e9 - age))
        return target

    def pair(seed, name):
        (path := tmp_path / f"{name}.dng").write_bytes(raw(*[picture(seed, (480, 320))] * 2))
        return path, write_photo(tmp_path / f"{name}.jpg", seed, (480, 320))

    # In each case the oldest copy is the wrong one to keep alone.
    negative, positive = pair(1, "pair")
    copy(negative, "shoot/pair.dng"), copy(positive, "shoot/pair.jpg"), copy(positive, "loose/1.jpg", age=9)
    for seed, name, ages in [(2, "whole", (9, 9)), (3, "crossed", (9, -9))]:
        for half, age in zip(pair(seed, name), ages, strict=True):
            copy(half, f"shoot/{half.name}", age=age), copy(half, f"again/{half.name}")
    copy(write_photo(photos / "shoot/target.jpg", 4), "loose/4.jpg")
    (photos / "4.jpg").symlink_to(photos / "shoot/target.jpg")
    os.utime(card := write_photo(tmp_path / "card/5.jpg", 5), (0, 0))
    copy(card, "shoot/only real.jpg"), (photos / "5.jpg").symlink_to(card)
    for seed, name, stars in [(6, "rated", [5]), (7, "rated twice", [5, 1]), (8, "rated alike", [5, 5])]:
        copy(write_photo(photos / f"shoot/{name}.jpg", seed), f"again/{name}.jpg")
        for folder, count in zip(["shoot", "again"], stars, strict=False):
            (photos / folder / f"{name}.xmp").write_text(rated(count))
            os.utime(photos / folder / f"{name}.xmp", (count, count))
    copy(write_photo(photos / "shoot/live.jpg", 9), "loose/9.jpg")
    (photos / "shoot/live.MOV").write_bytes(b"a clip")
    write_photo(photos / "shoot/large.png", 10, (600, 400))
    pages = [picture(10, (600, 400)).resize((450, 300)), picture(11, (450, 300))]
    pages[0].save(photos / "shoot/two pages.tif", save_all=True, append_images=pages[1:])
    for seed in (12, 13):
        copy(write_photo(photos / f"unpacked.zip/last {seed}.jpg", seed), f"unpacked.zip/{seed}.jpg")
    run("build", photos)
    (photos / "unpacked.zip/12.jpg").unlink()

    listed = run("duplicates", "-0")
    assert sorted(os.path.relpath(path, photos) for path in listed.stdout.split("\0")[:-1]) == [
        *("again/rated.jpg", "loose/1.jpg", "loose/4.jpg", "unpacked.zip/last 13.jpg"),
    ]
    assert listed.stderr.count("Not listed: ") == 10
    assert run("duplicates", "--exact", "-0").stdout == listed.stdout


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a second file system")
def test_what_may_be_one_file_under_two_mounts_is_held_back(photos, tmp_path, model, monkeypatch):
    def as_status(path, ctime_ns):
        real = os.stat(path)
        return os.stat_result(real, {"st_mtime_ns": real.st_mtime_ns, "st_ctime_ns": ctime_ns})

    index, first = Index(tmp_path / "index"), write_photo(photos / "a.jpg", 1)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        time.sleep(0.02)  # A tick of the clock that dates files.
        shutil.copy2(first, other)
        index.build(photos, other, model=model)
        assert len(index.duplicates(exact=True, verify=True)[0].spare) == 1
        with monkeypatch.context() as patch:
            patch.setattr(platform, "network_file_system", lambda _: "cifs")
            assert not index.duplicates(exact=True, verify=True)[0].spare
        ctime_ns = os.stat(first).st_ctime_ns  # As a pool shows its disk's.
        monkeypatch.setattr(spare, "_status", lambda file, _: as_status(file.path, ctime_ns))
        assert not index.duplicates(exact=True, verify=True)[0].spare


def test_during_a_switch_of_models_a_changed_file_does_not_stand_in_for_its_old_self(run, photos):
    os.utime(best := write_photo(photos / "a.jpg", 1), (0, 0))
    shutil.copy(best, photos / "b.jpg")
    run("build", photos)
    os.utime(write_photo(best, 2), (0, 0))
    with open_writer(run.index) as writer:  # As a switch leaves it that is stopped after its scan.
        db = writer.db
        models.choose(db, "another", "its fingerprint", 8, is_fallback=False)
        files.restamp(db, file_id := files.id_of(db, *split(bytes(best))), stamp_of(best.stat()))
        jobs.queue(db, file_id)
        db.commit()
    held = run("duplicates", "--exact", "-0")
    assert not held.stdout and "no longer has the same bytes" in held.stderr
    assert "switch of models" in Index(run.index).duplicates(exact=True)[0].files[1].held
