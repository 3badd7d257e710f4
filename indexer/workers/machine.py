"""What this machine lets the process tree use, its cgroup (v1 or v2) included."""

import math
import os

from indexer.workers.system import mounts, read_text

_NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "afs", "9p", "ceph", "lustre", "gpfs"),
    *("beegfs", "glusterfs", "sshfs", "rclone", "s3fs", "gcsfuse", "davfs", "gvfsd-fuse"),
}


def cgroup_folders(controller: str) -> list[str]:
    """This process's cgroup and those around it, innermost first: a limit on any of them binds."""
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


def network_file_system(folder: bytes) -> str | None:
    """The type of the file system that holds this resolved folder, if it is a network one."""
    table = mounts()
    around = [point for point in table if folder.startswith(os.path.join(point, b""))]
    kind = table[max(around, key=len)][0].removeprefix("fuse.") if around else None
    return kind if kind in _NETWORK_FILE_SYSTEMS else None
