import io
import random
import socket
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from indexer import decode
from indexer.decode import moments as choosing
from indexer.spec.frame import Frame
from tests.support.pictures import picture
from tests.support.videos import shots, write_clip

FRAME = Frame(48, 48, "squash")
SCENES = [picture(seed, (128, 96)) for seed in range(12)]
BLACK = Image.new("RGB", (128, 96))


def small(image):
    return np.asarray(image.resize((48, 48), Image.Resampling.BICUBIC), int)


def distance(pixels, image):
    return np.abs(np.frombuffer(pixels, np.uint8).reshape(48, 48, 3) - small(image)).mean()


def scene_of(pixels):
    distances = [distance(pixels, scene) for scene in SCENES]
    return int(np.argmin(distances)) if min(distances) < 12 else None


def opened(path, **options):
    return decode.inspect(io.BytesIO(path.read_bytes()), FRAME, videos=True, **options)


def kept(path, alive=lambda: None):
    return {at: pixels for at, pixels in opened(path).moments(alive) if pixels}


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mov", "libx265"),
        ("a.m4v", "mpeg4"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx"),
        ("a.avi", "mpeg4"),
        ("a.mts", "libx264"),
        ("a.m2t", "mpeg2video"),
        ("a.mpg", "mpeg2video"),
        ("a.3gp", "mpeg4"),
        ("a.wmv", "wmv2"),
    ],
)
def test_each_container_gives_each_shot_at_its_time_and_shows_it_again(tmp_path, name, codec):
    path = write_clip(tmp_path / name, shots(SCENES[:4], 3.2, 25), rate=25, key_seconds=5, codec=codec)
    assert decode.has_video_name(name.upper().encode())
    found = kept(path)
    assert [scene_of(pixels) for pixels in found.values()] == [0, 1, 2, 3]
    assert [at // 3200 for at in found] == [0, 1, 2, 3]
    assert [scene_of(opened(path, at_ms=at).pixels()) for at in found] == [0, 1, 2, 3]
    assert opened(path).duration_ms == pytest.approx(12_800, abs=300)


@pytest.mark.parametrize("seed", range(12))
def test_any_shot_of_three_seconds_is_found_however_the_key_frames_fall(tmp_path, seed):
    rng = random.Random(seed)
    rate = rng.choice([1, 5, 10, Fraction(30000, 1001)])
    lengths = [round(rate * rng.choice([1, 3, 3, 3, 4, 7])) for _ in range(7)]
    frames = [scene for scene, length in zip(SCENES, lengths, strict=False) for _ in range(length)]
    path = write_clip(tmp_path / "a.mp4", frames, rate=rate, key_seconds=[1, 2, 3, 4, 7, 25][seed % 6])
    found = {at: scene_of(pixels) for at, pixels in kept(path).items()}
    assert set(found.values()) >= {
        number for number, length in enumerate(lengths) if length >= 3 * rate - 0.1
    }
    assert all(frames[round(at * rate / 1000)] is SCENES[number] for at, number in found.items())


def write_timed(path, frames, x264="", sound_seconds=0):
    """Each frame is a time in seconds and a picture."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast", "x264-params": x264})
        stream.width, stream.height, stream.codec_context.time_base = 128, 96, Fraction(1, 1000)
        sound = container.add_stream("aac", 8000, layout="mono") if sound_seconds else None
        for start in range(0, 8000 * sound_seconds, 1024):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1024), "f4"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, start
            container.mux(sound.encode(silence))
        for seconds, image in frames:
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(1000 * seconds), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("seed", range(16))
def test_a_screen_recording_whose_frames_come_only_with_a_change_keeps_its_shots_and_times(tmp_path, seed):
    rng, frames, now, shown = random.Random(seed), [], 0, []
    for scene in SCENES:
        length = rng.choice([0.2, 0.2, 1, 3.2, 5, 20])
        frames += [(now + step / 25, scene) for step in range(rng.choice([1, 1, 2, 4]))]
        shown.append((now, now := now + length))
    x264 = f"keyint={rng.choice([5, 9, 250])}:scenecut=0:b-adapt=0:bframes=3"
    path = write_timed(tmp_path / ["a.mp4", "a.mkv"][seed % 2], [*frames, (now, BLACK)], x264)
    found = {at / 1000: scene_of(pixels) for at, pixels in kept(path).items()}
    assert set(found.values()) >= {number for number, (start, end) in enumerate(shown) if end - start > 3}
    assert all(shown[number][0] - 0.002 < at < shown[number][1] for at, number in found.items())


def test_a_stream_whose_key_frames_only_begin_a_refresh_is_played_through(tmp_path):
    frames = [(step / 10, SCENES[step // 50]) for step in range(300)]
    path = write_timed(tmp_path / "a.mp4", frames, "keyint=20:intra-refresh=1:scenecut=0")
    assert {at // 5000: scene_of(pixels) for at, pixels in kept(path).items()} == {n: n for n in range(6)}


@pytest.mark.parametrize("name", ["a.mp4", "a.mts"])
def test_sound_may_begin_long_before_the_picture(tmp_path, name):
    frames = [(9 + step / 10, SCENES[step // 40]) for step in range(80)]
    found = kept(write_timed(tmp_path / name, frames, sound_seconds=17))
    assert {(at - 8900) // 4000: scene_of(pixels) for at, pixels in found.items()} == {0: 0, 1: 1}


@pytest.mark.parametrize("key_seconds", [1, 7])
def test_an_edit_list_decides_what_is_shown_and_when(tmp_path, key_seconds):
    """As QuickTime trims: the frames stay in the file."""
    data = bytearray(write_clip(tmp_path / "a.mov", shots(SCENES, 3.2), key_seconds=key_seconds).read_bytes())
    place, numbers = data.rindex(b"elst") + 8, [2, 3, 7, 10, 5]
    (delay,) = struct.unpack_from(">i", data, place + 8)
    edits = b"".join(struct.pack(">3i", 3200, delay + 32768 * number, 1 << 16) for number in numbers)
    data[place : place + 16] = len(numbers).to_bytes(4) + edits
    for box in (b"moov", b"trak", b"edts", b"elst"):
        size_at = data.rindex(box) - 4
        struct.pack_into(">i", data, size_at, struct.unpack_from(">i", data, size_at)[0] + len(edits) - 12)
    (path := tmp_path / "a.mov").write_bytes(data)
    found = kept(path)
    assert list(map(scene_of, found.values())) == numbers
    assert all(-400 < at - 3200 * cut < 3200 for cut, at in enumerate(found))  # FFmpeg's cuts are that rough.
    assert [scene_of(opened(path, at_ms=at).pixels()) for at in found] == numbers


def test_a_browsers_recording_states_no_duration_and_gets_one_by_playing(tmp_path):
    path = write_clip(
        tmp_path / "a.webm", shots(SCENES[:2], 4), codec="libvpx", container_options={"live": "1"}
    )
    video = opened(path)
    assert video.duration_ms == 0
    list(video.moments(lambda: None))
    assert video.duration_ms == pytest.approx(8000, abs=100)


def test_with_a_key_frame_each_second_only_every_third_of_those_is_decoded(tmp_path, monkeypatch):
    path, decoded = write_clip(tmp_path / "a.mp4", shots(SCENES, 2)), []
    monkeypatch.setattr(choosing, "Timed", lambda *a, real=choosing.Timed: decoded.append(a[0]) or real(*a))
    assert list(kept(path)) == list(range(0, 24_000, 3000))
    assert decoded == pytest.approx(range(0, 24, 3))


def test_black_and_unchanging_frames_are_left_out_but_a_black_video_keeps_one(tmp_path):
    frames = shots([BLACK, BLACK, SCENES[0], SCENES[0], SCENES[0], BLACK, SCENES[1]], 3)
    assert list(kept(write_clip(tmp_path / "a.mp4", frames))) == [6000, 18_000]
    assert list(kept(write_clip(tmp_path / "b.mp4", shots([BLACK], 10)))) == [0]
    assert list(kept(write_clip(tmp_path / "c.mp4", SCENES[:1]))) == [0]


def test_a_long_video_has_a_ceiling_and_its_end_still_gets_moments(tmp_path):
    scenes = [scene.resize((16, 16)) for scene in SCENES]
    path = write_clip(tmp_path / "a.mkv", scenes * 350, rate=Fraction(1, 3), key_seconds=3)
    times = [at for at, pixels in opened(path).moments(lambda: None) if pixels]
    assert choosing.MOST_MOMENTS - 10 < len(times) <= choosing.MOST_MOMENTS
    assert times[-1] > 12_590_000 and max(np.diff(times)) <= 9000


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_video_is_turned_and_mirrored_as_a_player_shows_it(tmp_path, rotation, mirrored):
    video = opened(write_clip(tmp_path / "a.mov", SCENES[:1], rotation=rotation, mirrored=mirrored))
    upright = SCENES[0].rotate(rotation, expand=True)
    assert distance(video.pixels(), ImageOps.mirror(upright) if mirrored else upright) < 5
    assert (video.width, video.height) == upright.size


def test_wide_pixels_are_stretched(tmp_path):
    video = opened(write_clip(tmp_path / "a.mp4", SCENES[:1], sample_aspect_ratio=Fraction(3, 2)))
    assert (video.width, video.height) == Image.open(io.BytesIO(video.preview(500))).size == (192, 96)


@pytest.mark.parametrize(("curve", "paper_white"), [(16, 148), (18, 191)], ids=["PQ", "HLG"])
def test_hdr_is_toned_so_that_paper_white_is_nearly_white(tmp_path, curve, paper_white):
    """BT.2408 puts it at 58% of PQ's range, and at 75% of HLG's."""
    grey = Image.new("RGB", (64, 64), (paper_white,) * 3)
    settings = {"pix_fmt": "yuv420p10le", "color_trc": curve, "color_primaries": 9}
    pixels = opened(write_clip(tmp_path / "a.mp4", [grey], **settings)).pixels()
    assert 225 < min(pixels) <= max(pixels) < 240


@pytest.mark.parametrize("each", [1, 2, 4])
def test_recordings_that_were_joined_are_indexed_to_the_end(tmp_path, each):
    parts = [write_clip(tmp_path / f"{n}.mts", shots(SCENES[n : n + each], 4)) for n in range(0, 8, each)]
    (joined := tmp_path / "joined.mts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert [scene_of(pixels) for pixels in kept(joined).values()] == list(range(8))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mts"])
def test_a_cut_recording_is_indexed_as_far_as_it_plays(tmp_path, name):
    index_first = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_clip(tmp_path / name, shots(SCENES, 3), container_options=index_first)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    scenes = [scene_of(pixels) for pixels in kept(path).values()]
    assert scenes[:6] == list(range(6)) and len(scenes) < 11


@pytest.mark.parametrize("name", ["a.mp4", "a.mts"])
def test_a_rescued_recording_is_played_on_after_a_blank_stretch_and_no_slower(tmp_path, name, monkeypatch):
    noise = Image.frombytes("RGB", (128, 96), random.Random(0).randbytes(36_864))
    frames = [Image.blend(frame, noise.rotate(n), 0.1) for n, frame in enumerate(shots(SCENES, 3, 5))]
    path, decoded = write_clip(tmp_path / name, frames, rate=5, bit_rate=200_000), []
    whole = path.read_bytes()
    fifth = len(whole) // 5
    assert fifth > 100_000
    path.write_bytes(whole[:fifth] + bytes(fifth) + whole[2 * fifth :])
    monkeypatch.setattr(choosing, "Timed", lambda *a, real=choosing.Timed: decoded.append(a[0]) or real(*a))
    found = {at // 3000: scene_of(pixels) for at, pixels in kept(path).items()}
    assert found.items() >= {(n, n) for n in (0, 1, 6, 7, 8, 9, 10)}
    assert sum(seconds > 21 for seconds in decoded) <= 6


def test_a_video_with_no_index_no_picture_or_no_frame_is_refused_with_the_cause(tmp_path):
    path = write_clip(tmp_path / "a.mp4", shots(SCENES, 1))
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(decode.CorruptError, match="has no index"):
        opened(path)
    start, end = whole.index(b"mdat") + 4, whole.index(b"moov") - 4
    path.write_bytes(whole[:start] + bytes(end - start) + whole[end:])
    with pytest.raises(decode.CorruptError, match="no frame"):
        kept(path)
    with av.open(str(path), "w") as container:
        stream, silence = container.add_stream("aac", 8000), av.AudioFrame("fltp", "mono", 1024)
        silence.sample_rate = 8000
        silence.planes[0].update(bytes(silence.planes[0].buffer_size))
        container.mux([*stream.encode(silence), *stream.encode(None)])
    with pytest.raises(decode.UnsupportedError, match="only sound"):
        opened(path)


def test_a_playlist_under_a_videos_name_opens_nothing_else(tmp_path):
    real = write_clip(tmp_path / "real.mts", shots(SCENES[:1], 1))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        for text in (
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n",
            f"ffconcat version 1.0\nfile {real.name}\n",
        ):
            (path := tmp_path / "a.mp4").write_text(text)
            with pytest.raises(decode.CorruptError, match="a playlist"):
                opened(path)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_failing_disk_is_not_taken_for_the_videos_end(tmp_path):
    class Failing(io.BytesIO):
        is_broken = False

        def read(self, size=-1):
            if self.is_broken:
                raise OSError(5, "Input/output error")
            return super().read(size)

    noise = [Image.frombytes("RGB", (320, 240), random.Random(n).randbytes(230_400)) for n in range(60)]
    file = Failing(write_clip(tmp_path / "a.mkv", noise).read_bytes())
    video, file.is_broken = decode.inspect(file, FRAME, videos=True), True
    with pytest.raises(OSError, match="Input/output"):
        list(video.moments(lambda: None))


def test_a_key_frame_that_comes_as_two_fields_is_decoded_whole(shared_data):
    path = shared_data / "video" / "sony-a7m3.mts"
    with av.open(str(path)) as container:
        key = next(frame for frame in container.decode(video=0) if frame.key_frame)
    [pixels] = kept(path).values()
    assert distance(pixels, key.to_image()) < 4


@pytest.mark.parametrize(
    ("name", "tags", "right"),
    [
        ("a.mp4", {"creation_time": "2017-02-22T08:20:28Z"}, (None, 1487751628, None)),
        ("a.mkv", {"creation_time": "2017-02-22T08:20:28Z"}, (None, 1487751628, None)),
        ("a.mp4", {"creation_time": "1970-01-01T00:00:07Z", "location": "+00.0000+000.0000/"}, (None,) * 3),
        ("a.mp4", {"location": "-33.8568+151.2153/"}, (None, None, (-33.8568, 151.2153))),
        (
            "a.mov",
            {
                "com.apple.quicktime.creationdate": "2019-07-24T11:25:40+0300",
                "creation_time": "2019-07-24T08:25Z",
            },
            ("2019-07-24 11:25:40", None, None),
        ),
    ],
)
def test_a_date_is_local_or_utc_as_its_tag_has_it_and_an_unset_one_is_none(tmp_path, name, tags, right):
    options = {"movflags": "use_metadata_tags"} if name == "a.mov" else {}
    said = opened(write_clip(tmp_path / name, SCENES[:2], tags=tags, container_options=options)).metadata
    assert (said.taken, said.utc, said.annotations.position) == right


def test_no_colour_code_keeps_a_video_from_being_shown(tmp_path):
    tagged = {"color_primaries": 1, "color_trc": 1, "colorspace": 1, "color_range": 1}
    path = write_clip(tmp_path / "a.mkv", SCENES[:1], codec="ffv1", **tagged)
    whole = path.read_bytes()
    for element in (b"\x55\xb1\x81", b"\x55\xba\x81", b"\x55\xbb\x81"):  # Matrix, curve and primaries.
        assert whole.count(element + b"\1") == 1
        for code in (*range(24), 255):
            path.write_bytes(whole.replace(element + b"\1", element + bytes([code])))
            is_converted = element[1] != 0xB1 and code not in (0, 3, 255)
            assert scene_of(opened(path).pixels()) == 0 or is_converted, (element, code)
