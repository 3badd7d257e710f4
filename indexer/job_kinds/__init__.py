"""The kinds of job. Each is a module here and a row below, and no other code asks which one it has."""

import sqlite3
from collections.abc import Iterable

from indexer.job_kinds import encode, facts, imported, sharpness, text
from indexer.job_kinds.kind import FollowUp
from indexer.job_kinds.kind import Kind as Kind

ENCODE = encode.Encode()
FOLLOW_UPS: tuple[FollowUp, ...] = (  # In the order in which a build does them.
    imported.ReadImported(),
    FACTS := facts.ReadFacts(),
    SHARPNESS := sharpness.MeasureSharpness(),
    TEXT := text.ReadText(),
)
KINDS: dict[str, Kind] = {kind.name: kind for kind in (ENCODE, *FOLLOW_UPS)}


def unfinished(db: sqlite3.Connection, kinds: Iterable[Kind] = KINDS.values()) -> list[str]:
    return list(dict.fromkeys(notice for kind in kinds for notice in kind.unfinished(db)))
