"""The coordinator's bookkeeping, against nodes whose every word the test chooses."""

from collections import deque
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer.cluster.connection import Connection, Roll, Said
from indexer.cluster.coordinator import Cluster
from indexer.cluster.messages import Build, Died, Joined, Member, Released, Unfit
from indexer.pipeline.executor import (
    Decoded,
    Deferred,
    Encoded,
    Hashed,
    Job,
    Lost,
    Notice,
    Report,
    Setup,
    Trying,
)
from indexer.pipeline.known import KnownContents
from indexer.report.errors import ClusterError
from indexer.report.options import BuildOptions


class Line:
    def __init__(self, build):
        self.build, self.jobs, self.answers, self.known = build, [], [], b""

    def send(self, orders):
        self.jobs += orders.jobs
        self.answers += orders.answers
        self.known += orders.known

    def forget(self, job_id):
        pass

    def close(self):
        pass


class Stage:
    """Stands in for the connection and the supervisor. Workers are named HOST:NUMBER."""

    address, patience, is_managed, lost = "tcp://scheduler:1", 30, False, Connection.lost

    def __init__(self, *workers, jobs=(), limit=4):
        self.news, self.lines, self.events, self.known = deque(), {}, [], set()
        self.loop, self.jobs = SimpleNamespace(now=0.0), deque(jobs)
        self.mailbox, self.items = self, self.news
        self.members = {name: Member(name, name, name, name.split(":")[0], 1, 1, None) for name in workers}
        self.executor = Cluster(
            self.loop, self, Build("model", "", Setup(BuildOptions(), 0, True, bytearray(1024)))
        )
        self.wait(1)
        for name in workers:
            self.news += [Said(self.lines[name], Joined("")), Said(self.lines[name], Report([], limit))]
        self.wait(1)

    def wake(self, loop):
        pass

    def ring(self):
        pass

    def link(self, member, build, samples):
        self.lines[member.address] = Line(build)
        return self.lines[member.address]

    def say(self, name, message):
        self.news.append(Said(self.lines[name], message))
        self.wait(0.5, rolls=False)

    def wait(self, seconds, rolls=True):
        for _ in range(round(seconds * 8)):
            self.loop.now += 1 / 8
            if rolls:
                self.news.append(Roll(self.members))
            self.executor.submit(
                [self.jobs.popleft() for _ in range(min(self.executor.room(), len(self.jobs)))]
            )
            for event in self.executor.step():
                if isinstance(event, Hashed | Trying):
                    self.executor.answer(event.ticket, event.job_id not in self.known)
                if not isinstance(event, Notice):
                    self.events.append(event)

    def ids(self, name):
        return [job.id for job in self.lines[name].jobs]


def jobs(count, suspect=False):
    return [Job(number, b"/photos/%d.jpg" % number, 1, suspect=suspect) for number in range(count)]


def outcome(job_id):
    return Deferred(job_id, "changing")


def test_a_node_gets_only_as_many_jobs_as_it_has_asked_for():
    stage = Stage("a:1", "b:1", jobs=jobs(1000))
    stage.say("a:1", Report([], 50))
    assert (len(stage.ids("a:1")), len(stage.ids("b:1"))) == (50, 4)
    assert len(stage.jobs) == 1000 - 55


def test_each_node_hears_the_answer_to_its_own_ticket():
    stage = Stage("a:1", "b:1", jobs=jobs(2))
    stage.known = set(stage.ids("b:1"))
    for name in stage.lines:
        stage.news.append(Said(stage.lines[name], Report([Hashed(7, *stage.ids(name), b"", None)], 4)))
    stage.wait(1)
    assert (stage.lines["a:1"].answers, stage.lines["b:1"].answers) == ([(7, True)], [(7, False)])


