"""The copies of a store's archives take bounded room, and never hold a build up for good."""

import shutil
from types import SimpleNamespace

import pytest

from indexer.disk.paths import Stamp
from indexer.sources import spool
from indexer.sources.stores import Store

DATA = bytes(range(250))
STAMP = Stamp(len(DATA), 0, 0, 0)


class InMemory(Store):
    batches = None

    def get(self, url, span):
        return DATA[span.start : span.stop], STAMP


@pytest.fixture
def fetched(tmp_path, monkeypatch):
    """Gives the shards that have a copy, after each of four is fetched. There is room for two."""
    monkeypatch.setenv("INDEXER_SPOOL", "")
    monkeypatch.setattr(spool, "_AHEAD_BYTES", 0)
    monkeypatch.setattr(spool, "_BLOCK", 16)

    def has_copy(number):
        if file := spool.opened(b"%d" % number, *STAMP[:2]):
            with file:
                assert file.read() == DATA
        return bool(file)

    def fetch(left, is_at_work, meanwhile=lambda: None):
        store, copies = (
            InMemory(1, lambda: None),
            spool.Spool(lambda url, _: left[url], is_at_work, meanwhile, 0),
        )
        with spool.offered(tmp_path):
            for number in range(4):
                left[b"%d" % number] = 1
                copies.fetch(store, b"%d" % number, STAMP)
                yield [*filter(has_copy, range(4))]
        assert not list(tmp_path.iterdir())

    return fetch


def test_it_waits_for_a_build_that_is_at_work_however_slowly(fetched):
    left, looks = {}, []

    def is_at_work():
        looks.append(None)
        if len(looks) % 2 == 0:
            left[min(filter(left.get, left))] = 0
        return True

    assert list(fetched(left, is_at_work)) == [[0], [0, 1], [1, 2], [2, 3]]


def test_it_makes_no_more_copies_while_the_build_waits_for_the_scan(fetched):
    assert list(fetched({}, lambda: False)) == [[0], [0, 1], [0, 1], [0, 1]]


def test_it_leaves_a_nearly_full_disk_to_the_index(fetched, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 29))
    assert list(fetched({}, lambda: True)) == [[]] * 4
