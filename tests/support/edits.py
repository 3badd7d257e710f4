"""What is done to a photo on its way into a dataset."""

from collections.abc import Callable

from PIL import Image, ImageEnhance, ImageOps


def _cropped(picture: Image.Image, left: float, top: float, right: float, bottom: float) -> Image.Image:
    width, height = picture.size
    return picture.crop(
        (int(left * width), int(top * height), int((1 - right) * width), int((1 - bottom) * height))
    )


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "mirrored": ImageOps.mirror,
    "squashed": lambda picture: picture.resize((224, 224)),
    "cropped all round": lambda picture: _cropped(picture, 0.03, 0.03, 0.03, 0.03),
    "cropped at a corner": lambda picture: _cropped(picture, 0.03, 0.03, 0, 0),
    "brightened": lambda picture: ImageEnhance.Brightness(picture).enhance(1.2),
}
