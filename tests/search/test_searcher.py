"""Searching from Python."""

import io
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from indexer import Hits, Index, ModelError, PathError, UsageError
from indexer.store.writer import open_writer
from tests.support.models import tiny_model
from tests.support.pictures import picture, write_photo, write_photos
from tests.support.synthetic_index import library

HOSTILE = "<img src=x onerror=alert(1)>.jpg"


def turned_on_its_side(seed):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = io.BytesIO()
    picture(seed, (600, 400)).rotate(90, expand=True).save(file, "JPEG", exif=exif)
    return file.getvalue()


@pytest.fixture(scope="module")
def album(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("album")
    write_photos(folder, 12)
    write_photo(folder / HOSTILE, 20)
    (folder / "sideways.jpg").write_bytes(turned_on_its_side(21))
    index = Index(tmp_path_factory.mktemp("index"))
    index.build(folder, model=model)
    return index, folder


def test_a_picture_can_be_a_path_bytes_a_pil_image_or_an_id(album):
    index, folder = album
    path = folder / "sideways.jpg"
    [hit] = index.search(like=path, top=1)
    assert (hit.path, hit.width, hit.height, hit.taken) == (path, 600, 400, None)
    with Image.open(path) as image:
        kinds = [str(path), path.read_bytes(), image, picture(21).convert("CMYK"), picture(21).convert("HSV")]
        for options in [*({"like": kind} for kind in kinds), {"like_id": hit.id}, {"like": iter(kinds)}]:
            [found] = index.search(top=1, **options)
            assert (found.path, found.score) == (path, pytest.approx(1, abs=0.01))


def test_pages_join_up(album):
    index, _ = album
    pages = [hit for offset in range(0, 20, 4) for hit in index.search("cat", top=4, offset=offset)]
    assert pages == index.search("cat", top=10**30)
    assert len(pages) == 14


def test_a_thumbnail_is_upright(album):
    index, folder = album
    [hit] = index.search(like=folder / "sideways.jpg", top=1)
    thumbnail = Image.open(io.BytesIO(index.thumbnail(hit.id, size=96)))
    assert (thumbnail.format, thumbnail.size) == ("JPEG", (96, 64))
    assert np.abs(np.asarray(thumbnail, int) - np.asarray(picture(21), int)).mean() < 6


@pytest.mark.parametrize("absent", [0, -1, 999, 10**30])
def test_an_unknown_id_is_named(album, absent):
    with pytest.raises(PathError, match=f"id {absent}"):
        album[0].thumbnail(absent)
    with pytest.raises(PathError, match=f"id {absent}"):
        album[0].search(like_id=absent)


def test_a_thumbnail_has_a_largest_size(album):
    with pytest.raises(UsageError, match="at most"):
        album[0].thumbnail(1, size=100_000)


def test_a_notebook_shows_thumbnails_and_names_as_text(album):
    hits = album[0].search("cat", top=20)
    page = hits._repr_html_()
    assert page.count("<img ") == page.count('src="data:image/jpeg;base64,') == 14
    assert "&lt;img src=x" in page
    assert hits[:3]._repr_html_().count("<img ") == 3


def test_an_index_and_its_hits_can_be_pickled(album):
    hits = album[0].search("cat")
    index, copied = pickle.loads(pickle.dumps((album[0], hits)))
    assert isinstance(copied, Hits)
    assert copied == hits == index.search("cat")


def test_threads_share_one_index(album):
    index = Index(album[0].folder)

    def work(number, index=index):
        hits = index.search(f"photo {number % 3}", like=picture(number % 3), top=3)
        return hits, index.thumbnail(hits[0].id)

    expected = [work(number, album[0]) for number in range(3)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(24))) == expected * 8


def test_a_search_loads_no_torch_and_survives_a_fork(album):
    script = """
import os, sys
from indexer import Index
index = Index(sys.argv[1])
hits = index.search("cat")
assert not {"torch", "faiss", "openvino", "PIL", "sqlite_utils"} & set(sys.modules)
assert not {"indexer.job_kinds", "indexer.decode"} & set(sys.modules)
jpeg = index.thumbnail(hits[0].id)
assert index.search(like=jpeg)[0].id == hits[0].id
assert "torch" not in sys.modules
if os.fork() == 0:
    sys.exit(index.thumbnail(hits[0].id) != jpeg)
assert os.wait()[1] == 0 and index.thumbnail(hits[0].id) == jpeg
"""
    subprocess.run([sys.executable, "-c", script, album[0].folder], check=True)


def test_a_long_lived_index_follows_builds_and_a_switch_of_model(build, photos):
    gone, kept = write_photos(photos, 2)
    index = build()
    assert {hit.path for hit in index.search("cat")} == {gone, kept}
    gone.unlink()
    new = write_photo(photos / "new.jpg", 9)
    before = build().search("cat")
    assert {hit.path for hit in before} == {kept, new}
    after = build(tiny_model(1)).search("cat")
    assert before != after == Index(index.folder).search("cat")


