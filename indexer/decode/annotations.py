"""What people and devices write about a picture: its position, people, keywords, stars and words.

Where they disagree, XMP is believed, then IPTC, then EXIF, since that is the order in which editors keep
them up to date. A position is EXIF's first. To add a fact, give it a field and read it here.
"""

import io
import math
import re
import struct
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from indexer.decode.containers import Directory, directory_in
from indexer.decode.fileview import FileView
from indexer.decode.xmp import Xmp

LEVEL = "|"  # Between the levels of a keyword.
MOST_KEYWORDS, LONGEST_NAME, LONGEST_CAPTION = 500, 300, 4000

_DESCRIPTION, _MAKE, _RATING, _GPS, _USER_COMMENT, _MAKER_NOTES = 0x10E, 0x10F, 0x4746, 0x8825, 0x9286, 0x927C
_WINDOWS_TITLE, _WINDOWS_COMMENT, _WINDOWS_KEYWORDS = 0x9C9B, 0x9C9C, 0x9C9E
_LENS_MODEL, _LENS_RANGE, _CANON_LENS, _NIKON_LENS, _APPLE_IDENTIFIER = 0xA434, 0xA432, 0x95, 0x84, 0x11
_GPS_TIME, _GPS_STATUS, _GPS_DATE = 7, 9, 29
_IPTC_TITLE, _IPTC_KEYWORD, _IPTC_HEADLINE, _IPTC_CAPTION, _IPTC_PLACE = 5, 25, 105, 120, (92, 90, 95, 101)
_XMP_PLACE = "Iptc4xmpCore:Location", "photoshop:City", "photoshop:State", "photoshop:Country"
_XMP_AREAS = tuple(
    f"Iptc4xmpExt:{area}" for area in ("LocationName", "Sublocation", "City", "ProvinceState", "CountryName")
)
_PERSONS = "Iptc4xmpExt:PersonInImage"
_NOBODY = "ffffffffffffffff", "Unknown", "Ignored"  # What Picasa and digiKam call a face without a name.
_RATING_PERCENT = 0x4749
_IPTC_START = re.compile(rb"\A(?=\x1c[\x01\x02])|8BIM\x04\x04(?s:.{6,260}?)(?=\x1c[\x01\x02])")
# What cameras write where a person would put a caption.
_NO_CAPTION = re.compile(
    r"(?i)(?-i:[A-Z\d .-]*)digital (still )?camera|(sony|minolta|sanyo) dsc|samsung( csc)?|<[^>]*>"
    r"|dcim[\\/].*|default|untitled|exif_jpeg_\w+|(lead|jpeg) technologies.*|camera|[\0-/:-@[-`{-\xbf\ufffd]*"
    r"|(?-i:bsh|bst|btr|bty|cof|dav|dig|edf|fbt|r?hdr|mde|(oz)?nor|ptr|sdr|_cuva)"  # Huawei's modes.
)
_COORDINATE = re.compile(r"([NSEW]?)\s*([-+]?[\d.]+)(?:,\s*([\d.]+))?(?:,\s*([\d.]+))?\s*([NSEW]?)")


class Annotations(NamedTuple):
    """None is a fact that is not given. No keywords, no stars or an empty caption can be given too."""

    position: tuple[float, float] | None = None
    location: tuple[str, ...] | None = None  # As someone wrote it, from the spot to the country.
    places: tuple[str, ...] | None = None  # Every such name, where several locations are written.
    lens: str | None = None
    keywords: tuple[str, ...] | None = None
    people: tuple[str, ...] | None = None
    rating: int | None = None  # −1 is rejected.
    title: str | None = None
    caption: str | None = None
    gps_time: int | None = None  # Seconds since 1970.
    is_screenshot: bool | None = None
    identifier: str | None = None  # What an iPhone writes into both halves of a Live Photo.

    def over(self, other: "Annotations") -> "Annotations":
        """These annotations, with each missing one taken from the other set."""
        return Annotations._make(b if a is None else a for a, b in zip(self, other, strict=True))


