"""However a photo is saved, a real model sees the same photo."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms

from indexer.decode import profiles
from tests.decode.pictures import QUICK_HEIF, STORED, WRITERS, deep, exif, photo, raw, saved, tiff
from tests.support.command import Command
from tests.support.models import real_model

OPTIONS = {
    "JPEG": {"quality": 92},
    "PNG": {"compress_level": 1},
    "WEBP": {"quality": 92, "method": 0},
    "TIFF": {},
    "AVIF": {"quality": 90, "speed": 10},
    "HEIF": QUICK_HEIF,
}


def colour_files(image):
    for name, write in WRITERS.items():
        yield name, write(image)
    for format, options in OPTIONS.items():
        for orientation in STORED if format in ("JPEG", "HEIF") else (6, 7):
            stored = image.transpose(STORED[orientation])
            yield f"{format}-turn-{orientation}", saved(stored, format, exif=exif(orientation), **options)
    for name, primaries, formats in (("p3", 12, ("JPEG", "HEIF")), ("bt2020", 9, OPTIONS)):
        profile = profiles.from_code_points(primaries, 13)
        stored = ImageCms.profileToProfile(image, ImageCms.createProfile("sRGB"), io.BytesIO(profile))
        for format in formats:
            yield f"{format}-{name}", saved(stored, format, icc_profile=profile, **OPTIONS[format])
    stored = image.transpose(STORED[8])
    yield "raw-preview-turn-8", raw(stored, stored, 8)
    yield "raw-sensor-turn-8", raw(stored, None, 8)
    yield "png-alpha", saved(image.convert("RGBA"), "PNG")


def grey_files(grey):
    yield "grey-jpeg", saved(grey, "JPEG", quality=92, progressive=True)
    yield "grey-png-16", saved(Image.fromarray(deep(grey)), "PNG")
    yield "grey-tiff-float", tiff(np.asarray(grey, np.float32) / 255)


@pytest.mark.timeout(900)  # The first run downloads the model.
def test_every_format_depth_colour_space_and_orientation_gives_the_vector_of_the_plain_png(tmp_path, photos):
    model = real_model("facebook/dinov2-small")  # It costs a quarter of what `siglip` does.
    image = photo(480, 400)
    grey = image.convert("L")
    files = dict(colour_files(image)) | dict(grey_files(grey))
    references = {"plain": image, "grey": grey, "upside-down": image.rotate(180)}
    for name, data in (files | {name: saved(picture, "PNG") for name, picture in references.items()}).items():
        (photos / f"{name}.jpg").write_bytes(data)  # Content picks the decoder.

    with Command(tmp_path / "index", model) as run:
        run("build", photos)
        vectors = run.vectors()

    def cosine(name):
        plain = "grey" if name.startswith("grey") else "plain"
        return float(vectors[str(photos / f"{name}.jpg")] @ vectors[str(photos / f"{plain}.jpg")])

    cosines = sorted((round(cosine(name), 4), name) for name in files)
    print(len(cosines), "files; the least:", cosines[:8])
    assert [pair for pair in cosines if pair[0] <= 0.95] == []
    assert cosine("upside-down") < 0.95  # So the bar does catch a wrong picture.
