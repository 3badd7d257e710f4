"""OpenVINO graphs: any one compiled to share the cores with the decoders, and a plain image tower's, built
from its weights."""

import queue
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from indexer.encode.devices import CPU_BATCH
from indexer.encode.quantize import GELU_FLOOR, PATCH_LAYER, Int8Layer, patch_layer, zero_level
from indexer.encode.transformer import POOL, QUICK_GELU_SLOPE, Shape, pool_query
from indexer.encode.weights import Array, MappedFile
from indexer.spec.frame import Frame

_CONVERTER = "openvino.tools.ovc"


def _import_openvino() -> Any:
    """Leaves out OpenVINO's converter, which doubles the time of the import. Only a conversion needs it."""
    hide = "openvino" not in sys.modules
    if hide:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hide:
            del sys.modules[_CONVERTER]
    return openvino


openvino = _import_openvino()
# One for the process. Each core installs a stack for signals, and as it ends frees it and puts back the one
# before. If two end oldest first, that one is freed already, and the next signal is a segmentation fault.
core = openvino.Core()
ops = openvino.opset13
Op = Any


class CompiledGraph:
    """Up to `streams` threads can call it at once. With no `threads` given, it takes every core."""

    def __init__(
        self, graph: Any, float_type: str, threads: int = 0, streams: int = 1, *, fuses: bool = True
    ) -> None:
        """`graph` is an OpenVINO model, a model's file, or a `.blob` that `export` wrote."""
        options = {
            "INFERENCE_PRECISION_HINT": float_type,
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": streams,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
        }
        if not fuses:
            options["SNIPPETS_MODE"] = "DISABLE"
        if isinstance(graph, Path) and graph.suffix == ".blob":
            # OpenVINO reads from this memory for as long as the graph lives, and does not keep it alive.
            self._blob = MappedFile(graph)
            with self._blob.streamed():
                blob = openvino.Tensor(np.frombuffer(self._blob.bytes, np.uint8), shared_memory=True)
                self._compiled = core.import_model(blob, "CPU", options)
        else:
            self._compiled = core.compile_model(graph, "CPU", options)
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


def build_graph(
    weights: Mapping[str, Array], settings: dict[str, Any], frame: Frame, int8: Mapping[str, Int8Layer]
) -> Any:
    """Layers that `int8` lacks stay in floating point."""
    # Only a fixed shape lets OpenVINO drop the transposes around int8 layers. A batch is no quicker.
    pixels = ops.parameter([1 if int8 else -1, frame.height, frame.width, 3], np.uint8)
    return openvino.Model([_Builder(weights, settings, int8).tower(pixels, frame)], [pixels])


