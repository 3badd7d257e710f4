"""Makes a process on Linux take the branches of macOS: no /proc, memfd, memory limit or death signal."""

import ctypes
import os
import re
from types import SimpleNamespace

from indexer.disk import paths
from indexer.workers import platform


def proc_pid_rusage(pid, flavour, usage):
    """As <sys/resource.h> lays out version 4: a UUID, then 35 counters with the footprint and its peak."""
    assert flavour == 4 and ctypes.sizeof(usage._obj) >= 16 + 35 * 8
    if not (status := read_text(f"/proc/{pid}/status")):
        return -1
    for counter, names in {7: "RssAnon|RssShmem", 28: "VmHWM"}.items():
        kilobytes = sum(map(int, re.findall(rf"(?:{names}):\s*(\d+)", status)))
        ctypes.c_uint64.from_buffer(usage._obj, 16 + counter * 8).value = 1024 * kilobytes
    return 0


def refuse(*arguments):
    raise AssertionError(f"macOS has no such call: {arguments}")


read_text = platform.read_text
platform.LINUX, paths.IGNORES_CASE = False, True
platform.read_text = lambda path: "" if path.startswith(("/proc/", "/sys/")) else read_text(path)
platform._write_text = lambda path, text: None
platform._libc = lambda: SimpleNamespace(proc_pid_rusage=proc_pid_rusage)
platform.resource.setrlimit = refuse
del os.memfd_create, os.sched_getaffinity, os.posix_fadvise
