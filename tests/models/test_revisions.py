"""An index keeps its model, whatever becomes of it on the hub or in a release."""

import shutil

import pytest

from indexer.models.catalog import Pin
from indexer.search import matches
from indexer.spec.model_names import BASIC_MODEL
from indexer.store.writer import open_writer
from tests.encode.support import prepare
from tests.models.hub import Hub
from tests.support.command import Command
from tests.support.models import write_tiny_model
from tests.support.pictures import write_photos

REPO, FIRST, SECOND = "someone/model", "1" * 40, "2" * 40


@pytest.fixture
def hub(tmp_path, cache):
    for seed, commit in enumerate((FIRST, SECOND)):
        write_tiny_model(tmp_path / commit, seed)
    with Hub(tmp_path) as server:
        server.repos[REPO] = tmp_path / FIRST
        yield server


def test_a_search_asks_for_the_revision_that_the_index_was_built_with(hub, tmp_path, cache, photos):
    write_photos(photos, 2)
    with Command(tmp_path / "index", REPO) as run:
        run.environment = hub.environment(INDEXER_INDEX=str(run.index))
        run("build", photos, "--model", REPO)
        before = run.json("search", "a dog")
        hub.commit, hub.repos[REPO], hub.history[FIRST] = SECOND, tmp_path / SECOND, tmp_path / FIRST
        for folder in (cache, tmp_path / "hub"):
            shutil.rmtree(folder)
        newest = hub.obtain(REPO).fingerprint  # As for another index.
        assert run.json("search", "a dog") == before
        hub.requests.clear()
        assert run.json("search", "a dog") == before
        assert (hub.prepare(REPO)["fingerprint"], hub.requests) == (newest, [])
        assert "Switching" not in run("build", "--model", REPO).stderr
        assert run.json("search", "a dog") == before


def test_a_search_prepares_the_matches_where_the_cache_has_lost_them(hub, tmp_path, cache, photos):
    write_photos(photos, 1)
    with Command(tmp_path / "index", REPO) as run:
        run.environment = hub.environment(INDEXER_INDEX=str(run.index))
        assert matches.NOTICE in run("build", photos, "--model", REPO).stderr
        shutil.rmtree(cache / "everyday")
        assert [matches.NOTICE in run("search", "a dog").stderr for _ in range(2)] == [True, False]


def test_a_revision_that_is_gone_gives_way_to_the_newest_with_the_same_weights(hub, tmp_path, cache):
    fingerprint = prepare(f"local-dir:{tmp_path / FIRST}").fingerprint
    hub.commit = SECOND
    shutil.rmtree(cache)
    assert hub.obtain(REPO, pin=Pin(fingerprint, f"{REPO}@{FIRST}")).fingerprint == fingerprint
    assert FIRST in hub.requests[0]


def test_an_index_that_has_basic_goes_on_and_no_other_gets_it(tmp_path, cache, photos):
    folder = tmp_path / "data" / "indexer" / "models" / BASIC_MODEL
    write_tiny_model(folder)
    write_photos(photos, 2)
    with Command(tmp_path / "index", f"local-dir:{folder}") as run:
        run.environment["XDG_DATA_HOME"] = str(tmp_path / "data")
        assert "Give --model siglip" in run("build", photos, "--model", BASIC_MODEL, expect=1).stderr
        run("build", photos)
        before = run.json("search", "a dog")
        with open_writer(run.index, create=False) as writer:
            writer.db.execute("UPDATE models SET name = ?", (BASIC_MODEL,))
            writer.db.commit()
        shutil.rmtree(cache)
        assert run.json("search", "a dog") == before

        write_tiny_model(folder, seed=1)  # Its conversion is enough.
        write_photos(photos, 3)
        assert "indexer build --model multilingual" in run("build", "--model", BASIC_MODEL).stderr
        assert run.json("status")["indexed"] == 3
        shutil.rmtree(cache)
        assert "does not hold this index's copy" in run("search", "a dog", expect=1).stderr
