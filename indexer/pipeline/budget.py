"""What a machine gives a build, and how one memory budget is shared by the whole process tree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from indexer.encode.devices import CPU_BATCH, GPU_BATCH, encoder_memory, is_cpu, resolve_devices
from indexer.models import Model
from indexer.pipeline.reader import Reader
from indexer.report.errors import ResourceError
from indexer.report.options import BuildOptions, flag
from indexer.report.units import GB, MB, format_size
from indexer.workers import platform

OVERHEAD = 200 * MB  # The command, the supervisor, the scanner and the checkpointer.
DECODER_BASE = 64 * MB  # An idle decoder. One that keeps more than this is recycled.
SHARE = 96 * MB  # What any file may use, however tight the budget. One that needs more asks first.
LEAST_ROOM = DECODER_BASE + SHARE  # One decoder with a file in hand.
_LARGEST_SHARE = 512 * MB
_MOST_EXTRA_DECODERS = 16
_LARGEST_CHUNK, _CHUNK_BYTES = 128, 4 * MB  # In files, and in their pixels.


class Resources(NamedTuple):
    devices: list[str]
    cores: int
    budget: int
    limit: int  # All that the machine has, or its cgroup allows.
    notices: tuple[str, ...] = ()

    @property
    def threads_each(self) -> int:
        return max(1, self.cores // len(self.devices))


def resources(options: BuildOptions, *, cores: int | None = None, available: int | None = None) -> Resources:
    """`cores` and `available` memory narrow the machine to a part of it."""
    notices: list[str] = []
    devices = resolve_devices(options.device, notices.append)
    cores, limit = min(cores or 1 << 16, platform.usable_cores()), platform.total_memory()
    free = min(available or 1 << 62, platform.available_memory())
    budget = options.memory or default_budget(free, cores, sum(not is_cpu(device) for device in devices))
    if budget > limit:
        notices.append(
            f"--memory {format_size(budget)} is more than {limit_words(limit)}, so it is held to that."
        )
    return Resources(devices, cores, min(budget, limit), limit, tuple(notices))


def limit_words(limit: int) -> str:
    return f"the {format_size(limit)} that this machine or its container allows"


def default_budget(available: int, cores: int, gpus: int) -> int:
    """Most of what is free, but no more than is of use: a memory hog is stopped only at the budget."""
    return min(int(available * 0.85), 5 * GB + cores * 256 * MB + gpus * 5 * GB) // MB * MB


class Plan(NamedTuple):
    budget: int
    slots: int
    room: int  # For decoders and the files that they hold.
    slots_unmet: int  # Bytes of slots that it wants still. They take up to half of any raise.
    decoder_base: int = DECODER_BASE

    @property
    def largest_cost(self) -> int:
        return self.room - self.decoder_base

    def budget_for(self, cost: int) -> int:
        """The least budget that fits a file of this cost, in round figures."""
        missing = cost - self.largest_cost
        return math.ceil((self.budget + missing + min(missing, self.slots_unmet)) / (64 * MB) + 1) * 64 * MB

    def share(self, decoders: int) -> int:
        """What each file may use without asking. Half of the room stays free for those that ask."""
        return max(SHARE, min(self.room // 2 // decoders - self.decoder_base, _LARGEST_SHARE))


def least_budget(encoders: int, slot_bytes: int) -> int:
    return OVERHEAD + encoders + LEAST_ROOM + 4 * slot_bytes


def plan(
    budget: int, encoders: int, slot_bytes: int, slots_wanted: int, model_name: str, limit: int = 1 << 62
) -> Plan:
    """`encoders` is the memory of all encoder processes together."""
    if budget < (least := least_budget(encoders, slot_bytes)):
        # Well above the budget, or the two would be rounded to the same words.
        needed = (
            math.ceil(max(least + 28 * slot_bytes, budget + GB / 10 * (budget > GB)) / (64 * MB)) * 64 * MB
        )
        remedy = f"Give it at least --memory {format_size(needed)}"
        if needed > limit:
            remedy = f"It needs about {format_size(needed)}, more than {limit_words(limit)}. Raise that limit"
        raise ResourceError(
            f"A memory budget of {format_size(budget)} is too small for the model {model_name}. "
            f"{remedy}, or choose a smaller model."
        )
    spare = budget - OVERHEAD - encoders - LEAST_ROOM
    slots = min(slots_wanted, max(4, spare // 2 // slot_bytes))
    return Plan(budget, slots, LEAST_ROOM + spare - slots * slot_bytes, (slots_wanted - slots) * slot_bytes)


def fitted(model: Model, options: BuildOptions, given: Resources, slot_bytes: int) -> tuple[Resources, Plan]:
    """The plan for this model. Where `auto` chose more devices than the budget holds, it drops some."""
    encoders = sum(reserve(model, options, given, device) for device in given.devices)
    least = least_budget(encoders, slot_bytes)
    if given.budget < least and options.device.strip().lower() == "auto" and not is_cpu(given.devices[-1]):
        devices = given.devices[:-1] or ["cpu"]
        notice = (
            f"Going on with {', '.join(devices)}, without {given.devices[-1]}: its encoder would need a "
            f"memory budget of more than {format_size(least)}."
        )
        return fitted(
            model, options, given._replace(devices=devices, notices=(*given.notices, notice)), slot_bytes
        )
    # The reserves are upper estimates, so whoever has asked for enough gets the leanest plan a try.
    budget = max(given.budget, min(least, options.memory or 0))
    # A batch in each stream and as many being filled, two chunks a core, and a file for each other decoder.
    batches = sum(
        batch_ceiling(options, device) * (2 * given.threads_each if is_cpu(device) else 4)
        for device in given.devices
    )
    chunks = (
        2 * given.cores * _between(4, _CHUNK_BYTES // slot_bytes, 4 * _LARGEST_CHUNK) + _MOST_EXTRA_DECODERS
    )
    return given, plan(budget, encoders, slot_bytes, batches + chunks, model.name, given.limit)


def for_reader(reader: Reader, given: Resources, slot_bytes: int) -> tuple[Resources, Plan]:
    """No encoder, and decoders that each hold the models that read."""
    slots = 4 * most_decoders(given.cores)  # They stay empty, and only count the files in hand.
    if (room := given.budget - OVERHEAD - slot_bytes) < reader.decoder_bytes + SHARE:
        needed = math.ceil((OVERHEAD + reader.decoder_bytes + 2 * SHARE) / (64 * MB)) * 64 * MB
        or_not = f", or use {flag(f'no_{reader.option}')}" if reader.option else ""
        raise ResourceError(
            f"The photos are indexed, but a memory budget of {format_size(given.budget)} is too small to "
            f"read the {reader.what} them. Give it at least --memory {format_size(needed)}{or_not}."
        )
    return given._replace(devices=[], notices=()), Plan(given.budget, slots, room, 0, reader.decoder_bytes)


def reserve(model: Model, options: BuildOptions, given: Resources, device: str) -> int:
    return encoder_memory(model, device, full_quality=options.full_quality, threads=given.threads_each)


def batch_ceiling(options: BuildOptions, device: str) -> int:
    return options.batch_size or (CPU_BATCH if is_cpu(device) else GPU_BATCH)


def largest_chunk(slot_bytes: int, slots: int, decoders: int) -> int:
    """Every decoder must be able to hold two."""
    return _between(1, slots // (2 * decoders), _between(4, _CHUNK_BYTES // slot_bytes, _LARGEST_CHUNK))


def _between(least: int, value: int, most: int) -> int:
    return max(least, min(value, most))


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
