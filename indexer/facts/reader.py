"""From a header, sidecars and a name to one record. It runs in a decoder.

The order of trust: an XMP sidecar, what a user has set in Google Photos, the file's own metadata, the rest of
a Takeout sidecar, Picasa's, the name.
"""

import math
import os

from indexer.decode import Metadata, annotations
from indexer.decode.annotations import Annotations
from indexer.decode.formats import VIDEO_FORMATS
from indexer.decode.geometry import Size, turn_between, turned
from indexer.facts import dates, names, sidecars, words
from indexer.facts.record import Facts, Reading, as_stored, cell_of
from indexer.facts.sidecars import Beside, Said

_NO_METADATA, _NO_NAME, _NO_FACTS = Metadata(), names.Named(), Facts()
_AS_WRITTEN = set(Annotations._fields) & set(Facts._fields)  # An annotation goes in the column of its name.
_KIND_OF_FORMAT = {"RAW": "raw"} | {format.name: "video" for format in VIDEO_FORMATS}
_TURNED_BY_CONTAINER = "HEIF", "AVIF", "JPEG XL"  # Programs call these upright, whatever their EXIF repeats.
_SCREENSHOT_TOOLS = "gnome-screenshot", "greenshot", "shutter", "spectacle", "flameshot", "sharex", "snipping"


def read(
    path: bytes, format: str, metadata: Metadata, beside: Beside = sidecars.NONE, upright: Size = (0, 0)
) -> Reading | None:
    named = names.read(os.fsdecode(os.path.basename(path)))
    kind = _KIND_OF_FORMAT.get(format)
    if not kind and beside is sidecars.NONE and named == _NO_NAME and metadata == _NO_METADATA:
        return None
    xmp = beside.xmp
    about = metadata.annotations if beside is sidecars.NONE else _merged(metadata.annotations, beside)
    camera = _camera(xmp.make or metadata.make, xmp.model or metadata.model)
    if not kind:
        by_tool = (metadata.software or "").lower().startswith(_SCREENSHOT_TOOLS)
        kind = "screenshot" if about.is_screenshot or named.is_screenshot or by_tool else "photo"
    latitude, longitude = about.position or (None, None)
    is_resized = metadata.stated_size not in (None, upright, upright[::-1])
    facts = as_stored(
        {column: getattr(about, column) for column in _AS_WRITTEN}
        | dates.choose(metadata, about.gps_time, beside, named)._asdict()
        | {
            "title": about.title or None,
            "caption": about.caption or None,
            "kind": kind,
            "latitude": latitude,
            "longitude": longitude,
            "cell": about.position and cell_of(*about.position),
            "location": ", ".join(about.location or ()) or None,
            "camera": camera,
            "tags": about.keywords,
            "is_edited": (kind == "photo" and (metadata.is_edited or is_resized)) or None,
            "turn": None if kind == "video" else _turn(xmp, format, metadata, upright),
        },
        [name for name in about.places or () if name not in (about.location or ())],
    )
    is_empty = facts == _NO_FACTS and beside is sidecars.NONE
    return None if is_empty else Reading(facts, beside.problems, beside.stamp, beside.fields)


def _merged(own: Annotations, beside: Beside) -> Annotations:
    xmp, takeout = beside.xmp.annotations, beside.takeout.annotations
    if not beside.takeout.is_position_sure:
        takeout = takeout._replace(position=own.position or takeout.position)
    if xmp.position and own.position and not beside.xmp.is_position_sure:
        is_repeated = math.dist(xmp.position, tuple(map(abs, own.position))) < 1e-3
        xmp = xmp._replace(position=None) if is_repeated else xmp
    if named := beside.picasa.people:
        own = own._replace(people=annotations.people([*(own.people or ()), *named]))
    own = own.over(beside.picasa)
    about = xmp.over(takeout._replace(people=None)).over(own)
    if not (named := takeout.people):
        return about
    return about._replace(
        people=annotations.people([*(about.people or ()), *named]),
        keywords=annotations.keywords(named, about.keywords or ()),
    )


def _turn(xmp: Said, format: str, own: Metadata, upright: Size) -> int | None:
    """What a sidecar's orientation adds to the file's own."""
    if not xmp.orientation or (xmp.orientation == 1 and format in _TURNED_BY_CONTAINER):
        return None
    if xmp.may_be_shared and own.is_edited and format != "RAW":  # An upright export, beside its RAW.
        return None
    turn = turn_between(own.orientation, xmp.orientation)
    if xmp.size and turn >= 5:
        width, height = turned(xmp.size, xmp.orientation)
        if (width - height) * (upright[0] - upright[1]) > 0:  # Its pixels have been turned since.
            return None
    return turn if turn != 1 else None


def _camera(make: str | None, model: str | None) -> str | None:
    """Many models repeat the make, as in NIKON CORPORATION and NIKON D90."""
    if make and model and set(words.words(model)[:1]) & set(words.words(make)):
        return model
    return " ".join(filter(None, (make, model))) or None
