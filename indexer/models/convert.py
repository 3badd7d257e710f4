"""Writes a conversion: both towers and the tokenizer, in forms that run without torch.

A tower takes the first form that gives open_clip's own vectors on a probe: plain, traced, or else torch.
"""

import contextlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch

from indexer.encode.conversion import (
    CONFIG_FILE,
    IMAGE_GRAPH,
    IMAGE_WEIGHTS,
    MANIFEST,
    TEXT_GRAPH,
    TEXT_WEIGHTS,
    TIMM,
    write_checksums,
)
from indexer.encode.devices import return_freed_memory
from indexer.encode.failures import is_shortage, is_storage_failure, summary
from indexer.encode.query import open_text_tower
from indexer.encode.tokenizer import HUB_TOKENIZER_FILE, MERGES_FILE, open_tokenizer
from indexer.encode.torch_towers import (
    PixelTower,
    TokenTower,
    create_empty_model,
    create_image_tower,
    create_timm_model,
)
from indexer.encode.transformer import Shape, encode_pixels, plain_names
from indexer.encode.vocabulary import RULES_FILE, TABLE_FILE, write_vocabulary
from indexer.encode.weights import Array, Weights, write_weights
from indexer.models.families import FAMILIES
from indexer.models.model_files import JsonObject, ModelFiles
from indexer.models.open_clip_files import NEEDS_TRANSFORMERS, has_transformers, require_libraries
from indexer.report.errors import ModelError, StorageError
from indexer.spec.frame import Frame

_PROBE_TEXTS = ["A dog's café &amp; 2 cats_on a beach 🐶", "red", "a long walk by the sea, " * 40]
_FOREIGN_TEXTS = ["Ein Hund läuft über die Straße", "собака на пляже", "海辺を走る犬", "كلب على الشاطئ"]
_LARGE_TABLE = "text.token_embedding.weight"
_TOLERANCE = 1e-3  # Of a vector's length. Rounding gives 1e-5, a layer that we overlooked far more.


def convert(
    files: ModelFiles, folder: Path, notify: Callable[[str], None], *, may_use_torch: bool = True
) -> None:
    def settle_for_torch(tower: str, consequence: str) -> None:
        if not may_use_torch:
            raise ModelError(f"Its {tower} tower does not give open_clip's vectors. Choose another --model.")
        notify(f"The {tower} tower did not convert, so {consequence}.")

    (folder / CONFIG_FILE).write_text(json.dumps({"model_cfg": files.architecture}))
    for path in files.tokenizer_files:
        shutil.copyfile(path, folder / path.name)
    has_text, preprocessing = "text_cfg" in files.architecture, files.preprocessing
    model = _load(files, folder)
    return_freed_memory()
    visual = model.visual if has_text else model
    frame = _frame(preprocessing.get("size") or visual.image_size, preprocessing)
    with torch.no_grad():
        image, dimensions = _convert_image(visual, frame, preprocessing, folder)
        if image["kind"] == "torch":
            settle_for_torch("image", "on a CPU it runs on torch, which is slower than OpenVINO")
        text = _convert_text(model, files, folder) if has_text else {"kind": "none"}
        if text["kind"] == "torch":
            settle_for_torch("text", "each search starts torch and takes several seconds")
    sizes = {path.name: path.stat().st_size for path in folder.iterdir()}
    manifest = {"dimensions": dimensions, "frame": frame, "image": image, "text": text, "files": sizes}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))
    write_checksums(folder)


def _load(files: ModelFiles, folder: Path) -> Any:
    if not {"vision_cfg", TIMM} & files.architecture.keys():
        raise ModelError("This model has no image tower. Choose another --model.")
    require_libraries(files.architecture, files.tokenizer_files)
    is_timm, has_text = TIMM in files.architecture, "text_cfg" in files.architecture
    # SigLIP 2's table of words is half of the model, so it is never filled with random numbers first.
    is_large = files.architecture.get("custom_text") and "multimodal_cfg" not in files.architecture
    if not is_timm:
        small = {"text_cfg": files.architecture["text_cfg"] | {"vocab_size": 2}} if is_large else {}
        model = create_empty_model(folder, **small) if has_text else create_image_tower(files.architecture)
    try:
        if is_timm:
            return create_timm_model(files.architecture[TIMM], files.weights)
        if files.family:
            _adopt(model, FAMILIES[files.family].tensors(_read_tensors(files), files.architecture), files)
            return model
        try:
            _adopt(model, Weights(files.weights), files)
        except (ValueError, KeyError, RuntimeError):  # Another format or older names: twice the memory.
            del model
            model = create_empty_model(folder)
            open_clip.load_checkpoint(model, str(files.weights))
    except Exception as error:
        if is_shortage(error):
            raise
        raise ModelError(
            f"{files.weights} is damaged, or belongs to another architecture ({summary(error)}). "
            + (f"Get {files.folder} again." if files.folder else "Delete it to download it again.")
        ) from error
    return model


