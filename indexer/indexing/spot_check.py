"""Encodes some photos again, and compares: the one check that a stored vector is really its photo's."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from indexer.decode import client, decoder
from indexer.disk.paths import as_path
from indexer.encode.conversion import Model
from indexer.encode.query import QueryImageEncoder
from indexer.models import find_own
from indexer.report.errors import ModelError, PathError
from indexer.report.messages import Command, Message
from indexer.report.results import Progress
from indexer.report.units import count_of
from indexer.store import database, imports, integrity, members, models

# A photo is decoded as it was for its vector, so only the encoder's precision may differ. A build takes up
# int8 only if it gives 0.97 or more on each picture of a trial, and is held to 0.9 on any.
_LEAST_COSINE = {False: 0.9, True: 0.99}  # By whether it was made in full quality.
# A model may see a picture on its side as much the same. Its sketch does not: this is in grey levels.
_MOST_SKETCH_DIFFERENCE = 3
_LEAST_MANY, _MANY_SHARE = 3, 0.25
_MOST_NAMED = 20


class SpotCheck:
    """Of the model that builds encode for. With `writer`, what is wrong is queued as it is found."""

    def __init__(self, index: Path, writer: sqlite3.Connection | None) -> None:
        self._index, self._writer = index, writer
        self.compared = 0
        self.wrong: list[Path] = []
        self.problems: list[str] = []
        self.repaired: list[str] = []
        self.notices: list[str] = []

    def run(self, sample: int | Literal["all"], progress: Callable[[Progress], None]) -> None:
        with database.snapshot(self._index) as db:
            if not (stored := models.being_built(db)):
                return
            vector_ids = integrity.comparable_vectors(db, stored.id)
        chosen = spread(vector_ids, len(vector_ids) if sample == "all" else sample)
        try:
            for done in self._compare(stored, chosen) if chosen else ():
                progress(Progress(done=done, total=len(chosen), quarantined=0, scanning=False))
        except ModelError as error:
            self.notices.append(Message("The vectors were not compared with their photos. ", error.args[0]))
        else:
            if missed := len(chosen) - self.compared:
                cause = "changed or out of reach since the last build"
                self.notices.append(f"Could not compare {count_of(missed, 'photo')}: {cause}.")
        if self.wrong:
            self._conclude(stored.id, unseen=len(vector_ids) - len(chosen))

    def _compare(self, stored: models.StoredModel, vector_ids: list[int]) -> Iterator[int]:
        """Yields how many are done."""
        model, decoders = _at_hand(stored), client.Decoders(partial(members.located, self._index))
        encoder = QueryImageEncoder(model)
        silent_roots = set()  # A dead mount is waited for once, and not for each photo.
        for done, vector_id in enumerate(vector_ids):
            yield done
            with database.snapshot(self._index) as db:
                kept = integrity.stored_vector(db, vector_id)
            if kept is None or kept.root_id in silent_roots:
                continue
            path, start = os.fsdecode(kept.path), time.monotonic()
            reader = partial(decoder.pixels_if_same, kept.digest, model.frame, kept.full_quality, kept.turn)
            try:
                drawn = decoders.read(path, reader)
            except PathError:
                if time.monotonic() - start >= client.SECONDS:
                    silent_roots.add(kept.root_id)
                continue
            if drawn:
                pixels = np.frombuffer(bytearray(drawn[0]), np.uint8)
                (vector,) = encoder.encode(pixels.reshape(1, model.frame.height, model.frame.width, 3))
                if np.isfinite(vector).all():
                    self._judge(kept, float(vector @ np.frombuffer(kept.vector, "<f2")), drawn[1])

    def _judge(self, kept: integrity.StoredVector, cosine: float, sketch: bytes) -> None:
        self.compared += 1
        difference = sum(abs(new - old) for new, old in zip(sketch, kept.sketch, strict=False)) / len(sketch)
        if difference > _MOST_SKETCH_DIFFERENCE and kept.sketch != imports.NO_SKETCH:
            fault = "was made from another view of it, perhaps on its side"
        elif cosine < _LEAST_COSINE[kept.full_quality]:
            fault = "is wrong"
        else:
            return
        self.wrong.append(path := as_path(kept.path))
        if self._writer:
            integrity.drop_content(self._writer, kept.content_id)
            self._writer.commit()
        if len(self.wrong) <= _MOST_NAMED:
            text = f"The vector of {path} {fault} (cosine {cosine:.2f})."
            (self.repaired if self._writer else self.problems).append(text)

    def _conclude(self, model_id: int, *, unseen: int) -> None:
        """A sample stands for the `unseen` photos too, so mending the sample alone is no repair."""
        wrong = len(self.wrong)
        found = f"Wrong vectors: {wrong:,} of the {self.compared:,} compared."
        everything, build = Command("check", "--sample", "all", "--repair"), Command("build")
        # A build encodes several times as fast as this check, so for many it is the shorter way.
        redo_all = bool(unseen) and wrong >= max(_LEAST_MANY, self.compared * _MANY_SHARE)
        if not self._writer:
            repair = Command("check", "--repair") if redo_all else everything
            what = "every photo" if redo_all else "all that are wrong"
            self.problems.append(Message(f"{found} To queue {what} for the next build: ", repair))
        elif redo_all:
            integrity.distrust_vectors(self._writer, model_id)
            self.repaired.append(Message(f"{found} So every photo is queued. To encode them again: ", build))
        else:
            self.repaired.append(Message(f"{found} They are queued. To encode them again: ", build))
            if unseen:
                more = f"More are likely to be wrong among the {unseen:,} not compared. To find them: "
                self.problems.append(Message(more, everything))


def spread(items: list[int], count: int) -> list[int]:
    """Evenly, and with the last. One faulty build makes a run of vectors, which this cannot step over.

    It is no random choice, so that `--repair` finds what the check before it found.
    """
    count = min(count, len(items))
    return [items[step * len(items) // count - 1] for step in range(1, count + 1)]


def _at_hand(stored: models.StoredModel) -> Model:
    """A check neither downloads nor converts."""
    if (model := find_own(stored.name, stored.fingerprint)) is None:
        why = f"{stored.name} is not ready on this machine. Any search gets it ready: "
        raise ModelError(Message(why, Command("search", "a photo")))
    return model
