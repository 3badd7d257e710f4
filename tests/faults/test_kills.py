"""SIGKILL of the supervisor, a worker or the whole tree."""

import os
import re
import shutil
import signal

import pytest

from indexer import Index
from tests.support.faults import (
    Poison,
    kill_tree,
    killed,
    sending,
    tree,
    until_all_are_gone,
    wait_until,
    workers,
)
from tests.support.pictures import write_photos

# `make faults` fails every call. The default spreads this many over the run.
POINTS = int(os.environ.get("FAULT_POINTS", "8"))


def spread(points):
    return points[:: max(1, len(points) // POINTS)]


def test_in_full_quality_a_crash_keeps_the_earlier_vector_and_deadly_files_do_not_take_turns(built, library):
    crashing, before = library.paths[20], built.vectors()
    with (
        Poison(library.paths[3], kill_tree),
        Poison(library.paths[55], kill_tree),
        Poison(crashing, sending(signal.SIGSEGV)),
    ):
        for _ in range(6):  # At most three deaths each.
            until_all_are_gone(built.start("build", "--full-quality"))
        report = built.json("build", "--full-quality")
    assert (report["kept"], report["status"]["indexed"]) == (1, 58)
    assert built.quarantine() == {"00003.jpg": "crash", "00055.jpg": "crash"}
    assert (built.vectors()[str(crashing)] == before[str(crashing)]).all()


def test_a_file_that_takes_the_whole_tree_down_costs_three_deaths(run, library):
    with Poison(library.paths[40], kill_tree) as poison:
        killed(run, "build", library.folder)
        assert str(poison.path) in run.json("status")["in_flight"]
        for _ in range(2):
            assert poison.path.name in killed(run, "build", library.folder).partition("suspect")[2]
            library.assert_right(run.index)
        report = run.json("build", library.folder)
    assert (poison.fired, report["newly_quarantined"]) == (3, 1)
    assert [(e["path"], e["reason"], e["attempts"]) for e in run.json("quarantine", "list")] == [
        (str(poison.path), "crash", 3)
    ]
    library.assert_complete(run.index, but=[poison.path])


def test_a_suspect_that_survives_its_attempt_is_cleared(run, library):
    with Poison(library.paths[0], kill_tree, times=2) as poison:
        killed(run, "build", library.folder)
        killed(run, "build", library.folder)
    with Poison(library.paths[0], sending(signal.SIGKILL), times=1) as once_more:
        run("build", library.folder)
    assert (poison.fired, once_more.fired) == (2, 1)
    library.assert_complete(run.index)


@pytest.mark.parametrize("victim", ["command", "supervisor"])
@pytest.mark.cold
def test_after_a_kill_halfway_search_works_and_only_the_rest_is_encoded(run, library, victim):
    with Poison(library.paths[50]) as gate:
        process = run.start("build", library.folder, "--workers", 1)
        wait_until(lambda: gate.fired and Index(run.index).status().indexed == 50)
        (process if victim == "command" else workers(process, "supervisor")[0]).kill()
        _, stderr = process.communicate()
        wait_until(lambda: not tree(process))  # The hanging decoder too.
    assert victim == "command" or (process.returncode == 1 and "SIGKILL" in stderr)
    assert len(run.json("search", "anything", "-n", 100)) == 50
    assert run.json("build", library.folder)["encoded"] == 10
    library.assert_complete(run.index)


@pytest.mark.parametrize("role", ["scanner", "decoder", "encoder", "checkpointer"])
def test_a_killed_worker_is_replaced(run, library, role):
    process = run.start("build", library.folder)
    victim = wait_until(lambda: workers(process, role))[0]
    victim.kill()
    _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert not tree(process)
    library.assert_complete(run.index)


def test_a_kill_during_conversion_leaves_nothing_behind(run, library, tmp_path):
    cache = tmp_path / "cache"
    env = {"INDEXER_CACHE": str(cache)}
    process = run.start("build", library.folder, env=env)
    wait_until(lambda: list(cache.rglob("*.partial")) and workers(process, "prepare"))
    kill_tree(process.pid)
    process.communicate()
    assert run.json("search", "anything", env=env) == []
    run("build", library.folder, env=env)
    assert not list(cache.rglob("*.partial"))
    library.assert_complete(run.index)


def turning_points(calls):
    """The numbers of each sync, rename and unlink, and of a write in the middle of each run of writes."""
    return [(match.start() + match.end()) // 2 + 1 for match in re.finditer("w+|[sru]", calls)]


def test_a_kill_at_any_call_of_a_first_build_is_survived(run, library, disk):
    """From the migration through the claims and commits to the checkpoint."""
    run("build", library.folder, env=disk.env(run.index))
    assert {"w", "s", "r"} <= set(disk.calls)
    fired = 0
    for point in (points := spread(turning_points(disk.calls))):
        shutil.rmtree(run.index)
        until_all_are_gone(run.start("build", library.folder, env=disk.env(run.index, at=point)))
        fired += "!" in disk.calls  # Batches differ from run to run, so the last points may not come.
        committed = library.assert_right(run.index) if (run.index / "index.db").exists() else set()
        if committed:
            assert len(Index(run.index).search("anything", top=100)) == len(committed)
        assert run.json("build", library.folder)["encoded"] == 60 - len(committed)
        library.assert_complete(run.index)
    assert fired >= len(points) * 0.7


def test_a_kill_at_any_call_of_a_recovery_or_a_merge_is_survived(built, library, photos, disk, tmp_path):
    paths = write_photos(photos, 64, first_seed=100)
    with Poison(paths[2], kill_tree) as poison:
        killed(built, "build", photos)
    assert poison.fired == 1
    crashed = shutil.copytree(built.index, tmp_path / "crashed")
    built("build", env=disk.env(built.index))
    assert len(list(built.index.glob("segments/*"))) == 1  # It merged the two.
    everything = turning_points(disk.calls)
    rename = disk.calls.rindex("r") + 1
    points = [*spread(everything)[::2], *[point for point in everything if point >= rename][:5]]
    fired = 0
    for point in points:
        shutil.rmtree(built.index)
        shutil.copytree(crashed, built.index)
        until_all_are_gone(built.start("build", env=disk.env(built.index, at=point)))
        fired += "!" in disk.calls
        assert (
            len(Index(built.index).search("anything", top=200))
            == len(library.assert_right(built.index))
            >= 60
        )
        assert built.json("build")["status"]["indexed"] == 124
        library.assert_complete(built.index)
        assert len(list(built.index.glob("segments/*"))) == 1
    assert fired >= len(points) / 2


def test_a_disk_that_fills_at_any_write_blames_no_file(run, library, disk):
    run("build", library.folder, env=disk.env(run.index))
    writes = [point for point in turning_points(disk.calls) if disk.calls[point - 1] == "w"]
    failed = 0
    for point in (points := spread(writes)):
        shutil.rmtree(run.index)
        process = run.start("build", library.folder, env=disk.env(run.index, "full", point))
        _, stderr = process.communicate()
        if process.returncode:  # Once all is committed, the last writes may fail unnoticed.
            failed += 1
            assert "!" in disk.calls
            assert process.returncode == 1 and "is full" in stderr and "Traceback" not in stderr
        assert "suspect" not in run("build", library.folder).stderr
        library.assert_complete(run.index)
    assert failed >= len(points) / 2
