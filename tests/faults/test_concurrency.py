"""One writer at a time, and any number of searches."""

import pytest

from indexer import Index
from indexer.store.writer import open_writer
from tests.support.faults import Poison, wait_until
from tests.support.pictures import write_photos


def test_a_second_writer_exits_75_and_names_the_first(run, library):
    with Poison(library.paths[30]) as gate:
        first = run.start("build", library.folder)
        wait_until(lambda: gate.fired)
        for command in (("build", library.folder), ("check", "--repair"), ("forget", library.folder)):
            assert f"pid {first.pid}" in run.json(*command, expect=75)["message"]
        status = run.json("status")
        assert status["building"] and str(gate.path) in status["in_flight"]
    first.communicate()
    assert first.returncode == 0
    library.assert_complete(run.index)


def test_every_search_succeeds_during_commits_and_merges(built, library, photos):
    write_photos(photos, 4400, first_seed=100)
    (first_segment,) = built.index.glob("segments/*")
    process = built.start("build", photos)
    counts, segment_lists = [], set()
    while process.poll() is None:
        hits = Index(built.index).search("anything", top=5000)
        counts.append(len(hits))
        assert len({hit.path for hit in hits}) == len(hits)
        assert Index(built.index).check().ok
        segment_lists.add(frozenset(built.index.glob("segments/*.faiss")))
    assert process.returncode == 0, process.communicate()
    assert counts == sorted(counts) and counts[0] >= 60 and len(set(counts)) > 2
    assert len(segment_lists) > 1 and not first_segment.exists()
    library.assert_complete(built.index)


def test_a_stop_while_the_database_is_verified_frees_the_lock_and_forgets_no_death(built):
    def stop():
        raise KeyboardInterrupt

    (built.index / "lock").write_text("held-by 1")
    with pytest.raises(KeyboardInterrupt), open_writer(built.index, meanwhile=stop):
        pass
    with open_writer(built.index) as writer:
        assert writer.last_writer_died
    with open_writer(built.index) as writer:
        assert not writer.last_writer_died
