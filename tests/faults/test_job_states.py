"""Random histories of claims, results, stops and deaths, through the real job table and committer."""

import contextlib
import socket
import struct
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from indexer.disk.paths import Stamp
from indexer.indexing import recovery
from indexer.indexing.claims import Claims
from indexer.indexing.committer import Committer
from indexer.indexing.reporter import Reporter
from indexer.pipeline import blame
from indexer.pipeline import executor as events
from indexer.pipeline.blame import Next, Stage
from indexer.report.options import BuildOptions
from indexer.store import files, integrity, jobs, models, roots, status
from indexer.store.writer import open_writer
from indexer.workers import scoreboard
from indexer.workers.channel import Channel
from indexer.workers.loop import Loop

KINDS = ["good"] * 4 + ["kills the run", "good", "kills its decoder", "good", "kills the run"] + ["good"] * 11
STAMP = Stamp(1, 1, 1, 1)


def content_of(job_id):
    return job_id % 12 if KINDS[job_id - 1] == "good" else 100 + job_id  # Some good files are copies.


def vector_of(content):
    return struct.pack("<128e", *(float(place == content) for place in range(128)))


class Builds(RuleBasedStateMachine):
    """It is also the executor. An innocent file may suffer one stray death of each kind."""

    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.writer = self.stack.enter_context(open_writer(folder, create=True))
        self.db = self.writer.db
        self.db.execute("PRAGMA synchronous = OFF")
        nobody = Channel(self.stack.enter_context(socket.socket(socket.AF_UNIX)))
        self.reporter = Reporter(nobody, self.stack.enter_context(contextlib.closing(Loop())), [])
        models.choose(self.db, "m", "f", 128, False)
        roots.register(self.db, b"/p/")
        files.add(self.db, 1, b"/p/", [(b"%02d" % number, *STAMP) for number in range(len(KINDS))])
        self.db.commit()
        self.deaths = dict.fromkeys(range(1, len(KINDS) + 1), 0)
        self.unlucky, self.committed, self.sent = set(), set(), []
        self.restart(died=False)

    def restart(self, *, died):
        self.db.rollback()
        recovery.recover(self.writer._replace(last_writer_died=died))
        reporter = self.reporter
        self.claims = Claims(self.db, [1], self.db.commit)
        self.committer = Committer(self.db, 1, BuildOptions(), self.claims, reporter, self.db.commit)
        self.claims.take_suspects(recovery.try_suspects(self.db, reporter, [1]))
        self.db.commit()
        self.held, self.decoded = {}, []

    def room(self):
        return 3 - len(self.held)

    def submit(self, jobs):
        self.held |= {job.id: (job, Stage.ORDINARY) for job in jobs}

    def answer(self, ticket, go):
        self.go = go

    def report(self, *news):
        self.committer.handle(news, self)

    def leave_scoreboard(self, job_id, state):
        """What a death leaves: a row that names the file, one torn in the middle, or no scoreboard."""
        if state != "missing":
            with open(self.writer.folder / scoreboard.FILE_NAME, "w+b", buffering=0) as file:
                scoreboard.create(file, 2).post(1, job_id)
                if state == "torn":
                    file.seek(64)
                    file.write(bytes([job_id + 1]))

    @rule(
        choice=st.integers(0, 2),
        stray=st.sampled_from([None, None, None, "run", "decoder"]),
        board=st.sampled_from(["whole", "torn", "missing"]),
    )
    def attempt(self, choice, stray, board="whole"):
        self.claims.supply(self)
        if not self.held:
            return
        job, stage = self.held.pop(list(self.held)[choice % len(self.held)])
        kind = KINDS[job.id - 1]
        if stray and (job.id, stray) not in self.unlucky and kind == "good":
            self.unlucky.add((job.id, stray))
            kind = {"run": "kills the run", "decoder": "kills its decoder"}[stray]
        if job.suspect:
            self.report(events.Trying(0, job.id, True))
        if kind == "kills the run":
            self.deaths[job.id] += 1
            self.leave_scoreboard(job.id, board)
            self.restart(died=True)
            return
        if kind == "good":
            digest = bytes([content_of(job.id)])
            self.go = True
            if choice:  # Otherwise it was taken to be new, rightly or not.
                self.report(events.Hashed(0, job.id, digest, STAMP))
            if self.go:
                file = events.Decoded(job.id, digest, STAMP, 1, 1, None, b"")
                self.decoded.append(events.Encoded([file], [vector_of(digest[0])], "fp32"))
        if job.suspect and kind == "good":
            self.report(events.Trying(0, job.id, False))
        if kind == "kills its decoder":
            self.report(events.Died(0, job.id, 1, False))
            step = blame.after_decoding(stage, failed=True, control_failures=0)
            if step is Stage.CONTROL:
                step = blame.after_decoding(step, failed=False, control_failures=0)
            if step is Next.QUARANTINE:
                self.report(events.Failed(job.id, events.Verdict("crash", ""), None))
            else:
                self.held[job.id] = (job, step)

    @precondition(lambda self: self.decoded)
    @rule(count=st.integers(1, 4), repeats=st.integers(0, 3))
    def encode(self, count=1, repeats=0):
        batch, self.decoded = self.decoded[:count], self.decoded[count:]
        self.sent += batch
        self.report(*batch, *self.sent[::-1][:repeats])

    @precondition(lambda self: self.sent)
    @rule(choice=st.integers(0, 99))
    def repeat_a_result(self, choice):
        self.report(self.sent[choice % len(self.sent)])

    @rule()
    def commit(self):
        self.db.commit()
        self.committed = self.indexed()

    @rule()
    def lose_the_node(self):
        lost = (*self.held, *(result.files[0].job_id for result in self.decoded))
        self.held, self.decoded = {}, []
        self.report(events.Lost(lost))

    @rule(how=st.sampled_from(["stop", "kill", "full disk"]))
    def end_the_run(self, how):
        if how == "stop":
            jobs.put_back(self.db, self.claims.in_hand)
            self.db.commit()
        self.restart(died=how == "kill")

    def indexed(self):
        query = "SELECT files.id, vector FROM files JOIN vectors USING (content_id)"
        rows = self.db.execute(query).fetchall()
        assert all(vector == vector_of(content_of(job_id)) for job_id, vector in rows)
        return {job_id for job_id, _ in rows}

    def quarantined(self):
        return {job_id for (job_id,) in self.db.execute("SELECT file_id FROM verdicts")}

    @invariant()
    def nothing_is_lost_and_no_innocent_is_blamed(self):
        assert self.indexed() >= self.committed
        assert all(KINDS[job_id - 1] != "good" for job_id in self.quarantined())
        assert max(self.deaths.values()) <= 3
        counts = status.read(self.db, self.writer.folder, (), building=True)
        assert counts.indexed == len(self.indexed())
        assert counts.indexed + counts.pending + counts.quarantined == len(KINDS)

    def teardown(self):
        with self.stack:
            for _ in range(200):
                self.attempt(0, None)
                while self.decoded:
                    self.encode()
            assert self.quarantined() == {number + 1 for number, kind in enumerate(KINDS) if kind != "good"}
            assert len(self.indexed()) == KINDS.count("good")
            assert integrity.problems(self.db) == []


TestBuilds = Builds.TestCase
TestBuilds.settings = settings(max_examples=40, stateful_step_count=80)


def test_a_job_that_was_refused_is_over_whatever_else_its_site_has_asked():
    """A file may be hashed twice, before and after an edit, for one report."""
    builds = Builds()
    with builds.stack:
        builds.attempt(0, None)
        builds.encode()
        known = bytes([content_of(1)])
        builds.report(events.Hashed(0, 2, known, STAMP), events.Hashed(1, 2, b"edited", STAMP))
        assert not builds.go and 2 not in builds.claims.in_hand
