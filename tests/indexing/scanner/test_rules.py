import os

import pytest

from indexer.disk.paths import SEPARATOR
from indexer.indexing.scanner.rules import Rules
from indexer.report.options import RootOptions

BASE = os.fsencode(os.path.abspath("/home/tmp/photos") + os.sep)


def reason(path, *globs, include_hidden=False):
    rules = Rules([(BASE, globs)], RootOptions(include_hidden=include_hidden))
    folder, name = os.path.split(BASE + os.fsencode(path.replace("/", os.sep)))
    if not rules.reach(BASE, folder + SEPARATOR):
        return "in a skipped folder"
    return rules.against_file(folder + SEPARATOR, name)


@pytest.mark.parametrize(
    ("glob", "excluded", "kept"),
    [
        ("*.png", ["a.png", "x/y/A.PNG"], ["a.jpg", "png/a.jpg"]),
        ("raw", ["raw/a.jpg", "2020/RAW/b/a.jpg"], ["drawn/a.jpg", "raw.jpg"]),
        ("a.jpg/", ["a.jpg/b.jpg"], ["a.jpg"]),
        ("./raw", ["raw/a.jpg"], ["2020/raw/a.jpg"]),
        ("/raw", ["raw/a.jpg"], ["2020/raw/a.jpg"]),
        ("2020/raw", ["2020/raw/a.jpg"], ["raw/a.jpg", "old/2020/raw/a.jpg"]),
        ("2020/*.png", ["2020/a.png", "2020/x/a.png"], ["2021/a.png"]),
        ("*/tmp/*", ["tmp/a.jpg", "x/tmp/a.jpg"], ["a.jpg", "x/a.jpg"]),
        ("**/tmp/**", ["tmp/a.jpg", "x/y/tmp/z/a.jpg"], ["a.jpg", "xtmp/a.jpg"]),
        ("a/**/b.jpg", ["a/b.jpg", "a/x/y/b.jpg"], ["b.jpg"]),
        (os.fsdecode(BASE) + "raw", ["raw/a.jpg"], ["x/raw/a.jpg"]),
        ("Holiday [2019]", ["Holiday [2019]/a.jpg"], ["Holiday/a.jpg"]),
        ("caf\u00e9*", ["cafe\u0301 1.jpg"], ["cafe.jpg"]),
        ("\udcff*", ["\udcff\n.jpg"], ["a.jpg"]),
        ("[z-a(", ["[z-a(/a.jpg"], ["a.jpg"]),
    ],
)
def test_a_glob_excludes_what_it_names_and_nothing_else(glob, excluded, kept):
    assert [path for path in excluded + kept if reason(path, glob)] == excluded


def test_including_hidden_names_does_not_let_litter_in():
    assert [reason(path) for path in (".a.jpg", "._a.jpg", "a.THM", "jpg", "a.JFIF")] == [
        *("hidden", "system", "other-type", "other-type", None)
    ]
    names = (".a.jpg", ".x/a.jpg", "._a.jpg", "@eaDir/a.jpg", ".AppleDouble/a.jpg", "$Recycle.Bin/a.jpg")
    assert [path for path in names if not reason(path, include_hidden=True)] == [".a.jpg", ".x/a.jpg"]
