"""The chosen samples, written as shards: whole, unchanged, and each once."""

import json
import os
import signal
import subprocess
import sys
import tarfile
from collections import defaultdict

import pytest

from indexer import Index, PathError, UsageError
from tests.support import shards

jpeg = shards.jpeg


def read(folder):
    """Each sample's parts, as WebDataset groups them."""
    found, keys = defaultdict(dict), []
    for shard in sorted(folder.glob("*.tar")):
        with tarfile.open(shard) as tar:
            for member in tar:
                key, _, ending = member.name.partition(".")
                keys += [key] * (keys[-1:] != [key])
                assert ending not in found[key]
                found[key][ending] = tar.extractfile(member).read()
    assert len(keys) == len(set(keys))
    return list(found.values())


def ordered(samples):
    return sorted(sorted(sample.items()) for sample in samples)


ROW_JSON = json.dumps({"caption": "row", "boxes": [1, 2], "image.path": "cats/1.jpg"}).encode()
SAMPLES = {
    "a.tar": [{"jpg": jpeg(n), "txt": b"a %d\n" % n, "cls": b"%d" % n, "npy": b"\0\1"} for n in range(3)],
    "b.tar": [{"left.jpg": jpeg(3), "right.jpg": jpeg(4), "json": b"{bad"}, {"jpg": jpeg(5)}],
    "c.zip": [{"jpg": jpeg(6), "txt": b"zipped"}],
    "loose": [{"jpg": jpeg(7), "txt": b"loose", "jpg.xmp": b"<x/>"}, {"jpg": jpeg(8)}],
}
ROWS = [
    {"jpg": jpeg(n), "mask.jpg": jpeg(50, (8, 8)), "txt": b"row", "json": ROW_JSON} for n in range(20, 32)
]
EVERY = [*(sample for samples in SAMPLES.values() for sample in samples), *ROWS]


def make(folder):
    (folder / "loose").mkdir()
    for name, samples in SAMPLES.items():  # Keys start again in each.
        members = [
            (f"{key:03}.{end}", data) for key, each in enumerate(samples) for end, data in each.items()
        ]
        if name == "loose":
            for member, data in members:
                (folder / name / member).write_bytes(data)
        else:
            (shards.write_zip if name.endswith("zip") else shards.write_tar)(folder / name, members)
    columns = {"image": [{"bytes": row["jpg"], "path": "cats/1.jpg"} for row in ROWS]}
    columns |= {"mask": [row["mask.jpg"] for row in ROWS], "caption": ["row"] * 12, "boxes": [[1, 2]] * 12}
    shards.write_table(folder / "d.parquet", columns, row_group_size=5)


@pytest.fixture(scope="module")
def built(tmp_path_factory, model):
    make(folder := tmp_path_factory.mktemp("set"))
    index = Index(tmp_path_factory.mktemp("index"))
    index.build(folder, archives=True, model=model)
    return index, folder


def test_every_sample_comes_once_with_all_its_parts_unchanged(built, tmp_path):
    import webdataset

    report = built[0].export(tmp_path / "out", format="webdataset", shard_size=8)
    assert [file.name for file in report.files] == ["00000.tar", "00001.tar", "00002.tar"]
    assert report.rows == len(EVERY) and ordered(read(tmp_path / "out")) == ordered(EVERY)
    assert read(tmp_path / "out")[6:18] == ROWS
    assert "differ in their parts" in report.notices[-1]
    theirs = webdataset.WebDataset(list(map(str, report.files)), shardshuffle=False)
    assert ordered({k: v for k, v in each.items() if k[:2] != "__"} for each in theirs) == ordered(EVERY)


def test_filters_and_a_list_narrow_any_export(built, tmp_path, run):
    index, folder = built
    report = index.export(out := tmp_path / "out", format="webdataset", where="cls >= 1")
    assert read(out) == SAMPLES["a.tar"][1:] and not report.notices
    listed = [folder / "b.tar/000.right.jpg", folder / "d.parquet/11", folder / "c.zip", folder / "typo.jpg"]
    (tmp_path / "list").write_text("".join(f'"{path}" \r\n' for path in listed))
    done = run(
        "export", out, "--format", "webdataset", "--files-from", tmp_path / "list", "--index", index.folder
    )
    assert f"Wrote 3 samples to 1 shard in {out}" in done.stdout and "lacks 1 listed path" in done.stderr
    assert read(out) == [SAMPLES["b.tar"][0], *SAMPLES["c.zip"], ROWS[11]]
    assert index.export(tmp_path / "out.npz", files_from=listed, text_="row").rows == 1
    with pytest.raises(PathError, match=r"no path that is in the index, such as .*typo"):
        index.export(tmp_path / "out.npz", files_from=listed[-1:])


