"""CLIP, as open_clip's own two transformers."""

from collections.abc import Mapping

from indexer.encode.weights import Array
from indexer.models.families import common
from indexer.models.model_files import JsonObject

PROCESSOR = {
    "size": {"shortest_edge": 224},
    "do_center_crop": True,
    "crop_size": 224,
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
}
_BOTH = common.BASE | {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
_VISION = _BOTH | {"patch_size": 32}
_TEXT = _BOTH | {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8}
_TEXT |= {"vocab_size": 49408, "max_position_embeddings": 77}
_RENAMES = {
    r"^vision_model\.(embeddings\.)?": "visual.",
    r"^text_model\.(embeddings\.)?": "",
    r"patch_embedding": "conv1",
    r"position_embedding\.weight": "positional_embedding",
    r"pre_layrnorm": "ln_pre",  # So it is spelled.
    r"post_layernorm": "ln_post",
    r"final_layer_norm": "ln_final",
    r"encoder\.layers": "transformer.resblocks",
    r"layer_norm(\d)": r"ln_\1",
    r"self_attn": "attn",
    r"fc1": "c_fc",
    r"fc2": "c_proj",
}


def architecture(config: JsonObject, size: list[int]) -> JsonObject:
    vision, text = (
        defaults | (config.get(f"{name}_config_dict") or config.get(f"{name}_config") or {})
        for name, defaults in (("vision", _VISION), ("text", _TEXT))
    )
    is_quick = {tower["hidden_act"] == "quick_gelu" for tower in (vision, text)}
    if len(is_quick) > 1:
        raise common.UnsupportedError("quick_gelu in only one of its towers")
    return {
        "embed_dim": config.get("projection_dim", 512),
        "quick_gelu": is_quick.pop(),
        "vision_cfg": common.vision_tower(vision, size),
        "text_cfg": common.text_tower(text),
    }


def tensors(weights: Mapping[str, Array], architecture: JsonObject) -> dict[str, Array]:
    result = common.renamed(weights, (".q_proj.", ".k_proj.", ".v_proj."), _RENAMES)
    result["visual.proj"] = result.pop("visual_projection.weight").T
    result["text_projection"] = result.pop("text_projection.weight").T
    return result | {"logit_scale": result["logit_scale"].reshape(())}
