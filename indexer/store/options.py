"""What builds were told, and remember: for a root, or with None for the whole index."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from typing import Any


def own(db: sqlite3.Connection, root_id: int | None) -> dict[str, Any]:
    rows = db.execute("SELECT name, value FROM options WHERE root_id IS ?", (root_id,))
    return {name: json.loads(value) for name, value in rows}


def by_root(db: sqlite3.Connection) -> Mapping[int, dict[str, Any]]:
    found: dict[int, dict[str, Any]] = defaultdict(dict)
    for root_id, name, value in db.execute("SELECT root_id, name, value FROM options"):
        found[root_id][name] = json.loads(value)
    return found


def remember(db: sqlite3.Connection, root_id: int | None, given: Mapping[str, object]) -> None:
    """None forgets an option."""
    for name, value in given.items():
        db.execute("DELETE FROM options WHERE root_id IS ? AND name = ?", (root_id, name))
        if value is not None:
            db.execute("INSERT INTO options VALUES (?, ?, ?)", (root_id, name, json.dumps(value)))
