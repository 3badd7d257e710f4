import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from indexer.encode import transformer
from indexer.encode.query import TextEncoder
from indexer.encode.tokenizer import open_tokenizer
from indexer.encode.transformer import product
from indexer.workers.threads import Threads
from tests.encode.support import open_clip_text_vectors, prepare
from tests.support.models import tiny_model

AWKWARD = [
    "&amp;amp;",
    "&lt;",
    "&#233;",
    "Ã©",
    "’",
    "'S",
    "'ll",
    "<end_of_text>",
    "<START_OF_TEXT>",
    "ſ",
    "İ",
    "ﬁ",
]
AWKWARD += [
    "e\u0301",
    "👨‍👩‍👧",
    "犬",
    "½",
    "\udcff",
    "\x1b[31m",
    "\r\n",
    "\x1c",
    " ",
    "_",
    "aaaaaaa",
    "photograph",
    "2024",
]
TEXTS = st.lists(
    st.sampled_from(AWKWARD) | st.text(max_size=8) | st.text(st.characters(max_codepoint=126), max_size=30),
    max_size=20,
).map("".join)


@pytest.fixture(scope="module")
def tiny():
    return prepare(tiny_model())


@pytest.fixture(scope="module", params=["lower", "canonicalize", "whitespace", "whitespace_underscore"])
def tokenizers(request, tiny):
    import open_clip

    ours = open_tokenizer(tiny.folder, tiny.manifest()["text"]["tokenizer"] | {"clean": request.param})
    return ours, open_clip.SimpleTokenizer(clean=request.param)


@settings(max_examples=150)
@given(text=TEXTS)
@example(text="")
@example(text="It's a DOG's life, isn't it?! 1080p")
@example(text="word " * 75)
@example(text="word " * 76)
@example(text="x" * 3000)
def test_tokens_are_open_clips_own(tokenizers, text):
    ours, theirs = tokenizers
    assert ours(text) == theirs(text)[0].tolist()


def test_vectors_are_open_clips_own_from_any_number_of_threads(tiny):
    texts = ["", "a dog", "stop <end_of_text> here", "naïve 🐶", "long " * 200] * 4
    encoder = TextEncoder(tiny)
    with ThreadPoolExecutor(4) as pool:
        vectors = np.concatenate(list(pool.map(lambda text: encoder.encode([text]), texts)))
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, open_clip_text_vectors(tiny.name, texts), atol=1e-5)
    np.testing.assert_allclose(encoder.encode(texts), vectors, atol=1e-5)
    assert encoder.encode([]).shape == (0, tiny.dimensions)


def test_a_search_needs_only_numpy_and_a_cpu_build_no_torch(tiny):
    script = """
import sys, numpy
from indexer.models import find_model
from indexer.encode.query import QueryImageEncoder
from indexer.encode.query import TextEncoder
model, pixels = find_model(sys.argv[1]), numpy.zeros((1, 32, 32, 3), "u1")
TextEncoder(model).encode(["a dog's ball"]), QueryImageEncoder(model).encode(pixels)
assert not {"torch", "openvino", "ftfy", "regex"} & set(sys.modules)
from indexer.encode.image import open_image_encoder
open_image_encoder(model, "cpu", full_quality=False, threads=1).encode(pixels)
assert not {"torch", "huggingface_hub", "openvino_telemetry"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tiny.name], check=True)


@pytest.mark.parametrize("outputs", [32, 40, 96])
def test_a_product_is_the_same_for_any_number_of_rows(outputs):
    numbers = np.random.default_rng(0).integers(-9, 9, (20 + outputs, 24)).astype(np.float32)
    for count in range(1, 20):
        rows, weight = numbers[:count], numbers[20:]
        assert np.array_equal(product(rows, weight), rows @ weight.T)


@pytest.mark.parametrize("cores", [2, 3, 8])
def test_a_query_that_is_shared_between_cores_gets_the_same_vector(tiny, monkeypatch, cores):
    monkeypatch.setattr(transformer, "_WORTH_SHARING", 0)
    monkeypatch.setattr(transformer, "_STRIP", 4)
    parts = []

    def each(function, items):
        parts.append(len(items := list(items)))
        return Threads(cores, "probe").map(function, items)

    shared = TextEncoder(tiny, transformer.Cores(cores, each)).encode(["a dog on a beach"])
    np.testing.assert_allclose(shared, TextEncoder(tiny).encode(["a dog on a beach"]), atol=1e-6)
    assert max(parts) == cores