NONE = Annotations()


def read(first: Directory, details: Directory, gps: Directory | None, xmp: Xmp, iptc: bytes) -> Annotations:
    in_exif = _from_exif(first, details, gps or first.child(_GPS)) if first.offset else NONE
    found = _from_iptc(iptc).over(in_exif) if iptc else in_exif
    if xmp.is_xmp:
        found = from_xmp(xmp).over(found)
    return found._replace(position=in_exif.position or found.position)


def from_texts(title: bytes, description: bytes) -> Annotations:
    """PNG's own."""
    return Annotations(title=name(decoded(title)), caption=caption(decoded(description)))


def from_xmp(xmp: Xmp) -> Annotations:
    places = [*xmp.structures("Iptc4xmpExt:LocationShown"), *xmp.structures("Iptc4xmpExt:LocationCreated")]
    written = [map(xmp.one, _XMP_PLACE), *(map(place.one, _XMP_AREAS) for place in places)]
    locations = list(filter(None, map(_location, written)))
    return Annotations(
        position=next(filter(None, map(_xmp_position, [xmp, *reversed(places)])), None),
        location=max(locations, key=len, default=None),
        places=_location(each for location in locations[:MOST_KEYWORDS] for each in location),
        lens=name(xmp.one("exifEX:LensModel", "aux:Lens")),
        keywords=_xmp_keywords(xmp),
        people=_xmp_people(xmp),
        rating=_first(stars(xmp.one("xmp:Rating")), stars_of_percent(xmp.one("MicrosoftPhoto:Rating"))),
        title=name(xmp.one("dc:title", "photoshop:Headline")),
        caption=caption(xmp.one("dc:description")),
        gps_time=_xmp_time(xmp.one("exif:GPSTimeStamp")),
        is_screenshot=xmp.one("exif:UserComment") == "Screenshot" or None,
    )


def _xmp_position(xmp: Xmp) -> tuple[float, float] | None:
    """Apple Photos writes the hemisphere apart, as EXIF does."""
    latitude, longitude = (
        _coordinate(xmp.one(name), xmp.one(f"{name}Ref"))
        for name in ("exif:GPSLatitude", "exif:GPSLongitude")
    )
    return position(latitude, longitude)


def _xmp_keywords(xmp: Xmp) -> tuple[str, ...] | None:
    flat, nested, slashed = map(xmp.all, ("dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList"))
    # Other editors leave these two lists as they were, so they give only the levels of keywords that remain.
    older = [*(xmp.all("mediapro:CatalogSets") or ()), *_nested(xmp.all("MicrosoftPhoto:LastKeywordXMP"))]
    if (flat, nested, slashed) == (None, None, None):
        return keywords((), older) or None
    repeated, remaining = {path.replace(LEVEL, "/") for path in nested or ()}, set(flat or ())
    paths = [*(nested or ()), *_nested(path for path in slashed or () if path not in repeated)]
    return keywords(flat or (), paths or [path for path in older if path.rpartition(LEVEL)[2] in remaining])


def _nested(paths: Iterable[str] | None) -> list[str]:
    return [path.replace("/", LEVEL) for path in paths or ()]


def _xmp_people(xmp: Xmp) -> tuple[str, ...] | None:
    names = [
        region.one(f"{prefix}:Name")
        for prefix in ("mwg-rs", "acdsee-rs")
        for region in xmp.structures(f"{prefix}:Regions", f"{prefix}:RegionList")
        if region.one(f"{prefix}:Type").lower() in ("face", "")  # Others are pets, bar codes and the focus.
    ]
    names += (face.one("MPReg:PersonDisplayName") for face in xmp.structures("MP:RegionInfo", "MPRI:Regions"))
    for part in (xmp, *xmp.structures("Iptc4xmpExt:ImageRegion")):
        names += part.all(_PERSONS) or ()
        names += (person.one("Iptc4xmpExt:PersonName") for person in part.structures(f"{_PERSONS}WDetails"))
    names += xmp.all("mediapro:People") or ()
    return people(names) or (() if _PERSONS in xmp or "mwg-rs:Regions" in xmp else None)


