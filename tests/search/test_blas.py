"""A search keeps BLAS to one thread, and gives the caller's setting back."""

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from indexer import Index, UsageError
from indexer.search import blas, ranking
from tests.support.synthetic_index import library


@pytest.fixture
def threads(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    loaded = ThreadpoolController().select(threading_layer="pthreads")
    # Other tests load other packages' copies of it, which no search uses.
    libraries = loaded.select(
        filepath=[one["filepath"] for one in loaded.info() if "numpy" in one["filepath"]]
    )
    if not libraries.info():
        pytest.skip("numpy does not use OpenBLAS here")
    with libraries.limit(limits=2):
        yield lambda: {one["num_threads"] for one in libraries.info()}


def test_a_search_uses_one_thread_and_restores_the_rest_even_when_it_fails(tmp_path, threads, monkeypatch):
    with library(tmp_path) as made:
        file = made.file("/a.jpg", made.content(np.ones(8)))
    seen, best = [], ranking.Ranker.best
    monkeypatch.setattr(
        ranking.Ranker, "best", lambda *given, **named: seen.append(threads()) or best(*given, **named)
    )
    assert len(Index(tmp_path).search(like_id=file)) == 1
    assert (seen, threads()) == ([{1}], {2})
    with pytest.raises(UsageError), blas.one_thread():
        raise UsageError("no")
    assert threads() == {2}


def test_overlapping_searches_restore_it_when_the_last_one_ends(threads):
    first, second = blas.one_thread(), blas.one_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert threads() == {1}
    assert threads() == {2}


def test_a_number_in_the_environment_is_left_alone(threads, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with blas.one_thread():
        assert threads() == {2}
