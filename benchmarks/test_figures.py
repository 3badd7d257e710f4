"""The arithmetic behind the benchmarks' verdicts."""

import subprocess
import sys

import psutil
import pytest

from benchmarks import limits
from benchmarks.cpu_time import Profile

# A child writes the file, and has a thread that ends early. Its parent reads the file, and kills the child.
PARENT = """
import subprocess, sys
reading = open(sys.argv[1])
child = subprocess.Popen([sys.executable, "-c", *sys.argv[2:0:-1]], stdout=subprocess.PIPE)
child.stdout.readline()
print(flush=True)
input()
child.kill()
child.wait()
"""
CHILD = """
import sys, threading, time
writing = open(sys.argv[1], "r+")
def spin():
    while time.thread_time() < 0.2:
        pass
thread = threading.Thread(target=spin)
thread.start()
thread.join()
print(flush=True)
time.sleep(60)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_profile_finds_the_writer_and_keeps_the_time_of_its_ended_thread(tmp_path):
    (tmp_path / "index.db").touch()
    profile = Profile(tmp_path, tmp_path)
    command = [sys.executable, "-c", PARENT, tmp_path / "index.db", CHILD]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=profile.environment, **pipes) as parent:
        parent.stdout.readline()
        profile.watch(psutil.Process(parent.pid))
        parent.communicate(b"\n")
    threads, processes = profile.writer_threads(), profile.processes()
    assert (set(threads), set(processes)) == ({"main", "spin"}, {"supervisor", "command"})
    assert threads["spin"] >= 0.2
    assert processes["supervisor"] == pytest.approx(sum(threads.values()), abs=0.05)


def test_a_class_of_cpu_without_a_measurement_takes_the_floor_below_it(monkeypatch):
    monkeypatch.setattr(limits, "FLOORS", {"a": {"web": 2.0}, "b": {}, "c": {"web": 3.0}, "d": {}})
    assert limits.floor("web", ["avx2", "avx_vnni"]) == (2.0, "a")
    assert limits.floor("web", ["avx2", "avx512f"]) == (2.0, "b: not measured, so the floor of a")
    assert limits.floor("web", ["avx2", "avx512f", "avx512_vnni", "amx_int8"]).ratio == 3.0
    assert limits.floor("web", ["asimddp"]).ratio is None
    assert limits.floor("camera", ["avx2", "avx512f"]).ratio is None
