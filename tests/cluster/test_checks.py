"""What is checked before a node gets work, and the errors of a cluster that cannot be used."""

import json
import os
import shutil
import signal
import socket
import subprocess

import pytest

import indexer
from indexer.models import find_model
from tests.support import faults
from tests.support.cluster import Dask, indexed, wait_during
from tests.support.command import Command
from tests.support.faults import Poison, wait_until
from tests.support.pictures import write_photos

LEAN = ("--no-nanny", "--nthreads", "1")  # Starts in half the time.
OWN_MOUNTS = ("unshare", "--map-root-user", "--mount")


def failure(process):
    stdout, stderr = process.communicate()
    assert "Traceback" not in stderr
    error = json.loads(stdout)
    assert (process.returncode, error["error"]) == (1, "cluster"), error
    return error["message"]


def cache_with_other_weights(model, folder):
    """As if the model's name stood for other weights on that machine."""
    ours, other = find_model(model), "0" * 32
    shutil.copytree(ours.folder, folder / "models" / ours.folder.name.replace(ours.fingerprint, other))
    for entry in shutil.copytree(ours.folder.with_name("names"), folder / "models" / "names").glob("*.json"):
        entry.write_text(entry.read_text().replace(ours.fingerprint, other))
    return str(folder)


def test_unfit_nodes_are_named_and_left_out(run, dask, photos, model, tmp_path, fence):
    write_photos(photos, 20)
    (older := tmp_path / "older" / "indexer").mkdir(parents=True)
    (older / "__init__.py").write_text("__version__ = '0.0.1'")
    unfit = {
        "older": ({"PYTHONPATH": f"{older.parent}{os.pathsep}{fence['PYTHONPATH']}"}, "version 0.0.1"),
        "bare": ({"FENCE_HIDDEN": "indexer"}, "has no indexer"),
        "retrained": ({"INDEXER_CACHE": cache_with_other_weights(model, tmp_path)}, "another fingerprint"),
    }
    workers = [dask.start_worker(*LEAN, "--name", name, env=env) for name, (env, _) in unfit.items()]
    dask.wait_for_workers()

    message = failure(run.start("build", photos, "--cluster", dask.address, "--json"))
    assert "no usable node" in message
    assert all(name in message and cause in message for name, (_, cause) in unfit.items())

    workers.append(dask.start_worker(*LEAN, "--name", "fit", "--memory-limit", "1GiB"))
    dask.wait_for_workers()
    done = run("build", photos, "--cluster", dask.address, "--device", "cpu", "--json")
    dask.kill(*workers)
    assert json.loads(done.stdout)["encoded"] == 20
    assert "joins with cpu, 1 core, a memory budget of 870M" in done.stderr
    for name, (_, cause) in unfit.items():
        [line] = [line for line in done.stderr.splitlines() if f"Leaving out node {name} (tcp://" in line]
        assert cause in line


def test_a_node_without_the_folder_is_left_out_at_the_start_or_when_its_mount_goes(
    run, dask, photos, tmp_path
):
    if not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces, to give a worker mounts of its own")
    paths = write_photos(photos, 60)
    (tmp_path / "empty").mkdir()
    for number, path in enumerate(write_photos(tmp_path / "other", 60, first_seed=100)):
        path.rename(path.with_name(paths[number].name))
        os.utime(path.with_name(paths[number].name), (0, 0))

    def start(name, shown):
        script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
        under = [*OWN_MOUNTS, "sh", "-c", script, "sh", shown, photos]
        return dask.start_worker(*LEAN, "--name", name, under=under)

    workers = [start("empty", tmp_path / "empty"), start("other", tmp_path / "other"), start("shaky", photos)]
    dask.wait_for_workers()

    with Poison(paths[10]) as poison:
        build = run.start("build", photos, "--cluster", dask.address, "--json")
        wait_during(build, lambda: poison.fired)
        inside = ["nsenter", f"--target={workers[2].pid}", "--user", "--mount", "--preserve-credentials"]
        subprocess.run([*inside, "mount", "--bind", tmp_path / "empty", photos], check=True)
    message = failure(build)
    dask.kill(*workers)

    causes = {part.split()[0]: part for part in message.replace("saved. ", "user. ").split("user. ")[1:]}
    assert f"cannot see the files in {photos}." in causes["empty"]
    assert f"sees other files in {photos}." in causes["other"]
    assert f"cannot see the files in {photos}." in causes["shaky"]
    status = run.json("status")
    assert (status["indexed"] + status["pending"], status["quarantined"], status["in_flight"]) == (60, 0, [])


