"""DINOv2, which has an image tower only. Its vector is the class token's.

What it has beyond CLIP's transformer is folded into the weights, so that it runs as that one does, in int8.
"""

import math
from collections.abc import Mapping

import numpy as np

from indexer.encode.weights import Array
from indexer.models.families import clip, common
from indexer.models.model_files import JsonObject

PROCESSOR = clip.PROCESSOR
_DEFAULTS: JsonObject = common.BASE | {
    "mlp_ratio": 4,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
    "patch_size": 14,
}
_RENAMES = {
    r"^dinov2\.": "",  # Under a classifier.
    r"^embeddings\.patch_embeddings\.projection": "conv1",
    r"^layernorm": "ln_post",
    r"^encoder\.layer": "transformer.resblocks",
    r"norm(\d)": r"ln_\1",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.out_proj",
    r"fc1": "c_fc",
    r"fc2": "c_proj",
}


def architecture(config: JsonObject, size: list[int]) -> JsonObject:
    config = _DEFAULTS | config
    if config.get("use_swiglu_ffn"):
        raise common.UnsupportedError("SwiGLU layers")
    if not config.get("qkv_bias", True):
        raise common.UnsupportedError("no bias in its attention")
    common.gelu_form(config)  # Only CLIP may have quick_gelu.
    config["intermediate_size"] = int(config["hidden_size"] * config["mlp_ratio"])
    vision = common.vision_tower(config, size) | {"no_ln_pre": True}
    return {"embed_dim": config["hidden_size"], "vision_cfg": vision}


def tensors(weights: Mapping[str, Array], architecture: JsonObject) -> dict[str, Array]:
    named = common.renamed(weights, (".query.", ".key.", ".value."), _RENAMES)
    result = {
        name: tensor.astype(np.float32, copy=False)
        for name, tensor in named.items()
        if not name.startswith("classifier.") and name != "embeddings.mask_token"
    }
    vision = architecture["vision_cfg"]
    for layer in range(vision["layers"]):
        block = f"transformer.resblocks.{layer}."
        for number, linear in enumerate((f"{block}attn.out_proj.", f"{block}mlp.c_proj."), start=1):
            scale = result.pop(f"{block}layer_scale{number}.lambda1")
            result[f"{linear}weight"] = result[f"{linear}weight"] * scale[:, None]
            result[f"{linear}bias"] = result[f"{linear}bias"] * scale
    positions = result.pop("embeddings.position_embeddings")[0]
    grid = _resized(positions[1:], [side // vision["patch_size"] for side in vision["image_size"]])
    result["positional_embedding"] = np.concatenate([positions[:1], grid + result.pop("conv1.bias")])
    result["class_embedding"] = result.pop("embeddings.cls_token").ravel()
    result["proj"] = np.eye(vision["width"], dtype=np.float32)
    return result


def _resized(positions: Array, grid: list[int]) -> Array:
    """The table is for the size that the model was trained at."""
    import torch

    side, width = math.isqrt(len(positions)), positions.shape[1]
    square = torch.tensor(positions.T.reshape(1, width, side, side))
    return torch.nn.functional.interpolate(square, grid, mode="bicubic").numpy().reshape(width, -1).T
