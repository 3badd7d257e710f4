"""`siglip`, whose real weights give every figure of quality, as a model that open_clip itself can load."""

import json
import shutil
from pathlib import Path

from benchmarks.harness import kept, say
from indexer.encode.weights import Weights, write_weights
from indexer.models.families import siglip
from indexer.models.sources import download_files
from indexer.spec.model_names import FALLBACK_MODEL


def open_clip_folder(work: Path) -> Path:
    """With open_clip's own description of the model."""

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
