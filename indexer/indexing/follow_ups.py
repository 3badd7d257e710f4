"""What a build does once its files have their vectors. None of it can take a photo out of search."""

import contextlib
import sqlite3
from collections.abc import Callable

from indexer.facts import text
from indexer.indexing.reporter import Reporter
from indexer.indexing.request import Request
from indexer.models import Model
from indexer.report.messages import Command, Message
from indexer.report.units import count_of
from indexer.store import facts, jobs, places, roots, unfinished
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
        child = Service(matches.MODULE, works_silently=True)
        try:
            with contextlib.suppress(ChildFailedError):
                child.ask(model, seconds=_SILENCE_SECONDS, memory=budget, meanwhile=reporter.listen)
        finally:
            child.child.stop()


class FollowUps:
    """`sweep` does all jobs of a kind. `make_room` ends the workers, which frees the budget."""

    def __init__(
        self,
        db: sqlite3.Connection,
        request: Request,
        root_ids: list[int],
        reporter: Reporter,
        sweep: Callable[[str], None],
        make_room: Callable[[], None],
    ) -> None:
        self._db, self._request, self._root_ids = db, request, root_ids
        self._reporter, self._sweep, self._make_room = reporter, sweep, make_room

    def run(self, changed: frozenset[bytes] | None) -> None:
        self._read_facts()
        self._locate()
        index_names(self._db, self._reporter.listen)
        has_texts_to_read = self._has_texts_to_read(changed)
        if changed is None:
            unfinished.all_is_queued(self._db, self._root_ids)
        if has_texts_to_read:
            self._make_room()  # The models that read take the encoder's place.
            self._do("text", "Reading the words in {}. Search works meanwhile.")
            self._make_room()

    def _read_facts(self) -> None:
        """Those that were not read with the pixels: an earlier release's files, and changed sidecars."""
        facts.queue_unread_sidecars(self._db)
        self._do("facts", "Reading the facts of {}. Nothing is encoded.")

    def _has_texts_to_read(self, changed: frozenset[bytes] | None) -> bool:
        db, options = self._db, self._request.options
        wanted = {root.id for root in roots.listed(db) if root.ocr}.intersection(self._root_ids)
        facts.call_off_texts(db, set(self._root_ids) - wanted)
        if not wanted:
            self._mention_ocr()
            return False
        facts.queue_texts(db, wanted, options.memory, options.file_timeout, changed)
        if not jobs.count(db, wanted, "text"):
            return False
        if not text.is_installed():
            advice = (
                f"The words in new pictures were not read. To go on reading them: {text.INSTALL}. To stop: "
            )
            self._reporter.notify(Message(advice, Command("build", "--no-ocr")))
        return text.is_installed()

    def _mention_ocr(self) -> None:
        is_news = self._request.ocr is None and "encoded" in self._reporter.changes()
        if is_news and (count := facts.unread_screenshots(self._db)):
            notice = f"Passed over the words in {count_of(count, 'screenshot')}. To read them, add --ocr."
            self._reporter.notify(notice, is_routine=True)

    def _do(self, kind: str, notice: str) -> None:
        if count := jobs.count(self._db, self._root_ids, kind):
            self._reporter.notify(notice.format(count_of(count, "file")), is_routine=True)
            self._reporter.pending(count)
            self._sweep(kind)

    def _locate(self) -> None:
        db = self._db
        if places.unlocated(db, 1):
            db.commit()
            if places.are_none(db):  # Converting the gazetteer takes more than an idle decoder's share.
                self._make_room()
            child = Service("indexer.facts.gazetteer", environment=ONE_THREAD, works_silently=True)
            try:
                while cells := places.unlocated(db, _CELLS_AT_ONCE):
                    places.record(
                        db, child.ask(cells, seconds=_SILENCE_SECONDS, meanwhile=self._reporter.listen)
                    )
                    db.commit()
            except ChildFailedError as error:
                self._reporter.notify(
                    f"Places were not looked up: the gazetteer {error}. The next build tries again."
                )
            finally:
                child.child.stop()
        while places.localise_dates(db, _CELLS_AT_ONCE):
            self._reporter.listen()
