"""JPEG's shortcuts change little or nothing, and never hide that a file is broken."""

import io

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from indexer import decode
from indexer.decode import render
from indexer.spec.frame import Frame
from tests.decode.pictures import STORED, distance, exif, mpo, opened, photo, plain, saved, seen

END = b"\xff\xd9"
CODINGS = [{}, {"restart_marker_rows": 1}, {"restart_marker_blocks": 5}, {"progressive": True}]
LARGE_THUMBNAIL, STEREO_PARTNER, GAIN_MAP = 0x010002, 0x020002, 0


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    size=st.tuples(st.integers(1, 700), st.integers(1, 1100)),
    coding=st.sampled_from(
        [*CODINGS, {"restart_marker_rows": 2}, {"progressive": True, "restart_marker_rows": 1}]
    ),
    subsampling=st.integers(0, 2),
    mode=st.sampled_from(["RGB", "RGB", "L"]),
    orientation=st.integers(1, 8),
)
@example(size=(100, 137), coding={}, subsampling=0, mode="RGB", orientation=1)
def test_leaving_out_rows_and_columns_changes_no_pixel(size, coding, subsampling, mode, orientation):
    tags = exif(orientation)
    data = saved(photo(*size).convert(mode), "JPEG", subsampling=subsampling, exif=tags, **coding)
    whole = saved(Image.open(io.BytesIO(data)), "PNG", exif=tags, compress_level=0)
    assert distance(seen(data, full_quality=True), seen(whole, full_quality=True)) < 0.01
    assert distance(seen(data), seen(whole)) < 6


@pytest.mark.parametrize("size", [(400, 1600), (1600, 400)])
def test_data_outside_the_window_is_not_decoded(size):
    data = saved(photo(*size), "JPEG", restart_marker_rows=1)
    second_row = data.index(b"\xff\xd0") + 2
    ends_early = size[0] > size[1]
    # The first row loses its last bytes; or, where it lies above the window, it gains a fatal marker.
    spoilt = data[: second_row - 12] + (b"" if ends_early else b"\xff\xc0") + data[second_row - 2 :]
    assert (seen(spoilt) == seen(data)).all()


def test_a_progressive_file_needs_only_its_first_scans():
    data = saved(photo(1200, 800), "JPEG", progressive=True, quality=90)
    assert distance(seen(data), seen(data, full_quality=True)) < 2.5
    last_scan = data.rindex(b"\xff\xda") + 20
    spoilt = data[:last_scan] + b"\x55" * (len(data) - last_scan - 2) + END
    assert (seen(spoilt) == seen(data)).all()
    assert (seen(spoilt, full_quality=True) != seen(data, full_quality=True)).any()


@pytest.mark.parametrize("full_quality", [False, True])
@pytest.mark.parametrize("size", [(900, 600), (600, 1400)])
@pytest.mark.parametrize("coding", CODINGS)
def test_a_cut_file_is_indexed_only_if_nearly_whole(coding, size, full_quality):
    data = saved(photo(*size), "JPEG", **coding)
    whole = seen(data, full_quality=full_quality)
    for rest in (b"", END, bytes(300_000), b"\xff" * 5000):
        for cut in (2, len(data) // 25):
            pixels = seen(data[:-cut] + rest, full_quality=full_quality)
            assert distance(pixels[:52], whole[:52]) < 1
        # A progressive file that says it is whole shows a whole picture once its first scans are there.
        for share in (0.1,) if coding.get("progressive") and rest == END else (0.1, 0.3, 0.55):
            with pytest.raises(decode.CorruptError, match="cut short"):
                seen(data[: int(len(data) * share)] + rest, full_quality=full_quality)


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("size", [(1, 1), (17, 9), (900, 600), (600, 1400)])
def test_a_picture_that_really_is_grey_is_not_taken_for_a_cut_one(coding, size):
    data = saved(Image.new("RGB", size, (128, 128, 128)), "JPEG", optimize=True, **coding)
    assert (seen(data) == 128).all()


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize(("start", "share"), [(0.03, 0.7), (0.2, 0.3), (0.45, 0.54)])
def test_a_file_with_a_large_hole_is_corrupt_and_not_noise(coding, start, share):
    data = saved(photo(900, 600), "JPEG", quality=95, **coding)
    at, count = int(len(data) * start), int(len(data) * share)
    with pytest.raises(decode.CorruptError):
        seen(data[:at] + bytes(count) + data[at + count :])


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_zeros_that_code_a_flat_area_or_follow_the_picture_are_no_hole(coding, mode):
    page = Image.new(mode, (2000, 2000), "white")
    page.paste(photo(64, 64), (1000, 1000))
    data = saved(page, "JPEG", optimize=True, **coding)
    assert distance(seen(data), plain(page)) < 1
    assert (seen(data + bytes(500_000) + END) == seen(data)).all()


@pytest.mark.parametrize("coding", CODINGS)
def test_what_follows_the_picture_is_ignored(coding):
    data = saved(photo(900, 600), "JPEG", **coding)
    video = b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(50_000)
    for longer in (data + video, data[:-2] + data, data[:20] + b"junk\0\xff\xff" + data[20:]):
        assert (seen(longer) == seen(data)).all()


def test_an_mpo_gives_way_only_to_a_large_preview_of_the_same_shape():
    def used(size, kind=LARGE_THUMBNAIL, cut=None, **options):
        data = mpo(photo(1200, 800), Image.new("RGB", size, "blue"), kind)[:cut]
        return seen(data, **options)[..., 0].max() < 5

    assert used((300, 200))
    assert not used((300, 200), full_quality=True)
    assert not used((300, 200), cut=-100)
    assert not used((150, 100))
    assert not used((356, 200))
    assert not used((300, 200), STEREO_PARTNER)
    assert not used((300, 200), GAIN_MAP)


def test_a_header_that_claims_a_vast_picture_is_corrupt_at_once():
    data = bytearray(saved(photo(), "JPEG"))
    frame = data.index(b"\xff\xc0")
    data[frame + 5 : frame + 9] = b"\xff\0\xff\0"
    with pytest.raises(decode.CorruptError, match="65280×65280"):
        opened(bytes(data))


@pytest.mark.parametrize("interpolation", ["bicubic", "bilinear"])
@pytest.mark.parametrize("orientation", [1, *STORED][::3])
def test_scaling_is_the_same_with_and_without_simd(monkeypatch, interpolation, orientation):
    data = saved(photo(333, 250), "JPEG", exif=exif(orientation))
    frame = Frame(224, 224, interpolation=interpolation)
    quick = seen(data, frame)
    monkeypatch.setattr(render, "_HAS_SIMD", False)
    assert distance(quick, seen(data, frame)) < 0.3
