"""What all object stores share. A kind of store only lists its objects, and gets a range of one."""

import abc
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import groupby, islice
from typing import BinaryIO, TypeVar, cast

from indexer.disk.files import RangeFile
from indexer.disk.paths import Stamp, split
from indexer.report.units import MB
from indexer.sources import Location, spool
from indexer.sources.source import NOT_A_PHOTO, PAGE_NAMES, Page, Rules, Source, require_same

_AT_ONCE = 8
_BLOCK, _LEAST_BLOCK = 4 * MB, 1 << 16

T = TypeVar("T")


class Store(Source):
    """While it waits, it calls `meanwhile`: its own time-outs end a wait, and not a file's deadline."""

    is_remote = True

    def __init__(self, patience: float, meanwhile: Callable[[], None]) -> None:
        self.patience, self._meanwhile = patience, meanwhile
        self._threads = ThreadPoolExecutor(_AT_ONCE, "store")
        # All are started now, since under a limit on memory there may be no room for their stacks.
        started = threading.Barrier(_AT_ONCE)
        wait([self._threads.submit(started.wait, 5) for _ in range(_AT_ONCE)])

    @staticmethod
    def sign_in() -> None:
        """Asks the user for what a build's processes will need. It runs once, in the user's own process."""

    @abc.abstractmethod
    def batches(self, folder: bytes) -> Iterator[list[tuple[bytes, Stamp]]]:
        """Every object below `folder`, by URL. In its stamp, the ctime changes with the content."""

    @abc.abstractmethod
    def get(self, url: bytes, span: range) -> tuple[bytes, Stamp]:
        """Those bytes, and the whole object's stamp. Several threads call it at once."""

    def objects(self, folder: bytes) -> Iterator[tuple[bytes, Stamp]]:
        batches = self.batches(folder)
        while (batch := self.result(self._threads.submit(lambda: next(batches, None)))) is not None:
            self._meanwhile()
            yield from batch

    def pages(self, folder: bytes, rules: Rules) -> Iterator[Page]:
        """Of all folders below it too, since a request for each would cost far more."""
        objects = ((*split(url), stamp) for url, stamp in self.objects(folder) if url.startswith(folder))
        for inner, found in groupby(objects, lambda one: one[0]):
            against_folder = rules.against_way(folder, inner)
            while some := list(islice(found, PAGE_NAMES)):
                page = Page(inner)
                for _, name, stamp in some:
                    if not name:  # Consoles write an empty object for a folder.
                        continue
                    if reason := against_folder or rules.against_file(inner, name):
                        page.skipped.append((name, reason))
                        if reason == NOT_A_PHOTO:
                            page.locations[name] = Location(stamp)
                    else:
                        page.files[name] = stamp
                page.set_archives_aside()
                yield page

    def stamps(self, paths: list[bytes]) -> list[Stamp | OSError]:
        """By reading one byte: the answer to a HEAD has no body to tell an expired key from a refusal."""
        stamps: list[Stamp | OSError] = []
        started = [self.start_read(url, range(1)) for url in paths]
        try:
            for future in started:
                self._meanwhile()
                try:
                    stamps.append(self.result(future)[1])
                except (FileNotFoundError, PermissionError) as error:
                    stamps.append(error)
        finally:
            for future in started:
                future.cancel()
        return stamps

    def open(self, path: bytes, size: int, mtime_ns: int) -> BinaryIO:
        remote = ObjectFile(self, path, size, partial(require_same, size, mtime_ns))
        return spool.opened(path, size, mtime_ns) or cast(BinaryIO, remote)

    def holds_something(self, folder: bytes) -> bool:
        return any(self.objects(folder))

    def sign_of_life(self, folder: bytes, rules: Rules) -> bytes | None:
        return next((page.folder for page in self.pages(folder, rules) if page.files or page.archives), None)

    def start_read(self, url: bytes, span: range) -> Future[tuple[bytes, Stamp]]:
        return self._threads.submit(self.get, url, span)

    def result(self, future: Future[T]) -> T:
        while not wait([future], 0.2).done:
            self._meanwhile()
        return future.result()


class ObjectFile(RangeFile):
    """An object as a file. Reading on through it asks for ever larger blocks."""

    def __init__(self, store: Store, url: bytes, size: int, check: Callable[[Stamp], None]) -> None:
        self._store, self._url, self.size, self._check = store, url, size, check
        self._block_size = _LEAST_BLOCK
        self._blocks: list[tuple[int, bytes]] = []

    def fetch(self, spans: Sequence[range]) -> None:
        """All at once, in place of what it held."""
        self._blocks = []
        started = [self._store.start_read(self._url, span) for span in spans]
        for span, future in zip(spans, started, strict=True):
            data, stamp = self._store.result(future)
            self._check(stamp)
            self._blocks.append((span.start, data))

    def forget(self) -> None:
        self._blocks = []

    def at(self, start: int, count: int) -> bytes:
        stop = start + count
        held = ((at, data) for at, data in self._blocks if at <= start and stop <= at + len(data))
        if (block := next(held, None)) is None:
            gaps = [start - at - len(data) for at, data in self._blocks if at <= start]
            is_onward = bool(gaps) and min(gaps) < _BLOCK // 8
            self._block_size = min(4 * self._block_size, _BLOCK) if is_onward else _LEAST_BLOCK
            self.fetch([range(start, max(stop, start + self._block_size))])
            [block] = self._blocks
        return block[1][start - block[0] : stop - block[0]]
