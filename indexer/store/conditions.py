"""Each filter as SQL: a test for one row of `files`, and a quick way to list the files that may pass it."""

import functools
import json
import math
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time
from typing import Any, NamedTuple

from indexer.disk.paths import LARGEST_INTEGER, span
from indexer.facts import record, words
from indexer.facts.record import FACTS, TEXT
from indexer.store import facts, notes, places, videos

# A file's date, if it has a better one than its mtime.
TAKEN = """coalesce((SELECT taken FROM facts WHERE file_id = files.id),
                    (SELECT taken FROM contents WHERE contents.id = files.content_id))"""
OF_THE_PATH = "taken_from NOT IN ('exif', 'xmp', 'iptc')"  # As the index `facts_by_date` spells it.
_FEW_UNDATED = 30_000
_LARGEST_LISTED_KM = 1000


class Period(NamedTuple):
    """Both ends are inclusive. The times are the same two ends, for photos that have no date."""

    first_day: str
    last_day: str
    first_ns: int
    last_ns: int


class Circle(NamedTuple):
    latitude: float
    longitude: float
    km: float


class Comparison(NamedTuple):
    field: str
    operator: str  # One of `OPERATORS`.
    text: str
    number: float | None  # If the text is one.


OPERATORS = "!=", "<=", ">=", "=", "<", ">"


def values_of_field(name: str, bound: str) -> str:
    """What follows FROM. A name with dots may lead into an object."""
    if "." in name:
        return f"""samples, json_tree(fields) WHERE replace(fullkey, '"', '') = '$.' || {bound}"""
    return f"samples, json_each(fields) WHERE {bound} IN (key, 'field_' || key)"


class Condition(NamedTuple):
    test: str
    candidates: str | None = None  # Selects `id`: of every file that passes, and perhaps of others.
    rest: str | None = None  # The test for a file from `candidates`, where less will do.


# From one value of a filter to what a file must pass. A str is a run of tokens that its facts must have.
ToConditions = Callable[["Conditions", Any], Iterable[str | Condition]]


class Chosen(NamedTuple):
    """One filter, with its checked values."""

    keyword: str
    values: tuple[Any, ...]
    match: ToConditions | None
    is_any: bool  # One of the values will do. Otherwise a file must pass them all.


class Filters(tuple[Chosen, ...]):
    """What a file must pass. `search.filters` has the table that they come from."""

    def values(self, keyword: str) -> tuple[Any, ...]:
        return next((each.values for each in self if each.keyword == keyword), ())

    def without(self, keyword: str) -> "Filters":
        return Filters(each for each in self if each.keyword != keyword)

    @property
    def folders(self) -> tuple[bytes, ...]:
        """The store needs them as `search.spelling.resolve` gives them."""
        return self.values("in_")

    @property
    def period(self) -> Period | None:
        if not (self.values("since") or self.values("until")):
            return None
        [first], [last] = self.values("since") or [date.min], self.values("until") or [date.max]
        return Period(
            first.isoformat(),
            last.isoformat(),
            _local_ns(datetime.combine(first, time()), 0),
            _local_ns(datetime.combine(last, time(23, 59, 59, fold=1)), 999_999_999),
        )


def _local_ns(moment: datetime, fraction: int) -> int:
    try:
        return max(-LARGEST_INTEGER, min(int(moment.timestamp()) * 10**9 + fraction, LARGEST_INTEGER))
    except (OverflowError, ValueError, OSError):
        return -LARGEST_INTEGER if moment.year <= 1970 else LARGEST_INTEGER


def has_words(fact: str) -> ToConditions:
    """The fact has each word of the value. Parts that are joined, as in X100V, follow each other."""
    return lambda _, text: [words.tokens(FACTS[fact].letter, word) for word in text.split()]


def has_token(fact: str) -> ToConditions:
    """The whole value is one of the fact's tokens."""
    return lambda _, value: [words.whole(FACTS[fact].letter, str(value))] if value else []


