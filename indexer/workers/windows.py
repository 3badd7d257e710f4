"""What only Windows needs: job objects, a socket for a child, and a few more calls into kernel32."""

import ctypes
import functools
import os
import socket
import subprocess
import sys
from ctypes import POINTER, byref, c_size_t, c_uint64, sizeof
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID, UINT
from typing import Any

assert sys.platform == "win32"
import msvcrt  # noqa: E402

_EXTENDED_LIMITS = 9
_LIMIT_PROCESS_MEMORY, _DIE_ON_UNHANDLED_EXCEPTION, _KILL_ON_JOB_CLOSE = 0x100, 0x400, 0x2000
_THIS_PROCESS = HANDLE(-1)
_MAY_QUERY = 0x1000
_FAIL_IMMEDIATELY, _EXCLUSIVE = 1, 2
_LOCK_VIOLATION = 33
_REMOTE_DRIVE = 4


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION"""

    _fields_ = (
        ("times", c_uint64 * 2),
        ("flags", DWORD),
        ("working_set", c_size_t * 2),
        ("processes", DWORD),
        ("affinity", c_size_t),
        ("classes", DWORD * 2),
        ("io_counters", c_uint64 * 6),
        ("process_memory", c_size_t),
        ("job_memory_and_peaks", c_size_t * 3),
    )


class Memory(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS"""

    _fields_ = (
        ("size_and_faults", DWORD * 2),
        ("peak_resident", c_size_t),
        ("resident", c_size_t),
        ("pools", c_size_t * 4),
        ("committed", c_size_t),
        ("peak_committed", c_size_t),
    )


class _Place(ctypes.Structure):
    """OVERLAPPED"""

    _fields_ = (("internal", c_size_t * 2), ("offset", c_uint64), ("event", HANDLE))


_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "AssignProcessToJobObject": (BOOL, HANDLE, HANDLE),
    "CloseHandle": (BOOL, HANDLE),
    "CreateJobObjectW": (HANDLE, LPVOID, LPCWSTR),
    "GetDriveTypeW": (UINT, LPCWSTR),
    "K32GetProcessMemoryInfo": (BOOL, HANDLE, POINTER(Memory), DWORD),
    "LockFileEx": (BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, POINTER(_Place)),
    "OpenProcess": (HANDLE, DWORD, BOOL, DWORD),
    "SetInformationJobObject": (BOOL, HANDLE, ctypes.c_int, POINTER(_Limits), DWORD),
    "VirtualUnlock": (BOOL, LPVOID, c_size_t),
}
for _name, (_result, *_arguments) in _SIGNATURES.items():
    getattr(_kernel, _name).restype, getattr(_kernel, _name).argtypes = _result, _arguments


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


# Processes


def _set_limits(job: int, flags: int, memory: int = 0) -> None:
    limits = _Limits(flags=flags | _DIE_ON_UNHANDLED_EXCEPTION, process_memory=memory)  # With no dialog.
    _checked(_kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, byref(limits), sizeof(limits)))


@functools.cache
def _job_of_children() -> int:
    """Only this process holds the job object, so Windows closes it at our death, and ends the children."""
    _set_limits(job := _checked(_kernel.CreateJobObjectW(None, None)), _KILL_ON_JOB_CLOSE)
    return job


def start(
    command: list[str], connection: socket.socket, descriptors: list[int], env: dict[str, str], **streams: Any
) -> subprocess.Popen[bytes]:
    # A venv's python.exe only launches the interpreter, and the guards must watch the interpreter itself.
    if (interpreter := getattr(sys, "_base_executable", command[0])) != command[0]:
        env, command = env | {"__PYVENV_LAUNCHER__": command[0]}, [interpreter, *command[1:]]
    handles = list(map(msvcrt.get_osfhandle, descriptors))
    for handle in handles:
        os.set_handle_inheritable(handle, True)
    process = subprocess.Popen(
        [*command, "0", *map(str, handles)],
        env=env,
        stdin=subprocess.PIPE,
        bufsize=0,
        startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
        creationflags=subprocess.CREATE_NO_WINDOW,  # Ctrl-C is for the command alone.
        **streams,
    )
    assert process.stdin
    try:
        # The child does nothing until it has its socket, so it does nothing outside the job.
        with process.stdin:
            _checked(_kernel.AssignProcessToJobObject(_job_of_children(), int(process._handle)))  # type: ignore[attr-defined]
            process.stdin.write(connection.share(process.pid))
    except BaseException:
        process.kill()
        raise
    return process


def shared_socket() -> socket.socket:
    """A socket cannot be inherited here. EOFError if the parent died before it sent one."""
    if not (description := sys.stdin.buffer.read()):
        raise EOFError
    return socket.fromshare(description)


# Memory


def memory(pid: int) -> Memory:
    """All zeros once the process is gone."""
    counters = Memory()
    if process := _kernel.OpenProcess(_MAY_QUERY, False, pid):
        _kernel.K32GetProcessMemoryInfo(process, byref(counters), sizeof(counters))
        _kernel.CloseHandle(process)
    return counters


@functools.cache
def _own_job() -> int:
    """Inside the parent's."""
    job = _checked(_kernel.CreateJobObjectW(None, None))
    _checked(_kernel.AssignProcessToJobObject(job, _THIS_PROCESS))
    return job


def limit_growth(allowance: int | None) -> None:
    if allowance is None:
        _set_limits(_own_job(), 0)
    else:
        _set_limits(_own_job(), _LIMIT_PROCESS_MEMORY, memory(os.getpid()).committed + allowance)


def release_pages(address: int, size: int) -> None:
    """Unlocking pages that were never locked takes them out of the working set."""
    _kernel.VirtualUnlock(address, size)


# Files


def try_lock(descriptor: int, *, shared: bool) -> bool:
    """A lock keeps readers out here, so it is on a byte far past the file's text."""
    flags = _FAIL_IMMEDIATELY | (0 if shared else _EXCLUSIVE)
    is_ours = _kernel.LockFileEx(
        msvcrt.get_osfhandle(descriptor), flags, 0, 1, 0, byref(_Place(offset=1 << 20))
    )
    return bool(is_ours or (ctypes.get_last_error() != _LOCK_VIOLATION and _checked(is_ours)))


def is_remote(path: str) -> bool:
    """Judges by the drive alone, since asking a share that is down would block."""
    drive = os.path.splitdrive(path)[0]
    if drive.startswith("\\\\"):
        return drive[2:3] not in "?." or drive[4:7].upper() == "UNC"
    return bool(_kernel.GetDriveTypeW(f"{drive}\\") == _REMOTE_DRIVE)
