"""Exports: streamed from one snapshot, and published whole or not at all."""

import json
import re
import sqlite3
import struct
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from indexer import job_kinds
from indexer.export import destination
from indexer.export.rows import Rows, write_array
from indexer.report.errors import NoIndexError, PathError, UsageError
from indexer.report.messages import Command, Message
from indexer.report.results import ExportReport, Progress
from indexer.report.units import count_of
from indexer.search import notices, query, spelling
from indexer.sources import fields
from indexer.store import database, models, quarantine, samples
from indexer.store.conditions import Filters

if TYPE_CHECKING:
    from indexer.export.captions import Scorer
    from indexer.sources.lists import Listed

_FORMATS = "npz", "parquet", "faiss", "clip-retrieval", "webdataset"
_ARRAYS = ["paths.npy", "vectors.npy", "offline.npy"]
_OF_EXTENSION = {".faiss": "faiss", ".index": "faiss", ".parquet": "parquet"}
_OTHER_FORMATS = re.compile(
    r"\.(csv|tsv|txt|json|jsonl|ndjson|xml|html?|ya?ml|xlsx?|ods|pdf|npy|pkl|pickle|pth?|safetensors|h5|hdf5?"
    r"|mat|pq|arrow|feather|avro|orc|lance|zarr|tfrecords?|[bfi]vecs|db|sql|sqlite3?|duckdb"
    r"|tar|tgz|gz|bz2|xz|zst|7z|zip|jpe?g|png|tiff?|webp)"
)


class Options(NamedTuple):
    """The keywords of `Index.export`."""

    format: str | None
    moments: bool
    files_from: "Listed | None"
    with_: str | None
    device: str
    shard_size: int | None
    progress: Callable[[Progress], None]


def export(index: Path, out: str, filters: Filters, options: Options) -> ExportReport:
    format, shards, scorer = _checked_format(out, options), None, None
    write: Callable[[Path, Rows, Path], list[Path]]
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
        from indexer.export import webdataset

        is_earlier = webdataset.is_earlier
    with database.snapshot(index) as db:
        path = destination.checked(out, index, f"{format} export", is_earlier)
        model = models.get(db, "active")
        filters = spelling.resolve(db, filters, only_known=True)
        said = missing_from(db, filters)
        if options.files_from is not None:
            from indexer.export import listed

            filters, unknown = listed.narrowed(db, filters, options.files_from)
            said += unknown
        if format == "parquet":
            said += [*notices.about_sharpness(db), *notices.about_fields(db)]
        rows = Rows(db, model, filters, options.moments)
        if options.with_:
            scorer = _scorer(db, rows, options)
            write = partial(parquet.write, scorer=scorer)
        with destination.explained(path):
            destination.remove_leftovers(path)
            if format == "webdataset":
                _require_parts(db, filters)
                if all(is_offline for page in rows.files() for _, is_offline in page):
                    cause = "All of these samples are offline" if rows.count else "No sample was chosen"
                    why = (Message(" ", notice) for notice in said)
                    raise UsageError(Message(f"{cause}, so nothing was written to {path}.", *why))
                shards = webdataset.Shards(
                    path, options.shard_size or webdataset.SHARD_SAMPLES, options.progress
                )
                written = shards.write(db, rows)
            else:
                written = write(path, rows, index)
    said += shards.notices if shards else rows.notices
    if scorer and scorer.uncaptioned:
        said.append(
            f"The caption_score is null for {count_of(scorer.uncaptioned, 'picture')} without a caption."
        )
    return ExportReport(
        format=format,
        files=tuple(written),
        rows=shards.written if shards else rows.count,
        dimensions=rows.dimensions,
        model=model.name if model else None,
        notices=tuple(dict.fromkeys(said)),
    )


def missing_from(db: sqlite3.Connection, filters: Filters) -> list[str]:
    """Notices for all that is made of the files that pass these filters, which are resolved."""
    return [
        *job_kinds.unfinished(db),
        *quarantine.left_out(db, filters.folders),
        *notices.about_filters(db, filters),
    ]


def _checked_format(out: str, options: Options) -> str:
    format = _format_of(out) if options.format is None else options.format
    if format not in _FORMATS:
        raise UsageError(
            f"There is no format called {format!r}. Use {', '.join(_FORMATS[:-1])} or {_FORMATS[-1]}."
        )
    if options.moments and format not in ("npz", "parquet"):
        raise UsageError(f"The {format} format has no place for a moment's time. Use parquet or npz.")
    if options.with_ not in (None, "caption_score"):
        raise UsageError(f"--with cannot be {options.with_!r}. Give caption_score.")
    if options.with_ and format != "parquet":
        raise UsageError(f"The {format} format has no place for caption_score. Use parquet.")
    if (size := options.shard_size) is not None:
        if format != "webdataset":
            raise UsageError("--shard-size is an option of --format webdataset. Add that, or leave it out.")
        query.whole_number(size, "--shard-size", 1)
    return format


def _scorer(db: sqlite3.Connection, rows: Rows, options: Options) -> "Scorer":
    from indexer.export.captions import Scorer

    if not (rows.model and any(fields.caption(sample) for page in rows.fields() for sample in page)):
        cause = "None of these pictures has a caption: a .txt beside it, or a field called caption or text."
        raise UsageError(Message(f"{cause} ", *notices.about_fields(db) or ["Leave out --with."]))
    return Scorer(rows.model, options.device, rows.count, options.progress)


def _require_parts(db: sqlite3.Connection, filters: Filters) -> None:
    if count := samples.unread_archives(db, filters.folders, only_online=True):
        cause = f"The index does not know yet which parts the samples in {count_of(count, 'archive')} have. "
        raise PathError(Message(cause, "Export again after: ", Command("build")))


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
    values = dimensions, count, unused, unused, is_trained, inner_product, count * dimensions
    return struct.pack("<4siqqq?iQ", b"IxFI", *values)


def _beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.paths.json")


def _is_list_of_paths(path: Path) -> bool:
    return destination.head(path, 3) in (b'[\n"', b"[\n]")
