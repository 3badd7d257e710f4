"""Groups that were found earlier, held against the index and the disk as they are now."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from indexer.disk.paths import as_path
from indexer.duplicates import spare
from indexer.report.results import DuplicateGroup
from indexer.store import database, lookup
from indexer.store.lookup import StoredFile


def rechecked(index: Path, groups: Sequence[DuplicateGroup], *, verify: bool) -> list[DuplicateGroup]:
    """No file becomes spare that was not."""
    paths = {file.id: file.path for group in groups for file in group.files}
    with database.snapshot(index) as db:
        stored = lookup.by_ids(db, paths, only_settled=True)
    pairs, held, sound = [], {}, set()
    for group in groups:
        kept: dict[bytes, StoredFile] = {}
        were_spare = set(group.spare)
        for file in group.files:
            now = stored.get(file.id)
            now = now if now and as_path(now.path) == file.path else None
            twin = now and kept.get(now.key)
            if now and spare.is_sound(now, twin):
                sound.add(file.id)
            if file.path not in were_spare:
                kept |= {now.key: twin or now} if now else {}
            elif now and twin:
                pairs.append((now, twin))
            else:
                held[file.id] = "has changed, or has lost the file that it was identical to"
    held |= spare.held_back(pairs, verify=verify)
    return [_now(group, held, sound) for group in groups]


def _now(group: DuplicateGroup, held: dict[int, str], sound: set[int]) -> DuplicateGroup:
    were_spare = set(group.spare)
    spares = [file for file in group.files if file.path in were_spare and file.id not in held]
    return replace(
        group,
        files=tuple(replace(file, held=held.get(file.id, file.held)) for file in group.files),
        unread=tuple(file.path for file in group.files if file.id not in sound),
        spare=tuple(file.path for file in spares),
        freed=sum(file.size for file in spares),
    )
