"""Orientation, date and colour space are found wherever a format keeps them."""

import json
import random
import shutil
import struct
import subprocess
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from indexer import decode
from indexer.decode.metadata import describe
from tests.decode.pictures import (
    FRAME,
    QUICK_HEIF,
    SHARED,
    STORED,
    deep,
    distance,
    exif,
    needs_shared,
    opened,
    photo,
    plain,
    planes,
    png_chunk,
    psd,
    raw,
    saved,
    seen,
    tiff,
)

TAKEN = "2014-03-09 10:17:41"
EXIF = exif(6, "2014:03:09 10:17:41")
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF><rdf:Description tiff:Orientation="6">'
    b"<photoshop:DateCreated>2014-03-09T10:17:41+02:00</photoshop:DateCreated>"
    b"</rdf:Description></rdf:RDF></x:xmpmeta>"
)
IPTC = b"\x1c\x027\0\x0820140309\x1c\x02<\0\x0b101741+0200"
ADOBE_RGB = (0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)


def png(image, *chunks, at=33):
    data = saved(image, "PNG", compress_level=0)
    return data[:at] + b"".join(png_chunk(*chunk) for chunk in chunks) + data[at:]


def raw_profile(name, block, kind=b"zTXt"):
    text = b"\n%b\n%8d\n%b\n" % (name, len(block), block.hex("\n", -36).encode())
    packed = zlib.compress(text)
    return kind, b"Raw profile type %b\0" % name + {
        b"zTXt": b"\0" + packed,
        b"iTXt": b"\1\0en\0\0" + packed,
    }.get(kind, text)


def jpeg(image, *segments):
    data = saved(image, "JPEG", quality=95)
    return (
        data[:2] + b"".join(struct.pack(">BBH", 255, kind, len(s) + 2) + s for kind, s in segments) + data[2:]
    )


def jp2(image, uuid, block):
    return saved(image, "JPEG2000") + struct.pack(">I4s", 24 + len(block), b"uuid") + uuid + block


def resource(number, block):
    return struct.pack(">4sHHI", b"8BIM", number, 0, len(block)) + block + bytes(len(block) % 2)


def gif(image, xmp):
    data = saved(image, "GIF")
    at = 13 + 3 * (2 << (data[10] & 7))
    return data[:at] + b"!\xff\x0bXMP DataXMP" + xmp + bytes([1, *range(255, -1, -1), 0]) + data[at:]


def tags(first=(), details=()):
    block = Image.Exif()
    block.update({**dict(first), 0x8769: dict(details)})
    return block.tobytes()


