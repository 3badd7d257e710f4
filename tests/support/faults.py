"""Faults from outside the product: file leases, signals, and a look at the process tree."""

import contextlib
import fcntl
import os
import signal
import threading
import time
from pathlib import Path

import psutil


def wait_until(condition, seconds=120):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.005)
    return result


class Poison:
    """Whoever opens `path` blocks on a lease, and `strike(pid)` is called. Without `strike`, it hangs.

    `fired` counts the victims. After `times` of them, the file is healthy.
    """

    def __init__(self, path, strike=None, times=None):
        self.path, self.fired = Path(path), 0
        self._strike, self._times = strike, times
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._descriptor = os.open(self.path, os.O_RDONLY)
        self._inode = os.fstat(self._descriptor).st_ino
        self._arm()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        os.close(self._descriptor)

    def _arm(self):
        fcntl.fcntl(self._descriptor, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would kill the test.
        fcntl.fcntl(self._descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)

    def _disarm(self):
        with contextlib.suppress(BlockingIOError):
            fcntl.fcntl(self._descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)

    def _blocked(self):
        if fcntl.fcntl(self._descriptor, fcntl.F_GETLEASE) == fcntl.F_WRLCK:
            return []
        rows = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        ours = {row[0] for row in rows if row[1] == "LEASE" and row[5].endswith(f":{self._inode}")}
        return [int(row[5]) for row in rows if row[0] in ours and row[1] == "->"]

    def _watch(self):
        victims = set()
        while not self._done.wait(0.005):
            for pid in set(self._blocked()) - victims:
                victims.add(pid)
                self.fired += 1
                if self._strike:
                    self._hit(pid)
                if self.fired == self._times:
                    self._disarm()
                    return

    def _hit(self, pid):
        # The kernel breaks a contested lease after 45 s, so it is renewed while the victim is frozen.
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            victim = psutil.Process(pid)
            victim.suspend()
            wait_until(lambda: victim.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE))
            self._disarm()
            self._arm()
            self._strike(pid)
            victim.resume()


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
    """`role` is the end of a worker's module name: decoder, encoder, scanner, local (the supervisor)…"""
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
