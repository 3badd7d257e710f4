"""The transformers of CLIP and SigLIP in numpy, on mapped weights under open_clip's names.

Nothing is compiled, so a first answer takes less time than loading a runtime would.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from indexer.encode.weights import Array

QUICK_GELU_SLOPE = 1.702
WORDS = "token_embedding.weight"
POOL = "attn_pool."  # SigLIP has no class token: one learnt query attends to the patches at the end.
_FEW_ROWS, _ONE_TEXT, _STRIP = 16, 77, 32
_WORTH_SHARING = 1 << 19  # Weights in a layer.
# SigLIP's image tower is timm's, which calls the same layers by other names.
_TIMM_NAMES = {
    "patch_embed.proj.": "conv1.",
    "pos_embed": "positional_embedding",
    "blocks.": "transformer.resblocks.",
    "norm.": "ln_post.",
    ".norm1.": ".ln_1.",
    ".norm2.": ".ln_2.",
    ".norm.": ".ln_2.",
    ".attn.qkv.": ".attn.in_proj_",
    ".attn.proj.": ".attn.out_proj.",
    ".fc1.": ".c_fc.",
    ".fc2.": ".c_proj.",
}

Observer = Callable[[str, Array], None]


class Cores(NamedTuple):
    """Threads to share work between. BLAS's own would spin while they wait, beside a build too."""

    number: int = 1
    map: Callable[..., Iterable[Any]] = map


ONE_CORE = Cores()


class Shape(NamedTuple):
    """The defaults are CLIP's."""

    layers: int
    heads: int
    quick_gelu: bool
    tanh_gelu: bool = False
    epsilon: float = 1e-5
    reads_ahead: bool = False  # A text tower that is not causal.

    def blocks(self) -> list[str]:
        return [f"transformer.resblocks.{layer}." for layer in range(self.layers)]


def plain_name(name: str) -> str:
    name = name.removeprefix("trunk.").removeprefix("text.")
    for theirs, ours in _TIMM_NAMES.items():
        if theirs in name if theirs[0] == "." else name.startswith(theirs):
            name = name.replace(theirs, ours)
    return name


def plain_names(weights: Mapping[str, Array]) -> dict[str, Array]:
    return {plain_name(name): array for name, array in weights.items()}


def encode_tokens(
    weights: Mapping[str, Array], shape: Shape, texts: Sequence[Sequence[int]], cores: Cores = ONE_CORE
) -> Array:
    """CLIP's tower is causal and is read at a text's end mark, its highest token: what follows cannot matter.

    SigLIP's is read at the last place, and its padding counts.
    """
    tokens, layers = np.array(texts), _Layers(weights, shape, cores=cores)
    ends = np.full(len(tokens), tokens.shape[1] - 1) if shape.reads_ahead else tokens.argmax(1)
    length = int(ends.max()) + 1
    x = weights[WORDS][tokens[:, :length]] + weights["positional_embedding"][:length]
    if shape.reads_ahead:
        last = layers.norm("ln_final.", layers.blocks(x, read=slice(-1, None))[:, 0])
    else:
        starts = _Starts(tokens[:, :length], ends)
        rows = layers.blocks(starts.distinct(x), starts)[0]
        last = layers.norm("ln_final.", rows[starts.rows[np.arange(len(tokens)), ends]])
    if "text_projection.bias" in weights:
        return layers.linear("text_projection.", last)
    vectors: Array = last @ weights["text_projection"]
    return vectors


def encode_pixels(
    weights: Mapping[str, Array],
    shape: Shape,
    pixels: Array,
    mean: Sequence[float],
    std: Sequence[float],
    observe: Observer | None = None,
) -> Array:
    """`observe` is shown the name and the input of each linear layer that works on all the patches."""
    normalised = (pixels / np.float32(255) - np.array(mean, np.float32)) / np.array(std, np.float32)
    kernel, layers = weights["conv1.weight"], _Layers(weights, shape, observe)
    width, _, patch_height, patch_width = kernel.shape
    count, rows, columns = (
        len(normalised),
        normalised.shape[1] // patch_height,
        normalised.shape[2] // patch_width,
    )
    covered = normalised[:, : rows * patch_height, : columns * patch_width]
    patches = covered.reshape(count, rows, patch_height, columns, patch_width, 3).transpose(0, 1, 3, 5, 2, 4)
    x = (patches.reshape(count * rows * columns, -1) @ kernel.reshape(width, -1).T).reshape(count, -1, width)
    if "class_embedding" not in weights:
        x += weights["conv1.bias"] + weights["positional_embedding"]
        return layers.pool(layers.norm("ln_post.", layers.blocks(x)))
    x = np.concatenate([np.broadcast_to(weights["class_embedding"], (count, 1, width)), x], axis=1)
    x += weights["positional_embedding"]
    if "ln_pre.weight" in weights:
        x = layers.norm("ln_pre.", x)
    vectors: Array = layers.norm("ln_post.", layers.blocks(x)[:, 0]) @ weights["proj"]
    return vectors


def pool_query(weights: Mapping[str, Array]) -> Array:
    """It is the same for every picture."""
    query: Array = weights[f"{POOL}latent"] @ weights[f"{POOL}q.weight"].T + weights[f"{POOL}q.bias"]
    return query


def product(rows: Array, weight: Array) -> Array:
    """`rows @ weight.T`. OpenBLAS first copies a large matrix, which for one query costs more than the sums.

    With AVX-512 it takes small strips as they are. Its kernels go by four rows.
    """
    count, width = rows.shape
    if count > _ONE_TEXT:
        return np.asarray(rows @ weight.T)
    if not 1 < count <= _FEW_ROWS or len(weight) % _STRIP:
        return np.ascontiguousarray((weight @ rows.T).T)  # That way round, the copy is quicker.
    padded = np.zeros((count + -count % 4, width), rows.dtype)
    padded[:count] = rows
    columns = weight.reshape(-1, _STRIP, width) @ padded.T
    return np.ascontiguousarray(columns.reshape(len(weight), -1).T[:count])


