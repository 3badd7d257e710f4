"""Archives and lists, through whole builds."""

import gzip
import io
import json
import os
import shutil
import signal
import struct
import sys
import tarfile

import numpy as np
import pytest
from PIL import Image

from indexer import Index, PathError, UsageError
from tests.indexing.spying import Spied, counts
from tests.support import faults, shards
from tests.support.library import searchable
from tests.support.pictures import write_photo
from tests.support.sabotage import Sabotage


def test_a_member_has_its_files_vector_and_every_command_takes_its_path(tmp_path, photos, model):
    members = shards.samples(range(20))
    for name, data in members:
        (photos / name).write_bytes(data)
    plain, index = Index(tmp_path / "plain"), Spied(tmp_path)
    plain.build(photos, model=model)
    for number in range(2):
        shards.write_tar(
            tmp_path / f"s-0{number}.tar", [*members[4 * number :][:4], ("000000.txt", b"a cat")]
        )
    zipped = shards.write_zip(tmp_path / "a.zip", [(f"Takeout/{name}", data) for name, data in members[8:12]])
    table = shards.write_table(
        tmp_path / "a.parquet", shards.as_img2dataset(members[12:16]), row_group_size=3
    )
    linked = tmp_path / "b.parquet"
    linked.symlink_to(shards.write_table(tmp_path / "blob", shards.as_hugging_face(members[16:])))
    report = index.build(tmp_path / "s-{00..01}.tar", zipped, table, linked, model=model)
    assert (report.encoded, report.skipped_files) == (20, {"other-type": {".txt": 2}})

    paths = [tmp_path / f"s-0{seed // 4}.tar/{seed:06}.jpg" for seed in range(8)]
    paths += [zipped / f"Takeout/{seed:06}.jpg" for seed in range(8, 12)]
    paths += [rows / str(row) for rows in (table, linked) for row in range(4)]
    found, expected = searchable(index.folder), searchable(plain.folder)
    for path, (name, _) in zip(paths, members, strict=True):
        assert np.allclose(found[str(path)], expected[str(photos / name)], atol=2e-3)
    for path in paths[2::4]:
        [hit] = index.search(like=path, in_=path.parent, top=1)
        assert hit.path == path and Image.open(io.BytesIO(index.thumbnail(hit.id))).size == (96, 64)
    assert plain.search(like=paths[9])[0].path == photos / members[9][0]  # Its archive is not in this index.
    assert index.check(sample="all").compared == 20
    assert index.quarantine_add(paths[0]).added == index.quarantine_release(paths[0]).released == 1
    assert index.forget(zipped).removed == 4


def test_only_a_changed_archive_is_opened_and_one_that_is_away_is_offline(tmp_path, photos, model):
    index, members = Spied(tmp_path), shards.samples(range(6))
    write_photo(photos / "a.jpg", 100)
    first = shards.write_tar(photos / "1.tar", [(f"sub/{name}", data) for name, data in members[:3]])
    second = shards.write_zip(photos / "2.zip", members[3:5])
    seen = index.spy(photos, model=model)
    assert seen.changes == {"encoded": 1} and "Passed over 2 archives" in seen.notices
    assert index.spy(photos, archives=True).changes == {"encoded": 5}
    shards.write_zip(second, members[4:])
    with faults.Poison(first) as trap:
        assert index.spy().changes == {"encoded": 1, "reused": 1, "removed": 1}
        photos.rename(tmp_path / "away")
        assert counts(index.build().status) == {"offline": 6}
        (tmp_path / "away").rename(photos)
        seen = index.spy()
        assert (seen.changes, seen.loaded_a_model, index.counts()) == ({}, False, {"indexed": 6})
    assert not trap.fired
    assert index.build(exclude="sub").removed == 3
    assert index.build(archives=False).removed == 2 and index.paths() == [photos / "a.jpg"]
    assert index.history(index.history()[0].id)[0].removed_files == (
        second / members[4][0],
        second / members[5][0],
    )


