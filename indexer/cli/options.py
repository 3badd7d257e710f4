"""Options that several commands share."""

import enum
import functools
import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import Field
from pathlib import Path
from typing import Annotated, Any, cast, get_args

import typer
from typer.core import TyperCommand

import indexer
from indexer.cli import output
from indexer.report.options import REMEMBERED, flag
from indexer.search.filters import FILTERS, Filter

# For other options the last value wins, as an alias needs. For these, that would drop part of the question.
_ONLY_ONCE = {
    *(row.flag for row in FILTERS.values() if row.repeated == "never"),
    *("--reason", "--between", "--files-from", "--queries", "--labels", "--sheet", "--copy-to", "--link-to"),
}


class NoRepeats(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(args=list(args))
        for name, count in Counter(parameter.opts[0] for parameter in given).items():
            if count > 1 and name in _ONLY_ONCE and not ctx.resilient_parsing:
                raise indexer.UsageError(
                    f"{name} was given more than once, and takes one value. Give it once."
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


# Options that come from a table

Keywords = dict[str, Any]  # For a method of `Index`.
_REPEATED = {"all": " Repeated, all of them.", "any": " Repeated, any of them.", "never": ""}


def _of_filter(row: Filter) -> object:
    kind: Any = str if row.type is Path else row.type  # A Path would fold the two slashes of a URL.
    if choices := get_args(kind):  # Typer takes no list of literals.
        kind = cast(Any, enum.StrEnum)(row.key, choices)
    if row.repeated != "never":
        kind = list[kind]
    help = row.help + _REPEATED[row.repeated]
    option = typer.Option(
        row.flag, metavar=row.metavar, help=help, case_sensitive=False, rich_help_panel="Filters"
    )
    return Annotated[kind | None, option]


def _of_remembered(field: Field[Any]) -> object:
    kind: Any = type(field.default)
    flags = flag(field.name) + f"/{flag(f'no_{field.name}')}" * (kind is bool)
    option = typer.Option(flags, help=f"{field.metadata['help']} Remembered.")
    return Annotated[kind | None, option]


def _with_options(
    keyword: str, options: dict[str, object], command: Callable[..., None]
) -> Callable[..., None]:
    """Gives a command these options in place of its `keyword`, which gets them all."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        chosen = {name: arguments.pop(name) for name in options}
        command(**arguments, **{keyword: chosen})

    parameters = [each for each in inspect.signature(command).parameters.values() if each.name != keyword]
    parameters += (
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in options.items()
    )
    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathering


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    return _with_options("filters", {name: _of_filter(row) for name, row in FILTERS.items()}, command)


def with_remembered(command: Callable[..., None]) -> Callable[..., None]:
    return _with_options("remembered", {name: _of_remembered(of) for name, of in REMEMBERED.items()}, command)
