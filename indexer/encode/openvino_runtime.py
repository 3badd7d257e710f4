"""The image tower on a CPU, through OpenVINO."""

import contextlib
import os
import platform
from pathlib import Path

import numpy as np

from indexer.encode.conversion import IMAGE_GRAPH, IMAGE_WEIGHTS, Model
from indexer.encode.devices import cpu_streams, return_freed_memory
from indexer.encode.openvino_graph import CompiledGraph, build_graph, core, openvino
from indexer.encode.precision import FULL, Run
from indexer.encode.quantize import quantize_tower, without_worst
from indexer.encode.query import open_exact_tower
from indexer.encode.transformer import plain_names
from indexer.encode.weights import Array, Weights

# With bf16 between the int8 layers. It is as quick without OpenVINO's fused kernels, which cost each stream
# 30 MB and a third of a second at every start.
_MIXED = "int8.bf16"
_FLOAT_TYPES = {FULL: "f32", "bf16": "bf16", "fp16": "f16", _MIXED: "bf16"}
# The share of the layers that stays in floating point, the most sensitive first.
_INT8_LADDER = {"int8": 0.0, "int8.three-quarters": 0.25, "int8.half": 0.5}
_INT8_VARIANTS = _INT8_LADDER | {_MIXED: 0.0}
_ISA_CAPS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "OV_CPU_MAX_ISA")


class OpenVinoRuntime:
    compares_speed = True

    def __init__(self, model: Model, threads: int) -> None:
        self._model, self._threads = model, threads
        self.streams = cpu_streams(threads)
        abilities = core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        caps = [os.environ.get(name, "") for name in _ISA_CAPS]
        cpu = [
            platform.machine(),
            core.get_property("CPU", "FULL_DEVICE_NAME"),
            _cpu_features(),
            *abilities,
            *caps,
        ]
        self.machine = f"OpenVINO {openvino.__version__} on {' '.join(cpu)}"
        self.ladders = [[variant] for variant in ("bf16", "fp16") if variant.upper() in abilities][:1]
        if model.image_kind == "plain":
            if "BF16" in abilities:
                self.ladders.append([_MIXED])
            self.ladders.append(list(_INT8_LADDER))

    def load(self, variant: str, calibration: Array | None = None, exported: Path | None = None) -> Run:
        if exported:
            return self._compile(exported, variant)
        if self._model.image_kind == "traced":
            return self._compile(self._model.folder / IMAGE_GRAPH, variant)
        file, settings = Weights(self._model.folder / IMAGE_WEIGHTS), self._model.manifest()["image"]
        with file.streamed():
            weights, int8 = plain_names(file), {}
            if variant in _INT8_VARIANTS:
                if calibration is None:
                    raise ValueError(f"the record of {variant} lacks its compiled graph")
                int8 = without_worst(quantize_tower(weights, settings, calibration), _INT8_VARIANTS[variant])
                return_freed_memory()
            run = self._compile(build_graph(weights, settings, self._model.frame, int8), variant)
            if not int8:  # With a free batch size, the weights are not read until the first call.
                run(np.zeros((1, self._model.frame.height, self._model.frame.width, 3), np.uint8))
        return run

    def buffer(self, shape: tuple[int, ...]) -> Array:
        return np.empty(shape, np.uint8)

    def load_exact(self) -> Run:
        return open_exact_tower(self._model)

    def export(self, variant: str, run: Run) -> memoryview | None:
        assert isinstance(run, CompiledGraph)
        return run.export() if variant in _INT8_VARIANTS else None

    def _compile(self, graph: object, variant: str) -> CompiledGraph:
        float_type = _FLOAT_TYPES.get(variant, "f32")
        return CompiledGraph(graph, float_type, self._threads, self.streams, fuses=variant != _MIXED)


def _cpu_features() -> str:
    """A virtual machine's CPU may have the same name on hosts with other instructions."""
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        flags = next((line.split() for line in lines if line.startswith(("flags", "Features"))), [])
        return " ".join(
            sorted(flag for flag in flags if flag.startswith(("avx", "amx", "asimd", "sve", "i8mm")))
        )
    return ""
