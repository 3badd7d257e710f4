import json
import os
import pickle
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from indexer.encode import precision
from indexer.encode.devices import encoder_memory
from indexer.encode.image import ImageEncoder, open_image_encoder
from indexer.encode.openvino_runtime import _ISA_CAPS, OpenVinoRuntime, _cpu_features
from indexer.encode.precision import SAMPLE_COUNT
from indexer.encode.transformer import unit_length
from indexer.report.errors import ModelError, ResourceError
from tests.encode.support import SIGLIP2, cosines, open_clip_image_vectors, photos_for, prepare, write_model


class Int8Runtime(OpenVinoRuntime):
    """Tries int8 alone, and takes it however quick it is on this machine."""

    compares_speed = False

    def __init__(self, model, machine="ours", fault=None):
        super().__init__(model, threads=2)
        self.ladders, self.machine, self._fault = [["int8"]], machine, fault

    def load(self, variant, calibration=None, exported=None):
        run = super().load(variant, calibration, exported)
        return self._fault(run) if self._fault and variant == "int8" else run


def reducing_encoder(model, **options):
    return ImageEncoder(model, Int8Runtime(model, **options), may_reduce=True)


@pytest.fixture(scope="module")
def pixels(converted_vit):
    return photos_for(converted_vit, 96)


@pytest.fixture(scope="module")
def expected(converted_vit, pixels):
    return open_clip_image_vectors(converted_vit.name, pixels)


def test_full_quality_is_fp32_at_any_batch_size_whatever_the_choice(vit, pixels, expected):
    reducing_encoder(vit).encode(pixels)
    encoder = open_image_encoder(vit, "cpu:1", full_quality=True, threads=2)
    with ThreadPoolExecutor(encoder.streams) as pool:
        vectors = np.concatenate(list(pool.map(encoder.encode, np.split(pixels, [0, 1, 3, 8, 29]))))
    assert (encoder.precision, encoder.streams, vectors.dtype) == ("fp32", 2, np.float32)
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_a_reduced_precision_follows_the_check_and_is_remembered_for_that_machine(vit, pixels, expected):
    encoder = reducing_encoder(vit)
    np.testing.assert_allclose(
        encoder.encode(pixels[: SAMPLE_COUNT - 1]), expected[: SAMPLE_COUNT - 1], atol=1e-5
    )
    assert encoder.precision == "fp32"
    with ThreadPoolExecutor(encoder.streams) as pool:
        vectors = np.concatenate(list(pool.map(encoder.encode, np.split(pixels, 24))))
    assert encoder.precision == "int8"
    assert cosines(vectors, expected).min() > 0.999

    reduced, warm = encoder.encode(pixels[:4]), reducing_encoder(vit)
    assert np.abs(reduced - expected[:4]).max() > 1e-4
    assert warm.precision == "int8"
    np.testing.assert_allclose(warm.encode(pixels[:4]), reduced, atol=1e-6)
    np.testing.assert_allclose(warm.encode(pixels[:4], exact=True), expected[:4], atol=1e-5)
    assert reducing_encoder(vit, machine="another").precision == "fp32"


def test_siglip_passes_the_check_in_int8(tmp_path, cache):
    model = prepare(write_model(tmp_path / "model", **SIGLIP2))
    pixels, encoder = photos_for(model, 48), reducing_encoder(model)
    encoder.encode(pixels)
    assert encoder.precision == "int8"
    reduced, exact = encoder.encode(pixels), open_clip_image_vectors(model.name, pixels)
    assert np.abs(reduced - exact).max() > 1e-4
    # Random weights give all pictures much the same vector, so only what differs is compared.
    assert cosines(*(unit_length(vectors - exact.mean(0)) for vectors in (reduced, exact))).min() > 0.99


@pytest.mark.skipif(
    "avx512_bf16" not in _cpu_features() or any(map(os.environ.get, _ISA_CAPS)),
    reason="needs a CPU with bf16, and no cap on its instructions",
)
@pytest.mark.parametrize("architecture", [{}, SIGLIP2], ids=["clip", "siglip"])
def test_int8_with_bf16_between_its_layers_is_offered_passes_and_is_remembered(tmp_path, cache, architecture):
    model = prepare(write_model(tmp_path / "model", **architecture))
    pixels, runtime = photos_for(model, 48), OpenVinoRuntime(model, 2)
    assert ["int8.bf16"] in runtime.ladders
    runtime.ladders, runtime.compares_speed = [["int8.bf16"]], False
    (encoder := ImageEncoder(model, runtime, may_reduce=True)).encode(pixels)
    warm = open_image_encoder(model, "cpu", full_quality=False, threads=1)
    assert encoder.precision == warm.precision == "int8"
    assert len(list(model.folder.glob("precision/*.blob"))) == 1
    assert warm._run._compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "bf16"

    reduced, exact = warm.encode(pixels), open_clip_image_vectors(model.name, pixels)
    np.testing.assert_allclose(reduced, encoder.encode(pixels), atol=1e-6)
    assert cosines(*(unit_length(vectors - exact.mean(0)) for vectors in (reduced, exact))).min() > 0.99
    blanks = np.stack([np.full_like(pixels[0], level) for level in (0, 255)])
    assert cosines(warm.encode(blanks), open_clip_image_vectors(model.name, blanks)).min() > 0.99


