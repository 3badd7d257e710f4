"""Whatever the architecture, and whichever form it takes, the vectors are open_clip's."""

import contextlib
import json
import signal
import sys
import threading

import numpy as np
import psutil
import pytest

from indexer.encode.image import open_image_encoder
from indexer.encode.query import QueryImageEncoder, TextEncoder
from indexer.encode.transformer import Shape, unit_length
from tests.encode.support import (
    SIGLIP,
    SIGLIP2,
    TEXT,
    open_clip_image_vectors,
    open_clip_text_vectors,
    photos_for,
    prepare,
    write_model,
)

TEXTS = ["a dog", "Crème brûlée, 2 spoons", "far too long " * 30]
SMALL = {"image_size": 32, "layers": 2, "width": 32, "head_width": 16, "patch_size": 8}
NEARLY_SIGLIP = SIGLIP | {
    "vision": SIGLIP["vision"] | {"timm_pool": "avg", "timm_proj": "linear"},
    "text": TEXT | {"no_causal_mask": True, "pool_type": "first"},
}
ARCHITECTURES = {
    "vit": ({"vision": SMALL}, "plain", "plain"),
    "quick-gelu": ({"vision": SMALL | {"no_ln_pre": True}, "quick_gelu": True}, "plain", "plain"),
    "oblong": ({"vision": SMALL | {"image_size": [36, 50], "patch_size": 7}}, "plain", "plain"),
    "mean-pooled": ({"vision": SMALL | {"pool_type": "avg"}}, "traced", "plain"),
    "resnet": ({"vision": {"image_size": 32, "layers": [1, 1, 1, 1], "width": 8}}, "traced", "plain"),
    "siglip": (SIGLIP, "plain", "plain"),
    "siglip2": (SIGLIP2, "plain", "plain"),
    "nearly-siglip": (NEARLY_SIGLIP, "traced", "traced"),
}


def assert_vectors_are_open_clips(model, runtime):
    pixels = photos_for(model, 3)
    expected = open_clip_image_vectors(model.name, pixels)
    encoder = open_image_encoder(model, "cpu", full_quality=True, threads=1)
    assert (
        type(encoder._runtime).__name__ == {"OpenVINO": "OpenVinoRuntime", "torch": "TorchRuntime"}[runtime]
    )
    np.testing.assert_allclose(encoder.encode(pixels), expected, atol=1e-4)
    np.testing.assert_allclose(QueryImageEncoder(model).encode(pixels[:1]), expected[:1], atol=1e-4)
    text = TextEncoder(model)
    np.testing.assert_allclose(text.encode(TEXTS), open_clip_text_vectors(model.name, TEXTS), atol=1e-4)
    return text


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_converts(tmp_path, cache, capfd, architecture):
    config, image_kind, text_kind = ARCHITECTURES[architecture]
    name = write_model(tmp_path / "model", **config)
    capfd.readouterr()
    model = prepare(name)
    assert capfd.readouterr() == ("", "")
    assert (model.image_kind, model.manifest()["text"]["kind"]) == (image_kind, text_kind)
    assert_vectors_are_open_clips(model, "OpenVINO")
    if architecture.startswith("siglip"):  # Differences that are too small for the vectors to show.
        shapes = [Shape(*model.manifest()[tower]["shape"]) for tower in ("image", "text")]
        assert {(shape.tanh_gelu, shape.epsilon) for shape in shapes} == {(architecture == "siglip2", 1e-6)}


@pytest.mark.cold
def test_a_model_that_does_not_convert_runs_on_torch_and_outlives_an_interrupt(tmp_path, cache, monkeypatch):
    name, notices = write_model(tmp_path / "model", **NEARLY_SIGLIP), []
    monkeypatch.setitem(sys.modules, "openvino", None)
    model = prepare(name, notices)
    assert (model.image_kind, model.manifest()["text"]["kind"]) == ("torch", "torch")
    assert sum("did not convert" in notice for notice in notices) == 2
    text = assert_vectors_are_open_clips(model, "torch")

    # Ctrl-C while the child is on a query. Its late answer must not go to the next.
    (child,) = [one for one in psutil.Process().children() if "torch_" in " ".join(one.cmdline())]
    child.suspend()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        try:
            text.encode(TEXTS[:1])
        finally:
            signal.signal(signal.SIGINT, before)
    with contextlib.suppress(psutil.NoSuchProcess):
        child.resume()
    np.testing.assert_allclose(text.encode(TEXTS[1:2]), open_clip_text_vectors(name, TEXTS[1:2]), atol=1e-4)


def test_a_pickled_checkpoint_converts(tmp_path, cache):
    import torch
    from safetensors.torch import load_file

    name, weights = write_model(tmp_path / "model", SMALL), tmp_path / "model" / "open_clip_model.safetensors"
    torch.save({"state_dict": load_file(weights)}, weights.with_name("open_clip_pytorch_model.bin"))
    weights.unlink()
    assert_vectors_are_open_clips(prepare(name), "OpenVINO")


def test_a_hub_tokenizer_cleans_cuts_and_pads_as_its_files_say(tmp_path, cache):
    import open_clip
    import torch

    text = SIGLIP["text"] | {"context_length": 4, "vocab_size": 5, "hf_tokenizer_name": "any"}
    name = write_model(tmp_path / "model", SMALL, text | {"tokenizer_kwargs": {"clean": "canonicalize"}})
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    word, end = {"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "</s>", "type_id": 0}}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": 1, "content": "</s>", "special": True, **flags}],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [word, end],
            "pair": [word, end, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {"</s>": {"id": "</s>", "ids": [1], "tokens": ["</s>"]}},
        },
        "model": {
            "type": "WordLevel",
            "unk_token": "?",
            "vocab": {"?": 0, "</s>": 1, "a": 2, "dog": 3, "cat": 4},
        },
    }
    (tmp_path / "model" / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "model" / "tokenizer_config.json").write_text('{"pad_token": "</s>"}')
    vectors = TextEncoder(prepare(name)).encode(["A Dog!", "cat", "a cat a dog"])
    with torch.no_grad():
        tokens = torch.tensor([[2, 3, 1, 1], [4, 1, 1, 1], [2, 4, 2, 1]])
        expected = open_clip.create_model(name).eval().encode_text(tokens).numpy()
    np.testing.assert_allclose(vectors, unit_length(expected), atol=1e-4)
