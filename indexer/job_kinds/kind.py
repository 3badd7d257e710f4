"""What a kind of job says about itself."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple

from indexer.disk.paths import Stamp, shown
from indexer.pipeline.reader import Reader
from indexer.report.messages import Message
from indexer.report.options import BuildOptions
from indexer.report.units import count_of
from indexer.store import jobs
from indexer.store.unfinished import TO_FINISH

if TYPE_CHECKING:  # A search imports the kinds too, and needs neither of these.
    from indexer.pipeline.executor import Learned, Verdict


class Build(NamedTuple):
    """What a kind may know of the build whose jobs it queues."""

    changed: frozenset[bytes] | None  # All that was scanned, if that was not everything.
    options: BuildOptions
    given: Collection[str]  # The remembered options that the user named this time.
    has_encoded: bool
    notify: Callable[..., None]


class Kind(ABC):
    name: str  # In the job table.

    @property
    def reader(self) -> Reader | None:
        """What a decoder does in place of making pixels for an encoder."""
        return None

    @abstractmethod
    def give_up(
        self, db: sqlite3.Connection, file_id: int, path: bytes, verdict: "Verdict", stamp: Stamp | None
    ) -> str | None:
        """Ends a job that has failed. Returns a notice, or None if its file is now in quarantine."""

    @abstractmethod
    def unfinished(self, db: sqlite3.Connection) -> list[str]:
        """Notices for an answer that needs this kind's results."""


class FollowUp(Kind, Reader):
    """A job for a file that is indexed. It takes the same way and blame, but never ends in quarantine."""

    version: int  # Raising it has the files that are done, or have failed, read again.
    assurance = "Search works meanwhile."

    @property
    def reader(self) -> Reader:
        return self

    def begin(self, db: sqlite3.Connection) -> None:
        """At a build's start, before any file is encoded."""

    @abstractmethod
    def queue(self, db: sqlite3.Connection, build: Build, root_ids: Collection[int]) -> None:
        """Once the files are encoded. `root_ids` are those of the build's roots in which it is on."""

    def obstacle(self) -> str | None:
        """Why its jobs must wait, such as a package that is missing."""
        return None

    @abstractmethod
    def store(self, db: sqlite3.Connection, files: "list[Learned]") -> list[str]:
        """In the transaction that ends their jobs. Returns problems to tell the user."""

    @abstractmethod
    def store_failure(self, db: sqlite3.Connection, file_id: int, verdict: "Verdict") -> bool:
        """So that `queue` leaves the file alone. True if larger limits would have it tried again."""

    def give_up(
        self, db: sqlite3.Connection, file_id: int, path: bytes, verdict: "Verdict", stamp: Stamp | None
    ) -> str:
        notice = f"Could not read the {self.what} {shown(path)} ({verdict.reason}). It stays in search."
        if verdict.reason == "unreadable":  # Every build tries it again.
            jobs.put_back(db, [file_id])
            return notice
        jobs.finish(db, self.name, [file_id])
        return f"{notice} {verdict.detail}" if self.store_failure(db, file_id, verdict) else notice

    def unfinished(self, db: sqlite3.Connection) -> list[str]:
        count = jobs.left(db, self.name)
        cause = f"The {self.what} {count_of(count, 'picture')} are not read yet. "
        return [Message(cause, TO_FINISH)] if count else []
