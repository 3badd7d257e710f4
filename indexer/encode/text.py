"""Texts to vectors, with the quickest start that the model allows, and never with torch in this process."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indexer.encode.catalog import TEXT_GRAPH, TEXT_WEIGHTS, Model
from indexer.encode.tokenizer import open_tokenizer
from indexer.encode.transformer import Shape, encode_tokens, unit_length
from indexer.encode.weights import Array, Weights


class TextEncoder:
    """Safe to share between threads."""

    def __init__(self, model: Model) -> None:
        self._dimensions = model.dimensions
        self._lock = threading.Lock()
        try:
            self._tower = open_text_tower(model.folder, model.manifest()["text"])
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise model.damaged(error) from error

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row of unit length for each text. Text past the model's context is ignored."""
        with self._lock:
            vectors = [self._tower(text) for text in texts]
        return unit_length(np.array(vectors).reshape(len(texts), self._dimensions))


def open_text_tower(folder: Path, settings: dict[str, Any]) -> Callable[[str], Array]:
    if settings["kind"] == "torch":
        from indexer.encode.torch_process import TorchProcess

        return TorchProcess(folder, "text")
    tokenize = open_tokenizer(folder, settings["tokenizer"])
    if settings["kind"] == "plain":
        weights, shape = Weights(folder / TEXT_WEIGHTS), Shape(*settings["shape"])
        return lambda text: encode_tokens(weights, shape, tokenize(text))
    from indexer.encode.openvino_graph import CompiledGraph

    run = CompiledGraph(folder / TEXT_GRAPH, "f32")
    return lambda text: run(np.array([tokenize(text)], np.int64))[0]
