"""What follows from a verdict on a file."""

import os
import sqlite3

from indexer.build.caller import Caller
from indexer.decode import RECIPE
from indexer.pipeline.events import Verdict
from indexer.store import jobs, models, quarantine


def keep_vector(db: sqlite3.Connection, caller: Caller, job_id: int, path: bytes, verdict: Verdict) -> bool:
    """True if the job was only for a better vector. Trying for one must not lose the photo."""
    model = models.being_built(db)
    if not (model and jobs.finish_if_encoded(db, job_id, model.id)):
        return False
    caller.tally.kept += 1
    caller.notify(f"Kept the earlier vector of {os.fsdecode(path)} ({verdict.reason}): {verdict.detail}")
    return True


def put_in_quarantine(
    db: sqlite3.Connection, caller: Caller, job_id: int, path: bytes, verdict: Verdict, *, is_new: bool = True
) -> None:
    quarantine.record(db, job_id, verdict, RECIPE)
    if is_new:
        caller.tally.newly_quarantined += 1
    else:
        caller.tally.quarantined_before += 1
    caller.notify(f"Quarantined {os.fsdecode(path)} ({verdict.reason}): {verdict.detail}")
