"""Files travel in chunks, and a fault still costs only its own file."""

import contextlib
import os
import re
import signal
import time

import pytest

from indexer.workers import platform, scoreboard
from tests.support.faults import Poison, kill_tree, killed, sending, until_all_are_gone
from tests.support.library import Library
from tests.support.pictures import write_photo


@pytest.fixture(autouse=True)
def same_boot(monkeypatch):
    """A scoreboard can be read and forged only under the build's own name for this boot."""
    with monkeypatch.context() as patch:
        patch.setattr(platform, "LINUX", not os.environ.get("LIKE_MACOS"))
        boot = platform.boot_id.__wrapped__()
    monkeypatch.setattr(platform, "boot_id", lambda: boot)


@pytest.fixture(scope="module")
def many(tmp_path_factory, model):
    return Library(tmp_path_factory.mktemp("many"), model, count=1200)


def test_a_killer_a_hang_or_a_hog_in_mid_chunk_costs_its_neighbours_only_a_retry(
    run, many, sabotage, tmp_path
):
    strikes = {500: sending(signal.SIGKILL), 651: sending(signal.SIGSEGV), 802: None}
    hog = write_photo(many.folder / "00950a.jpg", 5000, (101, 64))
    with contextlib.ExitStack() as stack:
        stack.callback(hog.unlink)
        poisons = [stack.enter_context(Poison(many.paths[n], strike)) for n, strike in strikes.items()]
        env = sabotage.env(hogs={101: "heap"}, log_chunks=True, full_chunks=True)
        built = run("build", many.folder, "--file-timeout", 2, "--memory", "800M", "--workers", 2, env=env)
    culprits = [*(poison.path for poison in poisons), hog]
    first_chunks = [next(chunk for chunk in sabotage.chunks() if path in chunk) for path in culprits]
    assert all(len(chunk) > 2 for chunk in first_chunks)
    assert sum(path in chunk[1:-1] for path, chunk in zip(culprits, first_chunks, strict=True)) >= 2
    assert sorted(re.findall(r"Trying (\S+) alone", built.stderr)) == list(map(str, culprits))
    assert list(run.quarantine().values()) == ["crash", "crash", "timeout", "out-of-memory"]
    many.assert_complete(run.index, but=culprits)


def test_after_a_whole_runs_death_only_the_open_files_are_suspects(run, many):
    with Poison(many.paths[900], kill_tree, times=1) as poison:
        killed(run, "build", many.folder, "--workers", 2)
    status = run.json("status")
    assert str(poison.path) in status["in_flight"] and len(status["in_flight"]) <= 2 < status["pending"]
    resumed = run("build", many.folder)
    assert re.search(rf"died with {len(status['in_flight'])} files? open", resumed.stderr)
    many.assert_complete(run.index)


@pytest.mark.parametrize(
    ("delay", "ending"),
    [(0, signal.SIGKILL), (0.1, signal.SIGKILL), (1, signal.SIGKILL), (1, signal.SIGTERM)],
)
def test_a_killer_costs_three_deaths_however_long_after_its_decoder_the_run_is_ended(
    run, library, sabotage, delay, ending
):
    def as_a_job_manager_after_an_oom_kill(pid):
        group = os.getpgid(pid)
        (sabotage.folder / "stick").touch()  # So the run ends before a fresh decoder has opened the file.
        os.kill(pid, signal.SIGKILL)
        time.sleep(delay)
        os.killpg(group, ending)

    with Poison(library.paths[40], as_a_job_manager_after_an_oom_kill) as killer:
        for _ in range(3):
            process = run.start(
                "build", library.folder, "--workers", 1, env=sabotage.env(stick_when_told=True)
            )
            until_all_are_gone(process)
            assert process.returncode in (-signal.SIGKILL, 143)
            assert str(killer.path) in run.json("status")["in_flight"]
            (sabotage.folder / "stick").unlink()
        run("build", library.folder)
    assert killer.fired == 3
    library.assert_complete(run.index, but=[killer.path])


@pytest.mark.parametrize("options", [[], ["--watch"]])
def test_a_killer_costs_three_deaths_where_systemd_answers_each_oom_kill_with_sigterm(
    run, library, sabotage, options
):
    """A large process takes a while to die, so the signal comes first."""
    events = sabotage.folder / "memory.events"
    events.write_text("oom_kill 0\n")

    def oom_kill(pid):
        events.write_text(f"oom_kill {killer.fired}\n")
        os.killpg(os.getpgid(pid), signal.SIGTERM)

    env = sabotage.env(system_files=sabotage.system_files(mount_type="cgroup2", mount_point=sabotage.folder))
    with Poison(library.paths[40], oom_kill) as killer:
        for _ in range(3):
            run("build", library.folder, "--workers", 1, *options, env=env, expect=143)
        run("build", library.folder, env=env)
    assert killer.fired == 3
    library.assert_complete(run.index, but=[killer.path])


def remove(board):
    board.unlink()


def tear(board):
    board.write_bytes(bytes(byte ^ (place % 64 == 0) for place, byte in enumerate(board.read_bytes())))


def cut(board):
    board.write_bytes(board.read_bytes()[:64])


def forge(board, job_id=10_000):
    """As another run might have left it."""
    with open(board, "w+b", buffering=0) as file:
        scoreboard.create(file, 1).post(0, job_id)


@pytest.mark.parametrize("harm", [remove, tear, cut, forge])
def test_a_scoreboard_that_cannot_be_trusted_convicts_no_innocent(run, library, harm):
    with Poison(library.paths[40], kill_tree) as killer:
        for _ in range(3):
            killed(run, "build", library.folder)
            harm(run.index / scoreboard.FILE_NAME)
            assert str(killer.path) in run.json("status")["in_flight"]
        run("build", library.folder)
    assert killer.fired == 3
    library.assert_complete(run.index, but=[killer.path])


def test_a_scoreboard_that_names_the_wrong_file_only_has_it_tried_alone(run, library):
    with Poison(library.paths[4], kill_tree) as killer:
        killed(run, "build", library.folder, "--workers", 1)
        [killer_id] = scoreboard.steps_by_job(run.index)
        forge(run.index / scoreboard.FILE_NAME, killer_id + 1)
        assert run.json("status")["in_flight"] == [str(library.paths[5])]
        for _ in range(3):
            killed(run, "build", library.folder)
        run("build", library.folder)
    assert killer.fired == 4
    library.assert_complete(run.index, but=[killer.path])
