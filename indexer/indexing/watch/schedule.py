"""When a watch runs a round, and over what. It is told the time, and touches nothing."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from indexer.disk.paths import SEPARATOR, split, upwards
from indexer.store.roots import StoredRoot

MOST_PATHS = 2000  # Beyond this, a folder stands for the paths in it.
SETTLE_SECONDS = 0.4  # Of silence, after which a burst of events is taken to be over.
PATIENCE_SECONDS = 3.0  # A burst that goes on gets a round this often.
WARM_SECONDS = 30.0
WHOLE_SECONDS = 6 * 3600.0  # For what no event tells of, such as an edit through a hard link.
POLL_SECONDS, POLL_SHARE = 60.0, 0.1  # Scanning what cannot be watched takes at most this share of the time.
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 2.0, 600.0


class Round(NamedTuple):
    changed: frozenset[bytes] | None  # None stands for everything.
    is_first: bool = False
    is_last: bool = False  # Of its process: the model goes, and the segments are brought up to date.


class Outcome(NamedTuple):
    changes: dict[str, int]  # Counts of files, under the names that a build's summary gives them.
    pending: int
    anchors: dict[bytes, StoredRoot]
    offline: frozenset[bytes]  # Of the anchors that the round came to.
    holds_model: bool


class Schedule:
    def __init__(self, rescan_every: float | None) -> None:
        self._rescan_every = rescan_every
        self.anchors: dict[bytes, StoredRoot] = {}
        self.offline: frozenset[bytes] = frozenset()
        self.unwatched: set[bytes] = set()
        self.is_first = True
        self._changed: set[bytes] = set()
        self._first_hint = self._last_hint = self._poll_at = self._cool_at = self._pending_at = math.inf
        self._whole_at = self._not_before = -math.inf
        self._retry_seconds = self._pending_seconds = _FIRST_RETRY_SECONDS
        self._is_poll = False

    def hint(self, paths: Iterable[bytes], now: float) -> None:
        self._changed.update(paths)
        while len(self._changed) > MOST_PATHS:
            deepest = max(path.count(SEPARATOR) for path in self._changed)
            self._changed = {
                split(path)[0][:-1] if path.count(SEPARATOR) == deepest else path for path in self._changed
            }
        self._first_hint, self._last_hint = min(self._first_hint, now), now

    def want_everything(self) -> None:
        self._whole_at = -math.inf

    def cannot_watch(self, anchor: bytes, now: float) -> None:
        self.unwatched.add(anchor)
        self._poll_at = min(self._poll_at, now + (self._rescan_every or POLL_SECONDS))

    def due_at(self) -> float:
        hinted = min(self._last_hint + SETTLE_SECONDS, self._first_hint + PATIENCE_SECONDS)
        soonest = min(hinted, self._whole_at, self._poll_at, self._cool_at, self._pending_at)
        return max(soonest, self._not_before)

    def take(self, now: float) -> Round:
        """The round to run, once one is due."""
        changed, self._changed = self._changed, set()
        self._first_hint = self._last_hint = self._pending_at = math.inf
        self._is_poll = now >= min(self._poll_at, self._whole_at)
        if now >= self._whole_at:
            self._whole_at = now + WHOLE_SECONDS
            return Round(None, self.is_first)
        # One file's return says nothing of the rest of its drive.
        back = {outer for path in changed for outer in upwards(path + SEPARATOR) if outer in self.offline}
        paths = frozenset(changed | back | (self.unwatched if self._is_poll else set()))
        return Round(paths, is_last=now >= self._cool_at and not changed)

    def ended(self, round: Round, outcome: Outcome, began: float, now: float) -> None:
        if outcome.anchors != self.anchors:  # They need watches, and a new link may replace another.
            self.want_everything()
        tops = tuple(path.rstrip(SEPARATOR) + SEPARATOR for path in round.changed or ())
        not_scanned = [] if round.changed is None else [a for a in self.offline if not a.startswith(tops)]
        self.anchors, self.offline = outcome.anchors, outcome.offline.union(not_scanned)
        self.is_first, self._retry_seconds = False, _FIRST_RETRY_SECONDS
        if self._is_poll:
            pause = self._rescan_every or max(
                POLL_SECONDS, (now - began) / POLL_SHARE * (not outcome.changes)
            )
            self._poll_at = now + pause if self.unwatched else math.inf
        if round.is_last:
            self._cool_at = math.inf
        elif outcome.changes or (outcome.holds_model and self._cool_at == math.inf):
            self._cool_at = now + WARM_SECONDS
        if outcome.pending:
            self._pending_at = now + self._pending_seconds
        self._pending_seconds = _longer(self._pending_seconds) if outcome.pending else _FIRST_RETRY_SECONDS

    @property
    def is_warm(self) -> bool:
        return self._cool_at < math.inf

    def failed(self, now: float) -> float:
        """Returns the seconds until the next try."""
        seconds, self._retry_seconds = self._retry_seconds, _longer(self._retry_seconds)
        self.postpone(now + seconds)
        return seconds

    def postpone(self, until: float) -> None:
        self._not_before, self._cool_at = until, math.inf
        self.want_everything()


def _longer(seconds: float) -> float:
    return min(2 * seconds, _LAST_RETRY_SECONDS)
