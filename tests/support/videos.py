"""Videos made from pictures."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image

from tests.support.pictures import picture

_QUICK = {
    "libx264": {"preset": "veryfast"},
    "libx265": {"preset": "ultrafast"},
    "libvpx": {"deadline": "realtime"},
}


def write_clip(
    path: Path,
    frames: Iterable[Image.Image],
    *,
    rate: int | Fraction = 10,
    key_seconds: float = 1,
    codec: str = "libx264",
    tags: Mapping[str, str] | None = None,
    container_options: Mapping[str, str] | None = None,
    rotation: int = 0,
    mirrored: bool = False,
    **settings: object,
) -> Path:
    """Key frames come at that interval and at no cut. `settings` are attributes of the codec's context."""
    interval = round(key_seconds * rate)
    fixed = f"keyint={interval}:min-keyint={interval}:scenecut=0"
    own = {
        "libx264": {"x264-params": fixed},
        "libx265": {"x265-params": f"{fixed}:open-gop=0:log-level=none"},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=dict(container_options or {})) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream(codec, rate, _QUICK.get(codec, {}) | own.get(codec, {}))
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for number, image in enumerate(frames):
            if not number:
                size = {"width": image.width, "height": image.height}
                for name, value in ({"pix_fmt": "yuv420p", "gop_size": interval} | size | settings).items():
                    setattr(stream.codec_context, name, value)
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = number, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def shots(pictures: Iterable[Image.Image], seconds: float, rate: int = 10) -> list[Image.Image]:
    """The frames of a slide show."""
    return [picture for picture in pictures for _ in range(round(seconds * rate))]


def write_video(path, seeds, seconds=4, width=96, **options):
    return write_clip(path, shots([picture(seed, (width, 64)) for seed in seeds], seconds), **options)
