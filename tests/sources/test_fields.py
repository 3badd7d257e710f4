"""A sample's captions and labels come along, and a bad one costs only itself."""

import datetime
import decimal
import json
import random
import sqlite3
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from indexer import Index, UsageError
from indexer.sources import fields
from tests.support import shards

MARKUP = "<b>x</b>'; DROP TABLE files; --\x1b[31m"


def fields_by_name(index, **filters):
    return {hit.path.name: hit.fields for hit in index.browse(top=100, **filters)}


@pytest.fixture(scope="module")
def built(tmp_path_factory, model):
    folder, said = tmp_path_factory.mktemp("set"), []
    members = [
        *shards.samples(range(5)),
        ("000000.txt", "A red Café\n".encode()),
        ("000000.cls", b"3\n"),
        (
            "000000.json",
            json.dumps({"score": 0.9, "width": 7, "id": "000017", "ok": True, "box": [1]}).encode(),
        ),
        ("000001.txt", MARKUP.encode()),
        ("000001.cls", b"10"),
        ("000001.json", b'{"score": NaN, "hash": 18446744073709551615, "at": "\\ud800", "ok": false}'),
        ("000002.txt", b"x" * (fields.LARGEST + 1)),
        ("000002.cls", b"3"),
        ("000002.json", b"{cut"),
        ("000003.json", b"[" * 30_000),
        ("000003.txt", b"\xff\xfe"),
    ]
    random.Random(1).shuffle(members)
    shards.write_tar(folder / "a.tar", members)
    cats = [("cat.1.jpg", shards.jpeg(10)), ("cat.2.jpg", shards.jpeg(11)), ("cat.2.txt", b"second cat")]
    shards.write_zip(folder / "b.zip", cats)
    joined = [("x.jpg", shards.jpeg(20)), ("y.txt", b""), ("x.jpg", shards.jpeg(21)), ("x.txt", b"later")]
    shards.write_tar(folder / "c.tar", joined)
    columns = shards.as_hugging_face(shards.samples(range(30, 33))) | {
        "TEXT": ["a blue bird", None, "y" * (fields.LARGEST + 1)],
        "score": pa.array([0.3, 0.1, None], pa.float32()),
        "meta": [{"by": "Ann"}] * 3,
        "when": pa.array([datetime.datetime(2020, 5, 6, 7)] * 3, pa.timestamp("ns")),
        "price": [decimal.Decimal("0.00")] * 3,
        "tags": [["a"]] * 3,
    }
    shards.write_table(folder / "d.parquet", columns, row_group_size=2)
    index = Index(tmp_path_factory.mktemp("index"))
    report = index.build(folder, archives=True, model=model, progress=lambda p: said.append(p.notice))
    assert (report.encoded, report.status.quarantined) == (12, 0)
    return index, folder, "\n".join(filter(None, said))


def test_each_picture_has_the_fields_of_its_own_sample(built):
    index, folder, said = built
    row = {"meta.by": "Ann", "when": "2020-05-06T07:00:00", "price": 0}
    assert fields_by_name(index) == {
        "000000.jpg": {
            "txt": "A red Café",
            "cls": 3,
            "score": 0.9,
            "width": 7,
            "id": "000017",
            "ok": True,
            "box": [1],
        },
        "000001.jpg": {
            "txt": MARKUP,
            "cls": 10,
            "score": None,
            "hash": str(2**64 - 1),
            "at": "?",
            "ok": False,
        },
        "000002.jpg": {"cls": 3},
        "000003.jpg": {},
        "000004.jpg": {},
        "cat.1.jpg": {},
        "cat.2.jpg": {"txt": "second cat"},
        "x.jpg": {},
        "x~2.jpg": {"txt": "later"},
        "0": {"TEXT": "a blue bird", "score": 0.3, **row},
        "1": {"TEXT": None, "score": 0.1, **row},
        "2": {"score": None, **row},
    }
    assert index.show(folder / "a.tar/000002.jpg").fields == {"cls": 3}
    assert len(set(index.browse(top=100))) == 12
    flaws = {"000002.txt": "larger than 64 KB", "000002.json": "not JSON", "000003.txt": "not UTF-8"}
    flaws |= {"000003.json": "beyond the limits", "the column TEXT of row 2": "larger"}
    for name, cause in flaws.items():
        assert f"{name}: it is {cause}" in said


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ("cls = 3", "000000.jpg 000002.jpg"),
        ("cls!=3", "000001.jpg"),
        ("cls > 9", "000001.jpg"),
        (["cls <= 3", "score >= 0.5"], "000000.jpg"),
        ("score <= 0.3", "0 1"),
        ("score != 0.9", "0 1"),
        ("id = 000017", "000000.jpg"),
        ("id > 5", "000000.jpg"),
        ("id > 100", ""),
        ("txt > 5", ""),
        ("when >= 2020", "0 1 2"),
        ("when < 2020", ""),
        ("cls = '3'", ""),
        ("ok = true", "000000.jpg"),
        ("ok != True", "000001.jpg"),
        ("txt = second cat", "cat.2.jpg"),
        (f"txt = {MARKUP}", "000001.jpg"),
        ("cls = '3 OR 1=1'", ""),
        ("txt = cats and dogs, or 2", ""),
        (f"hash = {2**64 - 1}", "000001.jpg"),
        ("when >= 2020-05", "0 1 2"),
        ("field_width = 7", "000000.jpg"),
        ("sharpness > 1", ""),
        (["sharpness >= 0", "meta.by = Ann"], "0 1 2"),
    ],
)
def test_where_compares_numbers_as_numbers_and_all_else_as_text(built, where, names):
    assert sorted(fields_by_name(built[0], where=where)) == names.split()


