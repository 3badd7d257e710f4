"""Many rows in one statement. SQLite journals each statement by itself, which costs more than a row does."""

import itertools
import json
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

_MOST_ROWS = 128


def execute(db: sqlite3.Connection, statement: str, rows: Sequence[Sequence[object]]) -> list[Any]:
    """Runs `statement` for all rows, which go where it says `{rows}`. Returns what it selects."""
    selected, start = [], 0
    while left := len(rows) - start:
        # Powers of two, so that a few prepared statements serve every length.
        count = min(_MOST_ROWS, 1 << left.bit_length() - 1)
        row = f"({','.join('?' * len(rows[0]))})"
        values = list(itertools.chain.from_iterable(rows[start : start + count]))
        selected += db.execute(statement.replace("{rows}", ",".join([row] * count)), values).fetchall()
        start += count
    return selected


def for_keys(db: sqlite3.Connection, statement: str, keys: Iterable[object]) -> list[Any]:
    """The same for a statement with `IN ({rows})`."""
    return execute(db, statement, [(key,) for key in keys])


def select(db: sqlite3.Connection, query: str, ids: Iterable[int], *more: object) -> sqlite3.Cursor:
    """Runs a query whose first parameter is that of `json_each(?)`."""
    return db.execute(query, (json.dumps(list(ids)), *more))
