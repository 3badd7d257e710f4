"""libvips as a source of strips, for pictures that Pillow would load whole or cannot read."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pyvips
from PIL import Image

from indexer.decode import colour, render
from indexer.decode.fileview import FileView
from indexer.decode.formats import Route
from indexer.decode.geometry import Area, Size, Window
from indexer.report.units import MB

logging.getLogger("pyvips").disabled = True
pyvips.cache_set_max(0)  # The cache would keep each file's buffers alive.
pyvips.concurrency_set(1)

_WHITE = {"ushort": 65535, "short": 32767, "uint": 2**32 - 1}
_CACHED_ROWS = 1100  # libvips keeps this many behind a sequential reader.
_MOST_BANDS = 4


class Loader(NamedTuple):
    name: str  # As in libvips's `NAMEload_source`.
    held: int  # The bytes that its codec holds beside the rows in flight.
    pixel_bytes: int = 8  # Over 4 for deep samples.
    options: Mapping[str, object] = {"unlimited": True}  # The memory guard is the limit.
    has_alpha: bool = True  # If there is a channel to spare, it is opacity.


@contextlib.contextmanager
def load(file: FileView, loader: Loader) -> Iterator[Any]:
    """A libvips image of which only the header has been read. Its callbacks live as long as the block."""

    def read(count: int) -> bytes:
        try:
            return file.read(count)
        except OSError:  # It cannot cross C code. The view has kept it, and it is raised later.
            return b""

    file.seek(0)
    source = pyvips.SourceCustom()
    source.on_read(read)
    source.on_seek(file.seek)
    open_source = getattr(pyvips.Image, f"{loader.name}load_source")
    yield open_source(source, **{"access": "sequential", "fail_on": "error", **loader.options})


def route(file: FileView, loader: Loader, size: Size, window: Window, profile: bytes | None) -> Route:
    def draw() -> Image.Image:
        with load(file, loader) as image:
            fitted = window.within((0, 0), (size[0] / image.width, size[1] / image.height))
            return draw_image(image, loader.has_alpha, fitted, profile)

    layers = 1 if loader.pixel_bytes <= 4 else _MOST_BANDS
    strip = size[0] * render.strip_rows(size, window) * (3 * loader.pixel_bytes + 16 * (layers - 1))
    rows = strip + min(size[1], _CACHED_ROWS) * size[0] * loader.pixel_bytes
    cost = loader.held + rows + render.render_cost(size, window, layers) + 8 * MB
    return Route(cost, draw)


def draw_image(image: Any, has_alpha: bool, window: Window, profile: bytes | None) -> Image.Image:
    if image.interpretation in ("lab", "labq", "labs", "xyz"):
        image, profile = image.colourspace("srgb"), None
    is_colour = image.bands >= 3 and image.interpretation not in ("b-w", "grey16")
    mode = "CMYK" if image.interpretation == "cmyk" else "RGB" if is_colour else "L"
    has_alpha = has_alpha and image.bands > len(mode) and mode != "CMYK"
    image = image.extract_band(0, n=len(mode) + has_alpha)
    draw = _shrink_bytes if image.format == "uchar" else _shrink_deep
    return render.finish(draw(image, mode, has_alpha, window), window, profile)


def _shrink_bytes(image: Any, mode: str, has_alpha: bool, window: Window) -> Image.Image:
    rows = _Rows(image)

    def fetch(box: Area) -> list[Image.Image]:
        size = box[2] - box[0], box[3] - box[1]
        return [render.scalable(Image.frombytes(mode + "A" * has_alpha, size, rows.fetch(box)))]

    [small] = render.shrink(fetch, (image.width, image.height), window)
    rows.check_rest()
    return small


def _shrink_deep(image: Any, mode: str, has_alpha: bool, window: Window) -> Image.Image:
    """Scale as floats, so that the levels can be chosen from the small picture."""
    white = _WHITE.get(image.format)
    is_float = image.format in ("float", "double")
    image = image.cast("float")
    if is_float:  # Not-a-number, infinity and a map's "no data" would spread over their neighbours.
        image = (image.abs() < 1e30).ifthenelse(image, 0)
    if has_alpha:
        opacity = (image[len(mode)] / (white or 1)).clamp()
        image = (image[: len(mode)] * opacity).bandjoin(opacity * 255 + 0.5).cast("float")
    rows, bands = _Rows(image), image.bands

    def fetch(box: Area) -> list[Image.Image]:
        width, height = box[2] - box[0], box[3] - box[1]
        samples = Image.frombytes("F", (width * bands, height), rows.fetch(box))
        picks = ((bands, 0, band + 0.5 - bands / 2, 0, 1, 0) for band in range(bands))
        return [samples.transform((width, height), Image.Transform.AFFINE, pick) for pick in picks]

    layers = render.shrink(fetch, (image.width, image.height), window)
    rows.check_rest()
    channels = colour.to_eight_bits(layers[: len(mode)], white)
    return Image.merge(
        mode + "a" * has_alpha, channels + [layer.convert("L") for layer in layers[len(mode) :]]
    )


class _Rows:
    """Pulls pixels on the calling thread, top down. libvips then starts no threads."""

    def __init__(self, image: Any) -> None:
        self._image, self._region, self._next = image, pyvips.Region.new(image), 0

    def fetch(self, box: Area) -> bytes:
        left, top, right, self._next = box
        pixels: bytes = self._region.fetch(left, top, right - left, self._next - top)
        return pixels

    def check_rest(self) -> None:
        """A file that breaks off below the window is corrupt all the same."""
        if self._next < self._image.height:
            self._region.fetch(0, self._image.height - 1, 1, 1)