PLACES = {
    "png-after-pixels": lambda image: png(image, (b"eXIf", EXIF[6:]), at=-12),
    "png-draft": lambda image: png(image, (b"exIf", EXIF)),
    "png-draft-compressed": lambda image: png(image, (b"zxIf", bytes(5) + zlib.compress(EXIF[6:]))),
    "png-raw-ztxt": lambda image: png(image, raw_profile(b"exif", EXIF)),
    "png-raw-text-after": lambda image: png(image, raw_profile(b"exif", EXIF[6:], b"tEXt"), at=-12),
    "png-raw-itxt": lambda image: png(image, raw_profile(b"EXIF", EXIF, b"iTXt")),
    "png-raw-app1": lambda image: png(image, raw_profile(b"APP1", EXIF)),
    "png-raw-app1-xmp": lambda image: png(
        image, raw_profile(b"APP1", b"http://ns.adobe.com/xap/1.0/\0" + XMP)
    ),
    "png-raw-xmp": lambda image: png(image, raw_profile(b"xmp", XMP)),
    "png-xmp": lambda image: png(image, (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP)),
    "jpeg-xmp": lambda image: saved(image, "JPEG", quality=95, xmp=XMP),
    "jpeg-xmp-beside-exif": lambda image: saved(
        image, "JPEG", quality=95, xmp=XMP, exif=tags({0x10F: "Maker"})
    ),
    "jpeg-two-segments": lambda image: jpeg(image, (0xE1, EXIF[:20]), (0xE1, EXIF[:6] + EXIF[20:])),
    "jpeg-odd-prefix": lambda image: jpeg(image, (0xE1, b"\xff\xe1\0\0EXIF\0\xff" + EXIF[6:])),
    "jpeg-exif-directory": lambda image: jpeg(image, (0xE1, tags(details={0x112: 6, 0x9003: TAKEN}))),
    "webp-xmp": lambda image: saved(image, "WEBP", lossless=True, method=0, xmp=XMP),
    "tiff-xmp": lambda image: tiff(np.asarray(image), extratags=[(700, "B", len(XMP), XMP)]),
    "tiff-lzma-xmp": lambda image: tiff(
        np.asarray(image), compression="lzma", extratags=[(700, "B", len(XMP), XMP)]
    ),
    "psd-exif": lambda image: psd(planes(image), resources=resource(1058, EXIF[6:])),
    "psd-xmp": lambda image: psd(planes(image), resources=resource(1060, XMP)),
    "jp2-exif": lambda image: jp2(image, b"JpgTiffExif->JP2", EXIF[6:]),
    "jp2-xmp": lambda image: jp2(image, bytes.fromhex("be7acfcb97a942e89c71999491e3afac"), XMP),
    "gif-xmp": lambda image: gif(image, XMP),
}
DATE_PLACES = {
    "jpeg-iptc": lambda image: jpeg(image, (0xED, b"Photoshop 3.0\0" + resource(1028, IPTC))),
    "png-iptc": lambda image: png(image, raw_profile(b"iptc", IPTC)),
    "png-creation-time": lambda image: png(
        image, (b"tEXt", b"Creation Time\0Sun, 09 Mar 2014 10:17:41 +0100")
    ),
    "png-exif-text": lambda image: png(image, (b"tEXt", b"exif:DateTimeOriginal\0002014:03:09 10:17:41")),
    "psd-iptc": lambda image: psd(planes(image), resources=resource(1028, IPTC)),
    # In these three only the container turns the picture, whatever XMP says.
    "avif": lambda image: saved(image, "AVIF", speed=10, quality=90, xmp=XMP),
    "heif": lambda image: saved(image, "HEIF", xmp=XMP.replace(b'"6"', b'"1"'), **QUICK_HEIF).replace(
        b'ion="1"', b'ion="6"'
    ),
    "jxl": lambda image: saved(image, "JXL", effort=1, lossless=True, xmp=XMP),
}


@pytest.mark.parametrize("place", [*PLACES, *DATE_PLACES])
def test_orientation_and_date_are_found_in_every_place(place):
    data = PLACES[place](photo().transpose(STORED[6])) if place in PLACES else DATE_PLACES[place](photo())
    picture = opened(data)
    picture.pixels()
    assert (picture.width, picture.height, picture.taken) == (240, 160, TAKEN)
    assert distance(seen(data), plain(photo())) < 4


@pytest.mark.parametrize(
    "place", [*(name for name in PLACES if "png" in name), "jpeg-xmp", "jpeg-exif-directory"]
)
def test_damage_to_metadata_fails_no_photo(place):
    chance, bare = (
        random.Random(place),
        len(png(photo(8, 8)) if place.startswith("png") else jpeg(photo(8, 8))),
    )
    sound = PLACES[place](photo(8, 8))
    start = (
        len(sound) - 12 - (len(sound) - bare) if "after" in place else 33 if place.startswith("png") else 20
    )
    for _ in range(40):
        data = bytearray(sound)
        data[start + chance.randrange(8, len(sound) - bare - 20)] = chance.randrange(256)
        assert len(opened(bytes(data)).pixels()) == FRAME.byte_count


@pytest.mark.parametrize("orientation", [0, 1, 9, 65535])
def test_exif_is_believed_before_xmp_and_an_odd_orientation_is_upright(orientation):
    picture = opened(saved(photo(), "JPEG", exif=exif(orientation, "2001:02:03 04:05:06"), xmp=XMP))
    assert (picture.width, picture.taken) == (240, "2001-02-03 04:05:06")


