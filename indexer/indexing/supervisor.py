"""One build from start to end: the loop that joins scanner, claims, executor, committer and checkpointer."""

import contextlib
import gc
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from itertools import filterfalse
from typing import NoReturn, Protocol

from indexer import job_kinds
from indexer.disk.paths import is_url, shown
from indexer.indexing import journal, recovery
from indexer.indexing.checkpointer import Checkpointer
from indexer.indexing.claims import Claims
from indexer.indexing.committer import Committer
from indexer.indexing.follow_ups import FollowUps, index_names, prepare_matches
from indexer.indexing.reporter import Reporter
from indexer.indexing.request import Request
from indexer.indexing.scanner.recorder import Recorder
from indexer.indexing.startup import Startup
from indexer.models import Model
from indexer.pipeline import budget, known
from indexer.pipeline.executor import Executor, Setup
from indexer.report.errors import IndexerError, PathError, StoppedError
from indexer.report.messages import Command, Message
from indexer.report.results import BuildReport
from indexer.report.units import count_of, format_size
from indexer.sources import spool
from indexer.store import drives, facts, files, jobs, models, notes, roots, status, vectors
from indexer.store.writer import Writer, open_writer
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.loop import TURN_SECONDS, Loop
from indexer.workers.worker import serve

_COMMIT_SECONDS = 0.5
_CHECKPOINT_SECONDS = 1.5  # A fast build then writes large segments at once, and merges little.
_PROGRESS_SECONDS = 0.2
_RESCANS = 3
_SETTLE_SECONDS = 0.5


class Backend(Protocol):
    """Where a build's jobs will be done."""

    description: str
    budget: int | None

    def check(self, meanwhile: Callable[[], None]) -> None:
        """Raises if it cannot be used, before the index is touched. Calls `meanwhile` while it waits."""

    def open(self, loop: Loop, model: Model, setup: Setup) -> Executor: ...


class ThisMachine:
    def __init__(self, request: Request) -> None:
        self._index, self._given = request.index, budget.resources(request.options)
        self.budget: int | None = self._given.budget
        devices = ", ".join(self._given.devices)
        self.description = f"on {devices}, within a memory budget of {format_size(self._given.budget)}"

    def check(self, meanwhile: Callable[[], None]) -> None:
        pass  # Finding its resources has checked the device.

    def open(self, loop: Loop, model: Model, setup: Setup) -> Executor:
        from indexer.pipeline.pipeline import LocalExecutor

        return LocalExecutor(loop, model, setup, self._given, self._index)


