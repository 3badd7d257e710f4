"""The two pools as one loop that takes orders and sends reports, and the executor that runs it here."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from indexer.models import Model
from indexer.pipeline.budget import Resources
from indexer.pipeline.context import Context
from indexer.pipeline.decoders.pool import DecoderPool
from indexer.pipeline.encoders.pool import EncoderPool
from indexer.pipeline.executor import Event, Job, Orders, Report, Setup, Spent
from indexer.report.errors import IndexerError
from indexer.workers import scoreboard
from indexer.workers.loop import TURN_SECONDS, Loop, Mailbox
from indexer.workers.worker import cannot_start

_AHEAD_SECONDS = 0.5  # Covers a report's delay and a commit. All of it is suspect if a node dies.
_LEAST_AHEAD, _MOST_AHEAD = 8, 8192
_RATE_SECONDS = 0.25
_GATHER_SECONDS = 0.1  # Results cost less in bulk.
_HURRIED_SECONDS = 0.01
_SIGN_OF_LIFE_SECONDS = 0.5


def jobs_ahead(rate: float) -> int:
    """How many jobs wait in front of decoders that take `rate` a second."""
    return max(_LEAST_AHEAD, min(int(rate * _AHEAD_SECONDS), _MOST_AHEAD))


class Pipeline:
    """Its workers belong to `loop`, and end when that closes."""

    def __init__(
        self, loop: Loop, model: Model, setup: Setup, given: Resources, board_file: BinaryIO
    ) -> None:
        self._context = context = Context(loop, model, setup, given, board_file)
        self._encoders = EncoderPool(context, setup.halvings)
        self._decoders = DecoderPool(context, self._encoders)
        loop.guards[self._decoders.watch] = None
        self._jobs: deque[Job] = deque()
        self._taken = self._limit = 0
        self._ahead, self._measured = jobs_ahead(0), (0.0, 0)
        self._reported = -_SIGN_OF_LIFE_SECONDS
        if setup.expect_new:
            self._encoders.start()

    def run(self, inbox: "deque[Orders | None]", send: Callable[[Report], None]) -> None:
        """Works until the loop puts None into `inbox`."""
        with contextlib.closing(self._context):
            try:
                while self._take(inbox):
                    self._dispatch()
                    wait = min(self._report(send), TURN_SECONDS)
                    self._context.loop.turn(0 if self._jobs and self._decoders.room() > 0 else wait)
            except IndexerError:
                send(Report(self._context.events, self._limit))  # With the notices that led up to it.
                raise

    def _take(self, inbox: "deque[Orders | None]") -> bool:
        while inbox:
            if (orders := inbox.popleft()) is None:
                return False
            self._jobs += orders.jobs
            if orders.filter:
                self._context.known.bits[:] = orders.filter
            if orders.known:
                self._context.known.add_all(orders.known)
            for ticket, go in orders.answers:
                self._context.questions.pop(ticket)(go)
        return True

    def _dispatch(self) -> None:
        decoders, count = self._decoders, max(0, min(self._decoders.room(), len(self._jobs)))
        decoders.submit([self._jobs.popleft() for _ in range(count)])
        self._taken += count
        decoders.play_on()
        if not decoders.suspect_on_trial:
            self._encoders.dispatch(more_to_come=decoders.more_to_come)
        decoders.dispatch()

    def _report(self, send: Callable[[Report], None]) -> float:
        """Sends a report if one is due. Returns the seconds until the next may be."""
        context, now = self._context, self._context.loop.now
        since, taken_before = self._measured
        if now - since >= _RATE_SECONDS:
            self._ahead = jobs_ahead((self._taken - taken_before) / (now - since))
            self._measured = (now, self._taken)
        limit = max(self._limit, self._taken + max(0, self._decoders.room()) + self._ahead)
        if not context.events and limit == self._limit:
            interval = _SIGN_OF_LIFE_SECONDS
        elif self._decoders.suspect_on_trial and context.events:
            interval = 0.0
        else:
            is_waiting = context.questions or 4 * len(self._jobs) <= self._ahead
            interval = _HURRIED_SECONDS if is_waiting else _GATHER_SECONDS
        if (wait := self._reported + interval - now) > 0:
            return wait
        events, context.events = context.events, []
        if events and context.seconds:
            events.append(Spent(dict(context.seconds)))
            context.seconds.clear()
        send(Report(events, limit))
        self._limit, self._reported = limit, now
        return _HURRIED_SECONDS


class LocalExecutor:
    """A pipeline on a thread of its own, so that no decoder waits while the supervisor is in SQLite."""

    def __init__(self, loop: Loop, model: Model, setup: Setup, given: Resources, index: Path) -> None:
        self._board_path = index / scoreboard.FILE_NAME
        self._orders, self._reports = Mailbox[Orders | None](), Mailbox[Report | BaseException]()
        self._reports.wake(loop)
        self._unsent, self._room, self._sent = Orders([], []), 0, 0
        self._thread = threading.Thread(None, self._run, "pipeline", (model, setup, given), daemon=True)
        try:
            self._thread.start()
        except RuntimeError as error:
            raise cannot_start("the pipeline's thread", error) from None

    def room(self) -> int:
        return self._room

    def submit(self, jobs: list[Job]) -> None:
        self._unsent.jobs.extend(jobs)
        self._room, self._sent = self._room - len(jobs), self._sent + len(jobs)

    def answer(self, ticket: int, go: bool) -> None:
        self._unsent.answers.append((ticket, go))

    def replace_filter(self, bits: bytearray) -> None:
        """Replaces the filter of known contents with another of the same size."""
        self._orders.put(Orders([], [], filter=bytes(bits)))

    def step(self) -> list[Event]:
        if self._unsent.jobs or self._unsent.answers:
            self._orders.put(self._unsent)
            self._unsent = Orders([], [])
        events: list[Event] = []
        news = self._reports.items
        while news:
            if isinstance(report := news[0], Report):
                events += report.events
                self._room = report.limit - self._sent
                news.popleft()
            elif events:  # What was finished before an error is saved first.
                break
            else:
                raise report
        return events

    def close(self) -> None:
        self._orders.put(None)
        self._thread.join()
        with contextlib.suppress(OSError):
            self._board_path.unlink()

    def _run(self, model: Model, setup: Setup, given: Resources) -> None:
        try:
            with open(self._board_path, "w+b", buffering=0) as board_file, contextlib.closing(Loop()) as loop:
                self._orders.wake(loop)
                Pipeline(loop, model, setup, given, board_file).run(self._orders.items, self._reports.put)
        except BaseException as error:
            self._reports.put(error)
