"""A build's arguments, checked before anything is started or written."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from indexer.disk.paths import SEPARATOR, folder_key
from indexer.facts import text
from indexer.indexing import alerts, inputs
from indexer.indexing.excludes import Change
from indexer.models import canonical_name
from indexer.pipeline.executor import Options
from indexer.report.errors import UsageError
from indexer.report.messages import Command, Message
from indexer.report.units import parse_size
from indexer.store import database, roots

_MOST = {"--workers": 1024, "--batch-size": 65536}


@dataclass(frozen=True)
class Request:
    index: Path
    folders: list[bytes]
    model: str | None
    options: Options
    excludes: Change | None
    include_hidden: bool | None
    prune: bool
    cluster: str | None
    owner: int  # The process that the user started.
    fail_on: frozenset[str] = frozenset()
    archives: bool | None = None
    listed: bytes = b""  # The files of --files-from, for `inputs.unpacked`.
    ocr: bool | None = None
    videos: bool | None = None
    full_quality: bool | None = None  # As given. A supervisor puts what is remembered into `options`.


def checked(
    index: Path,
    folders: list[bytes],
    *,
    model: str | None,
    device: str,
    workers: int | None,
    batch_size: int | None,
    memory: str | int | None,
    file_timeout: float | None,
    full_quality: bool | None,
    exclude: str | Iterable[str] | None,
    include_hidden: bool | None,
    prune: bool,
    verbose: bool,
    cluster: str | None,
    fail_on: str | Iterable[str] | None = None,
    archives: bool | None = None,
    files_from: inputs.Listed | None = None,
    ocr: bool | None = None,
    videos: bool | None = None,
    no_exclude: str | Iterable[str] | None = None,
) -> Request:
    for flag, count in (("--workers", workers), ("--batch-size", batch_size)):
        if count is not None and not (isinstance(count, int) and 1 <= count <= _MOST[flag]):
            raise UsageError(f"{flag} cannot be {count}. Give a whole number from 1 to {_MOST[flag]:,}.")
    if file_timeout is not None and not (
        isinstance(file_timeout, int | float) and 0 < file_timeout < math.inf
    ):
        raise UsageError(f"--file-timeout cannot be {file_timeout}. Give a number of seconds above 0.")
    if prune and not folders and files_from is None:
        raise UsageError(
            Message(
                "--prune drops offline photos, so it needs their folder: ",
                Command("build", "FOLDER", "--prune"),
            )
        )
    if ocr and not text.is_installed():
        raise UsageError(f"--ocr needs a package that is not installed. Get it with: {text.INSTALL}")
    conditions = alerts.conditions(fail_on)
    options = Options(device, workers, batch_size, _budget(memory), file_timeout, verbose=verbose)
    name = None if model is None else canonical_name(model)
    listed, shards = (b"", []) if files_from is None else inputs.listed(files_from)
    if not (keys := inputs.root_keys(index, [*folders, *shards], prune)) and not listed:
        database.require(index)
    return Request(
        index,
        keys,
        name,
        options,
        _change(index, keys, _names(exclude), _names(no_exclude)),
        None if include_hidden is None else bool(include_hidden),
        prune,
        cluster,
        os.getpid(),
        conditions,
        None if archives is None else bool(archives),
        listed,
        None if ocr is None else bool(ocr),
        None if videos is None else bool(videos),
        None if full_quality is None else bool(full_quality),
    )


def _budget(memory: str | int | None) -> int | None:
    if memory is None:
        return None
    try:
        if size := parse_size(str(memory)):
            return min(size, 1 << 50)
    except ValueError:
        pass
    raise UsageError(f"--memory cannot be {memory!r}. Give a size such as 4G or 1500M.")


def _names(globs: str | Iterable[str] | None) -> list[str]:
    return list(map(os.fsdecode, [globs] if isinstance(globs, str | os.PathLike) else globs or ()))


def _change(index: Path, folders: list[bytes], add: list[str], remove: list[str]) -> Change | None:
    if not (add or remove):
        return None
    if not folders and database.exists(index):
        with database.snapshot(index) as db:
            folders = [root.path for root in roots.listed(db)]
    added, removed = (tuple(_glob(glob, folders) for glob in globs if glob) for globs in (add, remove))
    if both := set(added) & set(removed):
        raise UsageError(f"{both.pop()!r} is given to both --exclude and --no-exclude. Choose one.")
    return Change(added, removed, clear="" in add)


def _glob(glob: str, folders: list[bytes]) -> str:
    """The shell completes `photos/raw` from the working folder, and perhaps through a link."""
    if "\0" in glob:
        raise UsageError("--exclude cannot hold a NUL character. Give a name or a glob such as '*.png'.")
    start, rest = os.path.split(os.fsencode(glob).rstrip(SEPARATOR))
    if not start or any(os.path.isdir(folder + start) for folder in folders if not os.path.isabs(start)):
        return glob
    resolved = folder_key(start)
    if os.path.isdir(resolved) and resolved.startswith(tuple(folders)):
        return os.fsdecode(resolved + rest) + os.sep * glob.endswith(os.sep)
    return glob
