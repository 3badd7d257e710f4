"""A decoder's way to a file's bytes, wherever they are."""

import errno
import io
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

from indexer.disk.paths import SEPARATOR, Stamp, is_url, stamp_of
from indexer.report.units import MB, format_size
from indexer.sources import (
    KINDS,
    LARGE_ROW_GROUP,
    STORE_IS_DOWN,
    UNREACHABLE,
    Archive,
    Entry,
    Extent,
    Location,
    NeedsMemoryError,
    Reader,
    container,
    format_of,
    in_place,
    lister,
)
from indexer.sources.disk import open_regular
from indexer.sources.registry import Sources
from indexer.sources.source import require_same
from indexer.workers import platform

if TYPE_CHECKING:
    from concurrent.futures import Future

    from indexer.sources.parquet import OtherColumns
    from indexer.sources.stores import ObjectFile, Store

_LARGEST_HELD = 16 * MB  # Of the files that can be read in place.
_AHEAD_BYTES = 16 * MB
_STORE_MEMORY = 48 * MB  # Of its library and its threads.
_NEIGHBOURS = MB  # A gap that takes less time to read than another request does.
_FAILURES_IN_A_ROW, _RESPITE_SECONDS = 3, 3

T = TypeVar("T")


class HeldFile(io.BytesIO):
    """All of a member or an object. Its stamp is that of its listing, which was true when it was read."""

    stamp: Stamp


def stamp_now(file: BinaryIO, *, by_name: bool = False) -> Stamp:
    """By name, it is as the scanner sees it."""
    if isinstance(file, HeldFile | in_place.FileInPlace):
        return file.stamp
    return stamp_of(os.stat(file.name) if by_name else os.fstat(file.fileno()))


