"""What a request searches for."""

import contextlib
import json
import re
from pathlib import Path
from typing import NamedTuple, Self

from indexer.facts.record import FACTS
from indexer.report.errors import UsageError
from indexer.search.filters import FILTERS, Filter, checked
from indexer.store.conditions import Filters
from indexer.web.exchange import Parameters
from indexer.web.photos import Ref

_AFTER_A_WEIGHT = re.compile(r"(\S::[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)),?\s+(?=\S)")


def terms_of(text: str) -> list[str]:
    """The page has one box for many terms, so a weight ends one: "red koala::5 zebra" is two."""
    return _AFTER_A_WEIGHT.sub("\\1\n", text.replace("\n", " ")).split("\n")


def requested_filters(given: Parameters) -> Filters:
    keywords: dict[str, object] = {}
    for row in FILTERS.values():
        if row.repeated == "never":
            keywords[row.keyword] = None if (text := given.text(row.key)) is None else value_in(row, text)
        else:
            texts = given.paths(row.key) if row.type is Path else given.texts(row.key)
            keywords[row.keyword] = [value_in(row, text) for text in texts]
    return checked(keywords)


def value_in(row: Filter, text: str) -> object:
    """A text that is no number stays a text, for the filter's check to refuse."""
    with contextlib.suppress(ValueError):
        return row.type(text) if row.type in (int, float) else text
    return text


def tables_script() -> bytes:
    """A module that gives the page the tables of filters and of facts."""
    filters = [
        {name: getattr(row, name) for name in ("key", "flag", "label", "repeated", "names", "fact")}
        for row in FILTERS.values()
    ]
    facts = [{"name": fact.name, "label": fact.label} for fact in FACTS.values() if fact.label]
    return (
        f"export const FILTERS = {json.dumps(filters)};\nexport const FACTS = {json.dumps(facts)};\n".encode()
    )


class Query(NamedTuple):
    texts: tuple[str, ...]
    not_: tuple[str, ...]
    like: Ref | None
    like_at: float | None
    upload: str | None
    min_score: float | None
    by_date: bool
    stack: bool
    filters: Filters

    @classmethod
    def requested(cls, given: Parameters) -> Self:
        texts, not_ = (
            tuple(term for name in names for text in given.texts(name) for term in terms_of(text))
            for names in (("q", "add"), ("not",))
        )
        if (order := given.text("sort")) not in (None, "score", "date"):
            raise UsageError(f"There is no order called {order!r}. Sort by score or by date.")
        like = given.text("like")
        return cls(
            texts,
            not_,
            like=Ref.parsed(like, UsageError) if like else None,
            like_at=given.number("like_at") if like else None,
            upload=given.text("upload"),
            min_score=given.number("min_score"),
            by_date=order == "date",
            stack=not given.text("unstack"),
            filters=requested_filters(given),
        )

    @property
    def is_search(self) -> bool:
        return bool(self.texts or self.not_ or self.like or self.upload)
