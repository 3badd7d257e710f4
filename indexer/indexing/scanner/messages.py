"""What the scanner is told, and what it reports: only differences from the index."""

from collections.abc import Callable
from typing import NamedTuple

from indexer.disk.paths import Stamp
from indexer.facts.record import Sidecars
from indexer.sources import Archive, Location, Problem
from indexer.sources.source import Identity


class ScanOrder(NamedTuple):
    index_folder: str
    root_ids: frozenset[int]
    unresponsive: list[bytes]  # Roots and mounts that hung an earlier scanner.
    prune: bool  # An empty folder is then just empty, and not offline.
    changed: frozenset[bytes] | None = None  # If given, nothing else is looked at.
    patience: float = 60.0  # With an archive or a store that gives no sign of life.
    has_new_list: bool = False
    swapped: frozenset[bytes] = frozenset()  # The anchors whose drive this scan has just exchanged.


class Scanning(NamedTuple):
    """A sign of life, with the root or mount to call offline should no other follow."""

    anchor: bytes


class Write(NamedTuple):
    """A call to the store that needs no count and no notice. The database is its first argument."""

    function: Callable[..., None]
    arguments: tuple[object, ...]


class Found(NamedTuple):
    root_id: int
    folder: bytes
    new: list[tuple[bytes, int, int, int, int]]  # Name and stamp.
    changed: list[tuple[int, bytes, Stamp]]  # Id, name and stamp.
    archive: Archive | None  # That the folder lies in.
    members: dict[bytes, Location]  # Of those names, if it does.


class SidecarsChanged(NamedTuple):
    folder: bytes
    changed: list[tuple[bytes, Sidecars]]  # By the name of their photo.


class ArchiveListed(NamedTuple):
    """All of its members have been reported."""

    root_id: int
    archive: Archive
    listed_with: str
    skipped: dict[str, dict[str, int]]
    problem: Problem | None
    image_column: str | None  # Of a table.


class Remark(NamedTuple):
    text: str


class FilesGone(NamedTuple):
    folder_id: int
    file_ids: list[int]
    even_listed: bool  # Else a listed file stays: it need not be what a walk looks for.


class FolderGone(NamedTuple):
    folder_id: int


class Offline(NamedTuple):
    root_id: int
    folder: bytes


class Unreachable(NamedTuple):
    """A prefix in a store."""

    root_id: int
    folder: bytes
    cause: str  # In the store's own words.


class Pruned(NamedTuple):
    """A root that is gone, under `--prune`."""

    root_id: int
    folder: bytes


class Swap(NamedTuple):
    """Another drive is at an anchor. The scan starts again once the index knows."""

    anchor: bytes
    identity: Identity
    leaving: list[int]  # Folders.
    returning: int | None  # A drive that was away.


class Alias(NamedTuple):
    """A folder that is now indexed under its real name."""

    root_id: int
    folder: bytes
    real: bytes


class UnreadableFolder(NamedTuple):
    folder: bytes
    cause: str


class Dangling(NamedTuple):
    path: bytes


class Finished(NamedTuple):
    skipped_files: dict[str, dict[str, int]]  # As in a `BuildReport`.
    skipped_folders: dict[str, dict[str, int]]
    seconds: float
