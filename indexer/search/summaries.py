"""All that the index knows of one file, and how often each fact occurs in it."""

import os
import sqlite3
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from indexer import job_kinds
from indexer.disk.paths import as_path, split
from indexer.facts.record import FACTS
from indexer.report.errors import PathError
from indexer.report.messages import Command, Message
from indexer.report.results import Facet, Facets, FileReport
from indexer.search import hits, notices, spelling
from indexer.search.embedder import unknown_file
from indexer.store import catalogue, lookup, shots, unfinished, videos
from indexer.store.conditions import Filters
from indexer.store.quarantine import as_message
from indexer.store.selection import Selection

_NO_FACTS: dict[str, Any] = {"companions": ()} | {
    name: () if fact.is_list else None for name, fact in FACTS.items() if name in FileReport.__annotations__
}


def show(
    db: sqlite3.Connection, path: str, why_absent: Callable[[sqlite3.Connection, str], str]
) -> FileReport:
    if found := spelling.indexed_file(db, path):
        return report(db, *found)
    if (folder := spelling.known_folder(db, path)) and (entry := catalogue.quarantined_archive(db, folder)):
        return _report(db, None, folder, entry)
    if folder or os.path.isdir(path):
        raise PathError(
            Message(f"{path} is a folder or an archive. To sum it up: ", Command("facets", "--in", path))
        )
    if os.path.lexists(path):
        raise PathError(why_absent(db, path))
    raise PathError(f"{path} is neither in the index nor on disk. Check its name.")


def by_id(db: sqlite3.Connection, file_id: int) -> FileReport:
    if not (file := lookup.by_id(db, file_id)):
        raise unknown_file(file_id)
    return report(db, file_id, file.path)


def report(db: sqlite3.Connection, file_id: int, stored_path: bytes) -> FileReport:
    return _report(db, file_id, stored_path, catalogue.entry(db, file_id))


def _report(
    db: sqlite3.Connection, file_id: int | None, stored_path: bytes, entry: catalogue.Entry
) -> FileReport:
    same = lookup.files_of(db, [entry.content_id])[entry.content_id] if entry.content_id else []
    own = next((file for file in same if file.id == file_id), None)
    states = {"offline": entry.offline, "quarantined": entry.reason, "pending": entry.is_pending}
    folder = split(stored_path)[0]
    modified = datetime.fromtimestamp(0, UTC) + timedelta(seconds=entry.mtime_ns // 10**9)
    return FileReport(
        path=as_path(stored_path),
        id=file_id,
        state=next((state for state, applies in states.items() if applies), "indexed"),
        reason=entry.reason,
        detail=as_message(entry.detail) if entry.detail else None,
        size=entry.size,
        modified=modified,
        digest=entry.digest.hex() if entry.digest else None,
        width=own.width if own else None,
        height=own.height if own else None,
        sharpness=shots.sharpness(db, [own.content_id])[own.content_id] if own else None,
        duration=next((ms / 1000 for ms in videos.durations(db, [entry.content_id or 0]).values()), None),
        copies=tuple(sorted(as_path(file.path) for file in same if file is not own)),
        sidecars=tuple(as_path(folder + name) for name in (entry.sidecars or b"").split(b"\0") if name),
        text=entry.text,
        **hits.fields(db, [file_id], FileReport)[file_id] if file_id else _NO_FACTS,
    )


def facets(db: sqlite3.Connection, filters: Filters, top: int) -> Facets:
    filters = spelling.resolve(db, filters)
    said = [*unfinished.of_files(db), *job_kinds.FACTS.unfinished(db), *notices.about_filters(db, filters)]
    facts = [fact for fact in FACTS.values() if fact.facet]
    photos, counters = catalogue.counted(Selection(db, filters), facts)
    counts = {fact.facet: counter for fact, counter in zip(facts, counters, strict=True)}

    def listed(facet: str) -> tuple[Facet, ...]:
        counter = counts[facet]
        values = sorted(filter(None, counter))
        ordered = values[::-1] if facet == "years" else sorted(values, key=lambda each: -counter[each])[:top]
        return tuple(Facet(value=value, count=counter[value]) for value in ordered)

    lists = {facet: listed(facet) for facet in counts}
    return Facets(photos=photos, **lists, undated=counts["years"][None], notices=tuple(dict.fromkeys(said)))
