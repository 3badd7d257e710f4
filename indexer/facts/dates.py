"""Which of a file's dates is believed, and what it is in local time."""

import math
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from indexer.decode.metadata import Metadata, seconds_of
from indexer.facts.names import Named
from indexer.facts.sidecars import Beside

_ZONE_STEP, _FARTHEST_ZONE = 900, 14 * 3600
_SUN_SECONDS = 240  # For a degree of longitude.
_AHEAD_OF_THE_SUN = range(-5400, 12601)  # Every zone is, by so many seconds. Western China's is the most.
_SLACK = 60  # Seconds between two records of one moment.
_VIDEO_SLACK = 450  # One may be of its start, and one of its end.


class Date(NamedTuple):
    taken: str | None = None
    taken_from: str | None = None
    utc: int | None = None  # If only that was given. The photo's place may then give a better `taken`.


def choose(own: Metadata, gps_time: int | None, beside: Beside, named: Named) -> Date:
    """A sidecar's date is a user's correction, unless it only repeats the file's own in UTC."""
    written = None if own.is_date_of_saving else own.taken or own.utc

    def correction(value: str | int | None) -> str | int | None:
        return None if written and isinstance(value, int) and _repeats(value, own, gps_time) else value

    shifted = beside.takeout.taken if _is_shifted(beside.takeout.taken, own, gps_time) else None
    candidates = (
        (correction(beside.xmp.taken), "sidecar"),
        (written and (shifted or correction(beside.takeout.taken)), "takeout"),
        (written, own.taken_from),
        (beside.xmp.created, "sidecar"),
        (beside.takeout.taken, "takeout"),
        (gps_time, "gps"),
        (named.taken or named.utc, "name"),
        (beside.takeout.created, "takeout"),
        (own.taken, own.taken_from),
    )
    value, source = next(((value, source) for value, source in candidates if value), (None, None))
    if isinstance(value, str) and value == beside.xmp.taken and beside.xmp.zone is not None:
        utc = seconds_of(value) - beside.xmp.zone
        own_utc = seconds_of(own.taken) - own.zone if own.taken and own.zone is not None else own.utc
        if own.zone != beside.xmp.zone and own_utc and abs(utc - own_utc) <= _SLACK:
            return Date(value, source, utc)  # One moment in two zones. The place tells which is right.
        if not own_utc and _is_local(own, utc, _SLACK) and not _may_be_in(own, beside.xmp.zone):
            return Date(own.taken, own.taken_from)
    if not isinstance(value, int):
        return Date(value, source)
    zone = own.zone if written else None
    if zone is None and named.taken and not named.taken.endswith("00:00:00"):
        zone = _zone_between(seconds_of(named.taken), value, _VIDEO_SLACK if own.utc else _SLACK)
    if zone is None and source == "sidecar":  # It may well be local time, in London or by carelessness.
        zone = 0
    return Date(_local_time(value, zone), source, value)


def _repeats(utc: int, own: Metadata, gps_time: int | None) -> bool:
    if not own.taken:
        return abs(utc - (own.utc or 0)) <= _VIDEO_SLACK
    local, slack = seconds_of(own.taken), _VIDEO_SLACK if own.taken_from == "video" else _SLACK
    if own.zone is None and _zone_between(local, utc, slack) is not None:
        return True
    return any(abs(utc - same) <= slack for same in (local, local - (own.zone or 0), gps_time or local))


def _is_shifted(utc: str | int | None, own: Metadata, gps_time: int | None) -> bool:
    """By hours, as for a camera that was left on home time. That looks like a zone, but not its place's."""
    if not (isinstance(utc, int) and own.taken and own.zone is None and own.annotations.position):
        return False
    is_taken_for_utc = abs(utc - seconds_of(own.taken)) <= _VIDEO_SLACK
    return not (is_taken_for_utc or any(_is_local(own, each, _VIDEO_SLACK) for each in (utc, gps_time)))


def _is_local(own: Metadata, utc: int | None, slack: int) -> bool:
    """Whether the file's own time is this moment, in a zone that its place may be in."""
    zone = _zone_between(seconds_of(own.taken), utc, slack) if utc and own.taken else None
    return zone is not None and _may_be_in(own, zone)


def _may_be_in(own: Metadata, zone: int) -> bool:
    if not (position := own.annotations.position):
        return False
    return round(math.remainder(zone - position[1] * _SUN_SECONDS, 86400)) in _AHEAD_OF_THE_SUN


def _zone_between(local: int, utc: int, slack: int) -> int | None:
    """The zone in which the two are one moment, if there is one."""
    zone = local - utc - round(math.remainder(local - utc, _ZONE_STEP))
    return zone if abs(zone) <= _FARTHEST_ZONE and abs(local - utc - zone) <= slack else None


def _local_time(seconds: int, zone: int | None) -> str:
    """Without a zone, in this machine's."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds + (zone or 0))
    return (moment.astimezone() if zone is None and seconds > 0 else moment).strftime("%Y-%m-%d %H:%M:%S")
