"""The tables of filters and of facts, as the public API gives them."""

from indexer.facts.record import FACTS
from indexer.report.results import FileReport, FilterRow, Tables
from indexer.search.filters import FILTERS

# What a report says of the file itself. Any other field that is no fact goes by its own name.
_OF_THE_FILE = {"path", "id", "state", "reason", "detail", "size", "modified", "digest", "width", "height"}
_OF_THE_FILE |= {"duration", "copies", "companions", "sidecars", "text"}


def tables() -> Tables:
    rows = (
        FilterRow(
            **{
                name: getattr(row, name)
                for name in ("keyword", "key", "flag", "label", "help", "repeated", "fact")
            },
            is_number=row.type in (int, float),
            names=dict(row.names),
        )
        for row in FILTERS.values()
    )
    labels = {fact.name: fact.label for fact in FACTS.values() if fact.label}
    others = (name for name in FileReport.__annotations__ if name not in {*FACTS, *_OF_THE_FILE})
    labels |= {name: name.replace("_", " ").capitalize() for name in others}
    return Tables(filters=tuple(rows), labels=labels)
