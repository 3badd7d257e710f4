"""The caller's side of a watch. It imports no model code, since it stays while nothing happens."""

import contextlib
import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO, NoReturn

from indexer.disk.paths import folder_key, shown
from indexer.indexing import launch
from indexer.indexing.request import Request
from indexer.indexing.watch import areas, hints
from indexer.indexing.watch.schedule import POLL_SECONDS, Outcome, Round, Schedule
from indexer.report.errors import (
    BusyError,
    IndexerError,
    NoIndexError,
    ResourceError,
    StoppedError,
    UsageError,
)
from indexer.report.messages import Message
from indexer.report.results import Progress
from indexer.report.units import count_of
from indexer.store import database, lock
from indexer.workers.loop import TURN_SECONDS, Loop
from indexer.workers.supervised import Failure, Supervised
from indexer.workers.worker import Death, Worker, cannot_start

_SILENCE_SECONDS = 30
_FIRST_DEATHS = 3  # What it takes to prove a culprit.
_HINT_FAILURES = 3
_REMEMBERED_NOTICES = 1000


class Watcher:
    def __init__(self, request: Request, progress: Callable[[Progress], None] | None) -> None:
        self._request, self._progress = request, progress or (lambda _: None)
        self._loop, self._schedule = Loop(), Schedule(request.options.rescan_every)
        self._hints = Supervised(self._loop, hints.__name__, self._hinted, self._hints_failed)
        self._supervisor: Worker | None = None
        self._answers: deque[Outcome | IndexerError] = deque()
        self._latest = Progress(done=0, total=0, quarantined=0, scanning=False)
        self._said: dict[str, None] = {}
        self._index_stamp: object = None
        self._sign: BinaryIO | None = None
        self._is_announced, self._first_deaths = False, 0

    def run(self) -> NoReturn:
        schedule = self._schedule
        try:
            while True:
                while (wait := schedule.due_at() - time.monotonic()) > 0:
                    self._turn(min(wait, hints.LOOK_SECONDS))
                    if self._stamp() != self._index_stamp:  # Another writer: a new root, or a release.
                        schedule.want_everything()
                if owner := lock.writer_pid(self._request.index):
                    self._say_once(
                        f"Waiting for another indexer (pid {owner}), which is writing to the index."
                    )
                    self._end_supervisor()
                    schedule.postpone(time.monotonic() + hints.LOOK_SECONDS)
                else:
                    self._run_round(schedule.take(time.monotonic()))
        finally:
            self._end_supervisor()
            self._loop.close()
            if self._sign:
                self._sign.close()

    def _turn(self, seconds: float) -> None:
        """`status` learns of the watch once there is an index, which the first round may have to make."""
        self._loop.turn(seconds)
        if not self._sign and self._stamp():
            self._sign = lock.as_a_watch(self._request.index)

    def _run_round(self, round: Round) -> None:
        schedule = self._schedule
        if round.changed is None and schedule.anchors:
            self._watch_anew()
        began, answer = time.monotonic(), self._ask(round)
        now, self._index_stamp = time.monotonic(), self._stamp()
        self._latest = replace(self._latest, done=0, total=0, scanning=False)
        self._progress(self._latest)
        if isinstance(answer, Outcome):
            was_offline = schedule.offline
            schedule.ended(round, answer, began, now)
            self._tell(answer, was_offline)
        elif isinstance(answer, BusyError):
            schedule.postpone(now + hints.LOOK_SECONDS)
        elif (round.is_first and not self._may_outlive_a_death()) or isinstance(
            answer, StoppedError | UsageError | NoIndexError
        ):
            raise answer
        else:
            self._say(Message(answer.message, f" The watch tries again in {schedule.failed(now):g} s."))
        if not schedule.is_warm:
            self._end_supervisor()

    def _may_outlive_a_death(self) -> bool:
        """In the first round, which is the long one. Any other error there is the user's to mend."""
        self._first_deaths += (has_died := self._supervisor is None)
        return has_died and self._first_deaths <= _FIRST_DEATHS

    def _tell(self, outcome: Outcome, was_offline: frozenset[bytes]) -> None:
        for anchor in sorted(was_offline - self._schedule.offline):
            self._said = {text: None for text in self._said if not text.startswith(shown(anchor))}
            if anchor in outcome.anchors:
                self._say(f"{shown(anchor)} is back.")
        if outcome.changes:
            changes = ", ".join(f"{count:,} {name}" for name, count in outcome.changes.items())
            self._say(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {changes}.", is_routine=True)
        if not self._is_announced and self._hints.is_started:
            self._is_announced = True
            count = len({root.id for root in outcome.anchors.values()})
            self._say(f"Up to date, and watching {count_of(count, 'folder')} for changes.", is_routine=True)

    def _stamp(self) -> object:
        with contextlib.suppress(OSError):
            status = os.stat(self._request.index / database.DATABASE_NAME)
            return status.st_size, status.st_mtime_ns, status.st_ino
        return None

    # The rounds' process

    def _ask(self, round: Round) -> Outcome | IndexerError:
        self._answers.clear()
        if self._supervisor is None:
            try:
                self._supervisor = Worker("indexer.indexing.watch.rounds")
            except OSError as error:
                return cannot_start("the build", error.strerror)
            self._loop.adopt(self._supervisor, self._heard, self._supervisor_died)
            self._supervisor.channel.send(self._request)
        self._supervisor.channel.send(round)
        while not self._answers:
            self._turn(hints.LOOK_SECONDS)
        return self._answers[0]

    def _heard(self, message: Progress | Outcome | IndexerError) -> None:
        if not isinstance(message, Progress):
            self._answers.append(message)
            return
        self._latest = replace(message, notice=None, is_routine=False, verdict=None)
        if message.notice is None or (message.verdict and not message.is_routine):
            self._progress(message)
        else:
            self._say_once(message.notice, is_routine=message.is_routine)

    def _supervisor_died(self, death: Death) -> None:
        self._supervisor = None
        self._answers.append(ResourceError(f"The build's supervisor {death}. Finished work is saved."))

    def _end_supervisor(self) -> None:
        if supervisor := self._supervisor:
            self._supervisor = None
            self._loop.forget(supervisor.channel)
            launch.stop(supervisor)
            self._loop.end(supervisor)

    # The hints' process

    def _watch_anew(self) -> None:
        """Before a scan of everything, so that no change falls between the two."""
        self._hints.stop()
        self._schedule.unwatched.clear()
        order = areas.Order(self._schedule.anchors, folder_key(self._request.index))
        self._hints.send(order, patience=_SILENCE_SECONDS)
        while self._hints.patience is not None:
            self._loop.turn(TURN_SECONDS)

    def _hinted(self, message: object) -> None:
        match message:
            case areas.Changed(paths):
                self._hints.failures = 0
                self._schedule.hint(paths, time.monotonic())
            case areas.Ready():
                self._hints.patience = None
            case areas.Unwatched(anchor, why):
                if self._hints.patience is None:  # Its watches ran out just now.
                    self._schedule.hint([anchor], time.monotonic())
                self._cannot_watch(anchor, why)
            case areas.Missed():
                self._schedule.want_everything()

    def _hints_failed(self, failure: Failure) -> None:
        if failure.kind == "death" and self._hints.failures < _HINT_FAILURES:
            self._schedule.want_everything()
        else:
            for anchor in self._schedule.anchors:
                self._cannot_watch(anchor, f"the process that listens for changes {failure}")

    def _cannot_watch(self, anchor: bytes, why: str) -> None:
        self._schedule.cannot_watch(anchor, time.monotonic())
        every = self._request.options.rescan_every
        pace = f"{every:g} s" if every else f"{POLL_SECONDS:g} s or more"
        self._say_once(f"Cannot watch {shown(anchor)}: {why}. It is scanned every {pace} instead.")

    def _say(self, text: str, *, is_routine: bool = False) -> None:
        self._progress(replace(self._latest, notice=text, is_routine=is_routine))

    def _say_once(self, text: str, *, is_routine: bool = False) -> None:
        """Each round would repeat what the first has said."""
        if text not in self._said:
            self._said[text] = None
            if len(self._said) > _REMEMBERED_NOTICES:
                del self._said[next(iter(self._said))]
            self._say(text, is_routine=is_routine)
