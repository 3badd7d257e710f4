"""All that the index knows of one file, and how often each fact occurs in it."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from indexer.decode import has_video_name
from indexer.disk.paths import as_path, split
from indexer.facts.pairing import may_be_sidecar
from indexer.report.errors import PathError
from indexer.report.messages import Command, Message
from indexer.report.results import Facet, Facets, FileReport
from indexer.search import filters, hits
from indexer.store import catalogue, lookup, unfinished, videos
from indexer.store.quarantine import as_message
from indexer.store.selection import Selection


def _not_indexed(path: str) -> Message:
    if may_be_sidecar(name := os.fsencode(os.path.basename(path))):
        return Message(f"{path} is a sidecar. Name its photo, whose facts include what it says.")
    build = Command("build", os.path.dirname(path), *["--videos"] * has_video_name(name))
    return Message(f"{path} is not in the index. Add it, or see why it is skipped, with: ", build)


def show(db: sqlite3.Connection, path: str) -> FileReport:
    # An archive's own verdict is kept under no name, within it.
    if not (found := filters.indexed_file(db, path) or filters.indexed_file(db, os.path.join(path, ""))):
        if os.path.isdir(path) or filters.known_folder(db, path):
            raise PathError(
                Message(f"{path} is a folder or an archive. To sum it up: ", Command("facets", "--in", path))
            )
        if os.path.lexists(path):
            raise PathError(_not_indexed(path))
        raise PathError(f"{path} is neither in the index nor on disk. Check its name.")
    return report(db, *found)


def report(db: sqlite3.Connection, file_id: int, stored_path: bytes) -> FileReport:
    entry = catalogue.entry(db, file_id)
    same = lookup.files_of(db, [entry.content_id])[entry.content_id] if entry.content_id else []
    own = next((file for file in same if file.id == file_id), None)
    facts, _ = catalogue.of_files(db, [file_id]).get(file_id, hits.NO_FACTS)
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
        duration=next((ms / 1000 for ms in videos.durations(db, [entry.content_id or 0]).values()), None),
        copies=tuple(sorted(as_path(file.path) for file in same if file is not own)),
        sidecars=tuple(as_path(folder + name) for name in (entry.sidecars or b"").split(b"\0") if name),
        lens=facts.lens,
        title=facts.title,
        caption=facts.caption,
        text=entry.text,
        **hits.fields(db, {file_id: own.taken if own else None})[file_id],
    )


def facets(db: sqlite3.Connection, given: filters.Given, top: int) -> Facets:
    wanted, notices = filters.resolve(db, given)
    notices = list(dict.fromkeys([*unfinished.of_files(db), *unfinished.of_facts(db), *notices]))
    places, cameras, tags, years, kinds = (Counter[str]() for _ in range(5))
    counts = catalogue.counted(Selection(db, 0, wanted))
    for copies, count in counts.items():
        for counter, values in zip(
            (places, cameras, tags, years, kinds), zip(*copies, strict=True), strict=True
        ):
            for value in _levels(values) if counter is tags else set(filter(None, values)):
                counter[value] += count

    def commonest(counter: Counter[str]) -> tuple[Facet, ...]:
        ordered = sorted(counter, key=lambda value: (-counter[value], value))[:top]
        return tuple(Facet(value=value, count=counter[value]) for value in ordered)

    return Facets(
        photos=counts.total(),
        places=commonest(places),
        cameras=commonest(cameras),
        tags=commonest(tags),
        years=tuple(Facet(value=year, count=years[year]) for year in sorted(years, reverse=True)),
        kinds=commonest(kinds),
        notices=tuple(notices),
    )


def _levels(lists: Iterable[str | None]) -> set[str]:
    return {level for tags in filter(None, lists) for tag in json.loads(tags) for level in tag.split("|")}
