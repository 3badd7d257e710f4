"""A file for each tag that we read, written by ExifTool, with the facts that it must give."""

from tests.support.facts import exiftool
from tests.support.pictures import write_photo
from tests.support.videos import write_video

_AREA = "Area={X=0.5,Y=0.5,W=0.1,H=0.1,Unit=normalized}"
_REGIONS = f"{{{_AREA},Name=Zoë Lee,Type=Face}},{{{_AREA},Name=Rex,Type=Pet}},{{{_AREA},Type=Face}}"
_ZOE, _PLACE = {"people": ("Zoë Lee",)}, {"place": "Arezzo, Italy"}
_TITLE, _CAPTION, _TAGS = {"title": "Größe"}, {"caption": "Größe"}, {"tags": ("Fähre", "sea")}
_TIME, _TAKEN = "2019:06:08 23:11:12", {"taken": "2019-06-08 23:11:12"}
_POSITION, _STARS = {"latitude": -34.5, "longitude": -58.25}, {"rating": 4}

IN_XMP = [
    (f"XMP-mwg-rs:RegionInfo={{RegionList=[{_REGIONS}]}}", _ZOE),
    ("XMP-MP:RegionInfoMP={Regions=[{PersonDisplayName=Zoë Lee},{Rectangle=0}]}", _ZOE),
    ("XMP-iptcExt:PersonInImage=Zoë Lee", _ZOE),
    ("XMP-iptcExt:PersonInImageWDetails={PersonName=Zoë Lee}", _ZOE),
    ("XMP-mediapro:People=Zoë Lee", _ZOE),
    ("XMP-iptcExt:LocationShown={City=Arezzo,CountryName=Italy}", _PLACE),
    ("XMP-iptcExt:LocationCreated={City=Arezzo,CountryName=Italy}", _PLACE),
    ("XMP-dc:Subject=Fähre\nXMP-dc:Subject=sea", _TAGS),
    ("XMP-lr:HierarchicalSubject=a|b\nXMP-digiKam:TagsList=c/d", {"tags": ("a|b", "c|d")}),
    ("XMP-lr:HierarchicalSubject=a|AC/DC\nXMP-digiKam:TagsList=a/AC/DC", {"tags": ("a|AC/DC",)}),
    ("XMP-microsoft:LastKeywordXMP=a/b", {"tags": ("a|b",)}),
    ("XMP-mediapro:CatalogSets=a|b", {"tags": ("a|b",)}),
    ("XMP-xmp:Rating=4", _STARS),
    ("XMP-microsoft:RatingPercent=75", _STARS),
    ("XMP-dc:Title=Größe", _TITLE),
    ("XMP-dc:Description=Größe", _CAPTION),
    (f"XMP-exif:DateTimeOriginal={_TIME}-07:00", _TAKEN),
    (f"XMP-photoshop:DateCreated={_TIME}", _TAKEN),
    (f"XMP-xmp:CreateDate={_TIME}", _TAKEN),
    ("XMP-exif:GPSLatitude=-34.5\nXMP-exif:GPSLongitude=-58.25", _POSITION),
]
IN_PHOTOS = [
    ("GPSLatitude=34.5\nGPSLatitudeRef=S\nGPSLongitude=58.25\nGPSLongitudeRef=W\nGPSStatus#=V", _POSITION),
    ("EXIF:RatingPercent=75", _STARS),
    ("IPTC:Keywords=Fähre\nIPTC:Keywords=sea", _TAGS),
    ("XPKeywords=Fähre;sea", _TAGS),
]
IN_VIDEOS = [
    *(
        (f"{tag}=Größe", _TITLE)
        for tag in ("ItemList:Title", "Keys:Title", "Keys:DisplayName", "UserData:Title")
    ),
    *(
        (f"{group}:{tag}=Größe", _CAPTION)
        for group in ("ItemList", "Keys", "UserData")
        for tag in ("Description", "Comment")
    ),
    *((f"{tag}=Größe", _CAPTION) for tag in ("ItemList:LongDescription", "Microsoft:Subtitle")),
    *((f"{tag}=Fähre, sea", _TAGS) for tag in ("ItemList:Keyword", "Keys:Keywords")),
    ("Microsoft:Category=Fähre\nMicrosoft:Category=sea", _TAGS),
    ("Microsoft:Category=sea\nXMP-dc:Subject=Fähre", _TAGS),
    *((tag, _STARS) for tag in ("Keys:UserRating=4", "UserData:UserRating=4", "ItemList:RatingPercent=80")),
    ("Microsoft:SharedUserRating=75", _STARS),
    *(
        (f"{tag}={_TIME}-07:00\nQuickTime:CreateDate=2024:01:01 00:00:00", _TAKEN)
        for tag in (
            *("Keys:CreationDate", "ItemList:ContentCreateDate"),
            *("UserData:ContentCreateDate", "UserData:DateTimeOriginal"),
        )
    ),
    *(
        (f"{tag}={_TIME}", _TAKEN)
        for tag in ("QuickTime:CreateDate", "MediaCreateDate", "Microsoft:EncodingTime")
    ),
    *((f"{group}:GPSCoordinates=-34.5,-58.25", _POSITION) for group in ("ItemList", "Keys", "UserData")),
    *((f"{group}:Make=Acme\n{group}:Model=X1", {"camera": "Acme X1"}) for group in ("Keys", "UserData")),
    ("Keys:LocationName=Arezzo, Italy", _PLACE),
]


def write_tagged(folder):
    """Returns each file with its tags and its facts. A time in UTC is as a machine in that zone shows it."""
    written, commands = [], []
    for ending, cases in (
        ("jpg", IN_XMP + IN_PHOTOS),
        ("xmp", IN_XMP),
        ("mp4", IN_XMP + IN_VIDEOS),
        ("mov", IN_XMP + IN_VIDEOS),
    ):
        plain = folder / f"plain.{ending.replace('xmp', 'png')}"
        write_video(plain, [1], 0.2) if ending in ("mp4", "mov") else write_photo(plain, 1)
        for number, (tags, facts) in enumerate(cases):
            (path := plain.with_stem(f"{ending} {number}")).write_bytes(plain.read_bytes())
            commands.append([*(f"-{tag}" for tag in tags.splitlines()), path.with_suffix(f".{ending}")])
            written.append((path, tags, facts))
        plain.unlink()
    exiftool(*commands)
    return written
