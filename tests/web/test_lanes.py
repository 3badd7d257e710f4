import threading
from concurrent.futures import ThreadPoolExecutor

import indexer
from tests.web.serving import served


def test_work_is_dropped_when_its_client_leaves_before_its_turn(library):
    begun, freed, asked = threading.Event(), threading.Event(), []

    class Slow(indexer.Index):
        def duplicates(self, *, exact, similar, name):
            asked.append(name)
            begun.set()
            freed.wait()
            return indexer.Found()

    with served(Slow(library.index.folder)) as site, ThreadPoolExecutor() as threads:
        try:
            threads.submit(site.request, "/api/duplicates", name="first")
            assert begun.wait(60)
            (leaving := site.connect()).request("GET", "/api/duplicates?name=abandoned")
            site.json("/health")  # By now it waits.
            leaving.close()
            site.json("/health")
        finally:
            freed.set()
        site.json("/api/duplicates", name="wanted")
    assert asked == ["first", "wanted"]