class Supervisor:
    sweeps = 60  # With `_SETTLE_SECONDS` between them: how long files still being written are waited for.

    def __init__(
        self, request: Request, backend: Backend, writer: Writer, loop: Loop, reporter: Reporter
    ) -> None:
        self._request, self._backend, self._db, self._loop = request, backend, writer.db, loop
        self._reporter = reporter
        self._startup = startup = Startup(request, writer.db, reporter, backend.budget)
        reporter.notify(f"Building with {startup.stored.name} {backend.description}.", is_routine=True)
        self._claims = Claims(self._db, startup.root_ids, self._commit)
        self._committer = Committer(
            self._db, startup.stored.id, startup.options, self._claims, reporter, self._commit
        )
        self._recorder = Recorder(writer, loop, reporter, self._claims.look_again, request)
        self._checkpointer = Checkpointer(
            writer, loop, lambda problem: reporter.notify(f"{problem} Rebuilding it.")
        )
        self._executor: Executor | None = None
        self._model: Model | None = None  # Once there has been work.
        self._had_events = False
        self._committed = self._reported = self._checkpointed = 0.0

    def run(self) -> BuildReport:
        with self._giving_jobs_back():
            self._resume()
            if not self._work():
                self._reporter.notify("Some files are still being written. The next build will index them.")
            self._follow_up()
        self._close_executor()
        self._conclude()
        return self._report()

    @contextlib.contextmanager
    def _giving_jobs_back(self) -> Iterator[None]:
        """Commits the work, or after an error the jobs that are left, before the scoreboard goes."""
        oom_kills = platform.oom_kills()
        try:
            yield
            self._commit()
        except BaseException as error:
            with contextlib.suppress(sqlite3.Error):  # On a full disk, the next run does this instead.
                # systemd answers an OOM kill with SIGTERM, which can come before the decoder is seen to die.
                if isinstance(error, StoppedError) and platform.oom_kills() > oom_kills:
                    recovery.suspect_open_files(self._db, self._request.index, self._claims.in_hand)
                if isinstance(error, IndexerError):
                    jobs.put_back(self._db, self._claims.in_hand)
                    self._db.commit()
            self._close_executor()
            raise

    def _resume(self) -> None:
        self._claims.take_suspects(self._startup.resume())
        self._checkpointer.verify()

    def _work(self) -> bool:
        """False if jobs are left. Later sweeps are for files that were changing, or had vanished."""
        committer, scans = self._committer, 0
        committer.needs_scan = True
        for _ in range(self.sweeps):
            if committer.needs_scan and scans <= _RESCANS:
                committer.scan_begins()
                self._recorder.start(self._startup.scanned_ids)
                may_work = self._executor is not None or not drives.could_be_mistaken(self._db)
                while self._reporter.is_scanning:
                    self._turn(may_work=may_work)
                committer.errors_are_final, scans = scans > 0, scans + 1
            self._reporter.pending(jobs.count(self._db, self._startup.root_ids))
            self._claims.take_suspects(jobs.suspects(self._db))  # Those whose folder has come back.
            self._claims.rewind()
            self._claims.check_for_work()
            while not self._claims.is_done:
                self._turn()
            if committer.needs_scan and scans <= _RESCANS:
                continue
            if not (left := jobs.count(self._db, self._startup.root_ids)):
                return True
            if committer.store_failed:
                self._reporter.notify(f"The next build will try the store's {count_of(left, 'file')} again.")
                return True
            until = self._loop.now + _SETTLE_SECONDS
            while self._loop.now < until:
                self._turn()
        return False

    def _follow_up(self, changed: frozenset[bytes] | None = None) -> None:
        """`changed` is all that was scanned, if that was not everything."""

        def make_room() -> None:
            self._commit()  # Before the scoreboard goes.
            self._close_executor()

        self._recorder.settle_drives(self._startup.root_ids)
        FollowUps(self._db, self._startup, self._reporter, self._sweep, make_room).run(changed)

    def _sweep(self, kind: job_kinds.Kind) -> None:
        """Once: a file that is changing, or has gone, is the next build's."""
        self._claims.rewind(kind)
        self._claims.take_suspects(jobs.suspects(self._db))
        while not self._claims.is_done:
            self._turn()

    def _close_executor(self) -> None:
        if self._executor:
            self._executor.close()
            self._executor = None

    def _turn(self, *, may_work: bool = True) -> None:
        self._had_events = False
        if may_work:
            self._step_executor()
        if self._db.in_transaction:  # The checkpointer commits too.
            self._reporter.save_counts()
        now = self._loop.now
        if now - self._committed >= _COMMIT_SECONDS:
            self._commit()
        if now - self._reported >= _PROGRESS_SECONDS:
            self._reported = now
            self._reporter.notify()
        self._reporter.listen(0 if self._had_events else TURN_SECONDS)

    def _step_executor(self) -> None:
        if self._executor is None:
            self._claims.check_for_work()
            if self._claims.is_done:
                return
            self._executor = self._open_executor()  # Only now: a build with nothing to do loads no model.
        self._claims.supply(self._executor)
        events = self._executor.step()
        self._committer.handle(events, self._executor)
        self._had_events = bool(events)

    def _open_executor(self) -> Executor:
        db, options = self._db, self._startup.options
        model = self._model = self._model or self._startup.model()
        if (reader := self._claims.kind.reader) and reader.loads_a_model:
            return self._backend.open(self._loop, model, Setup(options, 0, False, known.empty(0), reader))
        bits, halvings = known.empty(files.highest_id(db)), notes.get(db, recovery.HALVINGS) or 0
        return self._backend.open(self._loop, model, Setup(options, halvings, self._fill_filter(bits), bits))

    def _fill_filter(self, bits: bytearray) -> bool:
        """With the known contents. True if new content is sure to come."""
        full_quality, expect_new = self._startup.options.full_quality, True
        for digests in vectors.known_digests(self._db, vectors.Wanted(self._startup.stored.id, full_quality)):
            known.KnownContents(bits).add_all(digests)
            expect_new = full_quality and not self._claims.kind.reader
            self._reporter.require_no_stop()
        return expect_new

    def _commit(self) -> None:
        start = time.perf_counter()
        if self._db.in_transaction:
            self._reporter.save_counts()
        self._db.commit()
        self._reporter.spent("commit", time.perf_counter() - start)
        self._committed = now = self._loop.now
        if self._executor and now - self._checkpointed >= _CHECKPOINT_SECONDS:
            self._checkpointed = now
            self._checkpointer.checkpoint()

    def _idle_turn(self) -> None:
        self._reporter.listen(TURN_SECONDS)

    def _conclude(self) -> None:
        db, prune = self._db, self._request.options.prune
        notes.leave(db, recovery.HALVINGS, 0)
        self._commit()
        self._checkpointer.wait(self._idle_turn)
        if prune:
            for folder in filterfalse(is_url, self._request.folders):  # An expired key is no reason to.
                self._reporter.count("removed", roots.drop(db, folder, only_offline=True))
        vectors.purge_orphans(db, at_once=prune)
        facts.purge(db, at_once=prune)
        index_names(db, self._reporter.listen)
        self._flip_model()
        self._commit()
        self._checkpointer.finish(self._idle_turn, purge=prune)
        vectors.give_back_space(db)
        if self._model:
            spare = self._backend.budget and self._backend.budget - budget.OVERHEAD
            prepare_matches(self._model, spare, self._reporter)

    def _flip_model(self) -> None:
        active, target = models.get(self._db, "active"), models.get(self._db, "target")
        if not (active and target):
            return
        if count := models.left_behind(self._db, active, target):
            self._reporter.notify(
                f"Searches still use {active.name}: {count_of(count, 'file')} could not be reached to "
                f"encode with {target.name}. Bring their folder back and build again, or forget it."
            )
        else:
            models.promote_target(self._db)
            self._reporter.notify(f"Searches now use {target.name}.")

    def _report(self) -> BuildReport:
        named = set() if "offline" in self._request.options.fail_on else set(self._request.folders)
        for root in roots.listed(self._db):
            if root.offline and root.path in named and is_url(root.path):
                raise PathError(
                    Message(
                        f"{shown(root.path)} is offline, so its photos were kept. Build again once it "
                        "answers, or drop them with: ",
                        Command("forget", shown(root.path)),
                    )
                )
            if root.offline and root.path in named:
                raise PathError(
                    Message(
                        f"{shown(root.path)} is offline: it is gone or empty, so its photos were kept. "
                        "Mount it and build again, or drop them with: ",
                        Command("build", shown(root.path), "--prune"),
                    )
                )
        follow_ups = job_kinds.unfinished(self._db, job_kinds.FOLLOW_UPS)
        return self._reporter.report(status.read(self._db, self._request.index, follow_ups, building=False))


