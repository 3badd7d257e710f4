"""Ranking against brute force, on every way that it can take."""

import itertools
import os
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer import Index
from indexer.search import ranking
from indexer.search.filters import checked
from indexer.search.scoring import Scorer
from indexer.store import database, segments, vector_search
from tests.support.synthetic_index import library, stored

FOLDERS = ["/a/", "/a/x/", "/a b/", "/ab/", "/c/"]
YEARS = [2019, 2020, 2021, 2022]
READERS = {"numpy": sys.maxsize, "faiss": 0}


def fill(index, random, count, deleted):
    """Each content's vector and files. Vectors drift, so that the best often crowd into one segment."""
    photos = {}
    drift = random.standard_normal(index.dimensions) * random.choice([0, 6])
    for number in range(count):
        vector = random.standard_normal(index.dimensions) + drift * (number / count - 0.5)
        taken = random.choice([None, *YEARS])
        content = index.content(vector, taken=taken and f"{taken}-06-15 12:00:00")
        files = []
        for copy in range(0 if random.random() < deleted else random.choice([1, 1, 1, 3])):
            folder = FOLDERS[number * 5 // count] if random.random() < 0.8 else random.choice(FOLDERS)
            year = random.choice(YEARS)
            index.file(f"{folder}{number}-{copy}.jpg", content, mtime=datetime(year, 3, 1).timestamp())
            files.append((folder, taken or year))
        photos[content] = stored(vector).astype(np.float64), files
        if random.random() < 12 / count:
            index.checkpoint()
    for content in [content for content, (_, files) in photos.items() if not files][::2]:
        index.db.execute("DELETE FROM contents WHERE id = ?", (content,))  # Dead in its segment.
    return photos


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1 << 30),
    count=st.sampled_from([1, 7, 60, 400]),
    deleted=st.sampled_from([0, 0.5, 0.95]),
    reader=st.sampled_from(list(READERS)),
    lose_a_segment=st.booleans(),
)
def test_ranking_equals_brute_force(seed, count, deleted, reader, lose_a_segment):
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as scratch, library(Path(scratch)) as index:
        photos = fill(index, random, count, deleted)
        if lose_a_segment and (listed := segments.listed(index.db)):
            segments.path_of(index.folder, listed[random.integers(len(listed))].name).unlink()
        vectors = Scorer(index.folder, faiss_from_bytes=READERS[reader])
        for _ in range(12):
            direction = stored(random.standard_normal(index.dimensions)).astype(np.float32)
            inside = [(), ("/a/",), ("/a/x/",), ("/ab/", "/c/"), ("/none/",)][random.integers(5)]
            first, last = [(None, None), (None, None), (2020, 2021), (2022, None)][random.integers(4)]
            top, floor = int(random.choice([1, 3, 10, 500])), random.choice([-1, -1, 0.3])
            scores = {
                content: vector @ direction
                for content, (vector, files) in photos.items()
                if any(
                    folder.startswith(inside or "/") and (first or 0) <= year <= (last or 9999)
                    for folder, year in files
                )
            }
            expected = sorted((c for c in scores if scores[c] >= floor), key=scores.get, reverse=True)[:top]
            filters = checked({"in_": inside, "since": first, "until": last})
            spare = int(random.choice([0, 20]))
            best = ranking.best(index.db, vectors, index.model, direction, filters, top, floor, spare=spare)
            assert set(best.scores) == set(expected)
            assert list(best.scores.values()) == pytest.approx(
                [min(scores[c], 1) for c in expected], abs=1e-5
            )


def test_scoring_without_faiss_is_right_for_every_fp16_value():
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    values = values[np.abs(values) <= 1]
    block = vector_search.VectorArray(np.arange(len(values)), values[:, None])
    assert np.array_equal(block.best(np.ones(1, np.float32), len(values), None).scores, values)


