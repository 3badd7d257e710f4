"""A few texts or pictures to vectors in fp32, for a search: a quick start, and no torch in this process."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indexer.encode.conversion import IMAGE_GRAPH, IMAGE_WEIGHTS, TEXT_GRAPH, TEXT_WEIGHTS, Model, Tower
from indexer.encode.failures import LIMITS_REMEDY
from indexer.encode.tokenizer import open_tokenizer
from indexer.encode.transformer import (
    ONE_CORE,
    WORDS,
    Cores,
    Shape,
    encode_pixels,
    encode_tokens,
    plain_name,
    plain_names,
    unit_length,
)
from indexer.encode.weights import Array, Weights
from indexer.report.errors import ModelError, ResourceError
from indexer.report.messages import Message, Option

_TEXTS_AT_ONCE = 64
_STALL_SECONDS = 120  # Without any CPU time.


class TextEncoder:
    """Safe to share between threads. Opening it, and encoding, raise `DamagedModelError`."""

    def __init__(self, model: Model, cores: Cores = ONE_CORE) -> None:
        self._model, self._cores = model, cores
        with model.loading():
            settings = model.manifest()["text"]
            self._lock = contextlib.nullcontext() if settings["kind"] == "plain" else threading.Lock()
            if settings["kind"] == "none":
                cause = (
                    f"{model.name} is an image-only model, so it cannot take text. Search by a picture with "
                )
                raise ModelError(Message(cause, Option("--like"), ", or build with a CLIP model."))
            model.verify("text", but=[TEXT_WEIGHTS] if settings["kind"] == "plain" else [])
            if settings["kind"] == "torch":
                self._tower = _one_by_one(_in_a_child(model, "text"))
            else:
                self._tower = open_text_tower(model.folder, settings, model.verify_spans, cores)

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row of unit length for each text. Text past the model's context is ignored."""
        ordered = sorted(set(texts))  # Those that start alike share work.
        batches = [
            ordered[start : start + _TEXTS_AT_ONCE] for start in range(0, len(ordered), _TEXTS_AT_ONCE)
        ]
        each = self._cores.map if len(texts) > 1 else map  # The tower itself shares out a single text.
        with self._model.loading():
            vectors = dict(zip(ordered, chain.from_iterable(each(self._encode, batches)), strict=True))
        rows = np.array([vectors[text] for text in texts])
        return unit_length(rows.reshape(len(texts), self._model.dimensions))

    def _encode(self, batch: Sequence[str]) -> Array:
        with self._lock:
            return self._tower(batch)


class QueryImageEncoder:
    """Safe to share between threads. Opening it raises `DamagedModelError`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._lock = threading.Lock()
        with model.loading():
            self._run = open_exact_tower(model)

    def encode(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """A row of unit length for each of `pixels`, which is `N × height × width × 3`."""
        with self._lock, self._model.loading():
            return unit_length(self._run(pixels))


def open_text_tower(
    folder: Path,
    settings: dict[str, Any],
    verify_spans: Callable[..., None] = lambda *_: None,
    cores: Cores = ONE_CORE,
) -> Callable[[Sequence[str]], Array]:
    """A plain or a traced one."""
    tokenize = open_tokenizer(folder, settings["tokenizer"])
    if settings["kind"] == "traced":
        from indexer.encode.openvino_graph import CompiledGraph

        run = CompiledGraph(folder / TEXT_GRAPH, "f32")
        return _one_by_one(lambda text: run(np.array([tokenize(text)], np.int64))[0].copy())
    file, shape = Weights(folder / TEXT_WEIGHTS), Shape(*settings["shape"])
    weights, words = plain_names(file), next(name for name in file if plain_name(name) == WORDS)
    # Of the table of words, which is up to three quarters of the file, a query reads only a few rows.
    (start, end), row = file.span(words), weights[WORDS][0].nbytes
    verify_spans(TEXT_WEIGHTS, file.bytes, [(0, start), (end, len(file.bytes))], cores.map)

    def encode(texts: Sequence[str]) -> Array:
        tokens = list(map(tokenize, texts))
        rows = [(start + token * row, start + (token + 1) * row) for token in set().union(*tokens)]
        verify_spans(TEXT_WEIGHTS, file.bytes, rows)
        return encode_tokens(weights, shape, tokens, cores if len(texts) == 1 else ONE_CORE)

    return encode


def _one_by_one(encode: Callable[[str], Array]) -> Callable[[Sequence[str]], Array]:
    return lambda texts: np.array(list(map(encode, texts)))


def open_exact_tower(model: Model) -> Callable[[Array], Array]:
    if model.image_kind == "traced":
        from indexer.encode.openvino_graph import CompiledGraph

        model.verify("image", but=[IMAGE_WEIGHTS])
        return CompiledGraph(model.folder / IMAGE_GRAPH, "f32")
    model.verify("image")
    if model.image_kind == "torch":
        return _in_a_child(model, "image")
    file, settings = Weights(model.folder / IMAGE_WEIGHTS), model.manifest()["image"]
    weights = plain_names(file)
    shape, mean, std = Shape(*settings["shape"]), settings["mean"], settings["std"]

    def encode(pixels: Array) -> Array:
        with file.streamed(), np.errstate(all="ignore"):
            return np.array([encode_pixels(weights, shape, one[None], mean, std)[0] for one in pixels])

    return encode


def _in_a_child(model: Model, tower: Tower) -> Callable[[Any], Array]:
    """For a tower that did not convert: torch and FAISS must not share a process."""
    from indexer.workers.supervised import ChildFailedError, Service

    service = Service(
        "indexer.encode.torch_towers",
        setup=(model.folder, tower),
        environment={"HF_HUB_OFFLINE": "1"},
        works_silently=True,
    )

    def encode(query: Any) -> Array:
        try:
            vectors: Array = service.ask(query, seconds=_STALL_SECONDS)
        except ChildFailedError as error:
            model.verify(tower)
            raise ResourceError(
                f"The process that runs {model.name} on torch {error}. {LIMITS_REMEDY}, and try again."
            ) from error
        return vectors

    return encode
