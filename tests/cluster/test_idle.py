"""Dask must not take a running build for idle, nor a finished one for running."""

import json
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.cluster import Dask, wait_during
from tests.support.faults import Poison, wait_until
from tests.support.pictures import write_photos

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="holds a file with a Linux lease")

# It answers each line with its number of workers. "adapt" makes it retire those that are idle.
MANAGED = """
import sys
from distributed import LocalCluster

with LocalCluster(
    n_workers=int(sys.argv[1]), threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
) as cluster:
    print(cluster.scheduler_address, flush=True)
    for line in sys.stdin:
        if line == "adapt\\n":
            cluster.adapt(minimum=0, maximum=2, interval="100ms", wait_count=2)
        print(len(cluster.scheduler.workers), flush=True)
"""


@pytest.fixture
def managed(fence, run, tmp_path, request):
    environment = run.environment | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    command, pipe = [sys.executable, "-c", MANAGED, str(request.param)], subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as process:

        def workers(order=""):
            print(order, file=process.stdin, flush=True)
            return int(process.stdout.readline())

        yield process.stdout.readline().strip(), workers


def assert_finishes(build, count):
    stdout, stderr = build.communicate()
    assert build.returncode == 0 and "Lost node" not in stderr, stderr
    assert json.loads(stdout)["encoded"] == count


def test_a_scheduler_with_an_idle_timeout_outlasts_the_build_and_then_ends(run, photos, fence, tmp_path):
    paths = write_photos(photos, 3)
    with Dask(tmp_path, "--idle-timeout", "15s", env=fence) as dask:
        dask.start_worker()
        with Poison(paths[0]) as held:
            build = run.start("build", photos, "--cluster", dask.address, "--file-timeout", 300, "--json")
            wait_during(build, lambda: held.fired)
            time.sleep(23)  # Dask looks four times in each timeout.
        assert_finishes(build, 3)
        dask.scheduler.wait(60)
        assert "idle" in dask.log(dask.scheduler)


@pytest.mark.parametrize("managed", [2], indirect=True)
def test_an_adaptive_cluster_keeps_every_node_until_the_build_ends(run, photos, managed):
    (address, workers), paths = managed, write_photos(photos, 3)
    with Poison(paths[0]) as held:
        build = run.start("build", photos, "--cluster", address, "--json")
        wait_during(build, lambda: held.fired)
        workers("adapt")
        time.sleep(3)
        assert workers() == 2
    assert_finishes(build, 3)
    wait_until(lambda: workers() == 0, 60)


@pytest.mark.parametrize("managed", [0], indirect=True)
def test_an_adaptive_cluster_without_a_worker_starts_one(run, photos, managed):
    address, workers = managed
    write_photos(photos, 3)
    assert workers("adapt") == 0
    assert_finishes(run.start("build", photos, "--cluster", address, "--json"), 3)
