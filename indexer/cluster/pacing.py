"""How much of its host a node takes, how much work it keeps in hand, and when it waits for an answer."""

import math
from typing import NamedTuple

from indexer.cluster.messages import Member

_AHEAD_SECONDS = 0.5  # Covers a report's delay and a round trip. All of it is suspect if the node dies.
_LEAST_AHEAD, _MOST_AHEAD = 8, 4096
_SMOOTHING = 1 / 32
_WASTE_ALLOWED = 0.1


class Portion(NamedTuple):
    cores: int
    memory: int


def portion(member: Member, *, host_cores: int, host_free: int, group_free: int) -> Portion:
    """Workers that share a host share its memory, though by default Dask promises all of it to each.

    `group_free` is what the worker's cgroup has left. It is shared only if their cores are.
    """
    crowding = max(1.0, member.host_threads / host_cores)
    memory = min(
        member.memory_limit or math.inf,
        host_free * member.threads / member.host_threads,
        group_free / crowding,
    )
    return Portion(max(1, round(member.threads / crowding)), max(1, int(memory)))


def jobs_ahead(rate: float) -> int:
    """How many jobs wait in front of a pipeline that takes `rate` a second."""
    return max(_LEAST_AHEAD, min(int(rate * _AHEAD_SECONDS), _MOST_AHEAD))


def share_known(before: float, *, go: bool) -> float:
    """The recent share of files whose content the index already had."""
    return before + _SMOOTHING * ((not go) - before)


def may_presume_new(known: float) -> bool:
    """Decoding without waiting for the answer costs no round trip, but wastes the work on a known file."""
    return known < _WASTE_ALLOWED


def first_share_known(*, expect_new: bool) -> float:
    """An index that has vectors is asked about the first twenty files or so."""
    return 0.0 if expect_new else 2 * _WASTE_ALLOWED
