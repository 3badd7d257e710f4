"""The encoder processes, one a device: batches, restarts, and giving up on a device."""

import itertools
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from indexer.encode.devices import CPU_BATCH, is_cpu
from indexer.encode.failures import LIMITS_REMEDY
from indexer.pipeline import blame, budget
from indexer.pipeline.blame import Next, Stage
from indexer.pipeline.context import CONTROL_SLOT, Context
from indexer.pipeline.encoders import batching
from indexer.pipeline.encoders.batching import Batch, BatchFailed, Loaded, Vectors
from indexer.pipeline.executor import Decoded, Encoded, Failed
from indexer.report.errors import IndexerError, ResourceError
from indexer.report.units import GB, format_size
from indexer.workers.supervised import Supervised

_LONGEST_WAIT = 0.5  # For a batch to fill.
_STRIKES = 6  # Failures in a row, at starting or on one image, before a device is given up.
_RESCUES = 4  # Failures in a row that fp32 made good, before it is used for everything.
_STALL_SECONDS = 10  # Without using a core, or the file timeout if that is longer.
_SPIN_SECONDS = 120  # Whatever it uses, or ten file timeouts.


@dataclass(eq=False)
class Clip:
    """One attempt at a video. It is reported whole, once it has ended and its last vector is in."""

    digest: bytes
    moments: list[tuple[int, bytes, bytes]] = field(default_factory=list)  # Time, sketch and vector.
    waiting: int = 0
    file: Decoded | None = None
    precision: str = ""
    cause: str = ""  # Why the encoder failed on a moment.


class Moment(NamedTuple):
    clip: Clip
    at_ms: int
    sketch: bytes


@dataclass(eq=False, slots=True)
class Pixels:
    """A picture that waits in a slot."""

    of: Decoded | Moment
    slot: int
    since: float
    stage: Stage = Stage.ORDINARY


@dataclass(eq=False)
class Encoder:
    child: Supervised = field(init=False)
    device: str
    batching: batching.Batching
    reserve: int  # Its part of the budget.
    streams: int = 0  # Zero until it is ready.
    batches: dict[int, list[Pixels]] = field(default_factory=dict)
    on_trial: deque[Pixels] = field(default_factory=deque)  # They stay here, where their control runs.
    strikes: int = 0
    rescues: int = 0
    resident: int = 0
    last_reply: float = 0.0


