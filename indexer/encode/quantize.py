"""int8 for the linear layers of a plain image tower, at little cost in fidelity.

Weights get a scale for each row. Activations get one for each token, found as it passes (in the graph),
so that a token with an outlier coarsens only itself and no photo can be clipped. A few real photos
give each input channel's centre and size: a loud channel is turned down, and its weights up to match.
Static scales are hardly quicker and are less faithful.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from indexer.encode.transformer import Shape, encode_pixels
from indexer.encode.weights import Array

PATCH_LAYER = "patches."
GELU_FLOOR = -0.171
_AFTER_GELU = "mlp.c_proj."
# Without VNNI the CPU adds each two neighbouring products in 16 bits, which saturate at 128 × 256.
_PAIR_LIMIT = 150
_PIXEL_PAIR_LIMIT = 127  # Pixels are often 255, where activations stay near 128 or lower.


class Int8Layer(NamedTuple):
    """With `y = (x - centre) × gain`, it computes `y @ (weight × scale).T + bias`."""

    weight: Array
    scale: Array
    bias: Array
    centre: Array
    gain: Array
    error: float  # Of its output on the sample photos, relative to that output's size.


def zero_level(name: str) -> int:
    """The byte that stands for zero. GELU's output is hardly ever negative and mostly next to zero,
    where an inexact zero would add the same error thousands of times over."""
    return 20 if name.endswith(_AFTER_GELU) else 128


def patch_layer(weights: Mapping[str, Array], settings: dict[str, Any]) -> tuple[Array, Array]:
    """The patch embedding as a linear layer on a patch's raw bytes, with the normalisation folded in."""
    mean, std = (255 * np.array(settings[key], np.float32) for key in ("mean", "std"))
    kernel = weights["conv1.weight"].transpose(0, 2, 3, 1) / std
    return kernel.reshape(len(kernel), -1), weights.get("conv1.bias", 0) - (kernel * mean).sum((1, 2, 3))


def quantize_tower(
    weights: Mapping[str, Array], settings: dict[str, Any], photos: Array
) -> dict[str, Int8Layer]:
    layers = {PATCH_LAYER: _quantize_patches(*patch_layer(weights, settings), photos)}

    def observe(name: str, inputs: Array) -> None:
        layers[name] = _quantize(weights[f"{name}weight"], weights[f"{name}bias"], inputs, zero_level(name))

    encode_pixels(weights, Shape(*settings["shape"]), photos, settings["mean"], settings["std"], observe)
    return layers


def without_worst(layers: dict[str, Int8Layer], share: float) -> dict[str, Int8Layer]:
    ranked = sorted(layers, key=lambda name: layers[name].error, reverse=True)
    return {name: layers[name] for name in ranked[round(share * len(ranked)) :]}


def _quantize_patches(weight: Array, bias: Array, photos: Array) -> Int8Layer:
    """Pixels are bytes already, so only the weights are rounded."""
    pairs = np.abs(weight[:, :-1:2]) + np.abs(weight[:, 1::2])
    rounded, scale = _round(weight, pairs.max(1) / _PIXEL_PAIR_LIMIT)
    typical = np.tile(photos.mean((0, 1, 2), dtype=np.float32), weight.shape[1] // 3)
    bias = bias + weight @ typical - rounded @ typical * scale
    return Int8Layer(rounded.astype(np.int8), scale, bias, np.zeros_like(typical), np.ones_like(typical), 0)


def _quantize(weight: Array, bias: Array, inputs: Array, zero: int) -> Int8Layer:
    mean, one_sided = inputs.mean(0), zero < 128
    centre = np.zeros_like(mean) if one_sided else mean
    loudness = np.sqrt(_channel_sizes(inputs - centre) / _channel_sizes(weight))
    gain = np.median(loudness) / loudness
    if one_sided:
        gain = np.minimum(gain, 1)  # GELU's floor must stay a floor.
    balanced = weight / gain
    rounded, scale = _round(balanced, np.abs(balanced[:, :-1:2] + balanced[:, 1::2]).max(1) / _PAIR_LIMIT)
    # For the mean input, the bias makes up for the weights' rounding exactly.
    corrected = bias + weight @ mean - rounded @ ((mean - centre) * gain) * scale

    rows = inputs[:: max(1, len(inputs) // 32)]
    scaled = (rows - centre) * gain
    step = np.abs(scaled).max(1, keepdims=True) / (255 - zero) + 1e-12
    exact = rows @ weight.T + bias
    errors = (np.rint(scaled / step) * step) @ rounded.T * scale + corrected - exact
    error = np.linalg.norm(errors, axis=1) / (np.linalg.norm(exact - exact.mean(0), axis=1) + 1e-12)
    return Int8Layer(rounded.astype(np.int8), scale, corrected, centre, gain, float(error.mean()))


def _channel_sizes(rows: Array) -> Array:
    """How near each column comes to its row's largest value: between the mean and the worst case."""
    squares = np.square(rows)
    squares /= squares.max(1, keepdims=True) + 1e-24
    sizes = np.square(squares, out=squares).mean(0) ** 0.25
    floored: Array = np.maximum(sizes, 0.3 * np.median(sizes) + 1e-6)
    return floored


def _round(weight: Array, least_scale: Array) -> tuple[Array, Array]:
    scale = np.maximum(np.abs(weight).max(1) / 127, least_scale) + np.float32(1e-20)
    return np.rint(weight / scale[:, None]), scale