def test_the_date_taken_in_xmp_beats_the_date_saved_in_exif_but_not_an_ingredients():
    saved_on = tags({0x132: "2020:01:02 03:04:05"})
    assert opened(saved(photo(), "JPEG", exif=saved_on, xmp=XMP)).taken == TAKEN
    montage = opened(saved(photo(), "JPEG", exif=saved_on, xmp=b"<xmpMM:Pantry>%b</xmpMM:Pantry>" % XMP))
    assert (montage.width, montage.taken) == (240, "2020-01-02 03:04:05")


@pytest.mark.parametrize("caption", [b"Fish & chips", b"Fish &amp; chips\x01"])
def test_a_careless_caption_costs_nothing_that_follows_it(caption):
    xmp = XMP.replace(b"<photoshop:", b"<dc:description>%b</dc:description><photoshop:" % caption)
    metadata = describe(None, xmp).metadata
    assert (metadata.annotations.caption, metadata.taken) == ("Fish & chips", TAKEN)


@pytest.mark.parametrize(
    ("text", "taken"),
    [
        ("2014:03:09 24:17:41", "2014-03-09 00:17:41"),
        ("2014:03:09 10:17:70", "2014-03-09 10:17:59"),
        ("2014:03:09 10:17:41 PM", "2014-03-09 22:17:41"),
        ("2014:03:09 12:17:41 am", "2014-03-09 00:17:41"),
        ("2014:3:9 1:7:4", "2014-03-09 01:07:04"),
        ("2014: 3: 9  1: 7: 4", "2014-03-09 01:07:04"),
        ("2014:03:09   :  :  ", "2014-03-09 00:00:00"),
        ("2014-03-09", "2014-03-09 00:00:00"),
        ("2014-03-09T10:17+02:00", "2014-03-09 10:17:00"),
        ("2014/03/09 10.17.41", TAKEN),
        ("20140309_101741", TAKEN),
        ("Sun Mar  9 10:17:41 2014", TAKEN),
        ("2002:12:08 12:00:00", None),
        ("2014-11", None),
        ("2014", None),
        ("1912121261000", None),
    ],
)
def test_dates_are_read_as_cameras_spell_them(text, taken):
    assert opened(saved(photo(8, 8), "JPEG", exif=exif(taken=text))).taken == taken


def in_adobe_rgb(image):
    """By the matrix between the two spaces, so that it owes nothing to our profiles."""
    signal = np.asarray(image) / 255
    light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    wide = light @ np.array([[0.71513, 0.28487, 0], [0, 1, 0], [0, 0.04116, 0.95884]]).T
    return Image.fromarray((wide ** (256 / 563) * 255 + 0.5).astype(np.uint8))


def bmp_with(image, profile):
    data = saved(image, "BMP")
    head = struct.pack("<2sI4xII", b"BM", 0, 138, 124) + data[18:54]
    return head + struct.pack("<16x4s52xII4x", b"DEBM", len(data) + 70, len(profile)) + data[54:] + profile


R03 = tags(details={0xA001: 0xFFFF, 0xA005: {1: "R03"}})
CHROMATICITIES = (
    (b"cHRM", struct.pack(">8I", *(round(n * 1e5) for n in ADOBE_RGB))),
    (b"gAMA", (45471).to_bytes(4)),
)
ICC = imagecodecs.cms_profile("adobergb")
WIDE = {
    "jpeg-r03": lambda image: jpeg(image, (0xE1, R03)),
    "jpeg-sony": lambda image: jpeg(image, (0xE1, tags(details={0xA001: 2}))),
    "jpeg-chromaticities": lambda image: jpeg(
        image, (0xE1, tags({0x13E: ADOBE_RGB[:2], 0x13F: ADOBE_RGB[2:]}, {0xA001: 0xFFFF, 0xA500: 2.2}))
    ),
    "png-r03": lambda image: png(image, (b"eXIf", R03[6:])),
    "png-chrm": lambda image: png(image, *CHROMATICITIES),
    "png-raw-icc": lambda image: png(image, raw_profile(b"icc", ICC)),
    "webp-r03": lambda image: saved(image, "WEBP", lossless=True, method=0, exif=R03),
    "tiff-sony": lambda image: saved(image, "TIFF", exif=tags(details={0xA001: 2})),
    "psd-r03": lambda image: psd(planes(image), resources=resource(1058, R03[6:])),
    "jp2-r03": lambda image: jp2(image, b"JpgTiffExif->JP2", R03),
    "bmp-profile": lambda image: bmp_with(image, ICC),
}


