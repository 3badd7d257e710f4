"""Blame needs proof: a file is quarantined only if it fails alone, where a known-good job passes."""

import enum
import errno
from collections.abc import Sequence
from typing import NamedTuple

from indexer.decode import has_video_name
from indexer.decode.decoder import Rejected
from indexer.pipeline.budget import limit_words
from indexer.pipeline.executor import Deferred, Verdict
from indexer.report.units import format_size
from indexer.sources import LARGE_ROW_GROUP, STORE_IS_DOWN, UNREACHABLE
from indexer.workers.platform import is_out_of_memory
from indexer.workers.supervised import Failure

OWN_DEATHS = 2  # Whole runs that must die during a file's own attempts.
STRIKES = 3  # As good a proof: deaths of a decoder or the run with the file open, before any control has run.
_MOST_INTERRUPTIONS = 8  # Without a limit, a video that kills at a new place each time is tried for ever.
CONTROL_FAILURES = 3  # In a row, before the environment is blamed and the build stops.
_SIGKILL = 9
_STALL_SECONDS = 1.0  # Storage that takes this long over a first byte was not answering.
_RETRY = "To try it again: indexer quarantine release PATH"


class Stage(enum.Enum):
    """A file's way through the decoders, and an image's through an encoder."""

    ORDINARY = enum.auto()
    ALONE = enum.auto()
    CONTROL = enum.auto()  # It failed alone, and the control now runs in its place.
    CONFIRMING = enum.auto()  # Encoders only: the control passed, and the image gets a last chance.


class Next(enum.Enum):
    QUARANTINE = enum.auto()
    STOP = enum.auto()  # The environment is at fault.


def after_decoding(
    stage: Stage, *, failed: bool, control_failures: int, in_doubt: bool = False
) -> Stage | Next:
    """What follows a failed attempt, or a control. `control_failures` includes this one."""
    if stage is Stage.CONTROL:
        if not failed:
            return Stage.ALONE if in_doubt else Next.QUARANTINE
        return Next.STOP if control_failures >= CONTROL_FAILURES else Stage.ALONE
    return Stage.ALONE if stage is Stage.ORDINARY else Stage.CONTROL


def after_encoding(stage: Stage, *, failed: bool) -> Stage | Next:
    """What follows when one image fails by itself, or its control ends. ALONE and later run in fp32."""
    if stage is Stage.CONTROL:
        return Stage.ORDINARY if failed else Stage.CONFIRMING
    following: dict[Stage, Stage | Next] = {Stage.ORDINARY: Stage.ALONE, Stage.ALONE: Stage.CONTROL}
    return following.get(stage, Next.QUARANTINE)


def soundness(vectors: Sequence[bytes]) -> list[bool]:
    """For each of one model's vectors, whether it is finite and of unit length."""
    import numpy as np  # Only once there is a vector: a rescan cannot afford the import.

    rows = np.frombuffer(b"".join(vectors), "<f2").astype(np.float32).reshape(len(vectors), -1)
    return [abs(square - 1) < 0.02 for square in np.einsum("ij,ij->i", rows, rows).tolist()]


def suspected(held: Sequence[int], named: int | None) -> Sequence[int]:
    """Which of a failed decoder's jobs are tried alone, given what its row of the scoreboard says.

    If the row names no job, the first job is tried. Otherwise a decoder that always fails between files would
    be restarted for ever. If the row names a job that the decoder does not hold, every job is tried.
    """
    if named and named in held:
        return [named]
    return held[:1] if named == 0 else held


def was_interrupted(path: bytes, steps: int | None, before: int | None, interruptions: int) -> bool:
    """Whether a death with no sign of an OOM kill is put down to bad luck, and not to the file.

    A video is open for so long that a kill from outside is likely to meet it. A deadly one kills at the same
    step each time: `steps` and `before` are those of this death and the last, where they are known.
    """
    is_elsewhere = steps is None or steps != before
    return has_video_name(path) and is_elsewhere and interruptions < _MOST_INTERRUPTIONS


class Evidence(NamedTuple):
    """What one failed attempt showed."""

    failure: Failure
    allowance: int
    oom_kill_seen: bool = False
    was_starved: bool = False  # Its control could not get as much memory as it needs, but passed with less.
    steps: int | None = None

    @property
    def may_be_outside_kill(self) -> bool:
        death = self.failure.death
        return death is not None and death.exit_code == -_SIGKILL and not self.oom_kill_seen

    def __str__(self) -> str:
        if self.failure.kind == "memory-limit":
            return f"asked for more than its {format_size(self.allowance)} of memory"
        return "passed its deadline" if self.failure.kind == "deadline" else str(self.failure)


class Limits(NamedTuple):
    budget: int
    machine: int  # The most that a budget can be.
    timeout: float


def outage_may_explain(evidence: Evidence, control_waited: float) -> bool:
    """A control that had to wait for the storage shows an outage that has just ended, not a guilty file."""
    return evidence.failure.kind == "deadline" and control_waited > _STALL_SECONDS


