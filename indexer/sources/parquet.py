"""Parquet tables with a picture in each row: img2dataset's bytes, or Hugging Face's {bytes, path}."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

# Arrow's own allocator reserves a gigabyte at a time, which a limit on memory counts.
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"

import pyarrow as pa
import pyarrow.parquet as pq

from indexer.report.units import MB
from indexer.sources import DOWNLOAD_AGAIN, NO_PICTURES, BadDataError, Entry, Location, Remark

_PICTURE_NAMES = ("image", "jpg", "jpeg", "png", "webp", "img", "image_bytes", "bytes")
_KEY_NAMES = ("key", "__key__", "path", "{}.path", "file_name", "filename", "image_path")
_LIST_OF_FILES = re.compile(r"[^.]+\.list\.\w+\.bytes")  # Hugging Face's.
_SMALLEST_PICTURE = 100  # Bytes a row, on average. Less is a hash or an id.
_ROWS_A_PAGE = 1024  # Writers look at a page's size only after so many.
_COPIES = 4  # Of a page: as stored, unpacked, as a dictionary, and the next.
_LONGEST_KEY = 4096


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


def entries(file: BinaryIO) -> Iterator[Entry | Remark]:
    size = file.seek(0, os.SEEK_END)
    with _explained(f"The Parquet file is damaged, encrypted or cut short ({{}}). {DOWNLOAD_AGAIN}."):
        table = _open(file)
        if table.metadata.num_rows > max(size, 1 << 24):
            raise ValueError("it claims more rows than it has bytes")
        columns = [table.schema.column(number).path for number in range(table.metadata.num_columns)]
        chosen, *others = _picture_columns(table, columns)
        if others:
            names = ", ".join(columns[number] for number in others)
            yield Remark(f"is read by its column {columns[chosen]}, and not by {names}")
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
            number += len(rows)


def _key(value: object) -> bytes:
    return (value if isinstance(value, bytes) else b"" if value is None else str(value).encode())[
        :_LONGEST_KEY
    ]


def _picture_columns(table: Any, columns: list[str]) -> list[int]:
    """The likeliest first."""
    found = []
    for number, name in enumerate(columns):
        column, top = table.schema.column(number), name.removesuffix(".bytes")
        is_bytes = column.physical_type == "BYTE_ARRAY" and column.logical_type.type == "NONE"
        if is_bytes and not column.max_repetition_level and top in table.schema_arrow.names:
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            size = sum(group.column(number).total_uncompressed_size for group in groups)
            is_named = top.lower() in _PICTURE_NAMES
            if is_named or top != name or size >= _SMALLEST_PICTURE * max(1, table.metadata.num_rows):
                found.append((not is_named, -size, number))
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