def unit_length(vectors: Array) -> Array:
    """A row of zeros, which has no direction, comes out as NaN."""
    with np.errstate(all="ignore"):
        return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32)


class _Starts:
    """In a causal tower a token depends only on those before it, so texts that start alike share work."""

    def __init__(self, tokens: Array, ends: Array) -> None:
        length, known = tokens.shape[1], dict[tuple[int, int], int]()
        self._firsts: list[int] = []
        self.mask = np.triu(np.full((length, length), -np.inf, np.float32), 1)
        self.rows = np.zeros(tokens.shape, np.intp)  # Of each token, among the distinct ones.
        for number, text in enumerate(tokens.tolist()):
            row = -1
            for place, token in enumerate(text[: ends[number] + 1]):
                row = self.rows[number, place] = known.setdefault((row, token), len(known))
                if row == len(self._firsts):
                    self._firsts.append(number * length + place)

    def distinct(self, x: Array) -> Array:
        result: Array = x.reshape(-1, x.shape[-1])[self._firsts][None]
        return result


class _Layers:
    """Each takes and gives `count × tokens × width`."""

    def __init__(
        self,
        weights: Mapping[str, Array],
        shape: Shape,
        observe: Observer | None = None,
        cores: Cores = ONE_CORE,
    ) -> None:
        self._weights, self._shape, self._observe, self._cores = weights, shape, observe, cores
        self._activation = _quick_gelu if shape.quick_gelu else _tanh_gelu if shape.tanh_gelu else _gelu

    def blocks(self, x: Array, starts: _Starts | None = None, read: slice = slice(None)) -> Array:
        """`read` is the tokens that are wanted. To the last block, the others are just keys and values."""
        for block in (blocks := self._shape.blocks()):
            packed = self.linear(f"{block}attn.in_proj_", self.norm(f"{block}ln_1.", x))
            query, key, value = np.split(packed[0, starts.rows] if starts else packed, 3, -1)
            if block == blocks[-1]:
                x, query = x[:, read], query[:, read]
            mixed = self._attend(query, key, value, starts.mask if starts else None)
            x = x + self.linear(f"{block}attn.out_proj.", starts.distinct(mixed) if starts else mixed)
            x = self._feed_forward(block, x)
        return x

    def pool(self, x: Array) -> Array:
        key, value = np.split(self.linear(f"{POOL}kv.", x), 2, -1)
        mixed = self._attend(pool_query(self._weights), key, value, None)
        return self._feed_forward(POOL, self.linear(f"{POOL}proj.", mixed))[:, 0]

    def linear(self, name: str, inputs: Array) -> Array:
        rows = inputs.reshape(-1, inputs.shape[-1])
        if self._observe and len(rows) > len(inputs):
            self._observe(name, rows)
        weight, cores = self._weights[f"{name}weight"], self._cores
        if cores.number > 1 and weight.size >= _WORTH_SHARING:
            step = _STRIP * -(-len(weight) // (_STRIP * cores.number))
            parts = (weight[start : start + step] for start in range(0, len(weight), step))
            outputs: Array = np.hstack(list(cores.map(partial(product, rows), parts)))
        else:
            outputs = product(rows, weight)
        outputs += self._weights[f"{name}bias"]
        return outputs.reshape(*inputs.shape[:-1], -1)

    def norm(self, name: str, x: Array) -> Array:
        result: Array = x - x.mean(-1, keepdims=True)
        result /= np.sqrt(np.square(result).mean(-1, keepdims=True) + self._shape.epsilon)
        result *= self._weights[f"{name}weight"]
        result += self._weights[f"{name}bias"]
        return result

    def _feed_forward(self, block: str, x: Array) -> Array:
        hidden = self.linear(f"{block}mlp.c_fc.", self.norm(f"{block}ln_2.", x))
        result: Array = x + self.linear(f"{block}mlp.c_proj.", self._activation(hidden))
        return result

    def _attend(self, query: Array, key: Array, value: Array, mask: Array | None) -> Array:
        query, key, value = (
            part.reshape(*part.shape[:2], self._shape.heads, -1).swapaxes(1, 2)
            for part in (query, key, value)
        )
        scores = query @ key.swapaxes(-1, -2) * query.shape[-1] ** -0.5
        if mask is not None:
            scores += mask
        scores = np.exp(scores - scores.max(-1, keepdims=True))
        mixed: Array = scores @ value / scores.sum(-1, keepdims=True)
        return mixed.swapaxes(1, 2).reshape(len(mixed), mixed.shape[2], -1)


def _gelu(x: Array) -> Array:
    """numpy has no erf. This is formula 7.1.26 of Abramowitz and Stegun, good to 2e-7."""
    size = np.abs(x)
    t = 1 / (1 + 0.3275911 / 2**0.5 * size)
    tail = t * 1.061405429
    for coefficient in (-1.453152027, 1.421413741, -0.284496736, 0.254829592):
        tail += coefficient
        tail *= t
    tail *= np.exp(-0.5 * size * size)
    result: Array = np.maximum(x, 0) - 0.5 * size * tail
    return result


def _tanh_gelu(x: Array) -> Array:
    result: Array = x * (0.5 + 0.5 * np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))
    return result


def _quick_gelu(x: Array) -> Array:
    result: Array = x * (0.5 + 0.5 * np.tanh(QUICK_GELU_SLOPE / 2 * x))  # A sigmoid that cannot overflow.
    return result
