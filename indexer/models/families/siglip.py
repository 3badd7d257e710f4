"""SigLIP, as timm's image tower and open_clip's text tower. SigLIP 2 at a fixed size has the same layers."""

from collections.abc import Mapping

from indexer.encode.tokenizer import HUB_TOKENIZER_FILE
from indexer.encode.weights import Array
from indexer.models.families import common
from indexer.models.model_files import JsonObject

PROCESSOR = {"size": {"height": 224, "width": 224}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
_EPSILON = 1e-6
_BOTH = common.BASE | {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": _EPSILON}
_VISION = _BOTH | {"patch_size": 16}
_TEXT = _BOTH | {"vocab_size": 32000, "max_position_embeddings": 64}
_GEMMA_WORDS = 256_000  # SigLIP 2's tokenizer, which keeps punctuation.
_RENAMES = {
    r"^vision_model\.(embeddings\.)?": "visual.trunk.",
    r"trunk\.patch_embedding": "trunk.patch_embed.proj",
    r"trunk\.position_embedding\.weight": "trunk.pos_embed",
    r"trunk\.post_layernorm": "trunk.norm",
    r"trunk\.head": "trunk.attn_pool",
    r"attn_pool\.probe": "attn_pool.latent",
    r"attn_pool\.attention\.out_proj": "attn_pool.proj",
    r"attn_pool\.layernorm": "attn_pool.norm",
    r"trunk\.encoder\.layers": "trunk.blocks",
    r"(blocks\.\d+\.)layer_norm": r"\1norm",
    r"(blocks\.\d+\.)self_attn\.out_proj": r"\1attn.proj",
    r"(blocks\.\d+\.)self_attn\.in_proj_": r"\1attn.qkv.",
    r"^text_model\.(embeddings\.)?": "text.",
    r"position_embedding\.weight": "positional_embedding",
    r"final_layer_norm": "ln_final",
    r"text\.head": "text.text_projection",
    r"encoder\.layers": "transformer.resblocks",
    r"layer_norm(\d)": r"ln_\1",
    r"self_attn": "attn",
    r"^(text.*)fc1": r"\1c_fc",
    r"^(text.*)fc2": r"\1c_proj",
}


def architecture(config: JsonObject, size: list[int]) -> JsonObject:
    vision, text = _VISION | (config.get("vision_config") or {}), _TEXT | (config.get("text_config") or {})
    if vision["layer_norm_eps"] != _EPSILON:
        raise common.UnsupportedError(f"a layer_norm_eps of {vision['layer_norm_eps']}")
    common.gelu_form(text)  # Only CLIP may have quick_gelu.
    return {
        "embed_dim": vision["hidden_size"],
        "custom_text": True,
        "init_logit_bias": -10,
        "vision_cfg": {
            "image_size": size,
            "timm_model_name": "vit_base_patch16_siglip_224",
            "timm_pool": "map",
            "timm_proj": "none",
            "timm_model_kwargs": {
                "img_size": size,
                "patch_size": vision["patch_size"],
                "embed_dim": vision["hidden_size"],
                "depth": vision["num_hidden_layers"],
                "num_heads": vision["num_attention_heads"],
                "mlp_ratio": common.mlp_ratio(vision),
                "act_layer": {"none": "gelu", "tanh": "gelu_tanh"}[common.gelu_form(vision)],
            },
        },
        "text_cfg": common.text_tower(text)
        | {
            "no_causal_mask": True,
            "pool_type": "last",
            "proj_bias": True,
            "hf_tokenizer_name": HUB_TOKENIZER_FILE,
            "tokenizer_kwargs": {"clean": "lower" if text["vocab_size"] == _GEMMA_WORDS else "canonicalize"},
        },
    }


def tensors(weights: Mapping[str, Array], architecture: JsonObject) -> dict[str, Array]:
    result = common.renamed(weights, (".q_proj.", ".k_proj.", ".v_proj."), _RENAMES)
    pool, width = "visual.trunk.attn_pool.", architecture["embed_dim"]
    for kind in ("weight", "bias"):
        packed = result.pop(f"{pool}attention.in_proj_{kind}")
        result[f"{pool}q.{kind}"], result[f"{pool}kv.{kind}"] = packed[:width], packed[width:]
    result["visual.trunk.pos_embed"] = result["visual.trunk.pos_embed"][None]
    return result | {name: result[name].reshape(()) for name in ("logit_scale", "logit_bias")}
