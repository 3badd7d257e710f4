"""Faults from outside the product: file leases, signals, and a look at the process tree."""

import contextlib
import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.support.poison import Poison as Poison
from tests.support.waiting import wait_until as wait_until

needs_leases = pytest.mark.skipif(not psutil.LINUX, reason="needs Linux's file leases")


def hold(file):
    """Whoever opens it now waits."""
    import fcntl

    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would end this process.
    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)


def sending(number):
    return lambda pid: os.kill(pid, number)


def kill_tree(pid):
    os.killpg(os.getpgid(pid), signal.SIGKILL)


def tree(process):
    """The living processes of a command that was started in its own group, orphans included."""
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(pid) == process.pid and (member := psutil.Process(pid)).status() != "zombie":
                found.append(member)
    return found


def workers(process, role):
    """`role` is the end of a worker's module name: decoder, encoder, scanner, supervisor…"""
    found = []
    for member in tree(process):
        with contextlib.suppress(psutil.Error):
            if any(part.startswith("indexer.") and part.endswith(f".{role}") for part in member.cmdline()):
                found.append(member)
    return found


def tree_memory(members):
    """PSS, which counts a shared page once."""
    total = 0
    for member in members:
        with contextlib.suppress(OSError, IndexError):
            total += int(Path(f"/proc/{member.pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
    return total * 1024


def until_all_are_gone(process):
    """A commit that was killed in its sync shows only once no process has the database open."""
    _, stderr = process.communicate()
    wait_until(lambda: not tree(process))
    return stderr


def killed(run, *arguments, **options):
    process = run.start(*arguments, **options)
    stderr = until_all_are_gone(process)
    assert process.returncode == -signal.SIGKILL, stderr
    return stderr
