"""Which vectors to score next, going by their codes, and how high one that is not scored could be.

How far a segment's estimates are off depends on its photos and on the query. So it is measured in each
search, for each segment, on the vectors that have been scored. No depth is tuned to a model or a library.
"""

from collections.abc import Mapping

import numpy as np

from indexer.store.segments import Segment
from indexer.store.vector_search import Floats, Ids, Scored

_LEAST_SCORED = 32  # Of each segment. Its errors are unknown until half as many are measured.
_LEAST_LISTED, _LONGER = 512, 8
_RIVALS = 10  # See `_reach`. That costs a few in a thousand of the best.
_CHANCE = 2.5  # Standard errors.
_UNKNOWN = 4.0  # More than any error of a cosine.
_ROUNDING = 1e-6


class Candidates:
    def __init__(self, listed: list[Segment], depth: int) -> None:
        total = sum(segment.vector_count for segment in listed)
        self._numbers = {segment: number for number, segment in enumerate(listed)}
        self._asked = [_LEAST_LISTED + _LONGER * depth * one.vector_count // total for one in listed]
        self._beyond = np.full(len(listed), np.inf)  # The best estimate that each has not listed.
        self._margins = np.full(len(listed), _UNKNOWN, np.float32)
        self._ids, self._owners = np.empty(0, np.int64), np.empty(0, np.intp)
        self._estimates, self._is_taken = np.empty(0, np.float32), np.empty(0, bool)
        self._errors = np.empty(0, np.float32)  # NaN until it is scored, and if it has gone.

    def wanted(self) -> dict[Segment, int]:
        """How many to ask of each segment whose list is used up."""
        left = self._by_segment(~self._is_taken)
        return {
            segment: self._asked[number]
            for segment, number in self._numbers.items()
            if not left[number] and self._beyond[number] > -np.inf
        }

    def add(self, lists: Mapping[Segment, Scored]) -> None:
        parts = [(self._ids, self._owners, self._estimates, self._is_taken, self._errors)]
        for segment, (ids, estimates) in lists.items():
            number = self._numbers[segment]
            self._beyond[number] = estimates[-1] if len(ids) == self._asked[number] else -np.inf
            self._asked[number] *= _LONGER
            known = self._ids[self._owners == number]
            count = int((new := ~np.isin(ids, known) if len(known) else ids > 0).sum())
            unscored = np.zeros(count, bool), np.full(count, np.nan, np.float32)
            parts.append((ids[new], np.full(count, number), estimates[new], *unscored))
        self._ids, self._owners, self._estimates, self._is_taken, self._errors = map(
            np.concatenate, zip(*parts, strict=True)
        )

    def take(self, count: int) -> Ids:
        """The `count` that could score highest. At first, the best few of every segment."""
        if self._is_taken.any():
            rows = np.flatnonzero(~self._is_taken)
            if len(rows) > count:
                highest = self._estimates[rows] + self._margins[self._owners[rows]]
                rows = rows[np.argpartition(highest, -count)[-count:]]
        else:
            places = np.arange(len(self._ids)) - np.searchsorted(self._owners, self._owners)
            rows = np.flatnonzero(places < max(_LEAST_SCORED, count // max(len(self._asked), 1)))
        self._is_taken[rows] = True
        return self._ids[rows]

    def note(self, scored: Scored) -> None:
        """`scored` is in the order of its ids."""
        taken = np.flatnonzero(self._is_taken)
        taken = taken[np.argsort(self._ids[taken])]
        rows = taken[np.searchsorted(self._ids[taken], scored.ids)]
        self._errors[rows] = scored.scores - self._estimates[rows]
        self._margins = self._measured_margins()

    def ceiling(self) -> float:
        """Of the scores of all the vectors that were not taken. With none left, it is -inf."""
        margins, left = self._margins, ~self._is_taken
        listed = self._estimates[left] + margins[self._owners[left]]
        return float(np.append(listed, self._beyond + margins).max(initial=-np.inf)) - _ROUNDING

    def _measured_margins(self) -> Floats:
        """For each segment. Its own few errors raise it only by more than chance would explain.

        Photos of one scene can have much the same error, so a low one lowers no margin.
        """
        is_known = ~np.isnan(self._errors)
        measured, errors = self._by_segment(is_known), self._errors[is_known].astype(np.float64)
        counts = np.maximum(measured, 2)
        means = self._by_segment(is_known, errors) / counts
        squares = self._by_segment(is_known, (errors - means[self._owners[is_known]]) ** 2)
        own, by_chance = np.sqrt(squares / (counts - 1)), _CHANCE / np.sqrt(counts)
        usual = np.sqrt(np.mean((errors - min(errors.mean(), 0)) ** 2))
        deviations = np.maximum(own * (1 - by_chance / np.sqrt(2)), usual)
        lifts = np.maximum(means - by_chance * own, 0)
        return np.where(2 * measured < _LEAST_SCORED, _UNKNOWN, lifts + self._reach() * deviations)

    def _reach(self) -> float:
        """In deviations, the largest error to reckon with: n draws of one reach about √(2 ln n).

        The more vectors must be scored for each that is sure, the more lie close behind, and get a draw.
        """
        sure = int(np.count_nonzero(self._estimates + self._errors >= self.ceiling()))
        scored_for_each = max(np.count_nonzero(self._is_taken) / max(sure, 10), 50)
        return float(np.sqrt(2 * np.log(_RIVALS * scored_for_each)))

    def _by_segment(self, chosen: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self._owners[chosen], weights, len(self._asked))
