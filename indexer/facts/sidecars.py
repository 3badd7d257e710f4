"""Reading the files beside a photo: XMP, Takeout's JSON, Picasa's INI and a dataset's labels."""

import contextlib
import errno
import json
import math
import os
import re
import stat
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

from indexer.decode import annotations, metadata
from indexer.decode.annotations import Annotations
from indexer.decode.xmp import Xmp
from indexer.disk.paths import is_in_cloud, native, shown, split
from indexer.facts import pairing, picasa
from indexer.facts.record import Sidecars
from indexer.report.units import MB, format_size
from indexer.sources import BadDataError, Location, NeedsMemoryError, fields
from indexer.sources.source import sidecar_locations

LARGEST = 4 * MB  # Lightroom's masks make the largest real ones, of about one.
_TOOLKIT = "{adobe:ns:meta/}xmptk"
_SIZES = ("exif:PixelXDimension", "exif:PixelYDimension"), ("tiff:ImageWidth", "tiff:ImageLength")
_SAME_ENDINGS = {"jpeg": "jpg", "tiff": "tif", "heif": "heic"}
_AT_UPLOAD = 120  # Seconds.


class Said(NamedTuple):
    annotations: Annotations = annotations.NONE
    taken: str | int | None = None  # Local time, or seconds since 1970 if it is given in UTC.
    zone: int | None = None  # Of a local time, in seconds.
    created: str | int | None = None  # It may be the day of the sidecar's making, or of the upload.
    make: str | None = None
    model: str | None = None
    orientation: int | None = None
    size: tuple[int, int] | None = None  # Before `orientation`.
    may_be_shared: bool = False  # With another file of the same stem.
    is_position_sure: bool = False  # It has its hemispheres, or in Takeout a user has moved it.


class Beside(NamedTuple):
    """What all of a photo's sidecars say."""

    xmp: Said = Said()
    takeout: Said = Said()
    picasa: Annotations = annotations.NONE
    problems: tuple[str, ...] = ()
    stamp: int | None = None  # None if another try may do better.
    fields: dict[str, Any] | None = None


NONE = Beside()


Open = Callable[[bytes, Location | None], BinaryIO]


class _UnusableError(Exception):
    """Says why, as the end of a sentence about the sidecar."""


def read(photo: bytes, location: Location | None, sidecars: Sidecars, open_file: Open) -> Beside:
    beside, folder = Beside(stamp=sidecars.stamp), split(photo)[0]
    names = sidecars.names.split(b"\0") if sidecars.names else []
    locations = sidecar_locations(location, sidecars.places) if location else [None] * len(names)
    if len(locations) != len(names):  # They stay unread until a scan has found where they are now.
        return Beside(stamp=None)
    for name, its_location in zip(names, locations, strict=True):
        cause, data = None, b""
        is_label = not (location and location.archive) and _is_label(name, split(photo)[1])
        try:
            if is_label and not its_location and not fields.holds_fields(os.path.realpath(folder + name)):
                continue  # A link may lead to any file.
            data = _contents(folder + name, its_location, open_file, may_be_empty=is_label)
            if name.lower().endswith(b".xmp"):
                beside = beside._replace(xmp=_xmp(data, *map(os.fsdecode, (split(photo)[1], name))))
            elif name == pairing.PICASA:
                beside = beside._replace(picasa=picasa.read(data, os.fsdecode(split(photo)[1])))
            elif is_label and not (name.lower().endswith(b".json") and b"photoTakenTime" in data):
                beside = beside._replace(fields=(beside.fields or {}) | _fields(name, data))
            else:
                beside = beside._replace(takeout=_takeout(json.loads(_unpadded(data))))
        except FileNotFoundError:  # Or changed, which a scan will tell.
            pass
        except OSError as error:
            beside, cause = beside._replace(stamp=None), f"it cannot be read ({error.strerror})"
        except (MemoryError, RecursionError, NeedsMemoryError):
            cause = "it takes too much memory"
        except (ElementTree.ParseError, ValueError, LookupError, BadDataError) as error:
            cause = f"it is damaged ({str(error.args[-1])[:100]})"
        except _UnusableError as error:
            cause = str(error)
        may_be_anyones = not is_label and pairing.is_bare(name) and pairing.may_be_sidecar(name)
        if cause and (b"photoTakenTime" in data or not may_be_anyones):
            problem = (
                f"Left out the sidecar {shown(folder + name)}: {cause}. Its photo is indexed without it. "
                "Mend or replace it, and the next build reads it."
            )
            beside = beside._replace(problems=(*beside.problems, problem))
    return beside


def _is_label(name: bytes, photo: bytes) -> bool:
    return fields.holds_fields(name) and name.rpartition(b".")[0] == photo.rpartition(b".")[0]


def _fields(name: bytes, data: bytes) -> dict[str, Any]:
    found = (
        fields.of_member(name, data) if len(data) <= fields.LARGEST else fields.Flaw(name, fields.TOO_LARGE)
    )
    if isinstance(found, fields.Flaw):
        raise _UnusableError(f"it is {found.cause}")
    parsed: dict[str, Any] = json.loads(found.text)
    return parsed


