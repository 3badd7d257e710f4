"""The towers of an index's model, each loaded when a query first needs it."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from indexer.encode.conversion import DamagedModelError
from indexer.models import Model, find_own
from indexer.models.catalog import Pin
from indexer.search import matches, scoring
from indexer.store.models import StoredModel
from indexer.store.vector_search import Floats
from indexer.workers.platform import usable_cores

if TYPE_CHECKING:
    from indexer.encode.query import QueryImageEncoder, TextEncoder

_SURELY_READ = 150  # Bytes. Models read 64 tokens or more, and ordinary words take over two bytes a token.
_ROUNDING = 1e-5  # The same tokens may give slightly other numbers in another batch.
_REMEMBERED_TEXTS = 256  # Paging and changing a filter repeat the same query.


class Encoders:
    """Safe to share between threads."""

    def __init__(self, stored: StoredModel) -> None:
        self.model = find_own(stored.name, stored.fingerprint) or _ready(stored)
        self._stored = stored
        self._text: TextEncoder | None = None
        self._image: QueryImageEncoder | None = None
        self._text_lock, self._image_lock = threading.Lock(), threading.Lock()
        self._remembered: dict[str, Floats] = {}
        self._everyday: Floats | None = None

    def text(self, text: str) -> Floats:
        return self._mending(lambda: self._encode_text(text))

    def texts(self, texts: Sequence[str]) -> Floats:
        """In batches, on every core."""
        return self._mending(lambda: self._encode_all(texts))

    def cut_short(self, texts: Iterable[str]) -> set[str]:
        """Those that fill all that the model reads, so that one more word changes nothing."""
        if not (long := list({text for text in texts if len(text.encode(errors="replace")) > _SURELY_READ})):
            return set()
        plain, longer = np.split(self.texts([*long, *(f"{text} dog" for text in long)]), 2)
        return set(compress(long, np.abs(plain - longer).max(axis=1) < _ROUNDING))

    def everyday(self) -> Floats:
        """The vectors that `matches` compares a query with."""
        if self._everyday is None:
            if not matches.is_prepared(self.model):
                _explain_the_wait(matches.NOTICE)
            self._everyday = self._mending(lambda: matches.everyday(self.model.fingerprint, self._encode_all))
        return self._everyday

    def picture(self, pixels: bytes) -> Floats:
        return self._mending(lambda: self._encode_picture(pixels))

    def _mending(self, encode: Callable[[], Floats]) -> Floats:
        with contextlib.suppress(DamagedModelError):
            return encode()
        # Only now is the traceback gone, and with it the mapped files, which Windows would not replace.
        with self._text_lock, self._image_lock:
            self._text = self._image = None
            self.model = _ready(self._stored)
        return encode()

    def _encode_text(self, text: str) -> Floats:
        with self._text_lock:
            if text not in self._remembered:
                if len(self._remembered) >= _REMEMBERED_TEXTS:
                    del self._remembered[next(iter(self._remembered))]
                self._remembered[text] = self._text_encoder().encode([text])[0]
            return self._remembered[text]

    def _encode_all(self, texts: Sequence[str]) -> Floats:
        with self._text_lock:
            encoder = self._text_encoder()
        return encoder.encode(texts)

    def _text_encoder(self) -> "TextEncoder":
        from indexer.encode.query import TextEncoder
        from indexer.encode.transformer import Cores

        # A pool for each call, so that no thread waits for work that is queued behind its own.
        cores = Cores(
            min(usable_cores(), scoring.MOST_THREADS), lambda *work: scoring.threads("texts").map(*work)
        )
        self._text = self._text or TextEncoder(self.model, cores)
        return self._text

    def _encode_picture(self, pixels: bytes) -> Floats:
        from indexer.encode.query import QueryImageEncoder

        with self._image_lock:
            encoder = self._image = self._image or QueryImageEncoder(self.model)
        shape = 1, self.model.frame.height, self.model.frame.width, 3
        vector: Floats = encoder.encode(np.frombuffer(bytearray(pixels), np.uint8).reshape(shape))[0]
        return vector


def _ready(stored: StoredModel) -> Model:
    from indexer.models.obtain import ready_model

    return ready_model(stored.name, Pin(stored.fingerprint, stored.revisions), _explain_the_wait)


def _explain_the_wait(text: str) -> None:
    """Unless the caller has set logging up, this goes to stderr."""
    import logging

    logging.getLogger("indexer").warning("%s", text if text.isprintable() else ascii(text))
