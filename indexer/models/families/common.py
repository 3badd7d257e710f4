"""What the families share."""

import re
from collections.abc import Mapping

import numpy as np

from indexer.encode.weights import Array
from indexer.models.model_files import JsonObject

_GELU_FORMS = {"gelu": "none", "gelu_pytorch_tanh": "tanh", "gelu_new": "tanh"}
# The size of a ViT-B, which most configs take as their default.
BASE: JsonObject = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
}


class UnsupportedError(Exception):
    """Its text says what the model has that we cannot run, and follows "with"."""


def gelu_form(config: JsonObject) -> str:
    """As torch's `approximate` calls it."""
    if config["hidden_act"] not in _GELU_FORMS:
        raise UnsupportedError(f"the activation {config['hidden_act']}")
    return _GELU_FORMS[config["hidden_act"]]


def mlp_ratio(config: JsonObject) -> float:
    """The libraries multiply the width by it and round down, so it aims at the middle."""
    return float((config["intermediate_size"] + 0.5) / config["hidden_size"])


def tower(config: JsonObject) -> JsonObject:
    """The settings that open_clip's own image and text transformers have in common."""
    settings = {
        "width": config["hidden_size"],
        "layers": config["num_hidden_layers"],
        "mlp_ratio": mlp_ratio(config),
        "norm_kwargs": {"eps": config["layer_norm_eps"]},
    }
    if config["hidden_act"] != "quick_gelu":
        settings["act_kwargs"] = {"approximate": gelu_form(config)}
    return settings


def vision_tower(config: JsonObject, size: list[int]) -> JsonObject:
    head_width = config["hidden_size"] // config["num_attention_heads"]
    return tower(config) | {"image_size": size, "patch_size": config["patch_size"], "head_width": head_width}


def text_tower(config: JsonObject) -> JsonObject:
    return tower(config) | {
        "heads": config["num_attention_heads"],
        "context_length": config["max_position_embeddings"],
        "vocab_size": config["vocab_size"],
    }


def renamed(
    tensors: Mapping[str, Array], parts: tuple[str, ...], rules: Mapping[str, str]
) -> dict[str, Array]:
    """Each layer's query, key and value, named by `parts`, become one tensor. Then each rule is applied."""
    result = {}
    for name, tensor in tensors.items():
        if name.endswith("position_ids") or any(part in name for part in parts[1:]):
            continue  # Tables of positions that are no weights go too.
        if parts[0] in name:
            tensor = np.concatenate([tensors[name.replace(parts[0], part)] for part in parts])
            name = name.replace(parts[0], ".in_proj_")
        for pattern, replacement in rules.items():
            name = re.sub(pattern, replacement, name)
        result[name] = tensor
    return result
