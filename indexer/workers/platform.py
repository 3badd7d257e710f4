"""What differs between Linux, macOS and Windows, and what the machine lets our processes use.

Only Linux can prove an OOM kill. macOS cannot enforce a memory limit either, and there the parent's watch is
the guard. Starting a process is in `worker.py`, and Windows' own calls are in `windows.py`.
"""

import contextlib
import errno
import functools
import math
import os
import re
import sys
import time
from typing import Any, BinaryIO

if sys.platform == "win32":
    import msvcrt

    from indexer.workers import windows
else:
    import fcntl
    import resource

LINUX = sys.platform == "linux"  # Tests clear it, to run the branches of macOS.
_RUSAGE_FIELDS, _FOOTPRINT, _PEAK_FOOTPRINT = 37, 9, 30  # Of macOS's rusage_info_v4, in 64-bit words.
_NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "afs", "9p", "ceph", "lustre", "gpfs"),
    *("beegfs", "glusterfs", "sshfs", "rclone", "s3fs", "gcsfuse", "davfs", "gvfsd-fuse"),
}
# Under a limit on memory, a thread's stack or a library's pages can be the allocation that fails.
_NO_MEMORY = (
    r"out ?of ?memory|MemoryError|(in|un)sufficient ?memory|not enough memory|bad.alloc|no space for"
    r"|memory allocation|alloc\w*[ _].*failed|cannot map zero-fill|error creating thread"
    r"|(cannot|can't|unable to|failed to|could not) (alloc|create thread|map segment)|paging file is too"
)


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


# Processes, and what they share


def inherited_files() -> list[int]:
    """The descriptors of the files that the parent shared."""
    handles = list(map(int, sys.argv[3:]))
    if sys.platform == "win32":
        return [msvcrt.open_osfhandle(handle, os.O_RDWR) for handle in handles]
    return handles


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
    if sys.platform == "win32":
        return windows.try_lock(descriptor, shared=shared)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def anonymous_file() -> BinaryIO:
    """A file that no kill can leave behind. On Linux it is memory, and no part of /dev/shm's quota."""
    if sys.platform == "linux" and LINUX and hasattr(os, "memfd_create"):
        return open(os.memfd_create("indexer"), "r+b", buffering=0)
    import tempfile

    return tempfile.TemporaryFile(buffering=0)


def write_at(descriptor: int, data: bytes, offset: int) -> None:
    """Into a shared file, of which nothing stays mapped: a worker gone wrong cannot touch the rest."""
    if sys.platform == "win32":  # Its processes would share the file's position.
        import mmap

        skipped = offset % mmap.ALLOCATIONGRANULARITY
        with mmap.mmap(descriptor, skipped + len(data), offset=offset - skipped) as view:
            view[skipped:] = data
    elif os.pwrite(descriptor, data, offset) != len(data):
        raise MemoryError


# This process's memory


def is_out_of_memory(evidence: BaseException | str) -> bool:
    """Takes an error, or a process's last words. Most libraries report a lack of memory only in prose."""
    if isinstance(evidence, MemoryError) or getattr(evidence, "errno", None) == errno.ENOMEM:
        return True
    return bool(re.search(_NO_MEMORY, f"{type(evidence).__name__} {evidence}"[:4096], re.IGNORECASE))


def ulimit(flags: str) -> str:
    """The end of a remedy that names the shell's command for a limit. Windows has none."""
    return "" if sys.platform == "win32" else f" (ulimit {flags})"


def raise_oom_score(score: int) -> None:
    if int(read_text("/proc/self/oom_score_adj") or 0) < score:
        _write_text("/proc/self/oom_score_adj", str(score))


