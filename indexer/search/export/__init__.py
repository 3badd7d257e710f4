"""Exports: streamed from one snapshot, and published whole or not at all. A module for each format."""

import importlib
from pathlib import Path

from indexer.errors import UsageError
from indexer.results import ExportReport
from indexer.search import destination
from indexer.search.export.rows import Rows
from indexer.store import database, models

_MODULES = {"npz": "npz", "faiss": "faiss_file", "clip-retrieval": "clip_retrieval"}


def export(index: Path, out: str, format: str) -> ExportReport:
    if format not in _MODULES:
        raise UsageError(f"There is no format called {format!r}. Use npz, faiss or clip-retrieval.")
    writer = importlib.import_module(f"{__name__}.{_MODULES[format]}")
    with database.snapshot(index) as db:
        path = destination.checked(out, index, f"{format} export", writer.is_earlier)
        model = models.get(db, "active")
        rows = Rows(db, model)
        with destination.explained(path):
            destination.remove_leftovers(path)
            written = writer.write(path, rows, index)
    return ExportReport(
        format=format,
        files=tuple(written),
        rows=rows.count,
        dimensions=rows.dimensions,
        model=model.name if model else None,
    )
