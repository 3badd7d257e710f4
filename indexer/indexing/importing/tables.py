"""Reads vectors that were made elsewhere, and checks every row. It runs as a child, as all parsers do."""

import contextlib
import os
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from indexer.report.errors import IndexerError, PathError
from indexer.report.messages import Command, Message
from indexer.store.imports import Photo
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

MODULE = "indexer.indexing.importing.tables"
_PAGE = 2048
_AGAIN = "Copy or export it again."
_LONGEST_VIDEO = 10**9


class About(NamedTuple):
    """What a source says of itself. A clip-retrieval folder does not name its model."""

    dimensions: int
    rows: int
    model: str | None = None
    fingerprint: str | None = None


def _read(source: Path) -> Iterator[About | list[Photo]]:
    about, rows = _folder(source) if source.is_dir() else _export(source)
    yield about
    runs = (list(same) for _, same in groupby(rows, lambda row: (row.path, row.digest)))
    photos = (photo for run in runs for photo in _joined(run))
    while page := list(islice(photos, _PAGE)):
        yield page


def _joined(rows: list[Photo]) -> list[Photo]:
    """A video has a row for each moment. Rows of one time merely have the same name."""
    moments = {at: vector for row in rows for at, vector in row.moments.items()}
    return rows if len(moments) == 1 else [rows[0]._replace(moments=moments)]


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, ValueError, TypeError, EOFError, OverflowError) as error:
        if isinstance(error, IndexerError):
            raise
        if isinstance(error, OSError) and error.errno:
            raise PathError(
                f"Cannot read {path} ({error.strerror}). Check its name and permissions."
            ) from None
        raise PathError(f"{path} is cut short or damaged ({str(error)[:200]}). {_AGAIN}") from None


def _schema(path: Path) -> tuple[Any, int]:
    import pyarrow.parquet as pq

    with _reading(path), path.open("rb") as file:
        table = pq.ParquetFile(file)
        return table.schema_arrow, table.metadata.num_rows


def _batches(path: Path, wanted: list[str]) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        columns = [name for name in wanted if name in table.schema_arrow.names]
        yield from table.iter_batches(_PAGE, columns=columns, use_threads=False)


def _column(batch: Any, name: str) -> list[Any]:
    return batch[name].to_pylist() if name in batch.schema.names else [None] * len(batch)


def _export(path: Path) -> tuple[About, Iterator[Photo]]:
    if path.is_file():
        with _reading(path), path.open("rb") as file:
            if not b"PAR1".startswith(file.read(4)):
                raise _not_a_source(path, "it is no Parquet file")
    schema, count = _schema(path)
    said = {
        key.decode(errors="replace"): text.decode(errors="replace")
        for key, text in (schema.metadata or {}).items()
    }
    if missing := [name for name in ("path", "vector") if name not in schema.names]:
        raise _not_a_source(path, f"it has no column {missing[0]}")
    if not str(getattr(schema.field("vector").type, "value_type", "")).endswith(("float", "double")):
        raise _not_a_source(path, "its column vector has no lists of numbers")
    with _reading(path):  # A tool that rewrites the table may have lost the length from the column's type.
        first = next(_batches(path, ["vector"]), None)
        dimensions = len(first["vector"][0].as_py() or ()) if first else 0

    def rows() -> Iterator[Photo]:
        done = 0
        with _reading(path):
            for batch in _batches(path, ["path", "vector", "digest", "width", "height", "taken", "at"]):
                vectors = _stored(path, done, _matrix(path, done, batch["vector"], dimensions))
                names = ("path", "digest", "width", "height", "taken", "at")
                for vector, *row in zip(vectors, *(_column(batch, name) for name in names), strict=True):
                    done += 1
                    yield _photo(path, done, vector, *row)

    return About(dimensions, count, said.get("model") or None, said.get("fingerprint") or None), rows()


def _matrix(path: Path, done: int, lists: Any, dimensions: int) -> Any:
    import pyarrow.compute as pc

    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    for row in np.flatnonzero(lengths != dimensions)[:1]:
        raise _bad_row(
            path, done + row + 1, f"has {lengths[row]:,} numbers, and the first has {dimensions:,}"
        )
    return lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), dimensions)


