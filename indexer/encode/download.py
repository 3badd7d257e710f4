"""From the name of a published model to its files."""

import contextlib
import difflib
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

from indexer.encode.hub import RefusedError, fetch
from indexer.encode.names import DEFAULT_MODEL, HUB_PREFIX
from indexer.encode.source import CONFIG_FILE, TOKENIZER_FILES, Source, preprocessing_from, read_config
from indexer.errors import ModelError

DEFAULT_REPO = "laion/CLIP-ViT-B-32-256x256-DataComp-s34B-b86K"
_HUB_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")


def download_source(name: str, notify: Callable[[str], None]) -> Source:
    if name.startswith(HUB_PREFIX):
        repo = name.removeprefix(HUB_PREFIX)
        architecture, preprocessing = read_config(fetch(repo, [CONFIG_FILE], notify))
        weights = fetch(repo, _HUB_WEIGHTS, notify)
    elif name == DEFAULT_MODEL:  # We know its repository, so a refusal shows before open_clip is imported.
        weights = fetch(DEFAULT_REPO, _HUB_WEIGHTS, notify)
        try:
            architecture, preprocessing = read_config(fetch(DEFAULT_REPO, [CONFIG_FILE], notify))
        except RefusedError:
            architecture, preprocessing, _ = _look_up(name)
    else:
        architecture, preprocessing, location = _look_up(name)
        repo, _, file = location.rpartition("/")
        files = [str(Path(file).with_suffix(".safetensors")), file] if file else _HUB_WEIGHTS
        weights = fetch(repo, files, notify)
    tokenizer = []
    if tokenizer_repo := architecture.get("text_cfg", {}).get("hf_tokenizer_name"):
        for file in TOKENIZER_FILES:
            with contextlib.suppress(RefusedError):  # Each tokenizer has only some of them.
                tokenizer.append(fetch(tokenizer_repo, [file], notify))
    return Source(weights, architecture, preprocessing, tuple(tokenizer))


def _look_up(name: str) -> tuple[dict[str, Any], dict[str, Any], str]:
    """The architecture, the preprocessing and the place on the hub that open_clip lists for `ARCH/TAG`."""
    arch, tag = name.split("/")
    _check_architecture(name, arch)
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


def _check_architecture(name: str, arch: str) -> None:
    """Reads open_clip's folder, since importing it takes seconds."""
    spec = importlib.util.find_spec("open_clip")
    if spec is None or spec.origin is None:
        return
    known = [path.stem for path in Path(spec.origin).with_name("model_configs").glob("*.json")]
    if arch not in known:
        close = difflib.get_close_matches(arch, known, n=3)
        remedy = (
            f"Did you mean {' or '.join(close)}?"
            if close
            else f"For a hub repository, use {HUB_PREFIX}{name}."
        )
        raise ModelError(f"There is no model called {name}: open_clip has no architecture {arch}. {remedy}")
