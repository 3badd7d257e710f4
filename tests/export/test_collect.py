import os
import shlex
import shutil
from pathlib import Path

import pytest

from indexer import Index, PathError, StorageError, UsageError
from tests.support.command import Command
from tests.support.facts import takeout, xmp
from tests.support.pictures import write_photo
from tests.support.shards import as_img2dataset, jpeg, samples, write_table, write_tar, write_zip

LONG = "é" * 125 + ".jpg"


@pytest.fixture(scope="module")
def run(tmp_path_factory, model):
    """On 50 photos with few names between them, and two archives."""
    top = tmp_path_factory.mktemp("collect")
    names = ["IMG_0001.jpg", "IMG_0001 (2).jpg", LONG, os.fsdecode(b"caf\xe9\n.jpg"), "-rf.png"]
    for seed in range(50):
        path = write_photo(top / "photos" / "trips" / str(seed // 5) / names[seed % 5], seed)
        os.utime(path, ns=(0, 10**18 + seed * 10**15 + 123))
    (top / "photos" / "packed").mkdir()
    write_tar(top / "photos" / "packed" / "a.tar", [("../up.jpg", jpeg(60))])
    write_table(top / "photos" / "packed" / "b.parquet", as_img2dataset(samples([61])))
    write_photo(top / "elsewhere" / "linked.jpg", 70)
    (top / "photos" / "link").symlink_to(top / "elsewhere")
    with Command(top / "index", model) as command:
        command("build", top / "photos", "--archives", "--exclude", "picks")
        command.photos = top / "photos"
        yield command


@pytest.mark.parametrize("flag", ["--copy-to", "--link-to"])
def test_fifty_hits_are_fifty_files_with_their_dates_and_nothing_is_overwritten(run, tmp_path, flag):
    (tmp_path / "IMG_0001.jpg").write_text("mine")
    (tmp_path / "-rf.png").symlink_to("nothing")
    (tmp_path / "-rf (2).png").mkdir()
    search = "search", "a dog", "--in", run.photos / "trips", "-n", 50, flag, tmp_path
    hits = run.json(*search)
    assert len(hits) == len({hit["collected"] for hit in hits}) == len(os.listdir(tmp_path)) - 3 == 50
    for hit in hits:
        with open(hit["path"], "rb") as photo, open(hit["collected"], "rb") as collected:
            assert photo.read() == collected.read()
        assert os.lstat(hit["collected"]).st_mtime_ns == os.stat(hit["path"]).st_mtime_ns
        assert os.path.islink(hit["collected"]) == (flag == "--link-to")
    assert (tmp_path / "IMG_0001.jpg").read_text() == "mine" and not (tmp_path / "nothing").exists()
    assert run.json(*search) == hits and len(os.listdir(tmp_path)) == 53


@pytest.mark.parametrize("way", ["copy_to", "link_to"])
def test_members_become_files(run, tmp_path, way):
    hits = Index(run.index).search(in_=run.photos / "packed", **{way: tmp_path / "new" / "out"})
    assert {hit.collected.name: hit.collected.read_bytes() for hit in hits} == {
        "up.jpg": jpeg(60),
        "b-0.jpg": jpeg(61),
    }
    assert hits[0].collected.stat().st_mtime_ns == hits[0].path.parent.stat().st_mtime_ns
    assert any("no link leads into" in notice for notice in hits.notices) == (way == "link_to")


def test_a_folder_that_a_build_would_scan_is_refused_with_a_remedy_that_works(run, tmp_path):
    index, photos = Index(shutil.copytree(run.index, tmp_path / "index")), run.photos
    (tmp_path / "shortcut").symlink_to(photos)
    for folder in (
        photos,
        tmp_path / "shortcut" / "best",
        photos.with_name("elsewhere") / "best",
        photos / "b [1]",
    ):
        with pytest.raises(PathError, match="lies in the root") as refusal:
            index.search(name="linked", copy_to=folder)
        assert folder == photos or not folder.exists()
    run(*shlex.split(str(refusal.value).partition(": indexer ")[2]), "--index", index.folder)
    for folder in (photos / "b [1]", photos / "picks" / "dogs", photos / ".hidden"):
        assert index.search(name="linked", copy_to=folder)[0].collected == folder / "linked.jpg"
    assert (index.build().reused, index.status().indexed) == (0, 53)
    shutil.rmtree(photos / "b [1]")
    (tmp_path / "file").touch()
    for error, options in [
        (PathError, {"copy_to": index.folder / "segments"}),
        (PathError, {"link_to": tmp_path / "file"}),
        (StorageError, {"copy_to": tmp_path / "file" / "below"}),
        (UsageError, {"copy_to": tmp_path, "link_to": tmp_path}),
        (UsageError, {"copy_to": ""}),
    ]:
        with pytest.raises(error):
            index.search(name="linked", **options)


def test_a_copy_that_fails_leaves_no_empty_photo(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "replace", lambda *_: os.rename(tmp_path / "none", tmp_path / "other"))
    with pytest.raises(StorageError):
        Index(run.index).search(name="linked", copy_to=tmp_path)
    assert not os.listdir(tmp_path)


def test_a_hit_that_has_gone_is_named_and_the_rest_are_collected(run, tmp_path):
    gone = run.photos / "trips" / "0" / "-rf.png"
    gone.rename(tmp_path / "away")
    try:
        said = run("search", "--in", gone.parent, "--copy-to", tmp_path / "out", expect=1).stderr
    finally:
        (tmp_path / "away").rename(gone)
    assert f"Left out {gone}: no such file" in said and "only 4 of 5" in said
    assert len(os.listdir(tmp_path / "out")) == 4


@pytest.mark.parametrize("way", ["copy_to", "link_to"])
def test_sidecars_come_along_and_stay_with_their_own_photo(tmp_path, photos, model, way):
    for seed, name in enumerate(["a/x.jpg", "b/x.jpg", "c/x.png", "d/x(1).jpg"]):
        write_photo(photos / name, seed)
    beside = {"a/x.xmp": xmp("a"), "b/x.jpg.xmp": xmp("b"), "b/x.AAE": b"edits", "b/x.docx": b"private"}
    for name, data in (beside | {"d/x.jpg(1).json": takeout(people=[{"name": "d"}])}).items():
        (photos / name).write_bytes(data)
    (photos / "c" / "x.png.txt").symlink_to(photos / "b" / "x.docx")
    write_zip(photos / "e.zip", [("x.jpg", jpeg(9)), ("x.xmp", xmp("e"))])
    index, out = Index(tmp_path / "index"), tmp_path / "out"
    index.build(photos, archives=True, model=model)
    hits = index.search("a dog", **{way: out})
    assert len(names := os.listdir(out)) == 10 and index.search("a dog", **{way: out}) == hits
    assert os.listdir(out) == names
    (again := Index(tmp_path / "again")).build(out, model=model)
    assert [again.show(hit.collected).tags for hit in hits] == [hit.tags for hit in hits]
    [edited] = [hit.collected for hit in hits if hit.tags == ("b",)]
    assert edited.with_suffix(".AAE").read_bytes() == b"edits"


@pytest.mark.parametrize("videos", [False, True])
def test_a_live_photo_brings_its_clip(tmp_path, model, shared_data, videos):
    index, live = Index(tmp_path / "index"), shared_data / "live"
    index.build(live, model=model, videos=videos)
    (out := tmp_path / "out").mkdir()
    (out / "IMG_3616.mov").write_text("another")
    index.search("a dog", copy_to=out)
    assert sorted(os.listdir(out)) == ["IMG_3616 (2).HEIC", "IMG_3616 (2).mov", "IMG_3616.mov"]
    assert (out / "IMG_3616 (2).mov").read_bytes() == (live / "IMG_3616.mov").read_bytes()


def test_a_photo_is_not_put_beside_the_edits_of_another(tmp_path, photos, model):
    write_photo(photos / "a" / "x.png", 1).with_suffix(".AAE").write_text("edits")
    write_photo(photos / "b" / "x.jpg", 2)
    index, out = Index(tmp_path / "index"), tmp_path / "out"
    index.build(photos, model=model)
    for folder in "abab":
        index.search(in_=photos / folder, copy_to=out)
    assert sorted(os.listdir(out)) == ["x (2).jpg", "x.AAE", "x.png"]


def test_a_member_brings_its_sidecars_and_its_clip(tmp_path, photos, model, shared_data):
    live = [(path.name, path.read_bytes()) for path in sorted((shared_data / "live").iterdir())]
    wanted = [*live, ("IMG_3616.AAE", b"<plist/>"), ("IMG_3616.HEIC.pp3", b"[Version]")]
    write_zip(photos / "a.zip", [*wanted, ("IMG_3616.kdbx", b"keys")])
    (index := Index(tmp_path / "index")).build(photos, archives=True, model=model)
    index.search(in_=photos, copy_to=tmp_path / "out")
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == dict(wanted)