def test_what_one_node_has_encoded_is_known_to_the_others_and_to_those_that_join_later():
    stage, digest = Stage("a:1", "b:1", jobs=jobs(100)), bytes(range(32))
    stage.say(
        "a:1", Report([Encoded([Decoded(stage.ids("a:1")[0], digest, None, 1, 1, None, b"")], [b""], "")], 5)
    )
    stage.say("b:1", Report([], 5))
    assert (stage.lines["a:1"].known, stage.lines["b:1"].known) == (b"", digest)
    stage.say("b:1", Released())
    stage.wait(1)
    assert not KnownContents(stage.lines["b:1"].build.setup.known).add(digest)


def test_a_dead_node_loses_only_its_unfinished_jobs_and_restarts_with_half_the_orders():
    stage = Stage("a:1", jobs=jobs(3))
    first = stage.lines["a:1"]
    stage.say("a:1", Report([outcome(1), outcome(1)], 4))
    stage.say("a:1", Died("it died"))
    stage.wait(1)
    stage.news.append(Said(first, Report([outcome(0)], 4)))
    stage.wait(1)
    assert stage.events == [outcome(1), Lost((0, 2))]
    assert stage.lines["a:1"].build.setup.halvings == 1


def test_a_node_that_ends_with_its_scheduler_makes_no_suspect():
    stage = Stage("a:1", jobs=jobs(3))
    stage.say("a:1", Died("its connection failed"))
    with pytest.raises(ClusterError, match="has not answered for 30 s"):
        stage.wait(31, rolls=False)
    assert stage.events == []


def test_a_node_that_falls_silent_is_lost():
    stage = Stage("a:1", jobs=jobs(2))
    stage.wait(58)
    assert stage.events == []
    stage.wait(4)
    assert stage.events == [Lost((0, 1))]


@pytest.mark.parametrize("ending", [Unfit("Its disk is full."), Released()])
def test_a_node_that_did_not_die_charges_no_file(ending):
    stage = Stage("a:1", "b:1", jobs=jobs(1, suspect=True))
    [judge], [other] = (
        [name for name in stage.lines if bool(stage.ids(name)) == has] for has in (True, False)
    )
    stage.say(judge, Report([Trying(0, 0, True)], 4))
    stage.say(judge, ending)
    assert [(type(event), event.begins) for event in stage.events] == [(Trying, True), (Trying, False)]
    assert stage.lines[other].jobs == jobs(1, suspect=True)


def test_one_node_of_a_host_tries_suspects():
    stage = Stage("a:1", "a:2", "b:1", jobs=jobs(12, suspect=True))
    stage.wait(2)
    assert sorted(len(stage.ids(name)) for name in ("a:1", "a:2")) == [0, 4]
    assert len(stage.ids("b:1")) == 4


def test_a_node_that_keeps_dying_is_not_started_for_ever():
    stage = Stage("a:1", jobs=jobs(100))
    for _ in range(4):
        stage.say("a:1", Died("it died"))
        stage.wait(1)
    with pytest.raises(ClusterError, match=r"no usable node.*a:1: It keeps dying"):
        stage.wait(31)


@given(st.lists(st.tuples(st.sampled_from(["a:1", "b:1"]), st.sampled_from(["work", "die", "release"]))))
def test_every_job_is_accounted_for_once_whatever_the_nodes_do(script):
    stage, deaths = Stage("a:1", "b:1", jobs=jobs(20)), 0
    for name, act in [*script[:8], *[("a:1", "work"), ("b:1", "work")] * 6]:
        line = stage.lines[name]
        if act == "work":
            stage.say(name, Report([outcome(job.id) for job in line.jobs], len(line.jobs) + 4))
        elif act == "release" or (deaths := deaths + 1) < 4:
            stage.say(name, Released() if act == "release" else Died("it died"))
            stage.wait(1)
            stage.say(name, Joined(""))
    lost = [job_id for event in stage.events if isinstance(event, Lost) for job_id in event.job_ids]
    done = [event.job_id for event in stage.events if isinstance(event, Deferred)]
    assert sorted(lost + done) == list(range(20))
