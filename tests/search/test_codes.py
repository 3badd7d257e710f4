"""A large index is searched by its codes, and must answer as an exact scan does."""

import contextlib
import shutil
import sqlite3
from itertools import pairwise

import numpy as np
import psutil
import pytest

from indexer import Index
from indexer.search import scoring
from indexer.search.candidates import Candidates
from indexer.store import codes, segments, vector_search
from tests.support import coded_index
from tests.support.coded_index import numbers, stored_segments, true_best

COUNT = 30_000


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


QUERIES = unit(np.random.default_rng(1).standard_normal((30, 64)))  # Far from all photos, as texts are.


@pytest.fixture(autouse=True)
def _large_from_here(monkeypatch):
    monkeypatch.setattr(scoring, "EXACT_UP_TO", 5000)
    monkeypatch.setattr(scoring, "NARROW", 1000)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Two segments with codebooks, one without, and a tail. The second has drifted to uniform noise."""
    random = np.random.default_rng(0)
    vectors = np.vstack(
        [coded_index.drawn(random, 20_000), coded_index.drawn(random, COUNT - 20_000, decay=0)]
    )
    folder = coded_index.write(tmp_path_factory.mktemp("large"), vectors, (20_000, 28_500, 29_900))
    assert [one.vector_count >= codes.LEAST_TRAINED for one in stored_segments(folder)] == [True, True, False]
    return folder, vectors


@pytest.fixture
def rows_read(monkeypatch):
    """The size of each page that the scorer is given."""
    sizes, scores_of = [], scoring.scores_of
    monkeypatch.setattr(
        scoring, "scores_of", lambda queries, page: sizes.append(len(page.ids)) or scores_of(queries, page)
    )
    return sizes


@pytest.mark.parametrize("folders", [range(10), range(5), [3]], ids=["all", "half", "a tenth"])
def test_the_best_ten_are_found_with_exact_scores_and_a_full_page(large, folders):
    folder, vectors = large
    among = np.flatnonzero(np.isin(np.arange(COUNT) % 10, folders))
    index, inside, found = Index(folder), [f"/photos/{one}" for one in folders], 0
    queries = [*QUERIES, *vectors[::3000].astype(np.float32)]
    for query, answer in zip(queries, index.search_many(queries, in_=inside), strict=True):
        hits = numbers(answer.hits)
        assert len(hits) == 10 and set(hits) <= set(among)
        assert [hit.score for hit in answer.hits] == pytest.approx(
            vectors[hits] @ unit(query[None])[0], abs=2e-3
        )
        found += len({*hits} & {*true_best(vectors, query, 10, among)})
    assert found >= 0.99 * 10 * len(queries)


def test_codes_spare_most_of_the_vectors_and_exact_reads_them_all(large, rows_read):
    folder, vectors = large
    index, query = Index(folder), vectors[5].astype(np.float32)
    assert numbers(index.search(vector=query))[0] == 5 and 0 < sum(rows_read) < COUNT / 4
    rows_read.clear()
    assert numbers(index.search(vector=query, exact=True)) == true_best(vectors, query)
    assert sum(rows_read) == COUNT
    assert sum(one.size for one in stored_segments(folder)) < vectors.nbytes / 5


def test_a_small_index_and_a_narrow_filter_use_no_codes(large, monkeypatch):
    folder, vectors = large
    monkeypatch.delattr(scoring.Scorer, "_by_codes")
    monkeypatch.setattr(scoring, "NARROW", COUNT // 10)
    hits = Index(folder).search(vector=QUERIES[0], in_="/photos/4")
    assert numbers(hits) == true_best(vectors, QUERIES[0], 10, np.arange(4, COUNT, 10))
    monkeypatch.setattr(scoring, "NARROW", 10)  # Each of these two leaves thousands.
    assert numbers(Index(folder).search(vector=QUERIES[0], in_="/photos/4", name="104")) == [104]
    monkeypatch.setattr(scoring, "EXACT_UP_TO", COUNT)
    assert numbers(Index(folder).search(vector=QUERIES[0])) == true_best(vectors, QUERIES[0])


def test_a_long_list_and_a_floor_are_as_the_exact_ones(large):
    index = Index(large[0])
    for options in ({"top": 3000}, {"top": COUNT + 1}, {"top": 500, "min_score": 0.4}, {"min_score": 0.99}):
        found, wanted = (
            numbers(index.search(vector=QUERIES[1], exact=exact, **options)) for exact in (False, True)
        )
        assert len(found) == pytest.approx(len(wanted), rel=0.01)
        assert len({*found} & {*wanted}) >= 0.99 * len(wanted)


@pytest.mark.parametrize("folders", [range(10), range(3)], ids=["all", "a third"])
def test_pages_neither_repeat_nor_skip_a_photo_that_only_a_deeper_search_finds(large, monkeypatch, folders):
    monkeypatch.setattr(Candidates, "_reach", lambda _: 1.0)  # So that many are missed at first.
    index, inside, late = Index(large[0]), [f"/photos/{one}" for one in folders], 0
    for query in QUERIES[:6]:
        pages = [index.search(vector=query, top=40, offset=at, in_=inside) for at in range(0, 400, 40)]
        whole = index.search(vector=query, top=400, in_=inside)
        assert sorted(number for page in pages for number in numbers(page)) == sorted(numbers(whole))
        for hits in (*pages, whole):
            assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
        late += sum(after[0].score > before[-1].score for before, after in pairwise(pages))
    assert late


def test_the_page_is_full_where_the_best_codes_are_of_vectors_that_have_gone(large, tmp_path):
    folder, vectors = shutil.copytree(large[0], tmp_path / "index"), large[1]
    order = true_best(vectors, QUERIES[2], COUNT)
    with contextlib.closing(sqlite3.connect(folder / "index.db")) as db, db:
        db.executemany("DELETE FROM vectors WHERE id = ? + 1", zip(order[:6000]))
    assert numbers(Index(folder).search(vector=QUERIES[2])) == order[6000:6010]


def test_a_crowd_of_near_copies_is_ranked_exactly(tmp_path):
    random = np.random.default_rng(0)
    vectors = coded_index.drawn(random, 10_000)
    vectors[:3000] = unit(vectors[0] + 0.004 * random.standard_normal((3000, 64)))  # They share one code.
    index = Index(coded_index.write(tmp_path, vectors, [10_000]))
    for query in vectors[:3].astype(np.float32):
        assert index.search(vector=query) == index.search(vector=query, exact=True)


def test_the_best_are_found_where_many_lie_within_an_error_of_them():
    random, count, found = np.random.default_rng(0), 60_000, 0
    estimates = -np.sort(-random.normal(0, 0.01, count)).astype(np.float32)
    segment = segments.Segment("", 1, 1, count, count, 0, "", True)
    for _ in range(100):
        scores, best = estimates + random.normal(0, 0.012, count).astype(np.float32), np.empty(0)
        candidates = Candidates([segment], count)
        candidates.add({segment: vector_search.Scored(np.arange(1, count + 1), estimates)})
        while (best >= candidates.ceiling()).sum() < 10:
            ids = np.sort(candidates.take(max(512, len(best) // 4)))
            candidates.note(vector_search.Scored(ids, scores[ids - 1]))
            best = np.append(best, scores[ids - 1])
        found += (best >= np.partition(scores, -10)[-10]).sum()
    assert found >= 990


def test_a_killed_scanner_of_codes_is_replaced(large):
    index = Index(large[0])
    before = index.search(vector=QUERIES[3])
    child = index._searcher()._scorer._codes()._service.child
    psutil.Process(first := child.worker.pid).kill()
    assert index.search(vector=QUERIES[3]) == before and child.worker.pid != first


def test_whole_vectors_of_an_earlier_release_are_searched_until_a_writer_replaces_them(tmp_path, monkeypatch):
    vectors = coded_index.drawn(np.random.default_rng(0), 12_000)
    index = Index(coded_index.with_whole_vectors(coded_index.write(tmp_path, vectors), 2500))
    wanted = true_best(vectors, QUERIES[4])
    assert numbers(hits := index.search(vector=QUERIES[4])) == wanted and not hits.notices
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 8 * 10_000)
    assert index.check(repair=True, sample=0).repaired == ()
    assert [(one.vector_count, one.holds_codes) for one in stored_segments(tmp_path)] == [
        (10_000, 1),
        (2000, 1),
    ]
    assert len(list(tmp_path.glob("segments/*"))) == 2
    assert numbers(index.search(vector=QUERIES[4])) == wanted


@pytest.mark.parametrize("dimensions", [1, 3, 8, 100, 256])
def test_vectors_of_any_length_get_codes_that_tell_them_apart(tmp_path, monkeypatch, dimensions):
    monkeypatch.setattr(codes, "LEAST_TRAINED", 400)
    vectors = unit(np.random.default_rng(0).standard_normal((400, dimensions))).astype("<f2")
    (segment,) = stored_segments(coded_index.write(tmp_path, vectors, [400]))
    query, among = vectors[0].astype(np.float32), np.arange(1, 401, 2)
    ids, estimates = codes.scan(segments.read(tmp_path, segment), query, 400, vector_search.mask_of(among))
    assert sorted(ids) == among.tolist()
    assert np.corrcoef(estimates, vectors[ids - 1] @ query)[0, 1] > 0.6