class Conditions:
    """What a user typed reaches SQLite only as a value, and FTS5 only as tokens."""

    def __init__(self, db: sqlite3.Connection, filters: Filters, *, live_clips: bool = False) -> None:
        self._db = db
        self.values: dict[str, object] = {}
        self.all = list(self._conditions(filters))
        if not live_clips and videos.exist(db):
            # The still stands for both. Asking for videos must not bring up every Live Photo's clip.
            of_still = self._conditions(filters.without("kind")) if filters.values("kind") else self.all
            self.all.append(Condition(f"NOT {videos.has_still(each.test for each in of_still)}"))

    def _conditions(self, filters: Filters) -> Iterator[Condition]:
        """All the folders make one condition and the two dates another, so that one scan serves each."""
        if filters.folders:
            yield self._inside(filters.folders)
        parts: list[str | Condition] = []
        for _, values, match, is_any in filters:
            if match and is_any and len(values) > 1:
                parts.append(_any_of([self._merged(match(self, value)) for value in values]))
            elif match:
                parts += (part for value in values for part in match(self, value))
        yield from self._merged(parts)
        if period := filters.period:
            yield self._in_period(period)

    def _merged(self, parts: Iterable[str | Condition]) -> list[Condition]:
        """One look-up finds the files that have all the tokens."""
        parts = list(parts)
        runs = [part for part in parts if part and isinstance(part, str)]
        others = [part for part in parts if isinstance(part, Condition)]
        return [self._with_tokens(runs), *others] if runs else others

    def _bound(self, value: object) -> str:
        self.values[name := f"v{len(self.values)}"] = value
        return f":{name}"

    def _holds(self, column: str, runs: Sequence[str]) -> str:
        return " AND ".join(f"instr({column}, {self._bound(f' {run} ')})" for run in runs)

    def _matching(self, table: str, runs: Sequence[str]) -> str:
        return f"SELECT rowid AS id FROM {table} WHERE {table} MATCH {self._bound(_all_of(runs))}"

    def _inside(self, folders: Sequence[bytes]) -> Condition:
        rows = ", ".join(f"({', '.join(map(self._bound, span(folder)))})" for folder in folders)
        inside = f"(VALUES {rows}) CROSS JOIN folders ON path >= column1 AND path < column2"
        candidates = f"SELECT files.id FROM {inside} CROSS JOIN files ON folder_id = folders.id"
        return Condition(f"+folder_id IN (SELECT id FROM {inside})", candidates, "1")

    def _with_tokens(self, runs: Sequence[str]) -> Condition:
        test = f"EXISTS (SELECT 1 FROM facts WHERE file_id = files.id AND {self._holds('words', runs)})"
        return Condition(test, self._matching("fact_words", runs), None if " " in "".join(runs) else "1")

    def with_kind(self, kind: str) -> Iterator[str | Condition]:
        if kind == "photo":
            yield Condition("NOT EXISTS (SELECT 1 FROM facts WHERE file_id = files.id AND kind != 'photo')")
        else:
            yield FACTS["kind"].letter + kind

    def with_rating(self, stars: int) -> Iterator[str | Condition]:
        is_rejected = "EXISTS (SELECT 1 FROM facts WHERE file_id = files.id AND rating < 0)"
        if stars > 0:
            yield f"{FACTS['rating'].letter}{stars}"
        elif stars:
            yield Condition(is_rejected, "SELECT file_id AS id FROM facts WHERE rating < 0", "1")
        else:
            yield Condition(f"NOT {is_rejected}")

    def with_person(self, name: str) -> Iterator[str | Condition]:
        """All the words are in one name: Ann Lee is not on a photo of Ann Smith and Bruce Lee."""
        yield from has_words("people")(self, name)
        if len(words.words(name)) > 1:
            self._db.create_function("is_among", 2, _is_among, deterministic=True)
            among = f"is_among({self._bound(name)}, people)"
            yield Condition(f"EXISTS (SELECT 1 FROM facts WHERE file_id = files.id AND {among})")

    def with_camera(self, text: str) -> Iterable[str | Condition]:
        """A camera's whole name means that camera, and not those whose names go on from there."""
        own = f"camera = {self._bound(' '.join(text.split()))} COLLATE NOCASE"
        candidates = f"SELECT file_id AS id FROM facts WHERE {own}"
        if not self._db.execute(candidates, self.values).fetchone():
            return has_words("camera")(self, text)
        return [
            Condition(f"EXISTS (SELECT 1 FROM facts WHERE file_id = files.id AND {own})", candidates, "1")
        ]

    def with_text(self, text: str) -> Iterator[Condition]:
        """Each word is in the title, the caption, a sample's caption or the picture."""
        for run in filter(None, dict.fromkeys(words.tokens(TEXT, word) for word in text.split())):
            written = self._with_tokens([run])
            seen = f"texts WHERE content_id = files.content_id AND {self._holds('words', [run])}"
            labelled = f"samples WHERE file_id = files.id AND {self._holds('words', [run])}"
            contents = self._matching("text_words", [run])
            yield Condition(
                f"({written.test} OR EXISTS (SELECT 1 FROM {seen}) OR EXISTS (SELECT 1 FROM {labelled}))",
                f"""{written.candidates} UNION ALL {self._matching("sample_words", [run])} UNION ALL
                    SELECT files.id FROM ({contents}) found CROSS JOIN files ON content_id = found.id""",
                written.rest,
            )

    def where(self, comparison: Comparison) -> list[Condition]:
        """A field that is missing or null passes no comparison. `field_NAME` is as an export spells it."""
        operator = OPERATORS[OPERATORS.index(comparison.operator)]
        number = self._bound(comparison.number)
        if comparison.field == "sharpness":
            measured = f"contents WHERE contents.id = files.content_id AND sharpness {operator} {number}"
            return [Condition(f"EXISTS (SELECT 1 FROM {measured})")]
        text, sign = self._bound(comparison.text), "=" if operator == "!=" else operator
        # Keys such as 000017 are texts, and equal to what was typed. But as a text, 10 would be below 9.
        of_text = f"atom {sign} {text}"
        if comparison.number is not None and sign != "=":  # A text equals its cast only if it is a number.
            of_text = f"""CASE WHEN CAST(atom AS NUMERIC) = atom THEN CAST(atom AS NUMERIC) {sign} {number}
                          ELSE atom GLOB '[12][0-9][0-9][0-9]-[01][0-9]*' AND {of_text} END"""
        holds = f"""CASE type WHEN 'text' THEN {of_text} ELSE coalesce(atom {sign} {number}, 0)
                    OR type IN ('true', 'false') AND type {sign} lower({text}) END"""
        named = values_of_field(comparison.field, self._bound(comparison.field))
        test = f"""EXISTS (SELECT 1 FROM {named} AND file_id = files.id
                   AND type != 'null' AND {"NOT" * (operator == "!=")} ({holds}))"""
        return [Condition(test)]

    def in_place(self, place: str) -> Iterator[Condition]:
        """Each part of the name is around the file's position, or is written in the file."""
        for name in places.parts_of(self._db, place):
            written = self._with_tokens([words.whole(FACTS["place"].letter, words.folded_place(name))])
            ids = f"SELECT value FROM json_each({self._bound(json.dumps(places.called(self._db, name)))})"
            yield Condition(
                f"""(EXISTS (SELECT 1 FROM facts CROSS JOIN cells ON cells.id = cell
                             WHERE file_id = files.id AND +place_id IN ({ids})) OR {written.test})""",
                f"""{written.candidates} UNION ALL
                    SELECT file_id FROM cells CROSS JOIN facts ON cell = cells.id
                    WHERE place_id IN ({ids})""",
                "1",
            )

    def near(self, circle: Circle) -> list[Condition]:
        self._db.create_function("km_between", 4, record.km_between, deterministic=True)
        reach = circle.km / record.KM_A_DEGREE
        widest = math.cos(math.radians(max(0, abs(circle.latitude) - reach)))
        north, east, km, degrees, width = map(self._bound, (*circle, reach, widest))
        up, across = f"(latitude - {north})", f"(longitude - {east}) * {width}"
        # On a flat map no distance is too short, which settles most without a call to Python.
        test = f"""EXISTS (SELECT 1 FROM facts WHERE file_id = files.id AND CASE
            WHEN latitude IS NULL OR abs({up}) > {degrees} THEN 0
            WHEN {up} * {up} + {across} * {across} <= {degrees} * {degrees} THEN 1
            ELSE km_between(latitude, longitude, {north}, {east}) <= {km} END)"""
        if circle.km > _LARGEST_LISTED_KM:
            return [Condition(test, "SELECT file_id AS id FROM facts WHERE cell IS NOT NULL")]
        spans = self._bound(json.dumps(record.cells_around(*circle)))
        candidates = f"""SELECT file_id AS id FROM json_each({spans}) CROSS JOIN facts
                     ON cell BETWEEN json_extract(value, '$[0]') AND json_extract(value, '$[1]')"""
        return [Condition(test, candidates)]

    def _in_period(self, period: Period) -> Condition:
        first, last, first_ns, last_ns = map(self._bound, period._replace(last_day=f"{period.last_day}~"))
        dated, undated = f"BETWEEN {first} AND {last}", f"+mtime_ns BETWEEN {first_ns} AND {last_ns}"
        test = f"coalesce({TAKEN} {dated}, {undated})"
        return Condition(
            test,
            f"""SELECT files.id FROM contents CROSS JOIN files ON content_id = contents.id WHERE taken {dated}
                UNION ALL SELECT file_id FROM facts WHERE taken {dated} AND {OF_THE_PATH}
                UNION ALL SELECT files.id FROM {self.undated_files()} WHERE {undated} AND {TAKEN} IS NULL""",
        )

    def undated_files(self) -> str:
        """A table with all of them in it. Cameras date nearly all photos, and datasets hardly any."""
        query = "SELECT 1 FROM contents WHERE taken IS NULL LIMIT 1 OFFSET ?"
        if self._db.execute(query, (_FEW_UNDATED,)).fetchone():
            return "files NOT INDEXED"
        return "contents undated CROSS JOIN files ON content_id = undated.id AND undated.taken IS NULL"

    def _named_from(self, start: str) -> Condition:
        self._db.create_function("has_start", 1, lambda name: words.has_start(os.fsdecode(name), start))
        if not (sure := words.sure_words(start)):
            return Condition("has_start(files.name)")
        wanted = self._bound(" ".join(f'"{word}"' for word in sure) + "*")
        indexed = notes.get(self._db, facts.NAMES_INDEXED) or 0
        candidates = f"""SELECT rowid AS id FROM name_words WHERE name_words MATCH {wanted}
                         UNION ALL SELECT id FROM files WHERE id > {indexed:d}"""
        return Condition("has_start(files.name)", candidates)

    def named(self, text: str) -> list[Condition]:
        if text.endswith("*"):
            return [self._named_from(text)]
        runs = [run for word in text.split() if (run := " ".join(words.words(word)))]
        patterns = [f" {run} " for run in runs]

        def is_named(name: bytes) -> bool:
            return all(map(f" {words.in_name(name)} ".__contains__, patterns))

        self._db.create_function("is_named", 1, is_named, deterministic=True)
        indexed = notes.get(self._db, facts.NAMES_INDEXED) or 0
        candidates = (
            f"{self._matching('name_words', runs)} UNION ALL SELECT id FROM files WHERE id > {indexed:d}"
        )
        rest = None if " " in "".join(runs) else f"(files.id <= {indexed:d} OR is_named(files.name))"
        return [Condition("is_named(files.name)", candidates, rest)]


