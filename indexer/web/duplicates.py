"""Groups of copies. People delete by them, so what is called lesser is checked against the disk each time."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from indexer.disk.paths import as_path
from indexer.duplicates import spare
from indexer.report.results import DuplicateGroup
from indexer.search.filters import as_keywords
from indexer.store import database, lookup
from indexer.store.conditions import Filters
from indexer.store.lookup import StoredFile
from indexer.web import Searchable
from indexer.web.photos import link_to, local_time
from indexer.web.presence import Presence
from indexer.web.revision import Memo, Revision

_FILES_SHOWN = 12


class Group(NamedTuple):
    found: DuplicateGroup
    files: list[StoredFile]  # As they were when it was found. The best comes first.

    def spares(self, presence: Presence) -> Iterator[tuple[StoredFile, StoredFile]]:
        """Those that were spare when it was found, each with the identical file that is kept."""
        kept: dict[bytes, StoredFile] = {}
        for facts, file in zip(self.found.files, self.files, strict=True):
            file = file._replace(offline=presence.is_offline(file.path, file.offline))
            if kept.setdefault(file.key, file) is not file and not facts.held:
                yield file, kept[file.key]

    def described(self, presence: Presence, held: Mapping[int, str]) -> dict[str, object]:
        lesser = {file.id: file.size for file, _ in self.spares(presence) if file.id not in held}
        shown = [
            vars(facts)
            | {
                "ref": link_to(file.id, file.key)["ref"],
                "modified": local_time(file.mtime_ns),
                "state": presence.state(file.path, file.offline),
                "is_lesser": file.id in lesser,
                "held": facts.held or held.get(file.id),
            }
            for facts, file in zip(self.found.files[:_FILES_SHOWN], self.files, strict=False)
        ]
        return {
            "exact": self.found.exact,
            "count": len(self.files),
            "freed": sum(lesser.values()),
            "files": shown,
        }


class Duplicates:
    def __init__(self, index: Searchable) -> None:
        self._index = index
        self._found = Memo[list[Group]](2)

    def groups(self, revision: Revision, filters: Filters, *, exact: bool) -> list[Group]:
        """Those that free the most come first."""
        if not revision.exists:
            return []
        return self._found.get((revision.rough, filters, exact), partial(self._find, filters, exact))

    def _find(self, filters: Filters, exact: bool) -> list[Group]:
        found = self._index.duplicates(exact=exact, **as_keywords(filters))
        found.sort(key=lambda group: -group.freed)
        with database.snapshot(self._index.folder) as db:
            return [group for each in found if (group := _with_files(db, each))]


def _with_files(db: sqlite3.Connection, found: DuplicateGroup) -> Group | None:
    """None if a build has changed one of them meanwhile."""
    stored = lookup.by_ids(db, (file.id for file in found.files), only_settled=True)
    if any(file.id not in stored or stored[file.id].size != file.size for file in found.files):
        return None
    return Group(found, [stored[file.id] for file in found.files])


def page(groups: Sequence[Group], part: slice, presence: Presence) -> dict[str, object]:
    pairs = [pair for group in groups[part] for pair in group.spares(presence)]
    held = spare.held_back(pairs, verify=False)
    freed = sum(group.found.freed for group in groups) - sum(
        file.size for file, _ in pairs if file.id in held
    )
    return {
        "total": len(groups),
        "freed": freed,
        "groups": [each.described(presence, held) for each in groups[part]],
    }


def lesser_paths(groups: Sequence[Group], presence: Presence) -> dict[str, object]:
    """A path with a line break in it would be pasted as two, and one that is not text as another."""
    pairs = [pair for group in groups for pair in group.spares(presence)]
    held = spare.held_back(pairs, verify=True)
    paths = [str(as_path(file.path)) for file, _ in pairs if file.id not in held]
    plain = [path for path in paths if path.splitlines() == [path.encode(errors="replace").decode()]]
    return {"paths": plain, "left_out": len(paths) - len(plain)}
