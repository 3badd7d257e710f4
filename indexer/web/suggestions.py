"""What can be chosen as you type: folders, and the filters that the last words of a query may mean."""

import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from indexer.facts import words
from indexer.facts.record import FACTS
from indexer.report.errors import UsageError
from indexer.search import spelling
from indexer.search.filters import FILTERS, Filter, as_keywords, checked
from indexer.store import browsing, catalogue, database, places
from indexer.store.conditions import Filters
from indexer.store.selection import Selection
from indexer.web import Searchable
from indexer.web.queries import value_in
from indexer.web.revision import Memo, Revision

_MOST = 8
_MOST_OF_A_KIND = 3
_MOST_WORDS = 4  # At the end of the query.
_ALL = 10_000_000
_STARS = re.compile(r"(?:([1-5])|(one|two|three|four|five)) ?(?:st|sta|stars?)|([★*]{1,5})")
_NUMBERS = ["one", "two", "three", "four", "five"]


Known = dict[str, dict[str, str]]  # By filter, each value with its name as `words.spaced` gives it.


class Suggestions:
    def __init__(self, index: Searchable) -> None:
        self._index = index
        self._known = Memo[Known](1)
        self._folders = Memo[list[tuple[Path, str]]](1)
        self._counts = Memo[int](1000)

    def folders(self, revision: Revision, text: str) -> list[Path]:
        """Those with every word somewhere in their path. First come those that have one in their own name."""
        if not revision.exists:
            return []
        listed = self._folders.get(revision.rough, self._read_folders)
        wanted = words.folded(os.path.expanduser(text)).split()
        found = [(path, folded) for path, folded in listed if all(word in folded for word in wanted)]
        found.sort(key=lambda pair: not any(word in pair[1].rpartition(os.sep)[2] for word in wanted))
        return [path for path, _ in found]

    def _read_folders(self) -> list[tuple[Path, str]]:
        return [(path, words.folded(str(path))) for path in self._index.folders(top=_ALL)]

    def filters(self, revision: Revision, text: str, chosen: Filters) -> list[dict[str, object]]:
        """Each with the number of photos that it leaves, beside the filters that are chosen already."""
        if not revision.exists:
            return []
        known, typed = self._known.get(revision.rough, self._read_known), text.split()
        found: dict[tuple[str, str], dict[str, object]] = {}
        with database.snapshot(self._index.folder) as db:
            for start in range(max(len(typed) - _MOST_WORDS, 0), len(typed)):
                for keyword, value in _meanings(db, known, " ".join(typed[start:]), is_whole=start == 0):
                    key, narrowed = FILTERS[keyword].key, _narrowed(chosen, FILTERS[keyword], value)
                    if (key, value) in found or narrowed == chosen or len(found) == _MOST:
                        continue
                    if count := self._counts.get((revision.stored, narrowed), partial(_count, db, narrowed)):
                        rest = " ".join(typed[:start])
                        found[key, value] = {"key": key, "value": value, "count": count, "rest": rest}
        return list(found.values())

    def _read_known(self) -> Known:
        """The commonest first."""
        facets, known = self._index.facets(top=_ALL), {}
        for row in (row for row in FILTERS.values() if row.fact):
            counts = Counter[tuple[str, str]]()
            for facet in getattr(facets, FACTS[row.fact].facet):
                counts.update(dict.fromkeys(row.offers(facet.value), facet.count))
            known[row.keyword] = {value: words.spaced(name) for (value, name), _ in counts.most_common()}
        return known


def _meanings(
    db: sqlite3.Connection, known: Known, text: str, *, is_whole: bool
) -> Iterator[tuple[str, str]]:
    """After other words it takes more letters, or every "on" would suggest Ontario."""
    if stars := _STARS.fullmatch(text.lower()):
        yield "rating", stars[1] or str(_NUMBERS.index(stars[2]) + 1 if stars[2] else len(stars[3]))
    wanted = words.spaced(text)
    if len(wanted.strip()) < ((2 if is_whole else 3) if wanted.isascii() else 1):
        return
    for key, names in known.items():
        values = [value for value, name in names.items() if wanted in name]
        if key == "place" and not values and places.is_known(db, text):  # In another language.
            values = [text]
        yield from ((key, value) for value in values[:_MOST_OF_A_KIND])
    if is_whole or any(map(str.isdigit, text)):
        yield "name", text
        starting = map(os.fsdecode, catalogue.names_with(db, wanted.split(), 50, is_unfinished=True))
        fitting = (
            name for name in dict.fromkeys(starting) if name.isprintable() and wanted in words.spaced(name)
        )
        # A name that has these as whole words is counted in the line before.
        unfinished = (name for name in fitting if f"{wanted} " not in f"{words.spaced(name)} ")
        yield from (("name", name) for name in islice(unfinished, _MOST_OF_A_KIND))
    if is_whole:
        yield "text_", text


def _narrowed(chosen: Filters, row: Filter, text: str) -> Filters:
    """The value joins the filter's others if a photo must pass them all. Otherwise it replaces them."""
    value = value_in(row, text)
    try:
        values = [*chosen.values(row.keyword), value] if row.repeated == "all" else value
        return checked(as_keywords(chosen) | {row.keyword: values})
    except UsageError:  # A keyword that is too long to be a filter.
        return chosen


def _count(db: sqlite3.Connection, chosen: Filters) -> int:
    return browsing.count(Selection(db, spelling.resolve(db, chosen)))
