"""Facts as ExifTool writes and reads them, and which is believed where they disagree."""

import io
import json
import os
import random
import re
import shutil
import time

import pytest
from PIL import Image

from indexer import decode
from indexer.facts import reader, sidecars
from indexer.facts.record import Facts, Sidecars
from indexer.sources.disk import open_regular
from tests.decode.pictures import FRAME, sample
from tests.support.facts import exiftool, needs_exiftool, position, takeout, xmp
from tests.support.pictures import picture, write_photo

pytestmark = needs_exiftool


def dated(found):
    return found.taken, found.taken_from


def facts(path, *beside):
    names = b"\0".join(os.fsencode(each.name) for each in beside)
    with path.open("rb") as file:
        opened = decode.inspect(file, FRAME)
        said = sidecars.read(bytes(path), None, Sidecars(names, 1), lambda at, _: open_regular(at))
        assert said.problems == ()
        return reader.read(bytes(path), opened.format, opened.metadata, said, opened.size).facts


def test_every_format_gives_what_exiftool_wrote_into_it(tmp_path):
    writers = {"jpg": "jpeg", "jxl": "jxl-lossless", "tif": "tiff-pages"}
    ends = "jpg", "png", "webp", "heic", "avif", "tif", "jxl", "jp2", "psd", "dng", "mpo"
    paths = [tmp_path / f"a.{end}" for end in ends]
    for path in paths:
        path.write_bytes(sample(writers.get(path.suffix[1:], path.suffix[1:])))
    tags = ["-Make=Leica", "-Model=M11", "-LensModel=Summilux 35", "-XMP:Rating=4", "-XMP:Title=Größe <1>"]
    tags += ["-XMP:Description=東京", "-XMP:Subject=dog", "-XMP:HierarchicalSubject=Places|Zürich"]
    exiftool([*tags, "-EXIF:DateTimeOriginal=2019:06:08 10:11:12", *position(-33.8568, -70.6483), *paths])
    for path in paths:
        assert facts(path)._replace(cell=None, words="") == Facts(
            taken="2019-06-08 10:11:12",
            taken_from="exif",
            kind="raw" if path.suffix == ".dng" else "photo",
            latitude=-33.8568,
            longitude=-70.6483,
            camera="Leica M11",
            lens="Summilux 35",
            tags='["Places|Zürich", "dog"]',
            rating=4,
            title="Größe <1>",
            caption="東京",
        ), path


CASES = [
    (["-IPTC:Keywords=Café", "-IPTC:Keywords=b"], {"tags": '["Café", "b"]'}),  # In Latin-1.
    (["-IPTC:CodedCharacterSet=UTF8", "-IPTC:Keywords=Łódź"], {"tags": '["Łódź"]'}),
    (["-IPTC:ObjectName=T", "-IPTC:Caption-Abstract=Long one"], {"title": "T", "caption": "Long one"}),
    (["-IPTC:City=Arezzo", "-IPTC:Country-PrimaryLocationName=Italy"], {"location": "Arezzo, Italy"}),
    (["-IPTC:Keywords=old", "-XMP:Subject=new"], {"tags": '["new"]'}),
    (["-XMP-digiKam:TagsList=People/Ann", "-XMP:Subject=Ann"], {"tags": '["People|Ann"]'}),
    (
        ["-XPKeywords=a;b", "-XPTitle=Ünï", "-EXIF:Rating=3"],
        {"tags": '["a", "b"]', "title": "Ünï", "rating": 3},
    ),
    (["-XMP:Rating=-1"], {"rating": -1}),
    (["-EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA"], {"caption": None}),
    (["-EXIF:ImageDescription=At the lake"], {"caption": "At the lake"}),
    (["-XMP:Description=Ann"], {"caption": "Ann"}),
    (["-XMP:Description=mom"], {"caption": "mom"}),
    (["-XMP:Description=❤️🎂"], {"caption": "❤️🎂"}),
    (["-EXIF:ImageDescription=. - ."], {"caption": None}),
    (["-XMP:Description=My first digital camera"], {"caption": "My first digital camera"}),
    (["-EXIF:ImageDescription=dav"], {"caption": None}),
    (["-XMP:DateCreated=1970"], {"taken": "1970-01-01 00:00:00", "taken_from": "xmp"}),
    (["-XMP:DateCreated=1975:06"], {"taken": "1975-06-01 00:00:00"}),
    (["-IPTC:DateCreated#=19750000"], {"taken": "1975-01-01 00:00:00", "taken_from": "iptc"}),
    (["-EXIF:LensInfo=18 55 3.5 5.6"], {"lens": "18-55mm f/3.5-5.6"}),
    (["-Make=NIKON CORPORATION", "-Model=NIKON D90"], {"camera": "NIKON D90"}),
    (position(0, 0), {"latitude": None}),
    (position(0, 9.5), {"latitude": 0, "longitude": 9.5}),
    (["-XMP:GPSLatitude=-8.5", "-XMP:GPSLongitude=115.25"], {"latitude": -8.5, "longitude": 115.25}),
    (["-EXIF:UserComment=Screenshot"], {"kind": "screenshot"}),
    (["-XMP:UserComment=Screenshot"], {"kind": "screenshot"}),
    (["-XMP:DateCreated=2014:03:09 10:17:41"], {"taken": "2014-03-09 10:17:41", "taken_from": "xmp"}),
    (["-IPTC:DateCreated=2014:03:09"], {"taken": "2014-03-09 00:00:00", "taken_from": "iptc"}),
    (["-GPSDateStamp=2019:06:08", "-GPSTimeStamp=13:20:00"], {"utc": 1560000000, "taken_from": "gps"}),
    (["-GPSDateStamp=1970:01:01", "-GPSTimeStamp=00:00:05"], {"taken": None}),
]


