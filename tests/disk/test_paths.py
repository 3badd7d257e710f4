"""An accent may be typed in either Unicode form, and names that differ only in form stay two."""

import shutil
import unicodedata

import pytest

from indexer import Index, PathError
from tests.support.pictures import write_photo

ONE, TWO = (unicodedata.normalize(form, "Genève-été") for form in ("NFC", "NFD"))


def found(index, folder):
    return [hit.path for hit in index.search("a cat", in_=folder)]


@pytest.mark.parametrize(("kept", "typed"), [(ONE, TWO), (TWO, ONE)], ids=["composed", "decomposed"])
def test_every_path_may_be_typed_in_the_other_form(tmp_path, model, monkeypatch, kept, typed):
    monkeypatch.chdir(tmp_path)
    photo = write_photo(tmp_path / kept / kept / f"{kept}.jpg", 0)
    folder, name = f"{typed}/{typed}", f"{typed}/{typed}/{typed}.jpg"
    (tmp_path / "indexes" / kept).mkdir(parents=True)
    index = Index(f"indexes/{typed}")
    assert index.folder.name == kept
    assert [root.path for root in index.build(typed, model=model).status.roots] == [tmp_path / kept]
    assert found(index, folder) == [hit.path for hit in index.browse(in_=folder)] == [photo]
    assert found(index, ONE[:6] + TWO[7:]) == [photo]
    assert index.folders(prefix=str(tmp_path / folder)) == [photo.parent]
    assert index.search(like=f"{name}::2")[0].score > 0.99
    assert index.export(f"{typed}/out.npz").files == (tmp_path / kept / "out.npz",)

    (tmp_path / kept).rename("unplugged")
    index.build()
    assert found(index, folder) == [photo]
    assert index.search(like=name)[0].offline
    assert index.quarantine_add(name).added == 1
    assert [file.path for file in index.quarantine_list()] == [photo]
    assert index.quarantine_release(name).released == 1
    assert index.forget(folder).removed == 1


def test_two_folders_that_differ_only_in_form_stay_two(tmp_path, photos, model):
    one, two = (write_photo(photos / name / "a.jpg", seed) for seed, name in enumerate((ONE, TWO)))
    if one.samefile(two):
        pytest.skip("this file system takes both forms for one name")
    index = Index(tmp_path / "index")
    index.build(one.parent, model=model)
    assert found(index, two.parent) == []
    with pytest.raises(PathError):
        index.forget(two.parent)
    index.build(two.parent)
    shutil.rmtree(two.parent)
    assert (found(index, one.parent), found(index, two.parent)) == ([one], [two])
    assert index.forget(two.parent).removed == 1
    assert [hit.path for hit in index.browse()] == [one]
