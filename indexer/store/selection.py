"""Which vectors a search may return: those with a file that passes its filters."""

import heapq
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from indexer.store.conditions import OF_THE_PATH, TAKEN, Condition, Conditions, Filters
from indexer.store.vector_search import Ids

_MOST_LISTED = 300_000  # With more files than this, looking at all in their order is as quick,
_LISTED_BELOW_ONE_IN = 8  # unless they are so small a share of all.
_MOST_SORTED = 5000  # With more, the newest may be found sooner by going back through all dates.
_TRIED_FOR_EACH = 200
_BY_DATE = "contents dated INDEXED BY contents_by_date CROSS JOIN files ON content_id = dated.id"
_IN_PERIOD = "dated.taken BETWEEN :first_day AND :last_day"
_MTIME = "datetime(mtime_ns / 1000000000, 'unixepoch', 'localtime')"


class Selection:
    """It can test candidates or list all that pass. Which is cheaper depends on the query."""

    def __init__(
        self, db: sqlite3.Connection, filters: Filters, model_id: int = 0, *, live_clips: bool = False
    ) -> None:
        """Only `listed` and `passing`, which deal in vectors, need `model_id`."""
        self._db = db
        self._conditions = conditions = Conditions(db, filters, live_clips=live_clips)
        self._values = conditions.values | {"model": model_id}
        first_day, last_day = (filters.period or ("", ""))[:2]
        self._values |= {"first_day": first_day, "last_day": f"{last_day}~"}
        self._tests = self._tests_after(None)
        self._narrowest: Condition | None = None
        self._at_least = 0  # Files, among each condition's candidates.
        self._listable = [condition for condition in conditions.all if condition.candidates]

    def has_fewer_files_than(self, limit: int) -> bool:
        """Whether listing would look at fewer. This takes a tenth of the time that listing them does."""
        if not self._listable:
            return not self.run("SELECT 1 FROM files LIMIT 1 OFFSET :skip", skip=limit - 1).fetchone()
        self._find_narrowest(limit)
        return self._narrowest is not None and self._at_least < limit

    def _find_narrowest(self, limit: int) -> None:
        """The condition with the fewest candidates, if any has fewer than `limit`. Their ids are kept."""
        if self._narrowest is None and limit > self._at_least:
            self._at_least = limit
            for condition in self._listable:
                query = f"SELECT count(*), json_group_array(id) FROM ({condition.candidates} LIMIT :most)"
                count, ids = self.run(query, most=self._at_least).fetchone()
                if count < self._at_least:
                    self._narrowest, self._at_least, self._values["files"] = condition, count, ids

    def _tests_after(self, listed: Condition | None) -> str:
        tests = ((each is listed and each.rest) or each.test for each in self._conditions.all)
        return " AND ".join(tests) or "1"

    def files(self, *, once: bool = False) -> tuple[str, str]:
        """A table that has `files` in it, and the tests that its rows must pass. `run` takes both.

        Without `once`, a file can be in it twice.
        """
        (highest,) = self.run("SELECT coalesce(max(id), 0) FROM files").fetchone()
        self._find_narrowest(max(_MOST_LISTED, highest // _LISTED_BELOW_ONE_IN))
        if self._narrowest is None:
            return "files NOT INDEXED", self._tests
        ids = "(SELECT DISTINCT value FROM json_each(:files))" if once else "json_each(:files)"
        return f"{ids} CROSS JOIN files ON files.id = value", self._tests_after(self._narrowest)

    def listed(self) -> Ids:
        """Every vector that passes, at least once."""
        files, tests = self.files()
        (ids,) = self.run(
            f"""SELECT group_concat(vectors.id) FROM {files}
                CROSS JOIN vectors ON vectors.content_id = files.content_id AND model_id = :model
                WHERE {tests}"""
        ).fetchone()
        return np.fromstring(ids or "", np.int64, sep=",")

    def passing(self, candidates: Sequence[int]) -> dict[int, int]:
        """The content of each candidate that passes."""
        rows = self.run(
            f"""SELECT vectors.id, content_id FROM json_each(:ids)
                CROSS JOIN vectors INDEXED BY vectors_by_model ON model_id = :model AND vectors.id = value
                WHERE EXISTS (SELECT 1 FROM files WHERE files.content_id = vectors.content_id
                              AND {self._tests})""",
            ids=json.dumps(sorted(candidates)),
        )
        return dict(rows)

    def passing_files(self, file_ids: Iterable[int]) -> set[int]:
        query = (
            f"SELECT files.id FROM json_each(:ids) CROSS JOIN files ON files.id = value WHERE {self._tests}"
        )
        return {file_id for (file_id,) in self.run(query, ids=json.dumps(list(file_ids)))}

    def latest_contents(self) -> Iterator[int]:
        """Each content that passes, the latest addition first."""
        files, tests = "contents added INDEXED BY contents_by_addition CROSS JOIN files", self._tests
        if few := self._few_files():
            files, tests = f"{few[0]} CROSS JOIN contents added", few[1]
        query = f"""SELECT content_id FROM {files} WHERE added.id = files.content_id AND {tests}
                    ORDER BY first_build DESC, first_file DESC, added.id DESC"""
        return _once(content_id for (content_id,) in self.run(query))

    def newest_contents(self, count: int) -> list[int]:
        """By the date of their newest file that passes."""
        most = 2 * count
        while True:
            rows = list(islice(heapq.merge(*self._newest_files(most), reverse=True), most))
            found = list(islice(_once(content_id for _, _, content_id in rows), count))
            if len(found) == count or len(rows) < most:
                return found
            most *= 8  # Copies took their places.

    def _few_files(self) -> tuple[str, str] | None:
        return self.files() if self.has_fewer_files_than(_MOST_SORTED) else None

    def _are_common_lately(self, most: int) -> bool:
        """Files from all over the years are slow to list, and soon met. An old camera's are neither."""
        query = f"""SELECT 1 FROM (SELECT files.* FROM {_BY_DATE} WHERE {_IN_PERIOD}
                                   ORDER BY dated.taken DESC LIMIT :tried) files
                    WHERE {self._tests} LIMIT 1 OFFSET :most"""
        return bool(self.run(query, tried=min(most * _TRIED_FOR_EACH, _MOST_LISTED), most=most).fetchone())

    def _newest_files(self, most: int) -> Iterator[sqlite3.Cursor]:
        """Lists of date, file and content, each in order."""

        def newest(date: str, files: str, tests: str, order: str = "1 DESC, 2 DESC") -> sqlite3.Cursor:
            return self.run(
                f"""SELECT coalesce({date}, ''), files.id, content_id FROM {files}
                    WHERE +content_id IS NOT NULL AND {tests} ORDER BY {order} LIMIT :most""",
                most=most,
            )

        if self._few_files() or not self._are_common_lately(most):
            yield newest(f"{TAKEN}, {_MTIME}", *self.files())
            return
        by_date = "dated.taken DESC, 2 DESC"
        of_the_path = f"SELECT 1 FROM facts WHERE file_id = files.id AND {OF_THE_PATH}"
        yield newest(
            "dated.taken",
            _BY_DATE,
            f"{_IN_PERIOD} AND {self._tests} AND NOT EXISTS ({of_the_path})",
            by_date,
        )
        yield newest(
            "dated.taken",
            "facts dated INDEXED BY facts_by_date CROSS JOIN files ON files.id = dated.file_id",
            f"{_IN_PERIOD} AND dated.{OF_THE_PATH} AND {self._tests}",
            by_date,
        )
        undated = f"(SELECT files.* FROM {self._conditions.undated_files()} WHERE {TAKEN} IS NULL"
        in_order = "ORDER BY mtime_ns / 1000000000 DESC, files.id DESC LIMIT :most"
        yield newest(
            _MTIME, f"{undated} AND +content_id IS NOT NULL AND {self._tests} {in_order}) files", "1"
        )

    def run(self, query: str, **values: object) -> sqlite3.Cursor:
        return self._db.execute(query, self._values | values)


def _once(ids: Iterable[int]) -> Iterator[int]:
    seen = set()
    for each in ids:
        if each not in seen:
            seen.add(each)
            yield each
