"""How much host memory an encoder process needs."""

import ctypes
import sys

from indexer.encode.catalog import Model
from indexer.units import MB

CPU_BATCH = 8  # The most that a CPU stream takes at once. More is no quicker.
_MOST_STREAMS = 16


def cpu_streams(threads: int) -> int:
    """A stream for each core is quickest, since no core then waits for another. Past a point they pair up."""
    threads_a_stream = -(-threads // _MOST_STREAMS)
    return threads // threads_a_stream


def encoder_memory(model: Model, device: str, *, full_quality: bool, threads: int) -> int:
    """An upper estimate of peak RSS, loading and the precision check included."""
    if not device.startswith("cpu"):
        return 3000 * MB + 2 * model.image_weight_bytes
    base = 1000 * MB if model.image_kind == "torch" else 200 * MB
    return base + 2 * model.image_weight_bytes + threads * 8 * 6 * model.image_activation_bytes


def return_freed_memory() -> None:
    """glibc keeps what was freed in small pieces, which after loading a model is hundreds of megabytes."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
