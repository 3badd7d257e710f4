"""Every format gives the picture that a viewer shows."""

import errno
import io
import os
import zlib

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms

from indexer import decode
from indexer.decode import profiles
from indexer.spec.frame import Frame
from tests.decode.pictures import (
    FRAME,
    QUICK_HEIF,
    STORED,
    WRITERS,
    deep,
    distance,
    doubled,
    exif,
    opened,
    photo,
    plain,
    planes,
    png_chunk,
    psd,
    raw,
    sample,
    saved,
    seen,
    tiff,
    vips,
)

OPTIONS = {"HEIF": QUICK_HEIF, "AVIF": {"speed": 10}, "JXL": {"effort": 1}}
WITH_METADATA = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"]


def write(image, format, **options):
    return saved(image, format, **OPTIONS.get(format, {}), **options)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_and_depth_shows_the_same_picture(name, capfd):
    picture = opened(sample(name))
    assert (picture.width, picture.height) == (240, 160)
    assert distance(seen(sample(name)), plain(photo())) < 4
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", sorted(set(WRITERS) - {"dng", "nef"}))
def test_a_file_that_is_mostly_missing_is_corrupt(name):
    with pytest.raises(decode.CorruptError):
        seen(sample(name)[: len(sample(name)) // 6])


@pytest.mark.parametrize("name", WRITERS)
def test_a_read_error_is_the_storages_and_never_the_files(name):
    class Failing(io.BytesIO):
        def read(self, count=-1):
            self.budget -= 1
            if self.budget < 0:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(count)

    def attempt(reads):
        file = Failing(sample(name))
        file.budget = reads
        decode.inspect(file, FRAME).pixels()
        return reads - file.budget

    needed = attempt(10**6)
    for reads in {0, 1, needed // 2, needed - 1}:
        with pytest.raises(OSError) as raised:
            attempt(reads)
        assert raised.value.errno == errno.EIO


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("format", [*WITH_METADATA, "lzma", "RAW preview", "RAW sensor"])
def test_orientation_is_applied_exactly_once(format, orientation):
    stored = photo().transpose(STORED[orientation])
    if format.startswith("RAW"):
        data = raw(stored, doubled(stored) if format == "RAW preview" else None, orientation)
    elif format == "lzma":  # A TIFF that only Pillow reads.
        data = tiff(np.asarray(stored), compression="lzma", extratags=[(274, "H", 1, orientation)])
    else:
        data = write(stored, format, exif=exif(orientation))
    assert (opened(data).width, opened(data).height) == (240, 160)
    assert distance(seen(data), plain(photo())) < (12 if format == "RAW sensor" else 5)


@pytest.mark.parametrize("format", [*WITH_METADATA, "JXL"])
def test_the_date_taken_is_read(format):
    picture = opened(write(photo(), format, exif=exif(taken="2021:03:04 05:06:07")))
    picture.pixels()
    assert picture.taken == "2021-03-04 05:06:07"


@pytest.mark.parametrize(
    "text", ["0000:00:00 00:00:00", "2021:02:30 10:00:00", "    :  :     :  :  ", "soon"]
)
def test_an_impossible_date_is_no_date(text):
    assert opened(saved(photo(), "JPEG", exif=exif(taken=text))).taken is None


@pytest.mark.parametrize(
    "block",
    [
        b"Exif\0\0II*\0\x08\0\0\0\1\0\x69\x87\4\0\1\0\0\0\x08\0\0\0\x08\0\0\0",  # Points at itself.
        b"Exif\0\0MM\0*\xff\xff\xff\xff",
        b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\1\3\0\xff\xff\xff\xff\0\0\0\0",
        b"Exif\0\0junk",
    ],
)
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_broken_metadata_never_fails_a_photo(format, block):
    data = saved(photo(), format, exif=block, icc_profile=b"no profile" * 30_000)
    assert distance(seen(data), plain(photo())) < 5


@pytest.mark.parametrize("kind", [b"zTXt", b"iCCP", b"pHYs", b"acTL"])
def test_a_huge_or_damaged_png_chunk_never_fails_a_photo(kind):
    chunk = png_chunk(kind, b"name\0\0" + zlib.compress(bytes(8_000_000), 1))
    for extra in (chunk, chunk[:-4] + b"oops"):
        assert distance(seen(sample("png")[:33] + extra + sample("png")[33:]), plain(photo())) == 0


def logo(level):
    samples = np.zeros((64, 64, 4), np.uint8)
    samples[..., 1] = 200  # Hidden colour, which must not show.
    samples[16:48, 16:48] = (level, level, level, 255)
    return Image.fromarray(samples)


def psd_on_white(image):
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    flat.putalpha(image.getchannel("A"))
    return psd(planes(flat), transparent=True)


@pytest.mark.parametrize(("level", "background"), [(30, 255), (255, 64)])
@pytest.mark.parametrize(
    "writer",
    [
        *(lambda image, f=f: write(image, f) for f in ["PNG", "GIF", "WEBP", "TIFF", "AVIF", "HEIF", "JXL"]),
        lambda image: saved(image.convert("LA"), "PNG"),
        lambda image: saved(image.convert("LA"), "TIFF"),
        lambda image: tiff(deep(image), extrasamples=["unassalpha"]),
        lambda image: tiff(
            np.asarray(image, np.float32) / 255, photometric="rgb", extrasamples=["unassalpha"]
        ),
        psd_on_white,
    ],
)
def test_transparency_lies_on_white_unless_the_content_is_white(writer, level, background):
    pixels = seen(writer(logo(level)))
    assert np.abs(pixels[4, 4] - background).max() <= 2
    assert np.abs(pixels[32, 32] - level).max() <= 6


@pytest.mark.parametrize(
    "codestream",
    [
        ("ff0a0070fc087e008a16010810100050004b188b15428a06e9451738001000c4e72e18894a"),
        ("ff0a007046c208a06811081010004c004b188b15c27943f6bbc001800060e832184125"),
        ("ff0a007072420ea06811081010005c004b188b1592687bec47ab3e975f761f180000e0ffff971d"),
    ],
    ids=["16-bit", "half", "float"],
)
def test_deep_grey_with_alpha_in_jpeg_xl_is_not_read_as_bytes(codestream):
    """Written by libjxl, since the plugin cannot: one mid-grey pixel and one clear one."""
    assert np.abs(seen(bytes.fromhex(codestream), Frame(2, 1))[0, :, 0] - (128, 255)).max() <= 2


def test_white_lettering_beside_a_dark_emblem_stays_visible():
    image = logo(255)
    image.paste((150, 0, 0, 255), (16, 16, 28, 48))
    assert (seen(saved(image, "PNG"))[4, 4] == 64).all()


def test_a_saved_selection_is_not_transparency():
    samples = np.dstack([np.asarray(photo()), np.zeros((160, 240), np.uint8)])
    for data in (tiff(samples, photometric="rgb", extrasamples=["unspecified"]), psd(planes(samples))):
        assert distance(seen(data), plain(photo())) < 1


def test_a_transparent_colour_is_matched_at_sixteen_bits():
    data = vips(Image.new("RGB", (8, 8), (1, 2, 3)), ".png", "rgb16")
    key = np.asarray(pyvips.Image.new_from_buffer(data, ""))[0, 0].astype(">u2").tobytes()
    assert (seen(data[:33] + png_chunk(b"tRNS", key) + data[33:]) == 255).all()


@pytest.mark.parametrize(
    "writer",
    [
        *(lambda grey, f=f: write(grey, f) for f in ["JPEG", "PNG", "TIFF", "PPM", "JXL", "AVIF", "HEIF"]),
        *(
            lambda grey, f=f: write(Image.fromarray(deep(grey)), f)
            for f in ["PNG", "TIFF", "PPM", "JPEG2000", "HEIF"]
        ),
        lambda grey: saved(Image.fromarray(deep(grey) >> 6), "PNG"),
        lambda grey: saved(grey.convert("I"), "TIFF"),
        lambda grey: saved(grey.convert("F"), "TIFF"),
        lambda grey: tiff(255 - np.asarray(grey), photometric="miniswhite"),
        lambda grey: tiff(np.asarray(grey, np.float32) * 9 - 1500),
        lambda grey: tiff(np.where(np.asarray(grey) == 0, np.nan, np.asarray(grey, np.float32) / 255)),
        lambda grey: tiff(np.asarray(grey) / 255),
        lambda grey: tiff(np.asarray(grey, np.int64)),
        lambda grey: psd(np.asarray(grey)[None], mode=1),
    ],
)
def test_grey_of_any_depth_is_scaled_and_never_clipped(writer):
    grey = photo().convert("L")
    assert distance(seen(writer(grey)), plain(grey)) < 9


@pytest.mark.parametrize("sun", [3, 20, 300, 50_000])
@pytest.mark.parametrize("left", [100, 103, 105])
def test_the_sun_in_a_float_picture_does_not_blacken_the_rest(sun, left):
    samples = np.asarray(photo(), np.float32) / 255
    samples[20:40, left : left + 20] = sun
    assert np.median(np.abs(seen(tiff(samples, photometric="rgb")) - plain(photo()))) <= 1


@pytest.mark.parametrize("name", ["png", "tiff-pages", "tiff-big-tiled", "tiff-lzma"])
def test_a_hole_in_the_pixel_data_is_corrupt_and_not_black(name):
    data = sample(name)
    start, length = len(data) // 10, len(data) // 4
    with pytest.raises(decode.CorruptError):
        seen(data[:start] + b"\xff" * length + data[start + length :])


def test_a_png_without_its_end_is_indexed():
    assert (seen(sample("png")[:-12]) == seen(sample("png"))).all()


@pytest.mark.parametrize("data", [b"P6 60000 60000 255\nabc", b"P5 60000 60000 255\nabc"])
def test_a_header_that_claims_more_than_the_file_holds_is_corrupt_at_once(data):
    with pytest.raises(decode.CorruptError, match="too short"):
        opened(data)


def test_a_dark_sixteen_bit_photo_stays_dark():
    dark = photo().point(lambda level: level // 5)
    assert distance(seen(tiff(deep(dark))), plain(dark)) < 1


def test_lab_in_psd_is_converted():
    to_lab = ImageCms.buildTransform(
        ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB"
    )
    signed = planes(to_lab.apply(photo()))
    stored = signed ^ np.array([0, 128, 128], np.uint8)[:, None, None]
    assert distance(seen(psd(stored, mode=9)), plain(photo())) < 2


@pytest.mark.parametrize("format", WITH_METADATA)
def test_a_wide_colour_profile_is_converted(format):
    wide = profiles.from_code_points(9, 13)
    stored = ImageCms.profileToProfile(photo(), ImageCms.createProfile("sRGB"), io.BytesIO(wide))
    assert distance(plain(Image.fromarray(np.asarray(stored))), plain(photo())) > 5
    assert distance(seen(write(stored, format, icc_profile=wide)), plain(photo())) < 4.5


@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "shown"),
    [
        (12, 13, (234, 51, 35), (255, 0, 0)),  # sRGB's red in Display P3.
        (9, 16, (97, 97, 97), (101, 101, 101)),  # 26 cd/m² in PQ: a grey card.
        (9, 18, (97, 97, 97), (101, 101, 101)),  # The same in HLG.
    ],
)
def test_a_colour_space_named_by_number_is_converted(primaries, transfer, stored, shown):
    image = Image.new("RGB", (64, 64), stored)
    png = saved(image, "PNG")
    png = png[:33] + png_chunk(b"cICP", bytes([primaries, transfer, 0, 1])) + png[33:]
    heif = write(image, "HEIF", color_primaries=primaries, transfer_characteristics=transfer)
    avif = write(image, "AVIF").replace(b"nclx\0\1\0\x0d", b"nclx" + bytes([0, primaries, 0, transfer]))
    for data in (png, heif, avif):
        assert np.abs(seen(data)[32, 32] - shown).max() <= 10


def test_a_heic_thumbnail_stands_in_only_with_enough_pixels():
    data = write(photo(640, 480), "HEIF", thumbnails=[128], exif=exif(6))
    small, large = opened(data, Frame(104, 104)), opened(data, Frame(112, 112))
    assert small.cost < large.cost
    for side, used in ((104, True), (112, False)):
        frame = Frame(side, side)
        assert (distance(seen(data, frame), seen(data, frame, full_quality=True)) > 1) == used
    assert (
        distance(seen(data), seen(data, full_quality=True)) < 12
    )  # libheif makes thumbnails without filtering.


@pytest.mark.parametrize("dng", [True, False])
def test_a_raw_uses_its_preview_only_if_it_is_large_and_shows_the_same_frame(dng):
    def used(size, frame=FRAME, **options):
        data = raw(photo(600, 400), Image.new("RGB", size, "blue"), dng=dng)
        assert opened(data).taken == "2019-07-14 09:30:05"
        return seen(data, frame, **options)[..., 0].max() < 5

    assert used((450, 300))
    assert not used((450, 300), full_quality=True)
    assert not used((450, 300), Frame(384, 384))
    assert not used((450, 253))
    assert not used((160, 106))


def test_a_raw_that_libraw_cannot_unpack_is_never_its_thumbnail():
    with pytest.raises(decode.DecodeError):
        seen(raw(photo(), compression=52546))


@pytest.mark.parametrize(("dng", "compression"), [(True, 52546), (True, 34713), (False, 52546)])
def test_a_raw_that_is_newer_than_libraw_shows_its_preview(dng, compression):
    stored = photo(600, 400).transpose(STORED[6])
    data = raw(stored, stored, 6, dng=dng, compression=compression)
    assert opened(data).taken == "2019-07-14 09:30:05"
    assert distance(seen(data, full_quality=True), plain(photo())) < 4
    with pytest.raises(decode.UnsupportedError):
        seen(raw(stored, photo(106, 160), 6, dng=dng, compression=compression))


def test_a_raw_preview_that_is_upright_already_is_not_turned():
    image = photo(600, 400)
    assert distance(seen(raw(image.transpose(STORED[6]), image, 6, compression=52546)), plain(image)) < 4


def test_a_thumbnail_in_front_of_unknown_data_is_not_the_photo():
    thumbnail = tiff(np.asarray(photo(160, 120)), subfiletype=1, extratags=[(271, "s", 0, "Maker")])
    with pytest.raises(decode.UnsupportedError, match="RAW"):
        seen(thumbnail + bytes(2_000_000))


def test_a_scanners_deep_grey_is_not_taken_for_sensor_data():
    grey, tags = photo().convert("L"), [(271, "s", 0, "Nikon"), (272, "s", 0, "LS-5000")]
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(np.zeros((12, 16, 3), np.uint8), subfiletype=1, subifds=1, extratags=tags)
        writer.write(deep(grey), subfiletype=0)
    with_layers = tiff(deep(grey), extratags=tags) + bytes(3_000_000)
    for data in (file.getvalue(), with_layers):
        assert distance(seen(data), plain(grey)) < 1


def test_a_raw_on_disk_is_read_in_place(tmp_path):
    path = tmp_path / "photo.nef"
    path.write_bytes(sample("nef"))
    with path.open("rb") as file:
        if os.name != "nt":  # Which deletes no open file.
            path.unlink()
        assert decode.inspect(file, FRAME).pixels() == opened(sample("nef")).pixels()


def test_a_tiff_that_names_a_camera_is_still_a_tiff():
    tags = [(271, "s", 0, "NIKON CORPORATION"), (272, "s", 0, "NIKON D750"), (50706, "B", 4, b"\1\4\0\0")]
    for count in (2, 3):
        assert distance(seen(tiff(deep(photo()), extratags=tags[:count])), plain(photo())) < 1


def test_a_scanners_tiff_is_not_its_thumbnail():
    for subifds in (None, 1):
        file = io.BytesIO()
        with tifffile.TiffWriter(file) as writer:
            writer.write(np.zeros((12, 16, 3), np.uint8), subfiletype=1, subifds=subifds)
            writer.write(np.asarray(photo()), subfiletype=0)
        assert distance(seen(file.getvalue()), plain(photo())) < 1


def test_a_psd_with_no_flattened_picture_is_refused_and_not_blank():
    version = b"8BIM\x04\x21\0\0\0\0\0\6" + b"\0\0\0\1\0\0"
    with pytest.raises(decode.UnsupportedError, match="only layers"):
        opened(psd(np.full((3, 8, 8), 255, np.uint8), resources=version))


@pytest.mark.parametrize("size", [(1001, 803), (1024, 768), (1023, 769)])
def test_jpeg_2000_is_decoded_at_a_reduced_size(size):
    data = saved(photo(*size), "JPEG2000", quality_layers=[40], irreversible=True)
    assert distance(seen(data), seen(data, full_quality=True)) < 4
    assert opened(data).cost < opened(data, full_quality=True).cost


@pytest.mark.parametrize(("format", "size"), [("WEBP", (2100, 1400)), ("PNG", (4500, 3000))])
def test_a_large_picture_streams_to_the_same_pixels(format, size):
    image = photo(*size)
    data = saved(image.transpose(STORED[6]), format, exif=exif(6), method=0, compress_level=0)
    assert distance(seen(data), plain(photo())) < 3
    with pytest.raises(decode.CorruptError):
        seen(data[: len(data) // 2])