def test_each_fact_is_read_from_each_place_that_may_hold_it(tmp_path):
    paths = [write_photo(tmp_path / f"{number}.jpg", 0) for number in range(len(CASES))]
    exiftool(*([*tags, path] for (tags, _), path in zip(CASES, paths, strict=True)))
    for (tags, wanted), path in zip(CASES, paths, strict=True):
        assert facts(path)._asdict().items() >= wanted.items(), tags


def test_the_order_of_trust_is_sidecar_takeout_file_name(tmp_path, monkeypatch):
    own, saved, bare = (write_photo(tmp_path / folder / "IMG_20010203_040506.jpg", 0) for folder in "abc")
    exiftool(
        ["-DateTimeOriginal=2002:01:01 00:00:00", "-XMP:Rating=2", "-XMP:Subject=own", *position(1, 2), own],
        ["-EXIF:ModifyDate=2024:01:01 00:00:00", saved],
        ["-XMP:DateTimeOriginal=2003:01:01 00:00:00", "-XMP:Rating=0", written := own.with_name("x.xmp")],
    )
    for photo in (own, bare):
        photo.with_name("x.json").write_bytes(takeout(latitude=3.0, longitude=4.0, description="Said there"))
    found = facts(own, written, own.with_name("x.json"))
    assert (found.taken, found.taken_from, found.rating) == ("2003-01-01 00:00:00", "sidecar", 0)
    assert (found.tags, found.latitude, found.caption) == ('["own"]', 1, "Said there")
    assert dated(facts(own)) == ("2002-01-01 00:00:00", "exif")
    assert facts(own, own.with_name("x.json")).taken_from == "takeout"
    assert dated(facts(bare)) == dated(facts(saved)) == ("2001-02-03 04:05:06", "name")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        found = facts(bare, bare.with_name("x.json"))
    time.tzset()
    assert (*dated(found), found.utc, found.latitude) == ("2019-06-08 22:20:00", "takeout", 1560000000, 3)
    written.write_bytes(xmp())  # Its owner has removed every keyword.
    assert facts(own, written).tags is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sidecar_in_any_unicode_form_with_a_bad_value_loses_only_that(tmp_path, encoding):
    photo, beside = write_photo(tmp_path / "a.jpg", 0), [tmp_path / "a.xmp", tmp_path / "a.jpg.json"]
    for latitude in (None, "n/a", float("nan"), 91):
        written = xmp("Zürich", rating="many"), takeout(latitude=latitude, longitude=9, description="Zoë\0")
        for path, data in zip(beside, written, strict=True):
            path.write_text(data.decode(), encoding, newline="\r\n")
        found = facts(photo, *beside)
        assert (found.tags, found.caption, found.utc) == ('["Zürich"]', "Zoë", 1560000000)
        assert found.latitude is found.longitude is found.rating is None


