"""A damaged model never gives a vector, and a shortage is never taken for damage."""

import contextlib
import errno
import json
import os
import resource
import threading

import numpy as np
import pytest
from PIL import Image

from indexer.encode.conversion import DamagedModelError
from indexer.encode.image import open_image_encoder
from indexer.encode.query import QueryImageEncoder, TextEncoder
from indexer.encode.weights import Weights
from indexer.models import find_model
from indexer.models.obtain import obtain_model
from indexer.report.errors import ResourceError
from tests.encode.support import prepare, write_model
from tests.models.test_convert import NEARLY_SIGLIP
from tests.support.models import write_tiny_model

PIXELS = np.zeros((1, 32, 32, 3), np.uint8)


@pytest.fixture
def tiny(tmp_path, cache):
    write_tiny_model(tmp_path / "tiny")
    return prepare(f"local-dir:{tmp_path / 'tiny'}")


def flip(path, at):
    """As a failing disk would, but for the ctime. Flipping again mends it."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(at)
        byte = file.read(1)[0]
        file.seek(at)
        file.write(bytes([byte ^ 0x40]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def flip_weight(path, name, index=0):
    weights = Weights(path)
    flip(path, weights._start + weights._header[name]["data_offsets"][0] + 4 * index + 3)


def uses_of(model):
    pixels = np.zeros((1, model.frame.height, model.frame.width, 3), np.uint8)
    return [
        lambda: TextEncoder(model).encode(["a dog"]),
        lambda: QueryImageEncoder(model).encode(pixels),
        lambda: open_image_encoder(model, "cpu", full_quality=True, threads=1).encode(pixels),
    ]


@pytest.mark.parametrize("kind", ["plain", "traced"])
def test_no_flipped_bit_in_any_file_changes_a_vector_unnoticed(request, tmp_path, cache, kind):
    model = (
        request.getfixturevalue("tiny")
        if kind == "plain"
        else prepare(write_model(tmp_path, **NEARLY_SIGLIP))
    )
    expected, random = [use() for use in uses_of(model)], np.random.default_rng(0)
    for path in sorted(model.folder.iterdir()):
        noticed = 0
        for at in [0, *random.integers(path.stat().st_size, size=2)]:
            flip(path, at)
            for use, right in zip(uses_of(model), expected, strict=True):
                try:
                    np.testing.assert_array_equal(use(), right)
                except DamagedModelError:
                    noticed += 1
            flip(path, at)
        assert noticed, path


def test_of_the_table_of_words_a_query_verifies_the_rows_that_it_reads(tiny):
    encoder = TextEncoder(tiny)
    flip_weight(tiny.folder / "text.safetensors", "token_embedding.weight", 22548 * 32)  # zebra
    encoder.encode(["a dog"]), TextEncoder(tiny).encode(["a dog"])
    with pytest.raises(DamagedModelError):
        encoder.encode(["a zebra"])


def test_a_build_and_a_search_each_convert_a_damaged_model_again(run, photos, tiny, cache):
    run.environment |= {"INDEXER_CACHE": str(cache), "INDEXER_MODEL": tiny.name}
    Image.new("RGB", (32, 32), "black").save(photos / "black.png")
    vector, query = QueryImageEncoder(tiny).encode(PIXELS)[0], TextEncoder(tiny).encode(["a dog"])[0]

    flip_weight(tiny.folder / "image.safetensors", "proj")
    assert "is damaged. Converting it again" in run("build", photos).stderr
    np.testing.assert_allclose(*run.vectors().values(), vector, atol=2e-3)

    flip_weight(tiny.folder / "text.safetensors", "text_projection")
    result = run("search", "a dog", "--json")
    assert "is damaged. Converting it again" in result.stderr
    assert json.loads(result.stdout)[0]["score"] == pytest.approx(vector @ query, abs=2e-3)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_conversion_without_checksums_is_made_again_under_its_fingerprint(tiny, is_damaged):
    expected, notices = QueryImageEncoder(tiny).encode(PIXELS), []
    (tiny.folder / "checksums.json").unlink()  # As 0.1.0 left it.
    if is_damaged:
        flip_weight(tiny.folder / "image.safetensors", "proj")
    assert find_model(tiny.name) is None
    assert prepare(tiny.name, notices) == tiny
    assert "Converting it again" in notices[0]
    np.testing.assert_array_equal(QueryImageEncoder(tiny).encode(PIXELS), expected)


@contextlib.contextmanager
def descriptors_left(count):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as held:
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
        held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        files = []
        with contextlib.suppress(OSError):
            while True:
                files.append(held.enter_context(open(os.devnull, "rb")))
        for file in files[:count]:
            file.close()
        yield


def contents_of(cache):
    return {
        path: path.stat().st_ctime_ns for path in cache.rglob("*") if path.name != "lock" and path.is_file()
    }


@pytest.mark.parametrize("count", [0, 1])
def test_a_low_limit_on_open_files_is_named_and_the_cache_left_alone(tiny, cache, count):
    attempts = uses_of(tiny)
    if not count:  # One descriptor is enough for these.
        attempts += [
            lambda: find_model(tiny.name),
            lambda: obtain_model(tiny.name),
            lambda: prepare(tiny.name),
        ]
    for attempt in attempts:
        attempt()
    before = contents_of(cache)
    for attempt in attempts:
        with pytest.raises(ResourceError, match=r"Too many open files.*ulimit"), descriptors_left(count):
            attempt()
    assert contents_of(cache) == before


def test_a_low_limit_on_address_space_is_named(tiny):
    import psutil

    TextEncoder(tiny)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    with pytest.raises(ResourceError, match="ulimit -v"):
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (2 << 20), limits[1]))
        try:
            TextEncoder(tiny)
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)


def test_with_no_thread_to_spare_the_model_still_runs(tiny, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")  # As under `ulimit -u`, which does not bind root.

    expected = [use() for use in uses_of(tiny)]
    monkeypatch.setattr(threading.Thread, "start", refuse)
    np.testing.assert_array_equal([use() for use in uses_of(tiny)], expected)


@pytest.mark.parametrize("step", ["_adopt", "encode_pixels"])
def test_a_shortage_while_converting_blames_no_weights_and_settles_on_no_slower_form(
    tmp_path, cache, monkeypatch, step
):
    def fail(*_):
        raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))

    write_tiny_model(tmp_path / "tiny")
    monkeypatch.setattr(f"indexer.models.convert.{step}", fail)
    with pytest.raises(ResourceError, match="ulimit"):
        prepare(f"local-dir:{tmp_path / 'tiny'}")
    assert contents_of(cache) == {}
