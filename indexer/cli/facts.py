"""indexer show and facets: what the index knows of one file, and of all."""

import json
from dataclasses import fields
from datetime import datetime
from typing import Annotated

import typer

import indexer
from indexer.cli import output
from indexer.cli.options import AsJson, IndexFolder, Keywords, with_filters
from indexer.report.units import count_of


def show(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A file in the index.")],
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Print all that the index knows of one file."""
    report = indexer.Index(index).show(path)
    if as_json:
        output.show_json(report)
        return
    for field, value in vars(report).items():
        if isinstance(value, datetime) and value.tzinfo:
            value = f"{value:%Y-%m-%d %H:%M:%S} UTC"
        if isinstance(value, dict):
            value = [f"{name}: {_spelled(item)}" for name, item in value.items()]
        values = value.splitlines() if field in ("caption", "text") and value else value
        for place, each in enumerate(values if isinstance(values, tuple | list) else [values]):
            if each not in (None, ""):
                output.line(f"{'' if place else field:<12}", each if isinstance(each, str) else str(each))


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@with_filters
def facets(
    top: Annotated[int, typer.Option("--top", "-n", metavar="N", help="How many of each.")] = 20,
    index: IndexFolder = None,
    as_json: AsJson = False,
    *,
    filters: Keywords,
) -> None:
    """Count the photos by place, person, camera, keyword, year and kind."""
    found = indexer.Index(index).facets(top=top, **filters)
    if as_json:
        output.show_json(found)
    else:
        output.line(count_of(found.photos, "photo"))
        for heading in (field.name for field in fields(found) if field.type == tuple[indexer.Facet, ...]):
            counts = [(facet.count, facet.value) for facet in getattr(found, heading)]
            if heading == "years" and found.undated:
                counts.append((found.undated, "undated"))
            if counts:
                output.line()
                output.line(heading.capitalize())
            for count, value in counts:
                output.line(f"{count:>9,}  {value}")
    for notice in found.notices:
        output.notice(notice)
