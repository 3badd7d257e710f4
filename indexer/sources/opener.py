"""A decoder's way to a member's bytes, or an object's."""

import errno
import io
import os
import stat
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, TypeVar, cast

from indexer.disk.paths import SEPARATOR, Stamp, is_in_cloud, is_url, native, stamp_of
from indexer.report.units import MB, format_size
from indexer.sources import (
    KINDS,
    OBJECT,
    STORE_IS_DOWN,
    UNREACHABLE,
    Entry,
    Member,
    NeedsMemoryError,
    Reader,
    archives_around,
    format_of,
)
from indexer.workers import platform

if TYPE_CHECKING:
    from concurrent.futures import Future

    from indexer.sources.s3 import ObjectFile, Store

_CLOCK_GRAIN_NS = 2 * 10**9  # Some protocols round a file's time, so a cluster's nodes may disagree.
_AHEAD_BYTES = 16 * MB
_STORE_MEMORY = 48 * MB  # Of its library and its threads.
_NEIGHBOURS = MB  # A gap that takes less time to read than another request does.
_FAILURES_IN_A_ROW, _RESPITE_SECONDS = 3, 3

T = TypeVar("T")


class HeldFile(io.BytesIO):
    """All of a member or an object. Its stamp is that of its listing, which was true when it was read."""

    stamp: Stamp


def stamp_now(file: BinaryIO) -> Stamp:
    return file.stamp if isinstance(file, HeldFile) else stamp_of(os.fstat(file.fileno()))


