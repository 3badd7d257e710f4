"""The table of filters. `Index`, the commands and the page all take their filters from it."""

import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any, Literal, NamedTuple

from indexer.facts import words
from indexer.report.errors import UsageError
from indexer.report.messages import Message, Option
from indexer.report.results import Kind
from indexer.search.query import absolute, several
from indexer.store.conditions import (
    OPERATORS,
    Chosen,
    Circle,
    Comparison,
    Conditions,
    Filters,
    ToConditions,
    has_token,
)

LONGEST, MOST_WORDS = 1000, 50
_KINDS = {"photo": "Photos", "raw": "RAW files", "screenshot": "Screenshots", "video": "Videos"}
_STARS = {"1": "1 star or more", **{stars: f"{stars} stars or more" for stars in "234"}, "5": "5 stars"}
_STARS |= {"0": "Not rejected", "-1": "Rejected"}
_DATE = re.compile(r"([0-9]{4})(?:-([0-9]{1,2})(?:-([0-9]{1,2}))?)?")
_HALF_THE_EQUATOR_KM = 20_040
_NUMBER = r"([-+−]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))"
_NEAR = re.compile(
    rf"\(?{_NUMBER}°?\s*([NS]?)[\s,;]+{_NUMBER}°?\s*([EW]?)(?:[\s,;]+{_NUMBER}\s*(?:km)?)?\)?", re.IGNORECASE
)
_COMPARISON = re.compile(rf"([^=<>]+?)\s*(==|{'|'.join(OPERATORS)})\s*([^=<>].*)?", re.DOTALL)
_SEVERAL = re.compile(r"(\s(and|or)\s|&&|\|\||\s[&|]|[,;])\s*\(?[\w.]+\s*(!=|[=<>])", re.IGNORECASE)
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_MINUTES = re.compile(r"""([0-9]+)°\s*([0-9]+(?:\.[0-9]+)?)['′’]\s*(?:([0-9]+(?:\.[0-9]+)?)["″”])?""")


class Filter(NamedTuple):
    keyword: str  # Of `Index`. The flag and the key in the page's address drop a closing underscore.
    label: str  # On the page.
    metavar: str | None
    help: str
    check: Callable[[object, str], object]  # Takes a value and the flag. It must also accept what it returns.
    match: ToConditions | None  # None for the folders and the dates, which `Conditions` takes together.
    repeated: Literal["all", "any", "never"] = "all"  # Which of several values a photo must pass.
    most: int = 100  # Values.
    type: Any = str  # Of a value on the command line and in the address.
    names: Mapping[str, str] = {}  # What the page calls some values.
    needs: tuple[str, ...] = ("facts",)  # The kinds of job whose results it matches, by name.
    fact: str = ""  # The fact whose values are offered: as the user types, and for a value that no photo has.
    offers: Callable[[str], Iterable[tuple[str, str]]] = lambda value: [(value, value)]  # Each with its name.
    unknown: str = ""  # The notice for a value that no photo has.

    @property
    def key(self) -> str:
        return self.keyword.rstrip("_")

    @property
    def flag(self) -> str:
        return f"--{self.key.replace('_', '-')}"

    def chosen(self, values: Iterable[object]) -> Chosen:
        return Chosen(self.keyword, tuple(dict.fromkeys(values)), self.match, self.repeated == "any")


def checked(keywords: Mapping[str, object]) -> Filters:
    if unknown := keywords.keys() - FILTERS.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    found = []
    for row in FILTERS.values():
        given = keywords.get(row.keyword)
        values = [given] if row.repeated == "never" and given is not None else several(given)
        if len(values) > row.most:
            raise _refusal(row.flag, f"was given {len(values):,} times. Give at most {row.most:,}.")
        if values:
            found.append(row.chosen(row.check(value, row.flag) for value in values))
    if (period := Filters(found).period) and period.first_day > period.last_day:
        until = Message(Option("--until"), f" {keywords['until']}, so nothing can match. Swap them.")
        raise UsageError(Message(Option("--since"), f" {keywords['since']} is after ", until))
    return Filters(found)


