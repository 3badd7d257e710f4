"""Which drive a folder is on, by the serial number that the drive got when it was formatted."""

import contextlib
import os
import struct
import sys

_GET_UUID = 0x80111500  # Linux's FS_IOC_GETFSUUID, since 6.9: a length and 16 bytes.
_GET_FAT_SERIAL = 0x80047213  # FAT_IOCTL_GET_VOLUME_ID
_BY_UUID = "/dev/disk/by-uuid"  # udev has every kind of drive here, but a container has no udev.
_VOLUME_UUID = struct.pack("HH5I", 5, 0, 0, 0x80000000 | 0x40000, 0, 0, 0)  # macOS: ATTR_VOL_INFO and _UUID.


def serial(folder: bytes, mount_point: bytes) -> str | None:
    """In hex, and the same by whichever way it was learned. None where the system gives none."""
    with contextlib.suppress(OSError):
        found = _serial(folder, mount_point)
        return found if found.strip("0") else None
    return None


if sys.platform == "win32":

    def _serial(folder: bytes, _mount_point: bytes) -> str:
        return f"{os.stat(folder).st_dev & 0xFFFFFFFF:08x}"  # Only since Python 3.12 does it have 64 bits.

elif sys.platform == "darwin":
    import ctypes

    def _serial(_folder: bytes, mount_point: bytes) -> str:
        answer = ctypes.create_string_buffer(4 + 16)  # Its length comes first.
        failed = ctypes.CDLL(None).getattrlist(mount_point, _VOLUME_UUID, answer, ctypes.c_size_t(20), 0)
        return "" if failed else answer.raw[4:].hex()

else:
    import fcntl

    def _serial(folder: bytes, _mount_point: bytes) -> str:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with contextlib.suppress(OSError):
                answer = fcntl.ioctl(descriptor, _GET_UUID, bytes(17))
                return answer[1 : 1 + answer[0]].hex()
            device = os.fstat(descriptor).st_dev
            with contextlib.suppress(OSError):
                for name in os.listdir(_BY_UUID):
                    if os.stat(f"{_BY_UUID}/{name}").st_rdev == device:
                        return name.replace("-", "").lower()
            answer = fcntl.ioctl(descriptor, _GET_FAT_SERIAL, bytes(4))
            return f"{int.from_bytes(answer, sys.byteorder):08x}"
        finally:
            os.close(descriptor)
