"""What a build does once its files have their vectors. None of it can take a photo out of search."""

import contextlib
import sqlite3
from collections.abc import Callable

from indexer.indexing.reporter import Reporter
from indexer.indexing.startup import Startup
from indexer.job_kinds import ENCODE, FOLLOW_UPS, Kind
from indexer.job_kinds.kind import Build, FollowUp
from indexer.models import Model
from indexer.report.units import count_of
from indexer.store import facts, jobs, places, roots, turns, unfinished
from indexer.workers.supervised import ChildFailedError, Service
from indexer.workers.worker import ONE_THREAD

_CELLS_AT_ONCE = 2000
_SILENCE_SECONDS = 120  # Without any CPU time.


def index_names(db: sqlite3.Connection, meanwhile: Callable[[], None]) -> None:
    while facts.index_names(db):
        db.commit()
        meanwhile()


def prepare_matches(model: Model, budget: int | None, reporter: Reporter) -> None:
    """Once for a model, so that its first search need not. If this fails, that search does it."""
    from indexer.search import matches

    if not matches.is_prepared(model):
        reporter.notify(matches.NOTICE, is_routine=True)
        with contextlib.suppress(ChildFailedError):
            child = Service(matches.MODULE, works_silently=True)
            child.ask(model, seconds=_SILENCE_SECONDS, memory=budget, meanwhile=reporter.listen)


class FollowUps:
    """`sweep` does all jobs of a kind. `make_room` ends the workers, which frees the budget."""

    def __init__(
        self,
        db: sqlite3.Connection,
        startup: Startup,
        reporter: Reporter,
        sweep: Callable[[Kind], None],
        make_room: Callable[[], None],
    ) -> None:
        self._db, self._startup, self._root_ids = db, startup, startup.root_ids
        self._reporter, self._sweep, self._make_room = reporter, sweep, make_room

    def run(self, changed: frozenset[bytes] | None) -> None:
        db, reporter, startup = self._db, self._reporter, self._startup
        build = Build(
            changed, startup.options, startup.given, "encoded" in reporter.changes(), reporter.notify
        )
        root_ids = set(self._root_ids)
        mine = [root for root in roots.listed(db) if root.id in root_ids]

        def queue() -> None:
            for kind in FOLLOW_UPS:
                wanted = {root.id for root in mine if not kind.option or getattr(root.options, kind.option)}
                jobs.call_off(db, kind.name, root_ids - wanted)
                kind.queue(db, build, wanted)

        queue()
        if changed is None:
            unfinished.all_is_queued(db, self._root_ids)
        for kind in FOLLOW_UPS:
            if not kind.loads_a_model:
                self._do(kind)
        if count := turns.queue_outdated(db, root_ids):
            reporter.notify(
                f"Encoding {count_of(count, 'photo')} that a sidecar has turned.", is_routine=True
            )
            reporter.pending(count)
            self._sweep(ENCODE)
            queue()  # Their words are to be read again.
        # Places and names take moments, and must not wait for a model that reads for hours.
        if places.unlocated(db, 1):
            self._locate()
        while places.localise_dates(db, _CELLS_AT_ONCE):
            reporter.listen()
        index_names(db, reporter.listen)
        for kind in FOLLOW_UPS:
            if kind.loads_a_model:
                self._do(kind)

    def _do(self, kind: FollowUp) -> None:
        if not (count := jobs.count(self._db, self._root_ids, kind.name)):
            return
        if obstacle := kind.obstacle():
            self._reporter.notify(obstacle)
            return
        notice = f"Reading the {kind.what} {count_of(count, 'file')}. {kind.assurance}"
        self._reporter.notify(notice, is_routine=True)
        self._reporter.pending(count)
        if kind.loads_a_model:  # Its model takes the encoder's place.
            self._make_room()
        self._sweep(kind)
        if kind.loads_a_model:
            self._make_room()

    def _locate(self) -> None:
        db, listen = self._db, self._reporter.listen
        db.commit()
        if places.are_none(db):  # Converting the gazetteer takes more than an idle decoder's share.
            self._make_room()
        child = Service("indexer.facts.gazetteer", environment=ONE_THREAD, works_silently=True)
        try:
            while cells := places.unlocated(db, _CELLS_AT_ONCE):
                places.record(db, child.ask(cells, seconds=_SILENCE_SECONDS, meanwhile=listen))
                db.commit()
        except ChildFailedError as error:
            cause = f"Places were not looked up: the gazetteer {error}."
            self._reporter.notify(f"{cause} The next build tries again.")
