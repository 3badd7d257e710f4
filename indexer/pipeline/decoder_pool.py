"""Which file is decoded when, with how much memory, and what follows from each attempt."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from indexer.errors import ResourceError
from indexer.paths import Stamp, shown, split
from indexer.pipeline import blame, budget, messages
from indexer.pipeline.blame import Failure, Next, Stage
from indexer.pipeline.decoder_crew import Decoder, DecoderCrew
from indexer.pipeline.encoder_pool import EncoderPool, Image
from indexer.pipeline.events import Costs, Deferred, Failed, Hashed, Job, Trying, Verdict
from indexer.pipeline.shared import Shared

_MOST_HELD_BACK = 64
_SMOOTHING = 0.1
_RECENT_FILES = 15
_SURPLUS_SECONDS = 3


@dataclass(eq=False)
class Task:
    job: Job
    stage: Stage = Stage.ORDINARY
    entitlement: int = budget.SHARE  # More, if its header says so.
    attempts: int = 0
    started: float = 0.0  # Its latest attempt, or the one that its control stands for.
    opened: messages.Opened | None = None
    failure: Failure | None = None
    was_in_doubt: bool = False  # Once only, so that storage which is always slow still gets a verdict.

    @property
    def runs_alone(self) -> bool:
        return self.job.suspect or self.stage is not Stage.ORDINARY

    @property
    def stamp(self) -> Stamp | None:
        return self.opened.stamp if self.opened else None


class DecoderPool:
    """Ordinary files share the decoders. The heavy lane holds those that wait for memory or to run alone."""

    def __init__(self, shared: Shared, encoders: EncoderPool) -> None:
        self._shared, self._encoders = shared, encoders
        self.crew = DecoderCrew(shared)
        self._ordinary: deque[Task] = deque()
        self._heavy: deque[Task] = deque()
        self._alone: Task | None = None
        self._alone_may_start = False
        self._ordinary_turn_ends = 0.0
        self._witnesses: dict[int, bytes] = {}
        self._control_failures = 0
        self._waits: deque[float] = deque(maxlen=_RECENT_FILES)
        self._working_seconds = 0.0
        self._wanted = shared.settings.options.workers or shared.settings.cores
        self._all_needed_at = 0.0

    def submit(self, job: Job) -> None:
        (self._heavy if job.suspect else self._ordinary).append(Task(job))

    def room(self) -> int:
        return 0 if len(self._heavy) >= _MOST_HELD_BACK else 2 * self._wanted - len(self._ordinary)

    @property
    def more_to_come(self) -> bool:
        """Whether waiting would give the encoders a fuller batch."""
        return self.crew.busy or bool(
            self._shared.slots.free and (self._ordinary or self._heavy or self._alone)
        )

    @property
    def suspect_on_trial(self) -> bool:
        return self._alone is not None and self._alone.job.suspect

    def free_memory(self) -> int:
        return self._room() - self.crew.memory

    def spare_memory(self) -> int:
        """What an encoder may still grow into. One decoder's share is never spare."""
        needed = max(self.crew.memory, budget.LEAST_ROOM)
        return max(0, self._shared.plan.room - self._encoders.overdraft - needed)

    def _room(self) -> int:
        return max(self._shared.plan.room - self._encoders.overdraft, budget.LEAST_ROOM)

    def _note_wait(self, seconds: float) -> None:
        settings = self._shared.settings
        self._waits.append(seconds)
        if not settings.options.workers:
            self._wanted = budget.decoders_wanted(settings.cores, self._waits, self._working_seconds)

    # Choosing

    def _shed_surplus(self) -> None:
        """Decoders that were started for slow storage go again when it is quick."""
        now = self._shared.loop.now
        if len(self.crew.decoders) <= self._wanted:
            self._all_needed_at = now
        elif self.crew.idle and now - self._all_needed_at > _SURPLUS_SECONDS:
            self.crew.retire(self.crew.idle[0])

    def dispatch(self) -> None:
        self._shed_surplus()
        while self._alone is None and self._shared.slots.free:
            ordinary_turn = self._ordinary and self._shared.loop.now < self._ordinary_turn_ends
            if self._heavy and not ordinary_turn:
                if not self._try_heavy(self._heavy[0]):
                    break
                self._heavy.popleft()
            elif self._ordinary and self.crew.idle and self.free_memory() >= budget.SHARE:
                self._attempt(self._ordinary.popleft(), budget.SHARE)
            else:
                if self._ordinary and not self.crew.idle:
                    wanted = min(self._wanted, len(self.crew.decoders) + len(self._ordinary))
                    self.crew.grow(wanted, self._room())
                elif self._ordinary and not self.crew.busy:
                    self.crew.retire(self.crew.idle[0])  # Idle decoders hold the memory that one needs.
                break
        if self._alone and self._alone_may_start and self._make_room(self._alone.entitlement):
            self._alone_may_start = False
            self._attempt(self._alone, self.free_memory())

    def _try_heavy(self, task: Task) -> bool:
        """False while it has to wait. Nothing else starts meanwhile, so its wait ends."""
        if task.job.suspect and not self._encoders.settled():
            return False
        if task.runs_alone and self.crew.busy:
            return False
        if task.stage is Stage.ALONE:
            self.crew.keep_one_unused()
        if not self._make_room(task.entitlement):
            return False
        if not task.runs_alone:
            self._attempt(task, task.entitlement)
        elif task.job.suspect and task.stage is not Stage.CONTROL:
            self._alone = task
            self._ask_trying(task, begins=True, then=self._let_alone_start)
        else:
            self._alone, self._alone_may_start = task, True
        return True

    def _make_room(self, memory: int) -> bool:
        """True once a decoder is idle and this much is free for it."""
        crew = self.crew
        if not crew.idle and self.free_memory() >= memory + budget.DECODER_BASE and crew.busy:
            crew.grow(self._wanted, self._room())
        crew.grow(1, self._room())
        while len(crew.idle) > 1 and not crew.busy and self.free_memory() < memory:
            crew.retire(crew.idle[0])
        if self.free_memory() < memory and len(crew.decoders) == 1 and crew.idle:
            self._encoders.reclaim_overdraft()
        return bool(crew.idle) and self.free_memory() >= memory

    def _ask_trying(self, task: Task, *, begins: bool, then: Callable[[], None]) -> None:
        self._shared.events.append(Trying(self._shared.ticket(lambda _: then()), task.job.id, begins))

    def _let_alone_start(self) -> None:
        self._alone_may_start = True

    def _end_alone(self) -> None:
        self._alone = None

    # One attempt

    def _attempt(self, task: Task, allowance: int) -> None:
        slot = self._shared.slots.free.pop()
        decoder = self.crew.take(
            allowance, lambda reply: self._heard(task, decoder, slot, reply), for_evidence=task.runs_alone
        )
        job = task.job
        if task.stage is Stage.CONTROL:
            witness = self._witnesses.get(job.root) or job.witness or split(job.path)[0]
            self.crew.order(decoder, messages.Control(witness, task.entitlement))
        else:
            task.attempts += 1
            task.started = self._shared.loop.now
            self.crew.order(decoder, messages.Open(job.path, slot, allowance))

    def _heard(self, task: Task, decoder: Decoder, slot: int, reply: object) -> None:
        shared, job = self._shared, task.job
        if isinstance(reply, messages.Opened):
            task.opened = opened = reply
            task.entitlement = min(max(budget.SHARE, reply.cost), shared.plan.largest_cost)
            asked = shared.loop.now

            def answered(go: bool) -> None:
                # A cluster's answer takes time too.
                self._note_wait(opened.blocked_seconds + shared.loop.now - asked)
                self._answered(task, decoder, slot, opened, go)

            ticket = shared.ticket(answered)
            shared.events.append(Hashed(ticket, job.id, reply.digest, reply.stamp, reply.read_seconds))
            return
        self._end_attempt(task, None if isinstance(reply, messages.Decoded) else slot)
        if not isinstance(reply, Failure):
            self.crew.release(decoder)
            self.crew.recycle_if_grown(decoder)
        match reply:
            case messages.Decoded(photo, seconds, peak_memory) if task.opened:
                self._witnesses[job.root] = job.path
                self._working_seconds += _SMOOTHING * (seconds - self._working_seconds)
                costs = Costs(task.opened.read_seconds, seconds, peak_memory=peak_memory)
                self._encoders.submit(Image(job.id, photo, costs, slot))
            case messages.Rejected(reason, words, stamp):
                shared.events.append(Failed(job.id, blame.bad_content(reason, words, task.attempts), stamp))
            case messages.Unreadable(number, words):
                outcome = blame.after_read_error(job.id, number, words)
                shared.events.append(
                    Failed(job.id, outcome, None) if isinstance(outcome, Verdict) else outcome
                )
            case messages.Changing():
                shared.events.append(Deferred(job.id, "changing"))
            case Failure():
                self._judge(task, reply)
            case messages.Passed(waited) if task.failure:
                in_doubt = not task.was_in_doubt and blame.outage_may_explain(task.failure, waited)
                task.was_in_doubt |= in_doubt
                self._judge(task, None, in_doubt=in_doubt)

    def _answered(self, task: Task, decoder: Decoder, slot: int, opened: messages.Opened, go: bool) -> None:
        if decoder not in self.crew.decoders:  # It died while it waited, and the task has moved on.
            return
        if go and opened.cost <= decoder.allowance + max(0, self.free_memory()):
            decoder.allowance = max(decoder.allowance, opened.cost)
            self._encoders.start()
            self.crew.order(decoder, decoder.allowance)
            return
        decoder.worker.channel.send(None)
        self.crew.release(decoder)
        self._end_attempt(task, slot)
        plan = self._shared.plan
        if go and opened.cost > plan.largest_cost:
            verdict = blame.too_large(opened.description, opened.cost, plan.budget_for(opened.cost))
            self._shared.events.append(Failed(task.job.id, verdict, opened.stamp))
        elif go:
            task.attempts -= 1
            self._heavy.append(task)

    def _end_attempt(self, task: Task, unused_slot: int | None) -> None:
        if unused_slot is not None:
            self._shared.slots.free.append(unused_slot)
        if not task.job.suspect and (task is self._alone or task.entitlement > budget.SHARE):
            # It may have held ordinary files up, so they now get as long to themselves.
            self._ordinary_turn_ends = 2 * self._shared.loop.now - task.started
        if task is not self._alone:
            return
        if task.job.suspect and task.stage is not Stage.CONTROL:
            self._ask_trying(task, begins=False, then=self._end_alone)
        else:
            self._end_alone()

    def _judge(self, task: Task, failure: Failure | None, *, in_doubt: bool = False) -> None:
        """`failure` is None for a control that passed."""
        shared, job = self._shared, task.job
        if task.stage is Stage.CONTROL:
            self._control_failures = self._control_failures + 1 if failure else 0
        else:
            task.failure = failure
        step = blame.after_decoding(
            task.stage, failed=bool(failure), control_failures=self._control_failures, in_doubt=in_doubt
        )
        if step is Next.STOP:
            raise ResourceError(
                f"A known-good job keeps failing beside {shown(split(job.path)[0])}: its decoder {failure}. "
                "No file is blamed. Check that the storage answers and that --memory "
                "is really free, then run the build again."
            )
        if step is Next.QUARANTINE and task.failure:
            description = task.opened.description if task.opened else ""
            limits = (shared.plan.budget, shared.settings.file_timeout)
            verdict = blame.proven(task.failure, description, task.attempts, *limits)
            shared.events.append(Failed(job.id, verdict, task.stamp))
        elif step is Stage.CONTROL:
            task.stage, self._ordinary_turn_ends = Stage.CONTROL, 0.0
            self._heavy.appendleft(task)  # At once, under the same conditions.
        else:
            if task.stage is Stage.ORDINARY:
                shared.notify(f"Trying {os.fsdecode(job.path)} alone: its decoder {failure}.")
            task.stage = Stage.ALONE
            self._heavy.append(task)