def test_a_new_choice_deletes_only_what_earlier_rules_chose_for_that_machine(vit, pixels, monkeypatch):
    def choose_under(rules, machine):
        monkeypatch.setattr(precision, "RULES", rules)
        before = set(vit.folder.glob("precision/*.*"))
        reducing_encoder(vit, machine=machine).encode(pixels)
        return set(vit.folder.glob("precision/*.*")) - before

    kept = choose_under(2, "another") | choose_under(4, "ours")
    assert {path.suffix for path in choose_under(2, "ours")} == {".json", ".blob"}
    kept |= choose_under(3, "ours")
    assert (set(vit.folder.glob("precision/*.*")), len(kept)) == (kept, 6)


def test_the_default_path_reaches_a_faithful_choice(vit, pixels, expected):
    open_image_encoder(vit, "cpu", full_quality=False, threads=1).encode(pixels)
    assert len(list(vit.folder.glob("precision/*.json"))) == 1
    warm = open_image_encoder(vit, "cpu", full_quality=False, threads=1)
    assert cosines(warm.encode(pixels), expected).mean() >= 0.996


def test_the_pause_for_the_check_is_announced_once_and_before_it(vit, pixels):
    encoder, announced = ImageEncoder(vit, Int8Runtime(vit), may_reduce=True), []
    encoder.before_check = lambda: announced.append(encoder.precision)
    for _ in range(2):
        encoder.encode(pixels)
    assert (announced, encoder.precision) == (["fp32"], "int8")


def test_small_builds_add_up_to_a_choice_which_deletes_the_samples(vit, pixels):
    first = reducing_encoder(vit)
    first.encode(pixels[:16])
    assert (first.precision, (vit.folder / "precision/samples.safetensors").exists()) == ("fp32", True)
    for few in np.split(pixels[16:], 2):
        (last := reducing_encoder(vit)).encode(few)
    assert (last.precision, (vit.folder / "precision/samples.safetensors").exists()) == ("int8", False)


def test_a_precision_that_fails_the_check_is_never_used(vit, pixels, expected):
    encoder = reducing_encoder(vit, fault=lambda run: lambda batch: unit_length(run(batch)) + 0.02)
    encoder.encode(pixels)
    np.testing.assert_allclose(encoder.encode(pixels[:4]), expected[:4], atol=1e-5)
    assert '"int8"' in next(vit.folder.glob("precision/*.json")).read_text()
    assert encoder.precision == reducing_encoder(vit).precision == "fp32"


def test_a_check_that_keeps_dying_is_put_off_and_the_build_goes_on(vit, pixels, expected):
    deaths = []

    def die(run):
        deaths.append(run)
        raise MemoryError

    for _ in range(4):
        encoder = reducing_encoder(vit, fault=die)
        encoder.encode(pixels)
        np.testing.assert_allclose(encoder.encode(pixels[:2]), expected[:2], atol=1e-5)
    assert len(deaths) == 2


