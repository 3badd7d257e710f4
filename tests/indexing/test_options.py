"""How a build's options are checked and remembered, with no build."""

import dataclasses
import inspect

import pytest

from indexer import Index, UsageError
from indexer.indexing import request
from indexer.report.options import OF_A_ROOT, REMEMBERED, BuildOptions, RootOptions, not_default
from indexer.store import options, roots
from indexer.store.writer import open_writer

each_of_a_root = pytest.mark.parametrize("name", OF_A_ROOT)


@pytest.fixture
def db(tmp_path):
    with open_writer(tmp_path / "index", create=True) as writer:
        yield writer.db


def checked(folder, **keywords):
    return request.checked(folder / "index", [bytes(folder)], **keywords)


def other_than_default(name):
    default = REMEMBERED[name].default
    return {bool: not default, int: 7, str: "other"}[type(default)]


def changed(db):
    return {root.path: not_default(root.options) for root in roots.listed(db)}


def test_each_field_is_a_keyword_of_build_with_the_same_default():
    keywords = {name: each.default for name, each in inspect.signature(Index.build).parameters.items()}
    fields = vars(BuildOptions()) | vars(RootOptions()) | dict.fromkeys([*REMEMBERED, "fail_on"])
    assert {name: keywords.get(name, "missing") for name in fields} == fields
    assert keywords.keys() - fields == {"self", "folders", "exclude", "no_exclude", "files_from", "progress"}


def test_options_are_parsed_once_and_cannot_be_changed(tmp_path):
    made = checked(tmp_path, memory="2G", fail_on="offline, Empty", workers=3, batch_size=None).options
    assert made == BuildOptions(memory=2 << 30, fail_on=frozenset({"offline", "empty"}), workers=3)
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.workers = 4


def test_only_what_was_given_is_to_be_remembered(tmp_path):
    made = checked(tmp_path, videos=1, archives=False, full_quality=True, include_hidden=None)
    assert made.given == {"videos": True, "archives": False, "full_quality": True}
    assert made.given["videos"] is True and checked(tmp_path).given == {}


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"workers": 0}, "--workers cannot be 0"),
        ({"batch_size": 1.5}, "--batch-size cannot be 1.5"),
        ({"file_timeout": float("inf")}, "--file-timeout cannot be inf"),
        ({"memory": "lots"}, "--memory cannot be 'lots'"),
        ({"fail_on": "ofline"}, "--fail-on cannot be 'ofline'"),
        ({"rescan_every": 5}, "--rescan-every is an option of --watch"),
        ({"watch": True, "rescan_every": 0}, "--rescan-every cannot be 0"),
        ({"watch": True, "fail_on": "empty"}, "--fail-on cannot be combined with --watch"),
    ],
)
def test_a_bad_option_is_named_by_its_flag_before_anything_is_written(tmp_path, keywords, words):
    with pytest.raises(UsageError, match=words):
        checked(tmp_path, **keywords)
    assert not (tmp_path / "index").exists()


@each_of_a_root
def test_it_is_remembered_until_given_again_and_inherited_until_given_for_the_inner_root(db, name):
    given = {name: other_than_default(name)}
    for path in (b"/a/", b"/a/in/", b"/a/own/", b"/ab/"):
        roots.register(db, path)
    roots.register(db, b"/a/own/", {name: REMEMBERED[name].default})
    roots.register(db, b"/a/", given)
    roots.register(db, b"/a/", {})
    assert changed(db) == {b"/a/": given, b"/a/in/": given, b"/a/own/": {}, b"/ab/": {}}
    roots.register(db, b"/a/", {name: REMEMBERED[name].default})
    assert not any(changed(db).values())


@each_of_a_root
def test_a_new_root_does_not_get_the_options_of_a_forgotten_one_with_its_id(db, name):
    roots.register(db, b"/a/", {name: other_than_default(name)})
    roots.drop(db, b"/a/")
    roots.register(db, b"/b/")
    assert changed(db) == {b"/b/": {}}


def test_an_option_of_the_whole_index_has_one_value_and_outlasts_its_roots(db):
    roots.register(db, b"/a/", {"videos": True})
    for value in (False, True):
        options.remember(db, None, {"full_quality": value})
    roots.drop(db, b"/a/")
    assert db.execute("SELECT * FROM options").fetchall() == [(None, "full_quality", "true")]
