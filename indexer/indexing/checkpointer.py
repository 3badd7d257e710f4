"""Keeps the segments in step with SQLite: checkpoints the tail, verifies, and rewrites.

A process of its own (`main`) reads and writes the files, so that the supervisor never waits for them.
"""

import contextlib
from collections import deque
from collections.abc import Callable

from indexer.report.errors import IndexerError
from indexer.store import database, models, segments
from indexer.store.segments import Checkpoint, Segment
from indexer.store.writer import Writer
from indexer.workers.channel import Channel
from indexer.workers.loop import Loop
from indexer.workers.supervised import Failure, Supervised
from indexer.workers.worker import ONE_THREAD, cannot_start, serve

TAIL = 2048  # Vectors that a search may have to read from SQLite during a build.
_DEAD_SHARE = 0.25
_FAILURES = 4
_FIRST_PATIENCE = 10.0  # Seconds for one order. It grows, so that a slow disk gets what it needs.


class Checkpointer:
    """One order at a time, so that each is planned on the result of the last."""

    def __init__(self, writer: Writer, loop: Loop, on_repair: Callable[[str], None]) -> None:
        self._writer, self._db, self._on_repair = writer, writer.db, on_repair
        self._orders: deque[Segment | Checkpoint] = deque()  # A segment is there to be verified.
        self._patience = _FIRST_PATIENCE
        self._child = Supervised(
            loop, __name__, self._heard, self._failed, setup=writer.folder, environment=ONE_THREAD
        )
        self._child.pulse = self._child.cpu_seconds  # Training a large segment takes seconds.

    def verify(self) -> None:
        """Rebuilds each damaged segment from SQLite."""
        self._add(*segments.listed(self._db))

    def checkpoint(self, at_least: int = TAIL) -> None:
        """Call it right after a commit: the checkpointer sees nothing else."""
        self._writer.require_in_place()
        for model in (models.get(self._db, "active"), models.get(self._db, "target")):
            if model and not self._orders:
                where = self._db, model.id, model.dimensions
                plan = segments.plan_upgrade(*where) or segments.plan_tail(*where, at_least=at_least)
                self._add(*[plan] if plan else [])

    def finish(self, turn: Callable[[], None], *, purge: bool) -> None:
        """Leaves no tail, no segment of an earlier release, and few dead vectors; with `purge`, none."""
        self.wait(turn)
        self._db.commit()
        while True:
            self.checkpoint(at_least=1)
            if not self._orders:
                break
            self.wait(turn)
        for segment in segments.listed(self._db):
            dead = segment.vector_count - segments.live_count(self._db, segment)
            if dead > (0 if purge else segment.vector_count * _DEAD_SHARE):
                self._add(segments.plan_rewrite(segment))
        self.wait(turn)
        segments.remove_strays(self._writer.folder, self._db)

    def wait(self, turn: Callable[[], None]) -> None:
        while self._orders:
            turn()
            self._writer.require_in_place()

    def stop(self) -> None:
        self._child.stop()

    def _add(self, *orders: Segment | Checkpoint) -> None:
        was_idle = not self._orders
        self._orders += orders
        if was_idle:
            self._send()

    def _send(self) -> None:
        if self._orders:
            self._child.send(self._orders[0], patience=self._patience)

    def _failed(self, failure: Failure) -> None:
        self._patience *= 4 if failure.kind == "deadline" else 1
        self._writer.require_in_place()
        segments.remove_strays(self._writer.folder, self._db)
        if self._child.failures >= _FAILURES:
            raise cannot_start("the checkpointer", f"it {failure}")
        self._send()

    def _heard(self, reply: Segment | str | IndexerError | None) -> None:
        self._writer.require_in_place()
        if isinstance(reply, IndexerError):
            raise reply
        self._child.failures, self._child.patience = 0, None
        order = self._orders.popleft()
        if isinstance(order, Checkpoint) and not isinstance(reply, str):
            segments.record(self._db, order, reply)
            self._db.commit()
            segments.remove_strays(self._writer.folder, self._db)
        elif isinstance(order, Segment) and reply:
            self._on_repair(f"Segment {order.name} {reply}.")
            self._orders.appendleft(segments.plan_rewrite(order))
        self._send()


def main(channel: Channel) -> None:
    folder = channel.receive()
    try:
        with database.explained(folder), contextlib.closing(database.connect(folder)) as db:
            while True:
                order = channel.receive()
                if isinstance(order, segments.Segment):
                    channel.send(segments.damage(folder, order))
                else:
                    channel.send(segments.write(folder, db, order))
    except IndexerError as error:
        channel.send(error)


if __name__ == "__main__":
    serve(main)
