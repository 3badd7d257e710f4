"""Single numbers that one writer leaves for the next."""

import sqlite3


def get(db: sqlite3.Connection, name: str) -> int | None:
    row = db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
    return int(row[0]) if row else None


def leave(db: sqlite3.Connection, name: str, value: int) -> None:
    if get(db, name) != value:
        db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))
