"""What can be chosen as you type: folders, and the filters that the last words of a query may mean."""

import os
import re
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from indexer.browse.revision import Memo, Revisions
from indexer.facts import words
from indexer.facts.record import FACTS
from indexer.report.errors import UsageError
from indexer.report.results import Suggestion
from indexer.search import spelling, summaries
from indexer.search.filters import FILTERS, as_keywords, checked
from indexer.store import browsing, catalogue, database, places
from indexer.store.conditions import Filters
from indexer.store.selection import Selection

_MOST = 8
_MOST_OF_A_KIND = 3
_NAMES_TRIED = 500
_MOST_WORDS = 6  # At the end of the query.
_STARS = re.compile(r"(?:([1-5])|(one|two|three|four|five)) ?(?:st|sta|stars?)|([★*]{1,5})")
_NUMBERS = ["one", "two", "three", "four", "five"]
_PERIOD = re.compile(r"(18|19|20)[0-9]{2}(-[0-9]{2}){0,2}")
_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MONTH_AND_YEAR = re.compile(r"([a-z]{3,9})\.?,? ((?:18|19|20)[0-9]{2})")
_TRAILING = re.compile(r"(?i)(?<=\S)\s+(images|photos|pics|pictures)\s*$")  # As in "Arezzo photos".
# Before a filter's words these only lead up to it, as in "my photos taken in Arezzo".
_LEADING_UP = re.compile(
    r"(?i)(^|[\s,]+)(all|and|at|by|during|from|images?|in|me|my|near|of|on|our|photos?|pics?|pictures?"
    r"|show|tagged|taken|the|with)?$"
)

Known = dict[str, dict[str, str]]  # By filter, each value with its name as `words.spaced` gives it.
Meaning = tuple[tuple[str, ...], str]  # Keywords, and their value.


class Suggestions:
    def __init__(self, folder: Path, revisions: Revisions) -> None:
        self._folder, self._revisions = folder, revisions
        self._known = Memo[Known](1)
        self._folders = Memo[dict[Path, str]](1)
        self._counts = Memo[int](1000)

    def folders(self, text: str) -> list[Path]:
        """Those with every word in their path. First come those of this name, then with a word in theirs."""
        listed = self._folders.get(self._revisions.current().rough, self._read_folders)
        wanted = words.folded(os.path.expanduser(text)).split()

        def order(path: Path) -> tuple[bool, bool]:
            name = listed[path].rpartition(os.sep)[2]
            return wanted not in (name.split(), listed[path].split()), not any(
                word in name for word in wanted
            )

        return sorted((path for path in listed if all(word in listed[path] for word in wanted)), key=order)

    def _read_folders(self) -> dict[Path, str]:
        with database.snapshot(self._folder) as db:
            return {path: words.folded(str(path)) for path in spelling.matching_folders(db, "", sys.maxsize)}

    def filters(self, text: str, chosen: Filters) -> list[Suggestion]:
        bare = _TRAILING.sub("", text)
        return self._filters(text, chosen) or (self._filters(bare, chosen) if bare != text else [])

    def _filters(self, text: str, chosen: Filters) -> list[Suggestion]:
        revision, typed = self._revisions.current(), text.split()
        found: list[Suggestion] = []
        with database.snapshot(self._folder) as db:
            known = self._known.get(revision.rough, partial(_read_known, db))
            for start in range(max(len(typed) - _MOST_WORDS, 0), len(typed)):
                # What more of the words mean is not offered for fewer: "Paris, France" is not France.
                taken, rest = {each.filters for each in found}, _bare(" ".join(typed[:start]))
                for keywords, value in _meanings(db, known, " ".join(typed[start:]), is_whole=not start):
                    narrowed = _narrowed(chosen, keywords, value)
                    if keywords in taken or narrowed == chosen or len(found) == _MOST:
                        continue
                    if count := self._counts.get((revision.stored, narrowed), partial(_count, db, narrowed)):
                        found.append(Suggestion(filters=keywords, value=value, count=count, rest=rest))
        return found


