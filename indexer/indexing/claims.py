"""Takes jobs from the table in claims, each committed before any worker sees it."""

import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable

from indexer.job_kinds import ENCODE, Kind
from indexer.pipeline.executor import Executor, Job
from indexer.store import files, jobs, members, sidecars, turns

_CLAIM_SECONDS = 0.4  # Of work. Without a scoreboard, all that is claimed becomes suspect if the run dies.
_LEAST_CLAIM, _LARGEST_CLAIM = 16, 8192


class Claims:
    """Sweeps the pending jobs of one kind in order. One that is put back waits for the next sweep."""

    def __init__(self, db: sqlite3.Connection, root_ids: list[int], commit: Callable[[], None]) -> None:
        self._db, self._root_ids, self._commit = db, set(root_ids), commit
        self.in_hand: dict[int, Job] = {}
        self._ready: deque[Job] = deque()
        self._good_files: dict[int, bytes | None] = {}
        self.rewind()
        self._claim_size, self._claimed_at, self._ended = _LEAST_CLAIM, time.monotonic(), 0

    @property
    def is_done(self) -> bool:
        return self._exhausted and not self.in_hand

    def look_again(self) -> None:
        self._exhausted = False

    def rewind(self, kind: Kind = ENCODE) -> None:
        self.kind, self._cursor, self._exhausted = kind, 0, False

    def check_for_work(self) -> None:
        """Brings `is_done` up to date without claiming a job."""
        self._exhausted = self._exhausted or not self._pending(1)

    def take_suspects(self, suspects: Iterable[jobs.Suspect]) -> None:
        mine = (job for job in suspects if job.root in self._root_ids and job.kind == self.kind.name)
        new = [job[:3] for job in mine if job.id not in self.in_hand]
        self._ready.extendleft(reversed(self._hold(new, suspect=True)))

    def take_back(self, job_ids: Iterable[int]) -> None:
        """These must be tried again, and alone."""
        for job_id in job_ids:
            self.in_hand[job_id] = job = self.in_hand[job_id]._replace(suspect=True)
            self._ready.appendleft(job)

    def end(self, job_ids: Iterable[int]) -> list[Job]:
        ended = list(map(self.in_hand.pop, job_ids))
        self._ended += len(ended)
        return ended

    def supply(self, executor: Executor) -> None:
        if (room := executor.room()) > len(self._ready) and not self._exhausted:
            self._claim(room - len(self._ready))
        offered = (self._ready.popleft() for _ in range(min(room, len(self._ready))))
        # A late result may have ended one.
        executor.submit([job for job in offered if job.id in self.in_hand])

    def _pending(self, limit: int) -> list[jobs.Pending]:
        return jobs.pending(self._db, self._root_ids, self._cursor, limit, self.kind.name)

    def _claim(self, wanted: int) -> None:
        now = time.monotonic()
        fitting = int(self._ended / max(now - self._claimed_at, 0.001) * _CLAIM_SECONDS)
        self._claim_size = min(max(_LEAST_CLAIM, wanted, min(fitting, 2 * self._claim_size)), _LARGEST_CLAIM)
        self._claimed_at, self._ended = now, 0
        found = self._pending(self._claim_size)
        self._exhausted = len(found) < self._claim_size
        if found:
            jobs.claim(self._db, self.kind.name, found)
            self._commit()
            self._cursor = found[-1][0]
            self._ready += self._hold(found, suspect=False)

    def _hold(self, found: list[jobs.Pending], *, suspect: bool) -> list[Job]:
        for root in {job[2] for job in found}.difference(self._good_files):
            self._good_files[root] = files.good_file(self._db, root)
        beside = sidecars.between(self._db, min(found)[0], max(found)[0]) if found else {}
        turned = turns.between(self._db, min(found)[0], max(found)[0]) if beside else {}
        at, reader = members.locations(self._db, {job[0]: job[1] for job in found}), self.kind.reader
        held = [
            Job(
                job_id,
                path,
                root,
                self._good_files[root],
                suspect,
                at.get(job_id),
                reader,
                beside.get(job_id),
                turned.get(job_id),
            )
            for job_id, path, root in found
        ]
        self.in_hand.update((job.id, job) for job in held)
        return held
