"""One table with a row for each file, which joins to a dataset's labels by `key` or by `path`."""

import contextlib
import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from indexer import __version__
from indexer.disk.paths import shown
from indexer.export import destination
from indexer.export.rows import Rows
from indexer.store.catalogue import as_datetime

_WRITTEN_BY = b"indexer"
_PAGES_A_GROUP = 4


def metadata_of(path: Path) -> dict[bytes, bytes]:
    if path.is_file():
        with path.open("rb") as file, contextlib.suppress(pa.ArrowException, OSError):
            return pq.read_schema(file).metadata or {}
    return {}


def is_earlier(path: Path) -> bool:
    return (metadata := metadata_of(path)).get(b"written_by") == _WRITTEN_BY and b"model" in metadata


def write(path: Path, rows: Rows, index: Path) -> list[Path]:
    about = {"written_by": _WRITTEN_BY, "version": __version__, "dimensions": str(rows.dimensions)}
    about["model"] = _text(os.fsencode(rows.model.name)) if rows.model else ""
    about["fingerprint"] = rows.model.fingerprint if rows.model else ""
    about["PANDAS_ATTRS"] = json.dumps({name: about[name] for name in ("model", "fingerprint")})
    columns = {"path": pa.string(), "digest": pa.string(), "width": pa.int32(), "height": pa.int32()}
    columns |= {"taken": pa.timestamp("ms"), "offline": pa.bool_()}
    columns |= {"vector": pa.list_(pa.float32(), rows.dimensions or -1), "key": pa.string()}
    columns |= {"sharpness": pa.float64()}
    columns |= {"at": pa.float64()} if rows.moments else {}
    times = rows.times()
    schema = pa.schema(columns.items(), about)
    with destination.writing(path) as file, pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        group = []
        for page, vectors in zip(rows.described(), rows.vectors(), strict=True):
            paths, offline, digests, widths, heights, dates, keys, sharpness = zip(*page, strict=True)
            values = [
                [_text(os.fsencode(shown(name))) for name in paths],
                [digest.hex() for digest in digests],
                widths,
                heights,
                list(map(as_datetime, dates)),
                list(map(bool, offline)),
                pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), rows.dimensions),
                [_text(key) if key else None for key in keys],
                sharpness,
            ]
            values += [next(times)] if rows.moments else []
            group.append(pa.table(dict(zip(columns, values, strict=True)), schema))
            if len(group) == _PAGES_A_GROUP:
                writer.write_table(pa.concat_tables(group))
                group = []
        if group:
            writer.write_table(pa.concat_tables(group))
    return [path]


def _text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")  # Parquet's strings must be UTF-8.
