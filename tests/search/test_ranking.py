"""Ranking against brute force, on every way that it can take."""

import os
import tempfile
from datetime import datetime
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer import Index
from indexer.search import ranking, scoring
from indexer.search.filters import checked
from indexer.search.scoring import Scorer
from indexer.store import database, segments
from tests.support.synthetic_index import library, stored

FOLDERS = ["/a/", "/a/x/", "/a b/", "/ab/", "/c/"]
YEARS = [2019, 2020, 2021, 2022]


@pytest.fixture
def by_codes(monkeypatch):
    """As in a large index, under a broad filter."""
    monkeypatch.setattr(scoring, "EXACT_UP_TO", 0)
    monkeypatch.setattr(scoring, "NARROW", 0)


def ranked(scorer, db, model, query, count):
    return next(
        each
        for each in scorer.rankings(db, model, query, count)
        if len(each.ids) >= count or each.is_complete
    )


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


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1 << 30),
    count=st.sampled_from([1, 7, 60, 400]),
    deleted=st.sampled_from([0, 0.5, 0.95]),
    exact_up_to=st.sampled_from([0, 100_000]),
    lose_a_segment=st.booleans(),
)
def test_ranking_equals_brute_force(seed, count, deleted, exact_up_to, lose_a_segment):
    random = np.random.default_rng(seed)
    limits = mock.patch.multiple(scoring, EXACT_UP_TO=exact_up_to, NARROW=20)
    with limits, tempfile.TemporaryDirectory() as scratch, library(Path(scratch)) as index:
        photos = fill(index, random, count, deleted)
        if lose_a_segment and (listed := segments.listed(index.db)):
            segments.path_of(index.folder, listed[random.integers(len(listed))].name).unlink()
        vectors = Scorer(index.folder)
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
            ranker = ranking.Ranker(index.db, vectors, index.model, filters, min_score=floor, exact=False)
            best = ranker.best(direction, top, spare=spare)
            assert set(best.scores) == set(expected)
            assert list(best.scores.values()) == pytest.approx(
                [min(scores[c], 1) for c in expected], abs=1e-5
            )


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def blank(path):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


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


@pytest.mark.parametrize("damage", [Path.unlink, cut_short, blank, lie_about_size, flip_a_bit])
def test_a_damaged_segment_is_named_and_served_from_the_database(segmented, by_codes, damage):
    query = np.full(64, 0.125, np.float32)
    with database.snapshot(segmented.folder) as db:
        before = ranked(Scorer(segmented.folder), db, segmented.model, query, 50)
        victim = segments.listed(db)[0]
        damage(segments.path_of(segmented.folder, victim.name))
        after = ranked(Scorer(segmented.folder), db, segmented.model, query, 50)
    assert (before.unreadable, after.unreadable) == ([], [victim])
    assert after.ids.tolist() == before.ids.tolist()


@pytest.mark.parametrize("exact_up_to", [0, 100_000])
def test_a_damaged_segment_is_reported_and_left_for_the_writer(segmented, monkeypatch, exact_up_to):
    monkeypatch.setattr(scoring, "EXACT_UP_TO", exact_up_to)
    monkeypatch.setattr(scoring, "NARROW", 0)
    before = Index(segmented.folder).search(like_id=5)
    victim = next((segmented.folder / "segments").iterdir())
    flip_a_bit(victim)
    files = {path: path.read_bytes() for path in (victim, segmented.folder / "index.db")}
    after = Index(segmented.folder).search(like_id=5)
    assert (after, before.notices) == (before, ())
    assert "check --repair" in after.notices[0]
    assert files == {path: path.read_bytes() for path in files}


def test_a_snapshot_outlives_the_merge_that_deletes_its_segments(tmp_path, by_codes):
    vectors, direction = Scorer(tmp_path), np.eye(8, dtype=np.float32)[1]
    with library(tmp_path) as index:
        index.content(np.eye(8)[0])
        index.checkpoint()
        with database.snapshot(tmp_path) as old:
            assert len(segments.listed(old)) == 1
            index.content(np.eye(8)[1])
            index.checkpoint()
            stale = ranked(vectors, old, index.model, direction, 5)
        assert (stale.ids.tolist(), len(stale.unreadable)) == ([1], 1)
        with database.snapshot(tmp_path) as new:
            assert ranked(vectors, new, index.model, direction, 5).ids.tolist() == [2, 1]
