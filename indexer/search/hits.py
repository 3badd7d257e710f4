"""From contents to hits: which copy stands for a photo."""

import contextlib
import os
import sqlite3
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from indexer.results import Hit
from indexer.store import photos
from indexer.store.photos import Copy
from indexer.store.scope import Filters


def describe(
    db: sqlite3.Connection, scores: Mapping[int, float], filters: Filters, *, by_date: bool = False
) -> list[Hit]:
    def preference(copy: Copy) -> tuple[bool, bool, bool, bytes]:
        outside = bool(filters.folders) and not copy.path.startswith(filters.folders)
        out_of_period = filters.period is not None and not filters.period.holds(copy.taken, copy.mtime_ns)
        return outside, copy.offline, out_of_period, copy.path

    copies = photos.copies_of(db, scores)
    found = [(score, sorted(copies[content], key=preference)) for content, score in scores.items()]
    if by_date:
        found.sort(key=lambda pair: _date(pair[1][0]), reverse=True)
    return [
        Hit(
            path=path_of(shown),
            score=score,
            offline=shown.offline,
            copies=tuple(map(path_of, others)),
            id=shown.id,
            width=shown.width,
            height=shown.height,
            taken=_taken(shown),
        )
        for score, (shown, *others) in found
    ]


def path_of(copy: Copy) -> Path:
    return Path(os.fsdecode(copy.path))


def _taken(copy: Copy) -> datetime | None:
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(copy.taken or "")
    return None


def _date(copy: Copy) -> datetime:
    with contextlib.suppress(OSError):  # Windows knows no local time before 1970.
        return _taken(copy) or datetime.fromtimestamp(copy.mtime_ns / 1e9)
    return datetime.min
