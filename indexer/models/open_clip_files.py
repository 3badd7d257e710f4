"""An open_clip model's own files: those of a folder, or those that a name stands for on the hub."""

import difflib
import importlib.util
from collections.abc import Sequence
from pathlib import Path

from indexer.encode.conversion import CONFIG_FILE
from indexer.encode.tokenizer import HUB_TOKENIZER_FILE
from indexer.models.hub import Hub
from indexer.models.model_files import JsonObject, ModelFiles, reading
from indexer.report.errors import ModelError
from indexer.spec.model_names import DEFAULT_MODEL, HUB_PREFIX, LIGHT_MODEL, architectures

WEIGHTS_FILES = (  # In open_clip's order of preference.
    "open_clip_model.safetensors",
    "open_clip_pytorch_model.safetensors",
    "open_clip_pytorch_model.bin",
    "open_clip_pytorch_model.pth",
    "model.safetensors",
    "pytorch_model.bin",
    "pytorch_model.pth",
    "model.pth",
)
TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model"),
)
DEFAULT_REPO = "timm/ViT-B-32-SigLIP2-256"
LIGHT_REPO = "laion/CLIP-ViT-B-32-256x256-DataComp-s34B-b86K"
_HUB_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
CLIP_PREPROCESSING: JsonObject = {
    "mean": (0.48145466, 0.4578275, 0.40821073),
    "std": (0.26862954, 0.26130258, 0.27577711),
    "interpolation": "bicubic",
    "resize_mode": "shortest",
    "fill_color": 0,
}
NEEDS_TRANSFORMERS = (
    "This model's text side needs the transformers package. Run `pip install transformers` and try again, "
    "or choose one that `indexer models` lists."
)


def preprocessing_from(settings: JsonObject) -> JsonObject:
    return {
        key: default if settings.get(key) is None else settings[key]
        for key, default in CLIP_PREPROCESSING.items()
    }


def read_config(path: Path) -> tuple[JsonObject, JsonObject]:
    """The architecture and the preprocessing."""
    with reading(path, "an open_clip configuration") as config:
        return dict(config["model_cfg"]), preprocessing_from(config.get("preprocess_cfg") or {})


def has_transformers() -> bool:
    return importlib.util.find_spec("transformers") is not None


def require_libraries(architecture: JsonObject, tokenizer_files: Sequence[Path]) -> None:
    """Without transformers, we read only a `tokenizer.json` with no options, and run no tower of its."""
    text = architecture.get("text_cfg", {})
    options = {"mode": text.get("tokenizer_mode"), **(text.get("tokenizer_kwargs") or {}), "clean": None}
    is_unreadable = tokenizer_files and all(path.name != HUB_TOKENIZER_FILE for path in tokenizer_files)
    is_unusual = text.get("hf_tokenizer_name") and any(options.values())
    if (text.get("hf_model_name") or is_unusual or is_unreadable) and not has_transformers():
        raise ModelError(NEEDS_TRANSFORMERS)


def in_folder(folder: Path) -> ModelFiles:
    candidates = [folder / name for name in WEIGHTS_FILES]
    for pattern in ("*.safetensors", "*.bin", "*.pth"):
        candidates += sorted(folder.glob(pattern))
    weights = next((path for path in candidates if path.is_file()), None)
    if weights is None:
        raise ModelError(f"{folder} holds no weights. Put the model's {WEIGHTS_FILES[0]} there.")
    architecture, preprocessing = read_config(folder / CONFIG_FILE)
    names = TOKENIZER_FILES if architecture.get("text_cfg", {}).get("hf_tokenizer_name") else ()
    tokenizer = tuple(folder / name for name in names if (folder / name).is_file())
    return ModelFiles(weights, architecture, preprocessing, tokenizer, folder, (folder / CONFIG_FILE,))


def in_repository(repo: str, config: Path, hub: Hub) -> ModelFiles:
    return _fetched(*read_config(config), hub, repo, _HUB_WEIGHTS)


def listed(name: str, hub: Hub) -> ModelFiles:
    """For `ARCH/TAG`."""
    if name == LIGHT_MODEL:  # Its fingerprint is of its repository's configuration, not of open_clip's.
        weights, config = hub.fetch(LIGHT_REPO, *_HUB_WEIGHTS), hub.find(LIGHT_REPO, CONFIG_FILE)
        return ModelFiles(weights, *(read_config(config) if config else _look_up(name)[:2]), ())
    if name == DEFAULT_MODEL:  # We know its repository, so a refusal shows before open_clip is imported.
        hub.fetch(DEFAULT_REPO, *_HUB_WEIGHTS)
    architecture, preprocessing, location = _look_up(name)
    repo, _, file = location.rpartition("/")
    files = [str(Path(file).with_suffix(".safetensors")), file] if file else _HUB_WEIGHTS
    return _fetched(architecture, preprocessing, hub, repo, files)


def _fetched(
    architecture: JsonObject, preprocessing: JsonObject, hub: Hub, repo: str, files: Sequence[str]
) -> ModelFiles:
    require_libraries(architecture, ())  # Both times before the weights, which may be gigabytes.
    tokenizer: tuple[Path, ...] = ()
    if tokenizer_repo := architecture.get("text_cfg", {}).get("hf_tokenizer_name"):
        tokenizer = tuple(filter(None, (hub.find(tokenizer_repo, file) for file in TOKENIZER_FILES)))
    require_libraries(architecture, tokenizer)
    return ModelFiles(hub.fetch(repo, *files), architecture, preprocessing, tokenizer)


def _look_up(name: str) -> tuple[JsonObject, JsonObject, str]:
    """The architecture, the preprocessing and the place on the hub that open_clip lists for `ARCH/TAG`."""
    arch, tag = name.split("/")
    if arch not in (known := architectures()):
        close = " or ".join(difflib.get_close_matches(arch, known))
        remedy = f"Did you mean {close}? For a hub repository of that name, use {HUB_PREFIX}{name}."
        raise ModelError(f"There is no model called {name}: open_clip has no architecture {arch}. {remedy}")
    import open_clip

    listing = open_clip.get_pretrained_cfg(arch, tag)
    if not listing.get("hf_hub"):
        tags = [
            other
            for other in open_clip.list_pretrained_tags_by_model(arch)
            if open_clip.get_pretrained_cfg(arch, other).get("hf_hub")
        ]
        remedy = f"Use one of {', '.join(tags)}." if tags else "Choose another --model."
        raise ModelError(f"open_clip lists no weights called {tag} for {arch} on the hub. {remedy}")
    architecture = open_clip.get_model_config(arch)
    if listing.get("quick_gelu"):  # open_clip only warns, and then computes something else than was trained.
        architecture["quick_gelu"] = True
    return architecture, preprocessing_from(listing), listing["hf_hub"]
