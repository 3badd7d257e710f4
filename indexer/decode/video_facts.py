"""A video's facts, from its tags. Each has many names, which stand here with the most trusted first."""

import re
from collections.abc import Iterable, Mapping

from indexer.decode import annotations
from indexer.decode.annotations import Annotations
from indexer.decode.fileview import FileView
from indexer.decode.metadata import Metadata, date_in, describe, seconds_of, zone_in
from indexer.decode.video_tags import Tags
from indexer.decode.xmp import parse_packet

_APPLE, _ANDROID = "com.apple.quicktime.", "com.android."
_TITLES = _APPLE + "title", _APPLE + "displayname", "©nam", "titl", "title"
_CAPTIONS = _APPLE + "description", "desc", "©des", "dscp", "ldes", "description", "wm/subtitle", "subject"
_COMMENTS = _APPLE + "comment", "©cmt", "comment"
_KEYWORDS = _APPLE + "keywords", "keyw", "kywd", "keywords", "ikey", "wm/category"
_STARS = _APPLE + "rating.user", "urat", "rating", "irtd"
_POSITIONS = _APPLE + "location.iso6709", "©xyz", "location"
_PLACES = _APPLE + "location.name", "loci", "recording_location"
_MAKES = _APPLE + "make", _ANDROID + "manufacturer", "©mak", "manu", "make", "maker"
_MODELS = _APPLE + "model", _ANDROID + "model", "©mod", "©mdl", "modl", "cnmn", "model"
_RECORDED = "datetimeoriginal", "©day", "date_recorded", "date"
_CREATED = "creation_time", "wm/encodingtime", "date_digitized"
_POSITION = re.compile(r"([-+]\d\d?(?:\.\d+)?)([-+]\d{1,3}(?:\.\d+)?)")  # ISO 6709, in degrees.
_UNSET = "1904-01-0", "1970-01-02"  # Where QuickTime's clock starts, and the second day of the usual one.
# The standard asks for UTC, and phones obey. These makers' cameras write their clock's time.
_IN_LOCAL_TIME = re.compile(
    r"(?i)canon|nikon|fujifilm|olympus|om digital|panasonic|leica|pentax|ricoh|kodak|casio|gopro|minolta"
    r"|sanyo|sigma|jvc"
)


def read(file: FileView, container: str, from_ffmpeg: Iterable[Mapping[str, str]]) -> Metadata:
    """`from_ffmpeg` has the file's tags, and then its stream's."""
    tags = Tags(file, container)
    for name, text in (tag for each in from_ffmpeg for tag in each.items()):
        tags.add(name, annotations.decoded(text.encode(errors="surrogateescape")))
    in_exif = describe(tags.exif, details=tags.exif_details).metadata
    xmp = parse_packet(tags.xmp)
    in_xmp, in_tags = annotations.from_xmp(xmp), _annotations(tags)
    make = in_exif.make or annotations.name(tags.one(*_MAKES) or xmp.one("tiff:Make"))
    model = in_exif.model or annotations.name(tags.one(*_MODELS) or xmp.one("tiff:Model"))

    created = tags.all(*_CREATED)  # FFmpeg ends a time in Z wherever the container should hold UTC.
    if _IN_LOCAL_TIME.search(" ".join([make or "", model or "", *tags.all("tags", "handler_name")])):
        created = [text.removesuffix("Z") for text in created]
    dates = [xmp.one("exif:DateTimeOriginal"), xmp.one("photoshop:DateCreated"), xmp.one("xmpDM:shotDate")]
    dates += [*tags.all(_APPLE + "creationdate"), in_exif.taken or ""]
    recorded = tags.all(*_RECORDED)
    dates += [text for text in recorded if len(text) > 10]  # A day or a year alone says less than the rest.
    dates += [xmp.one("xmp:CreateDate"), *created, *recorded]
    found = ((text, taken) for text in dates if (taken := date_in(text)) and not taken.startswith(_UNSET))
    text, taken = next(found, ("", None))
    is_utc = text.endswith("Z")
    return Metadata(
        taken=None if is_utc else taken,
        utc=seconds_of(taken) if taken and is_utc else None,
        zone=zone_in(tags.one("com.samsung.android.utc_offset") if is_utc else text),
        taken_from="video" if taken else None,
        make=make,
        model=model,
        annotations=in_xmp.over(in_tags)
        .over(in_exif.annotations)
        ._replace(
            keywords=annotations.keywords(in_tags.keywords or (), in_xmp.keywords or ()) or None,
            identifier=annotations.name(tags.one(_APPLE + "content.identifier")),
        ),
    )


def _annotations(tags: Tags) -> Annotations:
    where = _POSITION.match(tags.one(*_POSITIONS))
    ratings = [*map(annotations.stars_of_percent, tags.all("wm/shareduserrating"))]
    ratings += map(annotations.stars, tags.all(*_STARS))
    ratings += (round(int(text) / 20) for text in tags.all("rate") if re.fullmatch("[0-9]{1,2}|100", text))
    comments = [text for text in tags.all(*_COMMENTS) if text.count("=") < 2]  # Drones list settings there.
    return Annotations(
        position=annotations.position(float(where[1]), float(where[2])) if where else None,
        location=(place,) if (place := annotations.name(tags.one(*_PLACES))) else None,
        keywords=annotations.keywords(re.split("[,;]", ";".join(tags.all(*_KEYWORDS)))),
        rating=next((stars for stars in ratings if stars is not None), None),
        title=annotations.name(tags.one(*_TITLES)),
        caption=next(filter(None, map(annotations.caption, [*tags.all(*_CAPTIONS), *comments])), None),
    )
