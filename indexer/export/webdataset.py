"""The chosen samples as WebDataset shards. A shard gets its name only when it is whole.

Before that, a hidden journal gets a line with its size and a digest of what it was made from. A later export
keeps the shards that it would write again, up to the first that differs, and deletes none without a line.
"""

import contextlib
import json
import os
import re
import sqlite3
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from blake3 import blake3

from indexer.disk.files import PRIVATE_FILE, PRIVATE_FOLDER, TEMPORARY_SUFFIX, patiently, sync_folder
from indexer.disk.paths import folder_key, shown
from indexer.export import destination, packer
from indexer.export.packer import Pack, Packed, Sample
from indexer.export.plan import Plan
from indexer.export.rows import Rows
from indexer.report.errors import BusyError, PathError
from indexer.report.messages import Command, Message
from indexer.report.results import Progress
from indexer.report.units import GB, MB, count_of
from indexer.sources import STORE_IS_DOWN, UNREACHABLE
from indexer.sources.source import GONE
from indexer.store import files
from indexer.workers import platform
from indexer.workers.supervised import ChildFailedError, Service
from indexer.workers.worker import ONE_THREAD, cannot_start

SHARD_SAMPLES, _SHARD_BYTES = 10_000, GB
_JOURNAL = ".indexer-export"
_OURS = re.compile(rf"\d{{5,}}\.tar|\.\d{{5,}}\.tar\.\d+{re.escape(TEMPORARY_SUFFIX)}")
_AT_ONCE = 128
_LIBRARIES, _MOST_MEMORY = 300 * MB, 4 * GB
_MOST_NAMED = 10


def is_earlier(path: Path) -> bool:
    """An empty folder will do too. A shard that the user has added or changed is the user's."""
    names = set(os.listdir(path)) - {".DS_Store"} if path.is_dir() else {""}
    if _JOURNAL not in names:
        return not names
    with (path / _JOURNAL).open("rb") as journal:
        sizes = {f"{number:05}.tar": record["is"][1] for number, record in enumerate(_records(journal))}
    return all(
        _OURS.fullmatch(name) and (name.startswith(".") or sizes.get(name) == (path / name).stat().st_size)
        for name in names - {_JOURNAL}
    )


