"""The machine is at fault: a clear error, no file blamed, and the next build finishes."""

import json
import os
import re
import resource
import shutil
import subprocess

import pytest

from tests.support.command import EXECUTABLE
from tests.support.faults import Poison, wait_until, workers
from tests.support.pictures import write_photos


def test_a_limit_on_file_size_reads_as_a_full_disk(run, library, photos):
    write_photos(photos, 400, first_seed=100)  # So many commits that the log must pass the limit.

    with Poison(library.paths[0]) as gate:  # The limit binds shared memory too, so that is made first.
        process = run.start("build", library.folder, photos, "--json")
        wait_until(lambda: gate.fired)
        resource.prlimit(workers(process, "supervisor")[0].pid, resource.RLIMIT_FSIZE, (300_000, 300_000))
    failure = json.loads(process.communicate()[0])
    assert process.returncode == 1
    assert failure["error"] == "storage" and "full" in failure["message"]
    run("build", library.folder, photos)
    library.assert_complete(run.index)


def test_a_read_only_index_is_searched_and_not_built(built, library, photos):
    write_photos(photos, 1, first_seed=100)
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if as_user and not shutil.which("setpriv"):
        pytest.skip("needs setpriv, to make permissions bind root")

    def command(*arguments):
        return subprocess.run(
            [*as_user, EXECUTABLE, *arguments], env=built.environment, capture_output=True, text=True
        )

    for side_file in built.index.glob("index.db-*"):
        side_file.unlink()
    subprocess.run(["chmod", "-R", "a-w", built.index], check=True)
    refused, found = command("build", photos), command("search", "anything", "--paths")
    subprocess.run(["chmod", "-R", "u+w", built.index], check=True)
    assert refused.returncode == 1 and "read-only" in refused.stderr
    assert len(found.stdout.splitlines()) == 10
    assert built.json("build", photos)["encoded"] == 1


def test_a_budget_too_small_for_the_model_names_one_that_will_do(run, library):
    failure = run.json("build", library.folder, "--memory", "100M", expect=1)
    enough = re.search(r"at least --memory (\S+),", failure["message"])[1]
    assert "suspect" not in run("build", library.folder, "--memory", enough).stderr
    library.assert_complete(run.index)


@pytest.mark.parametrize("role", ["scanner", "decoder", "encoder", "checkpointer"])
def test_workers_that_cannot_boot_are_not_started_without_end(run, library, sabotage, role):
    failure = run.json("build", library.folder, env=sabotage.env(cannot_boot=role), expect=1)
    assert 1 < sabotage.fired("cannot_boot") < 10 + os.cpu_count()
    assert role in failure["message"] and "libbroken.so" in failure["message"]
    assert "suspect" not in run("build", library.folder).stderr
    library.assert_complete(run.index)


def test_decoders_that_are_killed_together_as_they_start_do_not_end_the_build(run, library, sabotage):
    process = run.start("build", library.folder, "--workers", 8, env=sabotage.env(first_decoders_stick=8))
    wait_until(lambda: sabotage.fired("first_decoders_stick") == 8)
    [supervisor] = workers(process, "supervisor")
    supervisor.suspend()  # So that it hears of all the deaths at once.
    for decoder in workers(process, "decoder"):
        decoder.kill()
    wait_until(lambda: not workers(process, "decoder"))
    supervisor.resume()
    assert "Going on with 1." in process.communicate()[1]
    assert process.returncode == 0
    library.assert_complete(run.index)


def test_without_memory_to_fork_a_build_goes_on_with_fewer_decoders_or_stops(run, library, sabotage):
    failure = run.json("build", library.folder, env=sabotage.env(decoders_allowed=0), expect=1)
    assert "Cannot allocate memory" in failure["message"]
    before = sabotage.fired("decoders_allowed")
    run("build", library.folder, "--workers", 4, env=sabotage.env(decoders_allowed=1))
    assert sabotage.fired("decoders_allowed") > before > 0
    library.assert_complete(run.index)


def test_an_index_on_a_network_file_system_is_refused_before_anything_is_written(run, library, sabotage):
    env = sabotage.env(system_files=sabotage.system_files(mount_type="nfs4", mount_point=run.index.parent))
    failure = run.json("build", library.folder, env=env, expect=1)
    assert sabotage.fired("system_files")
    assert "network file system (nfs4)" in failure["message"] and not run.index.exists()


def test_a_checkpointer_that_hangs_is_replaced(run, library, sabotage):
    run("build", library.folder, env=sabotage.env(freezes_once="checkpointer"))
    assert sabotage.fired("freezes_once")
    assert list(run.index.glob("segments/*.faiss"))
    library.assert_complete(run.index)


def test_an_index_deleted_during_its_build_is_reported_as_gone(run, library):
    with Poison(library.paths[30]) as gate:
        process = run.start("build", library.folder)
        wait_until(lambda: gate.fired)
        shutil.rmtree(run.index)
    _, stderr = process.communicate()
    assert process.returncode == 1 and "was removed" in stderr and "saved" not in stderr


def test_deleting_the_lock_file_lets_no_second_writer_in(run, library):
    with Poison(library.paths[30]) as gate:
        process = run.start("build", library.folder)
        wait_until(lambda: gate.fired)
        (run.index / "lock").unlink()
        run("quarantine", "add", library.paths[0], expect=75)
    process.communicate()
    assert process.returncode == 0
    library.assert_complete(run.index)
