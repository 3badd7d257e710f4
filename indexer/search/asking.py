"""Filters by fact: checking what the caller gave, and telling them of one that they may have meant."""

import numbers
import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from indexer.disk.paths import LIST_ROOT, as_path
from indexer.facts import words
from indexer.facts.record import FACTS
from indexer.report.errors import UsageError
from indexer.report.messages import Command, Message, Option
from indexer.report.results import Kind
from indexer.report.units import count_of
from indexer.search.query import Term, several
from indexer.store import catalogue, places, roots, unfinished
from indexer.store.conditions import Asked, Circle, Filters

KINDS = get_args(Kind)
LONGEST, MOST_WORDS, MOST_VALUES = 1000, 50, 100
_HALF_THE_EQUATOR_KM = 20_040
_NUMBER = r"([-+−]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))"
_NEAR = re.compile(
    rf"\(?{_NUMBER}°?\s*([NS]?)[\s,;]+{_NUMBER}°?\s*([EW]?)(?:[\s,;]+{_NUMBER}\s*(?:km)?)?\)?", re.IGNORECASE
)
_MINUTES = re.compile(r"""([0-9]+)°\s*([0-9]+(?:\.[0-9]+)?)['′’]\s*(?:([0-9]+(?:\.[0-9]+)?)["″”])?""")
_NO_TEXTS = Message(
    "Only titles and captions were searched. To read the words in pictures too: ", Command("build", "--ocr")
)


def checked(
    *,
    place: object = None,
    near: object = None,
    camera: object = None,
    name: object = None,
    tag: object = None,
    rating: object = None,
    text_: object = None,
    kind: object = None,
) -> Asked:
    if rating is not None and not (isinstance(rating, numbers.Integral) and 0 <= int(rating) <= 5):
        raise UsageError(Message(Option("--rating"), f" is a number of stars from 0 to 5, not {rating!r}."))
    return Asked(
        places=_each(place, "--place", _words),
        near=None if near is None else _circle(near),
        cameras=_each(camera, "--camera", _words),
        name=None if name is None else _words(name, "--name"),
        tags=tuple(re.sub(r"\s*\|\s*", "|", each) for each in _each(tag, "--tag", _text)),
        rating=int(rating or 0),
        text=None if text_ is None else _words(text_, "--text"),
        kinds=_each(kind, "--kind", _kind),
    )


def _each(given: object, flag: str, check: Callable[[object, str], str]) -> tuple[str, ...]:
    if len(values := several(given)) > MOST_VALUES:
        raise UsageError(
            Message(Option(flag), f" was given {len(values):,} times. Give at most {MOST_VALUES}.")
        )
    return tuple(dict.fromkeys(check(value, flag) for value in values))


def _kind(value: object, _flag: str) -> str:
    if str(value).lower() not in KINDS:
        raise UsageError(f"There is no kind called {value!r}. Use one of: {', '.join(KINDS)}.")
    return str(value).lower()


def _text(value: object, flag: str) -> str:
    if not isinstance(value, str):
        raise UsageError(Message(Option(flag), f" takes a text, not {type(value).__name__}."))
    if not value.strip():
        raise UsageError(Message(Option(flag), " is empty. Say what to look for, or leave it out."))
    if len(value) > LONGEST or len(words.words(value)) > MOST_WORDS:
        raise UsageError(
            Message(Option(flag), f" takes at most {MOST_WORDS} words and {LONGEST:,} characters.")
        )
    return value.encode(errors="replace").decode()


def _words(value: object, flag: str) -> str:
    if not words.words(text := _text(value, flag)):
        raise UsageError(Message(Option(flag), f" looks for letters and digits, and {text!r} has none."))
    return text