def _contents(path: bytes, location: Location | None, open_file: Open, *, may_be_empty: bool) -> bytes:
    if location:
        size = location.stamp.size
    elif stat.S_ISREG((status := os.stat(native(path))).st_mode):
        size = status.st_size
        if is_in_cloud(status):  # Downloading it leaves its stamp as it is.
            raise OSError(errno.EAGAIN, "it is only in the cloud")
    else:
        raise _UnusableError("it is not a regular file")
    if not (size or may_be_empty or path.endswith(pairing.PICASA)):
        raise _UnusableError("it is empty")
    if size > LARGEST:
        raise _UnusableError(f"it is larger than {format_size(LARGEST)}")
    with open_file(path, location) as file:
        return file.read(LARGEST)


def _unpadded(data: bytes) -> bytes | str:
    """Programs in C end a text with NUL. What is not in UTF-16 may declare its own encoding."""
    if (encoding := json.detect_encoding(data)).startswith("utf-8"):
        return data.replace(b"\0", b"").strip()
    return data.decode(encoding, "ignore").replace("\0", "").strip()


def _xmp(data: bytes, photo: str, name: str) -> Said:
    root = ElementTree.fromstring(_unpadded(data))
    if not (xmp := Xmp(root)).is_xmp:
        raise _UnusableError("it holds no XMP")
    has_whole_name, owner = _ending(name[:-4]) == _ending(photo), _owner(xmp, _ending(photo))
    if owner and owner != _ending(photo) and not has_whole_name:
        return Said()
    said = annotations.from_xmp(xmp)
    emptied = {"title": "dc:title", "caption": "dc:description"}
    cleared: Any = {field: "" for field, tag in emptied.items() if tag in xmp and not xmp.one(tag)}
    # icloudpd repeats the camera's orientation, also for pixels that have been turned since.
    orientation = "" if root.get(_TOOLKIT, "").startswith("icloudpd") else xmp.one("tiff:Orientation")
    sizes = (re.fullmatch("([0-9]{1,6}) ([0-9]{1,6})", " ".join(map(xmp.one, names))) for names in _SIZES)
    position = xmp.one("exif:GPSLatitude") + xmp.one("exif:GPSLatitudeRef") + xmp.one("exif:GPSLongitude")
    return Said(
        said.over(Annotations(**cleared)),
        taken=_date(xmp.one("exif:DateTimeOriginal"), xmp.one("photoshop:DateCreated")),
        zone=metadata.zone_in(xmp.one("exif:DateTimeOriginal", "photoshop:DateCreated")),
        created=_date(xmp.one("exif:DateTimeDigitized"), xmp.one("xmp:CreateDate")),
        make=annotations.name(xmp.one("tiff:Make")),
        model=annotations.name(xmp.one("tiff:Model")),
        orientation=int(orientation) if re.fullmatch("[1-8]", orientation) else None,
        size=next(((int(size[1]), int(size[2])) for size in sizes if size), None),
        may_be_shared=not (has_whole_name or owner),
        is_position_sure=bool(re.search("[-NS]", position)),
    )


def _owner(xmp: Xmp, photo_ending: str) -> str:
    """The ending of the file that it was written for, if it says. An export keeps its RAW's name."""
    if stated := xmp.one("photoshop:SidecarForExtension"):
        return _ending(stated)
    form = xmp.one("dc:format").lower()
    if _ending(form.removeprefix("image/")) == photo_ending:
        return photo_ending
    if photo_ending in ("jpg", "heic") and re.fullmatch("image/(dng|x-.*)", form):
        return "raw"
    return _ending(xmp.one("crs:RawFileName"))


def _ending(name: str) -> str:
    ending = name.rpartition(".")[2].lower()
    return _SAME_ENDINGS.get(ending, ending)


def _date(*texts: str) -> str | int | None:
    for text in texts:
        if taken := metadata.date_in(text):
            return metadata.seconds_of(taken) if metadata.zone_in(text) == 0 else taken
    return None


def _takeout(document: object) -> Said:
    """Other programs' JSON has none of these keys, and so says nothing."""

    def at(kind: type, *keys: str, inside: Any = document) -> Any:
        for key in keys:
            inside = inside.get(key) if isinstance(inside, dict) else None
        if kind is str and isinstance(inside, str):  # JSON can spell half a character.
            return inside.partition("\0")[0].encode(errors="replace").decode()
        if kind is float:
            with contextlib.suppress(ValueError):
                return float(str(inside))
            return math.nan
        return inside if isinstance(inside, kind) else kind()

    if not at(dict, "photoTakenTime"):
        return Said()
    shown, in_exif = (
        annotations.position(at(float, key, "latitude"), at(float, key, "longitude"))
        for key in ("geoData", "geoDataExif")
    )
    seconds, uploaded = (at(float, key, "timestamp") for key in ("photoTakenTime", "creationTime"))
    said = Annotations(
        position=shown or in_exif,
        people=annotations.people(at(str, "name", inside=person) for person in at(list, "people")),
        rating=5 if at(bool, "favorited") else None,
        caption=annotations.caption(at(str, "description")),
    )
    utc = int(seconds) if 86400 < abs(seconds) < 5e9 else None
    # Where Google finds no date, it takes that of the upload.
    taken, created = (None, utc) if abs(seconds - uploaded) < _AT_UPLOAD else (utc, None)
    is_moved = bool(shown and in_exif and math.dist(shown, in_exif) > 1e-3)
    return Said(said, taken, created=created, is_position_sure=is_moved)
