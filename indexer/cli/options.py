"""Options that several commands share."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import indexer
from indexer.cli import output

# For other options the last value wins, as an alias needs. For these, that would drop part of the question.
_ONLY_ONCE = {
    *("--since", "--until", "--near", "--name", "--rating", "--text", "--reason", "--between"),
    *("--files-from", "--queries", "--sheet", "--copy-to", "--link-to"),
}


class NoRepeats(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(args=list(args))
        for flag, count in Counter(parameter.opts[0] for parameter in given).items():
            if count > 1 and flag in _ONLY_ONCE and not ctx.resilient_parsing:
                raise indexer.UsageError(
                    f"{flag} was given more than once, and takes one value. Give it once."
                )
        return super().parse_args(ctx, args)


def _note_index(context: typer.Context, folder: Path | None) -> Path | None:
    origin = context.get_parameter_source("index")
    output.typed_index = str(folder) if origin and origin.name == "COMMANDLINE" else None
    return folder


IndexFolder = Annotated[
    Path | None,
    typer.Option(
        "--index",
        envvar="INDEXER_INDEX",
        metavar="DIR",
        readable=False,
        callback=_note_index,
        help="The index's folder. Default: your data folder.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
OnlyPaths = Annotated[bool, typer.Option("--paths", help="Print only paths, one a line.")]
NullSeparated = Annotated[bool, typer.Option("-0", help="Print only paths, each ended by NUL, for xargs -0.")]


def check_one_format(as_json: bool, only_paths: bool) -> None:
    if as_json and only_paths:
        raise indexer.UsageError("--json cannot be combined with --paths or -0. Choose one.")