def test_other_weights_under_the_same_name_are_refused(tmp_path, model):
    with library(tmp_path, 64, model, fingerprint="of other weights") as index:
        index.file("/a.jpg", index.content(np.ones(64)))
    with pytest.raises(ModelError, match="not those that made this index"):
        Index(tmp_path).search("cat")


def test_a_deleted_cache_is_converted_again(album, tmp_path, monkeypatch, caplog):
    expected = album[0].search("cat")
    monkeypatch.setenv("INDEXER_CACHE", str(tmp_path / "cache"))
    assert Index(album[0].folder).search("cat") == expected
    assert list((tmp_path / "cache").rglob("manifest.json"))
    assert "Converting" in caplog.text


def test_an_index_without_vectors_gives_a_notice(tmp_path):
    with open_writer(tmp_path / "no model", create=True), library(tmp_path / "no vector"):
        pass
    for index in (Index(tmp_path / "no model"), Index(tmp_path / "no vector")):
        for hits in (index.search("cat"), index.browse()):
            assert hits == []
            assert "No photo is in the index yet" in hits.notices[0]
        assert index.duplicates() == index.folders() == []


@pytest.fixture
def copied(tmp_path):
    with library(tmp_path) as index:
        first, second, third = (index.content(row) for row in np.eye(8)[:3])
        index.file("/disk/a/1.jpg", first, offline=True)
        index.file("/home/Trips/Rome/1.jpg", first)
        index.file("/home/Trips/Rome/2.jpg", second, mtime=1e9)
        index.file("/home/Trips/Zürich/1.jpg", first)
        index.file("/disk/a/3.jpg", third, offline=True)
        index.file("/home/pending/4.jpg", None)
    return Index(tmp_path)


@pytest.mark.parametrize(
    ("inside", "shown", "offline"),
    [
        (None, "/home/Trips/Rome/1.jpg", False),
        ("/home/Trips/Zürich", "/home/Trips/Zürich/1.jpg", False),
        (["/disk", "/home/Trips/Zürich", "/disk/a"], "/home/Trips/Zürich/1.jpg", False),
        ("/disk", "/disk/a/1.jpg", True),
    ],
)
def test_a_hit_is_an_online_copy_inside_the_folder_where_there_is_one(copied, inside, shown, offline):
    hit, *others = copied.search(like_id=1, in_=inside)
    assert (hit.path, hit.offline, len(hit.copies)) == (Path(shown), offline, 2)
    assert hit.path not in hit.copies
    assert "1.jpg" not in [other.path.name for other in others]


def test_an_offline_photo_can_be_searched_by_under_its_path(copied):
    assert copied.search(like="/disk/a/3.jpg::2") == copied.search(like_id=5)
    for missing in ("/disk/a/2.jpg", "/home/Trips/Rome/2.jpg"):  # The second was deleted since the build.
        with pytest.raises(PathError, match="no such file"):
            copied.search(like=missing)


def test_a_missing_folder_is_an_error_in_an_empty_index_too(tmp_path):
    with library(tmp_path):
        pass
    with pytest.raises(PathError, match="not a folder"):
        Index(tmp_path).search("cat", in_=tmp_path / "nowhere")
    with pytest.raises(PathError, match="not a folder"):
        Index(tmp_path).browse(in_=tmp_path / "nowhere")


def test_an_offline_photo_has_no_thumbnail(copied):
    with pytest.raises(PathError, match="offline"):
        copied.thumbnail(1)
    assert "offline" in copied.browse(top=1)._repr_html_()


def test_browsing_shows_each_photo_once_and_the_latest_first(copied):
    def names(**options):
        return [hit.path.name for hit in copied.browse(**options)]

    assert names() == ["3.jpg", "2.jpg", "1.jpg"]  # A further copy is no addition.
    assert names(top=1, offset=1) == ["2.jpg"]
    assert names(in_="/home") == ["2.jpg", "1.jpg"]
    assert names(until=2010) == ["2.jpg"]


def test_folders_are_offered_outermost_first_if_they_hold_photos(copied):
    def names(**options):
        return [str(path) for path in copied.folders(**options)]

    assert names(top=4) == ["/", "/disk", "/home", "/disk/a"]
    assert names(prefix="/home/") == ["/home", "/home/Trips", "/home/Trips/Rome", "/home/Trips/Zürich"]
    assert names(prefix="zu\u0308r") == ["/home/Trips/Zürich"]
    assert names(prefix="%") == []


def test_a_folder_filter_takes_any_spelling(build, photos, tmp_path, monkeypatch):
    write_photo(photos / "top.jpg", 1)
    write_photo(tmp_path / "elsewhere" / "linked.jpg", 2)
    (photos / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "alias").symlink_to(photos)
    index = build()
    monkeypatch.chdir(tmp_path)
    for name in ("photos/link/", "./alias/link", os.fsencode(photos / "link"), "elsewhere/../alias/link"):
        assert [hit.path.name for hit in index.search("cat", in_=name)] == ["linked.jpg"]
    shutil.rmtree(photos)
    assert len(index.search("cat", in_="photos")) == 2