def test_a_flipped_byte_in_the_compiled_model_means_a_new_check(vit, pixels):
    reducing_encoder(vit).encode(pixels)
    blob = next(vit.folder.glob("precision/*.blob"))
    content = bytearray(blob.read_bytes())
    content[len(content) // 2] ^= 0x40
    blob.write_bytes(content)
    (leftover := blob.with_name(".killed.partial")).touch()
    encoder = reducing_encoder(vit)
    assert (encoder.precision, leftover.exists()) == ("fp32", False)
    encoder.encode(pixels)
    assert reducing_encoder(vit).precision == "int8"


def test_a_damaged_record_or_sample_is_not_believed(vit, pixels):
    reducing_encoder(vit).encode(pixels[:16])
    samples = vit.folder / "precision/samples.safetensors"
    content = bytearray(samples.read_bytes())
    content[len(content) // 2] ^= 0x40
    samples.write_bytes(content)
    assert not len(reducing_encoder(vit)._samples.pixels)
    reducing_encoder(vit).encode(pixels)
    record = next(vit.folder.glob("precision/*.json"))
    stored = json.loads(record.read_text())
    for damage in ({"recipe": "int9"}, {"checksum": None}):
        record.write_text(json.dumps(stored | damage))
        assert reducing_encoder(vit).precision == "fp32"


def test_weights_damaged_during_a_build_are_not_tuned_and_kept(vit, pixels):
    encoder = reducing_encoder(vit)
    with (vit.folder / "image.safetensors").open("r+b") as file:
        file.seek(1 << 20)
        file.write(b"damage")
    with pytest.raises(ModelError, match="is damaged"):
        encoder.encode(pixels)
    assert not list(vit.folder.glob("precision/*.blob"))


def test_a_shortage_neither_settles_the_precision_nor_discards_it(vit, pixels):
    def refuse(run):
        raise RuntimeError("pthread_create has failed: Resource temporarily unavailable")

    reducing_encoder(vit, fault=refuse).encode(pixels)
    assert not list(vit.folder.glob("precision/*.json"))
    reducing_encoder(vit).encode(pixels)
    with pytest.raises(ResourceError, match="ulimit"):
        reducing_encoder(vit, fault=refuse)
    assert reducing_encoder(vit).precision == "int8"


def test_each_call_reports_the_precision_that_it_used(vit, pixels, expected):
    encoder = reducing_encoder(vit)

    def encode(count, exact=False):
        is_fp32 = np.allclose(encoder.encode(pixels[:count], exact=exact), expected[:count], atol=1e-5)
        assert is_fp32 == (encoder.used_precision == "fp32")
        return encoder.used_precision

    assert [encode(96), encode(4), encode(4, exact=True)] == [
        "fp32",
        "int8",
        "fp32",
    ]  # The first ran the check.
    with ThreadPoolExecutor(1) as other_stream:
        assert other_stream.submit(encode, 4).result() == "int8"
    assert encoder.used_precision == "fp32"


def test_a_cache_that_cannot_be_written_costs_only_the_memory_of_the_choice(vit, pixels):
    (vit.folder / "precision").touch()
    encoder = reducing_encoder(vit)
    encoder.encode(pixels)
    assert (encoder.precision, reducing_encoder(vit).precision) == ("int8", "fp32")


def test_weights_that_vanished_are_a_clear_error(vit):
    (vit.folder / "image.safetensors").unlink()
    with pytest.raises(ModelError, match="cannot be loaded"):
        open_image_encoder(vit, "cpu", full_quality=False, threads=1)


def test_int8_survives_outliers_and_pictures_unlike_its_samples(tmp_path, cache):
    def plant_outliers(state):
        for layer in range(2):
            block = f"visual.transformer.resblocks.{layer}."
            for norm, linear in (("ln_1.", "attn.in_proj_"), ("ln_2.", "mlp.c_fc.")):
                state[f"{block}{norm}weight"][:3] *= 100
                state[f"{block}{norm}bias"][3] = 50
                state[f"{block}{linear}weight"][:, :4] /= 100

    model = prepare(write_model(tmp_path / "model", adjust=plant_outliers))
    photos = photos_for(model, 12)
    noise = np.random.default_rng(0).integers(0, 256, photos[:1].shape, np.uint8)
    unlike = np.concatenate([photos[8:], noise, 0 * noise, 0 * noise + 255])
    expected, runtime = open_clip_image_vectors(model.name, unlike), OpenVinoRuntime(model, 1)
    errors = [
        1 - cosines(unit_length(runtime.load(variant, photos[:8] // 2)(unlike)), expected)
        for variant in ("int8", "int8.half")
    ]
    assert errors[0].max() < 0.002
    assert errors[1].mean() < errors[0].mean()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's memory limits")
def test_a_failed_allocation_is_a_memory_error_and_the_encoder_goes_on(vit):
    script = """
import pickle, resource, sys, numpy
from indexer.encode.image import open_image_encoder
encoder = open_image_encoder(pickle.load(sys.stdin.buffer), "cpu", full_quality=True, threads=1)
pixels = numpy.zeros((8, 64, 64, 3), "u1")
before = encoder.encode(pixels[:1])
resource.setrlimit(resource.RLIMIT_DATA, (1, -1))
hoard = []
try:
    while True:
        hoard.append(bytes(1 << 16))
except MemoryError:
    pass
try:
    encoder.encode(pixels)
    failed = False
except MemoryError:
    failed = True
resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))
assert failed and numpy.allclose(encoder.encode(pixels), before, atol=1e-5)
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""
    result = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(vit), stdout=subprocess.PIPE, check=True
    )
    assert int(result.stdout) * 1024 < encoder_memory(vit, "cpu", full_quality=True, threads=1)