def _from_exif(first: Directory, details: Directory, gps: Directory) -> Annotations:
    def windows(tag: int) -> str:
        return first.data(tag).decode("utf-16-le", "ignore").partition("\0")[0] if tag in first else ""

    def number(tag: int) -> str:
        return str(first.number(tag)) if tag in first else ""

    make, description = first.data(_MAKE), first.data(_DESCRIPTION) or details.data(_DESCRIPTION)
    has_fix = gps.offset and not gps.data(_GPS_STATUS).startswith(b"V")
    return Annotations(
        # Drones call a good position void. A receiver without a fix has no clock either.
        position=position(_degrees(gps, 2), _degrees(gps, 4)) if gps.offset else None,
        lens=_lens(make, details),
        keywords=keywords(windows(_WINDOWS_KEYWORDS).split(";")) or None,
        rating=_first(stars(number(_RATING)), stars_of_percent(number(_RATING_PERCENT))),
        title=name(windows(_WINDOWS_TITLE)),
        caption=caption(decoded(description)) or caption(windows(_WINDOWS_COMMENT)),
        gps_time=_gps_time(gps) if has_fix else None,
        is_screenshot=details.data(_USER_COMMENT)[8:].rstrip(b"\0") == b"Screenshot" or None,
        identifier=_identifier(details.data(_MAKER_NOTES)) if make.startswith(b"Apple") else None,
    )


def _lens(make: bytes, details: Directory) -> str | None:
    """Its name, or else its range, as in "18-55mm f/3.5-5.6". Older cameras keep them in their notes."""
    model, span = details.data(_LENS_MODEL), details.fractions(_LENS_RANGE)
    if not model and make.startswith(b"Canon"):
        model = details.directory_at(_MAKER_NOTES).data(_CANON_LENS)
    if named := name(decoded(model).strip("- ")):
        return named
    if not span and make.startswith(b"NIKON"):
        span = directory_in(details.data(_MAKER_NOTES)).fractions(_NIKON_LENS)
    if len(span) != 4 or span[0] <= 0:
        return None
    lengths, apertures = (
        "-".join(dict.fromkeys(f"{round(value, 2):g}" for value in ends if value > 0))
        for ends in (span[:2], span[2:])
    )
    return f"{lengths}mm f/{apertures}" if apertures else f"{lengths}mm"


def _identifier(notes: bytes) -> str | None:
    """Apple's notes are a directory after 14 bytes of header, with offsets from their own start."""
    if not notes.startswith(b"Apple iOS\0"):
        return None
    directory = Directory(FileView(io.BytesIO(notes[12:14] + notes[2:])), 14)
    return name(decoded(directory.data(_APPLE_IDENTIFIER)))


def _from_iptc(block: bytes) -> Annotations:
    """`block` is IPTC's data sets, or Photoshop's resources with those among them."""
    if not (start := _IPTC_START.search(block)):
        return NONE
    sets, offset = defaultdict(list), start.end()
    while block[offset : offset + 1] == b"\x1c" and offset + 5 <= len(block):
        record, number, length = struct.unpack_from(">xBBH", block, offset)
        offset += 5 + length
        if record == 2:
            sets[number].append(block[offset - length : offset])

    def one(number: int) -> str:
        return decoded(sets[number][0]) if sets[number] else ""

    return Annotations(
        location=_location(map(one, _IPTC_PLACE)),
        keywords=keywords(map(decoded, sets[_IPTC_KEYWORD])) or None,
        title=name(one(_IPTC_TITLE) or one(_IPTC_HEADLINE)),
        caption=caption(one(_IPTC_CAPTION)),
    )


def decoded(text: bytes) -> str:
    """The Metadata Working Group's rule for EXIF and IPTC, whose own word on it is rarely right."""
    text = text[: 4 * LONGEST_CAPTION].partition(b"\0")[0]
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("cp1252", "replace")


def name(text: str) -> str | None:
    return " ".join(text[:LONGEST_NAME].split()) or None