def _read_tensors(files: ModelFiles) -> dict[str, Array]:
    if files.weights.suffix == ".bin":
        stored = torch.load(files.weights, "cpu", weights_only=True)
        return {name: tensor.float().numpy() for name, tensor in stored.items()}
    return {name: array for path in files.shards or [files.weights] for name, array in Weights(path).items()}


def _adopt(model: Any, tensors: Mapping[str, Array], files: ModelFiles) -> None:
    """Every weight is replaced or this raises. Mapped tensors stay mapped, and so take no memory."""
    if _LARGE_TABLE in tensors:
        table, words = model.text.token_embedding, files.architecture["text_cfg"].get("vocab_size", 49408)
        table.weight = torch.nn.Parameter(torch.empty(words, table.embedding_dim, device="meta"))
    types = {name: tensor.dtype for name, tensor in model.state_dict().items()}
    given = {
        name: torch.from_numpy(np.require(array, requirements=("C", "A"))) for name, array in tensors.items()
    }
    model.load_state_dict({name: one.to(types.get(name)) for name, one in given.items()}, assign=True)


def _frame(size: int | tuple[int, int], preprocessing: JsonObject) -> Frame:
    height, width = (size, size) if isinstance(size, int) else size
    mode, fill = preprocessing["resize_mode"], preprocessing["fill_color"]
    if mode not in ("shortest", "squash", "longest"):
        raise ModelError(f"This model's resize_mode, {mode!r}, is unknown. Choose another --model.")
    interpolation: Any = "bilinear" if preprocessing["interpolation"] == "bilinear" else "bicubic"
    crop, rounds_down = preprocessing.get("crop", 1.0), preprocessing.get("rounds_down", False)
    return Frame(width, height, mode, interpolation, fill, crop, rounds_down)


def _convert_image(
    visual: Any, frame: Frame, preprocessing: JsonObject, folder: Path
) -> tuple[JsonObject, int]:
    state = {name: value.numpy() for name, value in visual.state_dict().items()}
    write_weights(folder / IMAGE_WEIGHTS, state)
    mean, std = (np.broadcast_to(preprocessing[key], 3).tolist() for key in ("mean", "std"))
    tower = PixelTower(visual, mean, std).eval()
    probe = np.random.default_rng(0).integers(0, 256, (3, frame.height, frame.width, 3), np.uint8)
    with _largest_output(visual) as sizes:
        expected = tower(torch.tensor(probe)).numpy()
    if expected.ndim != 2:
        raise ModelError("This model gives a map of features, and no one vector. Choose another --model.")
    if not np.isfinite(expected).all():
        raise ModelError("This model's weights give numbers that are not finite. Get the model again.")
    settings = {
        "mean": mean,
        "std": std,
        "weight_bytes": sum(value.nbytes for value in state.values()),
        "activation_bytes": max(sizes) // len(probe),
    }

    def plain() -> JsonObject:
        shape = _shape(getattr(visual, "trunk", visual))
        _verify(encode_pixels(plain_names(state), shape, probe, mean, std), expected)
        return {"kind": "plain", "shape": shape}

    def traced() -> JsonObject:
        from indexer.encode.openvino_graph import CompiledGraph

        _trace(tower, probe[:2], folder / IMAGE_GRAPH)
        _verify(CompiledGraph(folder / IMAGE_GRAPH, "f32")(probe), expected)
        return {"kind": "traced"}

    if (form := _attempt(plain) or _attempt(traced)) is None:
        _remove_graph(folder / IMAGE_GRAPH)
    return settings | (form or {"kind": "torch"}), expected.shape[1]


def _convert_text(model: Any, files: ModelFiles, folder: Path) -> JsonObject:
    config = files.architecture["text_cfg"]
    state = {
        name: value.numpy() for name, value in model.state_dict().items() if not name.startswith("visual.")
    }
    write_weights(folder / TEXT_WEIGHTS, state)
    original = None
    if (has_transformers() and not files.family) or not config.get("hf_tokenizer_name"):
        original = open_clip.get_tokenizer(f"local-dir:{folder}")
    if tokenizer := _attempt(lambda: _convert_tokenizer(original, config, folder)):
        tower = TokenTower(model).eval()
        tokens = np.array(list(map(open_tokenizer(folder, tokenizer), _PROBE_TEXTS)), np.int64)
        expected = tower(torch.tensor(tokens)).numpy()

        def verified(settings: JsonObject) -> JsonObject:
            _verify(open_text_tower(folder, settings)(_PROBE_TEXTS), expected)
            return settings

        def plain() -> JsonObject:
            shape = _shape(getattr(model, "text", model), reads_ahead=bool(config.get("no_causal_mask")))
            return verified({"kind": "plain", "tokenizer": tokenizer, "shape": shape})

        def traced() -> JsonObject:
            _trace(tower, tokens[:1], folder / TEXT_GRAPH)
            settings = verified({"kind": "traced", "tokenizer": tokenizer})
            (folder / TEXT_WEIGHTS).unlink()
            return settings

        if form := _attempt(plain) or _attempt(traced):
            return form
        _remove_graph(folder / TEXT_GRAPH)
    if original is None and (tokenizer or files.family):
        part = "text tower does not give open_clip's vectors" if tokenizer else "tokenizer cannot be read"
        raise ModelError(f"This model's {part}. Choose another --model.")
    if original is None:
        raise ModelError(NEEDS_TRANSFORMERS)
    return {"kind": "torch"}


