"""A kill, and a full disk, at the writes that train segments, replace old ones, and import."""

import shutil

import numpy as np
import pytest

from indexer import Index
from indexer.models import find_model
from indexer.search import scoring
from tests.faults.test_kills import POINTS, turning_points
from tests.indexing.test_import import clip_folder
from tests.support import coded_index
from tests.support.coded_index import numbers, stored_segments, true_best
from tests.support.faults import until_all_are_gone

VECTORS = coded_index.drawn(np.random.default_rng(0), 9000)
QUERY = VECTORS[8500].astype(np.float32)


@pytest.fixture(autouse=True)
def _searched_by_codes(monkeypatch):
    monkeypatch.setattr(scoring, "EXACT_UP_TO", 0)
    monkeypatch.setattr(scoring, "NARROW", 0)


def spread(points, thinning):
    return points[(step := max(1, thinning * len(points) // POINTS)) // 2 :: step]


def at_each_fault(run, disk, command, restore):
    """Yields after each run that was killed, or met a full disk."""
    restore()
    run(*command, env=disk.env(run.index))
    calls, fired = disk.calls, 0
    points = turning_points(calls)
    last_rename = calls.rindex("r") + 1
    kills = {*spread(points, 4), len(calls) // 3, last_rename, last_rename + 1}
    writes = spread([point for point in points if calls[point - 1] == "w"], 8)
    faults = [*(("kill", point) for point in sorted(kills)), *(("full", point) for point in writes)]
    for fault, point in faults:
        restore()
        process = run.start(*command, env=disk.env(run.index, fault, point))
        if fault == "kill":
            until_all_are_gone(process)
        else:
            _, stderr = process.communicate()
            assert not process.returncode or ("is full" in stderr and "Traceback" not in stderr), stderr
        fired += "!" in disk.calls
        yield
    assert fired >= len(faults) / 2


def assert_finished(index):
    assert Index(index).check(sample=0).problems == ()
    (segment,) = stored_segments(index)
    assert (segment.vector_count, segment.holds_codes) == (len(VECTORS), True)
    assert [path.name for path in index.glob("segments/*")] == [segment.name]
    assert numbers(Index(index).search(vector=QUERY)) == true_best(VECTORS, QUERY)


@pytest.mark.parametrize("write", ["training", "training again", "migration"])
def test_a_fault_at_any_call_of_writing_codes_costs_no_hit(run, disk, tmp_path, monkeypatch, write):
    before = tmp_path / "before"
    if write == "migration":
        coded_index.with_whole_vectors(coded_index.write(before, VECTORS), 3000)
    else:  # The tail is merged with the segment, which has a codebook or is too small for one.
        monkeypatch.setattr("indexer.store.codes.LEAST_TRAINED", 9000 if write == "training" else 1000)
        coded_index.write(before, VECTORS, [5000])

    def restore():
        shutil.rmtree(run.index, ignore_errors=True)
        shutil.copytree(before, run.index)

    for _ in at_each_fault(run, disk, command := ("check", "--repair", "--sample", 0), restore):
        hits = Index(run.index).search(vector=QUERY)
        assert (numbers(hits), hits.notices) == (true_best(VECTORS, QUERY), ())
        assert run.json(*command)["repaired"] == []
        assert_finished(run.index)


def test_a_fault_at_any_call_of_an_import_is_resumed(run, disk, tmp_path, model):
    assert find_model(model).dimensions == VECTORS.shape[1]
    source = clip_folder(tmp_path / "clip", [([f"/away/{n}.jpg" for n in range(len(VECTORS))], VECTORS)])
    command, partly = ("import", source, "--model", model), 0
    for _ in at_each_fault(run, disk, command, lambda: shutil.rmtree(run.index, ignore_errors=True)):
        held = Index(run.index).status().offline if (run.index / "index.db").exists() else 0
        partly += 0 < held < len(VECTORS)
        assert not held or numbers(Index(run.index).search(vector=QUERY)) == true_best(VECTORS[:held], QUERY)
        assert run.json(*command)["imported"] == len(VECTORS) - held
        assert_finished(run.index)
    assert partly
