"""What a file says about its picture, in EXIF, XMP and IPTC. What cannot be read is simply absent."""

import datetime
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from indexer.decode import annotations, profiles
from indexer.decode.annotations import Annotations
from indexer.decode.containers import Directory, directory_in
from indexer.decode.xmp import Xmp, parse_packet

_MAKE, _MODEL, _ORIENTATION, _SOFTWARE, _WHITE, _PRIMARIES = 0x10F, 0x110, 0x112, 0x131, 0x13E, 0x13F
_EXIF_DIRECTORY, _MAKER_NOTES, _COLOUR_SPACE, _INTEROPERABILITY = 0x8769, 0x927C, 0xA001, 0xA005
_XMP, _IPTC, _PHOTOSHOP = 700, 33723, 34377
_GAMMA, _SRGB, _DCF_RULE = 0xA500, 1, 1
_COLOUR_SPACES = {2: profiles.ADOBE_RGB, 0xFFFD: profiles.WIDE_GAMUT_RGB}  # Not standard, but Sony's.
# Taken, digitised and saved: EXIF's tag, the tags of its fraction of a second and its zone, and XMP's names.
_DATES = (
    (0x9003, 0x9291, 0x9011, ("exif:DateTimeOriginal", "photoshop:DateCreated")),
    (0x9004, 0x9292, 0x9012, ("exif:DateTimeDigitized", "xmp:CreateDate")),
    (0x132, 0x9290, 0x9010, ("tiff:DateTime", "xmp:ModifyDate")),
)
_DATE = re.compile(
    rb"\s*(\d{4})(?:[-:/._] ?(?=\d)|(?=\d{4}))(\d\d|\d(?!\d))[-:/._]? ?(\d\d?)"
    rb"(?:\D{0,3}(\d\d|\d(?!\d))[-:._]? ?(\d\d?)(?:[-:._]? ?(\d\d?)(?:[.,](\d+))?)?(?: ?([AP])M)?|(?!\d))",
    re.IGNORECASE,
)
_WITHOUT_A_DAY = re.compile(rb"(\d{4})(?:[-:]?(\d\d)(?:00)?)?")  # As scans are dated. IPTC pads with zeros.
_UNSET_CLOCKS = "1969-12-31", "1970-01-01", "2002-12-08 12:00:00"  # The last is built into many phones.
_IPTC_DATE, _IPTC_TIME = re.compile(rb"\x1c\x027\0\x08(\d{8})"), re.compile(rb"(?s)\x1c\x02<\0.(\d{6})")
_ZONE = re.compile(r"(?:\A|:\d\d(?:[.,]\d+)? ?)(?:Z|UTC|([-+])(0\d|1[0-4]):?([0-5]\d)?)\Z")
_LONGEST_TEXT = 200
# Cameras name their firmware in the same tag, in too many ways to list.
_EDITORS = re.compile(
    r"adobe|photo|lightroom|gimp|darktable|therapee|capture (one|nx)|affinity|pixelmator|snapseed|picasa|dxo"
    r"|luminar|acdsee|digikam|shotwell|irfan|xnview|magick|quicktime|instagram|vsco|topaz|gigapixel|viewnx"
    r"|edit|paint|studio|convert|export|resiz|upscal",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Metadata:
    """The facts in a header."""

    taken: str | None = None  # The camera's local time, as "YYYY-MM-DD HH:MM:SS".
    subsecond: float | None = None  # The fraction of a second after `taken`.
    make: str | None = None
    model: str | None = None
    software: str | None = None  # An editor, or the camera's firmware.
    has_maker_notes: bool = False  # Cameras write them, and most editors drop them.
    maker_notes_checksum: int | None = None  # They differ from shot to shot.
    stated_size: tuple[int, int] | None = None  # As EXIF gives it. Many tools resize and leave it as it was.
    taken_from: str | None = None  # exif, xmp, iptc or video
    utc: int | None = None  # Seconds since 1970, from a video that gives no local time.
    is_date_of_saving: bool = False  # No better one was there.
    annotations: Annotations = annotations.NONE
    zone: int | None = None  # Of `taken`, in seconds east of UTC.
    orientation: int = 1  # As stated, also where the container has applied it already.

    @property
    def is_edited(self) -> bool:
        return bool(self.software and _EDITORS.search(self.software))


class Description(NamedTuple):
    orientation: int = 1
    metadata: Metadata = Metadata()
    profile: bytes | None = None  # For a colour space that is named and not embedded.


def describe(
    exif: bytes | Directory | None,
    xmp: bytes | None = b"",
    iptc: bytes = b"",
    details: Directory | None = None,
    gps: Directory | None = None,
    texts: Mapping[str, str] = {},
) -> Description:
    """Where they disagree, EXIF is believed. `details` and `gps` are its directories, if stored apart.

    `texts` are a format's own, under the names of the XMP properties that they stand in for.
    """
    if not (exif or xmp or iptc or any(texts.values())):
        return Description()
    first = exif if isinstance(exif, Directory) else directory_in(exif or b"")
    properties = parse_packet(xmp or first.data(_XMP))
    properties.fill_in(texts)
    iptc = iptc or first.data(_IPTC) or first.data(_PHOTOSHOP)
    details = details or first.child(_EXIF_DIRECTORY)
    dates = ((*date[0], *date[1:]) for date in _dates(first, details, properties, iptc) if date[0])
    taken, subsecond, zone, taken_from, tag = next(dates, (None, None, "", None, None))
    metadata = Metadata(
        taken=taken,
        taken_from=taken_from,
        is_date_of_saving=tag == _DATES[-1][0],
        subsecond=subsecond,
        make=_text(first.data(_MAKE) or properties.one("tiff:Make").encode()),
        model=_text(first.data(_MODEL) or properties.one("tiff:Model").encode()),
        software=_text(first.data(_SOFTWARE) or properties.one("xmp:CreatorTool").encode()),
        has_maker_notes=_MAKER_NOTES in details,
        maker_notes_checksum=zlib.crc32(notes) if (notes := details.data(_MAKER_NOTES)) else None,
        stated_size=size if all(size := (details.number(0xA002), details.number(0xA003))) else None,
        annotations=annotations.read(first, details, gps, properties, iptc),
        zone=zone_in(zone),
        orientation=_orientation(first, details, properties),
    )
    return Description(metadata.orientation, metadata, _named_profile(first, details))


def _text(value: bytes) -> str | None:
    return value[:_LONGEST_TEXT].partition(b"\0")[0].decode(errors="replace").strip() or None


def _orientation(first: Directory, details: Directory, xmp: Xmp) -> int:
    where = first if _ORIENTATION in first else details
    value = where.number(_ORIENTATION)
    if _ORIENTATION not in where and re.fullmatch("[1-8]", text := xmp.one("tiff:Orientation")):
        value = int(text)
    return value if 1 <= value <= 8 else 1  # Phones write 0 for a picture that is upright.


def _dates(
    first: Directory, details: Directory, xmp: Xmp, iptc: bytes
) -> Iterator[tuple[tuple[str, float | None] | None, str, str, int]]:
    """Every place that may hold the date, best first, with its zone, its block and EXIF's tag for it."""
    for tag, fraction, zone, names in _DATES:
        for where in (details, first):
            yield _date(where.data(tag), details.data(fraction)), _text(details.data(zone)) or "", "exif", tag
        for text in (xmp.one(name)[:_LONGEST_TEXT] for name in names):
            yield _date(text.encode()), text, "xmp", tag
        if tag == _DATES[0][0] and (day := _IPTC_DATE.search(iptc)):
            time = _IPTC_TIME.search(iptc)
            yield _date(day[1] + (time[1] if time else b"")), "", "iptc", tag


def date_in(*texts: str) -> str | None:
    """The first of these that is one."""
    return next((date[0] for text in texts if (date := _date(text[:_LONGEST_TEXT].encode()))), None)


def zone_in(text: str) -> int | None:
    """In seconds east of UTC, from "-07:00", or from a time that ends in a zone."""
    if not (text and (found := _ZONE.search(text[:_LONGEST_TEXT].strip()))):
        return None
    sign, hours, minutes = found.groups("0")
    return (-60 if sign == "-" else 60) * (60 * int(hours) + int(minutes))


def seconds_of(taken: str) -> int:
    """Since 1970, as if it were in UTC."""
    return int(datetime.datetime.fromisoformat(taken).replace(tzinfo=datetime.UTC).timestamp())


def _date(text: bytes, fraction: bytes = b"") -> tuple[str, float | None] | None:
    """The time as it is written, in whatever zone, and its fraction of a second."""
    if vague := _WITHOUT_A_DAY.fullmatch(text):
        year, month, day, hour, minute, second = int(vague[1]), int(vague[2] or 0) or 1, 1, 0, 0, 0
    elif match := _DATE.match(text):
        year, month, day, hour, minute, second = map(int, match.groups(b"0")[:6])
        fraction = match[7] or fraction
        if match[8] and hour <= 12:
            hour = hour % 12 + 12 * (match[8] in b"Pp")
    elif worded := text and _worded_date(text):
        year, month, day, hour, minute, second = worded[:6]
    else:
        return None
    try:
        # Some phones call the day's first hour 24, and some programs write 70 seconds.
        moment = datetime.datetime(
            year, month, day, 0 if hour == 24 else hour, min(minute, 59), min(second, 59)
        )
    except (ValueError, OverflowError):  # A camera whose clock was never set writes zeros.
        return None
    taken, digits = moment.isoformat(" "), re.match(rb"\s*(\d{1,9})", fraction)
    if not 1800 <= year < 2200 or (taken.startswith(_UNSET_CLOCKS) and not vague):
        return None
    return taken, float(b"0." + digits[1]) if digits else None


def _worded_date(text: bytes) -> tuple[int, ...] | None:
    """As in "Sun, 9 Mar 2014 10:17:41" or "Sun Mar 9 10:17:41 2014"."""
    from email.utils import parsedate

    return parsedate(_text(text))


def _named_profile(first: Directory, details: Directory) -> bytes | None:
    """A camera that is set to Adobe RGB embeds no profile."""
    space = details.number(_COLOUR_SPACE)
    if space == _SRGB:
        return None
    if space in _COLOUR_SPACES:
        return profiles.from_chromaticities(_COLOUR_SPACES[space], profiles.ADOBE_GAMMA)
    if details.child(_INTEROPERABILITY).data(_DCF_RULE).startswith(b"R03"):
        return profiles.from_chromaticities(profiles.ADOBE_RGB, profiles.ADOBE_GAMMA)
    points = first.fractions(_WHITE) + first.fractions(_PRIMARIES)
    return profiles.from_chromaticities(points, *details.fractions(_GAMMA)[:1]) if points else None
