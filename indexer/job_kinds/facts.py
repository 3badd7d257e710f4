"""Facts that were not read with the pixels: after a better reader has come, or a sidecar has changed."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from indexer.facts.record import VERSION, Facts, Reading
from indexer.job_kinds.kind import Build, FollowUp
from indexer.report.messages import Message
from indexer.store import facts, jobs, notes, places, samples, sidecars, unfinished
from indexer.store.unfinished import TO_FINISH

if TYPE_CHECKING:
    from indexer.decode import Picture
    from indexer.pipeline.executor import Learned, Verdict

_UNREAD_SIDECARS = """SELECT id FROM sidecars INDEXED BY sidecars_unread CROSS JOIN files ON id = file_id
                      WHERE stamp IS NOT read_stamp AND content_id IS NOT NULL"""
_NOTICE = Message("The facts of some photos are not read yet, so filters may miss them. ", TO_FINISH)
_NO_FACTS = Facts()


class ReadFacts(FollowUp):
    name, version, what = "facts", VERSION, "facts of"
    reads_sidecars = True
    assurance = "Nothing is encoded."

    def begin(self, db: sqlite3.Connection) -> None:
        if (notes.get(db, facts.FACTS_VERSION) or 0) < self.version:
            jobs.queue_selected(db, self.name, "SELECT id FROM files WHERE content_id IS NOT NULL")
            notes.leave(db, facts.FACTS_VERSION, self.version)

    def queue(self, db: sqlite3.Connection, build: Build, root_ids: Collection[int]) -> None:
        jobs.queue_selected(db, self.name, _UNREAD_SIDECARS)

    def read(self, picture: "Picture", reading: Reading | None, renew: Callable[[], None]) -> object:
        return reading

    def store(self, db: sqlite3.Connection, files: "list[Learned]") -> list[str]:
        facts.correct_dates(db, ((job, stamp, reading and reading.facts) for job, stamp, reading in files))
        readings = {file.job_id: file.result for file in files}
        return store_readings(db, readings, readings)

    def store_failure(self, db: sqlite3.Connection, file_id: int, verdict: "Verdict") -> bool:
        db.execute("UPDATE sidecars SET read_stamp = stamp WHERE file_id = ?", (file_id,))
        return False

    def unfinished(self, db: sqlite3.Connection) -> list[str]:
        """Also for work that has no job yet, and for places that are still to be looked up."""
        if (notes.get(db, facts.FACTS_VERSION) or 0) < self.version:
            return [_NOTICE] if db.execute("SELECT 1 FROM contents").fetchone() else []
        is_left = jobs.left(db, self.name, most=1) or db.execute(_UNREAD_SIDECARS).fetchone()
        return [_NOTICE] if is_left or places.unlocated(db, 1) else unfinished.of_imports(db)


def store_readings(
    db: sqlite3.Connection, readings: Mapping[int, Reading | None], with_sidecars: Iterable[int]
) -> list[str]:
    """Also for files that were encoded, since that reads their facts. Returns their sidecars' problems."""
    found = [(job, reading) for job, reading in readings.items() if reading]
    facts.replace(
        db, readings, [(job, reading.facts) for job, reading in found if reading.facts != _NO_FACTS]
    )
    beside = {job: readings[job] for job in with_sidecars}
    sidecars.note_read(db, [(job, read and read.sidecar_stamp) for job, read in beside.items()])
    samples.replace_loose(db, {job: read.fields if read else None for job, read in beside.items()})
    return [problem for _, reading in found for problem in reading.problems]
