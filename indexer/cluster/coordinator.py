"""The supervisor process of a build on a cluster: it deals jobs to nodes, and passes on what they report."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable

from indexer.cluster.connection import Connection, Roll, Said
from indexer.cluster.messages import Build
from indexer.cluster.roster import Node, Roster
from indexer.encode.devices import resolve_devices
from indexer.indexing import supervisor
from indexer.indexing.request import Request
from indexer.models import Model
from indexer.pipeline.executor import (
    Deferred,
    Died,
    Encoded,
    Event,
    Executor,
    Failed,
    Hashed,
    Job,
    Learned,
    Lost,
    Notice,
    Orders,
    Playing,
    Question,
    Report,
    Setup,
    Spent,
    Trying,
)
from indexer.pipeline.known import KnownContents
from indexer.report.errors import ClusterError, DeviceError
from indexer.report.units import format_size
from indexer.workers.loop import TURN_SECONDS, Loop

_MOST_SUSPECTS = 16  # On one node, which tries them one at a time.
_NO_TICKET = -1


class Cluster:
    def __init__(self, loop: Loop, connection: Connection, build: Build) -> None:
        self._loop, self._connection = loop, connection
        self._roster = Roster(loop, connection, build, self._notify, self._take_back)
        self._ordinary: deque[Job] = deque()
        self._suspects: deque[Job] = deque()
        self._events: list[Event] = []
        self._questions: dict[int, tuple[Node, Question]] = {}
        self._tickets = itertools.count()
        self._watched = -TURN_SECONDS
        connection.mailbox.wake(loop)
        self._known = KnownContents(build.setup.known)  # Kept up, for nodes that join later.

    def room(self) -> int:
        """One job even with no node, since a node is checked against the first."""
        return max(1, sum(node.room for node in self._roster.nodes.values())) - len(self._ordinary)

    def submit(self, jobs: list[Job]) -> None:
        for job in jobs:
            self._roster.samples[job.root] = job.path
            (self._suspects if job.suspect else self._ordinary).append(job)

    def answer(self, ticket: int, go: bool) -> None:
        if ticket != _NO_TICKET:
            node, question = self._questions.pop(ticket)
            node.unsent.answers.append((question.ticket, go))
            if not go:
                self._finish(node, [question.job_id])

    def step(self) -> list[Event]:
        if self._roster.has_started:
            self._deal()
        for node in self._roster.nodes.values():
            if node.unsent.jobs or node.unsent.answers:
                node.link.send(node.unsent._replace(known=b"".join(node.known)))
                node.unsent, node.known = Orders([], []), []
        if self._loop.now - self._watched >= TURN_SECONDS:
            self._watched = self._loop.now
            self._roster.watch(has_work=bool(self._ordinary or self._suspects))
        if self._connection.mailbox.items:
            self._read_news()
            if not self._events:
                self._connection.mailbox.ring()  # A node may have made room, so the loop must not wait.
        events, self._events = self._events, []
        return events

    def close(self) -> None:
        self._connection.close()

    # To the nodes

    def _deal(self) -> None:
        nodes = list(self._roster.nodes.values())
        if self._suspects:
            # One node a host, or a file that takes the host down would have another blamed beside it.
            judges = {node.member.host: node for node in nodes if node.is_ready}
            judges |= {node.member.host: node for node in nodes if node.suspects}
            for node in judges.values():
                while self._suspects and node.room > 0 and len(node.suspects) < _MOST_SUSPECTS:
                    node.suspects.add(self._suspects[0].id)
                    _hand(node, self._suspects.popleft())
        hungry = deque(sorted((node for node in nodes if node.room > 0), key=lambda node: len(node.jobs)))
        while hungry and self._ordinary:
            _hand(node := hungry.popleft(), job := self._ordinary.popleft())
            # Members lie side by side, so dealing them out singly would have every node read all of a shard.
            while job.location and node.room > 0 and self._ordinary and self._ordinary[0].location:
                _hand(node, self._ordinary.popleft())
            if node.room > 0:
                hungry.append(node)

    # From the nodes

    def _read_news(self) -> None:
        """Stops after a question, so that no node ends between it and its answer."""
        news = self._connection.mailbox.items
        while news and not self._questions:
            match news.popleft():
                case ClusterError() as error:
                    if not self._events:
                        raise error
                    news.appendleft(error)
                    return
                case Roll(members):
                    self._roster.roll(members)
                case Said(link, message) if (node := self._roster.nodes.get(link)) and not node.death:
                    node.heard = self._loop.now
                    if isinstance(message, Report):
                        self._pass_on(node, message)
                    else:
                        self._roster.heard(node, message)

    def _pass_on(self, node: Node, report: Report) -> None:
        node.limit, encoded = report.limit, []
        for event in report.events:
            match event:
                case Hashed() | Trying() | Died():
                    self._ask(node, event)
                case Notice(text):
                    self._notify(f"Node {node.member.name}: {text}")
                case Encoded(files):
                    self._finish(node, [file.job_id for file in files])
                    encoded += [file.digest for file in files]
                    self._events.append(event)
                case Learned(job_id) | Failed(job_id) | Deferred(job_id) if job_id in node.jobs:
                    self._finish(node, [job_id])
                    self._events.append(event)
                case Playing() | Spent():
                    self._events.append(event)
        if digests := b"".join(encoded):  # So that no other node decodes a copy of these.
            self._known.add_all(digests)
            for other in self._roster.nodes.values():
                if other is not node:
                    other.known.append(digests)

    def _ask(self, node: Node, question: Question) -> None:
        if question.job_id not in node.jobs and question.job_id != node.on_trial:
            node.unsent.answers.append((question.ticket, False))
            return
        if isinstance(question, Trying) and question.begins:
            node.on_trial = question.job_id
        elif not isinstance(question, Hashed) and question.job_id == node.on_trial:
            node.on_trial = None
        self._questions[ticket := next(self._tickets)] = (node, question)
        self._events.append(question._replace(ticket=ticket))

    def _finish(self, node: Node, job_ids: list[int]) -> None:
        for job_id in job_ids:
            node.jobs.pop(job_id, None)
            node.link.forget(job_id)
        node.suspects.difference_update(job_ids)
        self._roster.finished_a_file(node)

    def _take_back(self, node: Node, died: bool) -> None:
        if died:
            self._events.append(Lost(tuple(node.jobs)))
            return
        if node.on_trial is not None:  # Or the next death, wherever it is, would be charged to this file.
            self._events.append(Trying(_NO_TICKET, node.on_trial, begins=False))
        for job in reversed(node.jobs.values()):
            (self._suspects if job.suspect else self._ordinary).appendleft(job)

    def _notify(self, text: str) -> None:
        self._events.append(Notice(text))


def _hand(node: Node, job: Job) -> None:
    node.jobs[job.id] = job
    node.unsent.jobs.append(job)
    node.sent += 1


class DaskCluster:
    def __init__(self, request: Request) -> None:
        options = request.options
        if options.device != "auto":
            with contextlib.suppress(DeviceError):  # Only its spelling is this machine's business.
                resolve_devices(options.device)
        self._connection = Connection(options.cluster or "")
        self.budget, self._was_opened = options.memory, False
        self.description = f"on the cluster at {self._connection.address}"
        if options.memory:
            self.description += f", within a memory budget of {format_size(options.memory)} on each node"

    def check(self, meanwhile: Callable[[], None]) -> None:
        self._meanwhile = meanwhile
        self._connection.wait_until_connected(meanwhile)

    def open(self, loop: Loop, model: Model, setup: Setup) -> Executor:
        if self._was_opened:  # Closing an executor closes its connection.
            self._connection = Connection(self._connection.address)
            self._connection.wait_until_connected(self._meanwhile)
        self._was_opened = True
        return Cluster(loop, self._connection, Build(model.name, model.fingerprint, setup, model.revisions))


if __name__ == "__main__":
    supervisor.main(DaskCluster)
