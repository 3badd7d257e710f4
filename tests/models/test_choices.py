import pytest

from indexer import Index
from indexer.spec.model_names import FALLBACK_MODEL


def test_the_command_needs_no_index_and_names_the_multilingual_model(run):
    listed = {choice["name"]: choice for choice in run.json("models")}
    assert listed["multilingual"]["model"] == "ViT-B-32-SigLIP2-256/webli"
    assert listed["siglip"]["model"] == "google/siglip-base-patch16-224"
    assert listed["light"]["model"] == "ViT-B-32-256/datacomp_s34b_b86k"
    assert all(name in run("models").stdout for name in ("multilingual", "Apache-2.0"))
    assert not run.index.exists()


@pytest.mark.parametrize(
    "choice", [one for one in Index().models() if one.model != FALLBACK_MODEL], ids=lambda one: one.name
)
def test_each_choice_is_published_and_as_large_as_we_say(choice):
    import open_clip
    import torch

    architecture, tag = choice.model.split("/")
    assert open_clip.get_pretrained_cfg(architecture, tag)["hf_hub"]
    with torch.device("meta"):
        weights = open_clip.create_model(architecture, device="meta").parameters()
    assert choice.download == pytest.approx(sum(tensor.nbytes for tensor in weights), rel=0.01)
