"""What a user of release 0.1.0 relies on. Add to these tests, and never change what they expect."""

from pathlib import Path
from typing import NamedTuple

import pytest

from indexer import Index
from tests.release import library
from tests.support.command import Command


class Old(NamedTuple):
    """An index that a release made, among its photos."""

    base: Path
    index: Index
    run: Command
    answers: dict


def _set_down(name, base, model):
    base = base.resolve()
    answers = library.set_down(name, base, model)
    assert library.weights_digest(model) == answers["weights"], "The tiny model must stay as 0.1.0 had it."
    with Command(base / "index", model) as run:
        yield Old(base, Index(base / "index"), run, answers)


@pytest.fixture
def finished(tmp_path, model):
    yield from _set_down("finished", tmp_path, model)


@pytest.fixture
def killed(tmp_path, model):
    yield from _set_down("killed", tmp_path, model)


@pytest.fixture
def format_3_killed(tmp_path, model):
    yield from _set_down("format_3_killed", tmp_path, model)


@pytest.fixture
def format_3(tmp_path, model):
    yield from _set_down("format_3", tmp_path, model)