@functools.lru_cache(4096)
def _is_among(name: str, people: str | None) -> bool:
    wanted = [f"{spaced} " for word in name.split() if (spaced := words.spaced(word))]
    return any(all(map(f"{words.spaced(each)} ".__contains__, wanted)) for each in json.loads(people or "[]"))


def _any_of(choices: Sequence[Sequence[Condition]]) -> Condition:
    """A file must pass all the conditions of one choice."""
    test = " OR ".join(" AND ".join(each.test for each in choice) for choice in choices)
    queries = [choice[0].candidates or "" for choice in choices]
    return Condition(f"({test})", " UNION ALL ".join(queries) if all(queries) else None)


def any_file_passes(db: sqlite3.Connection, chosen: Chosen) -> bool:
    conditions = Conditions(db, Filters([chosen]), live_clips=True)
    first, *others = conditions.all
    files = (
        f"({first.candidates}) found CROSS JOIN files ON files.id = found.id" if first.candidates else "files"
    )
    tests = " AND ".join([first.rest or first.test, *(each.test for each in others)])
    return bool(db.execute(f"SELECT 1 FROM {files} WHERE {tests} LIMIT 1", conditions.values).fetchone())


def _all_of(runs: Sequence[str]) -> str:
    """For MATCH. A token has no quote in it."""
    return " ".join(f'"{token}"' for token in dict.fromkeys(" ".join(runs).split(" ")))
