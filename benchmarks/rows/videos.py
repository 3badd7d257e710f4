"""A build of videos."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from benchmarks.bench import Bench
from benchmarks.harness import BenchmarkError, Line, kept, median_ratio, module, paired, run, seconds
from benchmarks.inputs import photos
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


def _build(bench: Bench, folder: Path) -> float:
    if (build := bench.product.build(folder, options=["--videos"])).precision != bench.precision:
        raise BenchmarkError(f"The videos were encoded in {build.precision}, not in {bench.precision}.")
    return build.seconds


def _peer(bench: Bench, folder: Path, length: int) -> float:
    photos.read_into_cache(folder)
    finished = run(*module("benchmarks.peers.every_frame"), bench.model.name, folder)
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
