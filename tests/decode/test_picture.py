"""The model's frame, previews and sketches."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from indexer import decode
from indexer.spec.frame import Frame
from tests.decode.pictures import (
    FRAME,
    SHARED,
    STORED,
    distance,
    exif,
    needs_shared,
    opened,
    photo,
    plain,
    sample,
    saved,
    seen,
)

sides = st.integers(1, 400)
frames = st.builds(
    lambda size, *rest: Frame(*size, *rest),
    st.sampled_from([(64, 64), (33, 33), (48, 80)]),
    st.sampled_from(["shortest", "squash", "longest"]),
    st.sampled_from(["bicubic", "bilinear"]),
    st.sampled_from([0, 127]),
)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(size=st.tuples(sides, sides), frame=frames, format=st.sampled_from(["JPEG", "PNG", "TIFF"]))
def test_full_quality_is_open_clips_own_preprocessing(size, frame, format):
    import open_clip

    transform = open_clip.image_transform(
        (frame.height, frame.width),
        False,
        mean=(0, 0, 0),
        std=(1, 1, 1),
        resize_mode=frame.resize_mode,
        interpolation=frame.interpolation,
        fill_color=frame.fill,
    )
    data = saved(photo(*size), format)
    theirs = (transform(Image.open(io.BytesIO(data))) * 255).round().permute(1, 2, 0).numpy()
    assert distance(seen(data, frame, full_quality=True), theirs) < 0.4  # The two passes may swap, and round.


@settings(derandomize=True, max_examples=60, deadline=None)
@given(size=st.tuples(sides, sides), frame=frames, orientation=st.sampled_from(list(STORED)))
def test_a_turned_picture_is_cropped_on_the_same_grid(size, frame, orientation):
    data = saved(photo(*size).transpose(STORED[orientation]), "PNG", exif=exif(orientation), compress_level=0)
    assert distance(seen(data, frame, full_quality=True), plain(photo(*size), frame)) < 0.4


@pytest.mark.parametrize("mode", ["shortest", "squash", "longest"])
@pytest.mark.parametrize("size", [(1, 1), (1, 190_000), (190_000, 1)])
def test_any_shape_is_indexed_in_little_memory(size, mode):
    data, frame = saved(Image.new("RGB", size, (200, 10, 90)), "PNG"), Frame(224, 224, mode)
    for full_quality in (False, True):
        assert opened(data, frame, full_quality=full_quality).cost < 48 << 20
        assert tuple(seen(data, frame, full_quality=full_quality)[111, 111]) == (200, 10, 90)


@pytest.mark.parametrize("name", ["jpeg", "png-palette", "heic", "tiff-float", "psd", "nef", "jxl", "jp2"])
def test_a_preview_is_the_whole_picture_and_never_enlarged(name):
    for longest, size in ((90, (90, 60)), (2000, (240, 160))):
        preview = Image.open(io.BytesIO(opened(sample(name)).preview(longest)))
        assert (preview.format, preview.size) == ("JPEG", size)
        assert distance(np.asarray(preview, int), np.asarray(photo(*size), int)) < 14


def test_a_preview_is_upright_and_carries_no_metadata():
    data = saved(photo().transpose(STORED[6]), "JPEG", exif=exif(6, "2020:01:01 00:00:00"), comment="private")
    encoded = opened(data).preview(120)
    assert distance(seen(encoded), plain(photo())) < 8
    assert b"Exif" not in encoded
    assert b"private" not in encoded


@pytest.mark.parametrize("frame", [FRAME, Frame(50, 70, "squash")])
def test_a_sketch_is_the_grey_mean_of_each_cell(frame):
    image = Image.new("RGB", frame[:2], (255, 0, 0))
    image.paste((255, 255, 255), (0, 0, frame.width // 2, frame.height))
    assert decode.sketch(image.tobytes(), frame) == (b"\xff" * 8 + bytes([76]) * 8) * 16


def test_the_probe_picture_decodes():
    assert seen(decode.probe_picture()).std() > 30


@needs_shared
def test_real_jpegs_look_as_pillow_shows_them():
    paths = [
        *SHARED.glob("orientation/*"),
        *sorted(SHARED.glob("camera/*"))[:4],
        *SHARED.glob("progressive/la*"),
    ]
    assert len(paths) == 14
    for path in paths:
        image = Image.open(path)
        image.draft("RGB", (256, 256))
        expected = Image.fromarray(np.asarray(ImageOps.exif_transpose(image)))
        assert distance(seen(path.read_bytes()), plain(expected)) < 4, path.name


@needs_shared
def test_pngs_of_every_kind_agree_with_their_interlaced_twins():
    pixels = {path.stem: seen(path.read_bytes()) for path in SHARED.glob("pngsuite/*.png")}
    twins = [name for name in pixels if name.startswith("basi")]
    assert len(twins) == 15
    for name in twins:
        assert distance(pixels[name], pixels[name.replace("basi", "basn")]) < 1, name
    for name in ("tbbn0g04", "tbbn2c16", "tbwn0g16", "tbrn2c08", "tbbn3p08"):
        assert (pixels[name][0, 0] == 255).all(), name


@needs_shared
@pytest.mark.parametrize("name", ["formats/heic/IMG_8563.HEIC", "raw/CRW_0304.CRW"])
def test_a_real_embedded_picture_shows_what_the_full_one_does(name):
    data = (SHARED / name).read_bytes()
    assert opened(data).cost < opened(data, full_quality=True).cost / 3
    assert np.corrcoef(seen(data).ravel(), seen(data, full_quality=True).ravel())[0, 1] > 0.9


@needs_shared
def test_premultiplied_alpha_is_not_multiplied_again():
    pixels = seen((SHARED / "formats/jxl/alpha_premultiplied.jxl").read_bytes())
    assert pixels[32, 48, 0] > 250  # Full red, half opaque, on white.
