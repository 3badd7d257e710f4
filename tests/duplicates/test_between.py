"""What a test set shares with a training set."""

import io
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from indexer import Index, PathError, UsageError
from indexer.search.leaders import Leaders
from indexer.store.vector_search import widened
from tests.support import shards
from tests.support.edits import CHANGES


def changed(picture, change):
    change(picture).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def textured(seed):
    cells = np.random.default_rng(seed).integers(30, 200, (12, 16, 3), np.uint8)
    return Image.fromarray(cells).resize((160, 120), Image.Resampling.BICUBIC)


def test_changed_copies_are_found_in_shards_and_offline_and_a_side_can_lie_in_the_other(
    run, photos, tmp_path
):
    for seed in range(10):
        textured(seed).save(photos / f"{seed}.jpg")
    leaks = [(f"{seed}.jpg", changed(textured(seed), change)) for seed, change in enumerate(CHANGES.values())]
    others = [(f"{seed}.jpg", changed(textured(seed), ImageOps.mirror)) for seed in range(20, 30)]
    test = shards.write_tar(
        photos / "test.tar", [*leaks, *others, ("9.jpg", (photos / "9.jpg").read_bytes())]
    )
    run("build", photos, "--archives")
    pairs = run.json("duplicates", "--between", photos, test)
    names = [*dict(leaks), "9.jpg"]
    assert [pair["paths"] for pair in pairs] == [[f"{photos}/{name}", f"{test}/{name}"] for name in names]
    assert [pair["exact"] for pair in pairs] == [False] * len(leaks) + [True]
    assert "shares 6 files" in run("duplicates", "--between", photos, test).stderr

    index = Index(run.index)
    assert [pair.exact for pair in index.duplicates(between=[photos, test], min_score=1)] == [True]
    shutil.move(photos, tmp_path / "away")
    index.build()
    assert (
        {"0.jpg", "9.jpg"}
        <= {pair.paths[1].name for pair in index.duplicates(between=[photos, test])}
        <= {*names}
    )
    with pytest.raises(UsageError, match="twice"):
        index.duplicates(between=[test, test])
    with pytest.raises(PathError, match="has nothing in"):
        index.duplicates(between=[test, tmp_path / "other"])


def test_nine_in_ten_leaks_of_real_photos_are_found_with_few_false_pairs(tmp_path, model, shared_data):
    paths = sorted((shared_data / "labelled").glob("*.JPEG"))[::2]
    train, test = [], [(f"{path.stem}.jpg", path.read_bytes()) for path in paths[1::2]]
    for path in paths[::2]:
        train.append((f"{path.stem}.jpg", path.read_bytes()))
        with Image.open(path) as picture:
            upright = ImageOps.exif_transpose(picture).convert("RGB")
        test += [(f"{kind}/{path.stem}.jpg", changed(upright, change)) for kind, change in CHANGES.items()]
    sides = [shards.write_tar(tmp_path / name, side) for name, side in (("a.tar", train), ("b.tar", test))]
    index = Index(tmp_path / "index")
    index.build(sides, model=model)
    pairs = [pair.paths for pair in index.duplicates(between=sides)]
    right = Counter(b.parent.name for a, b in pairs if a.name == b.name)
    assert min(right[kind] for kind in CHANGES) >= 0.9 * len(train), right
    assert right.total() >= 0.95 * len(pairs)


@given(st.integers(0, 2**32), st.integers(1, 6), st.lists(st.integers(1, 12), min_size=1, max_size=6))
def test_leaders_are_those_of_a_full_sort_and_of_equals_the_earliest(seed, count, widths):
    scores = np.random.default_rng(seed).integers(-3, 4, (3, sum(widths))).astype(np.float32)
    leaders = Leaders(3, count)
    for ids in np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1]):
        leaders.add(scores[:, ids], ids)
    rows, ids, _ = leaders.best()
    for row in range(3):
        assert ids[rows == row].tolist() == np.argsort(-scores[row], kind="stable")[:count].tolist()


def test_every_finite_half_float_widens_as_numpy_does_it():
    halves = np.arange(1 << 16, dtype="<u2").view("<f2")
    finite = halves[np.isfinite(halves)]
    assert (widened(finite) == finite.astype(np.float32)).all()
