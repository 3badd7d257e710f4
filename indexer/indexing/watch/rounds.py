"""The supervisor of a watch. Each round is a build, under the lock; its scanner and model stay between."""

import contextlib
import dataclasses
import gc
import sqlite3
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from indexer.disk.paths import upwards
from indexer.indexing import inputs, journal, recovery
from indexer.indexing.reporter import Reporter
from indexer.indexing.request import Request
from indexer.indexing.scanner.recorder import Recorder
from indexer.indexing.supervisor import Supervisor, ThisMachine, serve_request
from indexer.indexing.watch.schedule import MOST_PATHS, Outcome, Round
from indexer.pipeline.executor import Executor
from indexer.report.errors import IndexerError, UsageError
from indexer.report.messages import Command, Message
from indexer.sources import spool
from indexer.store import files, jobs, roots
from indexer.store.writer import Writer, open_writer
from indexer.workers import scoreboard
from indexer.workers.channel import Channel
from indexer.workers.loop import Loop

if TYPE_CHECKING:
    from indexer.pipeline.pipeline import LocalExecutor

_DIGESTS_PER_QUESTION = 200  # Loading this many costs less than a question, and the second read that follows.


class Asking(NamedTuple):
    """A pipeline whose decoders ask about every content. A few photos are not worth reading all digests."""

    filter_bytes: int
    files_left: int  # Until they are.


class Kept(NamedTuple):
    """From one round for the next."""

    recorder: Recorder | None = None
    executor: Executor | None = None
    scoreboard_inode: int | None = None
    asking: Asking | None = None

    def is_warm(self, index: Path) -> bool:
        """Whether it has an executor, and no other writer has been here since."""
        return self.executor is not None and _scoreboard_inode(index) == self.scoreboard_inode


def _scoreboard_inode(index: Path) -> int | None:
    """Every other writer removes the scoreboard, so this tells whether one has been here."""
    with contextlib.suppress(OSError):
        return (index / scoreboard.FILE_NAME).stat().st_ino
    return None


class RoundSupervisor(Supervisor):
    sweeps = 4  # A copy that has stalled must not hold up new photos: it gets a round of its own.

    def run_round(self, round: Round, kept: Kept) -> tuple[Outcome, Kept]:
        db, root_ids, recorder = self._db, self._startup.root_ids, self._recorder
        self._warm, self._asking = kept.executor, kept.asking if kept.executor else None
        with self._giving_jobs_back():
            if (changed := round.changed) is None:
                self._resume()
            else:  # Only a scan can tell why a pending file fails.
                left = [job[1] for job in jobs.pending(db, root_ids, 0, MOST_PATHS)]
                tops = [root.path for root in roots.listed(db)] if len(left) == MOST_PATHS else left
                recorder.narrow(changed := changed.union(tops), kept.recorder)
            self._work()
            self._follow_up(changed)
        executor, self._executor = self._executor or self._warm, None
        # On Windows, no other writer could remove the scoreboard while these workers have it open.
        if executor and (round.is_last or sys.platform == "win32"):
            executor.close()
            executor = None
        if round.changed is None or round.is_last:
            self._conclude()
        self._checkpointer.wait(self._idle_turn)
        self._checkpointer.stop()
        self._reporter.notify()
        outcome = Outcome(
            self._reporter.changes(),
            jobs.count(db, root_ids),
            _anchors(db, root_ids),
            frozenset(recorder.offline),
            holds_model=executor is not None,
        )
        scanning = kept.recorder if round.changed is None else recorder
        if asking := self._asking:
            asking = asking._replace(files_left=asking.files_left - self._reporter.counts()["total"])
        return outcome, Kept(scanning, executor, _scoreboard_inode(self._request.index), asking)

    def _open_executor(self) -> Executor:
        return self._warm or super()._open_executor()

    def _close_executor(self) -> None:
        self._executor, self._warm = self._executor or self._warm, None
        self._asking = None
        super()._close_executor()

    def _fill_filter(self, bits: bytearray) -> bool:
        files_left = files.highest_id(self._db) // _DIGESTS_PER_QUESTION
        if self._reporter.counts()["total"] >= files_left:
            return super()._fill_filter(bits)
        bits[:] = b"\xff" * len(bits)
        self._asking = Asking(len(bits), files_left)
        return False

    def _step_executor(self) -> None:
        if self._executor and self._asking and self._reporter.counts()["total"] > self._asking.files_left:
            super()._fill_filter(bits := bytearray(self._asking.filter_bytes))
            cast("LocalExecutor", self._executor).replace_filter(bits)
            self._asking = None
        super()._step_executor()


def _anchors(db: sqlite3.Connection, root_ids: list[int]) -> dict[bytes, roots.StoredRoot]:
    every = {root.path: root._replace(offline=False) for root in roots.listed(db)}
    found = {path: root for path, root in every.items() if root.id in root_ids}
    for top in list(found):
        for mount in roots.mounts_below(db, top):
            found[mount] = next(every[outer] for outer in upwards(mount) if outer in every)
    return found


def _as_now(request: Request, writer: Writer) -> Request:
    """What the first round was told is remembered by the index, where others may since have changed it."""
    folders = [folder for folder in request.folders if roots.is_root(writer.db, folder)]
    if request.folders and not folders:
        raise UsageError(
            Message(
                "The watched folders are no longer in the index: they were forgotten or relocated. To watch "
                "all that it has: ",
                Command("build", "--watch"),
            )
        )
    options = dataclasses.replace(request.options, model=None, prune=False)
    listed = request.listed and inputs.NOTHING_NEW
    return Request(request.index, folders, options, listed=listed, owner=request.owner)


def _run_round(
    request: Request, round: Round, kept: Kept, machine: ThisMachine, loop: Loop, reporter: Reporter
) -> tuple[Outcome, Kept]:
    index, listen = request.index, reporter.listen
    with open_writer(index, create=round.is_first, owner=request.owner, meanwhile=listen) as writer:
        if not kept.is_warm(index):
            recovery.recover(writer)
            if kept.executor:  # The other writer may have changed the model.
                kept.executor.close()
            kept = Kept(kept.recorder)
        if jobs.suspects(writer.db):
            round = round._replace(changed=None)
        now = request if round.is_first else _as_now(request, writer)
        try:
            recording = journal.recording(writer.db, now.folders, reporter, only_changes=not round.is_first)
            with spool.offered(index), recording:
                return RoundSupervisor(now, machine, writer, loop, reporter).run_round(round, kept)
        except BaseException:
            loop.close()  # Its workers end before the lock is let go.
            raise


def _supervise(request: Request, channel: Channel, stop_signals: list[int]) -> None:
    loop, kept, machine = Loop(), Kept(), None
    while True:
        try:
            round: Round = channel.receive()
        except EOFError:
            if kept.executor and kept.is_warm(request.index):
                kept.executor.close()
            raise
        reporter = Reporter(channel, loop, stop_signals)
        try:
            machine = machine or ThisMachine(request)
            outcome, kept = _run_round(request, round, kept, machine, loop, reporter)
        except IndexerError as error:
            channel.socket.setblocking(True)
            channel.send(error)
            return
        loop.forget(channel)
        channel.socket.setblocking(True)
        channel.send(outcome)
        gc.collect(1)


if __name__ == "__main__":
    serve_request(_supervise)
