"""What apps and cameras write after the shutter: each tag in each place, corrections, and turns."""

import io
import json
import random
import struct
import time
import uuid

import numpy as np
import pytest
from PIL import Image, ImageOps

from indexer import Index, decode
from indexer.decode import video_facts
from indexer.decode.fileview import FileView
from indexer.facts import reader
from tests.decode.pictures import FRAME
from tests.facts.test_reader import facts
from tests.support.facts import exiftool, needs_exiftool, takeout
from tests.support.pictures import picture
from tests.support.tagged import write_tagged
from tests.support.videos import write_video

EVENING, IN_VANCOUVER = "2014:03:09 21:17:41", 1394425061  # The same moment.


@pytest.fixture
def zone(monkeypatch):
    def choose(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield choose
    monkeypatch.undo()
    time.tzset()


def sidecar(attributes="", body="", toolkit=""):
    spaces = {name: f"http://ns.adobe.com/{name}/1.0/" for name in ("exif", "tiff", "photoshop")}
    spaces |= {"xmp": "http://ns.adobe.com/xap/1.0/", "dc": "http://purl.org/dc/elements/1.1/"}
    spaces |= {"rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "x": "adobe:ns:meta/"}
    declared = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in spaces.items())
    description = f"<rdf:Description {attributes}>{body}</rdf:Description>"
    return f'<x:xmpmeta {declared} x:xmptk="{toolkit}"><rdf:RDF>{description}</rdf:RDF></x:xmpmeta>'.encode()


def shot(path, tags=None, image=None, **more):
    exif = Image.Exif()
    exif.update(tags or {})
    (image or picture(1)).save(path, exif=exif, quality=95, **more)
    return path


@needs_exiftool
def test_each_tag_that_exiftool_writes_is_read_in_photos_sidecars_and_videos(tmp_path, photos, model, zone):
    zone("UTC")
    written, index = write_tagged(photos), Index(tmp_path / "index")
    index.build(photos, model=model, videos=True)
    for path, tags, right in written:
        shown = vars(index.show(path))
        assert {name: str(shown[name]) for name in right} == {name: str(right[name]) for name in right}, tags


@needs_exiftool
def test_every_place_that_is_written_is_found(tmp_path, photos, model):
    shown = [f"-XMP:LocationShown+={{City={town},CountryName=France}}" for town in ("Paris", "Lyon")]
    exiftool([*shown, "-XMP:LocationCreated={City=Nice}", "-XMP:City=Oz", shot(photos / "a.jpg")])
    (index := Index(tmp_path / "index")).build(photos, model=model)
    found = [len(index.browse(place=place)) for place in ("Paris", "Lyon, France", "Nice", "Oz", "Rome")]
    assert found == [1, 1, 1, 1, 0] and index.show(photos / "a.jpg").place == "Paris, France"


DATED, ZONED = {0x8769: {0x9003: EVENING}}, {0x8769: {0x9003: EVENING, 0x9011: "-07:00"}}
WEST = {0x8825: {1: "S", 2: (34.0, 36.0, 0.0), 3: "W", 4: (58.0, 30.0, 0.0)}}
OWN, UNSIGNED = {"taken": "2014-03-09 21:17:41"}, 'exif:GPSLatitude="34.6" exif:GPSLongitude="58.5"'
VANCOUVER = {1: "N", 2: (49.0, 17.0, 0.0), 3: "W", 4: (123.0, 7.0, 0.0)}
PLACED = DATED | {0x8825: VANCOUVER}
CLOCKED = DATED | {0x8825: VANCOUVER | {7: (4.0, 17.0, 20.0), 29: "2014:03:10"}}  # The satellites' time.
NOON, EARLIER = {"taken": "2014-03-09 12:17:41"}, {"taken": "2014-03-09 20:17:41", "utc": None}
FROM_RAW = 'xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" crs:RawFileName="a.CR2"'
EMPTY = '<dc:description><rdf:Alt><rdf:li xml:lang="x-default"/></rdf:Alt></dc:description>'


@pytest.mark.parametrize(
    ("tags", "name", "data", "right"),
    [
        (ZONED, "a.xmp", sidecar('exif:DateTimeOriginal="2014-03-10T04:17:41+00:00"'), OWN),
        (DATED, "a.xmp", sidecar('photoshop:DateCreated="2014-03-10T04:17:41.250Z"'), OWN),
        (
            ZONED,
            "a.xmp",
            sidecar('exif:DateTimeOriginal="2014-03-10T03:17:41Z"'),
            {"taken": "2014-03-09 20:17:41"},
        ),
        (
            DATED,
            "a.xmp",
            sidecar('exif:DateTimeOriginal="2014-03-09T22:17:41"'),
            {"taken": "2014-03-09 22:17:41"},
        ),
        (
            {},
            "a.xmp",
            sidecar('exif:DateTimeOriginal="1985-06-01T23:00:00Z"'),
            {"taken": "1985-06-01 23:00:00"},
        ),
        (DATED, "a.jpg.json", takeout(IN_VANCOUVER), OWN),
        (ZONED, "a.jpg.json", takeout(IN_VANCOUVER + 86400), {"taken": "2014-03-10 21:17:41"}),
        (DATED, "a.jpg.json", takeout(1700000003), OWN),  # The time of its upload.
        ({0x4746: 2}, "a.json", takeout(favorited=True) + b"\0", {"rating": 5}),
        ({0x10E: "Before"}, "a.json", takeout(description="After"), {"caption": "After"}),
        (
            {0x9C9E: "own".encode("utf-16-le")},
            "a.json",
            takeout(people=[{"name": "Ann"}]),
            {"people": '["Ann"]', "tags": '["own", "Ann"]'},
        ),
        (WEST, "a.json", takeout(latitude=1, longitude=2), {"latitude": -34.6}),
        (WEST, "a.json", takeout(0, 1, 2, geoDataExif={"latitude": 3, "longitude": 4}), {"latitude": 1}),
        ({}, "A.JSON", b"{cut", {"taken": None}),  # Another program's, so it is no problem of ours.
        ({0x10E: "Before"}, "a.json", takeout(description="dad"), {"caption": "dad"}),
        ({0x10E: "dav"}, "a.json", takeout(description="dav"), {"caption": None}),
        (PLACED, "a.xmp", sidecar('photoshop:DateCreated="2014-03-10T05:17:41+01:00"'), OWN),
        (PLACED, "a.xmp", sidecar('photoshop:DateCreated="2014-03-09T12:17:41+01:00"'), NOON),
        (PLACED, "a.xmp", sidecar('photoshop:DateCreated="2014-03-09T20:17:41-08:00"'), EARLIER),
        (PLACED, "a.json", takeout(IN_VANCOUVER), OWN | {"utc": None}),
        (
            PLACED,
            "a.json",
            takeout(IN_VANCOUVER - 7 * 3600),
            OWN | {"utc": None},
        ),  # Its clock, taken for UTC.
        (PLACED, "a.json", takeout(IN_VANCOUVER - 9 * 3600), {"utc": IN_VANCOUVER - 9 * 3600}),
        (CLOCKED, "a.json", takeout(IN_VANCOUVER - 9 * 3600), OWN | {"utc": None}),
        ({}, "a.xmp", sidecar(f'{UNSIGNED} exif:GPSLatitudeRef="S"'), {"latitude": -34.6, "longitude": 58.5}),
        (WEST, "a.xmp", sidecar(UNSIGNED), {"latitude": -34.6, "longitude": -58.5}),
        (WEST, "a.xmp", sidecar('exif:GPSLatitude="34,36N" exif:GPSLongitude="58,30E"'), {"latitude": 34.6}),
        ({0x10E: "Before"}, "a.xmp", sidecar(body=EMPTY), {"caption": None}),
        ({0x10E: "Before"}, "a.xmp", sidecar() + b"\0\n", {"caption": "Before"}),
        ({}, "a.xmp", (sidecar('xmp:Rating="1"').decode() + "\0").encode("utf-16"), {"rating": 1}),
        ({}, "a.xmp", sidecar('xmp:Rating="1" photoshop:SidecarForExtension="NEF"'), {"rating": None}),
        ({}, "a.xmp", sidecar('xmp:Rating="1" photoshop:SidecarForExtension="JPEG"'), {"rating": 1}),
        ({}, "a.xmp", sidecar('xmp:Rating="1" dc:format="image/x-canon-cr2"'), {"rating": None}),
        ({}, "a.xmp", sidecar(f'xmp:Rating="1" dc:format="image/jpeg" {FROM_RAW}'), {"rating": 1}),
        ({}, "a.xmp", sidecar(f'xmp:Rating="1" {FROM_RAW}'), {"rating": None}),
        ({}, ".picasa.ini", b"", {"people": None}),
        (
            {0x4746: 2},
            ".picasa.ini",
            b"[a.jpg]\nstar=yes\nkeywords=a,b\xe9",
            {"rating": 2, "tags": '["a", "bé"]'},
        ),
        ({0x112: 6}, "a.xmp", sidecar('tiff:Orientation="6"'), {"turn": None}),
        ({0x112: 1}, "a.xmp", sidecar('tiff:Orientation="6"', toolkit="icloudpd 1.2"), {"turn": None}),
        ({0x131: "Capture One"}, "a.xmp", sidecar('tiff:Orientation="6"'), {"turn": None}),
        (
            {},
            "a.xmp",
            sidecar('tiff:Orientation="6" tiff:ImageWidth="64" tiff:ImageLength="96"'),
            {"turn": None},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sidecar_corrects_the_file_and_never_spoils_it(tmp_path, zone, tags, name, data, right):
    zone("Asia/Tokyo")
    (tmp_path / name).write_bytes(data)
    assert facts(shot(tmp_path / "a.jpg", tags), tmp_path / name)._asdict().items() >= right.items()


def test_a_sidecar_that_repeats_a_heics_orientation_does_not_turn_it_again(tmp_path, shared_data):
    (path := tmp_path / "a.heic").symlink_to(shared_data / "formats" / "heic" / "arrow.heic")
    for stated, turn in ((6, None), (1, None), (3, 6)):
        path.with_suffix(".xmp").write_bytes(sidecar(f'tiff:Orientation="{stated}"'))
        assert facts(path, path.with_suffix(".xmp")).turn == turn


def test_any_orientation_in_a_sidecar_replaces_any_in_the_file(tmp_path):
    for own in range(1, 9):
        for wanted in range(1, 9):
            (tmp_path / "a.xmp").write_bytes(sidecar(f'tiff:Orientation="{wanted}"'))
            turn = facts(path := shot(tmp_path / "a.jpg", {0x112: own}), tmp_path / "a.xmp").turn
            drawn = decode.inspect(io.BytesIO(path.read_bytes()), FRAME, turn=turn).drawn(96)
            right = ImageOps.exif_transpose(Image.open(shot(tmp_path / "b.jpg", {0x112: wanted})))
            assert np.abs(np.asarray(drawn, int) - np.asarray(right)).mean() < 2, (own, wanted)


def test_builds_follow_a_turn_in_the_vector_the_size_and_the_thumbnail(tmp_path, photos, model):
    upright = shot(tmp_path / "upright.jpg")
    sideways = shot(photos / "b.jpg", image=picture(1).transpose(Image.Transpose.ROTATE_90))
    (photos / "a copy.jpg").write_bytes(sideways.read_bytes())
    index, beside = Index(tmp_path / "index"), photos / "b.jpg.xmp"
    for is_turned in (True, False, True):
        beside.write_bytes(sidecar('tiff:Orientation="6"')) if is_turned else beside.unlink()
        assert index.build(photos, model=model).status.indexed == 2
        [hit], size = index.search(like=upright), (96, 64) if is_turned else (64, 96)
        assert (hit.width, hit.height) == size == Image.open(io.BytesIO(index.thumbnail(hit.id))).size
        assert (hit.score > 0.99) == is_turned
    assert index.build().encoded == 0 and (report := index.check()).ok and report.compared == 1


def test_the_place_decides_between_two_zones_of_one_moment(tmp_path, photos, model):
    """Apple Photos exports in the zone of the Mac, and a traveller's camera may be in that of home."""
    vancouver = {0x8825: {1: "N", 2: (49.0, 17.0, 0.0), 3: "W", 4: (123.0, 7.0, 0.0)}}
    at_home = {0x8769: {0x9003: "2014:03:10 05:17:41", 0x9011: "+01:00"}}
    cases = {"a": (ZONED, "2014-03-10T05:17:41+01:00"), "b": (at_home, "2014-03-09T21:17:41-07:00")}
    for name, (tags, said) in cases.items():
        shot(photos / f"{name}.jpg", tags | vancouver)
        (photos / f"{name}.xmp").write_bytes(sidecar(f'photoshop:DateCreated="{said}"'))
    (index := Index(tmp_path / "index")).build(photos, model=model)
    assert [str(hit.taken) for hit in index.browse()] == [OWN["taken"]] * 2


def test_picasas_names_are_found_and_its_file_stays_in_its_folder(tmp_path, photos, model):
    for seed, name in enumerate(["Zoë [1].JPG", "b.jpg", "c.jpg"]):
        shot(photos / name, image=picture(seed))
    (photos / "c copy.jpg").write_bytes((photos / "c.jpg").read_bytes())
    faces = "rect64(3f84),B8E4;rect64(1e00),ffffffffffffffff;rect64(2e00),77"
    lines = ["[Contacts2]", "b8e4=Béla Kis;bela@example.org;", "[zoë [1].jpg]", f"faces={faces}", "[b.jpg]"]
    (ini := photos / ".picasa.ini").write_text("\r\n".join([*lines, "star=yes"]), "utf-8")
    (index := Index(tmp_path / "index")).build(photos, model=model)
    [hit] = index.search(person="bela", copy_to=tmp_path / "out")
    assert hit.people == ("Béla Kis",) and list((tmp_path / "out").iterdir()) == [hit.collected]
    assert [hit.path.name for hit in index.search(rating=5)] == ["b.jpg"]
    assert [len(group.spare) for group in index.duplicates()] == [1]
    ini.unlink()
    assert index.build().encoded == 0 and not index.search(person="bela")


def test_the_copy_with_a_sidecar_stands_for_a_photo(tmp_path, photos, model):
    (photos / "a backup.jpg").write_bytes(shot(photos / "b.jpg").read_bytes())
    (photos / "b.xmp").write_bytes(sidecar('xmp:Rating="5"'))
    (index := Index(tmp_path / "index")).build(photos, model=model)
    [hit] = index.search("a dog", copy_to=tmp_path / "out")
    assert hit.rating == 5 and hit.collected.with_suffix(".xmp").exists()


def box(kind, *parts):
    return struct.pack(">I4s", 8 + len(body := b"".join(parts)), kind) + body


def exif_block():
    exif = Image.Exif()
    exif.update({0x110: "X", **DATED})
    return exif.tobytes()


def of_video(data, container="MP4", name=b"/a.mp4", **tags):
    metadata = video_facts.read(FileView(io.BytesIO(data)), container, [tags])
    return reader.read(name, "MP4", metadata).facts


NIKON = struct.pack(">IHH", 0x12, 2, 20) + EVENING.encode() + b"\0"
SONY = b'<CreationDate value="2014-03-09T21:17:41-07:00"/><Device manufacturer="Sony" modelName="X"/>'
FUJI = struct.pack("<16xHHHII4x", 1, 0x9003, 2, 20, 18) + EVENING.encode() + b"\0"
OF_CAMERAS = [
    box(b"moov", box(b"udta", box(b"CNTH", box(b"CNDA", b"\xff\xd8\xff\xe1\0\0", exif_block())))),
    box(b"moov", box(b"udta", box(b"PANA", bytes(0x4074), exif_block()))),
    box(b"moov", box(b"udta", box(b"NCDT", box(b"NCTG", NIKON)))),
    box(b"moov", box(b"udta", box(b"MVTG", FUJI))),
    box(b"meta", bytes(4), box(b"xml ", bytes(4), SONY)),
]


def test_a_cameras_video_is_in_local_time_and_a_phones_in_utc(zone):
    zone("Asia/Tokyo")
    for data in OF_CAMERAS:
        assert of_video(data, creation_time="2014-03-10T04:17:41Z").taken == OWN["taken"]
    created = {"creation_time": "2014-03-09T21:17:41.000000Z"}
    for camera in ({"make": "Canon"}, {"handler_name": "GoPro AVC"}, {"model": "NIKON D90"}):
        assert of_video(b"", **camera, **created)[2:5] == (OWN["taken"], "video", None)
    assert of_video(b"", make="Google", **created).taken == "2014-03-10 06:17:41"
    assert of_video(b"", name=b"/VID_20140309_141700.mp4", **created).taken == "2014-03-09 14:17:41"


@pytest.mark.parametrize(
    ("name", "codec", "tags"),
    [
        ("a.mkv", "ffv1", {"KEYWORDS": "Fähre, sea", "RATING": "4", "DATE_RECORDED": "2014-03-09 21:17:41"}),
        ("a.avi", "mjpeg", {"IKEY": "Fähre; sea", "IMED": "4", "date": "2014-03-09 21:17:41"}),
        ("a.wmv", "wmv2", {"WM/Category": "Fähre;sea", "WM/SharedUserRating": "75", "date": EVENING}),
    ],
)
def test_other_containers_tags(tmp_path, name, codec, tags):
    pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    path = write_video(tmp_path / name, [1], 0.2, codec=codec, pix_fmt=pixels, tags=tags | {"title": "T"})
    packet = sidecar(body="<dc:description>Said</dc:description>")
    xmp_id = uuid.UUID("be7acfcb-97a9-42e8-9c71-999491e3afac").bytes_le
    starts = {
        "avi": struct.pack("<4sI", b"_PMX", len(packet)),
        "wmv": xmp_id + struct.pack("<Q", 24 + len(packet)),
    }
    data = path.read_bytes().replace(b"IMED", b"IRTD")  # FFmpeg writes no rating there.
    data += starts[name[2:]] + packet if name[2:] in starts else b""
    found = reader.read(b"/a", "MP4", decode.inspect(io.BytesIO(data), FRAME, videos=True).metadata).facts
    assert (found.tags, found.rating, found.taken, found.title) == ('["Fähre", "sea"]', 4, OWN["taken"], "T")
    assert found.caption == ("Said" if name[2:] in starts else None)


@needs_exiftool
def test_damaged_tags_never_fail_a_video(tmp_path):
    rng, seen = random.Random(0), set()
    wholes = [path.read_bytes() for path, *_ in write_tagged(tmp_path) if path.suffix == ".mov"]
    wholes = [(whole[whole.index(b"moov") - 4 :], "MP4") for whole in wholes]
    wholes += [(data.replace(bytes(0x4074), b""), "MP4") for data in OF_CAMERAS] * 5
    wmv = write_video(tmp_path / "a.wmv", [1], 0.2, codec="wmv2", tags={"WM/Category": "a"})
    for whole, container in [*wholes, *[(wmv.read_bytes()[:900], "WMV")] * 10] * 15:
        data = bytearray(whole)
        for _ in range(rng.randint(1, 12)):
            data[rng.randrange(len(data))] = rng.choice([0, 255, ord("9"), rng.randrange(256)])
        seen.add(json.dumps(of_video(data, container), ensure_ascii=False, allow_nan=False).encode())
    assert len(seen) > 30
