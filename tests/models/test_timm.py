"""Image-only models give timm's own vectors."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from indexer import Index, ModelError
from indexer.decode.geometry import Target
from indexer.models.prepare import prepare_model
from indexer.spec.frame import Frame
from indexer.spec.model_names import canonical_name
from tests.support.library import searchable
from tests.support.pictures import picture

timm = pytest.importorskip("timm")


def saved(folder, architecture, arguments, **changes):
    """A small model with random weights, as timm saves one."""
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    folder.mkdir()
    model = timm.create_model(architecture, **arguments)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": architecture, "model_args": arguments}
    (folder / "config.json").write_text(
        json.dumps(config | {"pretrained_cfg": model.pretrained_cfg | changes})
    )
    return f"local-dir:{folder}"


def test_a_dinov2_gives_timms_vectors_on_both_runtimes_and_takes_no_text(tmp_path, photos):
    import torch

    from indexer.encode.torch_runtime import TorchRuntime

    small = {"img_size": 56, "embed_dim": 48, "depth": 2, "init_values": 1.0}
    name = saved(tmp_path / "m", "vit_small_patch14_dinov2", small, input_size=(3, 56, 56), crop_pct=0.8)
    paths = [photos / f"{seed}.png" for seed in range(3)]
    for seed, size in enumerate([(301, 200), (97, 160), (40, 40)]):
        picture(seed, size).save(paths[seed])
    converted = prepare_model(f"timm:{name}", may_fall_back=False, notify=print)
    index = Index(tmp_path / "index")
    index.build(photos, model=f"timm:{name}", full_quality=True)
    theirs = timm.create_model(name, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    with torch.no_grad():
        expected = theirs(torch.stack([transform(Image.open(path)) for path in paths]))
    expected, found = torch.nn.functional.normalize(expected).numpy(), searchable(index.folder)
    assert np.diag(expected @ np.stack([found[str(path)] for path in paths]).T).min() > 0.9995

    assert converted.image_kind == "traced"
    inputs = np.stack([np.asarray(timm.data.transforms.MaybeToTensor()(picture(0, (56, 56))))])
    pixels = np.uint8(inputs.transpose(0, 2, 3, 1) * 255 + 0.5)
    with torch.no_grad():
        expected = theirs(transform.transforms[-1](torch.tensor(inputs))).numpy()
    as_on_a_gpu = TorchRuntime(converted, "cpu", 1).load_exact()
    assert np.allclose(as_on_a_gpu(pixels), expected, atol=1e-3)

    assert index.search(like=picture(1, (97, 160)))[0].path == paths[1]
    with pytest.raises(ModelError, match=r"image-only model.*--like"):
        index.search("a cat")


@settings(max_examples=40)
@given(
    st.tuples(st.integers(20, 900), st.integers(20, 900)),
    st.sampled_from([0.875, 0.9, 0.95, 0.965]),
    st.sampled_from(["center", "squash"]),
)
def test_the_window_is_that_of_timms_transform(size, crop, mode):
    frame = Frame(64, 64, "shortest" if mode == "center" else "squash", "bilinear", crop=crop)
    resize, centre, *_ = timm.data.create_transform(64, crop_pct=crop, crop_mode=mode).transforms
    noise = Image.frombytes("L", size, np.random.default_rng(0).bytes(size[0] * size[1]))
    window = Target(frame, shortcuts=False).window(size, 1)
    ours = noise.resize(window.size, Image.Resampling.BILINEAR, window.box)
    assert np.abs(np.int16(ours) - np.int16(centre(resize(noise)))).max() <= 2


def test_names_have_one_spelling_and_wrong_ones_a_remedy(tmp_path):
    assert canonical_name("timm:timm/resnet18.a1_in1k") == "timm:resnet18.a1_in1k"
    assert canonical_name("timm:someone/model") == "timm:hf-hub:someone/model"
    for name, words in {
        "timm:resnet18.a1_in1": "Did you mean resnet18.a1_in1k",
        f"timm:local-dir:{tmp_path}": "cannot be read as a timm configuration",
        f"timm:{saved(tmp_path / 'm', 'test_resnet', {}, crop_mode='border')}": "pads its input",
    }.items():
        with pytest.raises(ModelError, match=words):
            prepare_model(name, may_fall_back=False, notify=print)
