"""What people and devices write about a picture: its position, keywords, stars and words.

Where they disagree, XMP is believed, then IPTC, then EXIF, since that is the order in which editors keep
them up to date. A position is EXIF's first. To add a fact, give it a field and read it here.
"""

import io
import math
import re
import struct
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
_IPTC_START = re.compile(rb"\A(?=\x1c[\x01\x02])|8BIM\x04\x04(?s:.{6,260}?)(?=\x1c[\x01\x02])")
# What cameras write where a person would put a caption.
_NO_CAPTION = re.compile(
    r"(?i)(?-i:[A-Z\d .-]*)digital (still )?camera|(sony|minolta|sanyo) dsc|samsung( csc)?|<[^>]*>"
    r"|dcim[\\/].*|default|untitled|exif_jpeg_\w+|(lead|jpeg) technologies.*|camera|(?-i:[a-z]{2,3})|\W*"
)
_COORDINATE = re.compile(r"([NSEW]?)\s*([-+]?[\d.]+)(?:,\s*([\d.]+))?(?:,\s*([\d.]+))?\s*([NSEW]?)")


class Annotations(NamedTuple):
    """None is a fact that is not given. No keywords, or no stars, can be given too."""

    position: tuple[float, float] | None = None
    location: tuple[str, ...] | None = None  # As someone wrote it, from the spot to the country.
    lens: str | None = None
    keywords: tuple[str, ...] | None = None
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
    return Annotations(title=name(_decoded(title)), caption=_caption(_decoded(description)))


def from_xmp(xmp: Xmp) -> Annotations:
    flat, nested, in_digikam = map(xmp.all, ("dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList"))
    paths = nested or [path.replace("/", LEVEL) for path in in_digikam or ()]
    has_keywords = (flat, nested, in_digikam) != (None, None, None)
    return Annotations(
        position=position(
            _coordinate(xmp.one("exif:GPSLatitude")), _coordinate(xmp.one("exif:GPSLongitude"))
        ),
        location=_location(map(xmp.one, _XMP_PLACE)),
        lens=name(xmp.one("exifEX:LensModel", "aux:Lens")),
        keywords=keywords(flat or (), paths) if has_keywords else None,
        rating=_stars(xmp.one("xmp:Rating")),
        title=name(xmp.one("dc:title", "photoshop:Headline")),
        caption=_caption(xmp.one("dc:description")),
        gps_time=_xmp_time(xmp.one("exif:GPSTimeStamp")),
        is_screenshot=xmp.one("exif:UserComment") == "Screenshot" or None,
    )


def _from_exif(first: Directory, details: Directory, gps: Directory) -> Annotations:
    def windows(tag: int) -> str:
        return first.data(tag).decode("utf-16-le", "ignore").partition("\0")[0] if tag in first else ""

    make, description = first.data(_MAKE), first.data(_DESCRIPTION) or details.data(_DESCRIPTION)
    has_fix = gps.offset and not gps.data(_GPS_STATUS).startswith(b"V")
    return Annotations(
        position=position(_degrees(gps, 2), _degrees(gps, 4)) if has_fix else None,
        lens=_lens(make, details),
        keywords=keywords(windows(_WINDOWS_KEYWORDS).split(";")) or None,
        rating=_stars(str(first.number(_RATING))) if _RATING in first else None,
        title=name(windows(_WINDOWS_TITLE)),
        caption=_caption(_decoded(description)) or _caption(windows(_WINDOWS_COMMENT)),
        gps_time=_gps_time(gps) if has_fix else None,
        is_screenshot=details.data(_USER_COMMENT)[8:].rstrip(b"\0") == b"Screenshot" or None,
        identifier=_identifier(details.data(_MAKER_NOTES)) if make.startswith(b"Apple") else None,
    )


def _lens(make: bytes, details: Directory) -> str | None:
    """Its name, or else its range, as in "18-55mm f/3.5-5.6". Older cameras keep them in their notes."""
    model, span = details.data(_LENS_MODEL), details.fractions(_LENS_RANGE)
    if not model and make.startswith(b"Canon"):
        model = details.directory_at(_MAKER_NOTES).data(_CANON_LENS)
    if named := name(_decoded(model).strip("- ")):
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
    return name(_decoded(directory.data(_APPLE_IDENTIFIER)))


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
        return _decoded(sets[number][0]) if sets[number] else ""

    return Annotations(
        location=_location(map(one, _IPTC_PLACE)),
        keywords=keywords(map(_decoded, sets[_IPTC_KEYWORD])) or None,
        title=name(one(_IPTC_TITLE) or one(_IPTC_HEADLINE)),
        caption=_caption(one(_IPTC_CAPTION)),
    )


def _decoded(text: bytes) -> str:
    """The Metadata Working Group's rule for EXIF and IPTC, whose own word on it is rarely right."""
    text = text[: 4 * LONGEST_CAPTION].partition(b"\0")[0]
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("cp1252", "replace")


def name(text: str) -> str | None:
    return " ".join(text[:LONGEST_NAME].split()) or None


def _caption(text: str) -> str | None:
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


def _stars(text: str) -> int | None:
    return int(float(text)) if re.fullmatch(r"(-1|\+?[0-5])(\.[0-9]*)?", text) else None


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


def _coordinate(text: str) -> float:
    """As in "53,7.9535N", "53,7,57N" or "-8.72"."""
    if not (found := _COORDINATE.fullmatch(text)):
        return math.nan
    try:
        degrees = _sexagesimal(abs(float(part or 0)) for part in found.group(2, 3, 4))
    except ValueError:
        return math.nan
    return -degrees if found[2].startswith("-") or (found[1] or found[5]) in ("S", "W") else degrees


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