def test_a_killed_export_leaves_only_whole_shards_and_goes_on(built, tmp_path):
    index, out = built[0], tmp_path / "out"
    program = f"""import indexer, os
def kill(progress):
    if progress.done > 8: os.kill(os.getpid(), 9)
indexer.Index({str(index.folder)!r}).export({str(out)!r}, format="webdataset", shard_size=4, progress=kill)"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -signal.SIGKILL
    before = {shard: shard.stat().st_ino for shard in out.glob("*.tar")}
    assert len(before) == 2 and len(read(out)) == 8 and list(out.glob(".*.partial"))
    with (out / ".indexer-export").open("ab") as journal:
        journal.write(b'{"left_')
    seen = []
    assert index.export(out, format="webdataset", shard_size=4, progress=seen.append).rows == len(EVERY)
    assert seen[0].done == 12 and all(shard.stat().st_ino == inode for shard, inode in before.items())
    assert ordered(read(out)) == ordered(EVERY) and not list(out.glob(".*.partial"))
    (out / "00001.tar").unlink()
    index.export(out, format="webdataset", shard_size=4)
    assert ordered(read(out)) == ordered(EVERY)


def test_it_replaces_nothing_but_its_own_shards(built, tmp_path):
    index, folder = built
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/00000.tar").write_bytes(b"theirs")
    for out in (tmp_path / "theirs", folder, folder / "a.tar"):
        with pytest.raises(PathError, match="left alone"):
            index.export(out, format="webdataset")
    first = index.export(out := tmp_path / "earlier", format="webdataset").files[0].read_bytes()
    with pytest.raises(UsageError, match=r"No sample was chosen.*Try: cls"):
        index.export(out, format="webdataset", where="clss = 1")
    assert (out / "00000.tar").read_bytes() == first
    for theirs, data in ((out / "00001.tar", first), (out / "README", b""), (out / "00000.tar", b"edited")):
        theirs.write_bytes(data)
        with pytest.raises(PathError, match="left alone"):
            index.export(out, format="webdataset")
        assert theirs.read_bytes() == data
        theirs.unlink()
    with pytest.raises(UsageError, match="--shard-size"):
        index.export(tmp_path / "out", format="webdataset", shard_size=0)


def test_a_changed_source_stops_it_and_a_damaged_part_costs_one_sample(tmp_path, photos, model):
    index, out = Index(tmp_path / "index"), tmp_path / "out"
    members = [*shards.samples(range(2)), ("000000.npy", b"sound bytes")]
    archive = shards.write_zip(photos / "a.zip", members, method=0)
    index.build(photos, archives=True, model=model)
    archive.write_bytes(archive.read_bytes().replace(b"sound bytes", b"other bytes"))
    os.utime(archive, (1e9, 1e9))
    with pytest.raises(PathError, match=r"has changed.*indexer build"):
        index.export(out, format="webdataset")
    assert not read(out)
    index.build()
    report = index.export(out, format="webdataset")
    assert read(out) == [{"jpg": jpeg(1)}] and report.rows == 1 and "000000.jpg: what it" in report.notices[0]
    assert index.export(out, format="webdataset").notices == report.notices
    index.build(out, archives=True)
    with pytest.raises(PathError, match="has samples in"):
        index.export(out, format="webdataset")


@pytest.mark.parametrize("where", ["loose", "a.zip", "a.tar"])
def test_what_is_kept_out_of_the_index_stays_out_of_the_shards(tmp_path, photos, model, where):
    wanted = {"jpg": jpeg(1), "txt": b"a cat", "npy": b"\0", "mask.jpg": jpeg(2)}
    others = {"private.jpg": jpeg(3), "png": b"<html>", "csv": b"1", "kdbx": b"keys"}
    others |= {"private.xml": b"<x/>"} if where == "loose" else {}
    members = [(f"1.{ending}", data) for ending, data in (wanted | others).items()]
    if where == "loose":
        (photos / where).mkdir()
        for name, data in members:
            (photos / where / name).write_bytes(data)
    else:
        (shards.write_zip if where == "a.zip" else shards.write_tar)(photos / where, members)
    (index := Index(tmp_path / "index")).build(photos, archives=True, exclude="*.csv", model=model)
    index.quarantine_add(photos / where / name for name, _ in members if "private" in name)
    report = index.export(tmp_path / "out", format="webdataset")
    wanted |= {"kdbx": b"keys"} if where == "a.tar" else {}  # A shard's maker has put it in the sample.
    assert read(tmp_path / "out") == [wanted]
    assert f"Left out {len(members) - len(wanted)} files beside the pictures (." in report.notices[-1]
