"""From contents to hits: which file stands for a photo, and how a notebook shows it."""

import base64
import contextlib
import html
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from indexer.disk.paths import as_path
from indexer.facts.record import FACTS
from indexer.report.results import Hit
from indexer.report.units import format_time
from indexer.search.query import Sort
from indexer.store import browsing, catalogue, copies, lookup, samples, shots, videos
from indexer.store.conditions import Filters
from indexer.store.lookup import StoredFile
from indexer.store.selection import Selection

# From files' ids, each with a time in its video, and a size. None stands for one that cannot be shown.
Thumbnails = Callable[[Sequence[tuple[int, float | None]], int], list[bytes | None]]

_MOST_SHOWN = 60
_SIDE = 180
_BOX = f"width:{_SIDE}px;height:{_SIDE}px"


def describe(
    db: sqlite3.Connection,
    scores: Mapping[int, float],
    filters: Filters,
    *,
    sort: Sort = "score",
    matches: Mapping[int, bool] | None = None,
    vector_ids: Mapping[int, int] | None = None,
    stacked: Mapping[int, Sequence[int]] | None = None,
) -> list[Hit]:
    """The mappings are by content. A hit has the facts of the file that stands for it, so it needs one."""
    stacked = stacked or {}
    files = lookup.files_of(db, {*scores, *chain.from_iterable(stacked.values())})
    copied = [file.id for same in files.values() if len(same) > 1 for file in same]
    passing = Selection(db, filters).passing_files(copied) if copied else set()
    annotated = copies.with_sidecars(db, copied)  # Their stars and names would be lost with a bare copy.

    def preference(file: StoredFile) -> tuple[bool, bool, bool, bool, bytes]:
        outside = bool(filters.folders) and not file.path.startswith(filters.folders)
        return outside, file.offline, file.id not in passing, file.id not in annotated, file.path

    def stack(content: int) -> tuple[Path, ...]:
        others = (min(files[other], key=preference) for other in stacked.get(content, ()))
        return tuple(as_path(path) for _, path in sorted((file.taken or "", file.path) for file in others))

    ordered = {content: sorted(files[content], key=preference) for content in scores if content in files}
    known = fields(db, [shown.id for shown, *_ in ordered.values()], Hit)
    for content, duration_ms in videos.durations(db, ordered).items():
        at_ms = videos.time_of(db, vector_ids[content]) if vector_ids else videos.first_time(db, content)
        known[ordered[content][0].id] |= {"at": at_ms / 1000, "duration": duration_ms / 1000}
    sharpness = shots.sharpness(db, ordered)
    digests = browsing.digests(db, ordered)
    found = [
        Hit(
            path=as_path(shown.path),
            score=scores[content],
            offline=shown.offline,
            copies=tuple(as_path(file.path) for file in others),
            id=shown.id,
            digest=digests[content],
            width=shown.width,
            height=shown.height,
            sharpness=sharpness[content],
            match=matches[content] if matches else None,
            stack=stack(content),
            **known[shown.id],
        )
        for content, (shown, *others) in ordered.items()
    ]
    found.sort(key=lambda hit: -hit.score)  # A listing's scores are all equal, so it keeps its order.
    if sort == "sharpness":
        found.sort(key=lambda hit: (hit.sharpness is None, hit.sharpness))
    elif sort == "date":
        modified = {shown.id: _modified(shown) for shown, *_ in ordered.values()}
        found.sort(key=lambda hit: hit.taken or modified[hit.id], reverse=True)
    return found


def fields(db: sqlite3.Connection, file_ids: Sequence[int], result: type) -> dict[int, dict[str, Any]]:
    """Each file's companions, and those of its facts that the dataclass `result` has a field for."""
    known = catalogue.facts_of(db, file_ids, [name for name in FACTS if name in result.__annotations__])
    companions = catalogue.companions(db, file_ids)
    if "fields" in result.__annotations__:
        for file_id, found in samples.fields_of(db, known).items():
            known[file_id] = known[file_id] | {"fields": found}
    return {
        file_id: facts | {"companions": tuple(as_path(path) for _, path in companions.get(file_id, ()))}
        for file_id, facts in known.items()
    }


def _modified(file: StoredFile) -> datetime:
    with contextlib.suppress(OSError):  # Windows knows no local time before 1970.
        return datetime.fromtimestamp(file.mtime_ns / 1e9)
    return datetime.min


def caption(hit: Hit) -> str:
    return hit.path.name if hit.at is None else f"{hit.path.name} {format_time(hit.at)}"


def gallery(hits: Sequence[Hit], thumbnails: Thumbnails) -> str:
    shown = hits[:_MOST_SHOWN]
    figures = "".join(map(_figure, shown, thumbnails([(hit.id, hit.at) for hit in shown], 2 * _SIDE)))
    more = f"<p>and {len(hits) - len(shown):,} more</p>" if len(hits) > len(shown) else ""
    return f'<div style="display:flex;flex-wrap:wrap;gap:12px">{figures}</div>{more}'


def _figure(hit: Hit, jpeg: bytes | None) -> str:
    if jpeg is None:
        word = "offline" if hit.offline else "no preview"
        picture = f'<div style="{_BOX};display:grid;place-items:center;background:#8882">{word}</div>'
    else:
        address = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        picture = f'<img src="{address}" alt="" style="{_BOX};object-fit:contain">'
    return (
        f'<figure title="{_text(str(hit.path))}" style="margin:0;width:{_SIDE}px">{picture}'
        '<figcaption class="tex2jax_ignore mathjax_ignore" '
        'style="font-size:12px;overflow:hidden;text-overflow:ellipsis;white-space:nowrap">'
        f"<b>{hit.score:.3f}</b> {_text(caption(hit))}</figcaption></figure>"
    )


def _text(name: str) -> str:
    return html.escape(name.encode(errors="replace").decode())
