import errno
import struct

import pytest

from indexer.pipeline import blame
from indexer.pipeline.blame import Evidence, Limits, Next, Stage
from indexer.pipeline.executor import Deferred
from indexer.report.units import GB, MB
from indexer.workers.supervised import Failure
from indexer.workers.worker import Death


@pytest.mark.parametrize(
    ("stage", "failed", "control_failures", "step"),
    [
        (Stage.ORDINARY, True, 0, Stage.ALONE),
        (Stage.ALONE, True, 0, Stage.CONTROL),
        (Stage.CONTROL, False, 0, Next.QUARANTINE),
        (Stage.CONTROL, True, 1, Stage.ALONE),
        (Stage.CONTROL, True, 2, Stage.ALONE),
        (Stage.CONTROL, True, 3, Next.STOP),
    ],
)
def test_only_a_passed_control_convicts_a_file(stage, failed, control_failures, step):
    assert blame.after_decoding(stage, failed=failed, control_failures=control_failures) is step


@pytest.mark.parametrize(
    ("stage", "failed", "step"),
    [
        (Stage.ORDINARY, True, Stage.ALONE),
        (Stage.ALONE, True, Stage.CONTROL),
        (Stage.CONTROL, True, Stage.ORDINARY),
        (Stage.CONTROL, False, Stage.CONFIRMING),
        (Stage.CONFIRMING, True, Next.QUARANTINE),
    ],
)
def test_only_a_failure_on_both_sides_of_a_passed_control_convicts_an_image(stage, failed, step):
    assert blame.after_encoding(stage, failed=failed) is step


def test_a_control_that_waited_for_the_storage_puts_only_a_timeout_in_doubt():
    late = Evidence(Failure("deadline", ""), GB)
    assert blame.outage_may_explain(late, 20) and not blame.outage_may_explain(late, 0.05)
    assert not blame.outage_may_explain(died(-11), 20)
    assert blame.after_decoding(Stage.CONTROL, failed=False, control_failures=0, in_doubt=True) is Stage.ALONE


def died(exit_code, output="", oom_kill_seen=False):
    death = Death(exit_code, output)
    return Evidence(Failure("death", str(death), 700 * MB, death), GB, oom_kill_seen)


@pytest.mark.parametrize(
    ("failure", "reason", "evidence"),
    [
        (Evidence(Failure("memory-limit", "", GB), GB), "out-of-memory", "more than its 1G"),
        (Evidence(Failure("deadline", ""), GB), "timeout", "within 7 s"),
        (died(-9), "crash", "SIGKILL, at a peak of 700M"),
        (died(-9, oom_kill_seen=True), "out-of-memory", "counted an OOM kill"),
        (died(-11, oom_kill_seen=True), "crash", "SIGSEGV"),
        (
            died(-6, "what():  std::bad_alloc\nFatal Python error: Aborted\n  File"),
            "out-of-memory",
            "bad_alloc",
        ),
        (
            died(-6, "memory allocation of 9 bytes failed\nnote: run with `RUST_BACKTRACE=1`"),
            "out-of-memory",
            "9 bytes",
        ),
        (died(-6, "free(): invalid pointer\nFatal Python error: Aborted"), "crash", "invalid pointer"),
        (died(1, "Traceback\nValueError: odd"), "crash", "status 1 (ValueError: odd)"),
    ],
)
def test_the_reason_follows_the_evidence(failure, reason, evidence):
    verdict = blame.proven(failure, "PNG, 9×9", 2, Limits(2 * GB, 8 * GB, 7))
    assert verdict.reason == reason and evidence in verdict.detail
    assert verdict.memory == (2 * GB + 1 if reason == "out-of-memory" else None)
    assert verdict.timeout == (7 if reason == "timeout" else None)


def test_whole_runs_are_out_of_memory_only_on_evidence():
    assert blame.took_runs_down(oom_kill_seen=True, budget=GB).reason == "out-of-memory"
    assert blame.took_runs_down(oom_kill_seen=False, budget=GB).reason == "crash"


def test_only_a_refusal_is_at_once_the_files_own_read_error():
    assert blame.after_read_error(1, errno.EACCES, "denied").reason == "unreadable"
    assert blame.after_read_error(1, errno.ENOENT, "gone") == Deferred(1, "missing", "gone")
    assert blame.after_read_error(1, errno.ESTALE, "stale") == Deferred(1, "io-error", "stale")


@pytest.mark.parametrize(
    ("values", "is_sound"),
    [
        ((0.6, 0.8), True),
        ((0, 0), False),
        ((1, 1), False),
        ((float("nan"), 1), False),
        ((float("inf"), 0), False),
    ],
)
def test_a_sound_vector_is_finite_and_of_unit_length(values, is_sound):
    good, judged = struct.pack("<2e", 1, 0), struct.pack("<2e", *values)
    assert blame.soundness([good, judged, good]) == [True, is_sound, True]
