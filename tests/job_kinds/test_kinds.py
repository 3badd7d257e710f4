"""The job table and its kinds, with rows written by hand and no build."""

import pickle

import numpy as np
import pytest

from indexer import job_kinds
from indexer.disk.paths import Stamp
from indexer.job_kinds import ENCODE, FACTS, FOLLOW_UPS, KINDS, TEXT
from indexer.job_kinds.kind import Build
from indexer.pipeline.executor import Learned, Verdict
from indexer.report.options import BuildOptions
from indexer.store import integrity, jobs, quarantine
from tests.support.synthetic_index import library

STAMP = Stamp(1000, 1_700_000_000 * 10**9, 0, 0)
each_follow_up = pytest.mark.parametrize("kind", FOLLOW_UPS, ids=lambda kind: kind.name)


@pytest.fixture
def made(tmp_path):
    with library(tmp_path) as made:
        FACTS.begin(made.db)
        yield made


def photo(made, path="/p/a.png"):
    return made.file(path, made.content(np.ones(8)))


def table(db):
    return db.execute("SELECT file_id, kind, state FROM jobs").fetchall()


def queue(db, kind, changed=None, **options):
    options = {"measure_sharpness": True} | options
    kind.queue(db, Build(changed, BuildOptions(**options), (), False, print), [1])
    return [job_id for job_id, *_ in jobs.pending(db, [1], 0, 100, kind.name)]


def needing_all(made, kind=None):
    """A photo that every follow-up has still to read."""
    file_id = photo(made)
    made.db.execute("INSERT INTO sidecars (file_id, names, stamp) VALUES (?, ?, 7)", (file_id, b"a.xmp"))
    if kind and kind.name == "imported":
        made.db.execute("UPDATE contents SET imported = 'with-digest'")
    return file_id


def test_each_kind_has_a_name_of_its_own_and_a_reader_that_can_be_sent_to_a_decoder():
    assert list(KINDS.values()) == [ENCODE, *FOLLOW_UPS] and ENCODE.reader is None
    assert all(type(pickle.loads(pickle.dumps(kind.reader))) is type(kind) for kind in FOLLOW_UPS)


def test_a_file_has_a_job_of_each_kind_and_each_goes_its_own_way(made):
    db, file_id = made.db, needing_all(made)
    assert queue(db, FACTS) == queue(db, TEXT) == [file_id]
    assert jobs.queue(db, file_id) and not jobs.queue(db, file_id)
    jobs.claim(db, "text", jobs.pending(db, [1], 0, 9, "text"))
    jobs.mark_suspects(db, {file_id: 1}, whole_run=True)
    jobs.begin_attempt(db, "facts", file_id)
    assert [state for *_, state in table(db)] == ["pending", "trying", "suspect"]
    jobs.end_attempt(db, "facts", file_id)
    jobs.put_back(db, [file_id])
    assert jobs.finish(db, "encode", [file_id, 99]) == [file_id]
    assert table(db) == [(file_id, "facts", "pending"), (file_id, "text", "suspect")]


@each_follow_up
def test_a_file_that_is_still_to_be_encoded_gets_no_follow_up(made, kind):
    jobs.queue(made.db, needing_all(made, kind))
    assert queue(made.db, kind) == []


@each_follow_up
def test_a_kind_is_unfinished_in_every_state_until_its_job_ends(made, kind):
    db, file_id = made.db, needing_all(made, kind)
    queue(db, kind)
    for state in ("pending", "claimed", "suspect", "trying"):
        db.execute("UPDATE jobs SET state = ?", (state,))
        [notice] = kind.unfinished(db)
        assert kind.what in notice and notice in job_kinds.unfinished(db) and not ENCODE.unfinished(db)
    kind.give_up(db, file_id, b"/p/a.png", Verdict("crash", "It died."), None)
    assert not kind.unfinished(db)


