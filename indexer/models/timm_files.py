"""A timm model's own files, for `timm:NAME`, `timm:hf-hub:REPO` and `timm:local-dir:PATH`.

It has an image tower only. Its vector is what timm gives without the classifier (`num_classes=0`).
"""

import difflib
from pathlib import Path

from indexer.encode.conversion import TIMM
from indexer.models.hub import Hub
from indexer.models.model_files import JsonObject, ModelFiles, reading
from indexer.report.errors import ModelError
from indexer.spec.model_names import HUB_PREFIX

_CONFIG = "config.json"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_SOURCES = ("url", "file", "state_dict", "hf_hub_id", "hf_hub_filename", "source", "custom_load")


def in_folder(folder: Path) -> ModelFiles:
    architecture, preprocessing = _read_config(folder / _CONFIG)
    if not (weights := next((folder / file for file in _WEIGHTS if (folder / file).is_file()), None)):
        raise ModelError(f"{folder} holds no weights. Put the model's {_WEIGHTS[0]} there.")
    return ModelFiles(weights, architecture, preprocessing, (), folder, (folder / _CONFIG,))


def on_hub(name: str, hub: Hub) -> ModelFiles:
    if name.startswith(HUB_PREFIX):
        repo = name.removeprefix(HUB_PREFIX)
        architecture, preprocessing = _read_config(hub.fetch(repo, _CONFIG))
    else:
        architecture, preprocessing, repo = _look_up(name)
    return ModelFiles(hub.fetch(repo, *_WEIGHTS), architecture, preprocessing, ())


def _look_up(name: str) -> tuple[JsonObject, JsonObject, str]:
    import timm

    known = timm.list_pretrained()
    tagged = [other for other in known if name in (other, other.partition(".")[0])]
    if not tagged:
        close = difflib.get_close_matches(name, known, n=3)
        remedy = f"Did you mean {' or '.join(close)}?" if close else "See timm.list_pretrained()."
        raise ModelError(f"timm has no pretrained model called {name}. {remedy}")
    listing = timm.models.get_pretrained_cfg(name).to_dict()
    if not listing.get("hf_hub_id"):
        raise ModelError(f"timm keeps the weights of {name} outside the model hub. Choose another --model.")
    whole = ".".join(filter(None, (name.partition(".")[0], listing.get("tag"))))
    return {TIMM: {"model_name": whole}}, _preprocessing(listing), listing["hf_hub_id"]


def _read_config(path: Path) -> tuple[JsonObject, JsonObject]:
    with reading(path, "a timm configuration", "Name a model that timm has saved") as config:
        settings = {key: value for key, value in config["pretrained_cfg"].items() if key not in _SOURCES}
        settings["num_classes"] = config.get("num_classes", settings.get("num_classes", 0))
        arguments = dict(config.get("model_args") or {}, model_name=config["architecture"])
    return {TIMM: arguments | {"pretrained_cfg": settings}}, _preprocessing(settings)


def _preprocessing(settings: JsonObject) -> JsonObject:
    """That of timm's evaluation transform, under open_clip's names where it has them."""
    from timm.data import resolve_data_config

    data = resolve_data_config(pretrained_cfg=settings)
    mode = {"center": "shortest", "squash": "squash"}.get(data["crop_mode"])
    channels, height, width = data["input_size"]
    if (
        not mode
        or data["crop_pct"] > 1
        or channels != 3
        or data["interpolation"] not in ("bicubic", "bilinear")
    ):
        raise ModelError(
            "This model pads its input, or takes no RGB picture scaled in the usual ways, so indexer cannot "
            "prepare photos as timm does. Choose another --model."
        )
    return {
        "mean": list(data["mean"]),
        "std": list(data["std"]),
        "interpolation": data["interpolation"],
        "resize_mode": mode,
        "fill_color": 0,
        "size": [height, width],
        "crop": data["crop_pct"],
    }
