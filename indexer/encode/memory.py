"""How an encoder process is sized: its streams, its batches, and the host memory that they take."""

import ctypes
import sys

from indexer.encode.catalog import Model
from indexer.units import MB

CPU_BATCH = 8  # The most that a CPU stream takes at once. More is no quicker.
GPU_BATCH = 256
_MOST_STREAMS = 16


def cpu_streams(threads: int) -> int:
    """A stream for each core is quickest, since no core then waits for another. Past a point they pair up."""
    threads_a_stream = -(-threads // _MOST_STREAMS)
    return threads // threads_a_stream


def may_reduce_precision(model: Model, *, full_quality: bool) -> bool:
    """Not for a tiny model, where a call's overhead outweighs the arithmetic."""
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