def test_each_kind_of_bad_input_gets_its_cause_and_costs_nothing_else(tmp_path, photos, model):
    index, members = Spied(tmp_path), iter(shards.samples(range(30)))

    def some(count):
        return [next(members) for _ in range(count)]

    cut = shards.write_tar(photos / "cut.tar", whole := some(3))
    cut.write_bytes(cut.read_bytes().partition(whole[2][1][-100:])[0])
    (photos / "page.tar").write_text("<html>Not found</html>")
    (photos / "packed.tar.gz").write_bytes(
        gzip.compress(shards.write_tar(tmp_path / "t", some(1)).read_bytes())
    )
    locked = shards.write_zip(photos / "locked.zip", some(2))
    data = bytearray(locked.read_bytes())
    data[data.index(b"PK\1\2") + 8] |= 1
    locked.write_bytes(data)
    odd = zip(["a.jpg", "a.jpg", "../../b.jpg", "/c.jpg"], (data for _, data in some(4)), strict=True)
    with tarfile.open(shards.write_tar(photos / "odd.tar", [*odd, ("d.jpg", b"text")]), "a") as archive:
        link = tarfile.TarInfo("e.jpg")
        link.type, link.linkname = tarfile.LNKTYPE, "/c.jpg"
        archive.addfile(link)
    bomb = shards.write_zip(photos / "bomb.zip", [("a.jpg", bytes(77_777)), *some(1)])
    bomb.write_bytes(bomb.read_bytes().replace(struct.pack("<I", 77_777), struct.pack("<I", 4 * 10**9)))
    shards.write_table(photos / "null.parquet", shards.as_hugging_face([*some(1), ("x", None)]))
    shards.write_table(photos / "failed.parquet", shards.as_img2dataset([("x", None), *some(1)]))
    (photos / "cut.parquet").write_bytes((photos / "null.parquet").read_bytes()[:-20])
    labels = shutil.copy(shards.write_table(photos / "labels.parquet", {"label": ["cat"]}), tmp_path)

    seen = index.spy(photos, labels, archives=True, model=model, memory="1G")
    verdicts = {os.path.relpath(file.path, photos): file for file in index.quarantine_list()}
    expected = {
        "cut.tar": ("corrupt", "cut short"),
        "page.tar": ("corrupt", "no tar, zip or Parquet"),
        "packed.tar.gz": ("unsupported", "gunzip"),
        "locked.zip": ("unsupported", "1 member of it: encrypted"),
        "odd.tar/d.jpg": ("corrupt", "text, not a picture"),
        "bomb.zip/a.jpg": ("too-large", "3.8G"),
        "null.parquet/1": ("corrupt", "row is null"),
        "cut.parquet": ("corrupt", "cut short"),
        "../labels.parquet": ("unsupported", "no image column"),
    }
    assert verdicts.keys() == expected.keys() and seen.report.newly_quarantined == len(expected)
    for name, (reason, words) in expected.items():
        assert verdicts[name].reason == reason and words in verdicts[name].detail, name
    assert (index.show(cut).path, index.show(cut).state, index.show(cut).reason) == (
        cut,
        "quarantined",
        "corrupt",
    )
    odd_names = sorted(
        os.path.relpath(path, photos / "odd.tar") for path in index.paths() if "odd.tar" in path.parts
    )
    assert odd_names == ["%2E%2E/%2E%2E/b.jpg", "a.jpg", "a~2.jpg", "c.jpg", "e.jpg"]
    assert (
        "a.jpg is indexed as a~2.jpg" in seen.notices and "labels.parquet: the table has no" in seen.notices
    )
    assert seen.report.status.indexed == 11 and seen.report.skipped_by_reason == {"not downloaded": 1}

    shards.write_tar(cut, whole)
    assert index.quarantine_release(photos / "page.tar").released == 1
    report = index.build(memory="1G")
    assert (report.encoded, report.reused, report.removed) == (1, 2, 0)
    assert counts(report.status) == {"indexed": 12, "quarantined": 8} and index.check(sample=0).ok
    for name, words in {"packed.tar.gz": "Decompress it", "odd.tar/sub": "lies in an archive"}.items():
        with pytest.raises(PathError, match=words):
            index.build(photos / name)


def test_a_hard_link_is_indexed_though_its_first_name_is_left_out(tmp_path, model):
    firsts = [".daily/a.jpg", "old/b.jpg", "blob"]
    shard = shards.write_tar(tmp_path / "a.tar", zip(firsts, map(shards.jpeg, range(3)), strict=True))
    with tarfile.open(shard, "a") as archive:
        for number, first in enumerate(firsts):
            link = tarfile.TarInfo(f"{number}.jpg")
            link.type, link.linkname = tarfile.LNKTYPE, first
            archive.addfile(link)
    index = Spied(tmp_path)
    assert index.build(shard, exclude="old", model=model).encoded == 3
    assert index.paths() == [shard / f"{number}.jpg" for number in range(3)]


@pytest.mark.skipif(sys.platform != "linux", reason="traps the file with a lease")
def test_a_shard_that_is_being_written_or_stalls_keeps_its_photos(tmp_path, model):
    index, shard = Spied(tmp_path), shards.write_tar(tmp_path / "a.tar", shards.samples(range(3)))
    index.build(shard, model=model)
    shard.chmod(0o600)  # So it is listed again.
    with faults.Poison(shard) as trap:
        seen = index.spy(file_timeout=1)
    assert trap.fired == 2 and "What was indexed there stays" in seen.notices
    assert (seen.changes, index.counts()) == ({}, {"indexed": 3})
    grow = f"truncate -s +512 {shard}"
    seen = index.spy(shard, prune=True, trip=(shard, grow))
    assert (seen.changes, index.counts()) == ({}, {"indexed": 3}) and "has changed" in seen.notices


