import io
import os
import shutil
import zipfile

import pytest

from indexer.web.originals import MOST_FILES, part_of
from tests.support.pictures import rated, write_photo, write_photos
from tests.support.shards import as_hugging_face, samples, write_table, write_tar
from tests.web.serving import served


def test_without_the_flag_no_original_is_sent(site):
    assert "--originals" in site.post("/api/originals", refs=["1"], expect=403)["message"]


def test_an_original_is_never_something_to_run_and_only_an_indexed_one_is_sent(library):
    with served(library.index, originals=True) as site:
        refs = site.refs()
        for path in (library.hostile, library.latin):
            answer = site.originals(refs[path.name])
            assert answer.body == path.read_bytes()
            assert answer.headers["Content-Type"] == "application/octet-stream"
            assert answer.headers["Content-Disposition"].startswith("attachment; filename*=UTF-8''")
            assert answer.headers["Content-Security-Policy"].startswith("sandbox;")
            assert answer.headers["X-Content-Type-Options"] == "nosniff"
        for last in (library.kept_out_id, library.hostile, "../index.db"):
            assert site.post("/api/originals", refs=["1", str(last)], expect=404)["error"] == "path"
        assert "1,000" in site.post("/api/originals", refs=["1"] * (MOST_FILES + 1), expect=400)["message"]


def test_a_file_that_was_put_in_a_photos_place_is_not_sent_and_a_copy_is(photos, built, tmp_path):
    swapped, copied = write_photos(photos, 2)
    shutil.copy(copied, photos / "copy.jpg")
    before, private = swapped.stat(), tmp_path / "private"
    with served(built(), originals=True) as site:
        refs = site.refs()
        address = site.post("/api/originals", refs=[refs[swapped.name]])["address"]
        private.write_bytes(bytes(before.st_size))
        os.utime(private, ns=(before.st_atime_ns, before.st_mtime_ns))
        for path in (swapped, copied):
            path.unlink()
            path.symlink_to(private)
        assert "has changed" in site.request(address).body.decode()
        assert "has changed" in site.post("/api/originals", refs=[refs[swapped.name]], expect=404)["message"]
        assert site.originals(refs[copied.name]).body == (photos / "copy.jpg").read_bytes()


def test_members_of_archives_are_shown_and_sent_and_equal_names_stay_apart(photos, built):
    (member,), (row,) = samples([1]), samples([2])
    write_tar(photos / "shard.tar", [member])
    write_table(photos / "table.parquet", as_hugging_face([row]))
    plain = write_photo(photos / member[0].upper(), 3)
    os.utime(plain, (0, 0))  # Earlier than a zip file can say.
    with served(built(archives=True), originals=True) as site:
        refs = site.refs()
        for ref in refs.values():
            assert site.request(f"/v1/photos/{ref.partition('-')[0]}").status == 200
            assert site.json(f"/api/photos/{ref}")["files"][0]["state"] == "here"
        part = site.originals(refs[member[0]], headers={"Range": "bytes=10-19"})
        assert (part.status, part.body) == (206, member[1][10:20])
        body = site.originals(*(refs[n] for n in (member[0], "0", plain.name))).body
    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    assert found == {"000001.jpg": member[1], "0.jpg": row[1], "000001 (2).JPG": plain.read_bytes()}


def test_a_zip_has_each_photos_sidecars_under_its_name(photos, built, tmp_path):
    paths = [write_photo(photos / name, seed) for seed, name in enumerate(["a/x.jpg", "b/x.png"])]
    (photos / "b" / "x.xmp").write_text(rated(3))
    (tmp_path / "private.xmp").write_text("private")
    (photos / "a" / "x.jpg.aae").symlink_to(tmp_path / "private.xmp")
    with served(built(), originals=True) as site:
        body = site.originals(*(site.refs()[path.name] for path in paths)).body
    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        assert archive.namelist() == ["x.jpg", "x (2).png", "x (2).xmp"]
        assert archive.read("x (2).xmp").decode() == rated(3)


@pytest.mark.parametrize(
    ("header", "part"),
    [
        ("bytes=0-", range(100)),
        ("bytes=0-0", range(1)),
        ("bytes=90-500", range(90, 100)),
        ("bytes=-10", range(90, 100)),
        ("bytes=-500", range(100)),
        ("bytes=100-", range(0)),
        ("bytes=0-1,5-6", None),
        ("bytes=-", None),
        ("", None),
    ],
)
def test_a_range_is_read_as_http_defines_it(header, part):
    assert part_of(header, 100) == part
