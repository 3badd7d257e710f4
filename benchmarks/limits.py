"""What a build is held to on this CPU, and the most that it could reach there.

`python -m benchmarks.limits MODEL PICTURES` times the encoder alone, with pixels always at hand.
"""

import io
import json
import sys
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import module, run
from indexer import decode
from indexer.spec.frame import Frame
from indexer.workers.platform import usable_cores

# Ratios that were measured: against rclip, and for HEIC against --full-quality. A floor is 90% of one.
# Where a class has none, it gets the floor of the class before it.
MEASURED: dict[str, dict[str, float]] = {
    "AVX2": {"camera": 1.73, "web": 1.93, "progressive": 2.28, "heic": 6.4},
    "AVX-512 without VNNI": {},
    "VNNI": {"camera": 2.0, "web": 3.0},
    "AMX": {"camera": 2.04, "web": 3.37, "progressive": 2.94, "heic": 11.58},
}
_FLAGS = ("avx2", "avx512f", "avx512_vnni", "amx_int8")  # What a CPU of each class reports.
_MARGIN = 0.9


class Floor(NamedTuple):
    ratio: float | None
    basis: str


class BareEncoder(NamedTuple):
    rate: float  # Pictures a second, on all cores.
    cpu_seconds: float  # For one picture.
    precision: str


def floor(row: str, cpu_flags: Collection[str]) -> Floor:
    classes = list(MEASURED)
    level = max((place for place, flag in enumerate(_FLAGS) if flag in cpu_flags), default=None)
    if level is None:
        return Floor(None, "no CPU of this kind has been measured")
    own, measured = classes[level], next(name for name in classes[level::-1] if row in MEASURED[name])
    basis = own if measured == own else f"{own}: not measured, so the floor of {measured}"
    return Floor(round(_MARGIN * MEASURED[measured][row], 2), basis)


def decode_seconds(paths: Sequence[Path], frame: Frame) -> float:
    """CPU time to decode and scale one of these, from memory. The first pass loads the libraries."""
    files = [path.read_bytes() for path in paths]
    passes = []
    for _ in range(3):
        start = time.process_time()
        for data in files:
            decode.inspect(io.BytesIO(data), frame).pixels()
        passes.append(time.process_time() - start)
    return min(passes) / len(files)


def bare_encoder(model: str, pictures: int) -> BareEncoder:
    return BareEncoder(*json.loads(run(*module("benchmarks.limits"), model, str(pictures)).output))


def _time_encoder(name: str, count: int) -> BareEncoder:
    from indexer.encode.devices import CPU_BATCH
    from indexer.encode.image import open_image_encoder
    from indexer.models import find_model

    model = find_model(name)
    encoder = open_image_encoder(model, "cpu", full_quality=False, threads=usable_cores())
    shape = CPU_BATCH, model.frame.height, model.frame.width, 3
    batch = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    with ThreadPoolExecutor(encoder.streams) as streams:

        def encode(turns: int) -> int:
            return sum(map(len, streams.map(encoder.encode, [batch] * (turns * encoder.streams))))

        encode(2)
        start, cpu_start = time.perf_counter(), time.process_time()
        encoded = encode(max(1, count // CPU_BATCH // encoder.streams))
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return BareEncoder(encoded / seconds, cpu_seconds / encoded, encoder.precision)


if __name__ == "__main__":
    print(json.dumps(_time_encoder(sys.argv[1], int(sys.argv[2]))))
