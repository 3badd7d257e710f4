"""An archive's listing outlives the process that makes it."""

import errno
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from indexer.disk.paths import Stamp
from indexer.indexing.scanner.rules import Rules
from indexer.sources import UNREACHABLE, Entry
from indexer.sources.archives import Members
from indexer.sources.lister import Batch
from indexer.workers.supervised import ChildFailedError

FIRST, LAST = (Batch("tar", [Entry(name, 1, None, {})], name == b"b.jpg") for name in (b"a.jpg", b"b.jpg"))
STALL = ChildFailedError(Mock(kind="deadline"))


def listed(*attempts, was_sound=False):
    """The names and the problem, from a child that gives these batches or failures in each attempt."""
    left = iter(attempts)

    def batches(_path, _stamp, _column):
        for step in next(left):
            if isinstance(step, Exception):
                raise step
            yield step

    child = SimpleNamespace(batches=batches, close=lambda: None, sources=Mock(patience=5))
    members = Members(child, b"/a.tar", Stamp(1, 1, 1, 1), Rules())
    return [name for page in members.pages(was_sound=was_sound) for name in page.files], members.problem


def test_a_second_attempt_gives_no_member_twice():
    assert listed([FIRST, STALL], [FIRST, LAST]) == ([b"a.jpg", b"b.jpg"], None)


def test_an_archive_that_changes_between_two_attempts_is_not_taken_for_a_shorter_one():
    with pytest.raises(FileNotFoundError):
        listed([FIRST, STALL], [Batch(None, [], True, FileNotFoundError(errno.ENOENT, "It has changed"))])


def test_two_stalls_are_a_verdict_unless_the_same_archive_was_sound_before():
    names, problem = listed([FIRST, STALL], [STALL])
    assert (names, problem.reason, problem.attempts, problem.timeout) == ([b"a.jpg"], "timeout", 2, 5)
    with pytest.raises(OSError, match="stalled or crashed") as raised:
        listed([FIRST, STALL], [STALL], was_sound=True)
    assert raised.value.errno == UNREACHABLE
