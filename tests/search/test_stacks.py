import itertools
import random
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image, ImageFilter

from indexer import Index, PathError
from indexer.store.writer import open_writer
from tests.decode.pictures import raw
from tests.support.pictures import picture, rated
from tests.support.synthetic_index import library


def shot(path, scene, taken, *, shift=0, camera="Model 1"):
    tags = Image.Exif()
    tags.update({0x10F: "Maker", 0x110: camera, 0x8769: {0x9003: f"2024:06:30 {taken}"}})
    picture(scene, (520, 320)).crop((shift, 0, 480 + shift, 320)).save(path, quality=92, exif=tags.tobytes())


def test_a_raw_with_its_jpeg_is_one_hit_and_so_is_a_burst_and_neither_is_a_duplicate(run, photos, tmp_path):
    for number in range(5):
        shot(photos / f"burst {number}.jpg", 1, f"12:00:0{number}", shift=4 * number)
    shot(photos / "later.jpg", 1, "12:00:09", shift=30)
    shot(photos / "another camera.jpg", 1, "12:00:02", shift=22, camera="Model 2")
    shot(photos / "turned around.jpg", 2, "12:00:03")
    (photos / "DSC_1.dng").write_bytes(raw(picture(3, (480, 320)), picture(3, (480, 320))))
    picture(3, (480, 320)).save(photos / "DSC_1.JPG", quality=90)  # With no tag that speaks for it.
    run("build", photos)
    hits = run.json("search", "a dog", "--stack", "--copy-to", tmp_path / "out")
    stacks = sorted(sorted(path.rpartition("/")[2] for path in (hit["path"], *hit["stack"])) for hit in hits)
    burst = [f"burst {number}.jpg" for number in range(5)]
    singles = ["another camera.jpg"], ["later.jpg"], ["turned around.jpg"]
    assert stacks == sorted([["DSC_1.JPG", "DSC_1.dng"], burst, *singles])
    assert len(list((tmp_path / "out").iterdir())) == 5
    index = Index(run.index)
    every = {str(hit.path): hit for hit in index.search("a dog", top=20)}
    assert len(every) == 10 and not any(hit.stack for hit in every.values())
    assert all(every[other].score <= hit["score"] for hit in hits for other in hit["stack"])
    assert "(stack of 5)" in run("search", "--name", "burst", "--stack").stdout
    assert [hit.path.name for hit in index.search(kind="raw", stack=True)] == ["DSC_1.dng"]
    assert [hit.path.name for hit in index.stack(every[str(photos / burst[3])].id)] == burst
    with pytest.raises(PathError):
        index.stack(999)
    assert run.json("duplicates") == []
    (photos / "DSC_1.JPG").rename(photos / "export.jpg")  # Only its name made it a companion.
    index.build()
    assert len(index.duplicates()) == 1


@pytest.mark.parametrize("seed", range(5))
def test_pages_of_stacks_are_the_best_of_each_chain_of_like_frames(tmp_path, seed):
    seeded, numbers, frames = random.Random(seed), np.random.default_rng(seed), []
    scenes = [(np.eye(8)[scene], numbers.bytes(256)) for scene in range(3)]
    with library(tmp_path) as made:
        for number in range(120):
            scene, second = seeded.randrange(3), seeded.randrange(1, 150)
            taken = (datetime(2023, 12, 31, 23, 58, 30) + timedelta(seconds=second)).isoformat(" ")
            vector, sketch = scenes[scene]
            content = made.content(vector + numbers.normal(0, 0.05, 8), sketch=sketch, taken=taken)
            made.file(f"/photos/{number}.jpg", content)
            frames.append((scene, None if taken.endswith("00:00:00") else second))
    stack_of = {number: {number} for number in range(120)}
    for (one, a), (other, b) in itertools.combinations(enumerate(frames), 2):
        if a[0] == b[0] and a[1] and b[1] and abs(a[1] - b[1]) <= 2:
            joined = stack_of[one] | stack_of[other]
            stack_of |= dict.fromkeys(joined, joined)
    index = Index(tmp_path)
    for find in (
        index.browse,
        lambda **more: index.search(like_id=1, **more),
        lambda **more: index.search(since=2020, **more),
    ):
        tops = {}
        for hit in find(top=200):
            tops.setdefault(min(stack_of[int(hit.path.stem)]), hit.path)
        found = [hit for offset in range(0, 120, 7) for hit in find(top=7, offset=offset, stack=True)]
        assert [hit.path for hit in found] == list(tops.values()) and len(tops) < 100
        for hit in found:
            assert {int(path.stem) for path in (hit.path, *hit.stack)} == stack_of[int(hit.path.stem)]


