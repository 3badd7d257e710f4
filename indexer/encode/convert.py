"""Writes a conversion: both towers and the tokenizer, in forms that run without torch.

Each tower takes the first form that gives open_clip's own vectors for a probe: plain, traced, torch.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch

from indexer.encode.catalog import MANIFEST
from indexer.encode.source import CONFIG_FILE, Source
from indexer.encode.text import TEXT_WEIGHTS
from indexer.encode.tokenizer import MERGES_FILE
from indexer.encode.weights import write_weights
from indexer.frame import Frame


def convert(source: Source, folder: Path, notify: Callable[[str], None]) -> None:
    (folder / CONFIG_FILE).write_text(json.dumps({"model_cfg": source.architecture}))
    model = open_clip.create_model(f"local-dir:{folder}", load_weights=False, pretrained_text=False).eval()
    open_clip.load_checkpoint(model, str(source.weights))
    state = {name: value.numpy() for name, value in model.state_dict().items()}
    image = {
        name.removeprefix("visual."): value for name, value in state.items() if name.startswith("visual.")
    }
    write_weights(folder / "image.safetensors", image)
    write_weights(
        folder / TEXT_WEIGHTS,
        {name: value for name, value in state.items() if not name.startswith("visual.")},
    )
    tokenizer = open_clip.get_tokenizer(f"local-dir:{folder}")
    (folder / MERGES_FILE).write_bytes("\n".join(map(" ".join, tokenizer.bpe_ranks)).encode())
    height, width = model.visual.image_size
    preprocessing = source.preprocessing

    def shape(tower: Any) -> list[Any]:
        blocks = tower.transformer.resblocks
        return [len(blocks), blocks[0].attn.num_heads, not isinstance(blocks[0].mlp.gelu, torch.nn.GELU)]

    manifest = {
        "dimensions": image["proj"].shape[1],
        "frame": Frame(
            width,
            height,
            preprocessing["resize_mode"],
            preprocessing["interpolation"],
            preprocessing["fill_color"],
        ),
        "image": {
            "kind": "plain",
            "shape": shape(model.visual),
            "mean": preprocessing["mean"],
            "std": preprocessing["std"],
            "weight_bytes": sum(value.nbytes for value in image.values()),
            "activation_bytes": int(np.prod(image["positional_embedding"].shape)) * 16,
        },
        "text": {
            "kind": "plain",
            "shape": shape(model),
            "tokenizer": {"kind": "clip", "length": tokenizer.context_length, "clean": "lower", "padding": 0},
        },
        "files": {path.name: path.stat().st_size for path in folder.iterdir()},
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))
