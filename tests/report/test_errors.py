"""A message is a plain string that keeps its commands and options as data."""

import copy
import os
import pickle
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer.report.errors import PathError
from indexer.report.messages import Command, Message, Option


@pytest.mark.parametrize("carry", [lambda value: pickle.loads(pickle.dumps(value)), copy.deepcopy])
def test_a_message_keeps_its_data_in_another_process(carry):
    inner = Message(Option("--like", "that"), " is gone: ", Command("forget", "/a b"))
    error = carry(PathError(Message("Oh. ", inner, " Or not.")))
    assert type(str(error)) is str and str(error) == "Oh. that is gone: indexer forget '/a b' Or not."
    assert error.message.on_index("x y") == "Oh. that is gone: indexer forget '/a b' --index 'x y' Or not."
    assert error.message.parts[1].flag == "--like"


def test_a_name_that_looks_like_a_command_is_left_alone():
    assert PathError("Cannot read /a: indexer build").message.on_index("x") == "Cannot read /a: indexer build"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@settings(max_examples=20)
@given(st.lists(st.binary().map(lambda name: name.replace(b"\0", b"")), max_size=20))
def test_a_pasted_command_names_the_same_bytes(names):
    names = [*names, b"it's $(x) `y` \\ !", b"a\nb'\\1", b"caf\xe9", "\u202e\xe9".encode()]
    command = Command(*map(os.fsdecode, names))
    assert command.isprintable()
    script = f"indexer() {{ printf '%s\\0' \"$@\"; }}; {command}"
    assert subprocess.check_output(["bash", "-c", script]).split(b"\0")[:-1] == names