@pytest.mark.parametrize(
    "where",
    [
        *("cls", "cls =", "= 3", "cls => 3", "cls <> 3", "sharpness > high", 3, "score > 0,5", "score < 50%"),
        *("cls != 3 and score > 0.5", "cls = 3 OR cls = 4", "cls=3,score>0", "a = 'x' && b = 'y'"),
    ],
)
def test_what_is_no_comparison_is_refused(built, where):
    with pytest.raises(UsageError, match="where"):
        built[0].search(where=where)


def test_a_caption_is_found_and_an_unknown_field_is_named(built):
    index = built[0]
    assert list(fields_by_name(index, text_="cafe red")) == ["000000.jpg"]
    assert list(fields_by_name(index, text_="bird")) == ["0"]
    assert index.search(where="scor > 1").notices == ("No sample has the field scor. Try: score.",)


def test_show_prints_fields_as_text(built, run):
    shown = run("show", built[1] / "a.tar/000001.jpg", "--index", built[0].folder).stdout
    assert "cls: 10" in shown and "--\\x1b[31m" in shown and "\x1b" not in shown


def test_the_table_has_a_column_for_each_field_and_can_be_imported(built, tmp_path):
    index, folder, _ = built
    index.export(out := tmp_path / "out.parquet")
    table = pq.read_table(out)
    rows = {row["path"].rpartition("/")[2]: row for row in table.to_pylist()}
    kinds = {name: str(table.schema.field(name).type) for name in ("cls", "score", "ok", "box", "field_at")}
    assert kinds == {"cls": "int64", "score": "double", "ok": "bool", "box": "string", "field_at": "string"}
    first = rows["000000.jpg"]
    assert (first["width"], first["field_width"], first["box"]) == (96, 7, "[1]")
    assert (first["shard"], first["row"], first["key"]) == (str(folder / "a.tar"), None, "000000")
    assert (rows["2"]["shard"], rows["2"]["row"], rows["2"]["txt"]) == (str(folder / "d.parquet"), 2, None)
    merged = Index(tmp_path / "merged")
    assert merged.import_(out).imported == 12
    assert merged.build().encoded == 0
    assert fields_by_name(merged) == fields_by_name(index)


def test_an_earlier_index_gains_fields_and_reads_no_picture_again(built, tmp_path):
    built[0].backup(tmp_path / "copy")
    with sqlite3.connect(tmp_path / "copy/index.db") as db:
        db.execute("DELETE FROM samples")
        db.execute(
            "UPDATE archives SET listed_with = json_set(listed_with, '$.version', 1), image_column = NULL"
        )
        db.execute("UPDATE contents SET sharpness = NULL")
    db.close()
    index = Index(tmp_path / "copy")
    [fields_notice], [sharpness_notice] = (
        index.search(where=w).notices for w in ("cls = 3", "sharpness < 1")
    )
    assert "in 4 archives are not read yet" in fields_notice and "--measure-sharpness" in sharpness_notice
    report = index.build()
    assert (report.encoded, report.reused) == (0, 0)
    assert fields_by_name(index) == fields_by_name(built[0])


def test_fields_follow_their_archive_and_are_wiped_with_their_picture(tmp_path, photos, model):
    index, [picture] = Index(tmp_path / "index"), shards.samples([0])
    for caption in (b"earlierword", b"secretword"):
        shards.write_tar(photos / "a.tar", [picture, ("000000.txt", caption)])
        index.build(photos, archives=True, model=model)
    assert not index.search(text_="earlierword") and index.search(text_="secretword")
    index.quarantine_add(path := photos / "a.tar" / picture[0])
    assert not any(b"secretword" in file.read_bytes() for file in index.folder.glob("index.db*"))
    index.quarantine_release(path)
    index.build()
    assert index.show(path).fields == {"txt": "secretword"}