def proven(evidence: Evidence, description: str, attempts: int, limits: Limits) -> Verdict:
    """The verdict on a file that failed alone while its control passed."""
    failure, death = evidence.failure, evidence.failure.death
    subject = f"Its decoder ({description})" if description else "Its decoder"
    peak = f", at a peak of {format_size(failure.peak_memory)}" if failure.peak_memory else ""
    proof = "It failed again when it was tried alone, while a good picture passed."
    if death and death.is_bug:
        detail = f"{subject} {failure}. The file may well be sound: keep it, and report this. {_RETRY}"
        return Verdict("crash", detail, attempts)
    if evidence.was_starved:
        detail = (
            f"{subject} {evidence}{peak}. Less memory was free than the budget of "
            f"{format_size(limits.budget)} promised. Free some memory. {_RETRY}"
        )
        return Verdict("out-of-memory", detail, attempts, memory=limits.budget + 1)
    if failure.kind == "deadline":
        detail = (
            f"{subject} did not finish within {limits.timeout:g} s. {proof} "
            "If the file or its storage is merely slow, build with a larger --file-timeout."
        )
        return Verdict("timeout", detail, attempts, timeout=limits.timeout)
    killed_for_memory = death is not None and death.exit_code == -_SIGKILL and evidence.oom_kill_seen
    if death is None or killed_for_memory or is_out_of_memory(death.last_words):
        counted = " while the kernel counted an OOM kill" if killed_for_memory else ""
        remedy = f"build with more than --memory {format_size(limits.budget)}"
        if limits.budget >= limits.machine:
            remedy = f"it needs more than {limit_words(limits.machine)}"
        detail = f"{subject} {evidence}{counted}{peak}. {proof} If the file is sound, {remedy}."
        return Verdict("out-of-memory", detail, attempts, memory=limits.budget + 1)
    return Verdict("crash", f"{subject} {failure}{peak}. {proof} {_RETRY}", attempts)


def is_proven(deaths: int, strikes: int) -> bool:
    return deaths >= OWN_DEATHS or strikes >= STRIKES


def took_runs_down(*, oom_kill_seen: bool, budget: int | None) -> Verdict:
    """The verdict on a proven suspect. The death that made it a suspect counts as an attempt."""
    what = f"Its decoder or the whole run died {OWN_DEATHS} times while this file alone was being decoded"
    if oom_kill_seen:
        remedy = "Build with a --memory below what is really free"
        detail = f"{what}, and the system killed a process for lack of memory. {remedy}. {_RETRY}"
        return Verdict("out-of-memory", detail, OWN_DEATHS + 1, memory=budget and budget + 1)
    return Verdict("crash", f"{what}, with no sign of an OOM kill. {_RETRY}", OWN_DEATHS + 1)


def took_nodes_down() -> Verdict:
    """A node that is gone leaves no evidence of why."""
    what = f"A whole node or its decoder died {OWN_DEATHS} times while this file alone was being decoded"
    return Verdict("crash", f"{what}. {_RETRY}", OWN_DEATHS + 1)


def too_large(description: str, cost: int, budget_needed: int, machine: int) -> Verdict:
    is_row = description == LARGE_ROW_GROUP
    smaller = "write the table again with smaller row groups" if is_row else "index a smaller copy"
    remedy = f"To index it, build with --memory {format_size(budget_needed)}" + f", or {smaller}" * is_row
    if budget_needed > machine:
        remedy = (
            f"It takes a budget of {format_size(budget_needed)}, more than {limit_words(machine)}: "
            f"raise that limit, or {smaller}"
        )
    detail = (
        f"{description}: decoding needs about {format_size(cost)}, more than the budget has free. {remedy}."
    )
    return Verdict("too-large", detail, memory=budget_needed)


def bad_content(path: bytes, rejected: Rejected, attempts: int) -> Verdict:
    reason, words, remedy = rejected
    if remedy is None:
        readable = "an MP4 with H.264" if has_video_name(path) else "JPEG, PNG or TIFF"
        replace = "Replace it with a good copy or delete it"
        remedy = replace if reason == "corrupt" else f"Convert it to {readable}"
    cause = (words[:1].upper() + words[1:]).rstrip(".")
    return Verdict(reason, f"{cause}. {remedy}, and build again.", attempts)


def unreadable(words: str, remedy: str = "Check its disk") -> Verdict:
    return Verdict("unreadable", f"{words}. {remedy}; every build tries it again.")


def after_read_error(job_id: int, number: int, words: str) -> Verdict | Deferred:
    """Only a refusal is certainly the file's own. Anything else may be a mount that went away."""
    if number in (UNREACHABLE, STORE_IS_DOWN):
        return Deferred(job_id, "store" if number == UNREACHABLE else "store-down", words)
    if number in (errno.EACCES, errno.EPERM):
        return unreadable(words, "Make it readable for this user")
    return Deferred(job_id, "missing" if number in (errno.ENOENT, errno.ENOTDIR) else "io-error", words)


def encode_failed(cause: str) -> Verdict:
    detail = f"The encoder {cause} twice on this picture alone, in fp32, while a good one passed. {_RETRY}"
    return Verdict("encode-failed", detail, 3)
