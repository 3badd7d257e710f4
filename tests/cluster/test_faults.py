"""Builds on a real Dask cluster, while files, nodes and the coordinator fail."""

import json
import os
import shutil
import signal

import numpy as np
import psutil
import pytest

from indexer import Index
from tests.support import faults
from tests.support.cluster import indexed, wait_during
from tests.support.command import Command
from tests.support.faults import Poison, wait_until
from tests.support.pictures import picture, write_photos
from tests.support.videos import write_video

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="poisons files with Linux leases")


def finish(build):
    stdout, stderr = build.communicate()
    assert build.returncode == 0, stderr
    return json.loads(stdout), stderr


def test_with_a_poison_file_and_a_node_killed_the_index_equals_a_local_one(
    run, cluster, photos, model, tmp_path
):
    paths = write_photos(photos, 200)
    for number in range(0, 200, 25):
        shutil.copy(paths[number + 1], photos / f"{number + 1:05} copy.jpg")
    (photos / os.fsdecode(b"caf\xe9.jpg")).write_bytes(paths[7].read_bytes() + b"\0")
    (photos / "broken.jpg").write_bytes(paths[0].read_bytes()[:100])
    killed = []

    def kill_node(pid):
        killed.append(os.getpgid(pid))
        faults.kill_tree(pid)

    with Poison(paths[30], faults.sending(signal.SIGSEGV)) as poison:
        with Poison(paths[120], kill_node, times=1):
            done = run("build", photos, "--cluster", cluster.address, "--json")
        assert poison.fired >= 2
        with Command(tmp_path / "local", model) as local:
            local_report = local.json("build", photos)

    cluster.kill(*(worker for worker in cluster.workers if worker.pid in killed))
    [survivor] = cluster.workers
    assert "Restarting worker" not in cluster.log(survivor)
    assert done.stderr.count(" joins with ") == 2 and "no node" not in done.stderr
    assert done.stderr.count("Lost node") == 1
    report = json.loads(done.stdout)
    assert (
        (report["encoded"], report["reused"]) == (local_report["encoded"], local_report["reused"]) == (200, 8)
    )
    assert run.quarantine() == local.quarantine() == {"00030.jpg": "crash", "broken.jpg": "corrupt"}
    ours, theirs = run.vectors(), local.vectors()
    assert ours.keys() == theirs.keys()
    assert min(np.dot(ours[path], theirs[path]) for path in ours) > 0.999
    wait_until(lambda: not cluster.pipelines(), 30)


def test_a_node_may_join_midway_and_a_suspension_loses_none(run, dask, photos):
    dask.kill(*dask.workers[1:])
    if not dask.workers:
        dask.start_worker()
    dask.wait_for_workers()
    paths = write_photos(photos, 150)
    with Poison(paths[0]) as first:  # It holds the first node's only decoder.
        build = run.start("build", photos, "--cluster", dask.address, "--workers", 1, "--json")
        wait_during(build, lambda: first.fired)
        with Poison(paths[-1], faults.sending(signal.SIGCONT)) as last:
            os.killpg(build.pid, signal.SIGSTOP)
            newcomer = dask.start_worker()
            dask.wait_for_workers()
            os.killpg(build.pid, signal.SIGCONT)
            wait_during(build, lambda: last.fired)
            assert faults.workers(newcomer, "decoder")
    report, stderr = finish(build)
    assert stderr.count(" joins with ") == 2
    assert "Lost node" not in stderr
    assert (report["encoded"], report["newly_quarantined"]) == (150, 0)


def test_a_file_that_takes_whole_nodes_down_is_isolated_after_three_deaths(run, cluster, photos):
    paths = write_photos(photos, 60)

    def kill_node(pid):
        """First the Dask worker, which its nanny restarts, and then the pipeline inside one."""
        pipeline = psutil.Process(pid).parent()
        (pipeline.parent() if poison.fired == 1 else pipeline).kill()

    with Poison(paths[20], kill_node) as poison:
        report = run.json("build", photos, "--cluster", cluster.address)

    assert poison.fired == 3
    assert report["encoded"] == 59
    [entry] = run.json("quarantine", "list")
    assert (entry["path"], entry["reason"], entry["attempts"]) == (str(paths[20]), "crash", 3)


def test_a_stopped_or_killed_coordinator_frees_the_nodes_and_resumes(run, cluster, photos):
    paths = write_photos(photos, 100)
    for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        with Poison(paths[-1]) as poison:
            # A lease of hours, so that only the end of the connection can free them.
            patient = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "1h"}
            build = run.start("build", photos, "--cluster", cluster.address, env=patient)
            wait_during(build, lambda poison=poison: poison.fired and indexed(run) == 99)
            assert cluster.pipelines()
            os.killpg(build.pid, number)
            assert build.wait() == status
            wait_until(lambda: not cluster.pipelines(), 30)

    photos = photos.rename(photos.with_name("renamed"))
    report = run.json("build", photos, "--cluster", cluster.address, "--workers", 1)
    assert (report["encoded"], report["reused"], report["newly_quarantined"]) == (1, 99, 0)


def test_a_video_that_kills_its_decoder_is_quarantined_alone(run, cluster, photos):
    write_photos(photos, 10)
    videos = [write_video(photos / f"{n}.mp4", [100 + n, 200 + n]) for n in range(4)]
    with Poison(videos[1], faults.sending(signal.SIGSEGV)):
        report = run.json("build", photos, "--videos", "--cluster", cluster.address)
    assert (report["encoded"], run.quarantine()) == (13, {"1.mp4": "crash"})
    [hit] = Index(run.index).search(like=picture(202), top=1)
    assert hit.path == videos[2] and hit.at >= 4
