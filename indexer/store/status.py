"""The index, in files."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from indexer.disk.paths import as_path
from indexer.report.messages import Command, Message
from indexer.report.results import Root, Status
from indexer.spec.model_names import BASIC_MODEL, DEFAULT_NAME, FALLBACK_NAME
from indexer.store import jobs, lock, models, options, quarantine, roots, unfinished
from indexer.workers import scoreboard

FALLBACK_NOTICE = Message(
    f"The default model could not be had, so this index uses {FALLBACK_NAME}, which knows only English. "
    "To try the default again: ",
    Command("build", "--model", DEFAULT_NAME),
)
BASIC_NOTICE = Message(
    f"This index uses {BASIC_MODEL}, which finds far less than today's models. Move up with: ",
    Command("build", "--model", DEFAULT_NAME),
    f" (or --model {FALLBACK_NAME}, if the model hub refuses that one)",
)
_STATES = ("indexed", "pending", "quarantined", "offline")


def read(db: sqlite3.Connection, folder: Path, follow_ups: Iterable[str], *, building: bool) -> Status:
    """`follow_ups` are the notices of the kinds of job whose files do not count as pending."""
    counts = _counts(db)
    listed = tuple(
        Root(
            path=as_path(root.path),
            online=not root.offline,
            exclude=root.globs,
            indexed=counts[root.id, "indexed"],
            pending=counts[root.id, "pending"],
            quarantined=counts[root.id, "quarantined"],
            offline=counts[root.id, "offline"],
            **vars(root.options),
        )
        for root in roots.listed(db)
    )
    active, target = models.get(db, "active"), models.get(db, "target")
    notices: list[str] = []
    if active and target:
        notices.append(
            Message(
                f"Switching to {target.name}. Until a build completes that, searches use {active.name} and "
                "miss new photos. To call it off: ",
                Command("build", "--model", active.name),
            )
        )
    elif active and active.name == BASIC_MODEL:
        notices.append(BASIC_NOTICE)
    elif active and active.is_fallback:
        notices.append(FALLBACK_NOTICE)
    if not building:  # While one runs, `building` says it.
        notices += unfinished.of_scans(db)
    notices += follow_ups
    totals: dict[str, Any] = {state: sum(getattr(root, state) for root in listed) for state in _STATES}
    return Status(
        model=active.name if active else None,
        roots=listed,
        in_flight=_in_flight(db, folder, building),
        building=building,
        watching=lock.is_watched(folder),
        precision=active.precision if active else None,
        target_model=target.name if target else None,
        fallback=bool(active and active.is_fallback),
        notices=tuple(notices),
        **totals,
        **options.own(db, None),
    )


def _in_flight(db: sqlite3.Connection, folder: Path, building: bool) -> tuple[Path, ...]:
    """The files that are being decoded, and the suspects. After a death, all that the next build will try."""
    rows = db.execute(
        """SELECT file_id, state, folders.path, name FROM jobs INDEXED BY jobs_in_hand
           JOIN files ON files.id = file_id JOIN folders ON folders.id = folder_id
           WHERE state != 'pending' ORDER BY file_id"""
    ).fetchall()
    named = scoreboard.steps_by_job(folder) if building else None  # A build has moved on since the snapshot.
    are_open = jobs.open_now(folder, {row[0] for row in rows}) if named is None else named
    chosen = (path + name for job_id, state, path, name in rows if state != "claimed" or job_id in are_open)
    return tuple(map(as_path, dict.fromkeys(chosen)))


def _counts(db: sqlite3.Connection) -> Counter[tuple[int, str]]:
    counts: Counter[tuple[int, str]] = Counter()
    for root_id, offline, count in db.execute(
        """SELECT root_id, offline, sum((SELECT count(*) FROM files WHERE folder_id = folders.id))
           FROM folders GROUP BY 1, 2"""
    ):
        counts[root_id, "offline" if offline else "indexed"] = count
    for root_id, count in db.execute(
        """SELECT root_id, count(*) FROM encode_jobs CROSS JOIN files ON files.id = file_id
           JOIN folders ON folders.id = folder_id WHERE NOT offline GROUP BY 1"""
    ):
        counts[root_id, "pending"] = count
        counts[root_id, "indexed"] -= count
    for root_id, count, of_files in db.execute(
        f"SELECT root_id, count(*), sum(name != X'') FROM {quarantine.ALL} WHERE NOT offline GROUP BY 1"
    ):
        counts[root_id, "quarantined"] = count
        counts[root_id, "indexed"] -= of_files
    return counts
