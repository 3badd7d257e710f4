"""Which devices a `--device` value means, and how an encoder on one is sized. Needs no torch."""

import ctypes
import importlib.util
import platform
import re
import sys
from collections.abc import Callable
from pathlib import Path

from indexer.encode.conversion import Model
from indexer.report.errors import DeviceError, UsageError
from indexer.report.units import MB

CPU_BATCH = 8  # The most that a CPU stream takes at once. More is no quicker.
GPU_BATCH = 256
_MOST_STREAMS = 16
_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
_LEAST_CAPABILITY = (7, 5)  # From CUDA 13 on. An encoder asks torch itself about other builds.
_NO_DEVICE = (34, 100)  # CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE.


class _NoGpuError(DeviceError):
    """The machine has no GPU. That is usual, so `auto` gives no notice."""


def resolve_devices(spec: str, notify: Callable[[str], None] = lambda _: None) -> list[str]:
    """One name for each encoder to start: `["cpu"]`, `["mps"]` or `["cuda:0", "cuda:1"]`.

    `notify` is told why `auto` passes over a GPU that is there.
    """
    match = re.fullmatch(r"(auto|mps)|(cpu|cuda)(?::([0-9]{1,3}(?:,[0-9]{1,3})*))?", spec.strip().lower())
    if not match:
        raise UsageError(f"There is no device called {spec!r}. Use auto, cpu, mps, cuda or cuda:0,1.")
    kind = match[1] or match[2]
    numbers = list(dict.fromkeys(map(int, match[3].split(",")))) if match[3] else []
    if kind == "cpu":
        return [f"cpu:{number}" for number in numbers] or ["cpu"]
    if kind == "mps":
        if not _has_mps():
            raise DeviceError("The mps device needs a Mac with Apple silicon. Use --device cpu.")
        return ["mps"]
    try:
        obstacles = _gpu_obstacles()
    except DeviceError as error:
        if kind == "cuda":
            raise
        if not isinstance(error, _NoGpuError):
            notify(f"Using the CPU, not the NVIDIA GPU. {error}")
        return ["mps" if _has_mps() else "cpu"]
    usable = [number for number, obstacle in enumerate(obstacles) if not obstacle]
    remedy = f"Use --device cuda:{','.join(map(str, usable))}." if usable else "Use --device cpu."
    for number in numbers or range(len(obstacles)):
        if number >= len(obstacles):
            raise DeviceError(f"This machine has no cuda:{number}. {remedy}")
        if obstacles[number] and (numbers or (kind == "cuda" and not usable)):
            raise DeviceError(f"{obstacles[number]} {remedy}")
        if obstacles[number]:
            notify(f"Passing over cuda:{number}. {obstacles[number]}")
    return [f"cuda:{number}" for number in numbers or usable] or ["cpu"]


def is_cpu(device: str) -> bool:
    return device.startswith("cpu")


def _has_mps() -> bool:
    return platform.system() == "Darwin" and platform.machine() == "arm64"


def no_kernels(device: str, capability: tuple[int, ...]) -> str:
    return (
        f"This torch has no kernels for {device}, whose compute capability is "
        f"{'.'.join(map(str, capability))}. That card needs a torch built for another version of CUDA."
    )


def _gpu_obstacles() -> list[str]:
    """For each GPU, why it cannot be used, or "".

    It asks the driver, which honours CUDA_VISIBLE_DEVICES. None of these calls makes a context.
    """
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise _NoGpuError("This machine has no NVIDIA driver. Install one, or use --device cpu.") from None
    count, driver_version = ctypes.c_int(), ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status and status not in _NO_DEVICE:
        raise DeviceError(
            f"The NVIDIA driver does not start (CUDA error {status}). If it was updated, restart the "
            "machine; otherwise see what nvidia-smi says, or use --device cpu."
        )
    if status or not count.value:
        raise _NoGpuError("No NVIDIA GPU is visible. Check CUDA_VISIBLE_DEVICES, or use --device cpu.")
    needed = _cuda_of_torch()
    if needed is None:
        raise DeviceError("This torch was built without CUDA. Install a CUDA build, or use --device cpu.")
    driver.cuDriverGetVersion(ctypes.byref(driver_version))
    if (major := driver_version.value // 1000) < needed:
        raise DeviceError(
            f"This torch needs a driver for CUDA {needed}, and the NVIDIA driver is for CUDA {major}. "
            f"Update the driver, install a torch built for CUDA {major}, or use --device cpu."
        )
    capabilities = [_capability(driver, number) for number in range(count.value)]
    return [
        no_kernels(f"cuda:{number}", capability) if needed >= 13 and capability < _LEAST_CAPABILITY else ""
        for number, capability in enumerate(capabilities)
    ]


def _capability(driver: ctypes.CDLL, number: int) -> tuple[int, ...]:
    device, parts = ctypes.c_int(), (ctypes.c_int(), ctypes.c_int())
    driver.cuDeviceGet(ctypes.byref(device), number)
    for part, attribute in zip(parts, _CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(part), attribute, device)
    return tuple(part.value for part in parts)


def _cuda_of_torch() -> int | None:
    """The major CUDA version that torch was built for, read from its `version.py`."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    match = re.search(r"^cuda\b.*= *['\"](\d+)", Path(spec.origin).with_name("version.py").read_text(), re.M)
    return int(match[1]) if match else None


def cpu_streams(threads: int) -> int:
    """A stream for each core is quickest, since no core then waits for another. Past a point they pair up."""
    threads_a_stream = -(-threads // _MOST_STREAMS)
    return threads // threads_a_stream


def may_reduce_precision(model: Model, *, full_quality: bool) -> bool:
    """False for a tiny model, where a call's overhead outweighs the arithmetic."""
    return not full_quality and model.image_weight_bytes >= 4 * MB


def encoder_memory(model: Model, device: str, *, full_quality: bool, threads: int) -> int:
    """An upper estimate of peak RSS, loading and the precision check included.

    Fitted to ViT-B-32, ViT-B-16, SigLIP, ConvNeXt and ResNet towers on 1 to 16 threads.
    """
    weights, activation = model.image_weight_bytes, model.image_activation_bytes
    if device.startswith("cuda"):
        pinned = 4 * GPU_BATCH * model.frame.byte_count
        return 2000 * MB + weights // 2 + pinned
    if device == "mps":  # Its memory is the host's.
        return 1000 * MB + 2 * weights + 3 * GPU_BATCH * activation
    if model.image_kind == "torch":
        return 1100 * MB + int(1.2 * weights) + 12 * CPU_BATCH * activation
    copies = 1.1 if model.image_kind == "plain" else 2.0  # OpenVINO's own files stay mapped.
    stream = 5 * MB + min(0.05 * weights, 40 * MB) + 4 * CPU_BATCH * activation
    if may_reduce_precision(model, full_quality=full_quality):  # Two graphs are loaded at once.
        copies += 0.4 if model.image_kind == "plain" else 1.7
        stream += min(0.15 * weights, 100 * MB) if model.image_kind == "plain" else stream / 2
    return int(150 * MB + copies * weights + cpu_streams(threads) * stream)


def return_freed_memory() -> None:
    """glibc keeps what was freed in small pieces, which after loading a model is hundreds of megabytes."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
