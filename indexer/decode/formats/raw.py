"""Camera RAW files, through LibRaw: the camera's own preview where it will do, else the sensor data."""

import contextlib
import dataclasses
import io
from collections.abc import Iterable, Iterator
from typing import Any

import rawpy
from PIL import Image

from indexer.decode import render
from indexer.decode.containers import XMP_UUID, Directory, boxes, directory_in
from indexer.decode.errors import CorruptError, DecodeError, UnsupportedError, silenced
from indexer.decode.fileview import FileView
from indexer.decode.formats import Header, Route, jpeg
from indexer.decode.formats.jpeg_markers import Layout
from indexer.decode.geometry import Size, Target, same_shape, turned
from indexer.decode.metadata import Description, describe
from indexer.report.units import MB
from indexer.workers import platform

_ORIENTATIONS = {1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}  # From LibRaw's `flip`.
_PREVIEW_DENSITY = 0.9
_THUMBNAIL_SIDE = 200  # Anything smaller never stands in for a photo.
_SHAPE_TOLERANCE = 0.03  # Sensors have margins that previews leave out.
_HEAD_BYTES = 1 << 18
_DNG_VERSION = 50706


def read_header(file: FileView, name: str) -> Header:
    with _open(file) as raw:
        sizes = raw.sizes
        preview = _preview(raw)
    size = round(sizes.width * max(sizes.pixel_aspect, 1)), round(sizes.height / min(sizes.pixel_aspect, 1))
    orientation = _ORIENTATIONS.get(sizes.flip, 1)
    about = _describe(file, preview)
    if preview and not preview.profile and _DNG_VERSION not in Directory(file):
        # A camera renders its preview in the colour space that it is set to. A converter uses sRGB.
        preview = preview._replace(profile=about.profile)
    frames = [size, (sizes.crop_width, sizes.crop_height)] if sizes.crop_height else [size]

    def routes(target: Target) -> list[Route]:
        develop = _develop(file, size, sizes.raw_width * sizes.raw_height, orientation, target)
        if not preview or min(preview.size) < _THUMBNAIL_SIDE:
            return [develop]
        shown = jpeg.route(preview, _preview_turn(preview.size, size, orientation), target)
        same_frame = any(same_shape(preview.size, frame, _SHAPE_TOLERANCE) for frame in frames)
        if same_frame and target.accepts(preview.size, size, orientation, _PREVIEW_DENSITY):
            return [shown, develop]
        # As a last resort it serves sensor data that LibRaw cannot unpack, such as Nikon's High Efficiency.
        return [develop, shown]

    metadata = dataclasses.replace(about.metadata, orientation=orientation)
    return Header(name, size, orientation, metadata, routes)


def _describe(file: FileView, preview: Layout | None) -> Description:
    head = file.at(0, _HEAD_BYTES)
    if head[4:8] == b"ftyp":  # CR3 has a box for each of EXIF's directories.
        first, details, gps = (directory_in(head.partition(box)[2]) for box in (b"CMT1", b"CMT2", b"CMT4"))
        xmp = next((span[16:] for _, span in boxes(file) if file.at(span.start, 16) == XMP_UUID), range(0))
        about = describe(first, file.block(xmp), details=details, gps=gps)
    else:
        about = describe(head.partition(b"\0TTW")[2] if head.startswith(b"\0MRM") else Directory(file))
    if about.metadata.taken or not preview:
        return about
    # For the formats that are not TIFFs: LibRaw writes what it knows into a preview, and signs it.
    about = preview.about
    if (about.metadata.software or "").startswith("dcraw"):
        return about._replace(metadata=dataclasses.replace(about.metadata, software=None))
    return about


def read_preview(first: Directory, previews: Iterable[FileView]) -> Header:
    """For a RAW that is newer than LibRaw: the largest of the JPEGs that its directories point at."""
    found = []
    for file in previews:
        with contextlib.suppress(DecodeError):  # Sensor data may be a JPEG too, of a kind that we refuse.
            found.append(jpeg.parse(file))
    best = max(found, key=lambda preview: min(preview.size), default=None)
    if not best or min(best.size) < _THUMBNAIL_SIDE:
        raise UnsupportedError("the file is a RAW that LibRaw does not know, or a damaged one")
    orientation, metadata, _ = describe(first)

    def routes(target: Target) -> list[Route]:
        return [jpeg.route(best, orientation, target)]

    return Header("RAW", best.size, orientation, metadata, routes)


def _preview_turn(shape: Size, sensor: Size, orientation: int) -> int:
    """A preview lies as the sensor does, unless its shape shows that it was stored upright."""
    upright = not same_shape(shape, sensor, _SHAPE_TOLERANCE) and same_shape(
        shape, turned(sensor, orientation), _SHAPE_TOLERANCE
    )
    return 1 if upright else orientation


@contextlib.contextmanager
def _open(file: FileView) -> Iterator[Any]:
    try:
        with silenced(), rawpy.RawPy() as raw:
            if alias := platform.name_of(file.file):  # Given one, LibRaw reads only the parts that it needs.
                raw.open_file(alias)
            else:
                file.seek(0)
                raw.open_buffer(file)
            yield raw
    except rawpy.LibRawFileUnsupportedError:
        raise UnsupportedError("the file is a RAW that LibRaw cannot decode, or a damaged one") from None
    except (rawpy.LibRawIOError, rawpy.LibRawDataError):
        raise CorruptError("the RAW file is cut short or damaged") from None


def _preview(raw: Any) -> Layout | None:
    """The largest embedded JPEG. Embedded bitmaps are mere thumbnails."""
    try:
        thumbnail = raw.extract_thumb()
        if thumbnail.format == rawpy.ThumbFormat.JPEG:
            layout = jpeg.parse(FileView(io.BytesIO(thumbnail.data)))
            return layout if min(layout.size) > 0 else None
    except rawpy.LibRawUnsufficientMemoryError:
        raise
    except (rawpy.LibRawError, NotImplementedError, DecodeError):
        pass
    return None


def _develop(file: FileView, size: Size, sensor_pixels: int, orientation: int, target: Target) -> Route:
    window = target.window(size, orientation)
    half = target.shortcuts and min(window.steps) >= 2  # One pixel from each 2×2 cell: no demosaicing.

    def draw() -> Image.Image:
        with _open(file) as raw:
            pixels = raw.postprocess(half_size=half, use_camera_wb=True, user_flip=0, gamma=(2.4, 12.92))
        height, width, channels = pixels.shape
        image = Image.frombytes("L" if channels == 1 else "RGB", (width, height), pixels)
        # From the size as developed, since diagonal and non-square sensors change shape on the way.
        return render.render(image, target.window(image.size, orientation), None)

    cost = _bytes_a_pixel(file, half) * max(sensor_pixels, size[0] * size[1]) + 2 * file.size + 32 * MB
    return Route(cost + render.render_cost(size, window), draw)


def _bytes_a_pixel(file: FileView, half: bool) -> int:
    """Only a DNG is likely to hold whole pixels, or floats, where a sensor has one colour at each place."""
    if Directory(file).number(_DNG_VERSION):
        return 32
    return 20 if half else 24
