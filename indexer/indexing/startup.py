"""How a build begins: which model, which roots, and which files get another try."""

import dataclasses
import os
import sqlite3

from indexer.decode import VERSION
from indexer.disk.paths import LIST_ROOT
from indexer.indexing import excludes, inputs, recovery
from indexer.indexing.reporter import Reporter
from indexer.indexing.request import Request
from indexer.job_kinds import FOLLOW_UPS
from indexer.models import DEFAULT_MODEL, Model, canonical_name
from indexer.models.catalog import Pin
from indexer.models.obtain import obtain_model, ready_model
from indexer.report.errors import UsageError
from indexer.report.messages import Command, Message, quoted
from indexer.report.options import OF_A_ROOT, BuildOptions
from indexer.report.units import count_of
from indexer.spec.model_names import BASIC_MODEL, FALLBACK_MODEL, is_on_hub
from indexer.store import jobs, lists, models, notes, options, quarantine, roots, status, unfinished


class Startup:
    def __init__(
        self, request: Request, db: sqlite3.Connection, reporter: Reporter, budget: int | None
    ) -> None:
        self._request, self._db, self._reporter = request, db, reporter
        self._budget, self.given = budget, request.given
        self._lapsed: list[int] = []
        if not (request.folders or request.listed or roots.listed(db)):
            raise UsageError(Message("This index has no folders yet. Name one: ", Command("build", "FOLDER")))
        self._is_resuming = bool(jobs.count(db, [root.id for root in roots.listed(db)]))
        self.stored = self._choose_model()
        if self.stored.name == BASIC_MODEL:
            reporter.notify(status.BASIC_NOTICE)
        self.scanned_ids = self._choose_roots()
        self.options = self._choose_options()
        # A listed file's job belongs to the root that it lies in, though that is not walked.
        lists_too = roots.id_around(db, LIST_ROOT) in self.scanned_ids
        around = {roots.id_around(db, folder) for folder in lists.folders(db)} if lists_too else ()
        self.root_ids = sorted({*self.scanned_ids, *filter(None, around)})

    def model(self) -> Model:
        return ready_model(
            self.stored.name,
            Pin(self.stored.fingerprint, self.stored.revisions),
            self._reporter.notify,
            budget=self._budget,
            meanwhile=self._reporter.listen,
            verify=["image"],
        )

    def _choose_model(self) -> models.StoredModel:
        db, name = self._db, self._request.options.model
        if name is None and (stored := models.being_built(db)):
            return stored
        name = name or os.environ.get("INDEXER_MODEL")
        wanted = canonical_name(name or DEFAULT_MODEL)
        model = obtain_model(
            wanted,
            pin=self._pin_of(wanted),
            may_fall_back=not name,
            budget=self._budget,
            notify=self._reporter.notify,
            meanwhile=self._reporter.listen,
            verify=[],  # A build with nothing to encode reads no weights.
        )
        is_fallback = not name and model.name == FALLBACK_MODEL
        if models.choose(db, model.name, model.fingerprint, model.dimensions, is_fallback):
            self._begin_switch()
        models.note_revisions(db, model.fingerprint, model.revisions)
        stored = models.being_built(db)
        assert stored
        return stored

    def _pin_of(self, name: str) -> Pin | None:
        """Naming a model that the index has must not bring a publisher's update, and encode all again."""
        for stored in (models.get(self._db, "active"), models.get(self._db, "target")):
            if (
                stored
                and stored.name == name
                and (name == BASIC_MODEL or (stored.revisions and is_on_hub(name)))
            ):
                return Pin(stored.fingerprint, stored.revisions)
        return None

    def _begin_switch(self) -> None:
        db = self._db
        active, target = models.get(db, "active"), models.get(db, "target")
        assert active
        jobs.queue_unencoded(
            db, (target or active).id, [root.id for root in roots.listed(db)], full_quality=False
        )
        self._lapsed += quarantine.lapse(db, "encode-failed")  # Another model may manage them.
        if not target:
            self._reporter.notify(f"The switch of models is called off. The index stays with {active.name}.")
        elif models.left_behind(db, active, target):
            self._reporter.notify(
                f"Switching to {target.name}. Searches use {active.name} until that is complete."
            )
        else:
            models.promote_target(db)

    def _choose_roots(self) -> list[int]:
        db, request = self._db, self._request
        named = [*request.folders, *[LIST_ROOT] * bool(request.listed)]
        given = named or [root.path for root in roots.listed(db)]
        of_roots = {name: value for name, value in request.given.items() if name in OF_A_ROOT}
        for folder in given:
            roots.register(db, folder, of_roots)
        if request.excludes:
            self._change_excludes(given, request.excludes)
        lists.add(db, inputs.unpacked(request.listed))
        # A switch is of the whole index, but pruning must touch only what was named.
        everything = not named or (models.get(db, "target") and not request.options.prune)
        return [root.id for root in roots.listed(db)] if everything else roots.ids_within(db, named)

    def _change_excludes(self, folders: list[bytes], change: excludes.Change) -> None:
        db, before = self._db, roots.listed(self._db)
        for glob in excludes.apply(db, folders, change):
            self._reporter.notify(
                Message(f"{quoted(glob)} is not among the excludes. To see them: ", Command("status"))
            )
        self._reporter.count("removed", excludes.drop_unscanned(db, before, set(self._request.folders)))

    def _choose_options(self) -> BuildOptions:
        db, request = self._db, self._request
        before = options.own(db, None)
        given = {name: value for name, value in request.given.items() if name not in OF_A_ROOT}
        options.remember(db, None, given)
        if given.get("full_quality"):  # Only then, or every build would try a file again that failed in it.
            root_ids = [root.id for root in roots.listed(db)]
            jobs.queue_unencoded(db, self.stored.id, root_ids, full_quality=True)
        elif "full_quality" in given and before.get("full_quality"):
            self._lapsed += quarantine.lapse(db, "too-large")  # A reduced decode may fit.
        return dataclasses.replace(request.options, **options.own(db, None))

    def _queue_again(self) -> list[int]:
        """Queues what this build's options can do better. Returns the files that left the quarantine."""
        for kind in FOLLOW_UPS:
            kind.begin(self._db)
        return self._lapsed + quarantine.lapse_outgrown(
            self._db,
            self.root_ids,
            decoder_version=VERSION,
            budget=self._budget or 0,
            budget_was_given=self.options.memory is not None,
            timeout=self.options.file_timeout,
        )

    def resume(self) -> list[jobs.Suspect]:
        """Says what is left from earlier builds, and returns the suspects among it."""
        db, lapsed = self._db, self._queue_again()
        self._reporter.begin(quarantine.count(db), lapsed)
        suspects = recovery.try_suspects(db, self._reporter, self.root_ids)
        if suspects:  # Should one of them be convicted, this is the budget that it had.
            notes.leave(db, recovery.BUDGET, self._budget or 0)
        if (pending := jobs.count(db, self.root_ids)) and self._is_resuming:
            self._reporter.notify(f"Resuming with {count_of(pending, 'file')} pending.", is_routine=True)
        self._reporter.pending(pending)
        unfinished.begin(db, self.scanned_ids)
        db.commit()
        return suspects
