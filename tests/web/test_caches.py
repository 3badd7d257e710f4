import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from cachetools import TTLCache

import indexer
from indexer.web.caches import Thumbnails
from indexer.web.photos import Ref
from indexer.web.presence import Presence
from tests.support.faults import wait_until
from tests.support.pictures import write_photo, write_photos
from tests.web.serving import served


class CountingIndex(indexer.Index):
    decodes = 0

    def thumbnail(self, *arguments, **options):
        self.decodes += 1
        return super().thumbnail(*arguments, **options)


@pytest.mark.parametrize(("cache_bytes", "decodes"), [(1_000_000, 20), (10_000, 40), (10, 40)])
def test_a_picture_is_decoded_once_while_it_fits_the_cache(library, cache_bytes, decodes):
    index = CountingIndex(library.index.folder)
    hits = index.browse(top=20)
    pictures = Thumbnails(index, cache_bytes)
    first, second = ([pictures.jpeg(Ref(hit.id), 400, None, Presence()) for hit in hits] for _ in range(2))
    assert first == second
    assert index.decodes == decodes


def test_an_edited_deleted_or_forgotten_photo_is_not_served_from_the_cache(tmp_path, photos, model):
    edited, deleted, forgotten = write_photos(photos, 3)
    index = indexer.Index(tmp_path / "index")
    index.build(photos, model=model)
    with served(index) as site:
        address = {hit["path"]: f"/photos/{hit['id']}" for hit in site.search()}
        before = {path: site.request(address[path]) for path in address}
        assert {answer.status for answer in before.values()} == {200}

        times = edited.stat()
        write_photo(edited, seed=77)
        os.utime(edited, ns=(times.st_atime_ns, times.st_mtime_ns))
        old = before[str(edited)]
        new = site.request(address[str(edited)], headers={"If-None-Match": old.headers["ETag"]})
        assert new.status == 200 and new.body != old.body

        deleted.unlink()
        assert site.request(address[str(deleted)]).status == 404

        index.forget(photos)
        assert site.request(address[str(forgotten)]).status == 404


def test_uploads_are_never_touched_by_two_threads_at_once(library, monkeypatch):
    inside, overlaps = [], []

    class Watched(TTLCache):
        def get(self, key):
            overlaps.extend(inside)
            inside.append(key)
            time.sleep(0.2)
            inside.remove(key)
            return super().get(key)

        def __setitem__(self, key, value):
            overlaps.extend(inside)
            super().__setitem__(key, value)

    monkeypatch.setattr("indexer.web.caches.TTLCache", Watched)
    with served(library.index) as site, ThreadPoolExecutor() as threads:
        upload = partial(site.json, "/api/uploads", method="POST", body=library.old[0].read_bytes())
        searching = threads.submit(site.search, **upload())
        wait_until(lambda: inside)
        upload()
        assert searching.result()
    assert overlaps == []
