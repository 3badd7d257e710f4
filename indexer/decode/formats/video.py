"""Videos, through PyAV: the container, and one frame as a picture. `moments` chooses the frames.

FFmpeg follows playlists and addresses that a file names. So it gets an open file, is told the container
that we recognised, and may use no protocol.
"""

import math
import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO, cast

import av
from av.sidedata.sidedata import Type
from av.video.frame import VideoFrame
from PIL import Image

from indexer.decode import profiles, render, video_facts
from indexer.decode.containers import boxes
from indexer.decode.errors import CorruptError, UnsupportedError
from indexer.decode.fileview import FileView
from indexer.decode.formats import Header, Route
from indexer.decode.geometry import Target
from indexer.decode.moments import Chooser, Timed, Track
from indexer.report.units import MB

_DEMUXERS = {"MP4": "mov", "Matroska": "matroska", "AVI": "avi", "MPEG-TS": "mpegts", "MPEG": "mpeg"}
_DEMUXERS |= {"MPEG-1": "mpegvideo", "WMV": "asf"}
_FRAMES_HELD = 22  # Up to 16 references, some that wait for their turn, and the codec's tables.
_CODEC_BYTES = 64 * MB  # With the container's index, and the packets that wait.
_LONGEST_LEAD = str(60 * av.time_base)  # Of sound before the first picture. FFmpeg's own is five seconds.
_OVERSAMPLING = 1.5  # FFmpeg scales most of the way, and the model's own filter the rest.
_UNSPECIFIED, _HDR_CURVES = 2, (16, 18)  # ITU-T H.273's code points.
# FFmpeg's scaler refuses any other matrix. Those that are reserved are shown as an unspecified one is.
_MATRICES = {code: code for code in (1, 4, 5, 6, 7, 9)} | {10: 9}
# By the signs in a display matrix, its EXIF orientation.
_ORIENTATIONS = {(-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4, (0, 1, 1, 0): 5, (0, 1, -1, 0): 6}
_ORIENTATIONS |= {(0, -1, -1, 0): 7, (0, -1, 1, 0): 8}


def read_header(file: FileView, name: str) -> Header:
    return Video(file, name).header


class Video:
    def __init__(self, file: FileView, name: str) -> None:
        self._name = name
        file.seek(0)
        try:
            container = av.open(
                cast(BinaryIO, file),
                "r",
                format=_DEMUXERS[name],
                container_options={"protocol_whitelist": "none", "analyzeduration": _LONGEST_LEAD},
                metadata_errors="surrogateescape",
                buffer_size=1 << 18,
            )
        except MemoryError:
            raise
        except av.FFmpegError as error:  # Its number would read as the storage's.
            if name == "MP4" and all(kind != b"moov" for kind, _ in boxes(file)):
                raise CorruptError("the recording has no index, as when a camera loses power") from None
            raise CorruptError(f"the {name} video is damaged ({error.strerror})") from None
        covers = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & covers]
        if not streams:
            raise UnsupportedError(
                f"the {name} file holds {'only sound' if container.streams.audio else 'no picture'}",
                "Leave it out with --exclude",
            )
        if not (streams := [stream for stream in streams if stream.codec_context]):
            raise UnsupportedError(f"the {name} video has a codec that FFmpeg does not decode")
        stream = max(streams, key=lambda stream: stream.width * stream.height)
        self._track, self.duration_ms = Track(container, stream), max(0, container.duration or 0) // 1000
        stretch = stream.sample_aspect_ratio or 1
        size = round(stream.width * (stretch if 0.2 < stretch < 5 else 1)), stream.height
        bits = stream.format.padded_bits_per_pixel if stream.format else 48
        self.frames_cost = stream.width * stream.height * bits // 8 * _FRAMES_HELD
        self.at_ms = min(self.duration_ms // 2, 1000)  # What stands for it as a picture.
        metadata = video_facts.read(file, name, (container.metadata, stream.metadata))
        self.header = Header(name, size, 1, metadata, self._routes, self)

    def _routes(self, target: Target) -> Iterator[Route]:
        scaling = 8 * math.prod(self._scaled_size(target))
        yield Route(
            self.frames_cost + _CODEC_BYTES + scaling,
            lambda: self._draw(self._track.frame_at(self.at_ms / 1000), target),
        )

    def moments(self, target: Target, alive: Callable[[], None]) -> Iterator[tuple[int, Image.Image | None]]:
        chooser, first, latest = Chooser(self.duration_ms), None, -1
        for timed in self._track.samples(alive):
            latest = max(latest + 1, round(1000 * timed.seconds))
            picture = self._draw(timed, target) if chooser.has_room(latest) else None
            first = first or (latest, picture)
            yield latest, picture if picture and chooser.keeps(picture) else None
        if latest > self.duration_ms:  # A browser's recording states none, and a joined one that of a part.
            self.duration_ms = max(latest, round(1000 * self._track.end))
        if not chooser.kept:  # All black, or no frame at all.
            yield first or (0, self._draw(None, target))

    def _scaled_size(self, target: Target) -> tuple[int, int]:
        size = self.header.size
        steps = min(min(target.window(size, turn).steps) for turn in (1, 6))
        factor = max(1, steps / _OVERSAMPLING) if target.shortcuts else 1
        return max(1, round(size[0] / factor)), max(1, round(size[1] / factor))

    def _draw(self, timed: Timed | None, target: Target) -> Image.Image:
        if timed is None:
            raise CorruptError(f"no frame of the {self._name} video can be decoded")
        frame = timed.frame
        self.header.orientation = _orientation(frame) or self.header.orientation  # Only frames tell it.
        # Players show every other curve as they show sRGB.
        curve = frame.color_trc if frame.color_trc in _HDR_CURVES else _UNSPECIFIED
        profile = profiles.from_code_points(frame.color_primaries, curve)
        frame.color_primaries = frame.color_trc = _UNSPECIFIED  # The profile applies them.
        if not frame.format.is_rgb:
            frame.colorspace = _MATRICES.get(frame.colorspace, _UNSPECIFIED)
        is_high_definition = frame.colorspace == _UNSPECIFIED and frame.height > 576  # As players guess.
        try:
            rgb = frame.reformat(
                *self._scaled_size(target),
                "rgb24",
                src_colorspace="ITU709" if is_high_definition else None,
                interpolation="AREA",
                threads=1,
            )
        except (av.FFmpegError, ValueError) as error:
            if isinstance(error, MemoryError):
                raise
            raise UnsupportedError(f"this kind of {self._name} video cannot be shown ({error})") from None
        plane = rgb.planes[0]
        image = Image.frombytes("RGB", (rgb.width, rgb.height), bytes(plane), "raw", "RGB", plane.line_size)
        return render.render(image, target.window(image.size, self.header.orientation), profile)


def _orientation(frame: VideoFrame) -> int | None:
    """A selfie camera may mirror as well as turn, which `frame.rotation` does not tell."""
    if (matrix := frame.side_data.get(Type.DISPLAYMATRIX)) is None:
        return None
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    is_turned = abs(b) > abs(a)
    signs = [(value > 0) - (value < 0) for value in ((0, b, c, 0) if is_turned else (a, 0, 0, d))]
    return _ORIENTATIONS.get((signs[0], signs[1], signs[2], signs[3]), 1)
