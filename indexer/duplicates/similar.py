"""Groups of files that show one picture, also mirrored, squashed, cropped or brightened. None is spare."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from indexer.disk.paths import shown
from indexer.duplicates import groups
from indexer.duplicates.matcher import Match, Matcher
from indexer.report.results import DuplicateGroup, Found
from indexer.search import blas, notices, spelling
from indexer.store import catalogue, copies, database, lookup, models, unfinished
from indexer.store.conditions import Filters
from indexer.store.lookup import StoredFile


def find(index: Path, min_score: float, filters: Filters) -> Found[DuplicateGroup]:
    with database.snapshot(index) as db:
        filters = spelling.resolve(db, filters)
        said = list(dict.fromkeys([*unfinished.of_copies(db), *notices.about_filters(db, filters)]))
        if (model := models.get(db, "active")) is None:
            return Found([], said)
        passing = copies.passing_files(db, filters)
    contents, counts = np.unique(np.fromiter(passing.values(), np.int64), return_counts=True)
    copied = [Match(same, same, 1.0) for same in contents[counts > 1].tolist()]
    with blas.one_thread():
        joined = _joined([*copied, *Matcher(index, model).matches(contents, contents, min_score)])
    with database.snapshot(index) as db:
        files = lookup.files_of(db, (content for group in joined for content in group), only_settled=True)
        dates = catalogue.facts_of(db, (file.id for same in files.values() for file in same), ["taken"])
    found = []
    for group in joined:
        distinct = (groups.distinct_files(files[content], passing, ()) for content in group)
        versions = sorted(filter(None, distinct), key=_rank)
        if sum(map(len, versions)) > 1:
            held = {
                file.id: f"is identical to {shown(same[0].path)}" for same in versions for file in same[1:]
            }
            found.append(groups.described(versions, [], held, {}, dates))
    return Found(sorted(found, key=lambda group: group.paths), said)


def _rank(same: list[StoredFile]) -> tuple[object, ...]:
    """The likeliest original first."""
    file = same[0]
    return file.taken is None, -file.width * file.height, -file.size, file.path


def _joined(matches: Iterable[Match]) -> list[list[int]]:
    """Each group has the contents that a chain of matches joins."""
    group_of: dict[int, list[int]] = {}
    for match in matches:
        smaller, larger = sorted((group_of.setdefault(one, [one]) for one in match[:2]), key=len)
        if smaller is not larger:
            larger += smaller
            group_of |= dict.fromkeys(smaller, larger)
    return [group for content, group in group_of.items() if content == group[0]]
