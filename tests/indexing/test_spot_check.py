"""`check` finds vectors that are not their photos', and a repair has them made again."""

import contextlib
import shutil
import sqlite3

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from indexer import Index, UsageError
from tests.support.library import searchable
from tests.support.pictures import picture, write_photo, write_photos


@pytest.fixture(scope="module")
def library(tmp_path_factory, model):
    """Forty photos and a copy, which no test changes."""
    folder = tmp_path_factory.mktemp("checked")
    paths = write_photos(folder / "photos", 40)
    shutil.copy(paths[0], folder / "photos/copy.jpg")
    Index(folder / "index").build(folder / "photos", model=model)
    return folder


@pytest.fixture
def built(library, tmp_path):
    return Index(shutil.copytree(library / "index", tmp_path / "index"))


def change(index, statement, values=()):
    with contextlib.closing(sqlite3.connect(index.folder / "index.db")) as db, db:
        return db.execute(statement, values).fetchall()


def spoil(index, condition="1"):
    """As a damaged model would have made them: of unit length, and of no photo."""
    noise = np.random.default_rng(0).standard_normal(64)
    vector = (noise / np.linalg.norm(noise)).astype("<f2").tobytes()
    change(index, f"UPDATE vectors SET vector = ? WHERE {condition}", (vector,))


def of(name):
    return f"content_id IN (SELECT content_id FROM files WHERE name = CAST('{name}' AS BLOB))"


def assert_mended(index, library):
    right, found = searchable(library / "index"), searchable(index.folder)
    assert found.keys() == right.keys() and all(found[path] @ right[path] > 0.99 for path in right)


def test_a_wrong_vector_is_named_and_made_again_for_all_its_copies(built, library, run):
    spoil(built, of("copy.jpg"))
    found = run.json("check", "--sample", "all", expect=1)
    assert (found["compared"], len(found["wrong"])) == (40, 1) and found["wrong"][0] in found["problems"][0]
    assert built.status().pending == 0

    assert "indexer build" in run("check", "--sample", "all", "--repair").stdout
    assert built.status().pending == 2 and built.check(sample=0).ok
    report = built.build()
    assert (report.encoded, report.reused) == (1, 1)
    assert_mended(built, library)
    assert run("check").stdout == "The index is sound. It agrees with 32 photos, encoded again.\n"


def test_when_much_of_a_sample_is_wrong_every_photo_is_made_again_and_search_goes_on(built, library):
    spoil(built, "id > 20")
    assert not built.check().ok
    report = built.check(repair=True, sample=8)
    assert (report.ok, report.compared, len(report.wrong)) == (True, 8, 4)
    assert built.status().pending == 41 and len(built.search("a cat", top=100)) == 36
    assert built.build().encoded == 40
    assert_mended(built, library)


def test_mending_one_of_a_sample_does_not_pass_for_mending_the_index(built):
    spoil(built, "id IN (7, 40)")
    found, repaired = built.check(sample=8), built.check(sample=8, repair=True)
    assert found.wrong == repaired.wrong and len(found.wrong) == 1
    assert not repaired.ok and "--sample all --repair" in repaired.problems[0]
    assert len(built.check(sample="all", repair=True).wrong) == 1


def test_a_picture_that_was_indexed_on_its_side_is_mended_whatever_its_cosine(index, photos):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(1).save(photos / "turned.png", exif=exif)
    sideways = write_photo(photos / "sideways.png", 1)
    index.build(photos)
    # What a decoder that misses the orientation stores, but for the vector, which stays right.
    change(index, f"UPDATE vectors SET sketch = (SELECT sketch FROM vectors WHERE {of(sideways.name)})")
    change(index, "UPDATE contents SET width = 96, height = 64")
    assert index.check(repair=True).wrong == (photos / "turned.png",)
    assert index.spy().decoded == {photos / "turned.png"}
    assert {(hit.width, hit.height) for hit in index.browse()} == {(96, 64), (64, 96)}


def test_changed_missing_and_offline_files_are_not_judged(index, photos, tmp_path):
    changed, missing, cut, _ = write_photos(photos, 4)
    write_photo(tmp_path / "drive/a.jpg", 9)
    index.build(photos, tmp_path / "drive", full_quality=True)
    shutil.rmtree(tmp_path / "drive")
    index.build()
    write_photo(changed, 8)
    missing.unlink()
    cut.write_bytes(b"")
    report = index.check(repair=True)
    assert (report.ok, report.compared, report.repaired) == (True, 1, ())
    assert report.notices == ("Could not compare 3 photos: changed or out of reach since the last build.",)


def test_without_its_model_a_check_says_so_and_fetches_nothing(built, run, tmp_path):
    spoil(built)
    done = run("check", "--repair", env={"INDEXER_CACHE": str(tmp_path / "empty")})
    assert "were not compared" in done.stderr and "as far as it was checked" in done.stdout
    assert not (tmp_path / "empty").exists() and built.status().pending == 0


@pytest.mark.parametrize("sample", [-1, 1.5, "most", None])
def test_a_sample_is_a_count_or_all(built, sample):
    with pytest.raises(UsageError, match="--sample"):
        built.check(sample=sample)


@given(st.integers(0, 300), st.integers(0, 400))
def test_a_sample_steps_over_no_long_run_of_vectors(total, count):
    from indexer.indexing.spot_check import spread

    chosen = spread(list(range(total)), count)
    assert len(set(chosen)) == min(total, count)
    if chosen:
        assert chosen[-1] == total - 1 and max(np.diff([-1, *chosen])) <= -(-total // count)
