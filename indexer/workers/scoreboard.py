"""A small mapped file in which each worker names the job that it is about to touch.

Writing a row costs no message and no system call, and the row outlives `kill -9`. It is never synced, so
each row's checksum also covers the file's size and the boot: a row that is torn, cut off, or older than a
restart of the machine reads as unknown.
"""

import mmap
import struct
import zlib
from pathlib import Path
from typing import BinaryIO, NamedTuple

from indexer.workers import platform

FILE_NAME = "scoreboard"
# The job, a gap, and the job's steps: how many posts it has had. A killed build leaves its rows in the index,
# so their layout is part of the index's format.
_FIELDS = struct.Struct("<q4xI")
_USED = _FIELDS.size + 4
_ROW_BYTES = 64  # A cache line each.


class Place(NamedTuple):
    job_id: int  # 0 for an idle worker.
    steps: int


class Scoreboard:
    def __init__(self, descriptor: int) -> None:
        self._rows = mmap.mmap(descriptor, 0)
        self._seed, self._job_id, self._steps = _seed(len(self._rows)), 0, 0

    def post(self, row: int, job_id: int) -> None:
        self._steps = self._steps + 1 & 0xFFFF_FFFF if job_id == self._job_id else 1
        self._job_id = job_id
        self._rows[row * _ROW_BYTES : row * _ROW_BYTES + _USED] = _row(self._seed, job_id, self._steps)

    def clear(self, row: int) -> None:
        self.post(row, 0)

    def raw(self, row: int) -> bytes:
        """It changes with every post."""
        return self._rows[row * _ROW_BYTES : row * _ROW_BYTES + _USED]

    def place(self, row: int) -> Place | None:
        """None if the row cannot be trusted."""
        return _place(self._seed, self.raw(row))

    def close(self) -> None:
        self._rows.close()


def create(file: BinaryIO, rows: int) -> Scoreboard:
    """Every byte is written now: on a full disk, a store to a hole in a mapped file is a SIGBUS."""
    data = memoryview(_row(_seed(rows * _ROW_BYTES), 0, 0).ljust(_ROW_BYTES, b"\0") * rows)
    while data:
        data = data[file.write(data) :]
    return Scoreboard(file.fileno())


def steps_by_job(folder: Path) -> dict[int, int] | None:
    """The jobs that this folder's workers are at, or were when they died. None if that is not known."""
    try:
        with open(folder / FILE_NAME, "rb") as file:
            data = file.read(1 << 20)
    except OSError:
        return None
    seed = _seed(len(data))
    rows = [_place(seed, data[start : start + _USED]) for start in range(0, len(data), _ROW_BYTES)]
    return None if not rows or None in rows else dict(row for row in rows if row and row.job_id)


def _seed(size: int) -> int:
    return zlib.crc32(f"{platform.boot_id()} {size}".encode())


def _row(seed: int, job_id: int, count: int) -> bytes:
    fields = _FIELDS.pack(job_id, count)
    return fields + zlib.crc32(fields, seed).to_bytes(4)


def _place(seed: int, row: bytes) -> Place | None:
    fields, checksum = row[: _FIELDS.size], row[_FIELDS.size :]
    return Place._make(_FIELDS.unpack(fields)) if checksum == zlib.crc32(fields, seed).to_bytes(4) else None
