"""A tiny open_clip model and a tokenizer, both random: they need no download and mean nothing."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

_WEIGHTS, _CONFIG = "open_clip_model.safetensors", "open_clip_config.json"
WIDTH, TEXT_WIDTH, LAYERS, SIZE, _PATCHES_ACROSS = 64, 32, 2, 32, 4


def write_gemma_like_tokenizer(folder: Path, size: int) -> None:
    """With the rules of SigLIP2's, and random tokens. Each cut of a token into two others is a merge."""
    random, marks = np.random.default_rng(0), ["<pad>", "<eos>", "<bos>", "<unk>"]
    tokens = dict.fromkeys([*marks, *(f"<0x{byte:02X}>" for byte in range(256))])
    scripts = [["▁", *letters] for letters in ("abcdefghiklmnorstuäß", "абвеклнопся", "海辺犬を走る")]
    tokens |= dict.fromkeys(letter for script in scripts for letter in script)
    while len(tokens) < size:
        script = scripts[random.integers(len(scripts))]
        left, right = (script[int(len(script) ** share) - 1] for share in random.random(2))
        if len(token := left + right) <= 16 and token not in tokens:
            tokens[token] = None
            script.append(token)
    cuts = ([token[:cut], token[cut:]] for token in tokens for cut in range(1, len(token)))
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    text, end = {"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "<eos>", "type_id": 0}}
    space = {"pattern": {"String": " "}}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": number, "content": mark, **flags} for number, mark in enumerate(marks)],
        "normalizer": {"type": "Replace", **space, "content": "▁"},
        "pre_tokenizer": {"type": "Split", **space, "behavior": "MergedWithPrevious", "invert": False},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [text, end],
            "pair": [text, end, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<eos>": {"id": "<eos>", "ids": [1], "tokens": ["<eos>"]}},
        },
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "fuse_unk": True,
            "byte_fallback": True,
            "vocab": {token: number for number, token in enumerate(tokens)},
            "merges": [halves for halves in cuts if all(half in tokens for half in halves)],
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>", "eos_token": "<eos>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write_tiny_model(folder: str | Path, seed: int = 0, dimensions: int = 64, size: int = SIZE) -> None:
    """Two layers, written without torch. Its vectors differ with a picture's colours."""
    random, patch = np.random.default_rng(seed), size // _PATCHES_ACROSS

    def noise(*shape, scale):
        return (random.standard_normal(shape) * scale).astype(np.float32)

    def norm(name, width):
        return {f"{name}.weight": 1 + noise(width, scale=0.1), f"{name}.bias": noise(width, scale=0.02)}

    def blocks(prefix, width):
        sizes = {
            "attn.in_proj_": (3, 1),
            "attn.out_proj.": (1, 1),
            "mlp.c_fc.": (4, 1),
            "mlp.c_proj.": (1, 4),
        }
        tensors = {}
        for layer in range(LAYERS):
            block = f"{prefix}transformer.resblocks.{layer}."
            tensors |= norm(f"{block}ln_1", width) | norm(f"{block}ln_2", width)
            for name, (rows, columns) in sizes.items():
                gain = 0.5 if name == "mlp.c_proj." else 1.5
                tensors[f"{block}{name}weight"] = noise(
                    rows * width, columns * width, scale=gain * (columns * width) ** -0.5
                )
                tensors[f"{block}{name}bias"] = noise(rows * width, scale=0.02)
        return tensors

    tensors = {
        "visual.conv1.weight": noise(WIDTH, 3, patch, patch, scale=0.1),
        "visual.class_embedding": noise(WIDTH, scale=0.3),
        "visual.positional_embedding": noise(_PATCHES_ACROSS**2 + 1, WIDTH, scale=0.3),
        "visual.proj": noise(WIDTH, dimensions, scale=WIDTH**-0.5),
        **norm("visual.ln_pre", WIDTH),
        **blocks("visual.", WIDTH),
        **norm("visual.ln_post", WIDTH),
        "token_embedding.weight": noise(49408, TEXT_WIDTH, scale=0.3),
        "positional_embedding": noise(77, TEXT_WIDTH, scale=0.1),
        "text_projection": noise(TEXT_WIDTH, dimensions, scale=TEXT_WIDTH**-0.5),
        **blocks("", TEXT_WIDTH),
        **norm("ln_final", TEXT_WIDTH),
        "logit_scale": np.array(4.6, np.float32),
    }
    config = {
        "model_cfg": {
            "embed_dim": dimensions,
            "vision_cfg": {
                "image_size": size,
                "layers": LAYERS,
                "width": WIDTH,
                "head_width": 16,
                "patch_size": patch,
            },
            "text_cfg": {
                "context_length": 77,
                "vocab_size": 49408,
                "width": TEXT_WIDTH,
                "heads": 2,
                "layers": LAYERS,
            },
        },
        "preprocess_cfg": {"interpolation": "bicubic", "resize_mode": "shortest"},
    }
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / _WEIGHTS)
    (folder / _CONFIG).write_text(json.dumps(config))
