"""The best contents that pass the filters, exactly.

Segments know nothing of files, so there are two ways. Testing the best vectors one by one is quick when
many pass; listing all that pass and ranking only those is quick when few do. Testing goes on for as long
as it has cost less than listing would.
"""

import sqlite3
from typing import NamedTuple

from indexer.search.scoring import Ranking, Scorer
from indexer.store import lookup
from indexer.store.conditions import Filters
from indexer.store.models import StoredModel
from indexer.store.segments import Segment
from indexer.store.selection import Selection
from indexer.store.vector_search import Floats

SCORE_DIGITS = 6
_LEAST_SPARE = 100  # Also keeps equal scores in the same order from page to page.
_VECTORS_PER_SPARE = 128
_DEEPER = 8
_LISTED_BELOW_ONE_IN = 16  # With more files than that, segments are read whole either way.
_LISTED_PER_TESTED = 12  # Measured at a million: testing one file costs as much as listing this many.


class Best(NamedTuple):
    scores: dict[int, float]  # By content, best first.
    vector_ids: dict[int, int]  # Of each one's best moment.
    unreadable: list[Segment]


def best(
    db: sqlite3.Connection,
    scorer: Scorer,
    model: StoredModel,
    query: Floats,
    filters: Filters,
    count: int,
    min_score: float,
    *,
    spare: int = _LEAST_SPARE,
    first: Ranking | None = None,
) -> Best:
    """`first` is a ranking that was made for many queries at once. It is nearly always deep enough."""
    selection = Selection(db, filters, model.id)
    if first:
        found, is_final = _test(first, selection, count, min_score, may_give_up=False)
        if is_final:
            return found
    total = lookup.estimated_vector_count(db, model)
    if not selection.has_fewer_files_than(total // _LISTED_BELOW_ONE_IN + 1):
        ranking = scorer.rank(db, model, query, count + spare + total // _VECTORS_PER_SPARE)
        found, is_final = _test(ranking, selection, count, min_score, may_give_up=not ranking.is_complete)
        if is_final:
            return found
    listed, depth = selection.listed(), count + spare
    while True:
        ranking = scorer.rank(db, model, query, depth, listed)
        found, is_final = _test(ranking, selection, count, min_score, may_give_up=False)
        if is_final:
            return found
        depth *= _DEEPER  # A few videos' moments took all the places.


def _test(
    ranking: Ranking, selection: Selection, count: int, min_score: float, *, may_give_up: bool
) -> tuple[Best, bool]:
    """The candidates that pass, and whether no further one could be among the best."""
    found = Best({}, {}, ranking.unreadable)
    start, end = 0, count
    while start < len(ranking.ids):
        ids, scores = ranking.ids[start:end].tolist(), ranking.scores[start:end].tolist()
        contents = selection.passing(ids)
        for vector_id, product in zip(ids, scores, strict=True):
            if (score := round(max(-1.0, min(product, 1.0)), SCORE_DIGITS)) < min_score:
                return found, True
            if (content := contents.get(vector_id)) and content not in found.scores:
                found.scores[content], found.vector_ids[content] = score, vector_id
                if len(found.scores) == count:
                    return found, True
        enough = end * (count + count // 4 + 1) // max(1, len(found.scores))  # If they go on passing so.
        start, end = end, max(end + count // 4 + 1, min(enough, 4 * end))
        if may_give_up and enough > end and selection.has_fewer_files_than(end * _LISTED_PER_TESTED):
            return found, False
    return found, ranking.is_complete
