"""What a build's decoder is asked to do, and how it does it. It runs in `decode/decoder.py`'s process.

It names each file on the scoreboard before it touches it, so a death or a hang names the file though a
whole chunk is answered at once.
"""

import contextlib
import functools
import io
import mmap
import os
import threading
import time
from collections.abc import Callable
from typing import BinaryIO, NamedTuple, cast

from blake3 import blake3

from indexer import decode
from indexer.decode.decoder import OutOfMemory, Rejected, guarded
from indexer.disk.files import hashed
from indexer.disk.paths import Stamp, native
from indexer.facts import reader, sidecars
from indexer.facts.record import Reading
from indexer.pipeline.decoders.replies import (
    Answer,
    Bad,
    Changing,
    Early,
    Opened,
    Outcome,
    Passed,
    Sample,
    Seen,
    Started,
)
from indexer.pipeline.executor import Decoded, Job, Learned
from indexer.pipeline.known import KnownContents
from indexer.pipeline.reader import Reader
from indexer.report.options import BuildOptions
from indexer.report.units import MB
from indexer.sources import BadDataError, Location, NeedsMemoryError, container
from indexer.sources.disk import open_regular
from indexer.sources.opener import Opener, stamp_now
from indexer.sources.registry import Sources
from indexer.spec.frame import Frame
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.scoreboard import Scoreboard

CHUNK_SECONDS = 0.05
_OVERTIME_SECONDS = 4 * CHUNK_SECONDS  # After it, the rest of a chunk is handed back.
_FLUSH_SECONDS = 0.25
_HELD_IN_MEMORY = 32 * MB
_SETTLE_NS = 2 * 10**9


class Start(NamedTuple):
    frame: Frame
    options: BuildOptions
    row: int
    reader: Reader | None = None

    def __call__(self, channel: Channel) -> Started:
        global _decoder
        _decoder = _Decoder(self, channel)
        return Started()


class Chunk(NamedTuple):
    # Job, path, slot, whether to decode even known content, and its location.
    files: list[tuple[int, bytes, int, bool, Location | None]]
    allowance: int
    is_alone: bool  # The file's header is then told at once, as evidence.
    unusual: dict[int, Job]  # The jobs that have sidecars, or are not to encode.
    may_play: bool = False  # It is one file, and no chunk will be queued behind it.

    def __call__(self, _channel: Channel) -> Answer:
        return _decoder.read(self)


class Control(NamedTuple):
    """Read a good file (or list a folder), take this much memory, and decode a known picture."""

    path: bytes
    memory: int

    def __call__(self, _channel: Channel) -> Passed:
        return _decoder.control(self)