def caption(text: str) -> str | None:
    text = text.strip()[:LONGEST_CAPTION]
    return None if len(text) < 60 and _NO_CAPTION.fullmatch(text) else text


def _location(names: Iterable[str]) -> tuple[str, ...] | None:
    return tuple(dict.fromkeys(filter(None, map(name, names)))) or None


def keywords(flat: Iterable[str], paths: Iterable[str] = ()) -> tuple[str, ...]:
    """Editors repeat the levels of a hierarchy as flat keywords. darktable adds its own bookkeeping."""
    nested = [levels for path in paths if (levels := list(filter(None, map(name, path.split(LEVEL)))))]
    covered = {level for levels in nested for level in levels}
    whole = [LEVEL.join(levels) for levels in nested if levels[0] != "darktable" or len(levels) == 1]
    whole += [word for word in map(name, flat) if word and word not in covered]
    return tuple(dict.fromkeys(whole))[:MOST_KEYWORDS]


def people(names: Iterable[str]) -> tuple[str, ...]:
    """Programs repeat a name in each other's lists."""
    found: dict[str, str] = {}
    for each in filter(None, map(name, names)):
        if each not in _NOBODY:
            found.setdefault(unicodedata.normalize("NFC", each).casefold(), each)
    return tuple(found.values())[:MOST_KEYWORDS]


def stars(text: str) -> int | None:
    return int(float(text)) if re.fullmatch(r"(-1|\+?[0-5])(\.[0-9]*)?", text) else None


def stars_of_percent(text: str) -> int | None:
    """Windows writes 1, 25, 50, 75 and 99."""
    if not re.fullmatch("[0-9]{1,2}|100", text):
        return None
    return int(text) and (int(text) + 37) // 25


def _first(*ratings: int | None) -> int | None:
    return next((rating for rating in ratings if rating is not None), None)


def position(latitude: float, longitude: float) -> tuple[float, float] | None:
    """Phones that have no fix write zeros."""
    is_on_earth = abs(latitude) <= 90 and abs(longitude) <= 180
    return (round(latitude, 7), round(longitude, 7)) if is_on_earth and (latitude or longitude) else None


def _sexagesimal(parts: Iterable[float]) -> float:
    return sum(part / 60**place for place, part in enumerate(parts))


def _degrees(gps: Directory, tag: int) -> float:
    if not (parts := gps.fractions(tag)[:3]):
        return math.nan
    return _sexagesimal(map(abs, parts)) * (-1 if gps.data(tag - 1)[:1] in (b"S", b"W", b"s", b"w") else 1)


def _coordinate(text: str, hemisphere: str) -> float:
    """As in "53,7.9535N", "53,7,57N" or "-8.72"."""
    if not (found := _COORDINATE.fullmatch(text)):
        return math.nan
    try:
        degrees = _sexagesimal(abs(float(part or 0)) for part in found.group(2, 3, 4))
    except ValueError:
        return math.nan
    hemisphere = found[1] or found[5] or hemisphere[:1].upper()
    return -degrees if found[2].startswith("-") or hemisphere in ("S", "W") else degrees


def _gps_time(gps: Directory) -> int | None:
    day = re.match(rb"(\d{4})\D(\d\d?)\D(\d\d?)", gps.data(_GPS_DATE))
    try:
        midnight = datetime(*map(int, day.groups()), tzinfo=UTC) if day else None  # type: ignore[misc, arg-type]
    except ValueError:
        return None
    hours = _sexagesimal(gps.fractions(_GPS_TIME)[:3] or [12])
    return _seconds(midnight + timedelta(hours=hours)) if midnight and 0 <= hours < 24 else None


def _xmp_time(text: str) -> int | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return _seconds(moment.replace(tzinfo=moment.tzinfo or UTC))


def _seconds(moment: datetime) -> int | None:
    """A receiver without a fix starts in 1970 or 1980."""
    return int(moment.timestamp() + 0.001) if 1990 <= moment.year < 2200 else None
