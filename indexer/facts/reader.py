"""From a header, sidecars and a name to one record. It runs in a decoder.

The order of trust: an XMP sidecar, the file's own metadata, a Takeout sidecar, the name.
"""

import os
from datetime import UTC, datetime, timedelta

from indexer.decode import Metadata
from indexer.decode.annotations import Annotations
from indexer.decode.formats import VIDEO_FORMATS
from indexer.facts import names, sidecars, words
from indexer.facts.record import Facts, Reading, as_stored, cell_of
from indexer.facts.sidecars import Beside, Said

_NO_METADATA, _NO_NAME, _NO_FACTS = Metadata(), names.Named(), Facts()
_AS_WRITTEN = set(Annotations._fields) & set(Facts._fields)  # An annotation goes in the column of its name.
_KIND_OF_FORMAT = {"RAW": "raw"} | {format.name: "video" for format in VIDEO_FORMATS}
_SCREENSHOT_TOOLS = "gnome-screenshot", "greenshot", "shutter", "spectacle", "flameshot", "sharex", "snipping"


def read(path: bytes, format: str, metadata: Metadata, beside: Beside = sidecars.NONE) -> Reading | None:
    named = names.read(os.fsdecode(os.path.basename(path)))
    kind = _KIND_OF_FORMAT.get(format)
    if not kind and beside is sidecars.NONE and named == _NO_NAME and metadata == _NO_METADATA:
        return None
    xmp, takeout = beside.xmp, beside.takeout
    about = xmp.annotations.over(metadata.annotations).over(takeout.annotations)
    camera = _camera(xmp.make or metadata.make, xmp.model or metadata.model)
    if not kind:
        by_tool = (metadata.software or "").lower().startswith(_SCREENSHOT_TOOLS)
        kind = "screenshot" if about.is_screenshot or named.is_screenshot or by_tool else "photo"
    latitude, longitude = about.position or (None, None)
    taken, taken_from, utc = _date(xmp, metadata, about.gps_time, takeout, named)
    facts = as_stored(
        {column: getattr(about, column) for column in _AS_WRITTEN}
        | {
            "taken": taken,
            "taken_from": taken_from,
            "utc": utc,
            "kind": kind,
            "latitude": latitude,
            "longitude": longitude,
            "cell": about.position and cell_of(*about.position),
            "location": ", ".join(about.location or ()) or None,
            "camera": camera,
            "tags": about.keywords,
        }
    )
    is_empty = facts == _NO_FACTS and beside is sidecars.NONE
    return None if is_empty else Reading(facts, beside.problems, beside.stamp)


def _date(
    xmp: Said, own: Metadata, gps_time: int | None, takeout: Said, named: names.Named
) -> tuple[str | None, str | None, int | None]:
    """The local time, where it is from, and the seconds since 1970 if only those were given."""
    candidates: list[tuple[str | int | None, str | None]] = [
        (xmp.taken, "sidecar"),
        (None if own.is_date_of_saving else own.taken or own.utc, own.taken_from),
        (xmp.created, "sidecar"),
        (gps_time, "gps"),
        (takeout.utc, "takeout"),
        (named.taken or named.utc, "name"),
        (own.taken, own.taken_from),
    ]
    value, source = next(((value, source) for value, source in candidates if value), (None, None))
    if not isinstance(value, int):
        return value, source, None
    return local_time(value), source, value


def local_time(seconds: int) -> str:
    """In this machine's zone, until the photo's place gives a better one."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
    return (moment.astimezone() if seconds > 0 else moment).strftime("%Y-%m-%d %H:%M:%S")


def _camera(make: str | None, model: str | None) -> str | None:
    """Many models repeat the make, as in NIKON CORPORATION and NIKON D90."""
    if make and model and set(words.words(model)[:1]) & set(words.words(make)):
        return model
    return " ".join(filter(None, (make, model))) or None