def as_keywords(filters: Filters) -> dict[str, Any]:
    """For a method of `Index`."""
    return {
        keyword: values[0] if FILTERS[keyword].repeated == "never" else values
        for keyword, values, *_ in filters
    }


# Checks


def _refusal(flag: str, cause: str) -> UsageError:
    return UsageError(Message(Option(flag), f" {cause}"))


def _text(value: object, flag: str) -> str:
    if not isinstance(value, str):
        raise _refusal(flag, f"takes a text, not {type(value).__name__}.")
    if not value.strip():
        raise _refusal(flag, "is empty. Say what to look for, or leave it out.")
    if len(value) > LONGEST or len(words.words(value)) > MOST_WORDS:
        raise _refusal(flag, f"takes at most {MOST_WORDS} words and {LONGEST:,} characters.")
    return value.encode(errors="replace").decode()


def _words(value: object, flag: str) -> str:
    if not words.words(text := _text(value, flag)):
        raise _refusal(flag, f"looks for letters and digits, and {text!r} has none.")
    return text


def _keyword(value: object, flag: str) -> str:
    return re.sub(r"\s*\|\s*", "|", _text(value, flag))


def _stars(value: object, flag: str) -> int:
    if not (isinstance(value, numbers.Integral) and -1 <= int(value) <= 5):
        raise _refusal(flag, f"is a number of stars from 0 to 5, or -1 for rejects, not {value!r}.")
    return int(value)


def _kind(value: object, _flag: str) -> str:
    if str(value).lower() not in _KINDS:
        raise UsageError(f"There is no kind called {value!r}. Use one of: {', '.join(_KINDS)}.")
    return str(value).lower()


def _days(value: object, flag: str) -> tuple[date, date]:
    """The first and the last day of a year, a month or a day."""
    from calendar import monthrange

    text = value.isoformat()[:10] if isinstance(value, date) else str(value).strip()
    try:
        if not (match := _DATE.fullmatch(text)):
            raise ValueError(text)
        year, month, day = match.groups()
        first = date(int(year), int(month or 1), int(day or 1))
    except ValueError:
        raise _refusal(flag, f"{text!r} is not a date. Write 2024, 2024-06 or 2024-06-30.") from None
    last_month = int(month or 12)
    return first, date(first.year, last_month, int(day or monthrange(first.year, last_month)[1]))


def _circle(value: object, flag: str) -> Circle:
    """Takes what a map puts on the clipboard, as in "43.46° N, 11.88° E"."""
    if isinstance(value, Circle):
        return value
    parts = (f"{part:f}" if isinstance(part, float) else str(part) for part in several(value)[:4])
    if len(given := ",".join(parts)) > LONGEST or not (found := _NEAR.fullmatch(_in_degrees(given))):
        form = "LAT,LON or LAT,LON,KM with decimal points, as in 43.46,11.88,5"
        raise _refusal(flag, f"{given[:80]!r} is not a position. Write {form}.")
    latitude, longitude = (
        -abs(float(found[at])) if found[at + 1].upper() in ("S", "W") else float(found[at]) for at in (1, 3)
    )
    km = float(found[5] or 1)
    if abs(latitude) > 90 or abs(longitude) > 180 or km <= 0:
        limits = "a latitude from -90 to 90, a longitude from -180 to 180, and a distance above 0"
        raise _refusal(flag, f"{given!r} needs {limits}, in that order.")
    return Circle(latitude, longitude, min(km, _HALF_THE_EQUATOR_KM))


