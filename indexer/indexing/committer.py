"""Turns an executor's events into rows. A result and the end of its job are always in one transaction."""

import itertools
import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable
from typing import cast

from indexer import decode
from indexer.disk.paths import Stamp, shown
from indexer.indexing import recovery
from indexer.indexing.claims import Claims
from indexer.indexing.reporter import Reporter
from indexer.job_kinds.facts import store_readings
from indexer.job_kinds.kind import FollowUp
from indexer.pipeline import blame
from indexer.pipeline import executor as events
from indexer.pipeline.executor import Executor, Verdict
from indexer.report.options import BuildOptions
from indexer.report.units import format_size
from indexer.store import facts, jobs, models, roots, vectors

_FRESH_NS = 10 * 10**9
_MOST_PROBLEMS = 20


class Committer:
    """An event about a job that is not in hand is late or repeated, and changes nothing."""

    def __init__(
        self,
        db: sqlite3.Connection,
        model_id: int,
        options: BuildOptions,
        claims: Claims,
        reporter: Reporter,
        commit: Callable[[], None],
    ) -> None:
        self._db, self._verbose = db, options.verbose
        self._wanted = vectors.Wanted(model_id, options.full_quality)
        self._claims, self._in_hand, self._reporter, self._commit = claims, claims.in_hand, reporter, commit
        self.needs_scan = False  # Files have vanished, or are still arriving.
        self.errors_are_final = False  # A scan has found the storage there, so an I/O error is the file's.
        self.store_failed = False
        self._store_causes: set[str] = set()
        self._began_ns = time.time_ns()
        self._precision = ""

    def scan_begins(self) -> None:
        """What the last scan showed of the storage no longer counts."""
        self.needs_scan = self.errors_are_final = self.store_failed = False
        self._problems: set[str] = set()

    def handle(self, news: Iterable[events.Event], executor: Executor) -> None:
        """Hashes and vectors come by the thousand, so each run of them is handled together."""
        for kind, run in itertools.groupby(news, type):
            if kind is events.Hashed:
                self._hashed(cast(list[events.Hashed], list(run)), executor)
            elif kind is events.Encoded:
                self._encoded(cast(list[events.Encoded], list(run)))
            elif kind is events.Learned:
                self._learned(cast(list[events.Learned], list(run)))
            else:
                for event in run:
                    self._handle_one(event, executor)

    def _handle_one(self, event: events.Event, executor: Executor) -> None:
        match event:
            case events.Trying(ticket, job_id, begins):
                if job_id in self._in_hand:
                    note = recovery.begin_attempt if begins else jobs.end_attempt
                    note(self._db, self._claims.kind.name, job_id)
                    self._commit()
                executor.answer(ticket, True)
            case events.Died(ticket, job_id, steps, oom_kill_seen):
                if job_id in self._in_hand:
                    recovery.record_death(
                        self._db, {job_id: steps}, whole_run=False, oom_kill_seen=oom_kill_seen
                    )
                    self._commit()
                executor.answer(ticket, True)
            case events.Notice(text):
                self._reporter.notify(text)
            case events.Playing(job_id, at_ms, duration_ms) if job_id in self._in_hand:
                self._reporter.playing(self._in_hand[job_id].path, at_ms, duration_ms)
            case events.Spent(seconds):
                for stage in seconds:
                    self._reporter.spent(stage, seconds[stage])
            case events.Lost(job_ids):
                self._lost([job_id for job_id in job_ids if job_id in self._in_hand])
            case events.Failed(job_id) | events.Deferred(job_id) if job_id not in self._in_hand:
                pass
            case events.Failed(job_id, verdict, stamp):
                self._failed(job_id, verdict, stamp)
            case events.Deferred(job_id, "io-error", detail) if self.errors_are_final:
                self._failed(job_id, blame.unreadable(detail), None)
            case events.Deferred(job_id, why, detail):
                if why in ("store", "store-down"):
                    self._store_failed(self._in_hand[job_id], detail, is_down=why == "store-down")
                self.needs_scan |= why != "changing"
                jobs.put_back(self._db, [job_id])
                self._claims.end([job_id])

    def _store_failed(self, job: events.Job, cause: str, *, is_down: bool) -> None:
        """It is never the file's fault. An offline root's files are not claimed until a scan finds it."""
        self.store_failed = True
        if is_down:
            roots.set_store_offline(self._db, job.root, job.path)
        if (kind := cause.partition(":")[0]) not in self._store_causes:
            self._store_causes.add(kind)
            self._reporter.notify(f"The store failed to give {shown(job.path)} ({cause}). It stays pending.")

    def _hashed(self, questions: list[events.Hashed], executor: Executor) -> None:
        known = vectors.known(self._db, (question.digest for question in questions), self._wanted)
        reused: dict[int, events.Hashed] = {}
        for question in questions:
            # The first no ends a job at its executor, so it must end it here too.
            is_open = question.job_id in self._in_hand and question.job_id not in reused
            if is_open and question.digest in known:
                reused[question.job_id] = question
            executor.answer(question.ticket, is_open and question.digest not in known)
        files = [reused[job_id] for job_id in self._finish(reused)]
        self._attach(files, known)
        dated = ((file.job_id, file.stamp, file.reading.facts) for file in files if file.reading)
        facts.correct_dates(self._db, dated)
        self._reporter.count("reused", len(files))
        self._done(reused, lambda _: "reused")

    def _encoded(self, results: list[events.Encoded]) -> None:
        fresh = {
            file.job_id: (file, vector)
            for result in results
            for file, vector in zip(result.files, result.vectors, strict=True)
            if file.job_id in self._in_hand
        }
        finished = [fresh[job_id] for job_id in self._finish(fresh)]
        # Copies that two nodes encoded at once get one vector.
        content_ids, stored = vectors.store(self._db, finished, self._wanted, decode.VERSION)
        self._attach([file for file, _ in finished], content_ids)
        self._reporter.count("encoded", stored)
        self._reporter.count("reused", len(finished) - stored)
        if stored and results[-1].precision != self._precision:
            self._precision = results[-1].precision
            models.note_precision(self._db, self._wanted.model_id, self._precision)
        self._done(fresh, lambda job_id: _cost_words(*fresh[job_id][0].cost or (0, 0)))

    def _attach(
        self, files: Collection[events.Hashed | events.Decoded], content_ids: dict[bytes, int]
    ) -> None:
        self._note_age(file.stamp for file in files)
        vectors.attach(self._db, [(file.job_id, content_ids[file.digest], *file.stamp) for file in files])
        readings = {file.job_id: file.reading for file in files}
        with_sidecars = (job_id for job_id in readings if self._in_hand[job_id].sidecars)
        self._tell(store_readings(self._db, readings, with_sidecars))

    def _learned(self, results: list[events.Learned]) -> None:
        fresh = {result.job_id: result for result in results if result.job_id in self._in_hand}
        if finished := [fresh[job_id] for job_id in self._finish(fresh)]:
            self._tell(cast(FollowUp, self._claims.kind).store(self._db, finished))
        self._done(fresh)

    def _finish(self, job_ids: Iterable[int]) -> list[int]:
        return jobs.finish(self._db, self._claims.kind.name, job_ids)

    def _tell(self, problems: Iterable[str]) -> None:
        for problem in problems:
            if problem not in self._problems and len(self._problems) <= _MOST_PROBLEMS:
                self._problems.add(problem)
                is_last = len(self._problems) > _MOST_PROBLEMS
                self._reporter.notify(
                    "More sidecars were left out, and are not listed." if is_last else problem
                )

    def _note_age(self, stamps: Iterable[Stamp]) -> None:
        """A file written since just before the build began may be part of a copy that is still going on."""
        first, last = self._began_ns - _FRESH_NS, time.time_ns() + _FRESH_NS
        self.needs_scan = self.needs_scan or any(first < stamp.ctime_ns < last for stamp in stamps)

    def _failed(self, job_id: int, verdict: Verdict, stamp: Stamp | None) -> None:
        kind, path = self._claims.kind, self._in_hand[job_id].path
        if jobs.finish_if_encoded(self._db, kind.name, job_id, self._wanted.model_id):
            self._reporter.kept(path, verdict)  # A redo must not lose the photo.
        elif jobs.exists(self._db, kind.name, job_id):
            self._note_age([stamp] if stamp else [])
            recovery.give_up(self._db, self._reporter, kind, job_id, path, verdict, stamp)
        self._done([job_id])

    def _lost(self, job_ids: list[int]) -> None:
        jobs.mark_suspects(self._db, dict.fromkeys(job_ids), whole_run=True)
        lost, kind = set(job_ids), self._claims.kind.name
        suspects = [job for job in jobs.suspects(self._db) if job.id in lost and job.kind == kind]
        self._claims.end(lost.difference(suspect.id for suspect in suspects))  # Deleted or offline by now.
        for suspect in suspects:
            if blame.is_proven(suspect.deaths, suspect.strikes):
                self._failed(suspect.id, blame.took_nodes_down(), None)
        self._claims.take_back(job.id for job in reversed(suspects) if job.id in self._in_hand)

    def _done(self, job_ids: Iterable[int], how: Callable[[int], str] | None = None) -> None:
        ended = self._claims.end(job_ids)
        self._reporter.count("done", len(ended))
        if how and self._verbose:
            for job in ended:
                self._reporter.notify(f"{how(job.id):>20}  {os.fsdecode(job.path)}")


def _cost_words(seconds: float, peak_memory: int) -> str:
    return f"{seconds * 1000:.0f} ms, peak {format_size(peak_memory)}"
