import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import indexer
from indexer.store.writer import open_writer
from indexer.web.queries import terms_of
from tests.support.synthetic_index import library as synthetic
from tests.web.browsing import judging
from tests.web.serving import served


def walk(site, reach=20, **query):
    """As the page does it: each window is asked for by the last photo of the one before."""
    window, seen = site.window(reach=reach, **query), {}
    while True:
        seen |= {hit["rank"]: hit["path"] for hit in window["hits"]}
        if window["end"] == window["total"]:
            return [seen[rank] for rank in sorted(seen)]
        window = site.window(around=window["hits"][-1]["ref"], reach=reach, **query)


@pytest.mark.parametrize("stack", [True, False])
def test_windows_hold_what_the_index_lists_in_its_order(album_site, album, stack):
    index, options = album.index, {"top": 500, "stack": stack}
    for query, hits in (
        ({}, index.browse(**options)),
        ({"sort": "date"}, index.search(since=1900, **options)),
        ({"like": 3}, index.search(like_id=3, **options)),
    ):
        assert walk(album_site, unstack="" if stack else 1, **query) == [str(hit.path) for hit in hits]


@settings(max_examples=12)
@given(st.integers(0, 135), st.integers(1, 80), st.integers())
def test_matches_come_first_however_they_lie_among_the_best(library, count, reach, seed):
    ranked = [hit.path for hit in library.index.search("cat", top=500)]
    matching = set(random.Random(seed).sample(ranked[: count + 59], count))
    with served(judging(library.index.folder, {path.name for path in matching})) as site:
        expected = sorted(ranked, key=lambda path: path not in matching)
        assert walk(site, reach + 1, q="cat") == list(map(str, expected))
        assert site.window(q="cat", rank=134)["matches"] == count


def test_a_window_finds_its_place_by_the_photos_that_are_left_and_else_by_rank(tmp_path):
    def change(statement):
        with open_writer(tmp_path / "index") as writer:
            writer.db.execute(statement)
            writer.db.commit()

    with synthetic(tmp_path / "index", root=tmp_path) as rows:
        for number in range(1, 301):
            rows.file(tmp_path / f"{number}.jpg", rows.content(np.ones(8)))
    with served(indexer.Index(tmp_path / "index")) as site:
        before = site.window(rank=100, reach=3)
        around = ",".join(hit["ref"] for hit in before["hits"] if hit["rank"] >= 100)
        assert site.window()["revision"] == before["revision"]
        change("DELETE FROM files WHERE id > 280 OR id = 200")
        after = site.window(around=around, rank=100, reach=1)
        assert (after["anchor"], after["hits"][1]["path"]) == (80, str(tmp_path / "199.jpg"))
        assert after["revision"] != before["revision"]
        change("DELETE FROM files WHERE id > 50")
        last = site.window(around=around, rank=100, reach=1)
        assert (last["is_found"], last["anchor"], last["total"]) == (False, 49, 50)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("koala::5 zebra", ["koala::5", "zebra"]),
        ("a red bus::0.5, snow::-1  at night", ["a red bus::0.5", "snow::-1", "at night"]),
        ("std::vector of int", ["std::vector of int"]),
        ("at 12::30pm today ::2 x", ["at 12::30pm today ::2 x"]),
        ("cat::2 ", ["cat::2 "]),
    ],
)
def test_a_weight_ends_a_term(text, terms):
    assert terms_of(text) == terms


@pytest.mark.parametrize(
    "values",
    [
        {"around": "x"},
        {"near": "x"},
        {"rank": "-1"},
        {"reach": "501"},
        {"rating": "6"},
        {"kind": "song"},
        {"like": "1-zz"},
    ],
    ids=str,
)
def test_a_bad_window_gets_a_sentence(site, values):
    assert " " in site.json("/api/window", expect=400, **values)["message"]


@settings(max_examples=40)
@given(st.text("ai 1*\"'-:(^%_\0é東", max_size=8) | st.sampled_from(["NEAR(a b)", "a OR b", "x" * 2000]))
def test_any_text_can_be_typed_for_suggestions(album_site, text):
    assert all(found["count"] > 0 for found in album_site.json("/api/suggestions", q=text))
