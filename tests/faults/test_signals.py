"""Stops, pauses and closed streams blame nothing."""

import os
import signal
import subprocess
import time

import pytest

from indexer import Index
from tests.support.faults import Poison, tree, wait_until, workers

pytestmark = pytest.mark.cold


@pytest.mark.parametrize(
    ("number", "target"),
    [
        (signal.SIGINT, "group"),
        (signal.SIGTERM, "group"),
        (signal.SIGTERM, "command"),
        (signal.SIGTERM, "supervisor"),
    ],
)
def test_a_stop_saves_the_work_and_waits_for_no_decoder(run, library, number, target):
    with Poison(library.paths[50]) as gate:
        process = run.start("build", library.folder, "--workers", 1, "--json")
        wait_until(lambda: gate.fired and Index(run.index).status().indexed == 50)
        pid = {"group": -process.pid, "command": process.pid}.get(target) or workers(process, "supervisor")[
            0
        ].pid
        os.kill(pid, number)
        stdout, stderr = process.communicate()
        assert not tree(process)
    assert process.returncode == 128 + number
    assert '"stopped"' in stdout and "saved" in stderr and "Traceback" not in stderr
    status = Index(run.index).status()
    assert (status.indexed, status.pending, status.in_flight) == (50, 10, ())
    assert "suspect" not in run("build").stderr
    library.assert_complete(run.index)


@pytest.mark.parametrize("role", ["supervisor", "scanner", "encoder"])
def test_ctrl_c_while_a_process_starts_is_a_clean_stop(run, library, role):
    process = run.start("build", library.folder)
    wait_until(lambda: workers(process, role))
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate()
    assert process.returncode == 130 and "Traceback" not in stderr
    assert not tree(process)
    assert "suspect" not in run("build", library.folder).stderr


def test_a_pause_longer_than_the_file_timeout_expires_nothing(run, library):
    with Poison(library.paths[10]) as gate:
        process = run.start("build", library.folder, "--file-timeout", 3)
        wait_until(lambda: gate.fired)
        os.killpg(process.pid, signal.SIGSTOP)
        time.sleep(4)
        assert {member.status() for member in tree(process)} == {"stopped"}
        os.killpg(process.pid, signal.SIGCONT)
        time.sleep(0.3)
    _, stderr = process.communicate()
    assert process.returncode == 0 and "alone" not in stderr
    library.assert_complete(run.index)


def test_a_build_goes_on_when_its_reader_has_left(run, library):
    reading, writing = os.pipe()
    os.close(reading)
    process = run.start("build", library.folder, "-v", stdout=writing, stderr=writing)
    os.close(writing)
    assert process.wait() == 0
    library.assert_complete(run.index)


def test_a_build_goes_on_with_its_standard_streams_closed(run, library):
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    assert run.start("build", library.folder, preexec_fn=lambda: os.closerange(0, 3), **streams).wait() == 0
    library.assert_complete(run.index)


def test_a_frozen_supervisor_still_saves_its_work_at_ctrl_c(run, library):
    with Poison(library.paths[10]) as gate:
        process = run.start("build", library.folder)
        wait_until(lambda: gate.fired)
        workers(process, "supervisor")[0].suspend()
        os.killpg(process.pid, signal.SIGINT)
        process.communicate()
    assert process.returncode == 130
    assert Index(run.index).status().in_flight == ()
