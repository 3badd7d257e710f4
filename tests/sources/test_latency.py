import threading
import time

from indexer.sources.latency import Latency, read_ahead


def test_calls_overlap_only_once_storage_has_proved_slow_and_keep_their_order():
    def note(item, seconds):
        if seconds:
            time.sleep(seconds)
        threads.add(threading.get_ident())
        return -item

    latency, threads, items = Latency(), set(), range(200)
    assert latency.map(lambda item: note(item, 0), items) == [-item for item in items]
    assert len(threads) == 1
    assert latency.map(lambda item: note(item, 0.005), items) == [-item for item in items]
    assert len(threads) > 2
    assert list(read_ahead(iter(items))) == list(items)
