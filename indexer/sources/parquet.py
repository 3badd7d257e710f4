"""Parquet tables with a picture in each row: img2dataset's bytes, or Hugging Face's {bytes, path}."""

import contextlib
import itertools
import os
import re
import struct
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, BinaryIO

# Arrow's own allocator reserves a gigabyte at a time, which a limit on memory counts.
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"

import pyarrow as pa
import pyarrow.parquet as pq

from indexer.report.units import MB
from indexer.sources import (
    DOWNLOAD_AGAIN,
    NO_PICTURES,
    NO_SUCH_COLUMN,
    BadDataError,
    Entry,
    Finding,
    Location,
    Remark,
    fields,
)
from indexer.sources.fields import ANY_COLUMN, Fields, Flaw, ImageColumn

_PICTURE_NAMES = ("image", "jpg", "jpeg", "png", "webp", "img", "image_bytes", "bytes")
_KEY_NAMES = ("key", "__key__", "path", "{}.path", "file_name", "filename", "image_path")
_LIST_OF_FILES = re.compile(r"[^.]+\.list\.\w+\.bytes")  # Hugging Face's.
_SMALLEST_PICTURE = 100  # Bytes a row, on average. Less is a hash or an id.
_ROWS_A_PAGE = 1024  # Writers look at a page's size only after so many.
_COPIES = 4  # Of a page: as stored, unpacked, as a dictionary, and the next.
_LONGEST_KEY = 4096
_FIELD_ROWS, _FIELDS_MEMORY = 64, 40 * MB  # That are read at once.
_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SCALARS = ("boolean", "integer", "floating", "decimal", "temporal", "string", "large_string", "string_view")


@contextlib.contextmanager
def _explained(words: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, IndexError, StopIteration) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        cause = " ".join(str(error).split())[:200].rstrip(".") or "rows are missing"
        raise BadDataError("corrupt", words.format(cause)) from None


def _open(file: BinaryIO) -> Any:
    return pq.ParquetFile(file, buffer_size=MB, pre_buffer=False, page_checksum_verification=True)


def _values(table: Any, group: int, column: str) -> Iterator[Any]:
    for batch in table.iter_batches(_ROWS_A_PAGE, [group], [column], use_threads=False):
        values = batch.column(0)
        yield from (values.flatten()[0] if "." in column else values).to_pylist()


def entries(file: BinaryIO, image_column: ImageColumn = ANY_COLUMN) -> Iterator[Finding]:
    size = file.seek(0, os.SEEK_END)
    with _explained(f"The Parquet file is damaged, encrypted or cut short ({{}}). {DOWNLOAD_AGAIN}."):
        table = _open(file)
        if table.metadata.num_rows > max(size, 1 << 24):
            raise ValueError("it claims more rows than it has bytes")
        columns = [table.schema.column(number).path for number in range(table.metadata.num_columns)]
        chosen, *others = _picture_columns(table, columns, image_column)
        yield (used := ImageColumn(_top(columns[chosen])))
        if others and used.name != image_column.name:
            names = ", ".join(_top(columns[number]) for number in others)
            yield Remark(
                f"is read by its column {used.name}, and not by {names}. To choose, give --image-column"
            )
        scalars = _scalar_columns(table, columns, f"{used.name}.path")
        wanted = (name.format(columns[chosen].removesuffix(".bytes")) for name in _KEY_NAMES)
        key_column, number = next((name for name in wanted if name in columns), None), 0
        has_status = {"status", "error_message"} <= set(columns)  # img2dataset keeps its failures' rows.
        for group in range(table.num_row_groups):
            keys = _values(table, group, key_column) if key_column else itertools.repeat(None)
            states = _values(table, group, "status") if has_status else itertools.repeat("success")
            rows = range(table.metadata.row_group(group).num_rows)
            for row, key, state in zip(rows, keys, states, strict=False):
                skipped = "not downloaded" if str(state).startswith("failed") else None
                place = {"group": group, "row": row, "column": chosen}
                yield Entry(b"%d" % (number + row), 0, None, place, _key(key), skipped=skipped)
            for some in _within_memory(table.metadata.row_group(group), scalars):
                yield from _fields(table, group, some, number)
            number += len(rows)


def _top(column: str) -> str:
    return column.removesuffix(".bytes")


