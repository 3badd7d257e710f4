"""The model that answers searches, and the one that is being switched to."""

import sqlite3
from typing import Literal, NamedTuple

Role = Literal["active", "target"]


class StoredModel(NamedTuple):
    id: int
    name: str
    fingerprint: str
    dimensions: int
    is_fallback: bool
    precision: str | None
    revisions: str = ""


def get(db: sqlite3.Connection, role: Role) -> StoredModel | None:
    query = f"SELECT {', '.join(StoredModel._fields)} FROM models WHERE role = ?"
    row = db.execute(query, (role,)).fetchone()
    return StoredModel._make(row) if row else None


def being_built(db: sqlite3.Connection) -> StoredModel | None:
    return get(db, "target") or get(db, "active")


def choose(db: sqlite3.Connection, name: str, fingerprint: str, dimensions: int, is_fallback: bool) -> bool:
    """Makes this the model that builds encode for. True if that was another until now."""
    before = being_built(db)
    db.execute("DELETE FROM models WHERE role = 'target' AND fingerprint != ?", (fingerprint,))
    db.execute(
        """INSERT INTO models (role, name, fingerprint, dimensions, is_fallback) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (fingerprint)
           DO UPDATE SET name = excluded.name, is_fallback = excluded.is_fallback""",
        ("target" if before else "active", name, fingerprint, dimensions, is_fallback),
    )
    return before is not None and before.fingerprint != fingerprint


def note_revisions(db: sqlite3.Connection, fingerprint: str, revisions: str) -> None:
    query = "UPDATE models SET revisions = ?1 WHERE fingerprint = ?2 AND ?1 NOT IN ('', revisions)"
    db.execute(query, (revisions, fingerprint))


def note_precision(db: sqlite3.Connection, model_id: int, precision: str) -> None:
    db.execute("UPDATE models SET precision = ? WHERE id = ?", (precision, model_id))


def left_behind(db: sqlite3.Connection, active: StoredModel, target: StoredModel) -> int:
    """The files that search finds now, and would not find if the target took over."""
    (count,) = db.execute(
        """SELECT count(*) FROM encode_jobs JOIN files ON files.id = file_id
           WHERE EXISTS (SELECT 1 FROM vectors WHERE content_id = files.content_id AND model_id = ?)
             AND NOT EXISTS (SELECT 1 FROM vectors WHERE content_id = files.content_id AND model_id = ?)""",
        (active.id, target.id),
    ).fetchone()
    return int(count)


def promote_target(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM models WHERE role = 'active'")
    db.execute("UPDATE models SET role = 'active'")
