import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from indexer.encode.query import TextEncoder
from indexer.encode.tokenizer import hub_tokenizer
from indexer.encode.transformer import unit_length
from indexer.encode.vocabulary import Vocabulary, write_vocabulary
from tests.encode.support import SIGLIP2, prepare, write_model
from tests.support.random_models import write_gemma_like_tokenizer

SIZE = 3000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_gemma_like_tokenizer(folder := tmp_path_factory.mktemp("vocabulary"), SIZE)
    write_vocabulary(folder / "tokenizer.json", folder)
    return folder


@pytest.fixture(scope="module")
def whole(folder):
    return hub_tokenizer(folder / "tokenizer.json", 64)


@given(st.text(" abcdeäßабв海辺犬▁\n") | st.text())
@example("")
@example("a <eos> b <0x41>")
@example("abba dab " * 500)
def test_an_excerpt_splits_a_text_as_the_whole_vocabulary_does(folder, whole, text):
    assert hub_tokenizer(Vocabulary(folder).excerpt_for(text), 64)(text) == whole(text)


def test_an_excerpt_is_small(folder, whole):
    text = "abba a cab"
    assert len(whole(text)) < len(text)
    assert len(json.loads(Vocabulary(folder).excerpt_for(text))["model"]["vocab"]) < 260 + 3 * len(text)


@pytest.mark.parametrize(
    "change", [{"normalizer": {"type": "NFKC"}}, {"pre_tokenizer": {"type": "ByteLevel"}}]
)
def test_a_tokenizer_that_respells_the_text_gets_no_excerpts(folder, tmp_path, change):
    (tmp_path / "other.json").write_text(
        json.dumps(json.loads((folder / "tokenizer.json").read_text()) | change)
    )
    with pytest.raises(ValueError, match="need not occur"):
        write_vocabulary(tmp_path / "other.json", tmp_path)


def test_siglip2_takes_text_in_any_script_through_excerpts(tmp_path, cache, whole):
    import open_clip
    import torch

    text = SIGLIP2["text"] | {"context_length": 64, "vocab_size": SIZE, "hf_tokenizer_name": "any"}
    name = write_model(tmp_path / "model", **SIGLIP2 | {"text": text})
    write_gemma_like_tokenizer(tmp_path / "model", SIZE)
    model, texts = prepare(name), ["ein hund läuft", "собака на пляже", "海辺を走る犬 🐶"]
    settings = model.manifest()["text"]
    assert (settings["kind"], settings["tokenizer"]["kind"]) == ("plain", "excerpts")
    tokens = torch.tensor([(whole(text) + [0] * 64)[:64] for text in texts])
    with torch.no_grad():
        expected = open_clip.create_model(name).eval().encode_text(tokens).numpy()
    np.testing.assert_allclose(TextEncoder(model).encode(texts), unit_length(expected), atol=1e-5)
