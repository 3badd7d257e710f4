import numpy as np
import pytest

import indexer
from indexer.store.writer import open_writer
from tests.support.pictures import write_photo, write_photos
from tests.support.synthetic_index import library


def test_a_window_finds_its_place_by_the_photos_that_are_left_and_else_by_rank(tmp_path):
    def change(statement):
        with open_writer(index.folder) as writer:
            writer.db.execute(statement)
            writer.db.commit()

    index = indexer.Index(tmp_path / "index")
    with library(index.folder, root=tmp_path) as rows:
        for number in range(1, 301):
            rows.file(tmp_path / f"{number}.jpg", rows.content(np.ones(8)))
    before, revision = index.window(rank=100, reach=3), index.glance().revision
    around = [hit.digest for hit, rank in zip(before.hits, before.ranks, strict=True) if rank >= 100]
    assert index.glance().revision == revision
    change("DELETE FROM files WHERE id > 280 OR id = 200")
    after = index.window(around=around, rank=100, reach=1)
    assert (after.anchor, after.hits[1].path) == (80, tmp_path / "199.jpg")
    assert index.glance().revision != revision
    change("DELETE FROM files WHERE id > 50")
    last = index.window(around=around, rank=100, reach=1)
    assert (last.is_found, last.anchor, last.total) == (False, 49, 50)


def test_a_rename_or_an_edit_is_no_addition_and_a_repair_is(tmp_path, photos, model):
    (photos / "0 broken.jpg").write_text("<html>")
    paths = write_photos(photos, 4)
    index = indexer.Index(tmp_path / "index")
    index.build(photos, model=model)
    before = [hit.path for hit in index.browse()]
    assert before == paths[::-1]
    before[2] = before[2].rename(photos / "renamed.jpg")
    write_photo(before[1], 70)
    repaired = write_photo(photos / "0 broken.jpg", 71)
    index.build()
    assert [hit.path for hit in index.browse()] == [repaired, *before]
    assert index.browse(name="jpg")[0].path == repaired
    assert list(index.window().hits) == index.browse()


@pytest.mark.parametrize("wrong", [{"around": "x"}, {"rank": -1}, {"reach": 0}, {"sort": "score"}], ids=str)
def test_a_bad_window_is_refused(tmp_path, wrong):
    with pytest.raises(indexer.UsageError):
        indexer.Index(tmp_path).window(**wrong)