def open_regular(path: str | bytes) -> BinaryIO:
    status = os.stat(path := native(path))
    if not stat.S_ISREG(mode := status.st_mode):  # Opening a FIFO would wait for a writer.
        raise OSError(errno.ENOENT, "it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
    if is_in_cloud(status):
        raise OSError(errno.ENOENT, "it is only in the cloud")
    return open(path, "rb")


def require_same(size: int, mtime_ns: int, now: Stamp) -> None:
    """In a changed archive, a stored offset leads anywhere. What this misses, the next scan does not."""
    if now.size != size or abs(now.mtime_ns - mtime_ns) > _CLOCK_GRAIN_NS:
        raise FileNotFoundError(errno.ENOENT, "It has changed or moved since the last build")


def loaded(load: Callable[[], T], meanwhile: Callable[[], None]) -> T:
    """A library counts against no file's memory or deadline: from a cold disk, Arrow takes seconds."""
    from concurrent.futures import ThreadPoolExecutor, wait

    platform.limit_growth(None)
    with ThreadPoolExecutor(1, "loading") as thread:
        future = thread.submit(load)
        while not wait([future], 0.2).done:
            meanwhile()
    return future.result()


def new_store(patience: float, meanwhile: Callable[[], None]) -> "Store":
    def load() -> "Store":
        from indexer.sources.s3 import Store

        return Store(patience, meanwhile)

    return loaded(load, meanwhile)


class Opener:
    """Keeps the latest archive open. `expect` names the members to come, which are fetched together."""

    def __init__(self, patience: float = 20, meanwhile: Callable[[], None] = lambda: None) -> None:
        self._patience, self._meanwhile = patience, meanwhile
        self._store: Store | None = None
        self._elder: Opener | None = None
        self._loaded = {OBJECT}
        self._archive: tuple[object, BinaryIO, Reader] | None = None
        self._expected: list[tuple[bytes, Member]] = []
        self._fetched: set[bytes] = set()
        self._objects: dict[bytes, Future[tuple[bytes, Stamp]]] = {}
        self._failures: dict[bytes, tuple[float, str]] = {}
        self._library_memory = 0
        self.taken = 0  # Memory that it has come to hold since `expect`.
        self.shared_seconds = 0.0  # Spent since then on what serves many files.
        self.shared_wait = 0.0  # The part of that which went to waiting for a store.

    @property
    def held(self) -> int:
        """What it keeps between chunks."""
        return self._library_memory + (self._archive[2].held if self._archive else 0)

    def twin(self) -> "Opener":
        """For files on the side, which must not disturb what this one expects. They share one store."""
        twin = Opener(self._patience, self._meanwhile)
        twin._elder = self
        return twin

    def expect(self, files: Sequence[tuple[bytes, bytes]]) -> None:
        """Takes paths and packed members. With none, it lets go of what it has fetched."""
        self._expected = [(path, Member.unpacked(member)) for path, member in files]
        for future in self._objects.values():
            future.cancel()
        self._objects, self._fetched = {}, set()
        self.taken, self.shared_seconds, self.shared_wait = 0, 0.0, 0.0
        if self._archive and hasattr(self._archive[1], "forget"):
            self._archive[1].forget()

    def open_any(self, path: bytes, packed: bytes | None, allowance: int) -> BinaryIO:
        """One file by itself. Without its place, a member is looked for in its archive."""
        self.expect([])
        if packed is None and not is_url(path):
            try:
                return open_regular(path)
            except (NotADirectoryError, FileNotFoundError):
                if not any(map(os.path.isfile, archives_around(path))):
                    raise
        return self.open(path, packed or self._find(path).packed(), allowance)

    def _find(self, path: bytes) -> Member:
        from indexer.sources import lister

        self._load(path, OBJECT)
        if self._store and is_url(path):
            archive = next(iter(archives_around(path)), path)
            stamp = self._store.stamp(archive)
            if archive == path:
                return Member.of_object(stamp)
        else:
            archive = next(filter(os.path.isfile, archives_around(path)))
            stamp = stamp_of(os.stat(archive))
        name = path[len(archive) :].replace(SEPARATOR, b"/")
        for page in lister.pages(lister.Begin(archive, stamp, 0), self._store, self._meanwhile):
            for entry in page.entries:
                if isinstance(entry, Entry) and b"/" + entry.name.removeprefix(b"./") == name:
                    place = entry.size, stamp.mtime_ns, entry.offset, entry.length, entry.detail
                    return Member(page.kind, len(name), *stamp[:3], *place)
            if page.error:
                raise page.error
        raise FileNotFoundError(errno.ENOENT, "Its archive has no such member")

    def open(self, path: bytes, packed: bytes, allowance: int) -> BinaryIO:
        """Raises `BadDataError`, `NeedsMemoryError` or `OSError`."""
        member = Member.unpacked(packed)
        archive = member.archive(path)
        self._load(archive, member.kind)
        try:
            self._fail_early(archive)
            read = self._read_object if member.kind == OBJECT else self._read_member
            data = read(path, member, allowance)
        except OSError as error:
            self.close()
            if error.errno != UNREACHABLE:
                raise
            self._failures.setdefault(archive, (time.monotonic(), str(error.strerror)))
            is_down = len(self._failures) >= _FAILURES_IN_A_ROW
            raise OSError(STORE_IS_DOWN if is_down else UNREACHABLE, error.strerror) from None
        if self._failures and is_url(archive):
            self._failures.clear()
        file = HeldFile(data)
        file.stamp = member.stamp._replace(size=len(data))  # A row's is not known before.
        return file

    def close(self) -> None:
        if self._archive:
            self._archive[1].close()
        self._archive = None

    def _load(self, archive: bytes, kind: int) -> None:
        began = time.perf_counter()
        if kind not in self._loaded:
            loaded(partial(format_of, kind), self._meanwhile)
            self._loaded.add(kind)
            self._library_memory += KINDS[kind].library_memory
        if self._store is None and self._elder:
            self._store = self._elder._store
        if self._store is None and is_url(archive):
            self._store = new_store(self._patience, self._meanwhile)
            self._library_memory += _STORE_MEMORY
        self.shared_seconds += time.perf_counter() - began

    def _fail_early(self, archive: bytes) -> None:
        """A store that has just failed is not waited for again, for each of a thousand members."""
        for failed, (when, words) in list(self._failures.items()):
            if time.monotonic() - when > _RESPITE_SECONDS:
                if failed == archive:
                    del self._failures[failed]
            elif failed == archive or len(self._failures) >= _FAILURES_IN_A_ROW:
                raise OSError(UNREACHABLE, words)

    def _ahead(self, path: bytes, member: Member) -> list[tuple[bytes, Member]]:
        return [(path, member), *self._expected[self._place(path) + 1 :]]

    def _place(self, path: bytes) -> int:
        return next((n for n, (other, _) in enumerate(self._expected) if other == path), len(self._expected))

    def _read_object(self, path: bytes, member: Member, allowance: int) -> bytes:
        assert self._store
        if path not in self._objects:
            _require_room(member.size, 2 * member.size, allowance)
            platform.limit_growth(None)  # The ranges bound it, and the library's failures would mislead.
            self.taken = total = 0
            for url, one in self._ahead(path, member):
                if one.kind != OBJECT or ((total := total + one.size) > _AHEAD_BYTES and url != path):
                    break
                self._objects[url] = self._store.start_read(url, range(one.size))
                self.taken = total - member.size
        data, stamp = self._waiting(partial(self._store.result, self._objects.pop(path)))
        require_same(member.size, member.mtime_ns, stamp)
        return data

    def _read_member(self, path: bytes, member: Member, allowance: int) -> bytes:
        platform.limit_growth(allowance + _AHEAD_BYTES * is_url(path))
        began, before = time.perf_counter(), (self.shared_seconds, self.held)
        file, reader = self._opened(member.archive(path), member)
        _require_room(member.size, reader.cost(member), allowance - max(0, self.held - before[1]))
        if not is_url(path):
            require_same(member.archive_size, member.archive_mtime_ns, stamp_now(file))
        elif path not in self._fetched and (spans := self._spans(reader, path, member)):
            self._waiting(partial(cast("ObjectFile", file).fetch, spans))
        is_first = path == self._expected[0][0] if self._expected else False
        data = reader.read(member)
        self.taken += max(0, self.held - before[1])
        if reader.held and is_first:  # It has passed over the rows before this one.
            self.shared_seconds = before[0] + time.perf_counter() - began
        return data

    def _spans(self, reader: Reader, path: bytes, member: Member) -> list[range]:
        """One for each run of neighbours, up to what may be held."""
        spans: list[range] = []
        self._fetched = set()
        for other, one in self._ahead(path, member):
            if one.archive(other) != member.archive(path) or not (span := reader.span(one)):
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

    def _opened(self, archive: bytes, member: Member) -> tuple[BinaryIO, Reader]:
        identity = archive, member.archive_size, member.archive_mtime_ns, member.archive_ctime_ns
        if not (self._archive and self._archive[0] == identity):
            self.close()
            self._fetched = set()
            check = partial(require_same, member.archive_size, member.archive_mtime_ns)
            if self._store and is_url(archive):
                from indexer.sources.s3 import ObjectFile

                file = cast(BinaryIO, ObjectFile(self._store, archive, member.archive_size, check))
            else:
                check(stamp_now(file := open_regular(archive)))
            self._archive = identity, file, format_of(member.kind).Reader(file)
        return self._archive[1:]

    def _waiting(self, call: Callable[[], T]) -> T:
        began, working = time.perf_counter(), time.process_time()
        result = call()
        waited = max(0.0, time.perf_counter() - began - (time.process_time() - working))
        self.shared_seconds, self.shared_wait = self.shared_seconds + waited, self.shared_wait + waited
        return result


def _require_room(size: int, cost: int, allowance: int) -> None:
    if cost > allowance:
        what = f"A file of {format_size(size)}, which is read whole" if size else "A large Parquet row group"
        raise NeedsMemoryError(cost + 16 * MB, what)
