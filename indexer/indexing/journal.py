"""Keeps one build's entry in the history, from before its first change to after its last."""

import contextlib
import sqlite3
from collections.abc import Iterator

from indexer.indexing.reporter import Reporter
from indexer.report.errors import IndexerError, StoppedError
from indexer.store import history


@contextlib.contextmanager
def recording(
    db: sqlite3.Connection, roots: list[bytes], reporter: Reporter, *, only_changes: bool = False
) -> Iterator[None]:
    """With `only_changes`, a build that did nothing leaves no entry."""
    build_id = history.begin(db, roots)
    db.commit()
    reporter.save_counts = lambda: history.update(db, build_id, reporter.counts())
    try:
        yield
    except IndexerError as error:
        with contextlib.suppress(sqlite3.Error):  # On a full disk, it will read as killed.
            db.rollback()
            history.end(db, build_id, "stopped" if isinstance(error, StoppedError) else "failed", str(error))
            db.commit()
        raise
    reporter.save_counts()
    if only_changes and not reporter.changes():
        history.discard(db, build_id)
    history.end(db, build_id, "done", None)
    db.commit()
