"""Models in the layout of `transformers` give its vectors, on the quick path."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from indexer import ModelError
from indexer.encode.query import QueryImageEncoder, TextEncoder
from indexer.encode.torch_runtime import TorchRuntime
from indexer.encode.transformer import unit_length
from indexer.models import find_model
from indexer.models.sources import local_files
from tests.encode.support import cosines, photos_for, prepare
from tests.models import families
from tests.models.families import write_family
from tests.models.transformers_reference import RECORD
from tests.support.command import Command
from tests.support.models import real_model


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.timeout(900)  # The first run downloads the real ones.
@pytest.mark.parametrize("family", [*families.TINY, *families.REAL])
def test_a_full_quality_build_and_a_query_give_the_vectors_of_transformers(tmp_path, request, family):
    if family in families.TINY:
        request.getfixturevalue("cache")
        name = prepare(write_family(tmp_path / "model", family)).name
    else:
        name = real_model(families.REAL[family])
    photos, expected = families.write_photos(tmp_path / "photos"), dict(np.load(RECORD))
    with Command(tmp_path / "index", name) as run:
        run("build", tmp_path / "photos", "--full-quality")
        found = {"pictures": unit_length(np.array([one for _, one in sorted(run.vectors().items())]))}
    model = find_model(name)
    assert len(found["pictures"]) == len(photos) and model.image_kind == "plain"
    if f"{family} texts" in expected:
        assert model.manifest()["text"]["kind"] == "plain"
        found["texts"] = TextEncoder(model).encode(families.TEXTS)
    for kind, vectors in found.items():
        print(family, kind, least := cosines(vectors, expected[f"{family} {kind}"]).min())
        assert least > 0.999


@pytest.mark.parametrize("family", ["siglip2", "dinov2"])
def test_the_tower_that_a_gpu_runs_is_the_same(tmp_path, cache, family):
    model = prepare(write_family(tmp_path, family))
    pixels = photos_for(model, 2)
    on_torch = unit_length(TorchRuntime(model, "cpu", 1).load("fp32")(pixels))
    np.testing.assert_allclose(on_torch, QueryImageEncoder(model).encode(pixels), atol=1e-4)


@pytest.mark.parametrize("form", ["pickled", "shards", "bf16", "under a classifier"])
def test_weights_are_read_in_each_form_that_transformers_saves(tmp_path, cache, form):
    import safetensors.torch
    import torch

    name, file = write_family(tmp_path / "model", "dinov2"), tmp_path / "model" / "model.safetensors"
    pixels = photos_for(prepare(name), 2)
    expected, tensors = QueryImageEncoder(prepare(name)).encode(pixels), load_file(file)
    file.unlink()
    if form == "pickled":
        torch.save(
            {key: torch.tensor(one) for key, one in tensors.items()}, file.with_name("pytorch_model.bin")
        )
    elif form == "bf16":
        safetensors.torch.save_file({key: torch.tensor(one).bfloat16() for key, one in tensors.items()}, file)
    elif form == "shards":
        places = {key: f"{len(key) % 2}.safetensors" for key in tensors}
        for shard in set(places.values()):
            save_file({key: tensors[key] for key in tensors if places[key] == shard}, file.with_name(shard))
        file.with_name("model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    else:
        save_file(
            {f"dinov2.{key}": one for key, one in tensors.items()} | {"classifier.bias": np.ones(3)}, file
        )
    assert cosines(QueryImageEncoder(prepare(name)).encode(pixels), expected).min() > 0.999


@pytest.mark.parametrize(
    ("family", "file", "changes", "words"),
    [
        ("dinov2", "config.json", {"model_type": "bert"}, "is a model of the type bert.*CLIP, SigLIP"),
        ("siglip2", "config.json", {"model_type": "siglip2"}, "SigLIP 2 at a fixed size"),
        ("dinov2", "config.json", {"use_swiglu_ffn": True}, "is a dinov2 model with SwiGLU layers"),
        ("dinov2", "config.json", {"hidden_act": "relu"}, "with the activation relu"),
        ("dinov2", "config.json", {"pretrained_cfg": {}}, "Call it timm:local-dir:"),
        ("dinov2", "config.json", {"num_hidden_layers": 1}, "belongs to another architecture"),
        ("dinov2", "preprocessor_config.json", {"do_center_crop": False}, "does not scale and crop"),
        ("dinov2", "preprocessor_config.json", None, "gives no preprocessor_config.json"),
        ("dinov2", "model.safetensors", None, "gives no model.safetensors"),
        ("siglip2", "tokenizer.json", None, "gives no tokenizer.json"),
        ("clip", "vocab.json", {"dog</w>": 0}, "another vocabulary"),
    ],
)
def test_any_other_model_is_told_what_it_is_and_what_would_work(
    tmp_path, cache, family, file, changes, words
):
    name = write_family(tmp_path, family)
    edit(tmp_path / file, **changes) if changes else (tmp_path / file).unlink()
    with pytest.raises(ModelError, match=words):
        prepare(name)


def test_the_fingerprints_that_indexes_store_never_change(tmp_path):
    """They are of our description of a model, so that must stay as it is."""
    found = {}
    for family in families.TINY:
        name = write_family(tmp_path / family, family)
        for file in ("model.safetensors", "tokenizer.json", "tokenizer_config.json"):
            (tmp_path / family / file).write_text(file)
        found[family] = local_files(name).fingerprint()[:12]
    assert found == {"clip": "e7842f93602c", "siglip2": "c896063a39c9", "dinov2": "2d4b0be23e70"}
