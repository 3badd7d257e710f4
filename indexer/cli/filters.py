"""The options that choose photos, for each command that takes them."""

import enum
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

import typer

from indexer.report.results import Kind

Chosen = dict[str, Any]  # Keywords for a method of `Index`.

_Kind = enum.StrEnum("_Kind", get_args(Kind))  # type: ignore[misc]  # Typer takes no list of literals.
_FILTERS: dict[str, tuple[Any, str | None, str]] = {
    "in_": (list[str], "FOLDER", "Only below this folder. Repeatable."),
    "since": (str, "DATE", "Taken in or after 2024, 2024-06 or 2024-06-30."),
    "until": (str, "DATE", "Taken in or before."),
    "place": (list[str], "NAME", "Taken in this town, region or country. Repeated, any of them."),
    "near": (str, "LAT,LON[,KM]", "Taken within this distance. Default: 1 km."),
    "camera": (list[str], "WORDS", "Words of the make, model or lens. Repeated, any of them."),
    "name": (str, "WORDS", "Words of the file's name."),
    "tag": (list[str], "KEYWORD", "With this keyword. Repeated, all of them."),
    "rating": (int, "N", "At least this many stars."),
    "text_": (str, "WORDS", "Words in the picture, its title or its caption."),
    "kind": (list[_Kind], None, "Only this kind. Repeated, any of them."),
}


def _parameter(name: str, kind: Any, metavar: str | None, help: str) -> inspect.Parameter:
    option = typer.Option(
        f"--{name.rstrip('_')}", metavar=metavar, help=help, case_sensitive=False, rich_help_panel="Filters"
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command an option for each filter, in place of its keyword `filters`, which gets them all."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        chosen = {name: arguments.pop(name) for name in _FILTERS}
        command(**arguments, filters=chosen)

    parameters = [each for each in inspect.signature(command).parameters.values() if each.name != "filters"]
    parameters += [_parameter(name, *about) for name, about in _FILTERS.items()]
    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathering
