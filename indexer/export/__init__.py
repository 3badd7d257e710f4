"""Exports: streamed from one snapshot, and published whole or not at all."""

import json
import re
import struct
import zipfile
from pathlib import Path

from indexer import job_kinds
from indexer.export import destination
from indexer.export.rows import Rows, write_array
from indexer.report.errors import NoIndexError, UsageError
from indexer.report.messages import Command, Message
from indexer.report.results import ExportReport
from indexer.search import notices, spelling
from indexer.store import database, models, quarantine
from indexer.store.conditions import Filters

_ARRAYS = ["paths.npy", "vectors.npy", "offline.npy"]
_OF_EXTENSION = {".faiss": "faiss", ".index": "faiss", ".parquet": "parquet"}
_OTHER_FORMATS = re.compile(
    r"\.(csv|tsv|txt|json|jsonl|ndjson|xml|html?|ya?ml|xlsx?|ods|pdf|npy|pkl|pickle|pth?|safetensors|h5|hdf5?"
    r"|mat|pq|arrow|feather|avro|orc|lance|zarr|tfrecords?|[bfi]vecs|db|sql|sqlite3?|duckdb"
    r"|tar|tgz|gz|bz2|xz|zst|7z|zip|jpe?g|png|tiff?|webp)"
)


def export(index: Path, out: str, format: str | None, filters: Filters, moments: bool) -> ExportReport:
    if format is None:
        format = _format_of(out)
    if format == "npz":
        is_earlier, write = _is_npz, _write_npz
    elif format == "faiss":
        is_earlier, write = _is_faiss, _write_faiss
    elif format == "parquet":
        from indexer.export import parquet  # Only these two need pyarrow.

        is_earlier, write = parquet.is_earlier, parquet.write
    elif format == "clip-retrieval":
        from indexer.export import clip_retrieval

        is_earlier, write = clip_retrieval.is_earlier, clip_retrieval.write
    else:
        raise UsageError(f"There is no format called {format!r}. Use npz, parquet, faiss or clip-retrieval.")
    if moments and format not in ("npz", "parquet"):
        raise UsageError(f"The {format} format has no place for a moment's time. Use parquet or npz.")
    with database.snapshot(index) as db:
        path = destination.checked(out, index, f"{format} export", is_earlier)
        model = models.get(db, "active")
        filters = spelling.resolve(db, filters, only_known=True)
        said = [*job_kinds.unfinished(db), *quarantine.left_out(db, filters.folders)]
        said += notices.about_filters(db, filters)
        said += notices.about_sharpness(db) if format == "parquet" else []
        rows = Rows(db, model, filters, moments)
        with destination.explained(path):
            destination.remove_leftovers(path)
            written = write(path, rows, index)
    return ExportReport(
        format=format,
        files=tuple(written),
        rows=rows.count,
        dimensions=rows.dimensions,
        model=model.name if model else None,
        notices=tuple(dict.fromkeys(said)),
    )


def _format_of(out: str) -> str:
    if _OTHER_FORMATS.fullmatch(extension := Path(out).suffix.lower()):
        raise UsageError(
            f"{out} is named like a {extension} file, which export does not write. End the name in .npz, "
            ".parquet or .faiss, or say what to write with --format."
        )
    return _OF_EXTENSION.get(extension, "npz")


def _is_npz(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist() in (_ARRAYS, [*_ARRAYS, "at.npy"])
    except (zipfile.BadZipFile, IsADirectoryError):
        return False


def _write_npz(path: Path, rows: Rows, index: Path) -> list[Path]:
    """One file for `numpy.load`, without pickles."""
    paths = ([name for name, _ in page] for page in rows.files())
    offline = ([is_offline for _, is_offline in page] for page in rows.files())
    with destination.writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, dtype, shape, pages in (
            ("paths", f"<U{rows.longest_path}", (rows.count,), paths),
            ("vectors", "<f4", (rows.count, rows.dimensions), rows.vectors()),
            ("offline", "?", (rows.count,), offline),
            *[("at", "<f8", (rows.count,), rows.times())] * rows.moments,
        ):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, dtype, shape, pages)
    return [path]


def _is_faiss(path: Path) -> bool:
    return destination.head(path, 4) == b"IxFI" and _beside(path).is_file()


def _write_faiss(path: Path, rows: Rows, index: Path) -> list[Path]:
    """A flat inner-product index for `faiss.read_index`, and beside it a JSON list of each row's path."""
    if not rows.dimensions:
        raise NoIndexError(
            Message("The index has no model yet, and a FAISS file needs one. Run: ", Command("build"))
        )
    beside = destination.checked(_beside(path), index, "list of paths", _is_list_of_paths)
    with destination.staging_folder(path) as staging:
        with destination.writing(staging / "vectors", path) as file:
            file.write(_flat_header(rows.dimensions, rows.count))
            file.writelines(page.tobytes() for page in rows.vectors())
        with destination.writing(staging / "paths", beside) as file:
            file.write(b"[")
            for number, page in enumerate(rows.files()):
                lines = ",".join(f"\n{json.dumps(name)}" for name, _ in page)
                file.write(f"{',' if number else ''}{lines}".encode())
            file.write(b"\n]\n")
        # Two files cannot be renamed as one. In this order, old vectors never meet new paths.
        path.unlink(missing_ok=True)
        (staging / "paths").replace(beside)
        (staging / "vectors").replace(path)
    return [path, beside]


def _flat_header(dimensions: int, count: int) -> bytes:
    """Of an `IndexFlatIP`, whose rows follow. FAISS can only write an index that is whole in memory."""
    unused, is_trained, inner_product = 1 << 20, True, 0
    fields = dimensions, count, unused, unused, is_trained, inner_product, count * dimensions
    return struct.pack("<4siqqq?iQ", b"IxFI", *fields)


def _beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.paths.json")


def _is_list_of_paths(path: Path) -> bool:
    return destination.head(path, 3) in (b'[\n"', b"[\n]")