def _comparison(value: object, flag: str) -> Comparison:
    """Quotes around the value make it a text, which may then be empty."""
    if isinstance(value, Comparison):
        return value
    if not (isinstance(value, str) and len(value) <= LONGEST):
        raise _refusal(flag, f"takes a text of at most {LONGEST:,} characters, such as 'cls = 3'.")
    found = _COMPARISON.fullmatch(value.encode(errors="replace").decode().strip())
    if not (found and (text := (found[3] or "").strip())):
        form = "FIELD, one of = != < <= > >=, and a value, all in quotes, as in 'score >= 0.5'"
        raise _refusal(flag, f"{value[:80]!r} is not a comparison. Write {form}.")
    number: float | None = None
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" and not _ends_early(text):
        text = text[1:-1]
    elif _SEVERAL.search(text):
        remedy = "Repeat it for each that must hold, or put quotes around a value that is a text."
        raise _refusal(flag, f"takes one comparison, and {value[:80]!r} has several. {remedy}")
    elif found[2][0] in "<>" and re.fullmatch(r"[-+]?[0-9.]+(,[0-9.,]+|\s*%)", text):
        raise _refusal(flag, f"cannot tell which number {text[:80]!r} is. Write it like 0.5 or 1000.")
    elif _DECIMAL.fullmatch(text):
        number = int(text) if text.lstrip("+-").isdigit() and abs(int(text)) < 1 << 63 else float(text)
    if found[1] == "sharpness" and number is None:
        raise _refusal(flag, f"compares sharpness with a number from 0 to 1, and {text!r} is none.")
    return Comparison(found[1], found[2].replace("==", "="), text, number)


def _ends_early(quoted: str) -> bool:
    """As in a = 'x' and b = 'y'."""
    return bool(_SEVERAL.search(quoted[1:-1].partition(quoted[0])[2]))


def _in_degrees(position: str) -> str:
    def decimal(found: re.Match[str]) -> str:
        return f"{sum(float(part) / 60**place for place, part in enumerate(found.groups('0'))):f}"

    return _MINUTES.sub(decimal, position.strip().replace("−", "-"))


def _areas(place: str) -> list[tuple[str, str]]:
    """A place goes by its own name, and so does each area around it."""
    parts = place.split(", ")
    return [(", ".join(parts[start:]), name) for start, name in enumerate(parts)]


# The table


_ROWS = (
    Filter("in_", "Folder", "FOLDER", "Only below this folder.",
           lambda name, flag: os.fsencode(absolute(name, flag)), None,
           repeated="any", most=1000, type=Path, needs=()),
    Filter("since", "From", "DATE", "Taken in or after 2024, 2024-06 or 2024-06-30.",
           lambda value, flag: _days(value, flag)[0], None, repeated="never"),
    Filter("until", "Until", "DATE", "Taken in or before.",
           lambda value, flag: _days(value, flag)[1], None, repeated="never"),
    Filter("place", "Place", "NAME", "Taken in this town, region or country.",
           _words, Conditions.in_place, repeated="any",
           fact="place", offers=_areas, unknown="No photo is known to be from {}."),
    Filter("near", "Near", "LAT,LON[,KM]", "Taken within this distance. Default: 1 km.",
           _circle, Conditions.near, repeated="never"),
    Filter("person", "Person", "NAME", "Words of the name of someone in it.",
           _words, Conditions.with_person,
           fact="people", unknown="No photo is known to show {}."),
    Filter("tag", "Keyword", "KEYWORD", "With this keyword.",
           _keyword, has_token("tags"),
           fact="tags", unknown="No photo has the keyword {}."),
    Filter("camera", "Camera", "WORDS", "Words of the make, model or lens.",
           _words, Conditions.with_camera, repeated="any",
           fact="camera", unknown="No photo is known to be taken with {}."),
    Filter("kind", "Kind", None, "Only this kind.",
           _kind, Conditions.with_kind, repeated="any", type=Kind, names=_KINDS,
           # Many queries have "photo" among their words, and do not mean the filter.
           fact="kind", offers=lambda kind: [] if kind == "photo" else [(kind, _KINDS[kind])]),
    Filter("rating", "Rating", "N", "At least this many stars. 0 leaves out rejects; -1 gives only those.",
           _stars, Conditions.with_rating, repeated="never", type=int, names=_STARS),
    Filter("text_", "Words", "WORDS", "Words in the picture, its title or its caption.",
           _words, Conditions.with_text, repeated="never", needs=("facts", "text")),
    Filter("name", "File name", "WORDS", "Words of the file's name. End with * for any that start so.",
           _words, Conditions.named, repeated="never", needs=()),
    Filter("where", "Where", "'FIELD OP VALUE'",
           "A sample's field, or sharpness, as in 'cls = 3' or 'sharpness > 0.55'.",
           _comparison, Conditions.where, needs=()),
)  # fmt: skip
FILTERS = {row.keyword: row for row in _ROWS}
