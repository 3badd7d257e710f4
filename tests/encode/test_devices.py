import ctypes
import subprocess

import pytest
from PIL import Image

from indexer.encode import devices
from indexer.encode.devices import resolve_devices
from indexer.report.errors import DeviceError, UsageError


@pytest.mark.parametrize(
    "spec", ["", "gpu", "cuda:", "cuda:-1", "cuda:0,", "cuda:x", "auto:0", "mps:0", "cpu,cuda"]
)
def test_a_malformed_device_is_a_usage_error(spec):
    with pytest.raises(UsageError):
        resolve_devices(spec)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("cpu", ["cpu"]),
        ("cpu:0,1", ["cpu:0", "cpu:1"]),
        ("auto", ["cuda:0", "cuda:1"]),
        ("CUDA", ["cuda:0", "cuda:1"]),
        ("cuda:1,1,0", ["cuda:1", "cuda:0"]),
    ],
)
def test_each_named_device_gets_one_encoder(monkeypatch, spec, expected):
    monkeypatch.setattr(devices, "_gpu_obstacles", lambda: ["", ""])
    assert resolve_devices(spec) == expected


def test_an_absent_gpu_is_named_with_those_that_are_there(monkeypatch):
    monkeypatch.setattr(devices, "_gpu_obstacles", lambda: ["", ""])
    with pytest.raises(DeviceError, match=r"no cuda:2\. Use --device cuda:0,1"):
        resolve_devices("cuda:0,2")


def test_without_a_torch_for_cuda_auto_takes_no_gpu_and_cuda_is_refused(monkeypatch):
    monkeypatch.setattr(devices, "_cuda_of_torch", lambda: None)
    assert resolve_devices("auto") in (["cpu"], ["mps"])
    with pytest.raises(DeviceError, match="--device cpu"):
        resolve_devices("cuda")


def test_torchs_cuda_version_is_read_rightly_without_importing_it():
    import torch

    assert devices._cuda_of_torch() == (torch.version.cuda and int(torch.version.cuda.split(".")[0]))


def write_driver(folder, status, count, version, capabilities=(86,)):
    """A stand-in for NVIDIA's library, with the calls that we make."""
    code = f"""int cuInit(int flags) {{ return {status}; }}
        int capabilities[] = {{ {", ".join(map(str, capabilities))} }};
        int cuDeviceGet(int *device, int number) {{ *device = number; return 0; }}
        int cuDeviceGetAttribute(int *value, int attribute, int device) {{
            *value = attribute == 75 ? capabilities[device] / 10 : capabilities[device] % 10; return 0; }}
        int cuDeviceGetCount(int *count) {{ *count = {count}; return 0; }}
        int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}"""
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-o", folder / "libcuda.so.1", "-"]
    subprocess.run(command, input=code, text=True, check=True)
    return folder / "libcuda.so.1"


@pytest.mark.parametrize(
    ("driver", "torch_cuda", "words"),
    [
        ((0, 1, 12040), 13, "needs a driver for CUDA 13, and the NVIDIA driver is for CUDA 12"),
        ((0, 1, 13000), None, "built without CUDA"),
        ((803, 0, 13000), 13, "does not start (CUDA error 803)"),
        ((100, 0, 13000), 13, None),
    ],
    ids=["old driver", "torch for the CPU", "driver updated without a restart", "no GPU"],
)
def test_auto_says_why_it_passes_over_a_gpu(tmp_path, monkeypatch, driver, torch_cuda, words):
    library, notices = ctypes.CDLL(write_driver(tmp_path, *driver)), []
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    monkeypatch.setattr(devices, "_cuda_of_torch", lambda: torch_cuda)
    assert resolve_devices("auto", notices.append) == ["cpu"]
    assert [words in notice for notice in notices] == ([True] if words else [])


def test_a_card_that_torch_has_no_kernels_for_is_passed_over_and_refused_by_name(tmp_path, monkeypatch):
    library, notices = ctypes.CDLL(write_driver(tmp_path, 0, 3, 13000, [61, 75, 70])), []
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    monkeypatch.setattr(devices, "_cuda_of_torch", lambda: 13)
    assert resolve_devices("auto", notices.append) == resolve_devices("cuda") == ["cuda:1"]
    assert len(notices) == 2 and "cuda:2, whose compute capability is 7.0" in notices[1]
    with pytest.raises(DeviceError, match=r"no kernels for cuda:0.* Use --device cuda:1\."):
        resolve_devices("cuda:0,1")
    monkeypatch.setattr(devices, "_cuda_of_torch", lambda: 12)
    assert len(resolve_devices("auto")) == 3


@pytest.mark.skipif((devices._cuda_of_torch() or 0) < 13, reason="needs a torch built for CUDA 13")
def test_a_build_on_a_machine_with_an_old_card_uses_the_cpu_and_starts_no_encoder_on_it(
    run, photos, tmp_path
):
    Image.new("RGB", (32, 32)).save(photos / "black.png")
    env = {"LD_LIBRARY_PATH": str(write_driver(tmp_path, 0, 1, 99000, [61]).parent)}
    said = run("build", photos, env=env).stderr
    assert "compute capability is 6.1" in said and "encoder" not in said
    assert "Use --device cpu" in run("build", photos, "--device", "cuda", env=env, expect=1).stderr


def test_a_build_says_why_it_passes_over_a_gpu(run, photos, tmp_path):
    Image.new("RGB", (32, 32)).save(photos / "black.png")
    library = write_driver(tmp_path, 0, 1, 9000)
    result = run("build", photos, env={"LD_LIBRARY_PATH": str(library.parent)})
    assert "Using the CPU, not the NVIDIA GPU. This torch" in result.stderr
