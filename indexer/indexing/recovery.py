"""After a death of a decoder or a whole run, the open files are suspects, and one may be proven guilty."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from indexer.disk.paths import Stamp, shown, split
from indexer.indexing.reporter import Reporter
from indexer.job_kinds import KINDS, Kind
from indexer.pipeline import blame
from indexer.pipeline.executor import Verdict
from indexer.report.messages import Command, Message
from indexer.report.units import count_of
from indexer.store import jobs, notes
from indexer.store.writer import Writer
from indexer.workers import platform, scoreboard

HALVINGS = "batch_halvings"
BUDGET = "budget"
_OOM_KILLS, _OOM_KILL_SEEN = "oom_kills_before_attempt", "oom_kill_seen"
_MOST_NAMED = 200


def recover(writer: Writer) -> None:
    """Every writer does this first, because only the next one can tell how the last one ended."""
    db, in_hand = writer.db, set(jobs.in_hand(writer.db))
    suspects: Collection[int] = ()  # A full disk, say, may have kept a writer from putting its jobs back.
    if in_hand and writer.last_writer_died:
        suspects = suspect_open_files(db, writer.folder, in_hand)
        notes.leave(db, HALVINGS, min((notes.get(db, HALVINGS) or 0) + 1, 16))
    if in_hand:
        jobs.put_back(db, in_hand.difference(suspects))
        db.commit()
    (writer.folder / scoreboard.FILE_NAME).unlink(missing_ok=True)


def suspect_open_files(db: sqlite3.Connection, index: Path, in_hand: Collection[int]) -> Collection[int]:
    suspects = jobs.open_now(index, in_hand)
    # The machine's count, because a restarted container has a new cgroup.
    before = notes.get(db, _OOM_KILLS)
    oom_kill_seen = before is not None and platform.oom_kills(whole_machine=True) > before
    record_death(db, suspects, whole_run=True, oom_kill_seen=oom_kill_seen)
    return suspects


def record_death(
    db: sqlite3.Connection, steps: Mapping[int, int | None], *, whole_run: bool, oom_kill_seen: bool
) -> None:
    """`steps` has the jobs that were open, and how far each had come."""
    for job_id, path, before, interruptions in jobs.on_trial(db):
        if job_id in steps:
            notes.leave(db, _OOM_KILL_SEEN, oom_kill_seen)
            if not oom_kill_seen and blame.was_interrupted(path, steps[job_id], before, interruptions):
                jobs.excuse(db, job_id)
    jobs.mark_suspects(db, steps, whole_run=whole_run)


def begin_attempt(db: sqlite3.Connection, kind: str, job_id: int) -> None:
    jobs.begin_attempt(db, kind, job_id)
    notes.leave(db, _OOM_KILLS, platform.oom_kills(whole_machine=True))


def try_suspects(db: sqlite3.Connection, reporter: Reporter, root_ids: list[int]) -> list[jobs.Suspect]:
    """Gives up the proven culprits. Returns, and names, the suspects that must be decoded alone."""
    suspects = []
    for claim in jobs.suspects(db):
        if blame.is_proven(claim.deaths, claim.strikes):
            oom_kill_seen = bool(notes.get(db, _OOM_KILL_SEEN))
            verdict = blame.took_runs_down(oom_kill_seen=oom_kill_seen, budget=notes.get(db, BUDGET))
            # Even if it has a vector: without verdicts, two such files would take turns for ever.
            give_up(db, reporter, KINDS[claim.kind], claim.id, claim.path, verdict)
        elif claim.root in root_ids:
            suspects.append(claim)
    if suspects:
        _name(reporter, suspects)
    return suspects


def give_up(
    db: sqlite3.Connection,
    reporter: Reporter,
    kind: Kind,
    job_id: int,
    path: bytes,
    verdict: Verdict,
    stamp: Stamp | None = None,
) -> None:
    if notice := kind.give_up(db, job_id, path, verdict, stamp):
        reporter.notify(notice)
    else:
        reporter.quarantined(job_id, path, verdict)


def _name(reporter: Reporter, suspects: list[jobs.Suspect]) -> None:
    count = count_of(len(suspects), "file")
    reporter.notify(f"An earlier build or its decoder died with {count} open. Each suspect is tried alone:")
    names = defaultdict(list)
    for claim in suspects[:_MOST_NAMED]:
        if claim.deaths:
            reporter.notify(f"  {os.fsdecode(claim.path)}, which was being decoded alone when it died")
        else:
            folder, name = split(claim.path)
            names[folder].append(os.fsdecode(name))
    for folder, listed in names.items():
        reporter.notify(f"  in {shown(folder)}: {', '.join(listed)}")
    if len(suspects) > _MOST_NAMED:
        reporter.notify(
            Message(
                f"  and {len(suspects) - _MOST_NAMED:,} more. To list them: ", Command("status", "--json")
            )
        )