def frame(path, second, *, blur=0, size=(480, 320), software=None):
    tags = Image.Exif()
    tags.update({0x110: "Model 1", 0x8769: {0x9003: f"2024:06:30 12:00:0{second}"}})
    tags.update({0x131: software} if software else {})
    scene = picture(1, (480, 320))
    scene = Image.blend(scene, picture(2, (24, 16)).resize(scene.size, Image.Resampling.NEAREST), 0.3)
    scene.filter(ImageFilter.GaussianBlur(blur)).resize(size).save(path, quality=92, exif=tags.tobytes())


def test_a_frame_that_a_program_has_tagged_is_no_copy_of_another_frame(tmp_path, photos, model):
    frame(photos / "sharp.jpg", 1, blur=2, software="digiKam-8.4.0")
    frame(photos / "blurred.jpg", 2, blur=12)
    (index := Index(tmp_path / "index")).build(photos, model=model)
    assert [hit.path.stem for hit in index.browse(stack=True)] == ["sharp"]


def test_the_best_has_the_most_stars_then_is_an_original_then_is_the_sharpest(run, photos):
    for name, second, options in (
        ("soft", 1, {"blur": 6}),
        ("sharp", 2, {"blur": 2}),
        ("half", 2, {"size": (240, 160)}),
        ("edited", 2, {"software": "Adobe Lightroom"}),
        ("blurred", 3, {"blur": 12}),
    ):
        frame(photos / f"{name}.jpg", second, **options)
    run("build", photos)
    index = Index(run.index)

    def best(**filters):
        found = [index.search(query, since=2020, stack=True, **filters) for query in (None, "a dog")]
        [[listed], [ranked]] = found
        assert listed.path == ranked.path and len(listed.stack) == len(ranked.stack) == 4
        return listed.path.stem, found[0].notices

    assert best() == ("sharp", ()) and best(name="half") == ("half", ())
    least_sharp = run.json("search", "--sort", "sharpness", "-n", 2)
    assert [hit["path"] for hit in least_sharp] == [str(photos / "blurred.jpg"), str(photos / "soft.jpg")]
    measured = {hit.path: hit.sharpness for hit in index.search("a dog", sort="sharpness")}
    assert list(measured.values()) == sorted(measured.values())
    assert index.show(photos / "soft.jpg").sharpness == least_sharp[1]["sharpness"]

    with open_writer(run.index) as writer:  # As an earlier release left it.
        writer.db.execute("UPDATE contents SET sharpness = NULL")
        writer.db.commit()
    assert index.build().status.notices == ()
    for notices in (best()[1], index.search(sort="sharpness").notices):
        assert [notice.partition(": ")[2] for notice in notices] == ["indexer build --measure-sharpness"]
    assert run.json("build", "--measure-sharpness")["encoded"] == 0
    assert {hit.path: hit.sharpness for hit in index.browse()} == measured

    (photos / "sharp.xmp").write_text(rated(-1))
    index.build()
    assert best()[0] == "soft" and best(rating=-1)[0] == "sharp" and len(index.search(rating=0)) == 4
    (photos / "blurred.xmp").write_text(rated(5))
    index.build()
    assert best()[0] == "blurred"