def test_names_that_merely_have_dots_are_samples_of_their_own(tmp_path, photos, model):
    members = [(f"x.rf.{n}.jpg", shards.jpeg(n)) for n in range(2)] + [
        ("x.rf.1.json", b'{"a": {"b c": 2}, "WIDTH": 1}')
    ]
    members += [
        (f"{key}.{side}.jpg", shards.jpeg(ord(key) + len(side))) for key in "am" for side in ("l", "rr")
    ]
    shards.write_tar(photos / "a.tar", members)
    (index := Index(tmp_path / "index")).build(photos, archives=True, model=model)
    with tarfile.open(index.export(tmp_path / "out", format="webdataset").files[0]) as tar:
        names = " ".join(name[8:] for name in tar.getnames())
    assert names == "0_x.jpg 1_x.jpg 1_x.json 2_a.l.jpg 2_a.rr.jpg 3_m.l.jpg 3_m.rr.jpg"
    assert pq.read_schema(index.export(tmp_path / "out.parquet").files[0]).names[-1] == "field_WIDTH"
    found = index.browse(where="a.b c > 1")
    assert [hit.path.name for hit in found] == ["x.rf.1.jpg"] and not found.notices


@pytest.mark.parametrize(
    "names",
    [
        [f"2020-06-{day} 14.{time}.jpg" for day in (11, 12) for time in ("29.38", f"30.{day}")],
        [f"{animal}.{number}.jpg" for animal in ("cat", "dog") for number in range(2)],
        [f"a_jpg.rf.{digest}.jpg" for digest in ("c0ffee1d", "deadbea7f", "0badf00d")],
        ["cat.jpg", "cat.1.jpg", "cat.2.jpg"],
        ["Ann.Lee.jpg", "Ann.Smith.jpg", "Bob.Lee.jpg", "Bob.Jones.jpg"],
    ],
)
def test_a_time_a_counter_or_a_hash_does_not_join_pictures_in_a_tar(tmp_path, photos, model, names):
    shards.write_tar(photos / "a.tar", [(name, shards.jpeg(seed)) for seed, name in enumerate(names)])
    (index := Index(tmp_path / "index")).build(photos, archives=True, model=model)
    report = index.export(tmp_path / "out", format="webdataset", files_from=[photos / "a.tar" / names[0]])
    with tarfile.open(report.files[0]) as tar:
        assert [tar.extractfile(member).read() for member in tar] == [shards.jpeg(0)]


def test_all_tables_of_a_root_are_read_by_one_column(tmp_path, photos, model):
    def write(number, larger):
        sizes = {name: (200, 150) if name == larger else (96, 64) for name in ("left", "right")}
        columns = {name: [shards.jpeg(number, size)] for name, size in sizes.items()}
        shards.write_table(photos / f"{number}.parquet", columns)

    def widths():
        return [index.show(photos / f"{number}.parquet/0").width for number in range(3)]

    index = Index(tmp_path / "index")
    write(0, "left"), write(1, "right")
    index.build(photos, archives=True, model=model)
    write(2, "right")
    index.build()
    assert widths() == [200, 96, 96]
    index.build(photos, image_column="right")
    assert widths() == [96, 200, 200] and index.build().status.roots[0].image_column == "right"
    write(3, "right")
    said = []
    report = index.build(photos, image_column="rihgt", progress=lambda progress: said.append(progress.notice))
    assert not report.removed and widths() == [96, 200, 200]
    assert sum("as it was" in notice and "one of: " in notice for notice in filter(None, said)) == 3
    [new] = index.quarantine_list()
    assert new.path.name == "3.parquet" and "--image-column one of" in new.detail
    assert index.build(photos, image_column="right").status.indexed == 4


def test_a_loose_picture_has_the_labels_beside_it_as_they_are_now(tmp_path, photos, model):
    index, said = Index(tmp_path / "index"), []
    for name, data in shards.samples(range(3)):
        (photos / name).write_bytes(data)
    index.build(photos, model=model)
    files = {"000000.txt": b"a heron", "000000.json": b'{"txt": "", "score": 1}', "000001.cls": b"7"}
    files |= {
        "000001.json": b"{cut",
        "000002.json": b'{"photoTakenTime": {"timestamp": "1560000000"}}',
        "key": b"9",
    }
    for name, data in files.items():
        (photos / name).write_bytes(data)
    (photos / "000002.txt").symlink_to(photos / "key")
    assert index.build(progress=lambda progress: said.append(progress.notice)).encoded == 0
    assert fields_by_name(index) == {
        "000000.jpg": {"txt": "a heron", "score": 1},
        "000001.jpg": {"cls": 7},
        "000002.jpg": {},
    }
    assert "000001.json: it is not JSON" in str(said) and list(fields_by_name(index, text_="heron")) == [
        "000000.jpg"
    ]
    (photos / "b.jpg").write_bytes(shards.jpeg(9))
    (photos / "b.json").write_bytes(b"{cut")
    index.build(progress=lambda progress: said.append(progress.notice))
    assert "b.json: it is not JSON" in str(said)
    (photos / "000000.txt").write_bytes(b"a stork")
    (photos / "000001.cls").unlink()
    (photos / "000001.json").unlink()
    index.build()
    assert (
        not index.search(text_="heron") and index.search(text_="stork") and not index.search(where="cls = 7")
    )
