"""One file for `numpy.load`, without pickles."""

import zipfile
from pathlib import Path

from indexer.files import atomic_write
from indexer.search.export.rows import Rows, write_array


def is_earlier(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist() == ["paths.npy", "vectors.npy", "offline.npy"]
    except (zipfile.BadZipFile, IsADirectoryError):
        return False


def write(path: Path, rows: Rows, _index: Path) -> list[Path]:
    paths = ([name for name, _ in chunk] for chunk in rows.files())
    offline = ([is_offline for _, is_offline in chunk] for chunk in rows.files())
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, dtype, shape, chunks in (
            ("paths", f"<U{rows.longest_path}", (rows.count,), paths),
            ("vectors", "<f4", (rows.count, rows.dimensions), rows.vectors()),
            ("offline", "?", (rows.count,), offline),
        ):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, dtype, shape, chunks)
    return [path]