@pytest.mark.parametrize("place", WIDE)
def test_adobe_rgb_is_converted_however_it_is_named(place):
    green = Image.new("RGB", (16, 16), (60, 200, 80))
    assert distance(plain(in_adobe_rgb(green)), plain(green)) > 20
    assert distance(seen(WIDE[place](in_adobe_rgb(green))), plain(green)) < 2


def test_what_says_srgb_outranks_a_weaker_name():
    srgb = tags(details={0xA001: 1, 0xA005: {1: "R03"}})
    for data in (
        png(photo(), (b"sRGB", b"\0"), *CHROMATICITIES),
        png(photo(), (b"cICP", b"\1\x0d\0\1"), (b"iCCP", b"wide\0\0" + zlib.compress(ICC))),
        png(photo(), (b"eXIf", srgb[6:])),
        png(photo(), (b"gAMA", (45455).to_bytes(4))),
        png(photo(), (b"gAMA", bytes(4)), (b"cHRM", (30000).to_bytes(4) * 8)),
    ):
        assert distance(seen(data), plain(photo())) == 0


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_png_in_linear_light_is_brightened(mode):
    data = png(Image.new("L", (8, 8), 55).convert(mode), (b"gAMA", (100_000).to_bytes(4)))
    assert np.abs(seen(data) - 128).max() <= 1


def test_a_raws_preview_is_in_the_colour_space_that_the_camera_was_set_to():
    green = Image.new("RGB", (600, 400), (60, 200, 80))
    data = raw(green, in_adobe_rgb(green), dng=False, details={0xA001: 2})
    assert distance(seen(data), plain(green)) < 2


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("depth", [8, 16])
def test_an_animated_jpeg_xl_gives_its_first_frame(channels, depth):
    first = photo(48, 32).convert({1: "L", 3: "RGB", 4: "RGBA"}[channels])
    frames = np.stack([(deep if depth == 16 else np.asarray)(image) for image in (first, first.rotate(180))])
    animated, still = (imagecodecs.jpegxl_encode(samples, effort=1) for samples in (frames, frames[0]))
    assert distance(seen(animated), seen(still)) < 1.5


@needs_shared
@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
def test_real_files_say_what_exiftool_reads():
    folders = [SHARED / name for name in ("camera", "formats/heic", "formats/mpo", "raw")]
    command = ["exiftool", "-j", "-DateTimeOriginal", "-Make", "-Model", "-d", "%Y-%m-%d %H:%M:%S", *folders]
    rows = [row for row in json.loads(subprocess.check_output(command)) if "DateTimeOriginal" in row]
    assert len(rows) > 20
    for row in rows:
        with open(row["SourceFile"], "rb") as file:
            found = decode.inspect(file, FRAME).metadata
        assert (found.taken, found.make) == (row["DateTimeOriginal"], row["Make"]), row
        assert found.model in row["Model"]  # LibRaw leaves out the maker's name.


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_the_header_names_the_camera_and_the_fraction_of_the_second(format):
    tags = Image.Exif()
    tags.update({0x10F: "Apple ", 0x110: "iPhone 6", 0x131: "8.1"})
    tags[0x8769] = {0x9003: "2014:03:09 10:17:41", 0x9290: "9", 0x9291: "042 ", 0x927C: b"notes"}
    assert opened(saved(photo(), format, exif=tags.tobytes())).metadata == decode.Metadata(
        "2014-03-09 10:17:41",
        0.042,
        "Apple",
        "iPhone 6",
        "8.1",
        True,
        zlib.crc32(b"notes"),
        taken_from="exif",
    )
    assert opened(saved(photo(), format)).metadata == decode.Metadata()
