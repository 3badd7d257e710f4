"""Whether a hit matches. The rule is tried on vectors made for it; `make bench-quality` has real ones."""

import math
import os
import pty

import numpy as np
import pytest

from indexer import Index, UsageError
from indexer.encode.query import TextEncoder
from indexer.models import find_model
from indexer.search import matches
from tests.support.command import Command
from tests.support.synthetic_index import library


@pytest.fixture(scope="module")
def run(tmp_path_factory, model):
    """Two photos show the query and little that is everyday. The others are as like one as the other."""
    folder, found = tmp_path_factory.mktemp("matches"), find_model(model)
    encoder = TextEncoder(found)
    query, everyday = encoder.encode(["a qzx"])[0], matches.everyday(found.fingerprint, encoder.encode)
    spread = np.cov(everyday.T) + 1e-6 * np.eye(found.dimensions)
    telling = np.linalg.solve(spread, query - everyday.mean(axis=0))
    telling /= np.linalg.norm(telling)
    with library(folder, found.dimensions, found.name, found.fingerprint) as index:
        for number, vector in enumerate([telling, telling, *(-telling + 0.01 * row for row in everyday[:4])]):
            index.file(f"/{'yes' if number < 2 else 'no'}/{number}.jpg", index.content(vector))
    with Command(folder, model) as run:
        yield run


def test_nothing_is_hidden_unless_asked(run):
    assert [hit["match"] for hit in run.json("search", "a qzx")] == [True] * 2 + [False] * 4
    plain = run("search", "a qzx")
    assert len(plain.stdout.splitlines()) == 6
    assert "2 photos seem to match. The other 4 are the nearest" in plain.stderr
    assert sorted(run("search", "a qzx", "--matches", "--paths").stdout.split()) == [
        "/yes/0.jpg",
        "/yes/1.jpg",
    ]
    assert len(Index(run.index).search("a qzx", matches=True, offset=1)) == 1


def test_it_says_when_there_is_none(run):
    assert "No photo seems to show that" in run("search", "a qzx", "--in", "/no").stderr
    silent = run("search", "a qzx", "--in", "/no", "--matches")
    assert silent.stdout == "" and "No photo matches" in silent.stderr


def test_a_terminal_gets_a_line_where_the_matches_end(run):
    ours, theirs = pty.openpty()
    run("search", "a qzx", "-n", 3, stdout=theirs)
    lines = os.read(ours, 1 << 16).decode().splitlines()
    os.close(ours), os.close(theirs)
    assert ["The likely matches end here" in line for line in lines] == [False, False, True, False]


def test_a_picture_is_not_judged(run):
    assert {hit.match for hit in Index(run.index).search("a qzx", like_id=1)} == {None}
    with pytest.raises(UsageError, match="words alone"):
        Index(run.index).search(like_id=1, matches=True)


def test_a_standing_does_not_depend_on_a_models_scale_or_offset():
    rng = np.random.default_rng(0)
    photos, everyday, (query, shared) = (rng.standard_normal((count, 64)) for count in (50, 300, 2))
    standings = matches.Photos(photos, everyday).standings(query)
    moved = matches.Photos(photos, 5 * shared + everyday / 9).standings(5 * shared + query / 9)
    assert standings.std() > 0.5
    np.testing.assert_allclose(moved, standings, atol=1e-6)


def test_the_bar_follows_the_best_photos_and_chance_in_a_large_library_does_not_reach_it():
    typical = np.zeros(100)
    assert matches.bar([3.2] * 3, typical, 500) < 2.5 < matches.bar([6] * 3, typical, 500) < 6
    assert matches.bar([2.6] * 3, typical, 20) < matches.bar([2.6] * 3, typical, 500) == math.inf
    assert matches.bar([4.5, 1, 1], typical, 500) < 4.5  # The only photo of a thing.
    assert matches.bar([4] * 3, typical + 3, 500) < 3  # A library of nothing else.


def test_a_verdict_is_the_same_on_every_page_and_among_many_queries(tmp_path, model):
    found, rng = find_model(model), np.random.default_rng(0)
    query = TextEncoder(found).encode(["a qzx"])[0]
    everyday = matches.everyday(found.fingerprint, TextEncoder(found).encode)
    telling = np.linalg.solve(np.cov(everyday.T) + 1e-6 * np.eye(len(query)), query - everyday.mean(axis=0))
    with library(tmp_path, found.dimensions, found.name, found.fingerprint) as rows:
        for number, noise in enumerate(rng.standard_normal((400, len(query)))):
            rows.file(f"/{number}.jpg", rows.content(noise + number / 20 * telling / np.linalg.norm(telling)))
    index = Index(tmp_path)
    whole = [hit.match for hit in index.search("a qzx", top=400)]
    assert 10 < sum(whole) < 390
    assert [
        hit.match for start in range(0, 400, 8) for hit in index.search("a qzx", top=8, offset=start)
    ] == whole
    assert [hit.match for hit in index.search_many(["a qzx", "other"], top=400)[0].hits] == whole


@pytest.mark.parametrize(
    "forms",
    [("a dog", "Dogs", "the  dog"), ("a child", "children"), ("a beach", "beaches"), ("a baby", "babies")],
)
def test_an_everyday_word_is_judged_alike_in_each_form(forms):
    rows = set(map(matches.row_of, forms))
    assert len(rows) == 1 and None not in rows


def test_other_words_are_judged_as_they_are():
    assert matches.row_of("glasses") != matches.row_of("a glass")
    assert matches.row_of("a black dog") is matches.row_of("Haus") is None


def test_a_damaged_cache_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("INDEXER_CACHE", str(tmp_path))
    calls = []

    def encode(texts):
        calls.append(texts)
        return np.ones((len(texts), 4), np.float32)

    for damage in (lambda data: data, lambda data: data[:-20], lambda data: b"\1" + data[1:], bytes):
        assert (matches.everyday("model", encode) == 1).all()
        (path := matches.cache_path("model")).write_bytes(damage(path.read_bytes()))
    assert len(calls) == 3


def test_it_says_when_the_list_ends_before_the_matches_do(run):
    assert "More photos may match" in run("search", "a qzx", "--matches", "-n", 1).stderr
    assert "More photos may match" not in run("search", "a qzx", "--matches").stderr
    index = Index(run.index)
    for top, is_cut in ((1, True), (6, False)):
        (answer,) = index.search_many(["a qzx"], matches=True, top=top)
        for found in (
            index.search("a qzx", matches=True, top=top),
            answer,
            index.search(in_="/yes", top=top),
        ):
            assert any("larger --top" in notice for notice in found.notices) == is_cut


def test_it_says_when_the_model_has_not_read_all_of_a_text(run):
    assert "only the start" in run("search", "a dog on a beach " * 30).stderr
    assert not any(
        "only the start" in notice for notice in Index(run.index).search("a" + " " * 200 + "dog").notices
    )
    answers = Index(run.index).search_many(["a dog on a beach " * 30, "a dog", "a cat on a sofa " * 40])
    said = [[notice for notice in answer.notices if "only the start" in notice] for answer in answers]
    assert list(map(len, said)) == [1, 0, 1] and "a dog on" in said[0][0] and "a cat on" in said[2][0]
