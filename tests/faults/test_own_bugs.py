"""A bug of ours in a decoder says nothing against the photo."""

import signal

import pytest

from indexer import Index
from tests.support.faults import Poison, needs_leases, sending
from tests.support.pictures import picture, write_photo

BUGS = """
import sys
if "indexer.decode.decoder" in sys.orig_argv:
    from indexer.decode.formats import plain, webp
    from indexer.decode import render
    {}
"""


@pytest.fixture
def bugged(tmp_path):
    def env(code):
        (folder := tmp_path / "bugs").mkdir()
        (folder / "sitecustomize.py").write_text(BUGS.format(code))
        return {"PYTHONPATH": str(folder)}

    return env


def test_a_bug_in_one_format_is_called_ours_and_a_damaged_file_is_still_corrupt(run, photos, bugged):
    write_photo(photos / "a.jpg", 1)
    picture(2).save(photos / "b.webp")
    picture(3).save(photos / "c.gif")
    (photos / "d.png").write_bytes(write_photo(photos / "d.png", 4).read_bytes()[:200])
    env = bugged("webp._chunks = None; plain._gif_xmp = lambda file: file.no_such_name")
    run("build", photos, env=env)
    assert run.quarantine() == {"b.webp": "crash", "c.gif": "crash", "d.png": "corrupt"}
    webp, gif, _ = (entry["detail"] for entry in run.json("quarantine", "list"))
    assert "a bug in indexer" in webp and "TypeError" in webp and "webp.py" in webp
    assert "a bug in indexer" in gif and "AttributeError" in gif
    assert "backup" not in webp + gif
    said = run("search", "--like", photos / "b.webp", env=env, expect=1).stderr
    assert "a bug in indexer" in said and "Choose another" not in said


def test_a_bug_that_hits_every_photo_stops_the_build_and_blames_none(run, photos, bugged):
    write_photo(photos / "a.jpg", 1)
    said = run("build", photos, env=bugged("render.pad = None"), expect=1).stderr
    assert "a bug in indexer" in said.splitlines()[-1] and "memory" not in said.splitlines()[-1]
    assert run.quarantine() == {}


@needs_leases
def test_a_warm_decoder_that_is_killed_once_costs_neither_a_thumbnail_nor_a_search(library, tmp_path):
    index = Index(library.calm_index)
    (hit,) = index.browse(top=1)
    expected = index.thumbnail(hit.id)
    with Poison(hit.path, sending(signal.SIGKILL), times=1) as poison:
        assert index.thumbnail(hit.id) == expected
    with Poison(write_photo(tmp_path / "new.jpg", 999), sending(signal.SIGKILL), times=1) as other:
        assert index.search(like=other.path)
    assert (poison.fired, other.fired) == (1, 1)