def limit_growth(allowance: int | None) -> None:
    """Makes allocations fail beyond `allowance` more bytes than now. None lifts the limit."""
    if sys.platform == "win32":
        windows.limit_growth(allowance)
    elif LINUX:
        limit = hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        if allowance is not None:
            limit = int(read_text("/proc/self/statm").split()[5]) * resource.getpagesize() + allowance
            limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def try_allocating(count: int) -> None:
    """Raises what a library would meet that asked for this much, and touches none of it."""
    if sys.platform == "win32":
        bytes(count)  # A mapping would not count against the limit.
    else:
        import mmap

        mmap.mmap(-1, count, flags=mmap.MAP_PRIVATE).close()  # Only private pages count as data.


def reset_peak_memory() -> None:
    """Only Linux can reset the peak. Elsewhere it is that of the process's whole life."""
    _write_text("/proc/self/clear_refs", "5")


def times_blocked() -> int:
    """Rises when this process waits for storage, and not when it merely waits for a core."""
    if sys.platform == "win32":
        return time.monotonic_ns()
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def seconds_without_a_core() -> float:
    """How long this process's main thread has been ready to run and had to wait. Only Linux tells."""
    descriptor = _schedule_file(os.getpid())
    if sys.platform == "win32" or descriptor is None:
        return 0.0
    return int(os.pread(descriptor, 128, 0).split()[1]) / 1e9


@functools.cache
def _schedule_file(pid: int) -> int | None:
    """Kept open, since it is read for each photo."""
    with contextlib.suppress(OSError):
        return os.open(f"/proc/{pid}/schedstat", os.O_RDONLY) if LINUX else None
    return None


# Any process's memory and time; 0 once it is gone


def resident_memory(pid: int, *, private: bool = False) -> int:
    """RSS. `private` leaves out mapped files, which processes share and the kernel can take back."""
    if sys.platform == "win32":
        counters = windows.memory(pid)
        return int(min(counters.resident, counters.committed) if private else counters.resident)
    if LINUX:
        _, resident, shared, *_ = map(int, (read_text(f"/proc/{pid}/statm") or "0 0 0").split())
        return (resident - shared * private) * resource.getpagesize()
    return _footprint(pid)


def _footprint(pid: int, field: int = _FOOTPRINT) -> int:
    """What Activity Monitor shows. On macOS, RSS would miss compressed pages, and count mapped files."""
    import ctypes

    usage = (ctypes.c_uint64 * _RUSAGE_FIELDS)()
    return 0 if _libc().proc_pid_rusage(pid, 4, ctypes.byref(usage)) else int(usage[field])


@functools.cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None)


def peak_memory(pid: int) -> int:
    if sys.platform == "win32":
        return int(windows.memory(pid).peak_resident)
    if not LINUX:
        return _footprint(pid, _PEAK_FOOTPRINT)
    _, found, rest = read_text(f"/proc/{pid}/status").partition("VmHWM:")
    return int(rest.split()[0]) * 1024 if found else resident_memory(pid)


def cpu_seconds(pid: int) -> float:
    import psutil

    try:
        return float(sum(psutil.Process(pid).cpu_times()[:2]))
    except psutil.Error:
        return 0.0


# The machine, and the cgroup (v1 or v2) around this process


