import io

import pytest
from PIL import Image, ImageEnhance, ImageFilter

from indexer import decode
from indexer.spec.frame import Frame

PLAIN_BLUR = 0.55  # As the manual gives it. The measure was chosen on the photos in labelled/.


def sharpness(image, mode="shortest"):
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    picture = decode.inspect(file, Frame(224, 224, mode))
    return picture.sharpness(picture.pixels())


@pytest.mark.parametrize("mode", ["shortest", "squash", "longest"])
def test_it_falls_with_blur_whatever_the_frame_and_the_exposure(mode):
    board = Image.effect_mandelbrot((30, 20), (-2, -1, 1, 1), 9).resize((900, 600), Image.Resampling.NEAREST)
    board = board.convert("RGB").point(lambda level: 60 + level // 2)
    found = [sharpness(board.filter(ImageFilter.GaussianBlur(radius)), mode) for radius in (0, 2, 6, 30)]
    assert found[0] > found[1] > PLAIN_BLUR > max(found[2:])
    assert sharpness(ImageEnhance.Brightness(board).enhance(0.4), mode) == pytest.approx(found[0], abs=0.03)
    assert sharpness(board.filter(ImageFilter.BoxBlur((15, 0))), mode) < PLAIN_BLUR
    assert sharpness(Image.new("RGB", (900, 600), "white"), mode) == 0
    assert 0 <= sharpness(board.resize((900, 2)), mode) <= 1


def test_real_photos_are_told_from_their_blurred_copies(shared_data):
    images = [Image.open(path).convert("RGB") for path in sorted(shared_data.glob("captioned/coco/*"))[::4]]
    blurred = [image.filter(ImageFilter.GaussianBlur(min(image.size) / 150)) for image in images]
    assert sum(sharpness(image) > PLAIN_BLUR for image in images) >= 0.95 * len(images)
    assert sum(sharpness(image) < PLAIN_BLUR for image in blurred) >= 0.95 * len(images)