def _convert_tokenizer(original: Any, config: JsonObject, folder: Path) -> JsonObject:
    options = dict(config.get("tokenizer_kwargs") or {})
    settings: JsonObject = {"length": config.get("context_length", 77)}
    if config.get("hf_tokenizer_name"):
        settings |= {
            "kind": "hub",
            "clean": options.pop("clean", "whitespace"),
            "padding": _padding_token(folder),
        }
    else:
        (folder / MERGES_FILE).write_bytes("\n".join(map(" ".join, original.bpe_ranks)).encode())
        settings |= {"kind": "clip", "clean": options.pop("clean", "lower"), "padding": 0}
    if any(options.values()) or config.get("tokenizer_mode"):
        raise ValueError("The tokenizer has options that only open_clip knows.")
    tokens = list(map(open_tokenizer(folder, settings), _PROBE_TEXTS))
    if original is not None and tokens != original(_PROBE_TEXTS).tolist():
        raise ValueError("The tokens differ from open_clip's.")
    if settings["kind"] == "clip":
        return settings
    if excerpted := _attempt(lambda: _with_excerpts(settings, folder)):
        return excerpted
    for name in (RULES_FILE, TABLE_FILE):
        (folder / name).unlink(missing_ok=True)
    return settings


def _with_excerpts(whole: JsonObject, folder: Path) -> JsonObject:
    write_vocabulary(folder / HUB_TOKENIZER_FILE, folder)
    settings = whole | {"kind": "excerpts"}
    ours, theirs = open_tokenizer(folder, settings), open_tokenizer(folder, whole)
    if any(ours(text) != theirs(text) for text in [*_PROBE_TEXTS, *_FOREIGN_TEXTS]):
        raise ValueError("An excerpt gives other tokens than the whole vocabulary.")
    return settings


def _padding_token(folder: Path) -> int:
    declared: JsonObject = {}
    for name in ("special_tokens_map.json", "tokenizer_config.json"):
        with contextlib.suppress(FileNotFoundError):
            declared |= json.loads((folder / name).read_bytes())
    token = declared.get("pad_token")
    names = [token["content"] if isinstance(token, dict) else token] if token else ["<pad>", "[PAD]"]
    added = json.loads((folder / HUB_TOKENIZER_FILE).read_bytes())["added_tokens"]
    return next(int(entry["id"]) for entry in added if entry["content"] in names)


def _shape(tower: Any, *, reads_ahead: bool = False) -> Shape:
    if hasattr(tower, "attn_pool") and hasattr(tower, "blocks"):  # timm's
        blocks, activation, norm = tower.blocks, tower.blocks[0].mlp.act, tower.norm
    else:
        blocks = tower.transformer.resblocks
        activation, norm = blocks[0].mlp.gelu, blocks[0].ln_1
    # The two forms of GELU are so close that the probe would pass either for the other.
    x = torch.linspace(-4, 4, 9)
    is_exact, is_tanh = (
        torch.allclose(activation(x), torch.nn.functional.gelu(x, approximate=form), atol=1e-6)
        for form in ("none", "tanh")
    )
    return Shape(
        len(blocks), blocks[0].attn.num_heads, not (is_exact or is_tanh), is_tanh, norm.eps, reads_ahead
    )


def _trace(tower: torch.nn.Module, example: Array, path: Path) -> None:
    import openvino
    from openvino.tools.ovc import convert_model

    torch.backends.mha.set_fastpath_enabled(False)  # The fused kernel cannot be traced.
    graph = convert_model(tower, example_input=torch.tensor(example), input=[[-1, *example.shape[1:]]])
    try:
        openvino.save_model(graph, path, compress_to_fp16=False)
    except RuntimeError as error:
        if is_shortage(error):
            raise
        raise StorageError(
            f"The converted model cannot be saved in {path.parent.parent}. "
            "Make room there, or set INDEXER_CACHE to another folder."
        ) from error


def _remove_graph(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".bin").unlink(missing_ok=True)


def _attempt(form: Callable[[], JsonObject]) -> JsonObject | None:
    """None if the form does not suit the model. A full disk or any shortage says nothing about that."""
    try:
        return form()
    except Exception as error:
        if isinstance(error, StorageError) or is_storage_failure(error) or is_shortage(error):
            raise
        return None


def _verify(vectors: Array, expected: Array) -> None:
    errors = np.linalg.norm(vectors - expected, axis=1)
    if not (errors <= _TOLERANCE * np.linalg.norm(expected, axis=1)).all():
        raise ValueError("The vectors differ from open_clip's.")


@contextlib.contextmanager
def _largest_output(tower: torch.nn.Module) -> Iterator[list[int]]:
    sizes: list[int] = []
    with contextlib.ExitStack() as hooks:
        for module in tower.modules():
            hooks.enter_context(
                module.register_forward_hook(lambda _, __, output: sizes.append(getattr(output, "nbytes", 0)))
            )
        yield sizes
