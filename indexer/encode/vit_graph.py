"""A plain image tower as an OpenVINO graph, built from its weights: bytes in, vectors out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from indexer.encode.openvino_graph import import_openvino
from indexer.encode.quantize import GELU_FLOOR, PATCH_LAYER, Int8Layer, patch_layer, zero_level
from indexer.encode.transformer import EPSILON, QUICK_GELU_SLOPE, Shape
from indexer.encode.weights import Array
from indexer.frame import Frame

openvino = import_openvino()
ops = openvino.opset13
Node = Any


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
        self._width = len(weights["class_embedding"])

    def tower(self, pixels: Node, frame: Frame) -> Node:
        x = self._embed(pixels, frame)
        if "ln_pre.weight" in self._weights:
            x = self._layer_norm(x, "ln_pre.")
        blocks = self._shape.blocks()
        for block in blocks:
            x = self._block(x, block, is_last=block == blocks[-1])
        pooled = ops.squeeze(self._layer_norm(x, "ln_post."), _integers(1))
        return ops.matmul(pooled, _constant(self._weights["proj"]), False, False)

    def _embed(self, pixels: Node, frame: Frame) -> Node:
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
        offsets[0] += self._weights["class_embedding"]
        return ops.add(ops.pad(x, _integers(0, 1, 0), _integers(0, 0, 0), "constant"), _constant(offsets))

    def _block(self, x: Node, block: str, *, is_last: bool) -> Node:
        normalised, name, width = self._layer_norm(x, f"{block}ln_1."), f"{block}attn.in_proj_", self._width
        if is_last:  # Only the class token is read from here on. The others are just keys and values.
            x = _class_token(x)
            query = self._linear(_class_token(normalised), name, slice(width))
            key, value = ops.split(self._linear(normalised, name, slice(width, None)), 2, 2).outputs()
        else:
            query, key, value = ops.split(self._linear(normalised, name), 2, 3).outputs()
        heads, swap = self._shape.heads, (0, 2, 1, 3)
        parts = [
            ops.transpose(_reshape(part, 0, 0, heads, width // heads), _integers(*swap))
            for part in (query, key, value)
        ]
        mixed = ops.transpose(ops.scaled_dot_product_attention(*parts), _integers(*swap))
        x = ops.add(x, self._linear(_reshape(mixed, 0, 0, width), f"{block}attn.out_proj."))
        hidden = self._linear(self._layer_norm(x, f"{block}ln_2."), f"{block}mlp.c_fc.")
        hidden = (
            ops.swish(hidden, _constant(QUICK_GELU_SLOPE))
            if self._shape.quick_gelu
            else ops.gelu(hidden, "erf")
        )
        return ops.add(x, self._linear(hidden, f"{block}mlp.c_proj."))

    def _layer_norm(self, x: Node, name: str) -> Node:
        x = ops.mvn(x, _integers(-1), True, EPSILON, "inside_sqrt")
        x = ops.multiply(x, _constant(self._weights[f"{name}weight"]))
        return ops.add(x, _constant(self._weights[f"{name}bias"]))

    def _linear(self, x: Node, name: str, rows: slice = slice(None)) -> Node:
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


def _multiply_bytes(levels: Node, weight: Array, scale: Array, bias: Array) -> Node:
    """`round(levels) @ (weight × scale).T + bias` on integer kernels.

    It is written as a 1×1 convolution: without VNNI, OpenVINO's int8 matrix product is no quicker than fp32.
    """
    levels = ops.transpose(ops.unsqueeze(levels, _integers(1)), _integers(0, 3, 1, 2))
    low, high = _constant(0), _constant(255)
    kernel = ops.convert(_constant(weight[:, :, None, None], np.int8), np.float32)
    kernel = ops.multiply(kernel, _constant(scale[:, None, None, None]))
    product = ops.convolution(
        ops.fake_quantize(levels, low, high, low, high, 256), kernel, [1, 1], [0, 0], [0, 0], [1, 1]
    )
    product = ops.add(product, _constant(bias[None, :, None, None]))
    return ops.squeeze(ops.transpose(product, _integers(0, 2, 3, 1)), _integers(1))


def _class_token(x: Node) -> Node:
    return ops.slice(x, _integers(0), _integers(1), _integers(1), _integers(1))


def _reshape(x: Node, *sizes: int) -> Node:
    """A size of 0 keeps that axis as it is."""
    return ops.reshape(x, _integers(*sizes), True)


def _constant(value: Array | float, dtype: type = np.float32) -> Node:
    array: Array = np.asarray(value, dtype, order="C")
    return ops.constant(array, shared_memory=array.ndim > 0)


def _integers(*values: int) -> Node:
    return ops.constant(np.array(values, np.int64))
