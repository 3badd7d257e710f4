"""Reading the files that lie beside a photo: XMP, and Google Takeout's JSON. `pairing` finds them."""

import contextlib
import errno
import json
import math
import os
import stat
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

from indexer.decode import annotations, metadata
from indexer.decode.annotations import Annotations
from indexer.decode.xmp import Xmp
from indexer.disk.paths import is_in_cloud, native, shown, split
from indexer.facts.record import Sidecars
from indexer.report.units import MB, format_size
from indexer.sources import BadDataError, Location, NeedsMemoryError
from indexer.sources.source import sidecar_locations

LARGEST = 4 * MB  # Lightroom's masks make the largest real ones, of about one.


class Said(NamedTuple):
    annotations: Annotations = annotations.NONE
    taken: str | None = None
    created: str | None = None  # Editors also write this for the day on which they made the sidecar.
    utc: int | None = None
    make: str | None = None
    model: str | None = None


class Beside(NamedTuple):
    """What all of a photo's sidecars say."""

    xmp: Said = Said()
    takeout: Said = Said()
    problems: tuple[str, ...] = ()
    stamp: int | None = None  # None if another try may do better.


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
        cause = None
        try:
            data = _contents(folder + name, its_location, open_file)
            if name.lower().endswith(b".xmp"):
                beside = beside._replace(xmp=_xmp(data))
            else:
                beside = beside._replace(takeout=_takeout(json.loads(data)))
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
        if cause:
            problem = (
                f"Left out the sidecar {shown(folder + name)}: {cause}. Its photo is indexed without it. "
                "Mend or replace it, and the next build reads it."
            )
            beside = beside._replace(problems=(*beside.problems, problem))
    return beside


def _contents(path: bytes, location: Location | None, open_file: Open) -> bytes:
    if location:
        size = location.stamp.size
    elif stat.S_ISREG((status := os.stat(native(path))).st_mode):
        size = status.st_size
        if is_in_cloud(status):  # Downloading it leaves its stamp as it is.
            raise OSError(errno.EAGAIN, "it is only in the cloud")
    else:
        raise _UnusableError("it is not a regular file")
    if not size:
        raise _UnusableError("it is empty")
    if size > LARGEST:
        raise _UnusableError(f"it is larger than {format_size(LARGEST)}")
    with open_file(path, location) as file:
        return file.read(LARGEST)


def _xmp(data: bytes) -> Said:
    if not (xmp := Xmp(ElementTree.fromstring(data.lstrip()))).is_xmp:
        raise _UnusableError("it holds no XMP")
    return Said(
        annotations.from_xmp(xmp),
        taken=metadata.date_in(xmp.one("exif:DateTimeOriginal"), xmp.one("photoshop:DateCreated")),
        created=metadata.date_in(xmp.one("exif:DateTimeDigitized"), xmp.one("xmp:CreateDate")),
        make=annotations.name(xmp.one("tiff:Make")),
        model=annotations.name(xmp.one("tiff:Model")),
    )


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
    places = (
        annotations.position(at(float, key, "latitude"), at(float, key, "longitude"))
        for key in ("geoData", "geoDataExif")
    )
    seconds = at(float, "photoTakenTime", "timestamp")
    said = Annotations(
        position=next(filter(None, places), None),
        keywords=annotations.keywords(at(str, "name", inside=person) for person in at(list, "people"))
        or None,
        rating=5 if at(bool, "favorited") else None,
        caption=at(str, "description").strip()[: annotations.LONGEST_CAPTION] or None,
    )
    return Said(said, utc=int(seconds) if 86400 < abs(seconds) < 5e9 else None)
