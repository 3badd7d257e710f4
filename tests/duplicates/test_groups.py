"""Every vector here is nearly the same, as CLIP's are for one subject, unless a test says otherwise."""

import io
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from indexer import Index, decode
from indexer.spec.frame import Frame
from tests.support.pictures import picture
from tests.support.synthetic_index import library

FRAME = Frame(256, 256)


def jpeg(image, quality=92, longest=None):
    file = io.BytesIO()
    (ImageOps.contain(image, (longest, longest)) if longest else image).save(file, "JPEG", quality=quality)
    return file.getvalue()


def add(index, name, data, vector=None, taken=None):
    decoded = decode.inspect(io.BytesIO(data), FRAME)
    sketch, size = decode.sketch(decoded.pixels(), FRAME), (decoded.width, decoded.height)
    content = index.content(np.ones(8) if vector is None else vector, sketch=sketch, size=size, taken=taken)
    index.file(f"/photos/{name}", content, size=len(data))
    return content


def groups(folder, **options):
    return [[path.name for path in group.paths] for group in Index(folder).duplicates(**options)]


def page(seed):
    words = random.Random(seed)
    image = Image.new("RGB", (640, 820), "white")
    for top in range(60, 760, 18):
        line = "".join(words.choices("etaoin shrdlu cmfw", k=80))
        ImageDraw.Draw(image).text((50, top), line, "black", ImageFont.load_default(13))
    return image


def test_the_best_copy_has_the_most_pixels_then_its_date_then_the_most_bytes(tmp_path):
    image = picture(1, (900, 600))
    with library(tmp_path) as index:
        add(index, "a-small", jpeg(image, 100, 500))
        add(index, "b-squeezed", jpeg(image, 40))
        add(index, "c-stripped", jpeg(image, 98))
        add(index, "d-original", jpeg(image), taken="2024-06-30 12:00:00")
    assert groups(tmp_path) == [["d-original", "c-stripped", "b-squeezed", "a-small"]]


def test_look_alikes_are_not_duplicates(tmp_path):
    scene = picture(1, (900, 600))
    with_visitor = scene.copy()
    with_visitor.paste("black", (420, 280, 450, 340))
    with library(tmp_path) as index:
        add(index, "scene", jpeg(scene), taken="2024-06-30 12:00:00")
        add(index, "next second", jpeg(scene, 90), taken="2024-06-30 12:00:01")
        add(index, "with visitor", jpeg(with_visitor))
        add(index, "panned", jpeg(scene.transform(scene.size, Image.Transform.EXTENT, (20, 0, 900, 587))))
        add(index, "square", jpeg(scene.crop((150, 0, 750, 600))))
        add(index, "brighter", jpeg(scene.point(lambda level: level + 12)))
        for colour in ("#000", "#010101", "#f00", "#008200"):
            add(index, colour, jpeg(Image.new("RGB", (90, 60), colour)))
    assert groups(tmp_path) == []


def test_pages_of_one_layout_match_only_their_own_copies(tmp_path):
    with library(tmp_path) as index:
        for seed in range(4):
            add(index, f"page {seed}", jpeg(image := page(seed)))
        add(index, "copy of 3", jpeg(image, 50))
    assert groups(tmp_path) == [["page 3", "copy of 3"]]


def test_a_slow_change_does_not_chain(tmp_path):
    start, end = picture(1, (300, 200)), picture(2, (300, 200))
    with library(tmp_path) as index:
        for step in range(40):
            add(index, str(step), jpeg(Image.blend(start, end, step / 100)))
    found = [[int(name) for name in group] for group in groups(tmp_path)]
    assert found
    assert max(max(group) - min(group) for group in found) <= 8


def test_the_model_must_agree_as_closely_as_min_score_says(tmp_path):
    with library(tmp_path) as index:
        add(index, "a", jpeg(picture(1)), np.eye(8)[0])
        add(index, "b", jpeg(picture(1), 80), np.eye(8)[0] + 2 * np.eye(8)[1])
    assert groups(tmp_path) == []
    assert groups(tmp_path, min_score=0.4) == [["a", "b"]]


def test_links_changed_files_and_deleted_ones_are_no_copies(tmp_path):
    with library(tmp_path) as index:
        linked, changed, kept = (add(index, str(seed), jpeg(picture(seed))) for seed in range(3))
        index.db.execute("UPDATE files SET inode = 777 WHERE content_id = ?", (linked,))
        index.file("/photos/link to 0", linked, inode=777)
        index.db.execute("INSERT INTO jobs (file_id) VALUES (?)", (index.file("/photos/was 1", changed),))
        index.db.execute("DELETE FROM files WHERE content_id = ?", (add(index, "x", jpeg(picture(0), 70)),))
        index.file("/disk/old copy of 2", kept, offline=True, mtime=0)
    assert groups(tmp_path) == [["2", "old copy of 2"]]


@pytest.mark.parametrize(("count", "versions"), [(165, 2), (2, 200)])
def test_every_copy_is_found_among_many_of_one_brightness(tmp_path, monkeypatch, count, versions):
    for module in ("inverted", "sketches"):  # So that copies lie under different centres.
        monkeypatch.setattr(f"indexer.duplicates.{module}.ALL_PAIRS_UP_TO", 64)
    monkeypatch.setattr("indexer.duplicates.inverted._UNDER_A_CENTRE", 16)
    numbers = np.random.default_rng(0)
    with library(tmp_path) as index:
        for photo in range(count):
            cells = numbers.permutation(np.arange(256) // 2 + 60)
            for version in range(versions):
                sketch = (cells + numbers.integers(0, 2, 256) + version % 2).astype(np.uint8).tobytes()
                index.file(f"/photos/{photo}.{version}", index.content(np.ones(8), sketch=sketch))
    expected = {frozenset(f"{photo}.{version}" for version in range(versions)) for photo in range(count)}
    assert set(map(frozenset, groups(tmp_path))) == expected


def test_real_photos_are_grouped_with_their_copies_and_nothing_else(tmp_path, shared_data):
    originals = sorted(path for path in (shared_data / "labelled").rglob("*") if path.is_file())[::5]
    with library(tmp_path) as index:
        for number, path in enumerate(originals):
            with Image.open(path) as opened:
                image = opened.convert("RGB")
            add(index, f"{number:02}", jpeg(image, 95))
            add(index, f"{number:02} squeezed", jpeg(image, 35))
            add(index, f"{number:02} small", jpeg(image, 80, max(image.size) * 3 // 5))
    assert groups(tmp_path) == [
        [f"{n:02}", f"{n:02} squeezed", f"{n:02} small"] for n in range(len(originals))
    ]
