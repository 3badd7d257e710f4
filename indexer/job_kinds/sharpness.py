"""The sharpness of photos that were indexed without it. A photo that is encoded gets it on the way."""

import sqlite3
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from indexer.facts.record import Reading
from indexer.job_kinds.kind import Build, FollowUp
from indexer.report.messages import Command, Message
from indexer.report.units import count_of
from indexer.store import facts, jobs

if TYPE_CHECKING:
    from indexer.decode import Picture
    from indexer.pipeline.executor import Learned, Verdict

_LACKS_IT = "sharpness IS NULL AND duration_ms IS NULL"


class MeasureSharpness(FollowUp):
    name, version, what = "sharpness", 1, "sharpness of"
    assurance = "Nothing is encoded."

    def queue(self, db: sqlite3.Connection, build: Build, root_ids: Collection[int]) -> None:
        """Only on request, since it decodes the whole library."""
        if build.options.measure_sharpness:
            jobs.queue_contents(db, self.name, root_ids, build.changed, _LACKS_IT)

    def cost(self, picture: "Picture") -> int:
        return picture.cost

    def read(self, picture: "Picture", reading: Reading | None, renew: Callable[[], None]) -> object:
        return picture.sharpness(picture.pixels())

    def store(self, db: sqlite3.Connection, files: "list[Learned]") -> list[str]:
        rows = [(file.result, facts.content_if_unchanged(db, file.job_id, file.stamp)) for file in files]
        db.executemany("UPDATE contents SET sharpness = ? WHERE id = ?", rows)
        return []

    def store_failure(self, db: sqlite3.Connection, file_id: int, verdict: "Verdict") -> bool:
        return bool(verdict.memory or verdict.timeout)

    def unfinished(self, db: sqlite3.Connection) -> list[str]:
        return self.missing(db) if jobs.left(db, self.name, most=1) else []

    def missing(self, db: sqlite3.Connection) -> list[str]:
        """For an answer that needs the sharpness of every photo."""
        query = f"""SELECT count(*) FROM contents INDEXED BY contents_unmeasured
                    WHERE {_LACKS_IT} AND orphaned_at IS NULL"""
        (count,) = db.execute(query).fetchone()
        cause = f"The sharpness of {count_of(count, 'photo')} is not known. To measure it, without encoding: "
        return [Message(cause, Command("build", "--measure-sharpness"))] if count else []