def _circle(value: object) -> Circle:
    """Takes what a map puts on the clipboard, as in "43.46° N, 11.88° E"."""
    given = (
        value
        if isinstance(value, str)
        else ",".join(f"{part:f}" if isinstance(part, float) else str(part) for part in several(value)[:4])
    )
    if len(given) > LONGEST or not (found := _NEAR.fullmatch(_in_degrees(given))):
        raise UsageError(
            Message(
                Option("--near"),
                f" {given[:80]!r} is not a position. Write LAT,LON or LAT,LON,KM with decimal points, "
                "as in 43.46,11.88,5.",
            )
        )
    latitude, longitude = (
        -abs(float(found[at])) if found[at + 1].upper() in ("S", "W") else float(found[at]) for at in (1, 3)
    )
    km = float(found[5] or 1)
    if abs(latitude) > 90 or abs(longitude) > 180 or km <= 0:
        raise UsageError(
            Message(
                Option("--near"),
                f" {given!r} needs a latitude from -90 to 90, a longitude from -180 to 180, and a distance "
                "above 0, in that order.",
            )
        )
    return Circle(latitude, longitude, min(km, _HALF_THE_EQUATOR_KM))


def _in_degrees(position: str) -> str:
    def decimal(found: re.Match[str]) -> str:
        return f"{sum(float(part) / 60**place for place, part in enumerate(found.groups('0'))):f}"

    return _MINUTES.sub(decimal, position.strip().replace("−", "-"))


def notices(db: sqlite3.Connection, wanted: Filters) -> Iterator[str]:
    """Why a filter may find less than there is."""
    asked = wanted.asked
    needs_facts = wanted.period or asked._replace(name=None) != Asked()
    if needs_facts and (unread := unfinished.of_facts(db)):
        yield from unread
    elif unknown := [name for name in asked.places if not _is_place(db, name)]:
        names = " or ".join(unknown)
        yield Message(f"No photo is known to be from {names}. To list the places: ", Command("facets"))
    if asked.text:
        yield from unfinished.of_words(db)
        if failed := catalogue.failed_texts(db):
            yield f"The words in {count_of(failed, 'picture')} could not be read, and were not searched."
        yield from _without_ocr(db, wanted.folders)


def _is_place(db: sqlite3.Connection, name: str) -> bool:
    return all(places.is_known(db, part) for part in places.parts_of(db, name))


def _without_ocr(db: sqlite3.Connection, folders: Sequence[bytes]) -> Iterator[str]:
    listed = roots.listed(db)
    around = {roots.id_around(db, folder) for folder in folders}
    searched = (
        root for root in listed if not folders or root.id in around or root.path.startswith(tuple(folders))
    )
    if root := next((root for root in searched if not root.ocr and root.path != LIST_ROOT), None):
        if any(other.ocr for other in listed) or catalogue.has_texts(db):
            path = str(as_path(root.path))
            yield Message(
                f"The words in pictures are not read in {path}. To read them: ",
                Command("build", path, "--ocr"),
            )
        else:
            yield _NO_TEXTS


def hints(db: sqlite3.Connection, terms: Sequence[Term], asked: Asked) -> Iterator[str]:
    """For a plain query that is also a fact. A model knows little of towns, and nothing of file names."""
    if len(terms) != 1 or terms[0].kind != "text" or terms[0].weight <= 0:
        return
    text = " ".join(terms[0].value.split())
    if len(text) > LONGEST or not 0 < len(wanted := words.words(text)) <= MOST_WORDS:
        return

    def is_meant(name: bytes) -> bool:
        whole, stem = words.in_name(name), words.in_name(os.path.splitext(name)[0])
        is_numbered = any(map(str.isdigit, wanted)) and f" {' '.join(wanted)} " in f" {whole} "
        return is_numbered or " ".join(wanted) in (whole, stem)

    for flag, what, is_known in (
        ("--place", "a place", not asked.places and _is_place(db, text)),
        (
            "--tag",
            "a keyword",
            not asked.tags and places.has_token(db, words.whole(FACTS["tags"].letter, text)),
        ),
        ("--name", "in a file's name", not asked.name and any(map(is_meant, catalogue.names_with(db, text)))),
    ):
        if is_known:
            yield Message(f"{text} is also {what} here. For those photos: ", Command("search", flag, text))
