"""The rows for videos. Run as a module, it is their peer: decode every frame, and encode one in two seconds.

python -m benchmarks.videos FOLDER
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import av
import numpy as np
from PIL import Image, ImageOps

from benchmarks import photos
from benchmarks.bench import Bench
from benchmarks.harness import BenchmarkError, kept, median_ratio, module, paired, run, tree_pss
from benchmarks.table import Line, seconds
from indexer.encode.image import open_image_encoder
from indexer.models import find_model
from indexer.report.units import MB
from indexer.workers.platform import usable_cores
from tests.support.videos import write_clip

_SIZE, _RATE, _TAKE_SECONDS = (1920, 1080), 30, 8
_CODECS = {"H.264": ("libx264", 16_000_000), "HEVC": ("libx265", 8_000_000)}  # An iPhone's bit rates.
_CLIPS, _LEAST_RATIO = 4, 4


def speed(bench: Bench) -> Iterator[Line]:
    length = bench.sizes.video_seconds
    for name in _CODECS:
        folder = _clips(bench, name, _CLIPS, length)
        ours, theirs = paired(
            bench.rounds(), partial(_build, bench, folder), partial(_peer, bench, folder, _CLIPS * length)
        )
        ratio = median_ratio(theirs, ours)
        yield Line(
            f"1080p {name} against decoding every frame ({_CLIPS} clips of {length} s, {len(ours)} rounds)",
            f"{ratio:.1f}×: {seconds(ours)} against {seconds(theirs)}",
            f"≥ {_LEAST_RATIO}×",
            ratio >= _LEAST_RATIO,
        )


def memory(bench: Bench) -> Iterator[Line]:
    def peak(length: int) -> float:
        readings = [0]
        _build(bench, _clips(bench, "HEVC", 1, length), watch=lambda top: readings.append(tree_pss(top)))
        return max(readings) / MB

    length = bench.sizes.video_seconds
    short, long = map(median, paired(bench.rounds(1), partial(peak, length), partial(peak, 10 * length)))
    yield Line(
        "Peak memory of the whole tree (PSS), one 1080p HEVC video",
        f"{short:.0f} MB for {length} s, {long:.0f} MB for {10 * length} s ({long / short - 1:+.1%})",
        "≤ 10% more at ten times the length",
        long <= 1.1 * short,
    )


def _build(bench: Bench, folder: Path, **options: object) -> float:
    if (build := bench.product.build(folder, options=["--videos"], **options)).precision != bench.precision:
        raise BenchmarkError(f"The videos were encoded in {build.precision}, not in {bench.precision}.")
    return build.seconds


def _peer(bench: Bench, folder: Path, length: int) -> float:
    photos.read_into_cache(folder)
    finished = run(*module("benchmarks.videos"), bench.model.name, folder)
    if abs(int(finished.output) - length / 2) > _CLIPS:
        raise BenchmarkError(f"The peer encoded {finished.output.strip()} frames of {length} s.")
    return finished.seconds


def _clips(bench: Bench, name: str, count: int, length: int) -> Path:
    """One short take is encoded, and its packets are repeated."""
    sources = photos.originals(bench.samples / "camera")[:2]
    place = bench.work / "photos" / f"video-{name}-{photos.signature(sources)}"
    codec, bit_rate = _CODECS[name]

    def film(folder: Path) -> None:
        write_clip(folder / "take.mp4", _pan(sources), rate=_RATE, codec=codec, bit_rate=bit_rate)

    def repeat(folder: Path) -> None:
        for number in range(count):
            with av.open(str(folder / f"{number}.mov"), "w") as clip:
                clip.metadata["title"] = str(number)  # Bytes of its own.
                _repeat(kept(place, film) / "take.mp4", clip, length // _TAKE_SECONDS)

    return kept(place.with_name(f"{place.name}-{count}-{length}"), repeat)


def _pan(sources: list[Path]) -> Iterator[Image.Image]:
    """Across each photo, with a sensor's grain."""
    frames, (width, height) = _TAKE_SECONDS * _RATE // len(sources), _SIZE
    grain = np.random.default_rng(0).integers(-4, 5, (height + frames, width, 1), np.int16)
    for source in sources:
        with Image.open(source) as photo:
            wide = np.asarray(ImageOps.fit(photo.convert("RGB"), (width + 6 * frames, height)), np.int16)
        for n in range(frames):
            view = wide[:, 6 * n : 6 * n + width] + grain[n * 37 % frames :][:height]
            yield Image.fromarray(view.clip(0, 255).astype(np.uint8))


def _repeat(take: Path, clip: av.container.OutputContainer, times: int) -> None:
    stream = None
    for turn in range(times):
        with av.open(str(take)) as source:
            stream = stream or clip.add_stream_from_template(source.streams.video[0])
            for packet in source.demux(video=0):
                if packet.size:
                    shift = round(turn * _TAKE_SECONDS / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    clip.mux(packet)


def _decode_every_frame(name: str, folder: Path) -> int:
    """With a clip on each core, and our own encoder."""
    model = find_model(name)
    encoder = open_image_encoder(model, "cpu", full_quality=False, threads=usable_cores())
    width, height = model.frame.width, model.frame.height

    def index(path: Path) -> int:
        with av.open(str(path)) as clip:
            pictures = [
                frame.to_ndarray(width=width, height=height, format="rgb24")
                for number, frame in enumerate(clip.decode(video=0))
                if number % (2 * _RATE) == 0
            ]
        return sum(len(encoder.encode(np.stack(pictures[n : n + 8]))) for n in range(0, len(pictures), 8))

    with ThreadPoolExecutor(usable_cores()) as threads:
        return sum(threads.map(index, photos.files_in(folder)))


if __name__ == "__main__":
    print(_decode_every_frame(sys.argv[1], Path(sys.argv[2])))
