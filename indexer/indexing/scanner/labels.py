"""The x.txt, x.cls and x.json beside a loose x.jpg. There may be millions, so the names wait on disk."""

import pickle
import sqlite3
from collections.abc import Iterable

from indexer.sources import Location
from indexer.sources.fields import ENDINGS, holds_fields


def stem_of(name: bytes) -> bytes:
    return name.rpartition(b".")[0]


class Labels:
    """Those of one listing."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._is_empty = db, True
        db.execute(
            """CREATE TABLE labels (folder, stem, rank, name, location, PRIMARY KEY (folder, stem, rank))
               WITHOUT ROWID"""
        )

    def clear(self) -> None:
        if not self._is_empty:
            self._db.execute("DELETE FROM labels")
        self._is_empty = True

    def add(self, folder: bytes, found: Iterable[tuple[bytes, Location | None]]) -> None:
        """Other names are passed over."""
        rows = (
            (folder, stem, ENDINGS.index(name[len(stem) :].lower()), name, at and pickle.dumps(at))
            for name, at in found
            if holds_fields(name) and (stem := stem_of(name))
        )
        self._is_empty &= (
            self._db.executemany("INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?, ?)", rows).rowcount < 1
        )

    def are_in(self, folder: bytes) -> bool:
        query = "SELECT 1 FROM labels WHERE folder = ?"
        return not self._is_empty and bool(self._db.execute(query, (folder,)).fetchone())

    def of(self, folder: bytes, photo: bytes) -> dict[bytes, Location | None]:
        """The one that counts most is last."""
        query = "SELECT name, location FROM labels WHERE folder = ? AND stem = ? ORDER BY rank"
        return {
            name: at and pickle.loads(at) for name, at in self._db.execute(query, (folder, stem_of(photo)))
        }
