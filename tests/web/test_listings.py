"""The page's results are the index's, in its order."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.web.browsing import judging
from tests.web.serving import served

# As the grid does it: each window is asked for by the last photo of the one before.
WALK = """async ([state, reach]) => {
    const { windowOf } = await import("/static/listing.js");
    const seen = new Map();
    for (let around = []; ; ) {
        const { hits, end, total, matches } = await windowOf(state, { around, reach });
        for (const { rank, path } of hits) seen.set(rank, path);
        if (end === total) return [[...seen].sort(([a], [b]) => a - b).map(([, path]) => path), matches];
        around = [hits.at(-1).key];
    }
}"""


def test_windows_hold_what_the_index_lists_in_its_order(page, album_site, album):
    page.goto(album_site.address)
    for stack in (True, False):
        index, options = album.index, {"top": 500, "stack": stack}
        for state, hits in (
            ({}, index.browse(**options)),
            ({"sort": "date"}, index.search(since=1900, **options)),
            ({"like": "3"}, index.search(like_id=3, **options)),
        ):
            paths, _ = page.evaluate(WALK, [state | {"unstack": "" if stack else "1"}, 20])
            assert paths == [str(hit.path) for hit in hits]


def test_matches_come_first_however_they_lie_among_the_best(page, library):
    matching, choice = set(), random.Random(0)
    with served(judging(library.index.folder, matching)) as site:
        page.goto(site.address)
        for count in (0, 1, 135, *choice.sample(range(135), 7)):
            text = f"cat {count}"
            ranked = [hit.path for hit in library.index.search(text, top=500)]
            matching.clear()
            matching.update(path.name for path in choice.sample(ranked[: count + 59], count))
            expected = sorted(ranked, key=lambda path: path.name not in matching)
            paths, matches = page.evaluate(WALK, [{"q": text}, choice.randint(2, 80)])
            assert [path.isprintable() and path for path in paths] == [
                str(path).isprintable() and str(path) for path in expected
            ]
            assert matches == count


def test_a_weight_ends_a_term(page, site):
    page.goto(site.address)
    for text, terms in (
        ("koala::5 zebra", ["koala::5", "zebra"]),
        ("a red bus::0.5, snow::-1  at night", ["a red bus::0.5", "snow::-1", "at night"]),
        ("std::vector of int", ["std::vector of int"]),
        ("at 12::30pm today ::2 x", ["at 12::30pm today ::2 x"]),
        ("cat::2 ", ["cat::2 "]),
    ):
        assert (
            page.evaluate("async text => (await import('/static/listing.js')).termsOf(text)", text) == terms
        )


@settings(max_examples=40)
@given(st.text("ai 01*\"'-:,(^%_\0é東", max_size=8) | st.sampled_from(["NEAR(a b)", "a OR b", "x" * 2000]))
def test_any_text_can_be_typed_for_suggestions(album_site, text):
    assert all(found["count"] > 0 for found in album_site.json("/api/suggestions", text=text))


@pytest.mark.parametrize(
    "values", [{"around": "x"}, {"near": "x"}, {"rating": "6"}, {"kind": "song"}], ids=str
)
def test_a_bad_window_gets_a_sentence(site, values):
    assert " " in site.json("/api/window", expect=400, **values)["message"]
