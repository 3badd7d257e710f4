"""The files of a model in the layout of `transformers`, from a folder or a hub repository."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from blake3 import blake3

from indexer.encode.tokenizer import HUB_TOKENIZER_FILE
from indexer.models.families import FAMILIES
from indexer.models.families.common import UnsupportedError
from indexer.models.model_files import JsonObject, ModelFiles, reading
from indexer.report.errors import ModelError
from indexer.report.messages import Command, Message
from indexer.spec.model_names import HUB_PREFIX, LOCAL_PREFIX, TIMM_PREFIX

Find = Callable[[str], Path | None]  # From a file's name.

_SHARDS = "model.safetensors.index.json"
_WEIGHTS = ("model.safetensors", _SHARDS, "pytorch_model.bin")
_FILTERS = {2: "bilinear", 3: "bicubic"}  # By Pillow's numbers.
_CLIP_WORDS = "29bf28af139579b7"  # Of its tokens in order, without the two marks.


def transformers_files(
    source: str, config_file: Path, find: Find, require: Callable[[str], Path], folder: Path | None = None
) -> ModelFiles:
    """`source` is the repository or the folder. `require` raises the reason why a file is not found.

    The weights come last, since they may be gigabytes.
    """

    def first_of(*names: str) -> Path:
        return next(filter(None, map(find, names)), None) or require(names[0])

    config = _read(config_file)
    if "pretrained_cfg" in config:
        name = f"{TIMM_PREFIX}{LOCAL_PREFIX if folder else HUB_PREFIX}{source}"
        raise ModelError(f"{source} is one of timm's image-only models. Call it {name}.")
    if (family := FAMILIES.get(kind := str(config.get("model_type")))) is None:
        raise unsupported(
            source, f"a model of the type {kind}" if "model_type" in config else "of no known type"
        )
    processor_file = first_of("preprocessor_config.json", "processor_config.json")
    processor = _read(processor_file)
    try:
        preprocessing = _preprocessing(family.processor | processor.get("image_processor", processor))
        architecture = family.architecture(config, preprocessing["size"])
        tokenizer: tuple[Path, ...] = ()
        if "hf_tokenizer_name" in architecture.get("text_cfg", ()):
            tokenizer = first_of(HUB_TOKENIZER_FILE), first_of("tokenizer_config.json")
        elif "text_cfg" in architecture:
            _require_clips_words(_read(first_of("vocab.json", HUB_TOKENIZER_FILE)))
    except UnsupportedError as error:
        raise unsupported(source, f"a {kind} model with {error}") from error
    weights, shards = first_of(*_WEIGHTS), []
    if weights.name == _SHARDS:
        shards = [first_of(Path(name).name) for name in sorted(set(_read(weights)["weight_map"].values()))]
    settings = config_file, processor_file
    return ModelFiles(weights, architecture, preprocessing, tokenizer, folder, settings, kind, tuple(shards))


def unsupported(source: str, what: str) -> ModelError:
    titles = ", ".join(family.title for family in FAMILIES.values())
    return ModelError(
        Message(
            f"{source} is {what}, which indexer cannot run. It runs open_clip's models, timm's, and these "
            f"in the layout of transformers: {titles}. For good choices, run: ",
            Command("models"),
        )
    )


def _read(path: Path) -> JsonObject:
    with reading(path, "JSON") as document:
        return document


def _preprocessing(processor: JsonObject) -> JsonObject:
    """Under open_clip's names, where it has them."""
    size, is_cropped = processor["size"], processor.get("do_center_crop")
    is_squashed = "height" in size if isinstance(size, dict) else not is_cropped
    scaled = _sides(size)
    kept = _sides(processor["crop_size"]) if is_cropped else scaled
    is_usual = processor.get("do_resize", True) and processor.get("do_rescale", True)
    if (
        not is_usual
        or abs(255 * processor.get("rescale_factor", 1 / 255) - 1) > 1e-4
        or processor.get("resample", 3) not in _FILTERS
        or not (is_squashed or is_cropped)
        or kept[0] > scaled[0]
        or kept[0] * scaled[1] != kept[1] * scaled[0]
    ):
        raise UnsupportedError("an image processor that does not scale and crop in the usual ways")
    is_normalised = processor.get("do_normalize", True)
    return {
        "mean": processor["image_mean"] if is_normalised else 0,
        "std": processor["image_std"] if is_normalised else 1,
        "interpolation": _FILTERS[processor.get("resample", 3)],
        "resize_mode": "squash" if is_squashed else "shortest",
        "fill_color": 0,
        "size": kept,
        "crop": 1.0 if kept == scaled else kept[0] / (scaled[0] + 1e-6),  # Divided by it, sides round down.
        "rounds_down": True,
    }


def _sides(size: Any) -> list[int]:
    if not isinstance(size, dict):
        return [size, size]
    return [size["height"], size["width"]] if "height" in size else [size["shortest_edge"]] * 2


def _require_clips_words(file: JsonObject) -> None:
    """Our own tokenizer is used for CLIP, so the model's must be the same."""
    words = file["model"]["vocab"] if isinstance(file.get("model"), dict) else file
    if blake3("\n".join(sorted(words, key=words.__getitem__)[:-2]).encode()).hexdigest(8) != _CLIP_WORDS:
        raise UnsupportedError("another vocabulary than CLIP's")
