"""How the index stands, counted by the drives as they are now."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from indexer.browse.revision import Memo, Revision, Revisions
from indexer.disk.paths import as_path
from indexer.report.results import Glance, Status
from indexer.store import browsing, database, lock


class Glances:
    def __init__(self, folder: Path, revisions: Revisions) -> None:
        self._folder, self._revisions = folder, revisions
        self._kept = Memo[Status](1)

    def take(self, status: Callable[[], Status]) -> Glance:
        revision = self._revisions.current(waits=True)
        read = partial(self._read, status, revision)  # A build's open files change with no commit.
        now = read() if revision.building else self._kept.get(revision, read)
        return Glance(
            revision=revision.name,
            status=replace(now, watching=lock.is_watched(self._folder)),
            was_killed=lock.writer_died(self._folder),
            away=tuple(map(as_path, revision.presence.away)),
            back=tuple(map(as_path, revision.presence.back)),
        )

    def _read(self, read_status: Callable[[], Status], revision: Revision) -> Status:
        status, away, back = read_status(), revision.presence.away, revision.presence.back
        returned = Counter[str]()  # From offline, by state. Those that have gone since count below zero.
        with database.snapshot(self._folder) as db:
            for folder in back:
                returned.update(browsing.states_below(db, folder, were_offline=True))
            for folder in away:
                returned.subtract(browsing.states_below(db, folder, were_offline=False))
                if folder.startswith(back):
                    returned.subtract(browsing.states_below(db, folder, were_offline=True))
        counts: dict[str, Any] = {state: getattr(status, state) + count for state, count in returned.items()}
        return replace(status, **counts, offline=status.offline - returned.total())
