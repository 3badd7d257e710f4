"""What an imported vector does not bring with it: its file's digest, size, sketch and facts."""

import sqlite3
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, cast

from indexer.facts.record import Reading
from indexer.job_kinds.facts import store_readings
from indexer.job_kinds.kind import Build, FollowUp
from indexer.store import facts, imports, jobs, unfinished

if TYPE_CHECKING:
    from indexer.decode import Picture
    from indexer.pipeline.executor import Learned, Verdict


class ReadImported(FollowUp):
    name, version, what = "imported", 1, "details of"
    reads_sidecars = True
    assurance = "Nothing is encoded."

    def queue(self, db: sqlite3.Connection, build: Build, root_ids: Collection[int]) -> None:
        if unfinished.of_imports(db):
            jobs.queue_contents(db, self.name, root_ids, build.changed, "imported IS NOT NULL")

    def cost(self, picture: "Picture") -> int:
        return picture.cost

    def read(self, picture: "Picture", reading: Reading | None, renew: Callable[[], None]) -> object:
        sketch, sharpness = imports.NO_SKETCH, None
        if picture.duration_ms is None:
            sketch, sharpness = picture.sketch(pixels := picture.pixels()), picture.sharpness(pixels)
        seen = imports.Seen(picture.digest(renew), *picture.size, picture.duration_ms, sketch, sharpness)
        return seen, reading

    def store(self, db: sqlite3.Connection, files: "list[Learned]") -> list[str]:
        readings = {}
        for file in files:
            seen, readings[file.job_id] = cast(tuple[imports.Seen, Reading | None], file.result)
            if content_id := facts.content_if_unchanged(db, file.job_id, file.stamp):
                imports.complete(db, file.job_id, content_id, seen)
        dated = ((file.job_id, file.stamp, (read := readings[file.job_id]) and read.facts) for file in files)
        facts.correct_dates(db, dated)
        return store_readings(db, readings, readings)

    def store_failure(self, db: sqlite3.Connection, file_id: int, verdict: "Verdict") -> bool:
        query = "UPDATE contents SET imported = NULL WHERE id = (SELECT content_id FROM files WHERE id = ?)"
        db.execute(query, (file_id,))
        return False

    def unfinished(self, db: sqlite3.Connection) -> list[str]:
        return unfinished.of_imports(db)
