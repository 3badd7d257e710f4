"""What every format holds, in pages of bounded size."""

import json
import sqlite3
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any, TypeVar

import numpy as np

from indexer.disk.paths import shown, span
from indexer.store import imports, lookup, videos
from indexer.store.conditions import TAKEN, Conditions, Filters
from indexer.store.models import StoredModel
from indexer.store.vector_search import Floats, mean_of

T = TypeVar("T")

PAGE_ROWS = 2000
_KEY = "(SELECT key FROM members WHERE file_id = files.id)"
_SHARD = """(SELECT path FROM members JOIN archives ON archives.id = archive_id
    JOIN folders ON folders.id = archives.folder_id WHERE file_id = files.id)"""
_IS_A_ROW = "(SELECT json_extract(place, '$.row') NOTNULL FROM members WHERE file_id = files.id)"
_FIELDS = "(SELECT fields FROM samples WHERE file_id = files.id)"
_PATH = "CAST(path || name AS BLOB)"
_FIRST_MOMENT = "SELECT min(moment_ms) FROM vectors WHERE content_id = files.content_id AND model_id = :model"
_OF_A_VIDEO = "FROM contents WHERE id = files.content_id AND duration_ms IS NOT NULL"


class Rows:
    """Each pass gives the same rows in the same order: by folder, then by name."""

    def __init__(
        self, db: sqlite3.Connection, model: StoredModel | None, filters: Filters, moments: bool
    ) -> None:
        self.moments, self._has_videos = moments, videos.exist(db)
        self._db, self.model, self._folders = db, model, filters.folders
        self._conditions = Conditions(db, filters.without("in_"), live_clips=True)
        self._model_id, self.dimensions = (model.id, model.dimensions) if model else (0, 0)
        self.count, self.longest_path = 0, 1
        self.notices: list[str] = []  # A format adds what it had no place for.
        for page in self.files():
            self.count += len(page)
            self.longest_path = max(self.longest_path, *(len(path) for path, _ in page))

    def files(self) -> Iterator[list[tuple[str, bool]]]:
        """Paths, each with whether it is offline."""
        return _pages((shown(path), bool(offline)) for path, offline in self._select(f"{_PATH}, offline"))

    def described(self) -> Iterator[list[tuple[Any, ...]]]:
        """Path, offline, digest, width, height, date, key, sharpness, archive, and whether a row."""
        own = f"{_PATH}, offline, {imports.TRUE_DIGEST}, nullif(width, 0), nullif(height, 0), {TAKEN}"
        return _pages(self._select(f"{own}, {_KEY}, sharpness, {_SHARD}, {_IS_A_ROW}"))

    def fields(self) -> Iterator[list[dict[str, Any]]]:
        texts = self._select(_FIELDS)
        return _pages(json.loads(text) if text else {} for (text,) in texts)

    def samples(self) -> Iterator[list[tuple[Any, ...]]]:
        """Id, offline, path, size and mtime."""
        return _pages(self._select(f"files.id, offline, {_PATH}, files.size, files.mtime_ns"))

    def _select(self, columns: str) -> Iterator[tuple[Any, ...]]:
        """Of each indexed or offline file that has a vector.

        A video has a row for its first moment, or with `moments` for each, in order.
        """
        contents = "CROSS JOIN contents ON contents.id = files.content_id" if "digest" in columns else ""
        tests, order = [lookup.SETTLED, *(condition.test for condition in self._conditions.all)], "path, name"
        if self._has_videos and self.moments:
            order += ", moment_ms"
        elif self._has_videos:
            tests.append(f"moment_ms = ({_FIRST_MOMENT})")
        query = f"""SELECT {columns} FROM folders CROSS JOIN files ON folder_id = folders.id
            CROSS JOIN vectors ON vectors.content_id = files.content_id AND model_id = :model {contents}
            WHERE path >= :first AND path < :end AND {" AND ".join(tests)} ORDER BY {order}"""
        values = self._conditions.values | {"model": self._model_id}
        # Not `yield from`: dropped half read, that would close its cursor after the database, and complain.
        return chain.from_iterable(
            self._db.execute(query, values | {"first": start, "end": end})
            for start, end in (map(span, self._folders) if self._folders else [(b"", b"\xff")])
        )

    def times(self) -> Iterator[list[float | None]]:
        """In seconds, for the moments of videos."""
        seconds = f"(SELECT moment_ms / 1000.0 {_OF_A_VIDEO})" if self._has_videos else "NULL"
        return _pages(at for (at,) in self._select(seconds))

    def _whole_vectors(self) -> Iterator[bytes]:
        if self.moments or not self._has_videos:
            yield from (vector for (vector,) in self._select("vector"))
            return
        for vector, video in self._select(f"vector, (SELECT id {_OF_A_VIDEO})"):
            if video:
                moments = (moment for _, moment in lookup.vectors_of(self._db, self._model_id, [video]))
                vector = mean_of(b"".join(moments), self.dimensions).astype("<f2").tobytes()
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
