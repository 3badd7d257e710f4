"""Which files are decoded when, in chunks of what size, and with how much memory."""

from collections import deque
from collections.abc import Callable

from indexer import decode
from indexer.decode.decoder import OutOfMemory
from indexer.disk.paths import split
from indexer.pipeline import blame, budget
from indexer.pipeline.blame import Evidence, Stage
from indexer.pipeline.context import Context
from indexer.pipeline.decoders import chunks, replies
from indexer.pipeline.decoders.outcomes import Outcomes
from indexer.pipeline.decoders.processes import Decoder, Processes
from indexer.pipeline.decoders.queues import Queues, Task
from indexer.pipeline.decoders.videos import Videos
from indexer.pipeline.encoders.pool import EncoderPool
from indexer.pipeline.executor import Died, Job, Trying
from indexer.workers import platform
from indexer.workers.supervised import Failure

_SMOOTHING = 0.25
_RECENT_FILES = 15


def chunk_size(before: int, seconds_a_file: float, largest: int) -> int:
    """It at most doubles, so that a few quick files do not put a long run of slow ones in one queue."""
    return max(1, min(round(chunks.CHUNK_SECONDS / max(seconds_a_file, 1e-6)), 2 * before, largest))


class DecoderPool:
    def __init__(self, context: Context, encoders: EncoderPool) -> None:
        self._context, self._encoders, self._queues = context, encoders, Queues()
        self._processes = Processes(context, encoders, self._heard, self._failed)
        self._outcomes = Outcomes(context, encoders, self._queues)
        self._videos = Videos(context, encoders)
        self._alone: Task | None = None
        self._alone_may_start = False
        self._oom_kills_before = 0
        self._wanted = context.options.workers or context.resources.cores
        self._chunk_size = 1
        self._waits: deque[float] = deque(maxlen=_RECENT_FILES)
        self._seconds_a_file = self._working_seconds = 0.0

    def submit(self, jobs: list[Job]) -> None:
        for job in jobs:
            (self._queues.heavy if job.suspect else self._queues.ordinary).append(Task(job))

    def room(self) -> int:
        videos = sum(decode.has_video_name(task.job.path) for task in self._queues.heavy)
        if self._queues.is_backed_up or videos >= 2 * self._wanted:  # Another node may be free for the next.
            return 0
        return 2 * self._wanted * self._chunk_size - len(self._queues.ordinary)

    @property
    def more_to_come(self) -> bool:
        """Whether waiting would give the encoders a fuller batch."""
        is_waiting = self._queues.ordinary or self._queues.heavy or self._alone
        if self._videos.are_waiting:
            return False
        return self._processes.busy or bool(self._context.free_slots and is_waiting)

    @property
    def suspect_on_trial(self) -> bool:
        return self._alone is not None and self._alone.job.suspect

    def watch(self) -> None:
        self._encoders.watch(self._processes.spare_memory())

    def play_on(self) -> None:
        """Videos that have begun get the free slots first."""
        self._videos.play_on(self._wanted)

    # Choosing

    def dispatch(self) -> None:
        queues, processes = self._queues, self._processes
        self._outcomes.ask_about_copies()
        processes.shed_surplus(self._wanted)
        while self._alone is None and self._context.free_slots:
            has_turn = self._context.loop.now < queues.ordinary_turn_ends and not queues.is_backed_up
            if queues.heavy and not (queues.ordinary and has_turn):
                if not self._try_heavy(queues.heavy[0]):
                    break
                queues.heavy.popleft()
            elif not (queues.ordinary and self._try_chunk()):
                break
        task = self._alone
        if task and self._alone_may_start and processes.make_room(task.entitlement, self._wanted):
            self._alone_may_start, self._oom_kills_before = False, platform.oom_kills()
            self._send_one(task, processes.free_memory())

    def _try_chunk(self) -> bool:
        processes, waiting = self._processes, self._queues.ordinary
        decoder, allowance = None, 0
        if not processes.idle:
            processes.grow(min(self._wanted, len(processes.all) + len(waiting)))
        elif (free := processes.free_memory()) >= budget.SHARE:
            decoder, allowance = processes.idle[-1], min(self._context.plan.share(self._wanted), free)
        elif not processes.busy:
            processes.retire(processes.idle[0])  # Idle decoders hold the memory that one needs.
        if decoder is None and len(waiting) >= self._chunk_size + len(processes.all) // 2:
            decoder = next(filter(self._takes_another, processes.all), None)
        if decoder is None:
            return False
        slots = self._context.free_slots
        # The last files are spread over all the decoders.
        count = min(self._chunk_size, len(slots), -(-len(waiting) // max(1, len(processes.idle))))
        self._send(decoder, [waiting.popleft() for _ in range(count)], allowance or decoder.allowance)
        return True

    def _takes_another(self, decoder: Decoder) -> bool:
        """A queued chunk saves a round trip, which is nothing beside a slow file, and may wait behind it."""
        return (
            len(decoder.chunks) == 1
            and not (decoder.is_worn or decoder.may_play)
            and 0 < self._seconds_a_file < 2 * chunks.CHUNK_SECONDS
            and decoder.allowance <= self._context.plan.share(self._wanted)
        )

    def _try_heavy(self, task: Task) -> bool:
        """False while it has to wait. Nothing else starts meanwhile, so its wait ends."""
        if task.job.suspect and not self._encoders.settled():
            return False
        if task.runs_alone and self._processes.busy:
            return False
        if task.stage is Stage.ALONE:
            self._processes.keep_one_unused()
        if not self._processes.make_room(task.entitlement, self._wanted):
            return False
        if not task.runs_alone:
            self._send_one(task, task.entitlement)
            return True
        self._alone, self._alone_may_start = task, not task.is_tried
        if task.is_tried:
            self._ask_trying(task, begins=True, then=lambda: setattr(self, "_alone_may_start", True))
        return True

    def _ask_trying(self, task: Task, *, begins: bool, then: Callable[[], None]) -> None:
        self._context.events.append(Trying(self._context.ticket(lambda _: then()), task.job.id, begins))

    def _send_one(self, task: Task, allowance: int) -> None:
        decoder, job = self._processes.idle[-1], task.job
        if task.stage is Stage.CONTROL:
            path = self._outcomes.good_files.get(job.root) or job.good_file or split(job.path)[0]
            task.slot = self._context.free_slots.pop()
            self._processes.send(decoder, chunks.Control(path, task.entitlement), [task], allowance)
        else:
            # A question would end its attempt, and so clear a suspect that was never decoded.
            # A video is first hashed here, and any other file has been asked about.
            may_play = decode.has_video_name(job.path)
            task.is_wanted |= task.runs_alone or not may_play
            task.started = self._context.loop.now
            self._send(decoder, [task], allowance, may_play)

    def _send(self, decoder: Decoder, tasks: list[Task], allowance: int, may_play: bool = False) -> None:
        decoder.may_play = may_play
        for task in tasks:
            task.slot = self._context.free_slots.pop()
        files = [(task.job.id, task.job.path, task.slot, task.is_wanted, task.job.location) for task in tasks]
        jobs = (task.job for task in tasks)
        unusual = {job.id: job for job in jobs if job.sidecars or job.reader}
        chunk = chunks.Chunk(files, allowance, tasks[0].runs_alone, unusual, may_play)
        self._processes.send(decoder, chunk, tasks, allowance)

    # What the decoders say

    def _heard(self, decoder: Decoder, reply: object) -> None:
        tasks = decoder.chunks[0]
        match reply:
            case replies.Early(outcomes) | replies.Answer(outcomes):
                for job_id, outcome in outcomes.items():
                    if isinstance(outcome, OutOfMemory):
                        self._ran_out_of_memory(decoder, outcome, job_id)
                        return
                    self._end_attempt(task := tasks.pop(job_id))
                    self._outcomes.follow(task, outcome)
                if isinstance(reply, replies.Answer):
                    self._learn_from(reply)
                    decoder.held = reply.held
                    decoder.is_worn |= reply.memory > self._context.plan.decoder_base + reply.held
                    self._outcomes.put_back(self._processes.end_chunk(decoder).values())
            case replies.Opened():
                [task] = tasks.values()
                self._outcomes.note_header(task, reply)
            case replies.Sample():
                self._videos.heard(decoder, reply)
            case replies.Passed(waited):
                [task] = self._processes.end_chunk(decoder).values()
                self._end_attempt(task)
                self._outcomes.control_passed(task, waited)
            case OutOfMemory():
                self._ran_out_of_memory(decoder, reply, 0)
            case _:
                decoder.child.fail(Failure("death", f"failed on a known picture: {reply}"))

    def _ran_out_of_memory(self, decoder: Decoder, reply: OutOfMemory, job_id: int) -> None:
        """It may have gone on to its next chunk, so it is ended before any slot is given to another."""
        decoder.child.stop()
        self._failed(decoder, Failure("memory-limit", "", reply.peak_memory), job_id)
        self._processes.retire(decoder)

    def _failed(self, decoder: Decoder, failure: Failure, job_id: int | None = None) -> None:
        held = {job_id: task for chunk in decoder.chunks for job_id, task in chunk.items()}
        named, steps = self._context.scoreboard.place(decoder.row) or (None, None)
        suspected = blame.suspected(list(held), named if job_id is None else job_id)
        decoder.chunks.clear()
        self._videos.forget(decoder)
        self._outcomes.put_back([task for job_id, task in held.items() if job_id not in suspected])
        for task in map(held.__getitem__, suspected):
            oom_kill_seen = task is self._alone and platform.oom_kills() > self._oom_kills_before
            evidence = Evidence(failure, decoder.allowance, oom_kill_seen, steps=steps)
            is_on_record = failure.kind == "death" and task.stage is not Stage.CONTROL
            if is_on_record:
                self._record_death(decoder, task, evidence, is_last=task.job.id == suspected[-1])
            self._end_attempt(task, is_cleared=not is_on_record)
            self._outcomes.attempt_failed(task, evidence)

    def _record_death(self, decoder: Decoder, task: Task, evidence: Evidence, *, is_last: bool) -> None:
        """What killed the decoder may end the whole run at any moment, as a job manager does after an OOM
        kill. The next run then learns of the file from the job table, or else from the scoreboard.
        """
        decoder.is_evidence = True
        ticket = self._context.ticket(lambda _: self._processes.free_row(decoder) if is_last else None)
        self._context.events.append(Died(ticket, task.job.id, evidence.steps, evidence.oom_kill_seen))

    def _end_attempt(self, task: Task, *, is_cleared: bool = True) -> None:
        if task.started and not task.job.suspect:
            # It may have held ordinary files up, so they now get as long to themselves.
            self._queues.ordinary_turn_ends = 2 * self._context.loop.now - task.started
        if task is self._alone:
            if task.is_tried and is_cleared:
                self._ask_trying(task, begins=False, then=lambda: setattr(self, "_alone", None))
            else:
                self._alone = None

    def _learn_from(self, answer: replies.Answer) -> None:
        context = self._context
        context.seconds["read"] += answer.read_seconds
        context.seconds["decode"] += answer.decode_seconds
        if not (count := len(answer.waits)):
            return
        # What a chunk pays once must not keep it small.
        seconds = (answer.read_seconds + answer.decode_seconds - answer.shared_seconds) / count
        weight = _SMOOTHING if self._seconds_a_file else 1
        self._seconds_a_file += weight * (seconds - self._seconds_a_file)
        self._working_seconds += weight * (seconds - sum(answer.waits) / count - self._working_seconds)
        largest = budget.largest_chunk(context.slot_bytes, context.plan.slots, self._wanted)
        self._chunk_size = chunk_size(self._chunk_size, self._seconds_a_file, largest)
        self._waits += (wait + answer.shared_wait / count for wait in answer.waits)
        if not context.options.workers:
            self._wanted = budget.decoders_wanted(context.resources.cores, self._waits, self._working_seconds)
