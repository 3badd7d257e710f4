"""The table of facts: the one record of a file's, as a decoder makes it and the index stores it."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from indexer.facts import words

VERSION = 3  # Raise it for a new fact or a better reader: the next build then reads every header again.
LEVEL = "|"  # Between the levels of a keyword, as `decode.annotations` joins them.
TEXT = "w"  # Starts the tokens of a title, of a caption, and of the words in a picture.
OWN_DATES = "exif", "xmp", "iptc"  # These are the content's, and `contents.taken` has them too.

# Positions are filed in cells of about 220 m, row by row. A place is looked up once for each.
_CELLS_A_DEGREE = 500
CELLS_A_ROW = 360 * _CELLS_A_DEGREE + 1
KM_A_DEGREE = 111.195


class Fact(NamedTuple):
    """What the store, the results and the page need to know of one column."""

    label: str = ""  # Of its row in the page's details, if it has one of its own.
    letter: str = ""  # Starts its tokens, by which filters find it. Facts that share one are found together.
    tokens: Callable[[str, Any], str] = words.tokens  # From the letter and a value.
    facet: str = ""  # The field of `Facets` that counts its values.
    is_list: bool = False  # Stored as JSON.
    name: str = ""  # In results. By default, the column's.
    column: str = ""  # `FACTS` fills it in.


def _keyword_tokens(letter: str, keywords: Sequence[str]) -> str:
    """One for each level of a keyword, and one for each path from its top."""
    found = []
    for keyword in keywords:
        levels = keyword.split(LEVEL)[:12]
        found += [*levels, *(LEVEL.join(levels[:depth]) for depth in range(2, len(levels) + 1))]
    return " ".join(dict.fromkeys(words.whole(letter, each) for each in found))


def _name_tokens(letter: str, names: Sequence[str]) -> str:
    return " ".join(words.tokens(letter, name) for name in names)


def _place_tokens(letter: str, location: str) -> str:
    return " ".join(words.whole(letter, words.folded_place(name)) for name in location.split(", "))


def _star_tokens(letter: str, rating: int) -> str:
    """One for each rating up to this one, so that "at least" is a single token."""
    return " ".join(f"{letter}{stars}" for stars in range(1, rating + 1))


def _kind_token(letter: str, kind: str) -> str:
    return "" if kind == "photo" else letter + kind


class Facts(NamedTuple):
    """The columns of the table `facts`, which has a comment on each. Results show those with a `Fact`."""

    title: Annotated[str | None, Fact("Title", TEXT)] = None
    caption: Annotated[str | None, Fact("Caption", TEXT)] = None
    taken: Annotated[str | None, Fact("Taken", facet="years")] = None
    taken_from: Annotated[str | None, Fact()] = None
    utc: int | None = None
    kind: Annotated[str, Fact("", "k", _kind_token, facet="kinds")] = "photo"
    location: Annotated[str | None, Fact("Place", "p", _place_tokens, facet="places", name="place")] = None
    latitude: Annotated[float | None, Fact()] = None
    longitude: Annotated[float | None, Fact()] = None
    cell: int | None = None
    people: Annotated[str | None, Fact("People", "n", _name_tokens, facet="people", is_list=True)] = None
    camera: Annotated[str | None, Fact("Camera", "c", facet="cameras")] = None
    lens: Annotated[str | None, Fact("", "c")] = None
    rating: Annotated[int | None, Fact("Rating", "r", _star_tokens)] = None
    tags: Annotated[str | None, Fact("Keywords", "t", _keyword_tokens, facet="tags", is_list=True)] = None
    identifier: str | None = None
    is_edited: bool | None = None
    turn: int | None = None
    words: str = ""


FACTS: dict[str, Fact] = {
    fact.name or column: fact._replace(name=fact.name or column, column=column)
    for column, annotation in Facts.__annotations__.items()
    for fact in getattr(annotation, "__metadata__", ())
}


def as_stored(values: dict[str, Any], places: Sequence[str] = ()) -> Facts:
    """From values by column. Lists become JSON, and `words` gets the tokens of them all, and of `places`."""
    stored, tokens = dict(values), [_place_tokens(FACTS["place"].letter, name) for name in places]
    for fact in FACTS.values():
        value = values.get(fact.column)
        if value and fact.letter:
            tokens.append(fact.tokens(fact.letter, value))
        if fact.is_list:
            stored[fact.column] = json.dumps(value, ensure_ascii=False) if value else None
    return Facts(**stored, words=words.padded(tokens))


class Reading(NamedTuple):
    """What came of reading one file. A file that has neither facts nor sidecars has no reading."""

    facts: Facts
    problems: tuple[str, ...] = ()
    sidecar_stamp: int | None = None  # None while they are still to be read.
    fields: dict[str, Any] | None = None  # From the labels among them.


class Sidecars(NamedTuple):
    """Those of one file, most trusted first."""

    names: bytes  # Parted by NUL.
    stamp: int  # Changes when any of them does.
    portable_stamp: int = 0  # The same for a copy of them on another machine.
    places: str | None = None  # In an archive or a store.


class Place(NamedTuple):
    """The columns of the table `places`."""

    id: int
    name: str
    wider: str
    zone: str
    town: str | None
    city: str | None
    region: str | None
    country: str


class Located(NamedTuple):
    """What the gazetteer says of some cells. It tells of each place and each area once."""

    cells: list[tuple[int, int]]  # The place, or 0, and the cell.
    places: list[Place]
    names: list[tuple[str, str]]  # A name, and its area.


def cell_of(latitude: float, longitude: float) -> int:
    return int((latitude + 90) * _CELLS_A_DEGREE) * CELLS_A_ROW + int((longitude + 180) * _CELLS_A_DEGREE)


def middle_of(cell: int) -> tuple[float, float]:
    row, column = divmod(cell, CELLS_A_ROW)
    return (row + 0.5) / _CELLS_A_DEGREE - 90, (column + 0.5) / _CELLS_A_DEGREE - 180


def cells_around(latitude: float, longitude: float, km: float) -> list[tuple[int, int]]:
    """Spans of cells, both ends included, that cover the circle."""
    reach = km / KM_A_DEGREE
    across = 180.0
    if abs(latitude) + reach < 90:
        across = math.degrees(math.asin(math.sin(math.radians(reach)) / math.cos(math.radians(latitude))))
    turns = ((longitude + turn - across, longitude + turn + across) for turn in (-360, 0, 360))
    columns = [
        (cell_of(-90, max(west, -180)), cell_of(-90, min(east, 180)))
        for west, east in turns
        if west <= 180 and east >= -180
    ]
    first, last = (cell_of(max(-90, min(latitude + step, 90)), -180) for step in (-reach, reach))
    return [(row + west, row + east) for row in range(first, last + 1, CELLS_A_ROW) for west, east in columns]


def km_between(latitude: float, longitude: float, other_latitude: float, other_longitude: float) -> float:
    north, east = math.radians(other_latitude - latitude), math.radians(other_longitude - longitude)
    width = math.cos(math.radians(latitude)) * math.cos(math.radians(other_latitude))
    chord = math.sqrt(math.sin(north / 2) ** 2 + width * math.sin(east / 2) ** 2)
    return math.degrees(2 * math.asin(min(chord, 1))) * KM_A_DEGREE