def test_real_sidecars(tmp_path, shared_data):
    photo = write_photo(tmp_path / "a.jpg", 0)
    shutil.copytree(shared_data / "sidecars", tmp_path, dirs_exist_ok=True)
    found = facts(photo, tmp_path / "digikam-example.xmp")
    assert (found.taken, found.latitude, found.longitude) == ("2014-04-27 12:42:47", 53.132559, 8.719196)
    assert (found.tags, found.camera) == ('["test3", "test", "test2"]', "Medion AG MD86063")
    found = facts(photo, tmp_path / "jPhotoTagger-example.xmp")
    assert (found.taken, found.location) == (
        "2006-05-24 15:06:26",
        "GarmischPatenkirchen, Bayern, Deutschland",
    )


def test_all_real_photos_agree_with_exiftool(shared_data):
    names = {
        "latitude": ["GPSLatitude"],
        "longitude": ["GPSLongitude"],
        "taken": ["DateTimeOriginal", "CreateDate", "ModifyDate"],
        "camera": ["Model"],
        "lens": ["LensModel", "Lens"],
        "tags": ["Subject", "Keywords"],
        "rating": ["Rating", "RatingPercent"],
        "title": ["Title", "ObjectName", "Headline"],
        "caption": ["Description", "Caption-Abstract", "ImageDescription"],
        "identifier": ["ContentIdentifier", "MediaGroupUUID"],
    }
    asked = [f"-{tag}" for tags in names.values() for tag in tags]
    asked += ["--Composite:Lens", "--PNG:ModifyDate", "--ICC_Profile:all", "-PNG:Title*", "-PNG:Desc*"]
    compared = dict.fromkeys(names, 0)
    for told in json.loads(exiftool(["-r", "-j", "-n", *asked, shared_data])):
        told |= {re.sub("-[a-z]{2}$", "", tag): value for tag, value in told.items()}  # In any language.
        path = shared_data / told["SourceFile"]
        try:
            ours = facts(path)
        except decode.DecodeError:  # A video, a sidecar, or one that is broken on purpose.
            continue
        for field, tags in names.items():
            value = getattr(ours, field)
            theirs = next((told[tag] for tag in tags if str(told.get(tag, "")).strip()), None)
            compared[field] += theirs is not None
            if theirs is None or theirs == "KODAK Digital Still Camera     ":
                assert value is None, (path, field)
            elif field == "taken":
                assert value == theirs[:19].replace(":", "-", 2).replace(":70", ":59"), path
            elif field == "camera":
                assert value.endswith(theirs.strip()), path
            elif field == "tags":
                listed = theirs if isinstance(theirs, list) else [theirs]
                assert json.loads(value) == list(map(str, listed)), path  # Its JSON makes a number of "2010".
            elif theirs == "24 24 2.8 2.8":
                assert value == "24mm f/2.8"
            else:
                assert value == (theirs.strip() if isinstance(theirs, str) else pytest.approx(theirs)), path
    assert min(compared.values()) >= 1 and compared["taken"] >= 35


def test_damaged_metadata_never_fails_a_photo(tmp_path):
    path = write_photo(tmp_path / "a.jpg", 0)
    exiftool([*(tag for tags, _ in CASES for tag in tags), "-GPSDateStamp=2019:06:08", path])
    whole, rng = path.read_bytes(), random.Random(0)
    with Image.open(path) as image:
        spans = [(start := whole.index(data), start + len(data)) for _, data in image.applist[1:]]
    seen = set()
    for _ in range(800):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 12)):
            data[rng.randrange(*rng.choice(spans))] = rng.choice([0, 255, ord("9"), rng.randrange(256)])
        opened = decode.inspect(io.BytesIO(data), FRAME)
        if reading := reader.read(b"/a.jpg", opened.format, opened.metadata):
            json.dumps(reading, ensure_ascii=False, allow_nan=False).encode()  # SQLite can take it.
            seen.add(reading)
    assert len(seen) > 100


def test_keywords_after_megabytes_of_ancestors_are_found():
    ancestors = b"<photoshop:DocumentAncestors>%b</photoshop:DocumentAncestors>" % (b"<a>0123</a>" * 200_000)
    picture(0).save(file := io.BytesIO(), "WEBP", xmp=xmp("kept").replace(b"<dc:s", ancestors + b"<dc:s", 1))
    assert decode.inspect(file, FRAME).metadata.annotations.keywords == ("kept",)
