"""What the scanner is told, and what it reports: only differences from the index."""

from collections.abc import Sequence
from typing import NamedTuple

from indexer.disk.paths import Stamp
from indexer.facts.record import Sidecars
from indexer.pipeline.executor import Verdict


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


class Found(NamedTuple):
    root_id: int
    folder: bytes
    new: Sequence[Sequence[object]]  # Name, stamp, and for what is not plainly on a disk its member.
    changed: Sequence[tuple[int, Stamp] | tuple[int, Stamp, bytes | None]]


class SidecarsChanged(NamedTuple):
    folder: bytes
    changed: list[tuple[bytes, Sidecars]]  # By the name of their photo.


class ArchiveListed(NamedTuple):
    """All of its members have been reported."""

    root_id: int
    folder: bytes
    stamp: Stamp
    listing: str
    verdict: Verdict | None


class ArchiveOnline(NamedTuple):
    folder: bytes


class Remark(NamedTuple):
    text: str


class ListedGone(NamedTuple):
    file_ids: list[int]


class FilesGone(NamedTuple):
    file_ids: list[int]


class FolderGone(NamedTuple):
    folder_id: int


class Online(NamedTuple):
    root_id: int


class Offline(NamedTuple):
    root_id: int
    folder: bytes
    cause: str = ""  # In a store's own words.


class Drive(NamedTuple):
    """The one that is at an anchor."""

    anchor: bytes
    identity: str


class Swap(NamedTuple):
    """Another drive is at an anchor. The scan starts again once the index knows."""

    anchor: bytes
    identity: str | None
    leaving: list[int]  # Folders.
    returning: int | None  # A drive that was away.


class Mount(NamedTuple):
    path: bytes
    is_link: bool


class NoLongerMount(NamedTuple):
    path: bytes


class Alias(NamedTuple):
    """A folder that is now indexed under its real name."""

    root_id: int
    folder: bytes
    real: bytes = b""


class UnreadableFolder(NamedTuple):
    folder: bytes
    cause: str


class Dangling(NamedTuple):
    path: bytes


class Finished(NamedTuple):
    skipped_files: dict[str, dict[str, int]]  # As in a `BuildReport`.
    skipped_folders: dict[str, dict[str, int]]
    seconds: float
