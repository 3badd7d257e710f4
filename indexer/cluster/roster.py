"""Which Dask workers are nodes of this build: joining, leaving out, losing and starting again."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from indexer.cluster.connection import Connection
from indexer.cluster.link import Link
from indexer.cluster.messages import Build, Died, Joined, Member, Released, Unfit
from indexer.pipeline.executor import Job, Orders
from indexer.report.errors import ClusterError
from indexer.report.units import count_of
from indexer.workers.loop import Loop

_FIRST_WORKER_SECONDS = 10
_MANAGED_SECONDS = 600  # For a worker that is started on demand, as through a job queue.
_START_SECONDS = 60
_STRAGGLER_SECONDS = 2  # How long the first node waits for the checks of the others.
_STRIKES = 4  # Deaths in a row, with no file finished or on trial, before a node is left out.
_ROLLS_TO_CONFIRM = 2  # Workers end with their scheduler, and then no file is a suspect.
_MOST_NAMED = 5


@dataclass(eq=False)
class Node:
    member: Member
    link: Link
    heard: float
    is_ready: bool = False
    limit: int = 0
    sent: int = 0
    jobs: dict[int, Job] = field(default_factory=dict)
    suspects: set[int] = field(default_factory=set)
    on_trial: int | None = None
    unsent: Orders = field(default_factory=lambda: Orders([], []))
    known: list[bytes] = field(default_factory=list)  # Digests from other nodes, sent with its next orders.
    death: Died | None = None  # Not yet confirmed.
    rolls_since_death: int = 0

    @property
    def room(self) -> int:
        return 0 if self.death else self.limit - self.sent


class Roster:
    """`on_end(node, died)` is called once for each node that goes, and `notify` with what to tell."""

    def __init__(
        self,
        loop: Loop,
        connection: Connection,
        build: Build,
        notify: Callable[[str], None],
        on_end: Callable[[Node, bool], None],
    ) -> None:
        self._loop, self._connection, self._build = loop, connection, build
        self._notify, self._on_end = notify, on_end
        self.nodes: dict[Link, Node] = {}
        self.samples: dict[int, bytes] = {}  # A file of each root, which every node must see.
        self._members: dict[str, Member] = {}
        self._left_out: dict[str, str] = {}  # By address.
        self._deaths, self._strikes = Counter[str](), Counter[str]()  # By lineage.
        self._rolled, self._has_a_roll = loop.now, False
        self._empty_since: float | None = None
        self._starts_at: float | None = None

    @property
    def has_started(self) -> bool:
        """Work waits a moment for every node's checks, so that a short build too names the unfit ones."""
        if self._starts_at is not None and all(node.is_ready for node in self.nodes.values()):
            self._starts_at = 0.0
        return self._starts_at is not None and self._loop.now >= self._starts_at

    def roll(self, members: dict[str, Member]) -> None:
        self._members, self._rolled, self._has_a_roll = members, self._loop.now, True
        for node in list(self.nodes.values()):
            if node.death:
                node.rolls_since_death += 1
                if node.rolls_since_death >= _ROLLS_TO_CONFIRM:
                    self._lose(node, node.death)
            elif node.member.address not in members:
                self.heard(node, Died("its worker left the cluster"))
        self._left_out = {address: why for address, why in self._left_out.items() if address in members}

    def heard(self, node: Node, message: Joined | Unfit | Released | Died) -> None:
        match message:
            case Joined(description):
                node.is_ready = True
                if self._starts_at is None:
                    self._starts_at = self._loop.now + _STRAGGLER_SECONDS
                self._notify(f"Node {node.member.name} joins with {description}.")
            case Unfit(cause):
                self._end(node, died=False)
                self._leave_out(node.member, cause)
            case Released():
                self._end(node, died=False)
            case Died():
                node.death = message

    def finished_a_file(self, node: Node) -> None:
        self._strikes.pop(node.member.lineage, None)

    def _lose(self, node: Node, death: Died) -> None:
        member = node.member
        self._deaths[member.lineage] += 1
        self._strikes[member.lineage] += node.on_trial is None
        held = f" Its {count_of(len(node.jobs), 'file')} will be tried again, one at a time."
        self._notify(f"Lost node {member.name}: {death.how}.{held if node.jobs else ''}")
        self._end(node, died=True)

    def _leave_out(self, member: Member, cause: str) -> None:
        self._left_out[member.address] = f"{member.name}: {cause}"
        self._notify(f"Leaving out node {member.name}. {cause}")

    def _end(self, node: Node, *, died: bool) -> None:
        del self.nodes[node.link]
        node.link.close()
        self._on_end(node, died)

    def watch(self, *, has_work: bool) -> None:
        now, patience = self._loop.now, self._connection.patience
        if now - self._rolled > patience:
            raise self._connection.lost(f"has not answered for {patience:g} s")
        for node in list(self.nodes.values()):
            limit = 2 * patience if node.is_ready else max(2 * patience, _START_SECONDS)
            if not node.death and now - node.heard > limit:
                silence = f"has not answered for {limit:g} s"
                advice = "Check that its storage answers, and that no other task fills its worker."
                self.heard(node, Died(f"it {silence}") if node.is_ready else Unfit(f"It {silence}. {advice}"))
        if self.samples:
            self._admit()
        if self.nodes or not has_work:
            self._empty_since = None
        elif self._has_a_roll:
            self._wait_for_a_node()

    def _admit(self) -> None:
        taken = self._left_out.keys() | {node.member.address for node in self.nodes.values()}
        for member in [member for address, member in self._members.items() if address not in taken]:
            if self._strikes[member.lineage] >= _STRIKES:
                self._leave_out(member, "It keeps dying. Check its memory, and its Dask worker's log.")
                continue
            setup = self._build.setup
            setup = setup._replace(halvings=min(setup.halvings + self._deaths[member.lineage], 16))
            link = self._connection.link(member, self._build._replace(setup=setup), self.samples)
            self.nodes[link] = Node(member, link, self._loop.now)

    def _wait_for_a_node(self) -> None:
        """A worker that died may be restarted, and the first may still be starting."""
        if self._connection.is_managed and not self._left_out:
            wait: float = _MANAGED_SECONDS
        elif self._deaths.total():
            wait = self._connection.patience
        else:
            wait = 0 if self._left_out else _FIRST_WORKER_SECONDS
        if self._empty_since is None:
            self._empty_since = self._loop.now
            if wait:
                self._notify(f"The cluster has no node to work on. Waiting {wait:g} s for one.")
        elif self._loop.now - self._empty_since >= wait:
            raise self._no_usable_node()

    def _no_usable_node(self) -> ClusterError:
        address, causes = self._connection.address, list(self._left_out.values())
        advice = " ".join(causes[:_MOST_NAMED]) or f"Start one with: dask worker {address}"
        if len(causes) > _MOST_NAMED:
            advice += f" And {len(causes) - _MOST_NAMED:,} more."
        return ClusterError(f"The cluster at {address} has no usable node; finished work is saved. {advice}")