class Opener:
    """Keeps the latest archive open. `expect` names the files to come, which are fetched together.

    A member or an object is read whole, unless it is large and `is_played` holds for its path.
    """

    def __init__(self, sources: Sources, is_played: Callable[[bytes], bool] = lambda _path: False) -> None:
        self._sources, self._is_played = sources, is_played
        self._kinds_loaded: set[str] = set()
        self._archive: tuple[Archive, BinaryIO, Reader] | None = None
        self._others: tuple[Archive, OtherColumns] | None = None
        self._expected: list[tuple[bytes, Location]] = []
        self._fetched: set[bytes] = set()
        self._objects: dict[bytes, Future[tuple[bytes, Stamp]]] = {}
        self._failures: dict[bytes, tuple[float, str]] = {}
        self.taken = 0  # Memory that it has come to hold since `expect`.
        self.shared_seconds = 0.0  # Spent since then on what serves many files.
        self.shared_wait = 0.0  # The part of that which went to waiting for a store.

    @property
    def held(self) -> int:
        """The memory that it keeps between chunks."""
        libraries = sum(KINDS[kind].library_memory for kind in self._kinds_loaded)
        return (
            libraries
            + len(self._sources.stores) * _STORE_MEMORY
            + (self._archive[2].held if self._archive else 0)
        )

    def expect(self, files: Iterable[tuple[bytes, Location | None]]) -> None:
        """With none, it lets go of what it has fetched."""
        self._expected = [(path, location) for path, location in files if location]
        for future in self._objects.values():
            future.cancel()
        self._objects, self._fetched = {}, set()
        self.taken, self.shared_seconds, self.shared_wait = 0, 0.0, 0.0
        if self._archive and hasattr(self._archive[1], "forget"):
            self._archive[1].forget()

    def find(self, path: bytes) -> Location | None:
        """For a file that no index knows. A member is looked for in its archive."""
        outer = container(path)
        if outer == path and not is_url(path):
            return None
        stamp = self._sources.at(outer).stamp(outer)
        if outer == path:
            return Location(stamp)
        name = path[len(outer) + 1 :].replace(SEPARATOR, b"/")
        for batch in lister.batches(self._sources, outer, stamp):
            for entry in batch.entries:
                if isinstance(entry, Entry) and entry.name.removeprefix(b"./") == name:
                    own = stamp._replace(size=entry.size, inode=0)
                    return Location(own, Archive(outer, batch.kind, *stamp[:3]), entry.place)
            if batch.error:
                raise batch.error
        raise FileNotFoundError(errno.ENOENT, "Its archive has no such member")

    def open(self, path: bytes, location: Location | None, allowance: int) -> BinaryIO:
        """Raises `BadDataError`, `NeedsMemoryError` or `OSError`."""
        if location is None:
            return open_regular(path)
        archive = location.archive
        outer, store = archive.path if archive else path, self._load(path, archive)
        try:
            self._fail_early(outer)
            is_large = location.stamp.size > _LARGEST_HELD
            if is_large and self._is_played(path) and (opened := self._open_in_place(path, location)):
                return opened
            if archive:
                data = self._read_member(path, location, archive, allowance)
            else:
                data = self._read_object(path, location.stamp, cast("Store", store), allowance)
        except OSError as error:
            self.close()
            if error.errno != UNREACHABLE:
                raise
            self._failures.setdefault(outer, (time.monotonic(), str(error.strerror)))
            is_down = len(self._failures) >= _FAILURES_IN_A_ROW
            raise OSError(STORE_IS_DOWN if is_down else UNREACHABLE, error.strerror) from None
        if store:
            self._failures.clear()
        file = HeldFile(data)
        file.stamp = location.stamp._replace(size=len(data))  # A row's is not known before.
        return file

    def other_columns(self, row: Location) -> dict[str, Any]:
        """Of a table's row that has just been opened. They have a reader of their own, with its own place."""
        from indexer.sources.parquet import OtherColumns

        archive = cast(Archive, row.archive)
        if not (self._others and self._others[0] == archive):
            file = self._sources.at(archive.path).open(archive.path, archive.size, archive.mtime_ns)
            self._others = archive, OtherColumns(file)
        return self._others[1].read(row)

    def memory_for(self, file: BinaryIO) -> int:
        """What having this file open takes."""
        if isinstance(file, in_place.FileInPlace):
            return in_place.MEMORY + self.taken
        return file.stamp.size + self.taken if isinstance(file, HeldFile) else 0

    def close(self) -> None:
        if self._archive:
            self._archive[1].close()
        self._archive = None

    def _load(self, path: bytes, archive: Archive | None) -> "Store | None":
        began = time.perf_counter()
        if archive and archive.kind and archive.kind not in self._kinds_loaded:
            self._sources.loaded(partial(format_of, archive.kind))
            self._kinds_loaded.add(archive.kind)
        store = self._sources.store_at(path)
        self.shared_seconds += time.perf_counter() - began
        return store

    def _fail_early(self, archive: bytes) -> None:
        """A store that has just failed is not waited for again, for each of a thousand members."""
        for failed, (when, words) in list(self._failures.items()):
            if time.monotonic() - when > _RESPITE_SECONDS:
                if failed == archive:
                    del self._failures[failed]
            elif failed == archive or len(self._failures) >= _FAILURES_IN_A_ROW:
                raise OSError(UNREACHABLE, words)

    def _ahead(self, path: bytes, location: Location) -> list[tuple[bytes, Location]]:
        """This file, and those that are expected after it."""
        place = next((n for n, (other, _) in enumerate(self._expected) if other == path), len(self._expected))
        return [(path, location), *self._expected[place + 1 :]]

    def _open_in_place(self, path: bytes, location: Location) -> BinaryIO | None:
        """With an opening of its own, since it outlasts that of the latest archive."""
        stamp, archive = location.stamp, location.archive
        extent = self._opened(archive)[1].extent(location) if archive else Extent(range(stamp.size))
        if extent is None:
            return None
        name, size, mtime_ns = (archive.path, *archive[2:4]) if archive else (path, *stamp[:2])
        outer = self._sources.at(name).open(name, size, mtime_ns)

        def meanwhile() -> None:
            if not is_url(name):  # An object is checked with each request.
                require_same(size, mtime_ns, stamp_now(outer))
            if extent.is_deflated:  # To reach its end, all of it is unpacked.
                self._sources.meanwhile()

        return cast(BinaryIO, in_place.FileInPlace(outer, extent, stamp, meanwhile))

    def _read_object(self, path: bytes, listed: Stamp, store: "Store", allowance: int) -> bytes:
        if path not in self._objects:
            _require_room(listed.size, 2 * listed.size, allowance)
            platform.limit_growth(None)  # The ranges bound it, and the library's failures would mislead.
            self.taken = total = 0
            for url, one in self._ahead(path, Location(listed)):
                total += one.stamp.size
                if url != path and (one.archive or total > _AHEAD_BYTES or self._sources.at(url) != store):
                    break
                self._objects[url] = store.start_read(url, range(one.stamp.size))
                self.taken = total - listed.size
        data, stamp = self._waiting(partial(store.result, self._objects.pop(path)))
        require_same(listed.size, listed.mtime_ns, stamp)
        return data

    def _read_member(self, path: bytes, member: Location, archive: Archive, allowance: int) -> bytes:
        is_remote = is_url(path)
        platform.limit_growth(allowance + _AHEAD_BYTES * is_remote)
        began, before = time.perf_counter(), (self.shared_seconds, self.held)
        file, reader = self._opened(archive)
        _require_room(member.stamp.size, reader.cost(member), allowance - max(0, self.held - before[1]))
        if not is_remote:
            require_same(archive.size, archive.mtime_ns, stamp_now(file))
        elif (
            hasattr(file, "fetch")
            and path not in self._fetched
            and (spans := self._spans(reader, path, member))
        ):
            self._waiting(partial(cast("ObjectFile", file).fetch, spans))
        is_first = path == self._expected[0][0] if self._expected else False
        data = reader.read(member)
        self.taken += max(0, self.held - before[1])
        if reader.held and is_first:  # It has passed over the rows before this one.
            self.shared_seconds = before[0] + time.perf_counter() - began
        return data

    def _spans(self, reader: Reader, path: bytes, member: Location) -> list[range]:
        """One for each run of neighbours, up to what may be held."""
        spans: list[range] = []
        self._fetched = set()
        for other, one in self._ahead(path, member):
            if one.archive != member.archive or not (span := reader.span(one)):
                break
            if spans and spans[-1].start <= span.start <= spans[-1].stop + _NEIGHBOURS:
                longer = [*spans[:-1], range(spans[-1].start, max(span.stop, spans[-1].stop))]
            else:
                longer = [*spans, span]
            if sum(map(len, longer)) > _AHEAD_BYTES:
                break
            spans = longer
            self._fetched.add(other)
        self.taken = max(self.taken, sum(map(len, spans)))
        return spans

    def _opened(self, archive: Archive) -> tuple[BinaryIO, Reader]:
        if not (self._archive and self._archive[0] == archive):
            self.close()
            self._fetched = set()
            file = self._sources.at(archive.path).open(archive.path, archive.size, archive.mtime_ns)
            self._archive = archive, file, format_of(archive.kind).Reader(file)
        return self._archive[1:]

    def _waiting(self, call: Callable[[], T]) -> T:
        began, working = time.perf_counter(), time.process_time()
        result = call()
        waited = max(0.0, time.perf_counter() - began - (time.process_time() - working))
        self.shared_seconds, self.shared_wait = self.shared_seconds + waited, self.shared_wait + waited
        return result


def _require_room(size: int, cost: int, allowance: int) -> None:
    if cost > allowance:
        what = f"A file of {format_size(size)}, which is read whole" if size else LARGE_ROW_GROUP
        raise NeedsMemoryError(cost + 16 * MB, what)
