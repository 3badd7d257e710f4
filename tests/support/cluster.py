"""A real `dask scheduler` and real `dask worker`s on loopback, each in a process group of its own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import indexer
from tests.support.faults import workers
from tests.support.waiting import wait_until

DASK = Path(sys.executable).with_name("dask")
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    def __init__(self, folder, *options, env=None, scheduler_env=None):
        self._folder, self._env = folder, os.environ | (env or {})
        self._logs = {}
        self.workers = []
        file = folder / "scheduler.json"
        command = [DASK, "scheduler", *ON_LOOPBACK, "--port", "0", "--scheduler-file", file, *options]
        self.scheduler = self._start(command, scheduler_env)
        self._wait_for(self.scheduler, lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill(*self._logs)

    def start_worker(self, *options, env=None, under=()):
        """`under` is a command that runs it, such as taskset."""
        self.workers.append(self._start([*under, DASK, "worker", self.address, *ON_LOOPBACK, *options], env))
        return self.workers[-1]

    def wait_for_workers(self):
        """Until the scheduler knows each, and each has been restarted as often as it died."""
        for worker in self.workers:
            self._wait_for(worker, lambda worker=worker: self._is_registered(worker))

    def kill(self, *processes):
        for process in processes:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        self.workers = [worker for worker in self.workers if worker not in processes]

    def pipelines(self):
        """Every process that indexer has on the workers."""
        roles = ("node", "decoder", "encoder")
        return [found for worker in self.workers for role in roles for found in workers(worker, role)]

    def log(self, process):
        return self._logs[process].read_text()

    def _is_registered(self, worker):
        log = self.log(worker)
        return log.count("Registered to:") > log.count("Restarting worker")

    def _start(self, command, env):
        log = self._folder / f"{len(self._logs)}.log"
        env = self._env | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)} | (env or {})
        with log.open("w") as output:
            process = subprocess.Popen(
                command, env=env, cwd=self._folder, stdout=output, stderr=output, process_group=0
            )
        self._logs[process] = log
        return process

    def _wait_for(self, process, condition):
        wait_until(lambda: process.poll() is not None or condition())
        assert process.poll() is None, self.log(process)


def wait_during(build, condition):
    wait_until(lambda: build.poll() is not None or condition())
    assert build.poll() is None, build.communicate()


def indexed(run):
    time.sleep(0.05)  # This is polled.
    return indexer.Index(run.index).status().indexed
