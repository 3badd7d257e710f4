"""Which source a path belongs to. A store's library is loaded when its first path comes."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from indexer.disk.paths import scheme_of
from indexer.sources.disk import Disk
from indexer.sources.source import Source
from indexer.workers import platform

if TYPE_CHECKING:
    from indexer.sources.stores import Store

T = TypeVar("T")


def kind_of_store(scheme: str) -> "type[Store]":
    kind: type[Store] = importlib.import_module(f"{__package__}.{scheme}").Store
    return kind


class Sources:
    """Those of one process. `meanwhile` is called while it waits, as a sign of life."""

    def __init__(self, patience: float, meanwhile: Callable[[], None]) -> None:
        self.patience, self.meanwhile = patience, meanwhile
        self.disk = Disk()
        self.stores: dict[str, Store] = {}

    def at(self, path: bytes) -> Source:
        return self.store_at(path) or self.disk

    def store_at(self, path: bytes) -> "Store | None":
        if (scheme := scheme_of(path)) and scheme not in self.stores:
            self.stores[scheme] = self.loaded(lambda: kind_of_store(scheme)(self.patience, self.meanwhile))
        return self.stores[scheme] if scheme else None

    def loaded(self, load: Callable[[], T]) -> T:
        """A library counts against no file's memory or deadline: from a cold disk, Arrow takes seconds."""
        from concurrent.futures import ThreadPoolExecutor, wait

        platform.limit_growth(None)
        with ThreadPoolExecutor(1, "loading") as thread:
            future = thread.submit(load)
            while not wait([future], 0.2).done:
                self.meanwhile()
        return future.result()
