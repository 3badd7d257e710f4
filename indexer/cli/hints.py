"""Commands that the output suggests, spelled so that they can be pasted."""

import re
import shlex

import typer

import indexer
from indexer.cli import output
from indexer.units import count_of


def index_flag(context: typer.Context) -> str:
    """What a suggested command needs in order to reach the same index."""
    source = context.get_parameter_source("index")
    was_typed = source is not None and source.name == "COMMANDLINE"
    return f" --index {shlex.quote(str(context.params['index']))}" if was_typed else ""


def with_index(message: str, flag: str) -> str:
    """Completes the command that a message ends in, which would otherwise act on another index."""
    return message + flag if re.search(r": indexer [a-z]+(?: .*[^.])?$", message) else message


def mention_pending(opened: indexer.Index, flag: str) -> None:
    """For the commands that leave pending files out, as they do except during a switch of models."""
    found = opened.status()
    if found.pending and not found.target_model:
        left_out = count_of(found.pending, "pending file")
        output.notice(f"This leaves out {left_out}. To finish the build: indexer build{flag}")