def _folder(folder: Path) -> tuple[About, Iterator[Photo]]:
    arrays, tables = (
        {
            int(name[1]): path
            for path in (folder / part).glob("*")
            if (name := re.fullmatch(pattern, path.name))
        }
        for part, pattern in (("img_emb", r"img_emb_(\d+)\.npy"), ("metadata", r"metadata_(\d+)\.parquet"))
    )
    if not arrays:
        raise _not_a_source(folder, "it has no img_emb/img_emb_0.npy")
    for number in sorted(arrays.keys() ^ tables.keys()):
        alone = arrays.get(number) or tables[number]
        raise PathError(
            f"{alone} lacks its partner in {'metadata' if number in arrays else 'img_emb'}. {_AGAIN}"
        )
    shards = [(arrays[number], tables[number]) for number in sorted(arrays)]
    shapes = [_shape(*shard) for shard in shards]
    for (array, _), (_, length) in zip(shards, shapes, strict=True):
        if length != shapes[0][1]:
            raise PathError(
                f"The vectors in {array} have {length:,} numbers, and those in {shards[0][0].name} have "
                f"{shapes[0][1]:,}. Import each model's vectors into an index of its own."
            )
    rows = (photo for shard in shards for photo in _shard(*shard))
    return About(shapes[0][1], sum(count for count, _ in shapes)), rows


def _mapped(array: Path) -> Any:
    with _reading(array):
        return np.lib.format.open_memmap(array, "r")


def _shape(array: Path, table: Path) -> tuple[int, int]:
    vectors, (schema, count) = _mapped(array), _schema(table)
    if vectors.ndim != 2 or vectors.dtype.kind != "f":
        raise _not_a_source(array, "it does not hold rows of floating-point numbers")
    if "image_path" not in schema.names:
        raise _not_a_source(table, "it has no column image_path")
    if len(vectors) != count:
        raise PathError(f"{array} has {len(vectors):,} rows, and {table} has {count:,}. {_AGAIN}")
    return count, vectors.shape[1]


def _shard(array: Path, table: Path) -> Iterator[Photo]:
    done = 0
    with _reading(table):
        for batch in _batches(table, ["image_path", "image_path_bytes", "width", "height"]):
            # Mapped anew, to stay small.
            vectors = _stored(array, done, _mapped(array)[done : done + len(batch)])
            columns = (_column(batch, name) for name in ("image_path_bytes", "image_path", "width", "height"))
            for vector, exact, path, *size in zip(vectors, *columns, strict=True):
                done += 1
                yield _photo(table, done, vector, exact or path, None, *size)


def _stored(path: Path, done: int, vectors: Any) -> list[bytes]:
    """As the index keeps them."""
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(rows := vectors.astype(np.float64), axis=1)
    for row in np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))[:1]:
        fault = "has a vector of zeros" if lengths[row] == 0 else "has a number that is not finite"
        raise _bad_row(path, done + row + 1, fault)
    return list(map(bytes, np.ascontiguousarray(rows / lengths[:, None], "<f2")))


def _photo(
    table: Path,
    row: int,
    vector: bytes,
    path: object,
    digest: object,
    width: object,
    height: object,
    taken: object = None,
    at: object = None,
) -> Photo:
    name = os.fsencode(path) if isinstance(path, str | bytes) else b""
    if b"\0" in name or os.path.basename(name) in (b"", b".", b".."):
        raise _bad_row(table, row, "has no file's path")
    if digest is not None and not (isinstance(digest, str) and re.fullmatch("[0-9a-f]{64}", digest)):
        raise _bad_row(table, row, "has a digest that is not 64 hexadecimal digits")
    if at is not None and not (isinstance(at, int | float) and 0 <= at < _LONGEST_VIDEO):
        raise _bad_row(table, row, "has a time that no video has")
    return Photo(
        name,
        bytes.fromhex(digest) if digest else None,
        _pixels(width),
        _pixels(height),
        taken.replace(tzinfo=None).isoformat(" ", "seconds") if isinstance(taken, datetime) else None,
        {round((at or 0) * 1000): vector},
    )


def _pixels(side: object) -> int:
    return int(side) if isinstance(side, int | float) and 0 < side < 1 << 31 else 0


def _bad_row(path: Path, row: Any, fault: str) -> PathError:
    return PathError(f"Row {row:,} of {path} {fault}. Take that row out, or make the vectors again.")


def _not_a_source(path: Path, cause: str) -> PathError:
    return PathError(
        Message(
            f"Cannot import {path}: {cause}. Give a folder that clip-retrieval wrote, or the file from: ",
            Command("export", "OUT.parquet"),
        )
    )


def main(channel: Channel) -> None:
    """A source starts its reading anew, and None asks for the next page. An empty one ends it."""
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    pages: Iterator[About | list[Photo]] = iter(())
    while True:
        if source := channel.receive():
            pages = _read(source)
        try:
            channel.send(next(pages, []))
        except IndexerError as error:
            channel.send(error)


if __name__ == "__main__":
    from indexer.indexing.importing import tables  # Under its own name, which its answers carry.

    serve(tables.main)
