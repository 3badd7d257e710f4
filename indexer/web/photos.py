"""One photo: the files behind its link, and all that is known of it."""

import re
import sqlite3
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from indexer.disk.paths import LARGEST_INTEGER, as_path, shown
from indexer.report.errors import IndexerError, PathError
from indexer.report.messages import Command, Message
from indexer.search import summaries
from indexer.store import browsing, database, lookup
from indexer.store.lookup import StoredFile
from indexer.web import Searchable
from indexer.web.presence import Presence

_REF = re.compile(rf"([0-9]{{1,19}})(?:-([0-9a-f]{{{2 * lookup.KEY_BYTES}}}))?")
_COPIES_LISTED = 50


class MissingError(PathError):
    """No copy is there now. It cost no decoder to learn, so the page may soon ask again."""

    is_missing = True


class Ref(NamedTuple):
    """A photo in a link. Its content's key outlives a move, and its file's id outlives an edit."""

    file_id: int
    key: bytes = b""

    @classmethod
    def parsed(cls, text: str, error: type[IndexerError] = PathError) -> Self:
        if not (match := _REF.fullmatch(text)) or int(match[1]) > LARGEST_INTEGER:
            raise error("A photo is asked for by its id. Take one from a search.")
        return cls(int(match[1]), bytes.fromhex(match[2] or ""))


def link_to(file_id: int, key: bytes) -> dict[str, str]:
    """The page asks for a photo by its `ref`, which `Ref` parses, and tells photos apart by their `key`."""
    return {"ref": f"{file_id}-{key.hex()}", "key": key.hex()}


def copies(db: sqlite3.Connection, ref: Ref, *, only_settled: bool = False) -> list[StoredFile]:
    """The one that the link names comes first."""
    if (content := browsing.content_of(db, *ref)) is None:
        raise PathError("That photo is no longer in the index. It was deleted, or its folder was dropped.")
    files = lookup.files_of(db, [content], only_settled=only_settled)[content]
    return sorted(files, key=lambda file: (file.id != ref.file_id, file.path))


def link(db: sqlite3.Connection, ref: Ref) -> dict[str, str] | None:
    """What the photo is called now, unless it has left the index."""
    if browsing.content_of(db, *ref) is None:
        return None
    file = copies(db, ref)[0]
    return link_to(file.id, file.key)


def living(folder: Path, ref: Ref, presence: Presence) -> StoredFile:
    with database.snapshot(folder) as db:
        files = copies(db, ref)
    if file := _first_here(files, presence):
        return file
    raise absence(files[0], presence)


def _first_here(files: list[StoredFile], presence: Presence) -> StoredFile | None:
    return next((file for file in files if presence.state(file.path, file.offline) == "here"), None)


def absence(file: StoredFile, presence: Presence) -> MissingError:
    if presence.is_offline(file.path, file.offline):
        return MissingError(f"{shown(file.path)} is offline. Bring its drive or folder back.")
    return MissingError(
        Message(f"{shown(file.path)} was moved or deleted after the last build. Run: ", Command("build"))
    )


def details(index: Searchable, ref: Ref, presence: Presence) -> dict[str, object]:
    """A copy that is there stands for the photo."""
    with database.snapshot(index.folder) as db:
        files = copies(db, ref)
    first = _first_here(files, presence) or files[0]
    stack = index.stack(first.id)
    with database.snapshot(index.folder) as db:
        known = lookup.by_ids(db, [first.id, *(hit.id for hit in stack)])
        if first.id not in known:
            raise absence(first, presence)
        report = summaries.report(db, first.id, first.path)
    listed = [first, *(file for file in files if file is not first)][:_COPIES_LISTED]
    return vars(report) | {
        **link_to(first.id, known[first.id].key),
        "modified": local_time(first.mtime_ns),
        "files": [{"path": as_path(f.path), "state": presence.state(f.path, f.offline)} for f in listed],
        "copies": None,
        "more_copies": len(files) - len(listed),
        "stack": [
            {**link_to(hit.id, known[hit.id].key), "path": hit.path} for hit in stack if hit.id in known
        ],
    }


def local_time(mtime_ns: int) -> datetime:
    try:
        return datetime.fromtimestamp(mtime_ns // 10**9)
    except OSError:  # Windows knows no local time before 1970.
        return datetime(1970, 1, 1)
