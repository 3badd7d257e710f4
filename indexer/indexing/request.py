"""A build's arguments, checked before anything is started or written."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from indexer.disk.paths import SEPARATOR, folder_key
from indexer.facts import text
from indexer.indexing import alerts, inputs
from indexer.indexing.excludes import Change
from indexer.models import canonical_name
from indexer.report.errors import UsageError
from indexer.report.messages import Command, Message
from indexer.report.options import REMEMBERED, BuildOptions, flag
from indexer.report.units import parse_size
from indexer.store import database, roots

_MOST = {"workers": 1024, "batch_size": 65536}
_NOT_IN_A_WATCH = "strict", "fail_on", "cluster"


@dataclass(frozen=True)
class Request:
    index: Path
    folders: list[bytes]
    options: BuildOptions  # Its remembered fields are filled in from the index, when the build starts.
    given: Mapping[str, object] = field(default_factory=dict)  # The options that it is to remember.
    excludes: Change | None = None
    listed: bytes = b""  # The files of --files-from, for `inputs.unpacked`.
    owner: int = field(default_factory=os.getpid)  # The process that the user started.


def checked(index: Path, folders: list[bytes], **keywords: Any) -> Request:
    """Takes the keywords of `Index.build`."""
    keywords = {name: value for name, value in keywords.items() if value is not None}
    given = {name: _remembered(name, keywords.pop(name)) for name in REMEMBERED if name in keywords}
    add, remove = (_names(keywords.pop(name, None)) for name in ("exclude", "no_exclude"))
    files_from = keywords.pop("files_from", None)
    options = _options(keywords)
    if options.prune and not folders and files_from is None:
        cause = "--prune drops offline photos, so it needs their folder: "
        raise UsageError(Message(cause, Command("build", "FOLDER", "--prune")))
    if given.get("ocr") and not text.is_installed():
        raise UsageError(f"--ocr needs a package that is not installed. Get it with: {text.INSTALL}")
    listed, shards = (b"", []) if files_from is None else inputs.listed(files_from)
    if not (keys := inputs.root_keys(index, [*folders, *shards], options.prune)) and not listed:
        database.require(index)
    inputs.sign_in(index, keys, listed)
    return Request(index, keys, options, given, _change(index, keys, add, remove), listed)


def _remembered(name: str, value: object) -> object:
    kind = type(REMEMBERED[name].default)
    if kind is not bool and type(value) is not kind:
        raise UsageError(f"{flag(name)} cannot be {value!r}. Give a value of the type {kind.__name__}.")
    return bool(value) if kind is bool else value


def _options(keywords: dict[str, Any]) -> BuildOptions:
    if "rescan_every" in keywords and not keywords.get("watch"):
        raise UsageError("--rescan-every is an option of --watch. Add that, or leave it out.")
    for name, value in keywords.items():
        if name in _MOST and not (isinstance(value, int) and 1 <= value <= _MOST[name]):
            raise UsageError(
                f"{flag(name)} cannot be {value}. Give a whole number from 1 to {_MOST[name]:,}."
            )
        if name in ("file_timeout", "rescan_every") and not (
            isinstance(value, int | float) and 0 < value < math.inf
        ):
            raise UsageError(f"{flag(name)} cannot be {value}. Give a number of seconds above 0.")
        if name in _NOT_IN_A_WATCH and value and keywords.get("watch"):
            raise UsageError(
                f"{flag(name)} cannot be combined with --watch. Run a build of its own with it, which works "
                "while a watch is idle."
            )
    parsers: dict[str, Any] = {"fail_on": alerts.conditions, "memory": _budget, "model": canonical_name}
    parsed = {name: parse(keywords[name]) for name, parse in parsers.items() if name in keywords}
    return BuildOptions(**keywords | parsed)


def _budget(memory: str | int) -> int:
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
