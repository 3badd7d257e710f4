"""The best contents that pass the filters.

Segments know nothing of files, so there are two ways. Testing the best vectors one by one is quick when
many pass; listing all that pass and ranking only those is quick when few do. Testing goes on for as long
as it has cost less than listing would.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from indexer.search import scoring
from indexer.search.scoring import Ranking, Scorer
from indexer.store import lookup
from indexer.store.conditions import Filters
from indexer.store.models import StoredModel
from indexer.store.segments import Segment
from indexer.store.selection import Selection
from indexer.store.vector_search import Floats, Ids

SCORE_DIGITS = 6
_SPARE = 100  # Also keeps equal scores in the same order from page to page.
_VECTORS_PER_SPARE = 128
_LISTED_BELOW_ONE_IN = 16  # With more files than that, all the vectors are read either way.
_LISTED_PER_SCORED = 6  # Measured at a million: scoring one vector costs as much as listing this many.
_MOST_SCORED = 1 << 16
_TRIED = 512
_FEWEST_IN_A_PASS = 8  # Listing the photos that pass the filters costs about as much as so many searches.


class Best(NamedTuple):
    """Best first. One that the codes missed at first stands where it was found, and moves no earlier page."""

    scores: dict[int, float]  # By content.
    vector_ids: dict[int, int]  # Of each one's best moment.
    unreadable: Sequence[Segment]


class Ranker:
    """For the queries of one snapshot, under the same filters. With `exact`, it uses no codes."""

    def __init__(
        self,
        db: sqlite3.Connection,
        scorer: Scorer,
        model: StoredModel,
        filters: Filters,
        *,
        min_score: float,
        exact: bool,
    ) -> None:
        self._selection, self._min_score = Selection(db, filters, model.id), min_score
        self._rankings = partial(scorer.rankings, db, model, exact=exact)
        self._exactly = partial(scorer.exactly, db, model)
        self._total = lookup.estimated_vector_count(db, model)
        self._highest, self._is_filtered = lookup.highest_vector_id(db, model), bool(filters)
        self._by_codes = not exact and scorer.uses_codes(db, model)

    @cached_property
    def _listed(self) -> Ids:
        return self._selection.listed()

    def head_starts(self, queries: Sequence[Floats], count: int) -> Sequence[Ranking | None]:
        """For `best`, where one pass for all the queries is quicker than one for each."""
        is_exact = not self._by_codes or (self._is_narrow and len(self._listed) <= scoring.NARROW)
        if len(queries) < _FEWEST_IN_A_PASS or not is_exact:
            return [None] * len(queries)
        return self._exactly(np.stack(queries), count, self._listed)

    def best(
        self, query: Floats, count: int, sure: int = 0, *, first: Ranking | None = None, spare: int = _SPARE
    ) -> Best:
        """`first` is the query's head start. It is nearly always deep enough.

        With `sure`, those after so many need only be the best that were met on the way.
        """
        rankings = chain(
            [first] if first else [],
            self._unfiltered(query, count + spare),
            self._filtered(query, count + spare),
        )
        # More than one is needed where few pass, or where a few videos' moments take all the places.
        scores: dict[int, float] = {}
        vector_ids: dict[int, int] = {}
        while True:
            found, is_final = _test(next(rankings), self._selection, count, sure or count, self._min_score)
            scores |= found.scores
            vector_ids |= found.vector_ids
            if is_final:
                return Best(dict(islice(scores.items(), count)), vector_ids, found.unreadable)

    @cached_property
    def _is_narrow(self) -> bool:
        """Whether to list what passes at once. With codes, that is so wherever a search must be exact."""
        if not self._by_codes:
            return self._selection.has_fewer_files_than(self._total // _LISTED_BELOW_ONE_IN + 1)
        if not (self._is_filtered and self._highest):
            return False
        # Two broad filters can leave few, which only a sample tells cheaply.
        tried = np.unique(np.random.default_rng(0).integers(1, self._highest + 1, _TRIED))
        expected = len(tried) * scoring.NARROW / self._highest
        return bool(len(self._selection.passing(tried.tolist())) <= expected + 5 * expected**0.5 + 3)

    def _unfiltered(self, query: Floats, count: int) -> Iterator[Ranking]:
        if self._is_narrow:
            return
        if not self._by_codes:  # Each ranking reads all the vectors, and a longer one costs no more.
            yield next(self._rankings(query, count + self._total // _VECTORS_PER_SPARE))
            return
        budget = 0  # Of vectors to score. Counting files costs too, so that is done only as it doubles.
        for ranking in self._rankings(query, count):
            yield ranking
            if ranking.scored >= budget:
                budget = 2 * ranking.scored
                if ranking.scored >= _MOST_SCORED or self._is_quicker_to_list(budget):
                    return

    def _is_quicker_to_list(self, scored: int) -> bool:
        return self._is_filtered and self._selection.has_fewer_files_than(scored * _LISTED_PER_SCORED)

    def _filtered(self, query: Floats, count: int) -> Iterator[Ranking]:
        yield from self._rankings(query, count, self._listed)


def _test(
    ranking: Ranking, selection: Selection, count: int, sure: int, min_score: float
) -> tuple[Best, bool]:
    """The candidates that pass, and whether no further one could be among the best."""
    found = Best({}, {}, ranking.unreadable)
    start, end = 0, count
    while start < len(ranking.ids):
        ids, scores = ranking.ids[start:end].tolist(), ranking.scores[start:end].tolist()
        contents = selection.passing(ids)
        for vector_id, product in zip(ids, scores, strict=True):
            if product < ranking.ceiling and len(found.scores) < sure:
                return found, ranking.ceiling < min_score - 10**-SCORE_DIGITS
            if (score := round(max(-1.0, min(product, 1.0)), SCORE_DIGITS)) < min_score:
                return found, True
            if (content := contents.get(vector_id)) and content not in found.scores:
                found.scores[content], found.vector_ids[content] = score, vector_id
                if len(found.scores) == count:
                    return found, True
        enough = end * (count + count // 4 + 1) // max(1, len(found.scores))  # If they go on passing so.
        start, end = end, max(end + count // 4 + 1, min(enough, 4 * end))
    return found, ranking.is_complete
