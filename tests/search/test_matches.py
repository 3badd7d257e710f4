"""Whether a hit matches. The rule is tried here on vectors made for it; `make bench-facts` has real ones."""

import os
import pty

import numpy as np
import pytest

from benchmarks.synthetic_index import library
from indexer import Index, UsageError
from indexer.encode.query import TextEncoder
from indexer.models import find_model
from indexer.search import matches
from tests.support.command import Command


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
    assert len(plain.stdout.splitlines()) == 6 and "Only the first 2 match" in plain.stderr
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
    assert ["The matches end here" in line for line in lines] == [False, False, True, False]


def test_a_picture_is_not_judged(run):
    assert {hit.match for hit in Index(run.index).search("a qzx", like_id=1)} == {None}
    with pytest.raises(UsageError, match="words alone"):
        Index(run.index).search(like_id=1, matches=True)


def test_the_verdict_does_not_depend_on_a_models_scale_or_offset():
    rng = np.random.default_rng(0)
    photos, everyday = rng.standard_normal((50, 64)), rng.standard_normal((300, 64))
    query, shared = photos[:3].sum(axis=0) / 2 + photos[0] / 2, 5 * rng.standard_normal(64)
    verdicts = matches.matching(photos, query, everyday)
    assert verdicts[0] and sum(verdicts) <= 4
    assert matches.matching(photos, shared + query / 9, shared + everyday / 9) == verdicts


def test_a_query_that_everyday_descriptions_far_outdo_is_no_match():
    everyday, query = np.eye(301)[:300], np.eye(301)[300]
    noise = np.random.default_rng(0).standard_normal(301) / 100
    alone, outdone = noise + 0.3 * query, noise + 0.3 * query + 0.4 * everyday[:3].sum(axis=0)
    assert matches.matching(np.array([alone, outdone]), query, everyday) == [True, False]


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
