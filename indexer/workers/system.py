"""All that differs between Linux, macOS and Windows.

Only Linux can enforce a memory limit or prove an OOM kill. Elsewhere those functions do nothing,
and the parent's watch on RSS is the guard.
"""

import contextlib
import os
import signal
import socket
import sys
import time
from typing import Any, BinaryIO

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl
    import resource

LINUX = sys.platform == "linux"
STOP_SIGNALS = [signal.Signals[name] for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_PR_SET_PDEATHSIG = 1


def read_text(path: str) -> str:
    """A file of /proc or /sys, or nothing where the system lacks it."""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _write_text(path: str, text: str) -> None:
    with contextlib.suppress(OSError), open(path, "w") as file:
        file.write(text)


# Starting and ending processes


def inheritance(descriptors: list[int], connection: socket.socket) -> tuple[dict[str, Any], list[int]]:
    """Popen's options for handing these on, and the numbers by which the child knows them, socket first."""
    if sys.platform == "win32":
        import subprocess

        handles = [connection.fileno(), *map(msvcrt.get_osfhandle, descriptors)]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})}, handles
    handles = [connection.fileno(), *descriptors]
    return {"pass_fds": handles}, handles


def inherited_socket(handle: int) -> socket.socket:
    connection = socket.socket(fileno=handle)
    connection.set_inheritable(False)  # A grandchild that held it would hide this process's death.
    return connection


def inherited_file() -> int:
    """The descriptor of the file that the parent shared."""
    handle = int(sys.argv[3])
    if sys.platform == "win32":
        return msvcrt.open_osfhandle(handle, os.O_RDWR)
    return handle


def hold_stop_signals(held: bool) -> None:
    """A child inherits the mask, so a Ctrl-C cannot kill it before it has set its handlers."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if held else signal.SIG_UNBLOCK, STOP_SIGNALS)


def die_with(parent: int) -> None:
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:  # It died first, so the signal will never come.
            os._exit(1)
        return
    import threading

    def watch() -> None:
        while is_alive(parent):
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def is_alive(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except psutil.Error:
        return False


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Takes a lock that dies with its holder."""
    try:
        if sys.platform == "win32":
            os.lseek(descriptor, 1 << 20, os.SEEK_SET)  # Past the text, which others must be able to read.
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def anonymous_file() -> BinaryIO:
    """A file that no kill can leave behind. On Linux it is memory, and no part of /dev/shm's quota."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return open(os.memfd_create("indexer"), "r+b", buffering=0)
    import tempfile

    return tempfile.TemporaryFile(buffering=0)


# This process's memory


def raise_oom_score(score: int) -> None:
    if int(read_text("/proc/self/oom_score_adj") or 0) < score:
        _write_text("/proc/self/oom_score_adj", str(score))


def limit_growth(allowance: int | None) -> None:
    """Makes allocations fail beyond `allowance` more bytes than now. None lifts the limit."""
    if sys.platform == "linux":
        limit = hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        if allowance is not None:
            limit = int(read_text("/proc/self/statm").split()[5]) * resource.getpagesize() + allowance
            limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def reset_peak_memory() -> None:
    _write_text("/proc/self/clear_refs", "5")


def times_blocked() -> int:
    """Rises when this process waits for storage, and not when it merely waits for a core."""
    if sys.platform == "win32":
        return time.monotonic_ns()
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


# Any process's memory and time; 0 once it is gone


def resident_memory(pid: int, *, private: bool = False) -> int:
    """RSS. `private` leaves out mapped files, which processes share and the kernel can take back."""
    if sys.platform == "linux":
        _, resident, shared, *_ = map(int, (read_text(f"/proc/{pid}/statm") or "0 0 0").split())
        return (resident - shared * private) * resource.getpagesize()
    import psutil

    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0


def peak_memory(pid: int) -> int:
    _, found, rest = read_text(f"/proc/{pid}/status").partition("VmHWM:")
    return int(rest.split()[0]) * 1024 if found else resident_memory(pid)


def cpu_seconds(pid: int) -> float:
    import psutil

    try:
        return float(sum(psutil.Process(pid).cpu_times()[:2]))
    except psutil.Error:
        return 0.0


# File systems


def drop_cached(descriptor: int) -> None:
    """Makes the next read of this file go to its storage, where the system can."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def mounts() -> dict[bytes, tuple[str, str, bytes]]:
    """Each mount point's file system type, its options, and the folder of that file system which it shows."""
    if not LINUX:
        import psutil

        return {os.fsencode(p.mountpoint): (p.fstype, p.opts, b"/") for p in psutil.disk_partitions(all=True)}
    found = {}
    for line in os.fsencode(read_text("/proc/self/mountinfo")).split(b"\n"):
        before, separator, after = line.partition(b" - ")
        if separator:
            top, point = (part.decode("unicode_escape").encode("latin-1") for part in before.split(b" ")[3:5])
            kind, *_, options = os.fsdecode(after).split(" ")
            found[point] = (kind, options, top)
    return found
