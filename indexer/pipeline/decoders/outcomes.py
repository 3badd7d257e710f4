"""What follows from each attempt at a file: a picture to encode, a question, another attempt or a verdict."""

import os
from collections.abc import Collection

from indexer.decode.decoder import Unreadable
from indexer.disk.paths import shown, split
from indexer.pipeline import blame, budget
from indexer.pipeline.blame import Evidence, Next, Stage
from indexer.pipeline.context import Context
from indexer.pipeline.decoders import replies
from indexer.pipeline.decoders.queues import Queues, Task
from indexer.pipeline.encoders.pool import EncoderPool
from indexer.pipeline.executor import Decoded, Deferred, Failed, Hashed, Learned, Trying, Verdict
from indexer.report.errors import IndexerError, ResourceError


class Outcomes:
    def __init__(self, context: Context, encoders: EncoderPool, queues: Queues) -> None:
        self._context, self._encoders, self._queues = context, encoders, queues
        self.good_files: dict[int, bytes] = {}  # The latest of each root, for the control.
        self._copies: dict[bytes, list[tuple[Task, replies.Seen]]] = {}  # Of what the encoders hold.
        self._control_failures = 0

    def follow(self, task: Task, outcome: replies.Outcome) -> None:
        job, events = task.job, self._context.events
        if isinstance(outcome, Decoded):
            self.good_files[job.root] = job.path
            if outcome.duration_ms is not None:
                self._played(task, outcome)
                return
            if self._encoders.submit(outcome, task.slot):
                return
            outcome = replies.Seen(outcome.digest, outcome.stamp, outcome.reading)  # Copies were met at once.
        self._release(task)
        match outcome:
            case replies.Seen(digest) if self._encoders.holds(digest):
                self._copies.setdefault(digest, []).append((task, outcome))
            case replies.Seen():
                self._ask(task, outcome)
            case Learned():
                self.good_files[job.root] = job.path
                events.append(outcome)
            case replies.Opened():
                self._needs_memory(task, outcome)
            case replies.Bad(rejected, stamp):
                events.append(Failed(job.id, blame.bad_content(job.path, rejected, task.attempts + 1), stamp))
            case Unreadable(number, words):
                after = blame.after_read_error(job.id, number, words)
                events.append(Failed(job.id, after, None) if isinstance(after, Verdict) else after)
            case replies.Changing():
                events.append(Deferred(job.id, "changing"))

    def put_back(self, tasks: Collection[Task]) -> None:
        """These tasks only shared a chunk with a slow or deadly file, so they go back without blame."""
        for task in reversed(list(tasks)):
            self._release(task)
            self._queues.put_back(task)

    def _release(self, task: Task, whole: Decoded | None = None) -> None:
        if task.slot:
            self._context.free_slots.append(task.slot)
        if task.clip:
            self._encoders.end_clip(task.clip, whole)
        task.slot, task.clip = 0, None

    def _played(self, task: Task, video: Decoded) -> None:
        self._release(task, video)
        if task.job.suspect:  # The encoders stood still for its trial, so its moments were dropped.
            self._queues.put_back(Task(task.job._replace(suspect=False)))

    # Known content

    def ask_about_copies(self) -> None:
        """A copy waits until its content is encoded, so that the supervisor's answer knows of it."""
        for digest in [digest for digest in self._copies if not self._encoders.holds(digest)]:
            for task, seen in self._copies.pop(digest):
                self._ask(task, seen)

    def _ask(self, task: Task, seen: replies.Seen) -> None:
        def answered(go: bool) -> None:
            if go and self._encoders.holds(seen.digest):
                self._copies.setdefault(seen.digest, []).append((task, seen))
            elif go:
                task.is_wanted = True
                self._queues.put_back(task)

        self._context.events.append(Hashed(self._context.ticket(answered), task.job.id, *seen))

    # Memory

    def note_header(self, task: Task, opened: replies.Opened) -> None:
        task.opened = opened
        task.entitlement = min(max(budget.SHARE, opened.cost), self._context.plan.largest_cost)

    def _needs_memory(self, task: Task, opened: replies.Opened) -> None:
        plan = self._context.plan
        self.note_header(task, opened)
        if opened.cost <= plan.largest_cost:
            self._queues.heavy.append(task)
            return
        needed, limit = plan.budget_for(opened.cost), self._context.resources.limit
        verdict = blame.too_large(opened.description, opened.cost, needed, limit)
        self._context.events.append(Failed(task.job.id, verdict, opened.stamp))

    # Blame

    def attempt_failed(self, task: Task, evidence: Evidence) -> None:
        self._release(task)
        if task.stage is not Stage.CONTROL:
            before, task.evidence, task.attempts = task.evidence, evidence, task.attempts + 1
            if (
                before
                and evidence.may_be_outside_kill
                and blame.was_interrupted(task.job.path, evidence.steps, before.steps, task.attempts)
            ):
                self._try_again(task)
                return
        elif task.evidence and task.entitlement > budget.SHARE and evidence.failure.kind != "deadline":
            # The budget promises more than is really free. That must cost one large file, not the build.
            task.evidence, task.entitlement = task.evidence._replace(was_starved=True), budget.SHARE
            self._queues.ordinary_turn_ends = 0.0
            self._queues.heavy.appendleft(task)
            return
        else:
            self._control_failures += 1
            # Where the control fails too, the file's own failures prove nothing.
            self._context.events.append(Trying(self._context.ticket(lambda _: None), task.job.id, False))
        self._judge(task, evidence)

    def control_passed(self, task: Task, waited: float) -> None:
        assert task.evidence
        self._release(task)
        in_doubt = not task.was_in_doubt and blame.outage_may_explain(task.evidence, waited)
        task.was_in_doubt |= in_doubt
        self._control_failures = 0
        self._judge(task, None, in_doubt=in_doubt)

    def _judge(self, task: Task, failure: Evidence | None, *, in_doubt: bool = False) -> None:
        """`failure` is None for a control that passed."""
        context, job = self._context, task.job
        step = blame.after_decoding(
            task.stage, failed=bool(failure), control_failures=self._control_failures, in_doubt=in_doubt
        )
        if step is Next.STOP:
            if failure and (death := failure.failure.death) and death.is_bug:
                raise IndexerError(
                    f"Even on a known-good picture, a decoder {failure}. "
                    "No file is blamed. Please report this."
                )
            if failure and failure.failure.kind == "deadline":
                remedy = (
                    f"Check that {shown(split(job.path)[0])} answers, "
                    f"or give a --file-timeout above {context.options.deadline:g}"
                )
            else:
                limit = budget.limit_words(context.resources.limit)
                remedy = f"Check that the memory budget is really free, within {limit}"
            raise ResourceError(
                f"{shown(job.path)} cannot be decoded, but nor can a good picture: its decoder {failure}. "
                f"No file is blamed. {remedy}, and build again."
            )
        if step is Next.QUARANTINE and task.evidence:
            limits = blame.Limits(context.plan.budget, context.resources.limit, context.options.deadline)
            verdict = blame.proven(
                task.evidence, task.opened.description if task.opened else "", task.attempts, limits
            )
            context.events.append(Failed(job.id, verdict, task.opened.stamp if task.opened else None))
        elif step is Stage.CONTROL:
            task.stage, self._queues.ordinary_turn_ends = Stage.CONTROL, 0.0
            self._queues.heavy.appendleft(task)  # At once, under the same conditions.
        else:
            if task.stage is Stage.ORDINARY:
                context.notify(f"Trying {os.fsdecode(job.path)} alone: its decoder {failure}.")
            self._try_again(task)

    def _try_again(self, task: Task) -> None:
        """A suspect keeps its turn: a run that is ended for its doing must not find another on trial."""
        task.stage = Stage.ALONE
        (self._queues.heavy.appendleft if task.job.suspect else self._queues.heavy.append)(task)
