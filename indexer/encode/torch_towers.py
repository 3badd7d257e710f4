"""open_clip's towers as torch modules that take what we hand around: uint8 pixels, and tokens.

As a process, it answers a search's queries with a tower that did not convert.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import open_clip
import torch

from indexer.encode.conversion import CONFIG_FILE, IMAGE_WEIGHTS, TEXT_WEIGHTS, TIMM, read_manifest
from indexer.encode.weights import Weights
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

_NO_TEXT = {"context_length": 1, "vocab_size": 1, "width": 8, "heads": 1, "layers": 1}


class PixelTower(torch.nn.Module):
    """Normalises on the tower's own device, so that only bytes are uploaded."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, visual: torch.nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.visual = visual
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self.visual((pixels.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) / self.std)
        pooled: torch.Tensor = output[0] if isinstance(output, tuple) else output  # CoCa adds its tokens.
        return pooled.float()


class TokenTower(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> Any:
        return self.model.encode_text(tokens)


def create_empty_model(folder: Path, **changes: Any) -> Any:
    """Both towers of a conversion's architecture, with random weights that the caller must replace."""
    return open_clip.create_model(
        f"local-dir:{folder}", load_weights=False, pretrained_text=False, **changes
    ).eval()


def create_timm_model(arguments: dict[str, Any], weights: Path | None = None) -> Any:
    """Without its classifier. timm itself reads `weights`, since it renames those of older releases."""
    import timm

    source = weights and {"file": str(weights), "custom_load": False}
    given = arguments | {"num_classes": 0, "pretrained": bool(weights), "pretrained_cfg_overlay": source}
    return timm.create_model(**given).eval()


def create_image_tower(config: dict[str, Any]) -> Any:
    """With random weights, and no memory for a text tower."""
    if TIMM in config:
        return create_timm_model(config[TIMM])
    vision = config["vision_cfg"] | {"timm_model_pretrained": False}
    return open_clip.CLIP(
        config["embed_dim"], vision, _NO_TEXT, config.get("quick_gelu", False)
    ).visual.eval()


def load_pixel_tower(folder: Path, settings: dict[str, Any]) -> PixelTower:
    """The image tower alone, from the conversion, with no network."""
    visual = create_image_tower(json.loads((folder / CONFIG_FILE).read_bytes())["model_cfg"])
    load_weights(visual, Weights(folder / IMAGE_WEIGHTS))
    return PixelTower(visual, settings["mean"], settings["std"]).eval()


def load_weights(module: torch.nn.Module, weights: Weights) -> None:
    """Every weight is replaced or this raises. The file is never in memory as a whole."""
    with weights.streamed():
        module.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})


def main(channel: Channel) -> None:
    folder, tower = channel.receive()
    torch.set_grad_enabled(False)
    if tower == "image":
        pixel_tower = load_pixel_tower(folder, read_manifest(folder)["image"])
        while True:
            channel.send(pixel_tower(torch.tensor(channel.receive())).numpy())
    model, tokenize = create_empty_model(folder), open_clip.get_tokenizer(f"local-dir:{folder}")
    model.visual = None
    load_weights(model, Weights(folder / TEXT_WEIGHTS))
    while True:
        channel.send(model.encode_text(tokenize([channel.receive()]))[0].numpy())


if __name__ == "__main__":
    serve(main)
