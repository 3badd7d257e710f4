"""The towers of an index's model, each loaded when a query first needs it."""

import sys
import threading
from typing import TYPE_CHECKING

from indexer.encode import Model, find_model
from indexer.errors import IndexerError, ModelError
from indexer.store.blocks import Floats
from indexer.store.models import StoredModel

if TYPE_CHECKING:
    from indexer.encode.text import TextEncoder
    from indexer.search.helper import Helper

_REMEMBERED_TEXTS = 256  # Paging and changing a filter repeat the same query.
_ENCODER_SECONDS = 300


class Encoders:
    """Safe to share between threads."""

    def __init__(self, stored: StoredModel) -> None:
        self.model = _ready(stored)
        self._text: TextEncoder | None = None
        self._image: Helper | None = None
        self._text_lock, self._image_lock = threading.Lock(), threading.Lock()
        self._remembered: dict[str, Floats] = {}

    def text(self, text: str) -> Floats:
        from indexer.encode.text import TextEncoder

        with self._text_lock:
            if text not in self._remembered:
                if len(self._remembered) >= _REMEMBERED_TEXTS:
                    del self._remembered[next(iter(self._remembered))]
                self._text = self._text or TextEncoder(self.model)
                self._remembered[text] = self._text.encode([text])[0]
            return self._remembered[text]

    def picture(self, pixels: bytes) -> Floats:
        from indexer.search.helper import Helper, HelperLostError

        with self._image_lock:
            if self._image is None or not self._image.is_alive():
                self._image = Helper("indexer.search.encoder_process")
            try:
                answer: Floats | IndexerError = self._image.ask(
                    (self.model, pixels), seconds=_ENCODER_SECONDS, memory=sys.maxsize
                )
            except HelperLostError as error:
                raise ModelError(
                    f"The image encoder of {self.model.name} {error}. Free some memory and try again."
                ) from None
        if isinstance(answer, IndexerError):
            raise answer
        return answer


def _ready(stored: StoredModel) -> Model:
    model = find_model(stored.name)
    if model and model.fingerprint == stored.fingerprint:
        return model
    from indexer.pipeline.preparation import ready_model

    return ready_model(stored.name, stored.fingerprint)
