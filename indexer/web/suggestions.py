"""What can be chosen as you type: folders, and the filters that the last words of a query may mean."""

import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from indexer.facts import words
from indexer.report.errors import UsageError
from indexer.search import filters
from indexer.store import browsing, database, places
from indexer.store.selection import Selection
from indexer.web import Searchable
from indexer.web.queries import Filters
from indexer.web.revision import Memo, Revision

_MOST = 8
_MOST_OF_A_KIND = 3
_MOST_WORDS = 4  # At the end of the query.
_ALL = 10_000_000
_KINDS = {"raw files": "raw", "screenshots": "screenshot", "videos": "video"}
_STARS = re.compile(r"(?:([1-5])|(one|two|three|four|five)) ?(?:st|sta|stars?)|([★*]{1,5})")
_NUMBERS = ["one", "two", "three", "four", "five"]


class Known(NamedTuple):
    key: str  # In the page's address.
    value: str
    words: str  # Folded, with a space before each.


def _spaced(text: str) -> str:
    return "".join(f" {word}" for word in words.words(text))


class Suggestions:
    def __init__(self, index: Searchable) -> None:
        self._index = index
        self._known = Memo[list[Known]](1)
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
                for key, value in _meanings(db, known, " ".join(typed[start:]), is_whole=start == 0):
                    narrowed = _with(chosen, key, value)
                    if (key, value) in found or narrowed == chosen or len(found) == _MOST:
                        continue
                    if count := self._counts.get((revision.stored, narrowed), partial(_count, db, narrowed)):
                        rest = " ".join(typed[:start])
                        found[key, value] = {"key": key, "value": value, "count": count, "rest": rest}
        return list(found.values())

    def _read_known(self) -> list[Known]:
        """The commonest first. A place is known by its own name, and so is each area around it."""
        facets, areas = self._index.facets(top=_ALL), Counter[str]()
        for place in facets.places:
            parts = place.value.split(", ")
            areas.update({", ".join(parts[start:]): place.count for start in range(len(parts))})
        return [
            *(Known("place", area, _spaced(area.partition(", ")[0])) for area, _ in areas.most_common()),
            *(Known("tag", tag.value, _spaced(tag.value)) for tag in facets.tags),
            *(Known("camera", camera.value, _spaced(camera.value)) for camera in facets.cameras),
            *(Known("kind", kind, _spaced(name)) for name, kind in _KINDS.items()),
        ]


def _meanings(
    db: sqlite3.Connection, known: list[Known], text: str, *, is_whole: bool
) -> Iterator[tuple[str, str]]:
    """After other words it takes more letters, or every "on" would suggest Ontario."""
    if stars := _STARS.fullmatch(text.lower()):
        yield "rating", stars[1] or str(_NUMBERS.index(stars[2]) + 1 if stars[2] else len(stars[3]))
    wanted = _spaced(text)
    if len(wanted.strip()) < ((2 if is_whole else 3) if wanted.isascii() else 1):
        return
    for key in ("place", "tag", "camera", "kind"):
        values = [each.value for each in known if each.key == key and wanted in each.words]
        if key == "place" and not values and places.is_known(db, text):  # In another language.
            values = [text]
        yield from ((key, value) for value in values[:_MOST_OF_A_KIND])
    if is_whole or any(map(str.isdigit, text)):
        yield "name", text
        names = (os.fsdecode(name) for name in browsing.names_starting(db, wanted.split(), 50))
        fitting = (name for name in dict.fromkeys(names) if name.isprintable() and wanted in _spaced(name))
        # A name that has these as whole words is counted in the line before.
        unfinished = (name for name in fitting if f"{wanted} " not in f"{_spaced(name)} ")
        yield from (("name", name) for name in islice(unfinished, _MOST_OF_A_KIND))
    if is_whole:
        yield "text", text


def _with(chosen: Filters, key: str, value: str) -> Filters:
    special = {
        "tag": tuple(dict.fromkeys((*chosen.tag, value))),
        **dict.fromkeys(("place", "camera", "kind"), (value,)),
        "rating": value.isdecimal() and int(value[:1]),
    }
    change: dict[str, Any] = {"text_" if key == "text" else key: special.get(key, value)}
    return chosen._replace(**change)


def _count(db: sqlite3.Connection, chosen: Filters) -> int:
    try:
        return browsing.count(Selection(db, 0, filters.resolve(db, chosen.checked())[0]))
    except UsageError:  # A keyword that is too long to be a filter.
        return 0