def test_a_list_names_exactly_its_files_and_later_builds_follow_them(tmp_path, photos, model, monkeypatch):
    index, other = Spied(tmp_path), tmp_path / "other"
    write_photo(photos / "old.jpg", 0)
    index.build(photos, model=model)
    named = [
        write_photo(path, seed)
        for seed, path in enumerate([photos / "blob", other / "é 1", other / "2.jpg"], 1)
    ]
    unnamed = [write_photo(folder / "unlisted.jpg", 9) for folder in (photos, other)]
    monkeypatch.chdir(tmp_path)
    lines = [f'"{named[0]}"', "other\\é 1", "./other/2.jpg ", "other/gone.jpg", "other"]
    (tmp_path / "list.txt").write_text("\n".join(lines), "utf-16", newline="\r\n")
    seen = index.spy(files_from="list.txt")
    assert seen.changes == {"encoded": 3} and "gone.jpg: it is listed, and not there" in seen.notices
    assert seen.report.skipped_by_reason == {"missing": 1, "special": 1}
    write_photo(named[1], 20)
    named[2].unlink()
    assert index.spy().changes == {"encoded": 2, "removed": 1}
    assert index.paths() == sorted([photos / "old.jpg", unnamed[0], *named[:2]])
    other.rename(tmp_path / "away")
    assert counts(index.build().status) == {"indexed": 3, "offline": 1}
    assert index.forget("list:").removed == 1
    with pytest.raises(PathError, match="None of the listed files is there"):
        index.build(files_from=["a.jpg,cat"])
    with pytest.raises(UsageError, match="reads no gs://"):
        index.build("gs://bucket")


def test_a_compressed_tar_among_listed_pictures_stops_nothing(tmp_path, photos, model):
    index, backup = Index(tmp_path / "index"), shards.write_tar(photos / "a.tgz", shards.samples([0]), "w:gz")
    with pytest.raises(PathError, match="Decompress it"):
        index.build(files_from=[backup], model=model)
    assert index.build(files_from=[backup, write_photo(photos / "b.jpg", 1)], model=model).encoded == 1
    assert [(file.path, "archive" in file.detail) for file in index.quarantine_list()] == [(backup, True)]


def test_a_list_with_accents_is_read_in_an_ascii_locale(run, photos, tmp_path):
    (tmp_path / "list").write_bytes(bytes(write_photo(photos / "é.jpg", 0)))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run.json("build", "--files-from", tmp_path / "list", env=ascii_only)["encoded"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="looks at process groups")
def test_a_killer_in_a_shard_is_quarantined_alone_and_a_kill_redoes_no_committed_member(run, tmp_path):
    one = shards.jpeg(0, (32, 32))
    members = [(f"{number:05}.jpg", one + b"%d" % number) for number in range(10_000)]
    members[7000] = ("07000.jpg", shards.jpeg(1, (101, 64)))
    shard, sabotage = shards.write_tar(tmp_path / "a.tar", members), Sabotage(tmp_path / "sabotage")
    options = {"env": sabotage.env(hogs={101: "heap"})}
    build = run.start("build", shard, "--memory", "800M", "--progress", "json", **options)
    faults.wait_until(lambda: (run.index / "index.db").exists() and Index(run.index).status().indexed > 500)
    os.killpg(build.pid, signal.SIGKILL)
    faults.until_all_are_gone(build)
    committed = Index(run.index).status().indexed

    finished = run("build", "--memory", "800M", "--progress", "json", "--json", **options)
    report, events = json.loads(finished.stdout), list(map(json.loads, finished.stderr.splitlines()))
    assert (report["encoded"], report["reused"]) == (9999 - committed, 0) and committed < 7000
    [verdict] = [event for event in events if event["event"] == "verdict"]
    assert (verdict["path"], verdict["reason"]) == (f"{shard}/07000.jpg", "out-of-memory")
    assert [events[0]["event"], events[-1]["event"], events[-1]["report"]] == ["start", "end", report]
    estimates = [event for event in events if event["event"] == "progress" and event["seconds_left"]]
    assert any(event["rate"] > 0 < event["seconds_left"] for event in estimates)

    second, first = run.json("history")
    assert (first["outcome"], first["encoded"], first["roots"]) == ("killed", committed, [str(shard)])
    assert (second["outcome"], second["encoded"], second["newly_quarantined"]) == (
        "done",
        9999 - committed,
        1,
    )
    assert f"Quarantined  {verdict['path']} (out-of-memory)" in run("history", second["id"]).stdout
    [*_, failure] = run("build", tmp_path / "none", "--progress", "json", expect=1).stderr.splitlines()
    assert json.loads(failure).items() >= {"event": "error", "error": "path"}.items()