class _Decoder:
    def __init__(self, start: Start, channel: Channel) -> None:
        self._start, self._channel = start, channel
        self._slots, known, board = platform.inherited_files()
        self._known, self._board = KnownContents(mmap.mmap(known, 0)), Scoreboard(board)
        self._outcomes: dict[int, Outcome] = {}
        self._lock = threading.Lock()
        self._job_id = 0
        self._is_spent = False  # It ran out of memory and will be ended, perhaps with a chunk queued.
        sources = Sources(start.options.deadline, lambda: self._board.post(start.row, self._job_id))
        # Sidecars must not disturb what the first expects.
        self._opener, self._sidecar_opener = Opener(sources, decode.has_video_name), Opener(sources)
        self._decode_probe()  # A broken installation fails here, before any file can be blamed for it.
        if start.reader:
            start.reader.load()
        with contextlib.suppress(RuntimeError):  # Without the thread, outcomes only come later.
            threading.Thread(target=self._flush, daemon=True).start()

    def _flush(self) -> None:
        while True:
            time.sleep(_FLUSH_SECONDS)
            with self._lock, contextlib.suppress(MemoryError):
                if self._outcomes:
                    self._channel.send(Early(self._outcomes))
                    self._outcomes = {}

    def read(self, chunk: Chunk) -> Answer:
        self._waits: list[float] = []
        self._read_seconds = self._paused_seconds = 0.0
        began, opener = time.perf_counter(), self._opener
        opener.expect((file[1], file[4]) for file in chunk.files)
        for job_id, path, slot, is_wanted, location in () if self._is_spent else chunk.files:
            self._board.post(self._start.row, job_id)
            outcome = guarded(functools.partial(self._open, chunk, job_id, path, slot, is_wanted, location))
            assert not isinstance(outcome, Rejected)
            with self._lock:
                self._outcomes[job_id] = outcome
            self._is_spent = isinstance(outcome, OutOfMemory)
            if self._is_spent or time.perf_counter() - began > _OVERTIME_SECONDS + opener.shared_seconds:
                break
        self._board.clear(self._start.row)
        with self._lock:
            outcomes, self._outcomes = self._outcomes, {}
        decode_seconds = time.perf_counter() - began - self._read_seconds - self._paused_seconds
        shared = opener.shared_seconds, opener.shared_wait
        opener.expect([])
        memory = platform.resident_memory(os.getpid(), private=True)
        return Answer(outcomes, self._waits, self._read_seconds, decode_seconds, memory, opener.held, *shared)

    def _open(
        self, chunk: Chunk, job_id: int, path: bytes, slot: int, is_wanted: bool, location: Location | None
    ) -> Outcome:
        if self._start.options.verbose:
            platform.reset_peak_memory()
        clock = _Clock()
        self._job_id = job_id
        try:
            file = self._opener.open(path, location, chunk.allowance)
        except NeedsMemoryError as error:
            return Opened(cast(Location, location).stamp, error.cost, error.description)
        except BadDataError as error:
            return Bad(Rejected.from_error(error), cast(Location, location).stamp)
        if held := self._opener.memory_for(file):  # It has been read whole.
            self._read_seconds += clock.elapsed()
            if self._opener.shared_wait:  # Which is not this file's alone.
                clock = _Clock()
            clock.restart()
        with file:
            stamp, job = stamp_now(file), chunk.unusual.get(job_id)
            try:
                if job and job.reader:
                    return self._learn(chunk, job, file, stamp, clock)
                may_be_video = decode.has_video_name(path)
                self._begin(file, chunk.allowance, may_be_video)
                if may_be_video and not chunk.may_play:
                    picture = decode.inspect(file, self._start.frame, videos=True)
                    return Opened(stamp, picture.cost + held, _described(picture))
                renew = functools.partial(self._board.post, self._start.row, job_id)
                digest, data = self._hash(file, stamp, clock, renew if may_be_video else None)
                if _changed(file, stamp):
                    return Changing()
                renew()
                is_new = self._known.add(digest)
                picture = decode.inspect(
                    data,
                    self._start.frame,
                    full_quality=self._start.options.full_quality,
                    videos=may_be_video,
                )
                reading = self._read_facts(chunk, job, path, picture)
                if not (is_new or is_wanted):
                    return Seen(digest, stamp, reading)
                cost = picture.cost + (held or (0 if data is file else stamp.size))
                if chunk.is_alone or cost > chunk.allowance:
                    opened = Opened(stamp, cost, _described(picture))
                    if cost > chunk.allowance:
                        return opened
                    self._channel.send(opened)
                if picture.duration_ms is None:
                    pixels = picture.pixels()
                    sketch, sharpness = self._hand_over(pixels, slot), picture.sharpness(pixels)
                else:
                    sketch, sharpness = b"", None
                    self._play(picture, digest, slot, renew)
            except (decode.DecodeError, BadDataError) as error:
                # A file that is still being copied looks broken, so a fresh one gets time to settle.
                age = min(abs(time.time_ns() - then) for then in (stamp.ctime_ns, stamp.mtime_ns))
                is_fresh = not location and age < _SETTLE_NS
                return (
                    Changing()
                    if is_fresh or _changed(file, stamp)
                    else Bad(Rejected.from_error(error), stamp)
                )
            if data is file and _changed(file, stamp):  # The pixels may not be those that were hashed.
                return Changing()
        costs = (clock.elapsed(), platform.peak_memory(os.getpid())) if self._start.options.verbose else None
        decoded = Decoded(job_id, digest, stamp, *picture.size, picture.taken, sketch, costs, reading)
        return decoded._replace(duration_ms=picture.duration_ms, sharpness=sharpness, turn=picture.turn)

    def _hand_over(self, pixels: bytes, slot: int) -> bytes:
        """Returns their sketch."""
        platform.write_at(self._slots, pixels, slot * self._start.frame.byte_count)
        return decode.sketch(pixels, self._start.frame)

    def _play(self, video: decode.Picture, digest: bytes, slot: int, renew: Callable[[], None]) -> None:
        """It never runs ahead of the encoders, so a long video takes no more memory than a short one."""
        for at_ms, pixels in video.moments(renew):
            sketch = self._hand_over(pixels, slot) if pixels else b""
            paused = time.perf_counter()
            self._channel.send(Sample(digest, at_ms, video.duration_ms or 0, sketch))
            slot = self._channel.receive()
            self._paused_seconds += time.perf_counter() - paused

    def _learn(
        self, chunk: Chunk, job: Job, file: BinaryIO, stamp: Stamp, clock: "_Clock"
    ) -> Learned | Opened:
        """Nothing is hashed: the stamp tells whether it is the same content."""
        assert job.reader
        self._begin(file, chunk.allowance, may_be_video := decode.has_video_name(job.path))
        self._waits.append(clock.blocked())
        picture = decode.inspect(file, self._start.frame, videos=may_be_video)
        reading = self._read_facts(chunk, job, job.path, picture)
        if cost := job.reader.cost(picture):
            cost += self._opener.memory_for(file)
            opened = Opened(stamp, cost, _described(picture))
            if cost > chunk.allowance:
                return opened
            if chunk.is_alone:
                self._channel.send(opened)
            platform.limit_growth(chunk.allowance + job.reader.decoder_bytes)
        renew = functools.partial(self._board.post, self._start.row, job.id)
        return Learned(job.id, stamp, job.reader.read(picture, reading, renew))

    def _read_facts(
        self, chunk: Chunk, job: Job | None, path: bytes, picture: decode.Picture
    ) -> Reading | None:
        """Also turns the picture, if a sidecar says so."""
        beside = self._beside(chunk, job)
        reading = reader.read(path, picture.format, picture.metadata, beside, picture.size)
        if beside is sidecars.NONE:
            picture.turn = job.turn if job else None
        elif reading:
            picture.turn = reading.facts.turn
        return reading

    def _beside(self, chunk: Chunk, job: Job | None) -> sidecars.Beside:
        """A photo on trial is tried without them, so that it cannot be blamed for one."""
        if not (job and job.sidecars and (job.reader.reads_sidecars if job.reader else not chunk.is_alone)):
            return sidecars.NONE
        opening = functools.partial(self._sidecar_opener.open, allowance=chunk.allowance)
        try:
            return sidecars.read(job.path, job.location, job.sidecars, opening)
        finally:
            if job.location:
                self._sidecar_opener.expect([])
                platform.limit_growth(chunk.allowance)

    def _begin(self, file: BinaryIO, allowance: int, videos: bool) -> None:
        """From here on, its allowance binds."""
        head = file.read(decode.HEAD_BYTES)
        platform.limit_growth(None)
        decode.preload(head, videos=videos)  # It refuses the rest, so a 10 GB video named .jpg is never read.
        platform.limit_growth(allowance)

    def _hash(
        self, file: BinaryIO, stamp: Stamp, clock: "_Clock", renew: Callable[[], None] | None
    ) -> tuple[bytes, BinaryIO]:
        """The file's digest, and where to decode it from. With `renew`, it may take as long as it moves."""
        file.seek(0)
        if stamp.size <= _HELD_IN_MEMORY and not renew:
            held = file.read(stamp.size + 1)
            digest, file = blake3(held).digest(), io.BytesIO(held)
        else:
            digest = hashed(file, None, renew).digest()
            file.seek(0)
        self._waits.append(clock.blocked())
        self._read_seconds += clock.elapsed()
        return digest, file

    def control(self, control: Control) -> Passed:
        clock, waited = _Clock(), None
        with contextlib.suppress(OSError):  # A file that has gone says nothing; one that hangs does.
            if os.path.isfile(path := native(container(control.path))):
                with open_regular(path) as file:
                    platform.drop_cached(file.fileno())  # The cache would answer for a disk that does not.
                    file.read(decode.HEAD_BYTES)
                    waited = clock.blocked()
                    file.read(_HELD_IN_MEMORY // 4)
            else:
                with os.scandir(native(control.path)) as entries:
                    next(entries, None)
        passed = Passed(clock.blocked() if waited is None else waited)
        ballast = b"\1" * control.memory
        self._decode_probe()
        del ballast
        return passed

    def _decode_probe(self) -> None:
        picture = decode.inspect(io.BytesIO(decode.probe_picture()), self._start.frame)
        picture.sharpness(picture.pixels())


_decoder: _Decoder  # One in each decoder, from `Start` on.


class _Clock:
    """Tells time spent waiting for storage from time spent working, or waiting for a core."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._asleep, self._times_blocked = _seconds_asleep(), platform.times_blocked()

    def restart(self) -> None:
        """Only `elapsed`."""
        self._start = time.perf_counter()

    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    def blocked(self) -> float:
        if platform.times_blocked() == self._times_blocked:
            return 0.0
        return max(0.0, _seconds_asleep() - self._asleep)


def _seconds_asleep() -> float:
    return time.perf_counter() - time.thread_time() - platform.seconds_without_a_core()


def _described(picture: decode.Picture) -> str:
    return f"{picture.format}, {picture.width:,}×{picture.height:,}"


def _changed(file: BinaryIO, stamp: Stamp) -> bool:
    return stamp_now(file) != stamp
