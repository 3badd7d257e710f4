"""What a build is held to on this CPU, and the most that it could reach there.

`python -m benchmarks.limits MODEL PICTURES` times the encoder alone, with pixels always at hand.
"""

import io
import json
import sys
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.harness import Line, cpu_flags, module, run
from indexer import decode
from indexer.spec.frame import Frame
from indexer.workers.platform import usable_cores

# Ratios to reach: against rclip, for `siglip` against a plain loop, and for HEIC against --full-quality.
# Where a class of CPU has none, it gets that of the class before it.
FLOORS: dict[str, dict[str, float]] = {
    "AVX2": {"camera": 1.68, "web": 1.86, "progressive": 2.05, "heic": 5.76, "search": 2.84},
    "AVX-512 without VNNI": {},
    "VNNI": {"camera": 2.7, "web": 3.55, "siglip": 6.5, "search": 2.23},
    "AMX": {"progressive": 2.65, "heic": 10.42},
}
_FLAGS = ("avx2", "avx512f", "avx512_vnni", "amx_int8")  # What a CPU of each class reports.


class Floor(NamedTuple):
    ratio: float | None
    basis: str


class BareEncoder(NamedTuple):
    rate: float  # Pictures a second, on all cores.
    cpu_seconds: float  # For one picture.
    precision: str


def floor(row: str, flags: Collection[str]) -> Floor:
    classes = list(FLOORS)
    level = max((place for place, flag in enumerate(_FLAGS) if flag in flags), default=-1)
    measured = next((name for name in reversed(classes[: level + 1]) if row in FLOORS[name]), None)
    if measured is None:
        return Floor(None, "no CPU of this kind has been measured")
    own = classes[level]
    basis = own if measured == own else f"{own}: not measured, so the floor of {measured}"
    return Floor(FLOORS[measured][row], basis)


def held_to_floor(row: str, what: str, measured: str, ratio: float) -> Line:
    least, basis = floor(row, cpu_flags())
    if least is None:
        return Line(what, measured, f"none: {basis}", None)
    return Line(what, measured, f"≥ {least:.2f}× ({basis})", ratio >= least)


def decode_seconds(paths: Sequence[Path], frame: Frame) -> float:
    """CPU time to decode and scale one of these, from memory."""
    return _least_seconds(paths, lambda file: decode.inspect(file, frame).pixels())


def pillow_seconds(paths: Sequence[Path]) -> float:
    """CPU time for Pillow to decode one of these from memory, and do nothing else."""
    return _least_seconds(paths, lambda file: Image.open(file).load())


def _least_seconds(paths: Sequence[Path], work: Callable[[io.BytesIO], object]) -> float:
    """The first pass loads the libraries."""
    files = [path.read_bytes() for path in paths]
    passes = []
    for _ in range(3):
        start = time.process_time()
        for data in files:
            work(io.BytesIO(data))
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
