"""Whatever is unfinished is said by the command, its JSON, Python and the page."""

import importlib.util
import json
import shutil

import pytest

from indexer import Index
from tests.support import shards
from tests.support.faults import Poison, kill_tree, needs_leases, until_all_are_gone, wait_until
from tests.support.pictures import write_photos, write_words
from tests.web.serving import served

pytestmark = needs_leases


def says(notices, words):
    return any(words in notice for notice in notices)


def killed_at(run, path, *arguments):
    with Poison(path) as trap:
        build = run.start("build", *arguments)
        wait_until(lambda: trap.fired)
        kill_tree(build.pid)
        until_all_are_gone(build)


def test_pending_files_are_named_by_every_door(run, photos, tmp_path):
    paths = write_photos(photos / "a", 4)
    shutil.copytree(photos / "a", photos / "b")
    run("build", photos)
    index, out, sides = Index(run.index), tmp_path / "out.npz", [photos / "a", photos / "b"]
    assert index.export(out).notices == index.browse().notices == index.facets().notices == ()
    index.quarantine_add(paths[:3])
    index.quarantine_release(paths[:3])

    assert says(index.export(out).notices, "3 pending files")
    assert says(run.json("export", out)["notices"], "3 pending files")
    assert says(index.duplicates().notices, "3 pending files")
    assert says(index.duplicates(between=sides).notices, "3 pending files")
    for command in (["export", out], ["duplicates", "--json"], ["duplicates", "--between", *sides]):
        assert run(*command).stderr.count("3 pending files") == 1
    for found in (index.search("a cat"), index.search(since=2000), index.browse(), index.facets()):
        assert says(found.notices, "not indexed yet")
    (tmp_path / "queries").write_text("a cat\n")
    assert says(run.json("search", "--queries", tmp_path / "queries")[0]["notices"], "not indexed yet")
    with served(index) as site:
        assert says(site.window()["notices"], "not indexed yet")
        assert says(site.json("/api/duplicates")["notices"], "3 pending files")


def test_an_export_and_a_search_for_leaks_name_the_quarantined_files_that_they_leave_out(
    run, photos, tmp_path
):
    a, b, c = (write_photos(photos / name, 2)[0].parent for name in "abc")
    (a / "cut.jpg").write_text("no picture")
    run("build", photos)
    index, out, said = Index(run.index), tmp_path / "out.npz", "leaves out 1 quarantined file."
    index.quarantine_add(b / "00000.jpg")  # That one is left out on purpose.
    assert says(index.export(out).notices, said) and says(index.duplicates(between=[b, a]).notices, said)
    assert says(index.duplicates(between=[photos, a], exact=True).notices, said)
    assert says(run.json("export", out, "--in", a)["notices"], said)
    assert said in run("duplicates", "--between", a, b).stderr
    assert index.export(out, in_=[b, c]).notices == index.duplicates(between=[b, c]).notices == ()


@pytest.mark.parametrize("by_path", [True, False])
def test_a_released_archive_is_named_until_it_is_listed_again(run, photos, tmp_path, by_path):
    write_photos(photos, 1)
    whole = shards.write_tar(tmp_path / "whole.tar", shards.samples(range(6))).read_bytes()
    (cut := photos / "cut.tar").write_bytes(whole[: len(whole) // 3 + 1])
    run("build", photos, "--archives")
    index = Index(run.index)
    assert index.status().notices == ()
    run("quarantine", "release", cut if by_path else "--all")
    for found in (index.status(), index.search("a cat"), index.export(tmp_path / "out.npz")):
        assert says(found.notices, "photos may be missing")
    run("build")
    assert (index.status().quarantined, index.status().notices) == (1, ())


def test_a_scan_that_was_killed_is_named_until_that_root_is_built(run, photos, tmp_path):
    write_photos(photos, 2)
    write_photos(other := tmp_path / "other", 1, first_seed=5)
    run("build", photos)
    write_photos(photos, 2, first_seed=10)
    (hook := tmp_path / "hook").mkdir()
    (hook / "sitecustomize.py").write_text(
        "import os, sys\nif 'indexer.indexing.scanner.scanner' in sys.orig_argv: os.killpg(0, 9)"
    )
    until_all_are_gone(run.start("build", env={"PYTHONPATH": str(hook)}))
    run("build", other)
    index = Index(run.index)
    assert index.status().pending == 0
    for found in (index.status(), index.search("a cat"), index.export(tmp_path / "out.npz")):
        assert says(found.notices, f"build of {photos} has not finished")
    assert "has not finished" in run("status").stdout
    run("build", photos)
    assert index.status().notices == index.search("a cat").notices == ()


@pytest.mark.skipif(not importlib.util.find_spec("rapidocr"), reason="needs the ocr extra")
def test_words_that_are_not_read_yet_are_named_by_every_door(run, photos, tmp_path):
    run("build", write_words(photos / "a.png", ["Invoice"]).parent, "--ocr")
    write_words(photos / "b.png", ["Plumber"])
    run("build", "--no-ocr")
    index, unread = Index(run.index), "words in 1 picture are not read yet"
    assert says(index.search(text_="plumber").notices, f"not read in {photos}")
    killed_at(run, photos / "b.png", "--ocr")

    assert unread in run("status").stdout
    assert says(run.json("status")["notices"], unread)
    searched = run("search", "--text", "plumber", "--json")
    assert json.loads(searched.stdout) == [] and unread in searched.stderr
    for found in (index.search("paper", text_="plumber"), index.facets(text_="plumber")):
        assert says(found.notices, unread)
    assert says(index.export(tmp_path / "out.npz", text_="plumber").notices, unread)
    assert index.export(tmp_path / "all.npz").notices == index.status().notices[-1:]
    assert not index.search("paper").notices
    with served(index) as site:
        assert says(site.window(words="plumber")["notices"], unread)
        assert says(site.json("/api/status")["notices"], unread)
    run("build")
    assert (len(found := index.search(text_="plumber")), found.notices, index.status().notices) == (1, (), ())


def test_facts_that_are_not_read_yet_are_named(run, photos):
    (path,) = write_photos(photos, 1)
    run("build", photos)
    path.with_suffix(".xmp").write_text("<x:xmpmeta xmlns:x='adobe:ns:meta/'/>")
    killed_at(run, path)
    index = Index(run.index)
    for found in (index.status(), index.search(tag="x"), index.search("a cat", since=2000), index.facets()):
        assert says(found.notices, "facts of some photos are not read yet")
