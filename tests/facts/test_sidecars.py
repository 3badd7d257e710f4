"""Sidecars: which is whose, and that builds follow them, wherever they lie and however damaged."""

import os
import signal

import pytest

from indexer.facts.pairing import Pairing, may_be_sidecar
from tests.indexing.spying import Spied
from tests.support import shards
from tests.support.facts import takeout, xmp
from tests.support.faults import Poison, sending, wait_until
from tests.support.pictures import write_photo, write_photos
from tests.support.store import Store

LONG = "Screenshot_20190608-101112_A very long name of an app.jpg"


@pytest.fixture
def index(tmp_path, model, monkeypatch):
    monkeypatch.setenv("INDEXER_MODEL", model)
    return Spied(tmp_path)


def tags(index):
    return {hit.path.name: hit.tags for hit in index.browse(top=100) if hit.tags}


@pytest.mark.parametrize(
    ("photo", "folder", "wanted"),
    [
        ("x.jpg", ["x.xmp", "x.jpg.xmp", "x.cr2.xmp"], ["x.jpg.xmp"]),
        ("X.CR2", ["x.XMP", "x.jpg.xmp"], ["x.XMP"]),
        ("e\u0301.jpg", ["é.xmp"], ["é.xmp"]),
        ("x.jpg", ["x.jpg.json", "x.xmp", "x.json"], ["x.xmp", "x.jpg.json"]),
        ("x.jpg", ["x.jpg.supplemental-metadata.json"], ["x.jpg.supplemental-metadata.json"]),
        ("x.jpg", ["x.jpg.suppl.json", "x.jpg.other.json"], ["x.jpg.suppl.json"]),
        ("x(1).jpg", ["x.jpg.json", "x.jpg(1).json"], ["x.jpg(1).json"]),
        ("x(1).jpg", ["x.jpg.supplemental-metadata(1).json"], ["x.jpg.supplemental-metadata(1).json"]),
        ("x(1).jpg", ["x(1).jpg.json", "x.jpg.json"], ["x(1).jpg.json"]),
        ("x(2).jpg", ["x.jpg.json", "x.jpg(1).json"], []),
        ("x-edited.jpg", ["x.jpg.json"], ["x.jpg.json"]),
        (LONG, [f"{LONG[:46]}.json"], [f"{LONG[:46]}.json"]),
        ("IMG_1.jpg", ["IMG_1.json", "IMG_2.json"], ["IMG_1.json"]),
        ("IMG_1(1).jpg", ["IMG_1.json", "IMG_1(1).json"], ["IMG_1(1).json"]),
        ("1560000000.jpg", ["1560000000.json"], ["1560000000.json"]),
        ("000123.jpg", ["000123.json"], []),
    ],
)
def test_pairing(photo, folder, wanted):
    pairing = Pairing(filter(may_be_sidecar, map(os.fsencode, folder)))
    assert list(map(os.fsdecode, pairing.sidecars_of(os.fsencode(photo)))) == wanted


def test_the_next_build_sees_a_new_an_edited_and_a_deleted_one_and_decodes_nothing(index, photos):
    first, second, third = write_photos(photos, 3)
    first.with_suffix(".xmp").write_bytes(xmp("one"))
    (edited := second.with_suffix(".jpg.xmp")).write_bytes(xmp("two"))
    index.build(photos)
    assert tags(index) == {first.name: ("one",), second.name: ("two",)}
    assert index.spy().opened == set()

    before = edited.stat()
    edited.write_bytes(xmp("TWO"))  # Editors can keep the time, and the size may stay too.
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    first.with_suffix(".xmp").unlink()
    third.with_suffix(".xmp").write_bytes(xmp("three"))
    seen = index.spy()
    assert tags(index) == {second.name: ("TWO",), third.name: ("three",)}
    assert (seen.changes, seen.decoded, seen.loaded_a_model) == ({}, set(), False)
    assert not index.search(tag="one") and index.show(first).sidecars == ()
    assert index.spy().opened == set()

    third.rename(moved := photos / "moved.jpg")  # It leaves its sidecar behind.
    index.build(files_from=[listed := write_photo(photos.parent / "other" / "a.jpg", 9)])
    listed.with_suffix(".xmp").write_bytes(xmp("listed"))
    index.build()
    assert (
        tags(index) == {second.name: ("TWO",), "a.jpg": ("listed",)} and index.show(moved).state == "indexed"
    )


