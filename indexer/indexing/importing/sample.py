"""Encodes some imported photos again: the one sign that their vectors are this model's."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from indexer.decode import client, decoder
from indexer.disk.paths import shown
from indexer.encode.query import QueryImageEncoder
from indexer.indexing.spot_check import spread
from indexer.models import Model
from indexer.report.errors import ModelError, PathError
from indexer.store.imports import Photo

_COMPARED = 16
# Cosines. Another tool resizes in its own way and may leave a photo on its side, so a few can be far off.
# Another model's vectors are at about a right angle, so one of those shows that a part of the set is foreign.
_LEAST_USUAL, _LEAST_OF_ALL = 0.9, 0.2


class Sample:
    """Spread evenly over however many photos are offered."""

    def __init__(self) -> None:
        self._photos: list[Photo] = []
        self._offered, self._step = 0, 1

    def __bool__(self) -> bool:
        return bool(self._photos)

    def offer(self, photo: Photo) -> None:
        if self._offered % self._step == 0:
            self._photos.append(photo)
        self._offered += 1
        if len(self._photos) == 8 * _COMPARED:
            self._photos, self._step = self._photos[::2], 2 * self._step

    def compare(self, source: Path, model: Model, meanwhile: Callable[[], None]) -> int:
        """Returns how many could be read. Raises `ModelError` if they disagree with their vectors."""
        decoders, encoder = client.Decoders(), QueryImageEncoder(model)
        cosines: dict[bytes, float] = {}
        for number in spread(list(range(len(self._photos))), _COMPARED):
            meanwhile()
            if pixels := _pixels(decoders, model, photo := self._photos[number]):
                shaped = np.frombuffer(bytearray(pixels), np.uint8).reshape(1, *model.frame[1::-1], 3)
                given = np.frombuffer(next(iter(photo.moments.values())), "<f2")
                cosines[photo.path] = float(np.nan_to_num(encoder.encode(shaped)[0] @ given))
        if cosines and (median(cosines.values()) < _LEAST_USUAL or min(cosines.values()) < _LEAST_OF_ALL):
            path = min(cosines, key=cosines.__getitem__)
            raise ModelError(
                f"The vectors in {source} are not those of {model.name}: encoded again, {shown(path)} has a "
                f"cosine of {cosines[path]:.2f} with its own. Import them into a new index, and name their "
                "model with --model."
            )
        return len(cosines)


def _pixels(decoders: client.Decoders, model: Model, photo: Photo) -> bytes | None:
    """None if it cannot be read, or is known to have changed."""
    path = os.fsdecode(photo.path)
    try:
        if photo.digest is None:
            return decoders.pixels(path, model.frame)
        drawn = decoders.read(path, partial(decoder.pixels_if_same, photo.digest, model.frame, False, None))
    except PathError:
        return None
    return drawn[0] if drawn else None