def serve_request(supervise: Callable[[Request, Channel, list[int]], None]) -> NoReturn:
    """The start of a supervisor's process. `supervise` is also given the stop signals, as they come."""
    stop_signals: list[int] = []  # Handlers only take note; the loop acts.
    gc.set_threshold(100_000)  # Thousands of short-lived messages a second would keep the collector busy.
    serve(
        lambda channel: supervise(channel.receive(), channel, stop_signals),
        on_stop_signal=stop_signals.append,
    )


def main(choose_backend: Callable[[Request], Backend]) -> NoReturn:
    def supervise(request: Request, channel: Channel, stop_signals: list[int]) -> None:
        loop = Loop()
        reporter = Reporter(channel, loop, stop_signals)
        outcome: BuildReport | IndexerError
        try:
            backend = choose_backend(request)
            backend.check(reporter.listen)
            locked = open_writer(request.index, create=True, owner=request.owner, meanwhile=reporter.listen)
            with locked as writer, contextlib.closing(loop):  # Its workers end before the lock is let go.
                recovery.recover(writer)
                # A cluster's nodes cannot read this machine's disk.
                copies = contextlib.nullcontext() if request.options.cluster else spool.offered(request.index)
                with copies, journal.recording(writer.db, request.folders, reporter):
                    outcome = Supervisor(request, backend, writer, loop, reporter).run()
        except IndexerError as error:
            outcome = error
        channel.socket.setblocking(True)
        channel.send(outcome)

    serve_request(supervise)


if __name__ == "__main__":
    # sqlite-utils would load pandas wherever it is installed, which is a fifth of a small first build.
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
    main(ThisMachine)