def cgroup_folders(controller: str) -> list[str]:
    """This process's cgroup and those around it, innermost first: a limit on any of them binds."""
    if not LINUX:
        return []
    groups = {}
    for line in read_text("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        groups.update(dict.fromkeys(controllers.split(","), path))
    folders = []
    for point, (kind, options, top) in mounts().items():
        is_v1 = kind == "cgroup" and controller in options.split(",")
        if group := groups.get(controller) if is_v1 else groups.get("") if kind == "cgroup2" else None:
            # A container is shown only its own part of the tree, under the host's name for it.
            parts = [part for part in group.removeprefix(os.fsdecode(top)).split("/") if part]
            folders += [os.path.join(os.fsdecode(point), *parts[:end]) for end in range(len(parts), -1, -1)]
    return folders


def _counter(text: str, name: str) -> int | None:
    return next((int(line.split()[1]) for line in text.splitlines() if line.startswith(name + " ")), None)


def available_memory() -> int:
    """Free RAM, or what the tightest cgroup has left if that is less."""
    import psutil

    available = int(psutil.virtual_memory().available)
    for folder in cgroup_folders("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            if (limit := read_text(f"{folder}/{name}").strip()).isdigit():
                stat = read_text(f"{folder}/memory.stat")  # Page cache gives way, so it is not in use.
                used = _counter(stat, "anon") or _counter(stat, "total_rss") or 0
                available = min(available, max(0, int(limit) - used))
    return available


def total_memory() -> int:
    """All the RAM, or the tightest cgroup's hard limit if that is less."""
    import psutil

    names = ("memory.max", "memory.limit_in_bytes")
    limits = (read_text(f"{folder}/{name}").strip() for folder in cgroup_folders("memory") for name in names)
    return min([int(psutil.virtual_memory().total), *map(int, filter(str.isdigit, limits))])


@functools.cache
def boot_id() -> str:
    """It changes when the machine restarts."""
    if LINUX:
        return read_text("/proc/sys/kernel/random/boot_id")
    import psutil

    return str(psutil.boot_time() // 16)  # It wavers by a second or so.


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in cgroup_folders("cpu"):
        v1 = read_text(f"{folder}/cpu.cfs_quota_us") + read_text(f"{folder}/cpu.cfs_period_us")
        match (read_text(f"{folder}/cpu.max") or v1).split():
            case [quota, period] if quota.isdigit():
                cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(1, cores)


def oom_kills(*, whole_machine: bool = False) -> int:
    """A count that rises with each OOM kill: in this cgroup where it keeps one, else on the machine."""
    for folder in [] if whole_machine else cgroup_folders("memory"):
        for name in ("memory.events", "memory.oom_control"):
            if (count := _counter(read_text(f"{folder}/{name}"), "oom_kill")) is not None:
                return count
    return _counter(read_text("/proc/vmstat"), "oom_kill") or 0


# File systems


def drop_cached(descriptor: int) -> None:
    """Makes the next read of this file go to its storage, where the system can."""
    if sys.platform == "linux" and LINUX:
        with contextlib.suppress(OSError):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def name_of(file: BinaryIO) -> str | None:
    """A path by which a library can open this very file again, with a position of its own."""
    with contextlib.suppress(OSError, AttributeError, TypeError, UnicodeError):
        # On macOS, /dev/fd/N would share the position.
        path = f"/proc/self/fd/{file.fileno()}" if LINUX else os.fsdecode(file.name)
        if path.encode() and os.access(path, os.R_OK) and os.path.samefile(path, file.fileno()):
            return path
    return None


def mounts() -> dict[bytes, tuple[str, str, bytes]]:
    """Each mount point's file system type, its options, and the folder of that file system which it shows."""
    if not LINUX:
        import psutil

        # On Windows, `all` adds the network drives, and waits for each that is down.
        listed = psutil.disk_partitions(all=sys.platform != "win32")
        return {os.fsencode(one.mountpoint): (one.fstype.lower(), one.opts, b"/") for one in listed}
    found = {}
    for line in os.fsencode(read_text("/proc/self/mountinfo")).split(b"\n"):
        before, separator, after = line.partition(b" - ")
        if separator:
            top, point = (part.decode("unicode_escape").encode("latin-1") for part in before.split(b" ")[3:5])
            kind, *_, options = os.fsdecode(after).split(" ")
            found[point] = (kind, options, top)
    return found


def network_file_system(folder: bytes) -> str | None:
    """The type of the file system that holds this resolved folder, if it is a network one."""
    if sys.platform == "win32":
        return "smb" if windows.is_remote(os.fsdecode(folder)) else None
    table = mounts()
    around = [point for point in table if folder.startswith(os.path.join(point, b""))]
    kind = table[max(around, key=len)][0].removeprefix("fuse.") if around else None
    return kind if kind in _NETWORK_FILE_SYSTEMS else None
