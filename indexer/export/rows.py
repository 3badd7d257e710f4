"""What every format holds, in pages of bounded size."""

import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any, TypeVar

import numpy as np

from indexer.disk.paths import shown
from indexer.store import lookup, videos
from indexer.store.conditions import TAKEN, Conditions, Filters
from indexer.store.models import StoredModel
from indexer.store.vector_search import Floats, mean_of

T = TypeVar("T")

PAGE_ROWS = 2000
_KEY = "(SELECT key FROM members WHERE file_id = files.id)"
_PATH = "CAST(path || name AS BLOB)"


class Rows:
    """Each pass gives the same rows in the same order: by folder, then by name."""

    def __init__(
        self, db: sqlite3.Connection, model: StoredModel | None, filters: Filters, moments: bool = False
    ) -> None:
        self.moments, self._has_videos = moments, videos.exist(db)
        self._db, self.model, self._folders = db, model, filters.folders
        self._conditions = Conditions(db, filters.without("in_"), live_clips=True)
        self._model_id, self.dimensions = (model.id, model.dimensions) if model else (0, 0)
        self.count, self.longest_path = 0, 1
        for page in self.files():
            self.count += len(page)
            self.longest_path = max(self.longest_path, *(len(path) for path, _ in page))

    def files(self) -> Iterator[list[tuple[str, bool]]]:
        """Paths, each with whether it is offline."""
        return _pages((shown(path), bool(offline)) for path, offline in self._select(f"{_PATH}, offline"))

    def described(self) -> Iterator[list[tuple[Any, ...]]]:
        """Path, offline, digest, width, height, date and key."""
        return _pages(self._select(f"{_PATH}, offline, digest, width, height, {TAKEN}, {_KEY}"))

    def _select(self, columns: str) -> Iterator[tuple[Any, ...]]:
        return lookup.exported(
            self._db, self._model_id, self._folders, self._conditions, columns, self.moments
        )

    def times(self) -> Iterator[list[float | None]]:
        """In seconds, for the moments of videos."""
        of_video = (
            "SELECT moment_ms / 1000.0 FROM contents WHERE id = files.content_id AND duration_ms IS NOT NULL"
        )
        return _pages(at for (at,) in self._select(f"({of_video})" if self._has_videos else "NULL"))

    def _whole_vectors(self) -> Iterator[bytes]:
        if self.moments or not self._has_videos:
            yield from (vector for (vector,) in self._select("vector"))
            return
        is_video = "SELECT id FROM contents WHERE id = files.content_id AND duration_ms IS NOT NULL"
        for vector, video in self._select(f"vector, ({is_video})"):
            if video:
                runs = (run for _, run in lookup.moments_of(self._db, self._model_id, [video]))
                vector = mean_of(b"".join(runs), self.dimensions).astype("<f2").tobytes()
            yield vector

    def vectors(self) -> Iterator[Floats]:
        for page in _pages(self._whole_vectors()):
            vectors = np.frombuffer(b"".join(page), "<f2").reshape(len(page), -1).astype("<f4")
            yield vectors / np.linalg.norm(vectors, axis=1, keepdims=True)  # fp16 is a little off.


def write_array(file: IO[bytes], dtype: str, shape: tuple[int, ...], pages: Iterator[object]) -> None:
    """An .npy file, from pieces along its first axis."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for page in pages:
        file.write(np.asarray(page, dtype).tobytes())


def _pages(rows: Iterator[T]) -> Iterator[list[T]]:
    while page := list(islice(rows, PAGE_ROWS)):
        yield page
