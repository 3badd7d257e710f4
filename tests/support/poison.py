"""A file that harms whoever opens it, without any help from the product. Linux only."""

import contextlib
import fcntl
import os
import signal
import threading
from pathlib import Path

import psutil

from tests.support.waiting import wait_until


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
        fcntl.fcntl(self._descriptor, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would kill this process.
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
