"""An OpenVINO graph, compiled to share the cores with the decoders."""

import queue
import sys
from pathlib import Path
from typing import Any

import numpy as np

from indexer.encode.memory import CPU_BATCH
from indexer.encode.weights import Array, MappedFile

_CONVERTER = "openvino.tools.ovc"


def import_openvino() -> Any:
    """Without its converter, which doubles the time of the import, and which only a conversion needs."""
    hide = "openvino" not in sys.modules
    if hide:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hide:
            del sys.modules[_CONVERTER]
    return openvino


class CompiledGraph:
    """Up to `streams` threads can call it at once. With no `threads` given, it takes every core."""

    def __init__(self, graph: Any, float_type: str, threads: int = 0, streams: int = 1) -> None:
        """`graph` is an OpenVINO model, a model's file, or a `.blob` that `export` wrote."""
        openvino = import_openvino()
        options = {
            "INFERENCE_PRECISION_HINT": float_type,
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": streams,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
        }
        if isinstance(graph, Path) and graph.suffix == ".blob":
            # OpenVINO reads from this memory for as long as the graph lives, and does not keep it alive.
            self._blob = MappedFile(graph)
            with self._blob.streamed():
                blob = openvino.Tensor(np.frombuffer(self._blob.bytes, np.uint8), shared_memory=True)
                self._compiled = openvino.Core().import_model(blob, "CPU", options)
        else:
            self._compiled = openvino.Core().compile_model(graph, "CPU", options)
        batch = self._compiled.inputs[0].partial_shape[0]
        self._batch = batch.get_length() if batch.is_static else CPU_BATCH
        self._idle_requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def __call__(self, rows: Array) -> Array:
        starts = range(0, len(rows), self._batch)
        return np.concatenate([self.infer(rows[start : start + self._batch]) for start in starts])

    def infer(self, inputs: Array | dict[str, Array]) -> Array:
        try:
            request = self._idle_requests.get_nowait()
        except queue.Empty:
            request = self._compiled.create_infer_request()
        output: Array = request.infer(inputs)[0]
        self._idle_requests.put(request)  # One that failed is not used again.
        return output

    def export(self) -> memoryview:
        return memoryview(self._compiled.export_model().getbuffer())
