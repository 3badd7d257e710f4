"""The job that gives a file its vectors. The scanner queues it, and the whole pipeline exists to do it."""

import sqlite3
from typing import TYPE_CHECKING

from indexer.disk.paths import Stamp
from indexer.job_kinds.kind import Kind
from indexer.store import jobs, unfinished

if TYPE_CHECKING:
    from indexer.pipeline.executor import Verdict


class Encode(Kind):
    name = jobs.ENCODE

    def give_up(
        self, db: sqlite3.Connection, file_id: int, path: bytes, verdict: "Verdict", stamp: Stamp | None
    ) -> None:
        from indexer.decode import VERSION  # A search imports the kinds too, and needs none of this.
        from indexer.store import quarantine, vectors

        if stamp:
            vectors.attach(db, [(file_id, None, *stamp)])
        quarantine.record(db, file_id, verdict, VERSION)

    def unfinished(self, db: sqlite3.Connection) -> list[str]:
        return unfinished.of_files(db, counted=True)
