"""The TIFFs that only tifffile reads, as science and mapping tools write them. They are decoded whole."""

import logging
from typing import IO, cast

import numpy as np
import pyvips
import tifffile
from PIL import Image

from indexer.decode import render
from indexer.decode.containers import Directory
from indexer.decode.errors import CorruptError, UnsupportedError
from indexer.decode.formats import Route, streamed
from indexer.decode.geometry import Size, Window
from indexer.report.units import MB

logging.getLogger("tifffile").disabled = True

_INTERPRETATIONS = {1: "b-w", 2: "srgb", 5: "cmyk"}
_COPIES = 5  # Coded, inflated, the array, its planes interleaved, and libvips's own.


def route(
    page: Directory, size: Size, pixel_bytes: int, has_alpha: bool, window: Window, profile: bytes
) -> Route:
    def draw() -> Image.Image:
        return streamed.draw_image(_decode(page), has_alpha, window, profile)

    strip = size[0] * render.strip_rows(size, window) * (3 * pixel_bytes + 48)
    whole = _COPIES * size[0] * size[1] * pixel_bytes
    return Route(whole + strip + render.render_cost(size, window, layers=4) + 8 * MB, draw)


def _decode(directory: Directory) -> pyvips.Image:
    directory.file.seek(0)
    with tifffile.TiffFile(cast(IO[bytes], directory.file), name="") as file:
        file.filehandle.seek(directory.offset)
        page = tifffile.TiffPage(file, index=0)
        if page.photometric not in _INTERPRETATIONS:
            raise UnsupportedError("the TIFF has 64-bit samples or tiled planes, in a rare colour space")
        if not page.size:
            raise CorruptError("the TIFF's directory describes no samples")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.concatenate(list(planes), axis=-1)
    if samples.itemsize == 8:
        samples = samples.astype(np.float32)
    return pyvips.Image.new_from_array(samples, interpretation=_INTERPRETATIONS[page.photometric])
