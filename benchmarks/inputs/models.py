"""Models as open_clip loads them: with random weights for timing, and `siglip` for quality."""

import json
import shutil
from pathlib import Path

from benchmarks.harness import kept, say
from indexer.encode.weights import Weights, write_weights
from indexer.models.families import siglip
from indexer.models.sources import download_files
from indexer.spec.model_names import DEFAULT_MODEL, FALLBACK_MODEL
from tests.support.random_models import write_gemma_like_tokenizer

ARCHITECTURE = "ViT-B-32-256"
_WEIGHTS, _CONFIG = "open_clip_model.safetensors", "open_clip_config.json"


def default_shape(work: Path) -> str:
    """A name for `--model`."""
    return f"local-dir:{full_size_model(work, DEFAULT_MODEL.partition('/')[0])}"


def full_size_model(work: Path, name: str = ARCHITECTURE) -> Path:
    """In the shape of `light` or another of open_clip's, so it costs as much."""

    def write(folder: Path) -> None:
        import open_clip
        import torch
        from safetensors.torch import save_file as save_tensors

        torch.manual_seed(0)
        config = {"model_cfg": open_clip.get_model_config(name)}
        save_tensors(open_clip.create_model(name).state_dict(), folder / _WEIGHTS)
        if "SigLIP" in name:
            config["preprocess_cfg"] = {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"}
            write_gemma_like_tokenizer(folder, config["model_cfg"]["text_cfg"]["vocab_size"])
        (folder / _CONFIG).write_text(json.dumps(config))

    return kept(work / ("random-model" if name == ARCHITECTURE else f"random-{name}"), write)


def open_clip_folder(work: Path) -> Path:
    """`siglip`, with open_clip's own description of the model."""

    def write(folder: Path) -> None:
        import open_clip

        from indexer.models.hub import Hub

        files = download_files(FALLBACK_MODEL, Hub(say))
        architecture, listing = open_clip.get_model_config("ViT-B-16-SigLIP"), ("ViT-B-16-SigLIP", "webli")
        published = open_clip.get_pretrained_cfg(*listing)
        preprocessing = {key: published[key] for key in ("mean", "std", "interpolation", "resize_mode")}
        config = {"model_cfg": architecture, "preprocess_cfg": preprocessing}
        (folder / "open_clip_config.json").write_text(json.dumps(config))
        tensors = siglip.tensors(Weights(files.weights), architecture)
        write_weights(folder / "open_clip_model.safetensors", tensors)
        for path in files.tokenizer_files:
            shutil.copyfile(path, folder / path.name)

    return kept(work / "siglip-for-open_clip", write)
