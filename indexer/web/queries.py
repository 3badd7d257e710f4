"""What a request searches for."""

import re
from typing import Any, NamedTuple, Self

from indexer.report.errors import UsageError
from indexer.search import asking, query
from indexer.search.filters import Given
from indexer.web.exchange import Parameters
from indexer.web.photos import Ref

_AFTER_A_WEIGHT = re.compile(r"(\S::[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)),?\s+(?=\S)")


def terms_of(text: str) -> list[str]:
    """The page has one box for many terms, so a weight ends one: "red koala::5 zebra" is two."""
    return _AFTER_A_WEIGHT.sub("\\1\n", text.replace("\n", " ")).split("\n")


class Filters(NamedTuple):
    """Named as `Index.search` names them."""

    in_: str | None = None
    since: str | None = None
    until: str | None = None
    place: tuple[str, ...] = ()
    camera: tuple[str, ...] = ()
    name: str | None = None
    tag: tuple[str, ...] = ()
    rating: int | None = None
    text_: str | None = None
    kind: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Parameters) -> Self:
        return cls(
            given.path("in"),
            given.text("since"),
            given.text("until"),
            place=tuple(given.texts("place")),
            camera=tuple(given.texts("camera")),
            name=given.text("name"),
            tag=tuple(given.texts("tag")),
            kind=tuple(given.texts("kind")),
            rating=given.whole("rating", 0, 5),
            text_=given.text("text"),
        )

    def checked(self) -> Given:
        facts = self._asdict()
        folder, since, until = map(facts.pop, ("in_", "since", "until"))
        return Given(query.folders(folder), query.period(since, until), asking.checked(**facts))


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
    def of(cls, given: Parameters) -> Self:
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
            filters=Filters.of(given),
        )

    @property
    def is_search(self) -> bool:
        return bool(self.texts or self.not_ or self.like or self.upload)

    def options(self, upload: bytes | None, like_id: int | None) -> dict[str, Any]:
        """For `Index.search`."""
        terms = {
            "text": self.texts,
            "not_": self.not_,
            "like": upload,
            "like_id": like_id,
            "at": self.like_at,
        }
        return {**terms, "min_score": self.min_score, **self.filters._asdict()}