class Shards:
    def __init__(self, folder: Path, shard_size: int, progress: Callable[[Progress], None]) -> None:
        self._folder, self._shard_size, self._progress = folder, shard_size, progress
        self._child = Service(packer.MODULE, environment=ONE_THREAD)
        self._allowance = min(platform.available_memory() // 2, _MOST_MEMORY)
        self._done = self._total = 0
        self.written = 0
        self.notices: list[str] = []

    def write(self, db: sqlite3.Connection, rows: Rows) -> list[Path]:
        folder = self._folder
        if folder.is_file():
            raise PathError(
                f"This format is a folder of its own, and cannot replace {folder}. Name a new folder."
            )
        if files.has_folders(db, folder_key(bytes(folder))):
            raise PathError(f"The index has samples in {folder}, so it was left alone. Name a new folder.")
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        with contextlib.closing(Plan(db, rows)) as plan, (folder / _JOURNAL).open("a+b") as journal:
            if not platform.try_lock(journal.fileno()):
                raise BusyError(
                    f"Another export is writing to {folder}. Let it finish, or name another folder."
                )
            self._total = plan.count
            journal.seek(0)
            known, names, left_out = list(_records(journal)), list[Path](), list[list[str]]()
            is_resuming, layouts = True, set[str]()
            for number, samples in enumerate(_in_shards(_explained(plan.samples()), self._shard_size)):
                names.append(name := folder / f"{number:05}.tar")
                digest = _digest(samples)
                is_kept = (
                    is_resuming and number < len(known) and known[number]["is"] == _identity(name, digest)
                )
                if is_kept:
                    record, self._done = known[number], self._done + len(samples)
                else:
                    if is_resuming:
                        self._drop_from(number, journal, known)
                    is_resuming, record = False, self._write_shard(name, samples, digest, journal)
                self.written += len(samples) - len(record["left_out"])
                left_out += record["left_out"]
                layouts.update(record["layouts"])
            if is_resuming:
                self._drop_from(len(names), journal, known)
        self.notices = [f"Left out the sample of {path}: {cause}." for path, cause in left_out[:_MOST_NAMED]]
        if len(left_out) > _MOST_NAMED:
            self.notices.append(
                f"Left out {count_of(len(left_out), 'sample')} in all. {folder / _JOURNAL} names them."
            )
        if len(layouts) > 1:
            self.notices.append(
                f"The samples differ in their parts, such as {' and '.join(sorted(layouts)[:2])}. Read them "
                "with the library webdataset, since datasets takes only the parts that the first ones have."
            )
        if plan.withheld:
            endings = ", ".join(f".{shown(ending)}" for ending, _ in plan.withheld.most_common(_MOST_NAMED))
            self.notices.append(
                f"Left out {count_of(plan.withheld.total(), 'file')} beside the pictures ({endings}): "
                "quarantined, excluded, or of a kind that samples do not have."
            )
        if plan.offline:
            cause = f"Left out {count_of(plan.offline, 'offline file')}. For those, export again after: "
            self.notices.append(Message(cause, Command("build")))
        return names

    def _drop_from(self, number: int, journal: Any, known: list[dict[str, Any]]) -> None:
        """So that the folder never holds shards of two exports, whose samples may overlap."""
        for name in filter(_OURS.fullmatch, os.listdir(self._folder)):
            if name.startswith(".") or int(name.removesuffix(".tar")) >= number:
                (self._folder / name).unlink()
        journal.truncate(sum(len(_line(record)) for record in known[:number]))

    def _write_shard(self, name: Path, samples: list[Sample], digest: str, journal: Any) -> dict[str, Any]:
        partial = name.with_name(f".{name.name}.{os.getpid()}{TEMPORARY_SUFFIX}")
        partial.touch(PRIVATE_FILE)
        try:
            offset, left_out, layouts = 0, list[list[str]](), set[str]()
            for start in range(0, len(samples), _AT_ONCE):
                offset, more, seen, _ = self._pack(partial, offset, some := samples[start : start + _AT_ONCE])
                left_out += ([shown(path), cause] for path, cause in more)
                layouts |= seen
                self._done += len(some)
                self._progress(Progress(done=self._done, total=self._total, quarantined=0, scanning=False))
            with partial.open("r+b") as file:
                file.truncate(file.seek(offset))
                end = 2 * tarfile.BLOCKSIZE
                file.write(bytes(end + -(offset + end) % tarfile.RECORDSIZE))
                file.flush()
                os.fsync(file.fileno())
            record = {"left_out": left_out, "layouts": sorted(layouts)[:2], "is": _identity(partial, digest)}
            journal.write(_line(record))
            journal.flush()
            os.fsync(journal.fileno())
            patiently(partial.replace, name)
        except BaseException:
            self._child.child.stop()
            with contextlib.suppress(OSError):
                partial.unlink()
            raise
        sync_folder(self._folder)
        return record

    def _pack(self, tar: Path, offset: int, samples: list[Sample], *, is_alone: bool = False) -> Packed:
        """A sample is blamed for a death only if it was alone, and a fresh process then works without it."""
        try:
            packed: Packed = self._child.ask(
                Pack(bytes(tar), offset, samples, self._allowance),
                seconds=packer.PATIENCE,
                memory=_LIBRARIES + self._allowance,
                notify=lambda _sign_of_life: None,
            )
        except ChildFailedError as error:
            if not samples:
                raise cannot_start("the process that copies samples", f"it {error}") from None
            if is_alone:
                self._pack(tar, offset, [])
                if error.failure.kind == "deadline":  # More likely the drive's fault than the sample's.
                    raise _cannot_read(samples[0].path, OSError(0, "it does not answer")) from None
                return Packed(offset, [(samples[0].path, f"the process that read it {error}")], set())
            left_out, layouts = [], set()
            for sample in samples:
                offset, more, seen, _ = self._pack(tar, offset, [sample], is_alone=True)
                left_out += more
                layouts |= seen
            return Packed(offset, left_out, layouts)
        if packed.error:
            path, cause = packed.error
            raise (
                destination.cannot_write(self._folder, cause)
                if path == bytes(tar)
                else _cannot_read(path, cause)
            )
        return packed


def _explained(samples: Iterator[Sample]) -> Iterator[Sample]:
    try:
        yield from samples
    except OSError as error:
        raise _cannot_read(os.fsencode(error.filename or "a folder in the store"), error) from None


def _cannot_read(path: bytes, error: OSError) -> PathError:
    cause = f"Cannot read {shown(path)} ({error.strerror}). The shards so far are kept."
    if error.errno in GONE:
        return PathError(Message(f"{cause} Export again after: ", Command("build")))
    remedy = (
        "Check the connection and the keys"
        if error.errno in (UNREACHABLE, STORE_IS_DOWN)
        else "Make it readable"
    )
    return PathError(f"{cause} {remedy}, and the same command goes on.")


def _in_shards(samples: Iterable[Sample], most: int) -> Iterator[list[Sample]]:
    shard: list[Sample] = []
    taken = 0
    for sample in samples:
        size = sum(part.stamp.size for part in sample.parts)
        if shard and (len(shard) == most or taken + size > _SHARD_BYTES):
            yield shard
            shard.clear()  # Or the caller would hold one shard's samples while the next are gathered.
            taken = 0
        shard.append(sample)
        taken += size
    if shard:
        yield shard


def _digest(samples: list[Sample]) -> str:
    digest = blake3()
    for sample in samples:
        digest.update(ascii(sample).encode())
    return digest.hexdigest(16)


def _identity(shard: Path, digest: str) -> list[object] | None:
    with contextlib.suppress(FileNotFoundError):
        return [digest, (status := shard.stat()).st_size, status.st_mtime_ns]
    return None


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _records(journal: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """Up to a line that a kill has cut."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        for line in journal:
            is_whole = _line(record := json.loads(line)) == line
            if not (is_whole and list(record) == ["left_out", "layouts", "is"] and len(record["is"]) == 3):
                return
            yield record
