"""Searches of scikit-image's photos with real weights. `make bench-quality` has the figures."""

from pathlib import Path

import pytest
from PIL import Image

from tests.support.command import Command
from tests.support.models import real_model

pytestmark = pytest.mark.timeout(900)  # The first run downloads the model.
CAPTIONS = {
    "chelsea": "a cat",
    "coffee": "a cup of coffee on a saucer",
    "astronaut": "a woman in a space suit",
    "rocket": "a rocket on its launch pad",
    "camera": "a man behind a camera on a tripod",
    "coins": "old coins",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    from skimage import data

    folder = tmp_path_factory.mktemp("real")
    (photos := folder / "photos").mkdir()
    tags = Image.Exif()  # All from one camera in one second, so only their looks tell a burst.
    tags.update({0x10F: "Maker", 0x110: "Model", 0x8769: {0x9003: "2024:06:30 12:00:00"}})
    pictures = {name: Image.fromarray(getattr(data, name)()) for name in CAPTIONS}
    pictures["coffee panned"] = pictures["coffee"].crop((30, 0, 600, 400))
    for name, picture in pictures.items():
        picture.save(photos / f"{name}.jpg", quality=92, exif=tags.tobytes())
    with Command(folder / "index", real_model()) as run:
        run("build", photos)
        yield run


def answers(run, queries, *options):
    (listed := run.index.with_name("queries.txt")).write_text("\n".join(queries))
    found = run.json("search", "--queries", listed, *options)
    return [[Path(hit["path"]).stem.split()[0] for hit in answer["hits"]] for answer in found]


def test_each_photo_is_the_one_match_of_its_caption_and_an_absent_thing_has_none(run):
    found = answers(run, [*CAPTIONS.values(), "Cats", "a giraffe", "a bicycle"], "--matches")
    assert list(map(set, found)) == [*({name} for name in CAPTIONS), {"chelsea"}, set(), set()]


def test_a_burst_is_a_stack_and_other_photos_are_not(run):
    assert [len(hit["stack"]) for hit in run.json("search", "coffee", "--stack")] == [1, 0, 0, 0, 0, 0]


def test_a_query_in_another_script_is_told_of_the_default_model(run):
    assert "--model multilingual" in run("search", "кошка в лесу").stderr