class EncoderPool:
    def __init__(self, context: Context, halvings: int) -> None:
        self._context, self._halvings = context, halvings
        self._patience = max(_STALL_SECONDS, context.options.deadline)
        self._encoders = [self._new(device) for device in context.resources.devices]
        self._waiting: deque[Pixels] = deque()
        self._digests: set[bytes] = set()
        self._batch_ids = itertools.count()
        self.overdraft = 0  # Memory that encoders hold beyond their reserves.

    def _new(self, device: str) -> Encoder:
        context, options = self._context, self._context.options
        ceiling = max(1, min(budget.batch_ceiling(options, device), context.plan.slots // 2))
        sizes = batching.starting(CPU_BATCH if is_cpu(device) else 64, ceiling, self._halvings)
        slots = context.plan.slots * context.slot_bytes  # It maps them, so they count in its RSS too.
        reserve = budget.reserve(context.model, options, context.resources, device)
        encoder = Encoder(device, sizes, reserve + slots)
        encoder.child = Supervised(
            context.loop,
            "indexer.pipeline.encoders.encoder",
            lambda reply: self._heard(encoder, reply),
            lambda failure: self._failed(encoder, str(failure)),
            setup=(context.model, device, options.full_quality, context.resources.threads_each),
            files=[context.slots_file],
            pulse=lambda: self._pulse(encoder),
        )
        return encoder

    def _pulse(self, encoder: Encoder) -> int:
        """A large model may need minutes for a batch, so using a core is a sign of life, up to a point."""
        silence = self._context.loop.now - encoder.last_reply
        if 1 < silence < max(_SPIN_SECONDS, 10 * self._context.options.deadline) - self._patience:
            return int(encoder.child.cpu_seconds() / 0.2)
        return 0

    def submit(self, file: Decoded, slot: int) -> bool:
        """False if a copy of it is here already."""
        if file.digest in self._digests:
            return False
        self._digests.add(file.digest)
        self._waiting.append(Pixels(file, slot, self._context.loop.now))
        return True

    def holds(self, digest: bytes) -> bool:
        return digest in self._digests

    # Videos

    def begin_clip(self, digest: bytes) -> Clip:
        self._digests.add(digest)
        return Clip(digest)

    def submit_moment(self, moment: Moment, slot: int) -> None:
        moment.clip.waiting += 1
        self._waiting.append(Pixels(moment, slot, self._context.loop.now))

    def end_clip(self, clip: Clip, file: Decoded | None) -> None:
        """Ends an attempt at a video. If no decoded file is given, it failed, and its vectors are dropped."""
        clip.file = file
        if file is None:
            self._digests.discard(clip.digest)
        self._report_if_whole(clip)

    def _take_moment(self, moment: Moment, vector: bytes, precision: str = "", cause: str = "") -> None:
        """A moment that the model fails on costs only itself, unless there is no other."""
        clip = moment.clip
        clip.waiting -= 1
        clip.precision, clip.cause = precision or clip.precision, cause or clip.cause
        if vector:
            clip.moments.append((moment.at_ms, moment.sketch, vector))
        self._report_if_whole(clip)

    def _report_if_whole(self, clip: Clip) -> None:
        if clip.waiting or not (file := clip.file):
            return
        self._digests.discard(clip.digest)
        if clip.moments:
            times, sketches, vectors = zip(*sorted(clip.moments), strict=True)
            file = file._replace(moments=times, sketch=b"".join(sketches))
            self._context.events.append(Encoded([file], [b"".join(vectors)], clip.precision))
        else:
            self._context.events.append(Failed(file.job_id, blame.encode_failed(clip.cause), file.stamp))

    # Batches

    def settled(self) -> bool:
        """Whether every encoder is loaded and idle, so that a death now is not theirs."""
        self.start()
        return all(encoder.streams and not encoder.batches for encoder in self._encoders)

    def start(self) -> None:
        """Called for the first file that needs encoding, and no sooner, so that a rename loads no model."""
        for encoder in self._encoders:
            if not encoder.child.is_started:
                encoder.child.start()
                encoder.child.patience, encoder.last_reply = self._patience, self._context.loop.now

    def dispatch(self, *, more_to_come: bool) -> None:
        if self._waiting or any(encoder.on_trial for encoder in self._encoders):
            self.start()
        for encoder in sorted(self._encoders, key=lambda encoder: len(encoder.batches)):
            if encoder.on_trial:
                if encoder.streams and not encoder.batches:
                    self._send(encoder, [encoder.on_trial[0]])
                continue
            while self._waiting and len(encoder.batches) < encoder.streams:
                size, waiting = encoder.batching.size, len(self._waiting)
                waited = self._context.loop.now - self._waiting[0].since
                if waiting < size and more_to_come and waited < _LONGEST_WAIT:
                    return
                self._send(encoder, [self._waiting.popleft() for _ in range(min(size, waiting))])

    def _send(self, encoder: Encoder, batch: list[Pixels]) -> None:
        if not encoder.batches:
            encoder.last_reply = self._context.loop.now
        stage = batch[0].stage
        slots = [CONTROL_SLOT] if stage is Stage.CONTROL else [pixels.slot for pixels in batch]
        encoder.batches[batch_id := next(self._batch_ids)] = batch
        exact = stage is not Stage.ORDINARY or encoder.rescues >= _RESCUES
        encoder.child.send(Batch(batch_id, slots, exact), patience=self._patience)

    # Replies and failures

    def _heard(self, encoder: Encoder, reply: object) -> None:
        encoder.last_reply = self._context.loop.now
        match reply:
            case Loaded(streams):
                encoder.streams = streams
            case str():
                self._context.notify(reply)
            case Vectors():
                self._take_vectors(encoder, reply)
            case BatchFailed(batch_id) if len(encoder.batches[batch_id]) > 1:
                self._take_back(encoder, encoder.batches.pop(batch_id), "ran out of memory")
            case BatchFailed():
                self._failed(encoder, "ran out of memory")  # A restart frees what it has leaked.
            case IndexerError():
                self._stop(encoder)
                self._give_up(encoder, reply)
        if not encoder.batches:
            encoder.child.patience = None

    def _take_vectors(self, encoder: Encoder, reply: Vectors) -> None:
        batch = encoder.batches[reply.batch_id]
        is_control = batch[0].stage is Stage.CONTROL
        if is_control and not reply.rows[0]:
            self._failed(encoder, "gives vectors that are not finite")
            return
        del encoder.batches[reply.batch_id]
        self._context.seconds["encode"] += reply.seconds
        if any(reply.rows):
            encoder.strikes = 0
            self._count_rescue(encoder, batch[0])
            encoder.batching = batching.after_success(encoder.batching, len(batch), reply.seconds)
        encoded = Encoded([], [], reply.precision)
        for pixels, vector in zip(batch, reply.rows, strict=True):
            if is_control or not vector:
                self._judge(encoder, pixels, None if vector else "gave a vector that is not finite")
            elif isinstance(done := self._finish(encoder, pixels), Moment):
                self._take_moment(done, vector, reply.precision)
            else:
                encoded.files.append(done)
                encoded.vectors.append(vector)
        if encoded.files:
            self._context.events.append(encoded)

    def _count_rescue(self, encoder: Encoder, pixels: Pixels) -> None:
        """Otherwise a broken fast path would cost a failure, perhaps a restart, for every photo."""
        if encoder.rescues >= _RESCUES or pixels.stage is Stage.CONTROL:
            return
        if pixels.stage is Stage.ORDINARY:
            encoder.rescues = 0
        elif pixels is encoder.on_trial[-1]:  # One count for all that failed together.
            encoder.rescues += 1
        if encoder.rescues == _RESCUES:
            self._context.notify(f"Reduced precision keeps failing on {encoder.device}. Going on in fp32.")

    def _finish(self, encoder: Encoder, pixels: Pixels) -> Decoded | Moment:
        if pixels.stage is not Stage.ORDINARY:
            encoder.on_trial.remove(pixels)
        self._context.free_slots.append(pixels.slot)
        if isinstance(pixels.of, Decoded):
            self._digests.discard(pixels.of.digest)
        return pixels.of

    def _judge(self, encoder: Encoder, pixels: Pixels, cause: str | None) -> None:
        """`cause` is None for a control that passed."""
        step = blame.after_encoding(pixels.stage, failed=cause is not None)
        if isinstance(step, Next):
            if isinstance(done := self._finish(encoder, pixels), Moment):
                self._take_moment(done, b"", cause=cause or "")
            else:
                self._context.events.append(Failed(done.job_id, blame.encode_failed(cause or ""), done.stamp))
            return
        if step is Stage.ALONE:
            encoder.on_trial.append(pixels)
        elif step is Stage.ORDINARY:
            self._waiting.appendleft(encoder.on_trial.popleft())
        pixels.stage = step

    def _take_back(self, encoder: Encoder, batch: list[Pixels], cause: str) -> None:
        encoder.batching = batching.after_failure(encoder.batching, len(batch))
        if len(batch) == 1:
            self._judge(encoder, batch[0], cause)
        else:
            self._waiting.extendleft(reversed(batch))

    def _stop(self, encoder: Encoder) -> None:
        encoder.child.stop()
        encoder.streams = encoder.resident = 0

    def _failed(self, encoder: Encoder, cause: str) -> None:
        if not encoder.streams or any(len(batch) == 1 for batch in encoder.batches.values()):
            encoder.strikes += 1
        self._stop(encoder)
        while encoder.batches:
            self._take_back(encoder, encoder.batches.popitem()[1], cause)
        subject = f"The encoder on {encoder.device}"
        if encoder.strikes < _STRIKES:
            self._context.notify(
                f"{subject} {cause}. Restarting it, with batches of {encoder.batching.size}."
            )
        else:
            remedy = f"{LIMITS_REMEDY}. Or build with a larger --memory, or another --device."
            self._give_up(
                encoder, ResourceError(f"{subject} keeps failing: it {cause}. No file is blamed. {remedy}")
            )

    def _give_up(self, encoder: Encoder, error: IndexerError) -> None:
        for pixels in dict.fromkeys(itertools.chain(encoder.on_trial, *encoder.batches.values())):
            pixels.stage = Stage.ORDINARY
            self._waiting.appendleft(pixels)
        self._encoders.remove(encoder)
        if not self._encoders:
            if is_cpu(encoder.device):
                raise error
            self._encoders.append(self._new("cpu"))
        others = ", ".join(other.device for other in self._encoders)
        self._context.notify(f"Going on with {others}, without {encoder.device}. {error}")

    # Memory

    def watch(self, free_memory: int) -> None:
        """An encoder may outgrow its reserve, but only into memory that no decoder was promised."""
        for encoder in list(self._encoders):
            was_over = max(0, encoder.resident - encoder.reserve)
            encoder.resident = encoder.child.memory()
            if encoder.resident - encoder.reserve > min(was_over + free_memory, encoder.reserve + GB):
                self._failed(encoder, f"grew to {format_size(encoder.resident)} of memory")
        self.overdraft = sum(max(0, encoder.resident - encoder.reserve) for encoder in self._encoders)

    def reclaim_overdraft(self) -> None:
        for encoder in list(self._encoders):
            if encoder.resident > encoder.reserve:
                self._failed(encoder, f"grew to {format_size(encoder.resident)} of memory")
        self.overdraft = 0
