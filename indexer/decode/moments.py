"""Which frames of a video are decoded, and which of those are worth a vector."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import av
from PIL import Image

from indexer.report.units import MB

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.stream import VideoStream

MOST_MOMENTS = 3600
_MOMENTS_IN_ADVANCE = 600  # The rest are given out evenly, so that a long film's end gets its part.
_LONGEST_GAP = 3.01  # A shot of three seconds then holds a sample, also at 29.97 frames a second.
_LEAST_STEP = 0.5
_RESTART = 1  # A decoding time that is this many seconds before the last one starts another recording.
_PROGRESSIVE = 1  # Of FFmpeg's field orders. The later ones are interlaced.
_MOST_FAILURES = 2000  # Of reading, in a row.
_MOST_WAITING = 32 * MB
_BLACK, _ALIKE_ON_AVERAGE, _ALIKE_EVERYWHERE = 12, 3, 24  # In levels, on a copy of 16 × 16.


class Timed(NamedTuple):
    seconds: float  # From the start.
    frame: av.VideoFrame


class Track:
    """A video's stream of pictures. What cannot be read or decoded is passed over, as a player does."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container, self._stream, self._codec = container, stream, stream.codec_context
        self._codec.thread_count = 1
        self._tick = float(stream.time_base or 0)
        self._start = (container.start_time or 0) / av.time_base
        self._interval = 1 / float(stream.guessed_rate or 25)
        self._key_packets = 2 if self._codec.field_order > _PROGRESSIVE else 1  # Each field may have its own.
        self._is_fresh = True  # No frame has been decoded.
        self._is_damaged = False  # The last packet could not be decoded.
        self._latest = 0.0  # The time of the frame that was decoded last.
        self.end = 0.001  # Of what has been read.

    def samples(self, alive: Callable[[], None]) -> Iterator[Timed]:
        """As few frames as leave no gap above three seconds."""
        held, last = None, -math.inf
        for timed in self._enough_frames(alive):
            if held and timed.seconds > last + _LONGEST_GAP and held.seconds > last:
                yield held
                last = held.seconds
            held = timed
        if held and held.seconds > last:
            yield held

    def _enough_frames(self, alive: Callable[[], None]) -> Iterator[Timed]:
        """Packets wait undecoded until a gap is about to open.

        A key frame needs no other, so the latest one is decoded alone. Only where that does not close the
        gap is the way from it decoded too. A live stream's key frames may only begin a gradual refresh, and
        then none is of use.
        """
        waiting: list[av.Packet[VideoStream]] = []
        weight, covered, key_time, newest = 0, -_LONGEST_GAP, None, 0.0
        keys_stand_alone, is_under_way = True, False
        for seconds, packet in self._packets():
            alive()
            is_key = packet is None or (packet.is_keyframe and keys_stand_alone)
            is_whole = key_time is None or len(waiting) >= self._key_packets or is_key
            is_due = bool(waiting) and is_whole and seconds > covered + _LONGEST_GAP
            if is_due and key_time is not None and key_time > covered + _LEAST_STEP:
                if alone := [*self._decode(waiting[: self._key_packets], alive), *self._drain()]:
                    yield alone[0]
                    covered, is_due = key_time, seconds > key_time + _LONGEST_GAP
                elif not self._is_damaged:
                    keys_stand_alone, is_key = False, packet is None
                key_time = None
            if is_due or weight > _MOST_WAITING or (packet is None and self._is_fresh):
                yield from self._decode(waiting, alive)
                waiting, weight, covered, key_time = [], 0, max(covered, newest), None
                is_under_way = True
            if is_key:
                yield from self._drain()
                waiting, weight, is_under_way = [], 0, False
                key_time = None if packet is None or packet.is_discard else seconds
            if packet is not None and is_under_way and not waiting and seconds < covered:
                yield from self._decode([packet], alive)  # It is shown before one that came ahead of it.
            elif packet is not None:
                waiting.append(packet)
                weight, newest = weight + packet.size + 256, max(newest, seconds)

    def frame_at(self, seconds: float) -> Timed | None:
        """The one that is shown then. Some containers seek only roughly, so it may start further back."""
        found = None
        for back in (0, 4, 32, seconds + 1):
            with contextlib.suppress(av.FFmpegError):
                self._container.seek(round((self._start + seconds - back) * av.time_base))
            self._codec.flush_buffers()
            self._latest, earlier = seconds - back, None
            for timed in self._all_frames():
                if timed.seconds > seconds + 0.001:
                    found = timed
                    break
                earlier = timed
            if earlier or back > seconds:
                return earlier or found
        return found

    def _all_frames(self) -> Iterator[Timed]:
        has_key = False
        for _, packet in self._packets():
            if packet is not None and (has_key := has_key or packet.is_keyframe):
                yield from self._decode([packet], lambda: None)
        yield from self._drain()

    def _packets(self) -> Iterator[tuple[float, av.Packet[VideoStream] | None]]:
        """Each packet with its time, and then None. The time goes on where a joined file's clock restarts."""
        seconds, shift, before = -self._interval, 0, -math.inf
        self.end = 0.001
        for packet in self._demuxed():
            if packet.is_discard:  # An edit list hides it, but frames that are shown may need it.
                yield seconds, packet
                continue
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is None:
                seconds += self._interval
            else:
                if packet.dts is not None:  # Frames are shown out of order, but decoded in order.
                    if (packet.dts - before) * self._tick < -_RESTART:
                        shift = round((self.end + self._start) / self._tick) - stamp
                    before = packet.dts
                seconds = (stamp + shift) * self._tick - self._start
            packet.pts = round((seconds + self._start) / self._tick)  # The frame inherits it.
            self.end = max(self.end, seconds + (packet.duration or 0) * self._tick)
            yield seconds, packet
        yield self.end, None

    def _demuxed(self) -> Iterator[av.Packet[VideoStream]]:
        """A rescued recording has blank stretches. FFmpeg gives up after 64 KB of one, until asked again."""
        failures = 0
        while failures < _MOST_FAILURES:
            with _unless_memory():
                for packet in self._container.demux(self._stream):
                    if packet.size:
                        failures = 0
                        yield packet
                return
            failures += 1

    def _decode(
        self, packets: Sequence[av.Packet[VideoStream] | None], alive: Callable[[], None]
    ) -> Iterator[Timed]:
        for packet in packets:
            alive()
            frames = None
            with _unless_memory():
                frames = self._codec.decode(packet)
            if packet is not None:
                self._is_damaged = frames is None
            for frame in frames or ():
                stamped = None if frame.pts is None else frame.pts * self._tick - self._start
                self._latest = self._latest + self._interval if stamped is None else stamped
                self._is_fresh = False
                yield Timed(self._latest, frame)

    def _drain(self) -> list[Timed]:
        frames = list(self._decode([None], lambda: None))
        self._codec.flush_buffers()
        return frames


@contextlib.contextmanager
def _unless_memory() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise


class Chooser:
    """Keeps a sample unless it is black, or like the last one kept, or the video has had its share."""

    def __init__(self, duration_ms: int) -> None:
        self._duration_ms, self._last = duration_ms, b""
        self.kept = 0

    def has_room(self, at_ms: int) -> bool:
        played = min(1, at_ms / self._duration_ms) if self._duration_ms else 1
        return self.kept < _MOMENTS_IN_ADVANCE + int((MOST_MOMENTS - _MOMENTS_IN_ADVANCE) * played)

    def keeps(self, picture: Image.Image) -> bool:
        small = picture.resize((16, 16), Image.Resampling.BOX).tobytes()
        changes = [abs(new - old) for new, old in zip(small, self._last, strict=False)]
        if max(small) <= _BLACK or (
            changes and sum(changes) < _ALIKE_ON_AVERAGE * len(small) and max(changes) < _ALIKE_EVERYWHERE
        ):
            return False
        self._last, self.kept = small, self.kept + 1
        return True
