"""Pixels to vectors."""

import numpy as np
from numpy.typing import NDArray

from indexer.encode.catalog import Model
from indexer.encode.transformer import Shape, encode_pixels, unit_length
from indexer.encode.weights import Weights


class ImageEncoder:
    runtime = "numpy"
    precision = "fp32"

    def __init__(self, model: Model, streams: int) -> None:
        self.streams = streams
        self._settings = model.manifest()["image"]
        self._weights = Weights(model.folder / "image.safetensors")

    def encode(self, pixels: NDArray[np.uint8], *, exact: bool = False) -> NDArray[np.float32]:
        mean, std = (np.array(self._settings[key], np.float32) * 255 for key in ("mean", "std"))
        return unit_length(
            encode_pixels(self._weights, Shape(*self._settings["shape"]), (pixels - mean) / std)
        )


def open_image_encoder(model: Model, device: str, *, full_quality: bool, threads: int) -> ImageEncoder:
    return ImageEncoder(model, threads)
