"""Changed copies within one set."""

import shutil
from collections import Counter
from itertools import combinations

import pytest
from PIL import Image, ImageOps

from indexer import Index, UsageError
from tests.duplicates.test_between import changed, textured
from tests.support.edits import CHANGES


def test_changed_and_identical_copies_make_one_group_in_which_none_is_spare(run, photos, tmp_path):
    (photos / "edits").mkdir()
    for seed in range(6):
        textured(seed).resize((320, 240)).save(photos / f"{seed}.jpg", quality=95)
    for name, change in CHANGES.items():
        (photos / "edits" / f"{name}.jpg").write_bytes(changed(textured(0), change))
    shutil.copy(photos / "1.jpg", photos / "edits" / "1.jpg")
    (photos / "broken.jpg").write_text("In quarantine, and so without a content.")
    index = Index(run.index)
    run("build", photos)
    edited, same = run.json("duplicates", "--similar")
    assert edited["paths"][0] == f"{photos}/0.jpg"
    assert set(edited["paths"][1:]) == {f"{photos}/edits/{name}.jpg" for name in CHANGES}
    assert (edited["exact"], same["exact"], len(same["paths"])) == (False, True, 2)
    assert [(group["spare"], group["freed"]) for group in (edited, same)] == [([], 0)] * 2
    shown = run("duplicates", "--similar", "--sheet", tmp_path / "sheet.jpg")
    assert (
        "6 versions" in shown.stdout
        and "No file is spare" in shown.stderr
        and (tmp_path / "sheet.jpg").exists()
    )
    assert [len(group.paths) for group in index.duplicates(similar=True, in_=photos / "edits")] == [5]
    assert [group.exact for group in index.duplicates(similar=True, min_score=1)] == [True]
    assert index.duplicates(similar=True, name="nothing") == []
    for options in ({"verify": True}, {"exact": True}, {"between": [photos, photos / "edits"]}):
        with pytest.raises(UsageError, match="--similar"):
            index.duplicates(similar=True, **options)


def test_nine_in_ten_changed_copies_of_real_photos_are_found_with_few_false_pairs(run, photos, shared_data):
    paths = sorted((shared_data / "labelled").glob("*.JPEG"))[1::4]
    for number, path in enumerate(paths):
        shutil.copy(path, photos / f"{number}.jpg")
        with Image.open(path) as picture:
            upright = ImageOps.exif_transpose(picture).convert("RGB")
        for kind, change in CHANGES.items() if number % 2 else ():
            (photos / f"{number} {kind}.jpg").write_bytes(changed(upright, change))
    run("build", photos)
    groups = [
        [path.stem.partition(" ")[::2] for path in one.paths]
        for one in Index(run.index).duplicates(similar=True)
    ]
    right = Counter(kind for group in groups for photo, kind in group if (photo, "") in group)
    assert min(right[kind] for kind in CHANGES) >= 0.9 * (len(paths) // 2), right
    are_false = [one[0] != other[0] for group in groups for one, other in combinations(group, 2)]
    assert sum(are_false) <= 0.05 * len(are_false)