def _bare(rest: str) -> str:
    while (shorter := _LEADING_UP.sub("", rest)) != rest:
        rest = shorter
    return rest


def _read_known(db: sqlite3.Connection) -> Known:
    """The commonest first."""
    facets, known = summaries.facets(db, Filters(), sys.maxsize), {}
    for row in (row for row in FILTERS.values() if row.fact):
        counts = Counter[tuple[str, str]]()
        for facet in getattr(facets, FACTS[row.fact].facet):
            counts.update(dict.fromkeys(row.offers(facet.value), facet.count))
        known[row.keyword] = {value: words.spaced(name) for (value, name), _ in counts.most_common()}
    return known


def _meanings(db: sqlite3.Connection, known: Known, text: str, *, is_whole: bool) -> Iterator[Meaning]:
    """After other words it takes more letters, or every "on" would suggest Ontario."""
    if stars := _STARS.fullmatch(text.lower()):
        yield ("rating",), stars[1] or str(_NUMBERS.index(stars[2]) + 1 if stars[2] else len(stars[3]))
    if _PERIOD.fullmatch(text):
        yield ("since", "until"), text
    if named := _MONTH_AND_YEAR.fullmatch(text.lower()):
        months = (number for number, month in enumerate(_MONTHS, 1) if month.startswith(named[1]))
        yield from ((("since", "until"), f"{named[2]}-{number:02}") for number in months)
    wanted = words.spaced(text)
    if len(wanted.strip()) < ((2 if is_whole else 3) if wanted.isascii() else 1):
        return
    for keyword, names in known.items():
        values = [value for value, name in names.items() if wanted in name]
        if keyword == "place" and not values:
            values = _places(db, names, text)
        values.sort(key=lambda value: names.get(value) != wanted)
        yield from (((keyword,), value) for value in values[:_MOST_OF_A_KIND])
    if is_whole or any(map(str.isdigit, text)):
        yield from ((("name",), name) for name in _names(db, text.rstrip("*")))
    if is_whole:
        yield ("text_",), text


def _places(db: sqlite3.Connection, names: dict[str, str], text: str) -> list[str]:
    """For a place with an area around it, as in "Arezzo, Ital", or for one in another language."""
    wanted = words.spaced(text)
    values = [
        value
        for value, name in names.items()
        if wanted.startswith(f"{name} ") and wanted[len(name) :] in words.spaced(value)[len(name) :]
    ]
    return values or [text] * all(places.is_known(db, part) for part in places.parts_of(db, text))


def _names(db: sqlite3.Connection, text: str) -> Iterator[str]:
    """The words as they are; and if some names only start so, all of those and the first few."""
    yield text
    found = map(
        os.fsdecode, catalogue.names_with(db, words.sure_words(text), _NAMES_TRIED, is_unfinished=True)
    )
    starting = [name for name in dict.fromkeys(found) if words.has_start(name, text)]
    others = [name for name in starting if f"{words.spaced(text)} " not in f"{words.spaced(name)} "]
    if len(starting) != 1 and (others or not starting):  # Those that were tried may not be all.
        yield f"{text}*"
    yield from islice(filter(str.isprintable, others), _MOST_OF_A_KIND)


def _narrowed(chosen: Filters, keywords: tuple[str, ...], text: str) -> Filters:
    """The value joins the filter's others if a photo must pass them all. Otherwise it replaces them."""
    given = as_keywords(chosen)
    for row in map(FILTERS.__getitem__, keywords):
        value = int(text) if row.type is int else text
        given[row.keyword] = [*chosen.values(row.keyword), value] if row.repeated == "all" else value
    try:
        return checked(given)
    except UsageError:  # It is too long to be a filter, or no date after all.
        return chosen


def _count(db: sqlite3.Connection, chosen: Filters) -> int:
    return browsing.count(Selection(db, spelling.resolve(db, chosen)))
