"""How one memory budget is shared by the whole process tree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from indexer.errors import ResourceError
from indexer.units import GB, MB, format_size

OVERHEAD = 200 * MB  # The command, the supervisor, the scanner and the checkpointer.
DECODER_BASE = 64 * MB  # An idle decoder. One that keeps more than this is recycled.
SHARE = 96 * MB  # What any file may use. One that needs more asks first.
LEAST_ROOM = DECODER_BASE + SHARE  # One decoder with a file in hand.
_MOST_EXTRA_DECODERS = 16


class Plan(NamedTuple):
    budget: int
    slots: int
    room: int  # For decoders and the files that they hold.
    slots_unmet: int  # Bytes of slots that it wants still. They take up to half of any raise.

    @property
    def largest_cost(self) -> int:
        return self.room - DECODER_BASE

    def budget_for(self, cost: int) -> int:
        """The least budget that fits a file of this cost, in round figures."""
        missing = cost - self.largest_cost
        return math.ceil((self.budget + missing + min(missing, self.slots_unmet)) / (64 * MB) + 1) * 64 * MB


def default_budget(available: int, cores: int, gpus: int) -> int:
    """Most of what is free, but no more than is of use: a memory hog is stopped only at the budget."""
    return min(int(available * 0.85), 5 * GB + cores * 256 * MB + gpus * 5 * GB) // MB * MB


def plan(budget: int, encoders: int, slot_bytes: int, slots_wanted: int, model_name: str) -> Plan:
    """`encoders` is the memory of all encoder processes together."""
    spare = budget - OVERHEAD - encoders - LEAST_ROOM
    if spare < 4 * slot_bytes:
        needed = math.ceil((budget - spare + 32 * slot_bytes) / (64 * MB)) * 64 * MB
        raise ResourceError(
            f"A memory budget of {format_size(budget)} is too small for the model {model_name}. "
            f"Give it at least --memory {format_size(needed)}, or choose a smaller model."
        )
    slots = min(slots_wanted, max(4, spare // 2 // slot_bytes))
    return Plan(budget, slots, LEAST_ROOM + spare - slots * slot_bytes, (slots_wanted - slots) * slot_bytes)


def most_decoders(cores: int) -> int:
    return cores + max(cores, _MOST_EXTRA_DECODERS)


def decoders_wanted(cores: int, waits: Sequence[float], working: float) -> int:
    """Enough to keep every core fed while others wait for storage.

    `waits` are the latest files'. Their median counts, so that one hiccup does not start a crowd.
    """
    blocked = sorted(waits)[(len(waits) - 1) // 2] if len(waits) > 2 else 0.0
    if blocked < 0.002:
        return cores
    return min(most_decoders(cores), math.ceil(cores * (1 + blocked / max(working, 0.001))))
