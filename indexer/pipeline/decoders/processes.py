"""The decoder processes: how many there are, what each holds, and the memory that they may take."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from indexer.decode.decoder import MODULE
from indexer.pipeline import budget
from indexer.pipeline.context import Context
from indexer.pipeline.decoders import chunks, replies
from indexer.pipeline.decoders.queues import Task
from indexer.pipeline.encoders.pool import EncoderPool
from indexer.report.units import MB
from indexer.workers.supervised import Failure, Supervised
from indexer.workers.worker import ONE_THREAD, cannot_start

_START_SECONDS = 60
_START_FAILURES = 3
_SURPLUS_SECONDS = 3
_SOURCE_LIBRARIES = 128 * MB  # Arrow's and botocore's, mostly mapped, which a chunk may be first to load.


@dataclass(eq=False)
class Decoder:
    child: Supervised = field(init=False)
    row: int  # Of the scoreboard.
    starts_alone: bool
    chunks: deque[dict[int, Task]] = field(default_factory=deque)  # The one in hand, and one queued.
    allowance: int = 0  # Zero while it is idle.
    held: int = 0  # Between chunks, for archives and stores: their libraries, and Parquet's pages.
    is_ready: bool = False
    is_used: bool = False
    may_play: bool = False  # It would take a queued chunk for the slot that it waits for.
    is_evidence: bool = False  # It has died, and its row stays as it is until `free_row`.
    is_worn: bool = False  # It keeps too much memory between files, and goes once it is idle.


class Processes:
    def __init__(
        self,
        context: Context,
        encoders: EncoderPool,
        on_reply: Callable[[Decoder, object], None],
        on_failure: Callable[[Decoder, Failure], None],
    ) -> None:
        self._context, self._encoders = context, encoders
        self._on_reply, self._on_failure = on_reply, on_failure
        self._base, self._least_room = context.plan.decoder_base, context.plan.decoder_base + budget.SHARE
        self.all: list[Decoder] = []
        self.idle: list[Decoder] = []
        self._free_rows = list(range(context.rows))
        self._most = context.rows
        self._start_failures = 0
        self._all_needed_at = 0.0

    @property
    def busy(self) -> bool:
        return any(decoder.chunks for decoder in self.all)

    # Memory

    def room(self) -> int:
        return max(self._context.plan.room - self._encoders.overdraft, self._least_room)

    def promised(self) -> int:
        """All that the decoders may hold now."""
        return self._base * len(self.all) + sum(one.allowance + one.held for one in self.all)

    def free_memory(self) -> int:
        return self.room() - self.promised()

    def spare_memory(self) -> int:
        """What an encoder may still grow into. One decoder's share is never spare."""
        needed = max(self.promised(), self._least_room)
        return max(0, self._context.plan.room - self._encoders.overdraft - needed)

    def make_room(self, memory: int, wanted: int) -> bool:
        """True once a decoder is idle and this much is free for it."""
        if not self.idle and self.free_memory() >= memory + self._base and self.busy:
            self.grow(wanted)
        self.grow(1)
        while len(self.idle) > 1 and not self.busy and self.free_memory() < memory:
            self.retire(self.idle[0])
        if self.free_memory() < memory and len(self.all) == 1 and self.idle and self.idle[0].held:
            self.retire(self.idle[0])
            self.grow(1)
        if self.free_memory() < memory and len(self.all) == 1 and self.idle:
            self._encoders.reclaim_overdraft()
        return bool(self.idle) and self.free_memory() >= memory

    # Starting and ending

    def grow(self, wanted: int) -> None:
        """Starts decoders up to `wanted`, as far as the room gives each its share."""
        fitting = max(1, self.room() // self._least_room)
        for _ in range(min(min(wanted, fitting, self._most) - len(self.all), len(self._free_rows))):
            if self.all and self.free_memory() < self._base:
                return
            self._start()

    def _start(self) -> None:
        context, options = self._context, self._context.options
        self.all.append(decoder := Decoder(self._free_rows.pop(), starts_alone=self._most == 1))
        decoder.child = Supervised(
            context.loop,
            MODULE,
            lambda reply: self._heard(decoder, reply),
            lambda failure: self._failed(decoder, failure),
            files=context.decoder_files,
            environment=ONE_THREAD,
            pulse=lambda: context.scoreboard.raw(decoder.row),
        )
        start = chunks.Start(context.model.frame, options, decoder.row, context.reader)
        decoder.child.send(start, patience=max(_START_SECONDS, options.deadline))

    def _heard(self, decoder: Decoder, reply: object) -> None:
        if decoder.is_ready:
            self._on_reply(decoder, reply)
        elif isinstance(reply, replies.Started):
            decoder.is_ready, decoder.child.patience, self._start_failures = True, None, 0
            self.idle.append(decoder)
        else:
            decoder.child.fail(Failure("start", f"failed on a known picture: {reply}"))

    def _failed(self, decoder: Decoder, failure: Failure) -> None:
        if decoder.chunks:
            self._on_failure(decoder, failure)  # While its row still names the file.
        self._remove(decoder)
        if not decoder.is_ready:
            self._failed_to_start(decoder, f"it {failure}")

    def _failed_to_start(self, decoder: Decoder, cause: str) -> None:
        self._start_failures += 1
        if self._start_failures < _START_FAILURES:
            return
        if working := sum(decoder.is_ready for decoder in self.all):
            if working < self._most:
                self._context.notify(f"Another decoder could not start ({cause}). Going on with {working}.")
            self._most = working
        elif self._most > 1:
            self._most = 1  # They may have failed for starting together.
            self._context.notify(f"Several decoders could not start ({cause}). Going on with 1.")
        elif not decoder.starts_alone:
            self._start_failures -= 1  # However many one blow has struck, one must get its tries alone.
        elif self._start_failures > _START_FAILURES + 1:
            raise cannot_start("a decoder", cause)

    def shed_surplus(self, wanted: int) -> None:
        """Decoders that were started for slow storage go again when it is quick."""
        now = self._context.loop.now
        if len(self.all) <= wanted:
            self._all_needed_at = now
        elif now - self._all_needed_at > _SURPLUS_SECONDS:
            if self.idle:
                self.retire(self.idle[0])
            elif not any(decoder.is_worn for decoder in self.all):
                min(self.all, key=lambda decoder: -decoder.child.last_sign).is_worn = True

    def keep_one_unused(self) -> None:
        """For a fair trial: no other decoder holds memory, and no earlier file has harmed this one."""
        kept = next((decoder for decoder in self.all if not decoder.is_used), None)
        self.retire(*[decoder for decoder in self.all if decoder is not kept])

    def retire(self, *decoders: Decoder) -> None:
        self._context.loop.end_all(filter(None, (decoder.child.worker for decoder in decoders)))
        for decoder in decoders:
            decoder.child.stop()
            self._remove(decoder)

    def _remove(self, decoder: Decoder) -> None:
        self.all.remove(decoder)
        if decoder in self.idle:
            self.idle.remove(decoder)
        if not decoder.is_evidence:
            self.free_row(decoder)

    def free_row(self, decoder: Decoder) -> None:
        self._context.scoreboard.clear(decoder.row)
        self._free_rows.append(decoder.row)

    # Work

    def send(self, decoder: Decoder, request: object, tasks: list[Task], allowance: int) -> None:
        if not decoder.chunks:
            self.idle.remove(decoder)
            decoder.child.peak_memory = 0
        decoder.chunks.append({task.job.id: task for task in tasks})
        decoder.is_used, decoder.allowance = True, allowance
        # RSS is the only guard outside Linux, and there it catches what RLIMIT_DATA does not count.
        mapped = budget.DECODER_BASE + len(self._context.known.bits)
        libraries = _SOURCE_LIBRARIES if tasks[0].job.location or tasks[-1].job.location else 0
        decoder.child.memory_limit = self._base + allowance + mapped + decoder.held + libraries
        decoder.child.send(request, patience=self._context.options.deadline)

    def end_chunk(self, decoder: Decoder) -> dict[int, Task]:
        """Returns what is left of it."""
        left = decoder.chunks.popleft()
        if not decoder.chunks:
            decoder.allowance, decoder.child.patience = 0, None
            self.idle.append(decoder)
            if decoder.is_worn:
                self.retire(decoder)
        return left