def test_a_broken_or_huge_one_costs_only_its_facts_with_a_notice(index, photos):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    broken = {
        "cut.xmp": (xmp("a")[:200], "damaged"),
        "empty.xmp": (b"", "empty"),
        "other.xmp": (b"<html/>", "holds no XMP"),
        "huge.xmp": (xmp("a") + b" " * (5 << 20), "larger than 4M"),
        "swelling.xmp": (f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e9;</a>'.encode(), "damaged"),
        "binary.jpg.json": (bytes(range(256)), "damaged"),
        "deep.jpg.json": (b"[" * 100_000, "too much memory"),
        "pipe.xmp": (None, "not a regular file"),
    }
    for seed, (name, (data, _)) in enumerate(broken.items()):
        write_photo(photos / f"{name.partition('.')[0]}.jpg", seed)
        os.mkfifo(photos / name) if data is None else (photos / name).write_bytes(data)
    (photos / "cut.jpg.json").write_bytes(takeout(description="The other still counts"))
    seen = index.spy(photos)
    assert index.counts() == {"indexed": len(broken)}
    for name, (_, cause) in broken.items():
        [notice] = [line for line in seen.notices.splitlines() if f"{photos / name}:" in line]
        assert cause in notice
    assert index.show(photos / "cut.jpg").caption == "The other still counts"
    (photos / "cut.xmp").write_bytes(xmp("mended"))
    (photos / "pipe.xmp").unlink()
    assert "Left out" not in index.spy().notices and tags(index) == {"cut.jpg": ("mended",)}


def test_one_that_kills_its_reader_does_not_cost_its_photo(run, photos):
    photo, _ = write_photos(photos, 2)
    photo.with_suffix(".xmp").write_bytes(xmp("a"))
    with Poison(photo.with_suffix(".xmp"), sending(signal.SIGSEGV)) as poison:
        assert f"Could not read the facts of {photo} (crash)" in run("build", photos, "--strict").stderr
        fired = poison.fired
        assert run.json("build")["status"]["indexed"] == 2 and poison.fired == fired >= 2


def _takeout_members(keyword):
    folder = "Takeout/Google Photos/Photos from 2019/"
    return [
        (f"{folder}a.jpg.supplemental-metadata.json", takeout(latitude=35.68, longitude=139.69)),
        (f"{folder}a.jpg", shards.jpeg(0)),
        ("elsewhere/a.jpg", shards.jpeg(1)),
        (f"{folder}b.jpg", shards.jpeg(2)),
        *[(f"{folder}b.xmp", xmp(keyword or ""))] * bool(keyword),
    ]


def test_those_in_an_archive_count(index, photos):
    name = "takeout.zip"
    for keyword in ("first", None):
        shards.write_zip(photos / name, _takeout_members(keyword))
        assert "Left out" not in index.spy(photos / name).notices
        assert tags(index) == ({"b.jpg": (keyword,)} if keyword else {})
        [hit] = index.search(place="Tokyo")
        assert hit.path == photos / name / "Takeout/Google Photos/Photos from 2019/a.jpg"
        assert (str(hit.taken), hit.taken_from) == ("2019-06-08 22:20:00", "takeout")  # In Tokyo's time.
    assert index.show(hit.path).sidecars == (hit.path.with_name("a.jpg.supplemental-metadata.json"),)


def test_those_in_a_store_count(index, tmp_path, monkeypatch):
    with Store() as store:
        for variable, value in store.environment.items():
            monkeypatch.setenv(variable, value)
        packed = shards.write_tar(tmp_path / "a.tar", _takeout_members("packed")[1:]).read_bytes()
        store.fill("photos", [("c.jpg", shards.jpeg(5)), ("c.xmp", xmp("plain")), ("a.tar", packed)])
        index.build("s3://photos", archives=True)
        assert tags(index) == {"b.jpg": ("packed",), "c.jpg": ("plain",)}
        store.ask("PUT", "/photos/c.xmp", xmp("changed"))
        index.build()
        assert index.show("s3://photos/c.jpg").tags == ("changed",)


def test_a_watch_follows_them(run, index, photos):
    [photo] = write_photos(photos, 1)
    (photos / "later.xmp").write_bytes(xmp("was here first"))
    process = run.start("build", photos, "--watch")
    while "watching" not in (line := process.stderr.readline()):
        assert line
    photo.with_suffix(".xmp").write_bytes(xmp("new"))
    wait_until(lambda: tags(index) == {photo.name: ("new",)}, 60)
    write_photo(photos / "later.jpg", 1)
    photo.with_suffix(".xmp").unlink()
    wait_until(lambda: tags(index) == {"later.jpg": ("was here first",)}, 60)