def test_a_cluster_that_cannot_be_used_gets_a_clear_error(run, dask, photos, model, tmp_path):
    dask.kill(*dask.workers)
    write_photos(photos, 3)
    (nothing := tmp_path / "nothing").mkdir()
    other = Command(tmp_path / "unmade", model)
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent, other:
        other.environment = run.environment | {"INDEXER_INDEX": str(other.index)}
        closed.bind(("127.0.0.1", 0))
        nowhere = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        empty = run.start("build", photos, "--cluster", dask.address, "--json")
        unreachable = other.start("build", nothing, "--cluster", nowhere, "--json")
        ignored = other.start("build", photos, "--cluster", f"127.0.0.1:{silent.getsockname()[1]}", "--json")
        no_extra = other.start(
            "build", photos, "--cluster", dask.address, "--json", env={"FENCE_HIDDEN": "distributed"}
        )
        hasty = other.start(
            "build",
            photos,
            "--cluster",
            dask.address,
            "--json",
            env={"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "0s"},
        )
        interrupted = other.start("build", photos, "--cluster", nowhere)
        [coordinator] = wait_until(lambda: faults.workers(interrupted, "coordinator"))
        wait_until(lambda: coordinator.num_threads() > 1)
        os.killpg(interrupted.pid, signal.SIGINT)

        assert interrupted.wait() == 130
        assert "pip install '.[cluster]'" in failure(no_extra)
        assert f"Cannot reach a Dask scheduler at {nowhere}" in failure(unreachable)
        assert "it does not answer" in failure(ignored)
        assert "timeouts.tcp to be a time of at least 11s" in failure(hasty)
        assert f"Start one with: dask worker {dask.address}" in failure(empty)
        assert not other.index.exists()
    assert run.json("status")["pending"] == 3


def test_a_mistake_in_dasks_settings_gets_a_clear_error(run, photos, tmp_path):
    write_photos(photos, 1)
    (settings := tmp_path / "distributed.yaml").write_text("distributed: {comm: [\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        build = run.start("build", photos, "--cluster", nowhere, "--json", env={"DASK_CONFIG": str(settings)})
        message = failure(build)
    assert "Dask cannot start" in message
    assert "malformed" in message


@pytest.mark.parametrize("address", ["", "scheduler", "inproc://a/1/2", "tcp://127.0.0.1:65536"])
def test_what_is_no_address_is_wrong_usage(address, photos, tmp_path):
    with pytest.raises(indexer.UsageError, match="tcp://HOST:PORT"):
        indexer.Index(tmp_path / "index").build(photos, cluster=address)


def tls_settings(folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": certificate}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"TLS__{role}__CERT": certificate, f"TLS__{role}__KEY": key}
    return {f"DASK_DISTRIBUTED__COMM__{name}": str(value) for name, value in settings.items()}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_over_tls_and_through_the_scheduler_a_lost_scheduler_blames_no_file(run, photos, tmp_path, fence):
    paths = write_photos(photos, 60)
    tls = tls_settings(tmp_path)
    with Dask(tmp_path, "--protocol", "tls", env=fence | tls) as dask:
        dask.start_worker("--no-nanny", "--protocol", "tls")
        assert dask.address.startswith("tls://")
        assert "TLS" in failure(run.start("build", photos, "--cluster", dask.address, "--json"))
        dask.wait_for_workers()
        firewall = {
            "FENCE_PORT": dask.address.rpartition(":")[2],
            "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s",
        }
        with Poison(paths[-1]) as poison:
            build = run.start("build", photos, "--cluster", dask.address, "--json", env=tls | firewall)
            wait_during(build, lambda: poison.fired and indexed(run) == 59)
            dask.scheduler.terminate()  # It closes its workers first, which must not look like their deaths.
            assert f"The scheduler at {dask.address} was lost" in failure(build)
            wait_until(lambda: not dask.pipelines(), 30)

    assert run.json("status")["in_flight"] == []
    resumed = run("build", photos, "--json")
    assert "suspect" not in resumed.stderr
    report = json.loads(resumed.stdout)
    assert (report["encoded"], report["status"]["indexed"]) == (1, 60)
