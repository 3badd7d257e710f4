"""One table with a row for each file: its vector, where it lies in its dataset, and its sample's fields."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from indexer import __version__
from indexer.disk.paths import shown, split
from indexer.export import destination
from indexer.export.rows import Rows
from indexer.sources import fields
from indexer.store.catalogue import as_datetime

if TYPE_CHECKING:
    from indexer.export.captions import Scorer

_WRITTEN_BY = b"indexer"
_PAGES_A_GROUP = 4
_OPTIONAL = "at", "caption_score"  # No field takes these names, even where the column is absent.
_EXACT_AS_FLOAT = 1 << 53


class _Field(NamedTuple):
    name: str
    type: Any

    def value(self, of_a_sample: dict[str, Any]) -> Any:
        value = of_a_sample.get(self.name)
        is_spelled = self.type is _TEXT and not isinstance(value, str | None)
        return json.dumps(value, ensure_ascii=False) if is_spelled else value


_TEXT = pa.string()


def metadata_of(path: Path) -> dict[bytes, bytes]:
    if path.is_file():
        with path.open("rb") as file, contextlib.suppress(pa.ArrowException, OSError):
            return pq.read_schema(file).metadata or {}
    return {}


def is_earlier(path: Path) -> bool:
    return (metadata := metadata_of(path)).get(b"written_by") == _WRITTEN_BY and b"model" in metadata


def write(path: Path, rows: Rows, index: Path, scorer: "Scorer | None" = None) -> list[Path]:
    about = {"written_by": _WRITTEN_BY, "version": __version__, "dimensions": str(rows.dimensions)}
    about["model"] = as_text(os.fsencode(rows.model.name)) if rows.model else ""
    about["fingerprint"] = rows.model.fingerprint if rows.model else ""
    about["PANDAS_ATTRS"] = json.dumps({name: about[name] for name in ("model", "fingerprint")})
    columns = {"path": pa.string(), "digest": pa.string(), "width": pa.int32(), "height": pa.int32()}
    columns |= {"taken": pa.timestamp("ms"), "offline": pa.bool_()}
    columns |= {"vector": pa.list_(pa.float32(), rows.dimensions or -1), "key": pa.string()}
    columns |= {"sharpness": pa.float64(), "shard": pa.string(), "row": pa.int64()}
    columns |= {"at": pa.float64()} if rows.moments else {}
    columns |= {"caption_score": pa.float32()} if scorer else {}
    named = _named(_fields_in(rows), [*columns, *_OPTIONAL])
    columns |= {name: field.type for name, field in named.items()}
    times = rows.times()
    schema = pa.schema(columns.items(), about)
    with (
        destination.writing(path) as file,
        pq.ParquetWriter(file, schema, use_dictionary=False, write_page_checksum=True) as writer,
    ):
        group = []
        for page, vectors, samples in zip(rows.described(), rows.vectors(), rows.fields(), strict=True):
            paths, offline, digests, widths, heights, dates, keys, sharpness, shards, are_rows = zip(
                *page, strict=True
            )
            values = [
                [as_text(os.fsencode(shown(name))) for name in paths],
                [digest and digest.hex() for digest in digests],
                widths,
                heights,
                list(map(as_datetime, dates)),
                list(map(bool, offline)),
                pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), rows.dimensions),
                [as_text(key) if key else None for key in keys],
                sharpness,
                [shard and as_text(os.fsencode(shown(shard[:-1]))) for shard in shards],
                [
                    int(split(name)[1]) if is_row else None
                    for name, is_row in zip(paths, are_rows, strict=True)
                ],
            ]
            values += [next(times)] if rows.moments else []
            values += [scorer.scores(list(map(fields.caption, samples)), vectors)] if scorer else []
            values += (list(map(field.value, samples)) for field in named.values())
            group.append(pa.table(dict(zip(columns, values, strict=True)), schema))
            if len(group) == _PAGES_A_GROUP:
                writer.write_table(pa.concat_tables(group))
                group = []
        if group:
            writer.write_table(pa.concat_tables(group))
    return [path]


def _fields_in(rows: Rows) -> Iterator[_Field]:
    """A field whose values are of several types, or are lists or objects, becomes text."""
    types: dict[str, set[type]] = {}
    inexact, has_more = set(), False
    for sample in (sample for page in rows.fields() for sample in page):
        for name, value in sample.items():
            if name in types or len(types) < fields.MOST:
                types.setdefault(name, set()).add(type(value))
                if type(value) is int and abs(value) > _EXACT_AS_FLOAT:
                    inexact.add(name)
            else:
                has_more = True
    if has_more:
        rows.notices.append(
            f"The samples have over {fields.MOST:,} fields, and only the first so many have columns."
        )
    for name, seen in types.items():
        seen -= {type(None)}
        is_float = seen and seen <= {int, float} and name not in inexact
        exact = pa.bool_() if seen == {bool} else pa.int64() if seen == {int} else None
        yield _Field(name, exact or (pa.float64() if is_float else _TEXT))


def _named(found: Iterable[_Field], ours: list[str]) -> dict[str, _Field]:
    """By column. A field whose name is free keeps it. To Spark and DuckDB, WIDTH is the same as width."""
    found, named = list(found), {}
    taken = {*ours, *(field.name for field in found)}
    for field in found:
        name = field.name
        while name.lower() in ours or (name != field.name and name in taken):
            name = f"field_{name}"
        named[name] = field
        taken.add(name)
    return named


def as_text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")  # Parquet's strings must be UTF-8.
