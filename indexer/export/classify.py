"""Each picture's best label, from the vectors that the index has."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from indexer.disk.paths import as_path
from indexer.export import destination, missing_from
from indexer.export.rows import Rows
from indexer.report.errors import ModelError, UsageError
from indexer.report.messages import Command, Message, Option
from indexer.report.results import ExportReport, Found, Label
from indexer.search import blas, notices, spelling
from indexer.search.encoders import Encoders
from indexer.sources.lists import Listed, lines_of
from indexer.store import database, models
from indexer.store.conditions import Filters

_MARK = {b"written_by": b"indexer classify"}
_SCORES_AT_ONCE = 1 << 22

Page = list[tuple[str, str, float]]  # Path, label and score.


def checked(given: Listed) -> list[str]:
    lines = lines_of(given, "--labels") if isinstance(given, str | bytes | os.PathLike) else list(given)
    if not all(isinstance(line, str) for line in lines):
        raise UsageError(Message(Option("--labels"), " takes a file's name, or a list of texts."))
    labels = dict.fromkeys(" ".join(str(line).split()) for line in lines)
    if garbled := next(filter(re.compile("[\ud800-\udfff]").search, labels), None):
        raise UsageError(f"The label {garbled[:80]} is not in UTF-8. Save the file as UTF-8.")
    if len(found := [label for label in labels if label]) < 2:
        raise UsageError(Message(Option("--labels"), " needs two labels or more. Give one a line."))
    return found


def classify(
    index: Path, labels: Sequence[str], out: str | None, filters: Filters
) -> Found[Label] | ExportReport:
    if out and not out.lower().endswith(".parquet"):
        raise UsageError(
            Message(Option("--out"), f" writes Parquet, and {out} is not named so. End it in .parquet.")
        )
    with database.snapshot(index) as db:
        path = destination.checked(out, index, "table of labels", _is_earlier) if out else None
        if (model := models.get(db, "active")) is None:
            raise ModelError(Message("The index has no model yet. Run: ", Command("build", "FOLDER")))
        filters = spelling.resolve(db, filters, only_known=True)
        rows, encoders = Rows(db, model, filters, moments=False), Encoders(model)
        said = _notices(db, filters, encoders, labels)
        pages = _pages(rows, encoders, labels)
        if path is None:
            found = (row for page in pages for row in page)
            return Found((Label(path=as_path(os.fsencode(p)), label=w, score=s) for p, w, s in found), said)
        with destination.explained(path):
            destination.remove_leftovers(path)
            _write(path, pages)
    return ExportReport(
        format="parquet", files=(path,), rows=rows.count, dimensions=0, model=model.name, notices=said
    )


def _notices(
    db: sqlite3.Connection, filters: Filters, encoders: Encoders, labels: Sequence[str]
) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*missing_from(db, filters), *notices.about_script(encoders.model, labels)]))


def _pages(rows: Rows, encoders: Encoders, labels: Sequence[str]) -> Iterator[Page]:
    with blas.one_thread():
        of_labels = encoders.texts(labels)
    step = max(1, _SCORES_AT_ONCE // len(labels))
    for files, vectors in zip(rows.files(), rows.vectors(), strict=True):
        page: Page = []
        for start in range(0, len(files), step):
            scores = vectors[start : start + step] @ of_labels.T
            best = zip(files[start:], scores.argmax(1).tolist(), scores.max(1).tolist(), strict=False)
            page += ((path, labels[number], score) for (path, _), number, score in best)
        yield page


def _is_earlier(path: Path) -> bool:
    from indexer.export import parquet

    return parquet.metadata_of(path) == _MARK


def _write(path: Path, pages: Iterator[Page]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from indexer.export.parquet import as_text

    schema = pa.schema([("path", pa.string()), ("label", pa.string()), ("score", pa.float32())], _MARK)
    with destination.writing(path) as file, pq.ParquetWriter(file, schema) as writer:
        for page in pages:
            paths, labels, scores = zip(*page, strict=True)
            writer.write_table(
                pa.table([[as_text(os.fsencode(p)) for p in paths], labels, scores], schema=schema)
            )
