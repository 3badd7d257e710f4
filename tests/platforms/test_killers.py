"""The promises of `tests/faults`, with faults that need nothing of Linux."""

import contextlib

import psutil
import pytest

from tests.support.pictures import write_photo, write_photos
from tests.support.waiting import wait_until

pytestmark = pytest.mark.cold


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def test_files_that_crash_hang_or_hog_are_quarantined_and_no_other(run, photos, sabotage):
    write_photos(photos, 30)
    for width in (101, 102, 103, 104):
        write_photo(photos / f"{width}.jpg", width, (width, 64))
    env = sabotage.env(killers={101: "crash", 102: "hang"}, hogs={103: "heap", 104: "mapped"})
    assert run.json("build", photos, "--memory", "800M", "--file-timeout", 5, env=env)["encoded"] == 30
    assert [sabotage.fired(name) for name in ("crash", "hang", "hog_heap", "hog_mapped")] == [2] * 4
    reasons = {
        "101.jpg": "crash",
        "102.jpg": "timeout",
        "103.jpg": "out-of-memory",
        "104.jpg": "out-of-memory",
    }
    assert run.quarantine() == reasons


def test_a_file_that_kills_the_whole_run_costs_three_deaths(run, photos, sabotage):
    write_photos(photos, 30)
    write_photo(photos / "killer.jpg", 101, (101, 64))
    for death in range(3):
        process = run.start("build", photos, env=sabotage.env(killers={101: "run"}))
        process.communicate()
        assert process.returncode and sabotage.fired("run") == death + 1
    status = run.json("build", photos, env=sabotage.env(killers={101: "run"}))["status"]
    assert (status["indexed"], status["pending"], run.quarantine()) == (30, 0, {"killer.jpg": "crash"})
    assert run.json("check")["ok"]


def test_no_worker_outlives_a_killed_build_and_the_next_resumes(run, photos, sabotage):
    write_photos(photos, 30)
    write_photo(photos / "z.jpg", 101, (101, 64))
    process = run.start("build", photos, env=sabotage.env(killers={101: "hang"}))
    wait_until(lambda: sabotage.fired("hang"))
    saved = wait_until(lambda: run.json("status")["indexed"])
    assert run.json("status")["building"] and run.json("build", expect=75)["error"] == "busy"
    workers = psutil.Process(process.pid).children(recursive=True)
    assert len(workers) >= 3
    process.kill()
    wait_until(lambda: all(map(is_gone, workers)), 20)
    report = run.json("build")
    assert report["encoded"] <= 31 - saved and report["status"]["indexed"] == 31
