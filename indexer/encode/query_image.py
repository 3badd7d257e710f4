"""A few pictures to vectors in fp32, for a search: a quick start, and never torch in this process."""

import importlib.util
import threading

import numpy as np
from numpy.typing import NDArray

from indexer.encode.catalog import IMAGE_GRAPH, IMAGE_WEIGHTS, Model
from indexer.encode.precision import Run
from indexer.encode.transformer import Shape, encode_pixels, unit_length
from indexer.encode.weights import Array, Weights


class QueryImageEncoder:
    """Safe to share between threads."""

    def __init__(self, model: Model) -> None:
        self._lock = threading.Lock()
        try:
            self._run = open_exact_tower(model)
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise model.damaged(error) from error

    def encode(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """A row of unit length for each of `pixels`, which is `N × height × width × 3`."""
        with self._lock:
            return unit_length(self._run(pixels))


def open_exact_tower(model: Model) -> Run:
    if model.image_kind == "plain":
        weights, settings = Weights(model.folder / IMAGE_WEIGHTS), model.manifest()["image"]
        shape, mean, std = Shape(*settings["shape"]), settings["mean"], settings["std"]

        def encode(pixels: Array) -> Array:
            with weights.streamed(), np.errstate(all="ignore"):
                return np.array([encode_pixels(weights, shape, one[None], mean, std)[0] for one in pixels])

        return encode
    if model.image_kind == "traced" and importlib.util.find_spec("openvino"):
        from indexer.encode.openvino_graph import CompiledGraph

        return CompiledGraph(model.folder / IMAGE_GRAPH, "f32")
    from indexer.encode.torch_process import TorchProcess

    return TorchProcess(model.folder, "image")
