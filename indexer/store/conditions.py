"""Each filter as SQL: a test for one row of `files`, and a quick way to list the files that may pass it."""

import json
import math
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from indexer.disk.paths import span
from indexer.facts import record, words
from indexer.facts.record import FACTS, TEXT
from indexer.store import facts, jobs, places, videos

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


class Asked(NamedTuple):
    """What a file's facts must say, in the user's own words. Any one place, camera or kind will do."""

    places: tuple[str, ...] = ()
    near: Circle | None = None
    cameras: tuple[str, ...] = ()
    name: str | None = None
    tags: tuple[str, ...] = ()
    rating: int = 0
    text: str | None = None
    kinds: tuple[str, ...] = ()


class Filters(NamedTuple):
    folders: tuple[bytes, ...] = ()  # None lies inside another.
    period: Period | None = None
    asked: Asked = Asked()


class Condition(NamedTuple):
    test: str
    source: str | None = None  # Selects `id`: of every file that passes, and perhaps of others.
    rest: str | None = None  # The test for a file from `source`, where less will do.


class Conditions:
    """What a user typed reaches SQLite only as a value, and FTS5 only as tokens."""

    def __init__(self, db: sqlite3.Connection, filters: Filters, *, live_clips: bool = False) -> None:
        self._db = db
        self.values: dict[str, object] = {}
        self.all = list(self._of(filters))
        if not live_clips and videos.exist(db):
            # The still stands for both. Asking for videos must not bring up every Live Photo's clip.
            any_kind = filters._replace(asked=filters.asked._replace(kinds=()))
            of_still = self.all if any_kind == filters else self._of(any_kind)
            self.all.append(Condition(f"NOT {videos.has_still(each.test for each in of_still)}"))

    def _of(self, filters: Filters) -> Iterator[Condition]:
        asked = filters.asked
        if filters.folders:
            yield self._inside(filters.folders)
        tokens = [words.whole(FACTS["tags"].letter, tag) for tag in asked.tags]
        tokens += [f"{FACTS['rating'].letter}{asked.rating}"] * bool(asked.rating)
        if any(tokens):
            yield self._with_tokens(list(filter(None, tokens)))
        yield from _any_of([[self._of_camera(name)] for name in asked.cameras])
        yield from _any_of([[self._of_kind(kind)] for kind in asked.kinds])
        yield from _any_of(
            [list(map(self._in_place, places.parts_of(self._db, name))) for name in asked.places]
        )
        if asked.near:
            yield self._near(asked.near)
        runs = dict.fromkeys(words.tokens(TEXT, word) for word in (asked.text or "").split())
        yield from map(self._with_text, filter(None, runs))
        if filters.period:
            yield self._in_period(filters.period)
        if asked.name:
            yield self._named(asked.name)

    def _bound(self, value: object) -> str:
        self.values[name := f"v{len(self.values)}"] = value
        return f":{name}"

    def _holds(self, column: str, runs: Sequence[str]) -> str:
        return " AND ".join(f"instr({column}, {self._bound(f' {run} ')})" for run in runs)

    def _matching(self, table: str, runs: Sequence[str]) -> str:
        return f"SELECT rowid AS id FROM {table} WHERE {table} MATCH {self._bound(all_of(runs))}"

    def _inside(self, folders: Sequence[bytes]) -> Condition:
        rows = ", ".join(f"({', '.join(map(self._bound, span(folder)))})" for folder in folders)
        inside = f"(VALUES {rows}) CROSS JOIN folders ON path >= column1 AND path < column2"
        source = f"SELECT files.id FROM {inside} CROSS JOIN files ON folder_id = folders.id"
        return Condition(f"+folder_id IN (SELECT id FROM {inside})", source, "1")

    def _with_tokens(self, runs: Sequence[str]) -> Condition:
        test = f"EXISTS (SELECT 1 FROM facts WHERE file_id = files.id AND {self._holds('words', runs)})"
        return Condition(test, self._matching("fact_words", runs), None if " " in "".join(runs) else "1")

    def _of_camera(self, name: str) -> Condition:
        return self._with_tokens(
            [run for word in name.split() if (run := words.tokens(FACTS["camera"].letter, word))]
        )

    def _of_kind(self, kind: str) -> Condition:
        if kind == "photo":
            return Condition("NOT EXISTS (SELECT 1 FROM facts WHERE file_id = files.id AND kind != 'photo')")
        return self._with_tokens([f"{FACTS['kind'].letter}{kind}"])

    def _with_text(self, run: str) -> Condition:
        written = self._with_tokens([run])
        seen = f"SELECT 1 FROM texts WHERE content_id = files.content_id AND {self._holds('words', [run])}"
        contents = self._matching("text_words", [run])
        return Condition(
            f"({written.test} OR EXISTS ({seen}))",
            f"""{written.source} UNION ALL
                SELECT files.id FROM ({contents}) found CROSS JOIN files ON content_id = found.id""",
            written.rest,
        )

    def _in_place(self, name: str) -> Condition:
        written = self._with_tokens([words.whole(FACTS["place"].letter, words.folded_place(name))])
        ids = f"SELECT value FROM json_each({self._bound(json.dumps(places.called(self._db, name)))})"
        return Condition(
            f"""(EXISTS (SELECT 1 FROM facts CROSS JOIN cells ON cells.id = cell
                         WHERE file_id = files.id AND +place_id IN ({ids})) OR {written.test})""",
            f"""{written.source} UNION ALL
                SELECT file_id FROM cells CROSS JOIN facts ON cell = cells.id WHERE place_id IN ({ids})""",
            "1",
        )

    def _near(self, circle: Circle) -> Condition:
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
            return Condition(test, "SELECT file_id AS id FROM facts WHERE cell IS NOT NULL")
        spans = self._bound(json.dumps(record.cells_around(*circle)))
        return Condition(
            test,
            f"""SELECT file_id AS id FROM json_each({spans}) CROSS JOIN facts
                ON cell BETWEEN json_extract(value, '$[0]') AND json_extract(value, '$[1]')""",
        )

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

    def _named(self, text: str) -> Condition:
        runs = [run for word in text.split() if (run := " ".join(words.words(word)))]
        patterns = [f" {run} " for run in runs]

        def has_words(name: bytes) -> bool:
            return all(map(f" {words.in_name(name)} ".__contains__, patterns))

        self._db.create_function("has_words", 1, has_words, deterministic=True)
        indexed = jobs.note(self._db, facts.NAMES_INDEXED) or 0
        source = f"{self._matching('name_words', runs)} UNION ALL SELECT id FROM files WHERE id > {indexed:d}"
        rest = None if " " in "".join(runs) else f"(files.id <= {indexed:d} OR has_words(files.name))"
        return Condition("has_words(files.name)", source, rest)


def _any_of(choices: Sequence[Sequence[Condition]]) -> Sequence[Condition]:
    """A file must pass all the conditions of one choice."""
    if len(choices) < 2:
        return choices[0] if choices else ()
    test = " OR ".join(" AND ".join(each.test for each in choice) for choice in choices)
    sources = [choice[0].source or "" for choice in choices]
    return [Condition(f"({test})", " UNION ALL ".join(sources) if all(sources) else None)]


def all_of(runs: Sequence[str]) -> str:
    """For MATCH. A token has no quote in it."""
    return " ".join(f'"{token}"' for token in dict.fromkeys(" ".join(runs).split(" ")))
