"""The folder that clip-retrieval writes and autofaiss reads."""

import math
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from indexer.disk.files import PRIVATE_FOLDER, atomic_write, sync_folder
from indexer.export import destination, parquet
from indexer.export.rows import PAGE_ROWS, Rows, write_array
from indexer.report.errors import PathError

SHARD_PAGES = 50
_MARK = {b"written_by": b"indexer"}  # Tells an earlier export from clip-retrieval's own work.
_SCHEMA = pa.schema(
    [("image_path", pa.string()), ("offline", pa.bool_()), ("image_path_bytes", pa.binary())], _MARK
)
_OURS = re.compile(r"img_emb(/img_emb_\d+\.npy)?|metadata(/metadata_\d+\.parquet)?|(.*/)?\.DS_Store")


def is_earlier(path: Path) -> bool:
    """An empty folder will do too."""
    if not path.is_dir() or not all(_OURS.fullmatch(p.relative_to(path).as_posix()) for p in path.rglob("*")):
        return False
    tables = list(path.glob("metadata/*.parquet"))
    are_ours = all(parquet.metadata_of(table) == _MARK for table in tables)
    return len(tables) == len(list(path.glob("img_emb/*.npy"))) and are_ours


def write(path: Path, rows: Rows, index: Path) -> list[Path]:
    if path.is_file() or os.path.ismount(path) or (path.exists() and Path.cwd().is_relative_to(path)):
        raise PathError(f"This format is a folder of its own, and cannot replace {path}. Name a new folder.")
    with destination.staging_folder(path) as staging:
        (new := staging / "new").mkdir(PRIVATE_FOLDER)
        for name in ("img_emb", "metadata"):
            (new / name).mkdir()
        _write_shards(new, rows)
        sync_folder(new)
        destination.keep_mode(path, new)
        if path.exists() and not is_earlier(path):
            raise PathError(f"{path} changed during the export, and was left alone. Choose another name.")
        destination.put_folder(new, path)
    return [path]


def _write_shards(folder: Path, rows: Rows) -> None:
    shard_rows = SHARD_PAGES * PAGE_ROWS
    count = max(1, math.ceil(rows.count / shard_rows))
    files, vectors = rows.files(), rows.vectors()
    for shard in range(count):
        number = f"{shard:0{len(str(count - 1))}}"  # Readers sort the names as text.
        shape = min(shard_rows, rows.count - shard * shard_rows), rows.dimensions
        with atomic_write(folder / "img_emb" / f"img_emb_{number}.npy") as file:
            write_array(file, "<f2", shape, islice(vectors, SHARD_PAGES))
        with (
            atomic_write(folder / "metadata" / f"metadata_{number}.parquet") as file,
            pq.ParquetWriter(file, _SCHEMA) as table,
        ):
            for page in islice(files, SHARD_PAGES):
                table.write_table(pa.Table.from_pylist(list(_records(page)), _SCHEMA))


def _records(files: list[tuple[str, bool]]) -> Iterator[dict[str, object]]:
    for path, offline in files:
        exact = os.fsencode(path)
        text = exact.decode(errors="backslashreplace")  # Parquet's strings must be UTF-8.
        yield {"image_path": text, "offline": offline, "image_path_bytes": None if text == path else exact}
