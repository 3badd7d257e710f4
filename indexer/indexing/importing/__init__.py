"""`indexer import`. It reads its source twice: to check all of it, and only then to write."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from indexer import decode
from indexer.disk.paths import is_url, split
from indexer.facts import record
from indexer.indexing import follow_ups, maintenance
from indexer.indexing.checkpointer import Checkpointer
from indexer.indexing.importing import tables
from indexer.indexing.importing.places import Finder, Folders, Place
from indexer.indexing.importing.sample import Sample
from indexer.models import Model, canonical_name
from indexer.models.catalog import Pin
from indexer.models.obtain import obtain_model, ready_model
from indexer.report.errors import IndexerError, ModelError, PathError, UsageError
from indexer.report.messages import Command, Message
from indexer.report.results import ImportReport, Progress
from indexer.report.units import GB, count_of
from indexer.store import database, facts, imports, models, notes, options, roots
from indexer.store.imports import Photo
from indexer.store.models import StoredModel
from indexer.store.writer import Writer
from indexer.workers.loop import Loop
from indexer.workers.supervised import ChildFailedError, Service
from indexer.workers.worker import ONE_THREAD

_STALL_SECONDS = 120
_MOST_MEMORY = 4 * GB
_CHECKPOINT_FROM = 1 << 15  # Vectors. Larger segments at once mean fewer merges.
_NEW_INDEX = "Import them into another index, with --index."


def run(index: Path, source: Path, name: str | None, progress: Callable[[Progress], None]) -> ImportReport:
    if is_url(os.fsencode(source)):
        raise UsageError("An import cannot read a URL. Download the export, and give its path.")
    if not source.exists():
        raise PathError(f"{source} does not exist. Check its name.")
    with contextlib.closing(_Import(index, source, progress)) as work:
        return work.run(name)


class _Import:
    def __init__(self, index: Path, source: Path, progress: Callable[[Progress], None]) -> None:
        self._index, self._source, self._progress = index, source, progress
        self._reader = Service(tables.MODULE, environment=ONE_THREAD, works_silently=True)
        self._about: tables.About = self._ask(source)
        self._done, self._is_checking = 0, True
        self._stored: StoredModel | None = None
        known_roots = []
        if database.exists(index):
            with database.snapshot(index) as db:
                self._stored, known_roots = _only_model(db), [root.path for root in roots.listed(db)]
        self._finder = Finder(source, known_roots, is_spelled=self._about.fingerprint is not None)

    def close(self) -> None:
        self._finder.close()

    def run(self, name: str | None) -> ImportReport:
        if not self._about.rows:
            return ImportReport(imported=0, compared=0, offline=0, notices=(f"{self._source} has no rows.",))
        model, sample = self._model(name), Sample()
        for page in self._pages():
            for photo, place in page:
                if place.stamp and not decode.has_video_name(place.path):
                    sample.offer(photo)
        compared = sample.compare(self._source, self._ready(model), self._report) if sample else 0
        with maintenance.writing(self._index, create=True) as writer, contextlib.closing(Loop()) as loop:
            imported, offline = self._write(writer, loop, model)
        return ImportReport(
            imported=imported,
            compared=compared,
            offline=offline,
            notices=tuple(self._notices(model, imported, compared, offline)),
        )

    def _notices(
        self, model: Model | StoredModel, imported: int, compared: int, offline: int
    ) -> Iterator[str]:
        if not compared:
            yield f"Could not check that these are vectors of {model.name}: no photo could be read."
        if offline:
            yield f"Out of reach, and so offline: {count_of(offline, 'file')}. Searches still find them."
        if imported and self._finder.not_found:
            yield Message(
                f"Found neither from this folder nor beside the source, and so placed in {self._source}: "
                f"{count_of(self._finder.not_found, 'relative path')}. If they start from another folder: ",
                Command("relocate", str(self._source), "FOLDER"),
            )
        if imported > offline:
            yield Message(
                "For filters and duplicates, this reads the files without encoding: ", Command("build")
            )

    def _model(self, name: str | None) -> Model | StoredModel:
        """The one that the vectors must be of. The index has it already, or takes it."""
        about, stored = self._about, self._stored
        wanted = canonical_name(name) if name else None
        model: Model | StoredModel
        if stored and wanted in (None, stored.name):
            model = stored
        elif wanted := wanted or about.model:
            model = obtain_model(wanted, notify=self._report, verify=())
        else:
            raise UsageError(
                f"{self._source} does not say which model made its vectors. Name it with --model."
            )
        remedy = _NEW_INDEX if stored else "Name the model that made them with --model."
        if stored and model.fingerprint != stored.fingerprint:
            raise ModelError(f"This index holds vectors of {stored.name}, and not of {model.name}. {remedy}")
        if about.dimensions != model.dimensions:
            raise ModelError(
                f"The vectors in {self._source} have {about.dimensions:,} numbers, and those of {model.name} "
                f"have {model.dimensions:,}. {remedy}"
            )
        if about.fingerprint not in (None, model.fingerprint):
            raise ModelError(
                f"The vectors in {self._source} were made by {about.model}, with other weights than "
                f"{model.name} has here. {remedy}"
            )
        return model

    def _ready(self, model: Model | StoredModel) -> Model:
        return ready_model(
            model.name, Pin(model.fingerprint, model.revisions), self._report, verify=["image"]
        )

    def _write(self, writer: Writer, loop: Loop, model: Model | StoredModel) -> tuple[int, int]:
        """Returns how many files were added, and how many of those are offline."""
        db, self._is_checking, imported, offline = writer.db, False, 0, 0
        if (stored := _only_model(db)) is None:
            models.choose(db, model.name, model.fingerprint, model.dimensions, False)
            models.note_revisions(db, model.fingerprint, model.revisions)
            notes.leave(db, facts.FACTS_VERSION, record.VERSION)  # An imported file's job reads them.
            stored = _only_model(db)
        if not stored or stored.fingerprint != model.fingerprint or self._ask(self._source) != self._about:
            raise PathError(f"{self._source} or the index changed meanwhile. Run the command again.")
        checkpointer, folders = Checkpointer(writer, loop, self._report), Folders(db)
        # They count as good enough for this index, or its next build would encode them again.
        made_by = stored.id, decode.VERSION, bool(options.own(db, None).get("full_quality"))
        for page in self._pages():
            for photo, place in page:
                folder, name = split(place.path)
                if not imports.is_settled(db, folder, name):
                    is_video = decode.has_video_name(name)
                    folder_id = folders.id_for(place, is_video=is_video)
                    stamp = place.stamp or imports.NO_STAMP
                    imports.add(db, folder_id, name, stamp, photo, is_video=is_video, made_by=made_by)
                    imported, offline = imported + 1, offline + (place.stamp is None)
            db.commit()
            loop.turn(0)
            checkpointer.checkpoint(_CHECKPOINT_FROM)
        follow_ups.index_names(db, self._report)
        checkpointer.finish(loop.turn, purge=False)
        return imported, offline

    def _pages(self) -> Iterator[list[tuple[Photo, Place]]]:
        self._done = 0
        self._finder.start_again()
        while photos := self._ask(None):
            places = [self._finder.place(photo.path) for photo in photos]
            yield [
                (photo._replace(path=place.path), place) for photo, place in zip(photos, places, strict=True)
            ]
            self._done += sum(len(photo.moments) for photo in photos)
            self._report()

    def _ask(self, source: Path | None) -> Any:
        try:
            answer = self._reader.ask(source, seconds=_STALL_SECONDS, memory=_MOST_MEMORY)
        except ChildFailedError as error:
            raise PathError(
                f"Cannot import {self._source}: the process that reads it {error}. If it is sound, split it "
                "into smaller files or row groups."
            ) from None
        if isinstance(answer, IndexerError):
            raise answer
        return answer

    def _report(self, notice: str | None = None) -> None:
        """While the source is checked, the total grows, as in a scan."""
        done, total = (0, self._done) if self._is_checking else (self._done, self._about.rows)
        self._progress(
            Progress(done=done, total=total, quarantined=0, scanning=self._is_checking, notice=notice)
        )


def _only_model(db: sqlite3.Connection) -> StoredModel | None:
    if target := models.get(db, "target"):
        raise UsageError(
            Message(f"The index is switching to {target.name}. First finish that: ", Command("build"))
        )
    return models.get(db, "active")