def _scalar_columns(table: Any, columns: list[str], own_path: str) -> dict[str, int]:
    """Each with its number. Those within a struct count, as `meta.score`."""

    def is_scalar(kind: Any) -> bool:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return any(getattr(pa.types, f"is_{name}")(kind) for name in _SCALARS)

    found = [*table.schema_arrow]
    found += (
        inner for field in table.schema_arrow if pa.types.is_struct(field.type) for inner in field.flatten()
    )
    names = {field.name for field in found if is_scalar(field.type)} - {own_path}
    return dict([(name, number) for number, name in enumerate(columns) if name in names][: fields.MOST])


def _within_memory(group: Any, scalars: dict[str, int]) -> Iterator[list[str]]:
    """The columns, as many at a time as there is room for."""
    some: list[str] = []
    taken = 0
    for name, number in scalars.items():
        cost = _page_cost(group.column(number))
        if some and taken + cost > _FIELDS_MEMORY:
            yield some
            some, taken = [], 0
        some, taken = [*some, name], taken + cost
    if some:
        yield some


def _page_cost(stored: Any) -> int:
    size: int = stored.total_uncompressed_size
    return _COPIES * min(size, max(MB, size * _ROWS_A_PAGE // max(1, stored.num_values))) + min(size, MB)


def _fields(table: Any, group: int, names: list[str], first_row: int) -> Iterator[Fields | Flaw]:
    """A column that cannot be read costs only itself."""
    numbers = itertools.count(first_row)
    try:
        for batch in table.iter_batches(_FIELD_ROWS, [group], names, use_threads=False):
            flat = pa.Table.from_batches([batch]).flatten()
            for values, number in zip(
                zip(*map(_as_python, flat.columns), strict=True), numbers, strict=False
            ):
                row = dict(zip(flat.column_names, values, strict=True))
                for name in [name for name, value in row.items() if _is_too_large(value)]:
                    yield Flaw(f"the column {name} of row {number}".encode(), fields.TOO_LARGE)
                    del row[name]
                yield Fields(b"%d" % number, fields.as_json(row))
    except (pa.ArrowException, OSError, ValueError, OverflowError, MemoryError) as error:
        if getattr(error, "errno", None):
            raise
        cause = "too large to read" if isinstance(error, MemoryError) else "damaged, or beyond the limits"
    else:
        return
    if len(names) == 1:
        yield Flaw(f"the column {names[0]}".encode(), cause)
    else:
        for name in names:
            yield from _fields(table, group, [name], first_row)


def _is_too_large(value: object) -> bool:
    return isinstance(value, str) and 4 * len(value) > fields.LARGEST and len(value.encode()) > fields.LARGEST


def _as_python(column: Any) -> list[Any]:
    if unit := getattr(column.type, "unit", None):  # For some times, Arrow would load pandas.
        counts = column.chunk(0).view(pa.int64() if column.type.bit_width == 64 else pa.int32()).to_pylist()
        seconds = [None if count is None else count / _A_SECOND[unit] for count in counts]
        if not pa.types.is_timestamp(column.type):
            return seconds
        start = datetime(1970, 1, 1, tzinfo=UTC if column.type.tz else None)
        return [None if each is None else start + timedelta(seconds=each) for each in seconds]
    values: list[Any] = column.to_pylist()
    if pa.types.is_float32(column.type):
        return [value and _shortest(value) for value in values]
    if pa.types.is_decimal(column.type):
        return [None if value is None else float(value) for value in values]
    return values


def _shortest(single: float) -> float:
    """0.3 is not to become 0.30000001192092896, which `--where` would find larger than 0.3."""
    short = float(f"{single:.7g}")
    return short if abs(short) < 1e38 and struct.pack("f", short) == struct.pack("f", single) else single


def _key(value: object) -> bytes:
    return (value if isinstance(value, bytes) else b"" if value is None else str(value).encode())[
        :_LONGEST_KEY
    ]


def _picture_columns(table: Any, columns: list[str], wanted: ImageColumn) -> list[int]:
    """The likeliest first."""
    found = []
    for number, name in enumerate(columns):
        column, top = table.schema.column(number), name.removesuffix(".bytes")
        is_bytes = column.physical_type == "BYTE_ARRAY" and column.logical_type.type == "NONE"
        if is_bytes and not column.max_repetition_level and top in table.schema_arrow.names:
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            size = sum(group.column(number).total_uncompressed_size for group in groups)
            is_named = top.lower() in _PICTURE_NAMES
            if wanted.is_required and wanted.name in (top, name):
                return [number]
            if is_named or top != name or size >= _SMALLEST_PICTURE * max(1, table.metadata.num_rows):
                found.append((not is_named, top != wanted.name, -size, number))
    if found and wanted.is_required:
        names = ", ".join(_top(columns[number]) for *_, number in sorted(found)[:20])
        raise BadDataError(
            NO_SUCH_COLUMN,
            f"The table has no column of pictures called {wanted.name}. Give --image-column one of: {names}.",
        )
    if not found and (several := next(filter(_LIST_OF_FILES.fullmatch, columns), None)):
        raise BadDataError(
            "unsupported",
            f"The table's column {several.partition('.')[0]} holds a list of pictures in each row. Write it "
            "with one a row, as pandas' explode does, and build that.",
        )
    if not found:
        names = ", ".join(table.schema_arrow.names[:20])
        raise BadDataError(
            NO_PICTURES,
            f"The table has no image column: none of {names} holds a picture's bytes. If one holds paths, "
            "write them to a list, and build that with --files-from.",
        )
    return [number for *_, number in sorted(found)]


class Reader:
    """Rows are packed together in pages, so it keeps its place: neighbours then cost one pass."""

    def __init__(self, file: BinaryIO) -> None:
        with _explained("its table cannot be read ({})"):
            self._table = _open(file)
        self._footer = 10 * self._table.metadata.serialized_size
        self._rows: Iterator[Any] = iter(())
        self._group, self._next_row, self.held = -1, 0, self._footer

    def _stored(self, member: Location) -> Any:
        with _explained("its table cannot be read ({})"):
            return self._table.metadata.row_group(member.place["group"]).column(member.place["column"])

    def _is_ahead(self, member: Location) -> bool:
        return member.place["group"] == self._group and member.place["row"] >= self._next_row

    def span(self, member: Location) -> range:
        if self._is_ahead(member):
            return range(0)
        stored = self._stored(member)
        start = stored.dictionary_page_offset or stored.data_page_offset
        return range(start, start + stored.total_compressed_size)

    def cost(self, member: Location) -> int:
        if self._is_ahead(member):
            return 0
        stored = self._stored(member)
        share = min(1, _ROWS_A_PAGE / max(1, stored.num_values))
        if stored.dictionary_page_offset:  # The first page, which is as large as any.
            first = stored.data_page_offset - stored.dictionary_page_offset
            share = first / max(1, stored.total_compressed_size)
        return int(_COPIES * share * stored.total_uncompressed_size) + 4 * MB

    def extent(self, member: Location) -> None:
        return None

    def read(self, member: Location) -> bytes:
        group, row = member.place["group"], member.place["row"]
        with _explained("its row group is damaged ({})"):
            if not self._is_ahead(member):
                self.held, self._next_row = self._footer + self.cost(member), 0
                column = self._table.schema.column(member.place["column"]).path
                self._rows = self._table.iter_batches(1, [group], [column], use_threads=False)
            self._group = -1  # After a failure, its place is unknown.
            batch = next(itertools.islice(self._rows, row - self._next_row, None))
            self._group, self._next_row = group, row + 1
            value = batch.column(0)[0].as_py()
        if (data := value.get("bytes") if isinstance(value, dict) else value) is None:
            raise BadDataError("corrupt", "the row is null: it holds no picture")
        return bytes(data)


class OtherColumns:
    """All that a row holds beside its picture. It keeps its place, as `Reader` does."""

    def __init__(self, file: BinaryIO) -> None:
        with _explained("its table cannot be read ({})"):
            self._table = _open(file)
        self._columns = {column.path for column in self._table.schema}
        self._rows: Iterator[Any] = iter(())
        self._group, self._next_row = -1, 0

    def read(self, member: Location) -> dict[str, Any]:
        group, row = member.place["group"], member.place["row"]
        with _explained("its other columns cannot be read ({})"):
            own = _top(self._table.schema.column(member.place["column"]).path)
            names = [name for name in self._table.schema_arrow.names if name != own]
            if not (names := names + [f"{own}.path"] * (f"{own}.path" in self._columns)):
                return {}
            if group != self._group or row < self._next_row:
                self._rows, self._next_row = self._table.iter_batches(1, [group], names, use_threads=False), 0
            self._group = -1
            batch = pa.Table.from_batches([next(itertools.islice(self._rows, row - self._next_row, None))])
            self._group, self._next_row = group, row + 1
            found = dict(zip(batch.column_names, (_as_python(c)[0] for c in batch.columns), strict=True))
        if path := (found.pop(own, None) or {}).get("path"):  # A file's name may hold its class.
            found[f"{own}.path"] = path
        return found
