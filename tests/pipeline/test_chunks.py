"""The decisions behind chunks: their size, who is suspected, and which contents are asked about."""

import contextlib
import os
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer.pipeline import blame, budget, known
from indexer.pipeline.decoders.pool import chunk_size


def settled(seconds_a_file):
    size = 1
    for _ in range(10):
        size = chunk_size(size, seconds_a_file, 128)
    return size


def test_a_chunk_is_about_50_ms_of_work_and_one_slow_file():
    assert [settled(seconds) for seconds in (0.0001, 0.003, 0.03, 2)] == [128, 17, 2, 1]
    assert chunk_size(1, 0.0001, 128) == 2 and chunk_size(128, 2, 128) == 1


@given(st.integers(1024, 1 << 21), st.integers(4, 10_000), st.integers(1, 200))
def test_chunks_leave_no_decoder_without_slots(slot_bytes, slots, decoders):
    largest = budget.largest_chunk(slot_bytes, slots, decoders)
    assert largest == 1 or 2 * largest * decoders <= slots


def test_a_failed_decoders_row_names_its_suspect_or_else_all_are_tried():
    assert blame.suspected([4, 5, 6], 5) == [5]
    assert blame.suspected([4, 5, 6], 0) == [4]
    assert blame.suspected([4, 5, 6], None) == blame.suspected([4, 5, 6], 9) == [4, 5, 6]


def test_known_content_is_never_taken_for_new_and_new_content_is_seldom_asked_about():
    rng = random.Random(0)
    stored, new = ([rng.randbytes(32) for _ in range(count)] for count in (200_000, 20_000))
    contents = known.KnownContents(known.empty(len(stored)))
    contents.add_all(b"".join(stored))
    assert not any(map(contents.add, stored[::10]))
    assert sum(map(contents.add, new)) > 0.999 * len(new)
    assert not any(map(contents.add, new))


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="only Linux tells the wait for a core")
def test_waiting_for_a_core_is_not_taken_for_slow_storage():
    on_one_core = f"import os, time; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\n"
    reading = """from indexer.pipeline.decoders.chunks import _Clock
clock, began = _Clock(), time.thread_time()
time.sleep(0.01)
while time.thread_time() < began + 0.1: pass
print(clock.blocked(), clock.elapsed())"""
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            rival = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", on_one_core + "while 1: pass"])
            )
            stack.callback(rival.kill)
        printed = subprocess.check_output([sys.executable, "-c", on_one_core + reading])
    blocked, elapsed = map(float, printed.split())
    assert 0.005 < blocked < (elapsed - 0.1) / 2