class _Builder:
    def __init__(
        self, weights: Mapping[str, Array], settings: dict[str, Any], int8: Mapping[str, Int8Layer]
    ) -> None:
        self._weights, self._settings, self._int8 = weights, settings, int8
        self._shape = Shape(*settings["shape"])
        self._width, self._has_class_token = len(weights["conv1.weight"]), "class_embedding" in weights

    def tower(self, pixels: Op, frame: Frame) -> Op:
        x = self._embed(pixels, frame)
        if "ln_pre.weight" in self._weights:
            x = self._layer_norm(x, "ln_pre.")
        blocks = self._shape.blocks()
        for block in blocks:
            x = self._block(x, block, is_last=self._has_class_token and block == blocks[-1])
        x = self._layer_norm(x, "ln_post.")
        if not self._has_class_token:
            return ops.squeeze(self._pool(x), _integers(1))
        return ops.matmul(ops.squeeze(x, _integers(1)), _constant(self._weights["proj"]), False, False)

    def _embed(self, pixels: Op, frame: Frame) -> Op:
        height, width = self._weights["conv1.weight"].shape[2:]
        rows, columns = frame.height // height, frame.width // width
        if (rows * height, columns * width) != (frame.height, frame.width):
            ends = _integers(rows * height, columns * width)
            pixels = ops.slice(pixels, _integers(0, 0), ends, _integers(1, 1), _integers(1, 2))
        patches = _reshape(pixels, 0, rows, height, columns, width * 3)
        patches = _reshape(
            ops.transpose(patches, _integers(0, 1, 3, 2, 4)), 0, rows * columns, height * width * 3
        )
        patches = ops.convert(patches, np.float32)
        if layer := self._int8.get(PATCH_LAYER):
            x = _multiply_bytes(patches, layer.weight, layer.scale, layer.bias)
        else:
            weight, bias = patch_layer(self._weights, self._settings)
            x = ops.add(ops.matmul(patches, _constant(weight), False, True), _constant(bias))
        offsets = self._weights["positional_embedding"].copy()
        if not self._has_class_token:
            return ops.add(x, _constant(offsets))
        offsets[0] += self._weights["class_embedding"]
        return ops.add(ops.pad(x, _integers(0, 1, 0), _integers(0, 0, 0), "constant"), _constant(offsets))

    def _block(self, x: Op, block: str, *, is_last: bool) -> Op:
        normalised, name, width = self._layer_norm(x, f"{block}ln_1."), f"{block}attn.in_proj_", self._width
        if is_last:  # Only the class token is read from here on. The others are just keys and values.
            x = _first_token(x)
            query = self._linear(_first_token(normalised), name, slice(width))
            key, value = ops.split(self._linear(normalised, name, slice(width, None)), 2, 2).outputs()
        else:
            query, key, value = ops.split(self._linear(normalised, name), 2, 3).outputs()
        x = ops.add(x, self._linear(self._attend(query, key, value), f"{block}attn.out_proj."))
        return self._feed_forward(x, block)

    def _pool(self, x: Op) -> Op:
        key, value = ops.split(self._linear(x, f"{POOL}kv."), 2, 2).outputs()
        query = ops.broadcast(_constant(pool_query(self._weights)), ops.shape_of(_first_token(x)))
        return self._feed_forward(self._linear(self._attend(query, key, value), f"{POOL}proj."), POOL)

    def _attend(self, *parts: Op) -> Op:
        heads, width, swap = self._shape.heads, self._width, (0, 2, 1, 3)
        by_head = [
            ops.transpose(_reshape(part, 0, 0, heads, width // heads), _integers(*swap)) for part in parts
        ]
        mixed = ops.transpose(ops.scaled_dot_product_attention(*by_head), _integers(*swap))
        return _reshape(mixed, 0, 0, width)

    def _feed_forward(self, x: Op, block: str) -> Op:
        hidden = self._linear(self._layer_norm(x, f"{block}ln_2."), f"{block}mlp.c_fc.")
        hidden = (
            ops.swish(hidden, _constant(QUICK_GELU_SLOPE))
            if self._shape.quick_gelu
            else ops.gelu(hidden, "tanh" if self._shape.tanh_gelu else "erf")
        )
        return ops.add(x, self._linear(hidden, f"{block}mlp.c_proj."))

    def _layer_norm(self, x: Op, name: str) -> Op:
        x = ops.mvn(x, _integers(-1), True, self._shape.epsilon, "inside_sqrt")
        x = ops.multiply(x, _constant(self._weights[f"{name}weight"]))
        return ops.add(x, _constant(self._weights[f"{name}bias"]))

    def _linear(self, x: Op, name: str, rows: slice = slice(None)) -> Op:
        layer = self._int8.get(name)
        if layer is None:
            product = ops.matmul(x, _constant(self._weights[f"{name}weight"][rows]), False, True)
            return ops.add(product, _constant(self._weights[f"{name}bias"][rows]))
        # Each token is stretched to fill a byte, so that a fixed quantisation serves them all.
        zero = zero_level(name)
        x = ops.multiply(x, _constant(layer.gain))
        if zero < 128:
            largest, least_step = ops.reduce_max(x, _integers(-1), True), -GELU_FLOOR / zero
        else:
            x = ops.add(x, _constant(-layer.centre * layer.gain))
            largest, least_step = ops.reduce_max(ops.abs(x), _integers(-1), True), 1e-9
        step = ops.maximum(ops.multiply(largest, _constant(1 / (255 - zero))), _constant(least_step))
        levels = ops.add(ops.multiply(x, ops.divide(_constant(1), step)), _constant(zero))
        weight, scale = layer.weight[rows], layer.scale[rows]
        product = _multiply_bytes(levels, weight, scale, -zero * scale * weight.sum(1, dtype=np.int32))
        return ops.add(ops.multiply(product, step), _constant(layer.bias[rows]))


def _multiply_bytes(levels: Op, weight: Array, scale: Array, bias: Array) -> Op:
    """`round(levels) @ (weight × scale).T + bias` on integer kernels.

    It is written as a 1×1 convolution: without VNNI, OpenVINO's int8 matrix product is no quicker than fp32.
    """
    low, high = _constant(0), _constant(255)
    levels = ops.fake_quantize(levels, low, high, low, high, 256)  # First, to join the steps before it.
    levels = ops.transpose(ops.unsqueeze(levels, _integers(1)), _integers(0, 3, 1, 2))
    kernel = ops.convert(_constant(weight[:, :, None, None], np.int8), np.float32)
    kernel = ops.multiply(kernel, _constant(scale[:, None, None, None]))
    product = ops.convolution(levels, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    product = ops.add(product, _constant(bias[None, :, None, None]))
    return ops.squeeze(ops.transpose(product, _integers(0, 2, 3, 1)), _integers(1))


def _first_token(x: Op) -> Op:
    return ops.slice(x, _integers(0), _integers(1), _integers(1), _integers(1))


def _reshape(x: Op, *sizes: int) -> Op:
    """A size of 0 keeps that axis as it is."""
    return ops.reshape(x, _integers(*sizes), True)


def _constant(value: Array | float, dtype: type = np.float32) -> Op:
    array: Array = np.asarray(value, dtype, order="C")
    return ops.constant(array, shared_memory=array.ndim > 0)


def _integers(*values: int) -> Op:
    return ops.constant(np.array(values, np.int64))
