import os

import pytest

import indexer
from indexer.web.photos import Thumbnails
from tests.facts.test_apps import sidecar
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
    first, second = ([pictures.jpeg(hit.id) for hit in hits] for _ in range(2))
    assert first == second
    assert index.decodes == decodes


def test_an_edited_deleted_or_forgotten_photo_is_not_served_from_the_cache(tmp_path, photos, model):
    edited, deleted, forgotten = write_photos(photos, 3)
    index = indexer.Index(tmp_path / "index")
    index.build(photos, model=model)
    with served(index) as site:
        address = {hit["path"]: f"/v1/photos/{hit['id']}" for hit in site.window()["hits"]}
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


def test_a_photo_that_a_sidecar_has_turned_is_not_served_from_the_cache(tmp_path, photos, model):
    photo, index = write_photo(photos / "a.jpg", 1), indexer.Index(tmp_path / "index")
    index.build(photos, model=model)
    pictures, [hit] = Thumbnails(index), index.browse()
    before = pictures.jpeg(hit.id)
    photo.with_suffix(".xmp").write_bytes(sidecar('tiff:Orientation="3"'))
    index.build()
    assert pictures.jpeg(hit.id) == index.thumbnail(hit.id, size=400) != before
