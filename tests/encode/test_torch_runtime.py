from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from indexer.encode.devices import resolve_devices
from indexer.encode.image import ImageEncoder, open_image_encoder
from indexer.encode.transformer import unit_length
from indexer.report.errors import DeviceError
from tests.encode.support import cosines, open_clip_image_vectors, photos_for, prepare, write_model

needs_cuda = pytest.mark.skipif(
    not resolve_devices("auto")[0].startswith("cuda"), reason="needs an NVIDIA GPU"
)


def test_torch_on_the_cpu_gives_open_clips_vectors(vit):
    from indexer.encode.torch_runtime import TorchRuntime

    pixels = photos_for(vit, 3)
    pixels.flags.writeable = False  # As a pipe's bytes are.
    encoder = ImageEncoder(vit, TorchRuntime(vit, "cpu", 1), may_reduce=False)
    assert encoder.precision == "fp32"
    np.testing.assert_allclose(encoder.encode(pixels), open_clip_image_vectors(vit.name, pixels), atol=1e-5)


@pytest.mark.parametrize("variant", ["fp16", "bf16"])
def test_half_precision_stays_close_to_fp32(vit, variant):
    from indexer.encode.torch_runtime import TorchRuntime

    pixels = photos_for(vit, 2)
    vectors, expected = (
        unit_length(TorchRuntime(vit, "cpu", 1).load(variant)(pixels)),
        open_clip_image_vectors(vit.name, pixels),
    )
    assert cosines(vectors, expected).min() > 0.999
    assert np.abs(vectors - expected).max() > 1e-5


def test_kernels_serve_later_cards_of_their_major_version_and_ptx_serves_all_later_ones():
    from indexer.encode.torch_runtime import has_kernels

    cards = [(7, 0), (7, 5), (8, 9), (9, 0), (12, 0)]
    assert [has_kernels(["sm_75", "sm_86", "sm_90a"], card) for card in cards] == [0, 1, 1, 1, 0]
    assert [has_kernels(["sm_100", "compute_90"], card) for card in cards] == [0, 0, 0, 1, 1]


def test_an_encoder_refuses_a_card_that_its_torch_was_not_built_for(vit, monkeypatch):
    import torch

    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (12, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90"])
    with pytest.raises(DeviceError, match=r"no kernels for cuda:0, whose compute capability is 12\.0"):
        open_image_encoder(vit, "cuda:0", full_quality=False, threads=1)


@needs_cuda
def test_cuda_starts_in_fp32_and_moves_to_fp16(vit):
    pixels = photos_for(vit, 120)
    expected = open_clip_image_vectors(vit.name, pixels)
    encoder = open_image_encoder(vit, "cuda:0", full_quality=False, threads=1)
    np.testing.assert_allclose(encoder.encode(pixels), expected, atol=1e-5)
    assert (encoder.precision, encoder.streams) == ("fp16", 2)
    with ThreadPoolExecutor(encoder.streams) as pool:
        vectors = np.concatenate(list(pool.map(encoder.encode, np.array_split(pixels, 17))))
    assert cosines(vectors, expected).min() > 0.9999
    np.testing.assert_allclose(encoder.encode(pixels[:2], exact=True), expected[:2], atol=1e-5)
    assert open_image_encoder(vit, "cuda:0", full_quality=False, threads=1).precision == "fp16"


@needs_cuda
def test_a_model_that_overflows_fp16_runs_in_bf16(tmp_path, cache):
    model = prepare(write_model(tmp_path / "model", adjust=lambda state: state["visual.proj"].mul_(1e6)))
    encoder = open_image_encoder(model, "cuda:0", full_quality=False, threads=1)
    encoder.encode(photos_for(model, 120))
    assert encoder.precision == "bf16"


@needs_cuda
def test_a_full_gpu_raises_memory_error_and_a_smaller_batch_then_works(vit):
    import torch

    pixels = photos_for(vit, 8)
    encoder = open_image_encoder(vit, "cuda:0", full_quality=True, threads=1)
    expected = encoder.encode(pixels)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + (200 << 20)
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        for _ in range(3):
            with pytest.raises(MemoryError):
                encoder.encode(pixels.repeat(500, axis=0))
            np.testing.assert_allclose(encoder.encode(pixels), expected, atol=1e-5)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