@pytest.mark.parametrize("rows_at_once", [1, 7, 100, 200, 500])
@pytest.mark.parametrize("wanted", [None, 0, 0.02, 0.3, 1])
def test_a_segment_read_in_stretches_gives_what_it_gives_whole(segmented, rows_at_once, wanted):
    random = np.random.default_rng(rows_at_once)
    direction = stored(random.standard_normal(64)).astype(np.float32)
    mask = None if wanted is None else vector_search.mask_of(np.flatnonzero(random.random(301) < wanted), 300)
    scanner = vector_search.FaissScorer(64, rows_at_once * 128)
    with database.snapshot(segmented.folder) as db:
        listed = segments.listed(db)
    assert len(listed) == 2  # The shorter comes second, and must not see what the first left behind.
    for segment, count in itertools.product(listed, (1, 10, 1000)):
        with segments.path_of(segmented.folder, segment.name).open("rb") as file:
            whole = vector_search.mapped(file, 64, segment.vector_count).best(direction, count, mask)
            read = scanner.best(file, segment.vector_count, direction, count, mask)
        assert dict(zip(*read, strict=True)) == pytest.approx(dict(zip(*whole, strict=True)), abs=1e-5)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def blank(path):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))


def lie_about_size(path):
    with path.open("r+b") as file:
        file.seek(110)
        file.write(b"\xff" * 7)


@pytest.fixture
def segmented(tmp_path):
    """In a folder whose name FAISS itself would refuse."""
    random = np.random.default_rng(0)
    with library(tmp_path / os.fsdecode(b"caf\xe9"), 64) as index:
        for number in range(300):
            index.file(f"/photos/{number}.jpg", index.content(random.standard_normal(64)))
            if number in (199, 279):
                index.checkpoint()
    return index


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("damage", [Path.unlink, cut_short, blank, lie_about_size])
def test_a_segment_damaged_between_searches_is_served_from_the_database(segmented, reader, damage):
    vectors = Scorer(segmented.folder, faiss_from_bytes=READERS[reader])
    with database.snapshot(segmented.folder) as db:
        before = vectors.rank(db, segmented.model, np.full(64, 0.125, np.float32), 50)
        victim = segments.listed(db)[0]
        damage(segments.path_of(segmented.folder, victim.name))
        after = vectors.rank(db, segmented.model, np.full(64, 0.125, np.float32), 50)
    assert (before.unreadable, after.unreadable) == ([], [victim])
    assert after.ids.tolist() == before.ids.tolist()


def test_a_damaged_segment_is_reported_and_left_for_the_writer(segmented):
    index = Index(segmented.folder)
    before = index.search(like_id=5)
    victim = next((segmented.folder / "segments").iterdir())
    cut_short(victim)
    files = {path: path.read_bytes() for path in (victim, segmented.folder / "index.db")}
    after = index.search(like_id=5)
    assert (after, before.notices) == (before, ())
    assert "check --repair" in after.notices[0]
    assert files == {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("reader", READERS)
def test_a_snapshot_outlives_the_merge_that_deletes_its_segments(tmp_path, reader):
    vectors = Scorer(tmp_path, faiss_from_bytes=READERS[reader])
    direction = np.eye(8, dtype=np.float32)[1]
    with library(tmp_path) as index:
        index.content(np.eye(8)[0])
        index.checkpoint()
        with database.snapshot(tmp_path) as old:
            assert vectors.rank(old, index.model, direction, 5).ids.tolist() == [1]
            index.content(np.eye(8)[1])
            index.checkpoint()
            stale = vectors.rank(old, index.model, direction, 5)
        assert (stale.ids.tolist(), len(stale.unreadable)) == ([1], 1)
        with database.snapshot(tmp_path) as new:
            assert vectors.rank(new, index.model, direction, 5).ids.tolist() == [2, 1]
    if sys.platform == "linux":
        maps = Path("/proc/self/maps").read_text(errors="replace").splitlines()
        assert not [line for line in maps if f"{tmp_path}/segments" in line and "(deleted)" in line]
