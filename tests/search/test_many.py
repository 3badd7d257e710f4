"""Answers in bulk are those that one search after another gives."""

from dataclasses import replace

import numpy as np
import pytest

from indexer import Index, UsageError
from indexer.models import find_model
from indexer.search import searcher
from tests.support.command import Command
from tests.support.pictures import picture, write_photos
from tests.support.synthetic_index import library

TEXTS = ["a dog", "a dog on a beach", "a dog", "a", "a cat::2", "café", "long " * 90, "red", "a red car"]


@pytest.fixture(scope="module")
def album(tmp_path_factory, model):
    paths, index = write_photos(tmp_path_factory.mktemp("album"), 12), Index(tmp_path_factory.mktemp("index"))
    index.build(paths[0].parent, model=model)
    return index, paths


def assert_same(hits, expected):
    assert [(hit.path, hit.match) for hit in hits] == [(hit.path, hit.match) for hit in expected]
    assert [hit.score for hit in hits] == pytest.approx([hit.score for hit in expected], abs=1e-5)


def test_many_queries_get_the_hits_of_single_ones_under_any_options(tmp_path, model, monkeypatch):
    ready, numbers = find_model(model), np.random.default_rng(0)
    with library(tmp_path, ready.dimensions, model, ready.fingerprint) as rows:
        for number in range(5000):
            content = rows.content(numbers.standard_normal(ready.dimensions))
            if number % 7:  # The rest have lost their files.
                rows.file(f"/photos/{number % 3}/{number}.jpg", content)
            if number in (2500, 4900):
                rows.checkpoint()
    index, texts = Index(tmp_path), [*TEXTS, *(f"a photo of {number} dogs" for number in range(70))]
    monkeypatch.setattr(searcher, "_MOST_QUERIES", 76)  # The last three are ranked one by one.
    for options in (
        {},
        {"in_": "/photos/1", "not_": "snow", "top": 3},
        {"min_score": 0.4, "stack": True},
        {"matches": True},
    ):
        answers = index.search_many(iter(texts), **options)
        assert [answer.query for answer in answers] == texts and any(answer.hits for answer in answers)
        for answer in answers[:9] + answers[-6:]:
            assert_same(answer.hits, index.search(answer.query, **options))


def test_embedded_texts_and_pictures_search_as_they_do_themselves(album):
    index, paths = album
    texts, images = (
        index.embed(texts=TEXTS),
        index.embed(images=[str(paths[0]), paths[1].read_bytes(), picture(50)]),
    )
    assert (texts.shape, images.shape, texts.dtype, index.embed(texts=[]).shape) == (
        (9, 64),
        (3, 64),
        "f4",
        (0, 64),
    )
    assert np.allclose(np.linalg.norm([*texts, *images], axis=1), 1)
    assert texts[4] @ index.embed(texts="a cat")[0] < 0.999  # A caption has no weight.
    assert_same(
        index.search(vector=index.embed(texts="a dog")),
        [replace(hit, match=None) for hit in index.search("a dog")],
    )
    assert_same(index.search(vector=(7 * images[2]).tolist()), index.search(like=picture(50)))
    for queries in (images[:2], paths[:2]):
        assert [answer.hits[0].path for answer in index.search_many(queries)] == paths[:2]
    wrong = {
        "has 3 numbers": [1, 2, 3],
        "not one vector": images,
        "no direction": [np.nan] * 64,
        "of numbers": "cat",
    }
    for words, vector in wrong.items():
        with pytest.raises(UsageError, match=words):
            index.search(vector=vector)
    with pytest.raises(UsageError, match="either texts= or images="):
        index.embed()


@pytest.mark.parametrize("caption", ["Shop :: 20231104", "Page::0", "long " * 2001])
def test_a_query_that_cannot_be_answered_is_named_among_the_many(album, caption):
    with pytest.raises(UsageError, match=f"Query 2 .'{caption[:7]}"):
        album[0].search_many(["a dog", caption])


def test_the_command_answers_each_line_and_takes_no_dash_for_a_query(album, model, tmp_path):
    (index, _), file = album, tmp_path / "queries.txt"
    with Command(index.folder, model) as run:
        file.write_text("a dog \0\n\ncafé\n", "utf-8-sig", newline="\r\n")
        with file.open() as stdin:
            answers = run.json("search", "--queries", "-", "-n", 2, stdin=stdin)
        expected = {text: [str(hit.path) for hit in index.search(text, top=2)] for text in ("a dog", "café")}
        assert {answer["query"]: [hit["path"] for hit in answer["hits"]] for answer in answers} == expected
        lines = run("search", "--queries", file, "-n", 1).stdout.splitlines()
        assert lines[::2] == list(expected) and lines[3].endswith(expected["café"][0])
        file.write_text("café", "cp1252")
        assert "Save the file as UTF-8" in run("search", "--queries", file, expect=2).stderr
        assert "--queries -" in run("search", "-", expect=2).stderr
        assert "combined with TEXT" in run("search", "a", "--queries", file, expect=2).stderr
