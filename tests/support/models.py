"""A tiny open_clip model, written without torch, that keeps tests quick."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

WIDTH, TEXT_WIDTH, DIMENSIONS, LAYERS, SIZE, PATCH = 64, 32, 64, 2, 32, 8
TINY_CONFIG = {
    "model_cfg": {
        "embed_dim": DIMENSIONS,
        "vision_cfg": {
            "image_size": SIZE,
            "layers": LAYERS,
            "width": WIDTH,
            "head_width": 16,
            "patch_size": PATCH,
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


def write_tiny_model(folder, seed=0):
    """32 px, two layers, 64 dimensions. Its vectors mean nothing, but differ with a picture's colours."""
    random = np.random.default_rng(seed)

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
        "visual.conv1.weight": noise(WIDTH, 3, PATCH, PATCH, scale=0.1),
        "visual.class_embedding": noise(WIDTH, scale=0.3),
        "visual.positional_embedding": noise((SIZE // PATCH) ** 2 + 1, WIDTH, scale=0.3),
        "visual.proj": noise(WIDTH, DIMENSIONS, scale=WIDTH**-0.5),
        **norm("visual.ln_pre", WIDTH),
        **blocks("visual.", WIDTH),
        **norm("visual.ln_post", WIDTH),
        "token_embedding.weight": noise(49408, TEXT_WIDTH, scale=0.3),
        "positional_embedding": noise(77, TEXT_WIDTH, scale=0.1),
        "text_projection": noise(TEXT_WIDTH, DIMENSIONS, scale=TEXT_WIDTH**-0.5),
        **blocks("", TEXT_WIDTH),
        **norm("ln_final", TEXT_WIDTH),
        "logit_scale": np.array(4.6, np.float32),
    }
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps(TINY_CONFIG))


def tiny_model(seed=0):
    """The name of a tiny model that all tests share. Write your own if you mean to change its files."""
    recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    folder = Path(__file__).resolve().parents[2] / ".pytest_cache" / "models" / f"tiny-{seed}-{recipe}"
    if not folder.exists():
        staging = folder.with_name(f"{folder.name}.{os.getpid()}")
        write_tiny_model(staging, seed)
        try:
            staging.rename(folder)
        except OSError:  # Another test process got there first.
            shutil.rmtree(staging)
    return f"local-dir:{folder}"