@each_follow_up
def test_a_failed_follow_up_is_a_notice_and_is_not_tried_again(made, kind):
    db, file_id = made.db, needing_all(made, kind)
    queue(db, kind)
    notice = kind.give_up(db, file_id, b"/p/a.png", Verdict("crash", "It died."), None)
    assert notice == f"Could not read the {kind.what} /p/a.png (crash). It stays in search."
    assert (
        queue(db, kind, measure_sharpness=False) == []
        and not quarantine.count(db)
        and integrity.problems(db) == []
    )


@each_follow_up
def test_an_unreadable_file_keeps_its_follow_up(made, kind):
    db, file_id = made.db, needing_all(made, kind)
    queue(db, kind)
    jobs.claim(db, kind.name, jobs.pending(db, [1], 0, 9, kind.name))
    kind.give_up(db, file_id, b"/p/a.png", Verdict("unreadable", "Denied."), None)
    assert table(db) == [(file_id, kind.name, "pending")]


def test_a_failure_to_encode_is_a_quarantine_that_ends_all_of_the_files_jobs(made):
    db, file_id = made.db, photo(made)
    queue(db, TEXT)
    jobs.queue(db, file_id)
    assert ENCODE.give_up(db, file_id, b"/p/a.png", Verdict("corrupt", "Cut short."), STAMP) is None
    assert quarantine.reason_of(db, file_id) == "corrupt" and table(db) == []


def test_a_failed_follow_up_leaves_a_request_for_another_vector_alone(made):
    db, file_id = made.db, photo(made)
    queue(db, TEXT)
    jobs.queue_unencoded(db, made.model.id, [1], full_quality=True)
    assert not jobs.finish_if_encoded(db, "text", file_id, made.model.id)
    assert jobs.finish_if_encoded(db, "encode", file_id, made.model.id)
    assert table(db) == [(file_id, "text", "pending")]


def test_words_are_read_once_for_a_content_and_again_by_a_better_reader(made, monkeypatch):
    db, content = made.db, made.content(np.ones(8))
    first, _ = made.file("/p/a.png", content), made.file("/p/copy.png", content)
    assert queue(db, TEXT) == [first]
    jobs.finish(db, "text", [first])
    TEXT.store(db, [Learned(first, STAMP, ("Exit", " wexit "))])
    assert queue(db, TEXT) == []
    monkeypatch.setattr(TEXT, "version", TEXT.version + 1)
    assert queue(db, TEXT) == [first]


def test_words_that_failed_are_tried_again_only_under_larger_limits(made):
    db, file_id = made.db, photo(made)
    notice = TEXT.give_up(db, file_id, b"/p/a.png", Verdict("timeout", "Give it time.", timeout=60), None)
    assert notice.endswith("Give it time.")
    assert queue(db, TEXT, file_timeout=60) == [] and queue(db, TEXT, file_timeout=61) == [file_id]


def test_a_better_reader_of_facts_reads_every_file_once(made, monkeypatch):
    db, file_id = made.db, photo(made)
    monkeypatch.setattr(FACTS, "version", FACTS.version + 1)
    for expected in ([file_id], []):
        FACTS.begin(db)
        assert jobs.finish(db, "facts", [file_id]) == expected


def test_calling_a_kind_off_leaves_the_other_kinds_and_roots(made):
    db, file_id = made.db, needing_all(made)
    queue(db, FACTS), queue(db, TEXT)
    jobs.call_off(db, "text", [2])
    assert len(table(db)) == 2
    jobs.call_off(db, "text", [1])
    assert table(db) == [(file_id, "facts", "pending")]


def test_a_round_of_a_watch_queues_the_texts_only_where_something_changed(made):
    paths = ["/p/a/1.png", "/p/a/deep/2.png", "/p/b/3.png", "/p/b/deep/4.png", "/p/b2/5.png", "/q/6.png"]
    ids = [photo(made, path) for path in paths]
    assert queue(made.db, TEXT, frozenset([b"/p/a/1.png", b"/p/b"])) == [ids[0], *ids[2:4]]
