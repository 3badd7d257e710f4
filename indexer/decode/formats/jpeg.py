"""JPEG. Nearly all of the time goes into entropy decoding, so the shortcuts keep coded data from libjpeg.

simplejpeg, FFmpeg and libvips decode no more quickly than Pillow.
"""

import contextlib
import io
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from PIL import Image, ImageFile

from indexer.decode import render
from indexer.decode.errors import CorruptError, DecodeError
from indexer.decode.fileview import FileView
from indexer.decode.formats import Header, Route
from indexer.decode.formats import jpeg_markers as markers
from indexer.decode.formats.jpeg_markers import END, Layout, Scan
from indexer.decode.geometry import Size, Target, Window, same_shape
from indexer.report.units import MB

_LEAST_ROWS = 0.75  # A file that holds less of its picture than this is corrupt.
# Cameras sharpen their previews. It stops mattering to a model at this many pixels for each of its own.
_PREVIEW_DENSITY = 3
_STRETCH_BYTES = 1 << 18
_HOLE = bytes(256)
_FLAT_BLOCK_BITS = 6  # At most, a block of one colour is coded as this many zero bits.
_LOOK_AHEAD = bytes(16)  # libjpeg reads a few bytes past the last one that it needs.


class _Cut(NamedTuple):
    """The part of a picture that is decoded, and how."""

    top: int
    size: Size
    restart_interval: int
    scale: int

    @property
    def decoded_size(self) -> Size:
        return math.ceil(self.size[0] / self.scale), math.ceil(self.size[1] / self.scale)


class _Stream(ImageFile.ImageFile):
    """Pillow's JPEG decoder, fed with pieces of our choosing."""

    def __init__(self, mode: str, cut: _Cut, pieces: Iterable[bytes]) -> None:
        self._plan, self._pieces = (mode, cut), iter(pieces)
        super().__init__(io.BytesIO())

    def _open(self) -> None:
        self._mode, cut = self._plan
        self._size = cut.decoded_size
        packing = "CMYK;I" if self.mode == "CMYK" else self.mode  # Inverted, as Adobe writes it.
        self.tile = [("jpeg", (0, 0, *self.size), 0, (packing, "", cut.scale, 0))]  # type: ignore[list-item]

    def load_read(self, read_bytes: int) -> bytes:
        return next(self._pieces, b"")


def read_header(file: FileView, name: str) -> Header:
    layout = parse(file)
    about = layout.about

    def routes(target: Target) -> Iterator[Route]:
        for preview in _previews(layout):
            if target.accepts(preview.size, layout.size, about.orientation, _PREVIEW_DENSITY):
                profile = preview.profile or layout.profile
                yield route(preview._replace(profile=profile), about.orientation, target)
        yield route(layout, about.orientation, target)

    return Header(name, layout.size, about.orientation, about.metadata, routes)


def parse(file: FileView) -> Layout:
    layout = markers.parse_layout(file)
    # Every block takes a bit at least. Saying so now spares a cut or lying file its memory.
    if not layout.arithmetic and (file.size - layout.scan.stop) * 8 < layout.block_count(layout.size) / 2:
        raise CorruptError(
            f"the JPEG file is cut short: too little is left for {layout.size[0]}×{layout.size[1]} pixels"
        )
    return layout


def _previews(layout: Layout) -> list[Layout]:
    """An MPO's smaller copies of the picture, smallest first."""
    found = []
    for part in markers.large_previews(layout) if layout.pictures else ():
        with contextlib.suppress(DecodeError):
            preview = parse(part)
            if 0 < preview.size[0] < layout.size[0] and same_shape(preview.size, layout.size, 0.005):
                found.append(preview)
    return sorted(found, key=lambda preview: preview.size)


def route(layout: Layout, orientation: int, target: Target) -> Route:
    """Decode as little of the file as the target needs. Also serves the JPEGs inside other formats."""
    window = target.window(layout.size, orientation)
    cut = _plan_cut(layout, window, target.shortcuts)
    simd_cost = render.simd_cost(layout.mode, cut.decoded_size, target)

    def draw() -> Image.Image:
        coded = _without_filler(layout.file)
        _refuse_holes(coded, layout)
        image, top = (_decode_rows if layout.single_scan else _decode_scans)(coded, layout, cut)
        seen = window.within((0, top), (cut.scale,) * 2)
        return (render.render_simd if simd_cost else render.render)(image, seen, layout.profile)

    scaled = window.within((0, 0), (cut.scale,) * 2)
    cost = (
        render.image_cost(cut.decoded_size, layout.mode)
        + render.render_cost(cut.decoded_size, scaled)
        + (0 if layout.single_scan else 130 * layout.block_count(cut.size))  # Every coefficient is held.
        + (3 * layout.file.size if layout.arithmetic else 0)
        + simd_cost
        + 200 * cut.size[0]
        + 2 * MB
    )
    return Route(cost, draw)


def _plan_cut(layout: Layout, window: Window, shortcuts: bool) -> _Cut:
    """Leave out what lies beyond the window, where the coding allows it. That changes no pixel inside."""
    if layout.lossless:
        return _Cut(0, layout.size, layout.restart_interval, 1)
    scale = next((scale for scale in (8, 4, 2) if shortcuts and min(window.steps) >= scale), 1)
    (width, height), (unit_width, unit_height) = layout.size, layout.unit
    _, top, right, bottom = window.reach(layout.size)
    # One unit is spared on each side, because colour is interpolated across units.
    bottom = min(height, (math.ceil(max(bottom, height * _LEAST_ROWS) / unit_height) + 1) * unit_height)
    interval, units_across = layout.restart_interval, math.ceil(width / unit_width)
    if not interval or not layout.single_scan or layout.arithmetic:
        return _Cut(0, (width, bottom), interval, scale)
    # Restart markers count to eight, so the top can go in runs of eight that end with a row.
    run = math.lcm(8 * interval, units_across) // units_across * unit_height
    top = max(0, top - unit_height) // run * run
    # Told that rows are shorter, libjpeg skips from each one's end to the marker.
    if interval == units_across:
        interval = min(interval, math.ceil(right / unit_width) + 1)
        width = min(width, interval * unit_width)
    return _Cut(top, (width, bottom - top), interval, scale)


def _decode_rows(file: FileView, layout: Layout, cut: _Cut) -> tuple[Image.Image, int]:
    """Decode a file of one scan. Gives the pixels and the stored row at which they start."""
    start: int | None = layout.scan.stop
    if cut.top:
        skipped = (
            cut.top // layout.unit[1] * math.ceil(layout.size[0] / layout.unit[0]) // layout.restart_interval
        )
        start = markers.after_restarts(file, layout.scan.stop, skipped)
    if start is None:
        return _decode_rows(file, layout, cut._replace(top=0, size=(cut.size[0], cut.size[1] + cut.top)))
    preamble = layout.preamble(cut.size, cut.restart_interval) + file.at(layout.scan.start, len(layout.scan))

    def stream(stop: int, ending: bytes) -> _Stream:
        return _Stream(layout.mode, cut, _pieces(file, layout, preamble, [range(start, stop)], ending))

    image = stream(file.size, END)
    if not _loads(image):  # libjpeg also fails a whole picture for junk that follows it.
        image = stream(markers.next_marker(file, start), END)
        image.load()
    # Where data is missing, libjpeg paints mid-grey and says nothing. With no end marker it waits instead,
    # which leaves black: that tells a missing row from one that really is grey.
    probe = image.width - 1, max(0, math.ceil((layout.size[1] * _LEAST_ROWS - cut.top) / cut.scale) - 1)
    if _is_mid_grey(image, probe) and not layout.arithmetic:
        del image
        stop = markers.next_marker(file, start)
        if not _is_mid_grey(_as_far_as_it_goes(stream(stop, _LOOK_AHEAD)), probe):
            raise CorruptError("the JPEG file is cut short: more than a quarter of the picture is missing")
        image = _as_far_as_it_goes(stream(stop, END))
    return image, cut.top


def _decode_scans(file: FileView, layout: Layout, cut: _Cut) -> tuple[Image.Image, int]:
    """Decode a file of several scans. At an eighth of the size, only those with each block's mean matter."""
    scans = markers.scans(file, layout)
    if not scans or not _enough_scans(layout, scans, ended=file.at(scans[-1].stop, 2) == END):
        raise CorruptError("the JPEG file is cut short: it ends before its last pass over the picture")
    means_only = layout.progressive and cut.scale == 8
    spans = []
    for scan in scans:
        wanted = not means_only or scan.coefficients.start == 0
        spans.append(range(scan.start, scan.stop if wanted else scan.marker))  # Later ones use its tables.
    preamble = layout.preamble(cut.size, cut.restart_interval, flat_blocks=means_only)
    image = _Stream(layout.mode, cut, _pieces(file, layout, preamble, spans, END))
    image.load()
    return image, 0


def _enough_scans(layout: Layout, scans: list[Scan], ended: bool) -> bool:
    """Every channel must be there; and the last pass over the lightness, unless the file says it is whole."""
    ids = layout.components[::3]
    firsts = [scan for scan in scans if scan.coefficients.start == 0 or not layout.progressive]
    if sum(len(scan.components) for scan in firsts) < len(ids):
        return False
    passes = [scan for scan in scans if scan.components == ids[:1] and scan.coefficients.start > 0]
    finished = any(scan.dropped_bits == 0 and 63 in scan.coefficients for scan in passes)
    return not layout.progressive or finished or (ended and bool(passes))


def _pieces(
    file: FileView, layout: Layout, preamble: bytes, spans: list[range], ending: bytes
) -> Iterable[bytes]:
    pieces = itertools.chain([preamble], _stretches(file, spans), [ending])
    return [b"".join(pieces)] if layout.arithmetic else pieces  # That decoder cannot wait for more.


def _stretches(file: FileView, spans: list[range]) -> Iterator[bytes]:
    for span in spans:
        for offset in span[::_STRETCH_BYTES]:
            yield file.at(offset, min(_STRETCH_BYTES, span.stop - offset))


def _without_filler(file: FileView) -> FileView:
    """A broken-off copy may be padded to its full length, and the padding would decode as noise."""
    stop = file.size
    if file.at(stop - 2, 2) == END:
        return file
    while stop > 0:
        start = max(0, stop - _STRETCH_BYTES)
        stop = start + len(file.at(start, stop - start).rstrip(b"\0\xff"))
        if stop > start:
            break
    return file.part(range(stop))


def _refuse_holes(file: FileView, layout: Layout) -> None:
    """A failing disk or an unfinished download leaves runs of zeros, which would decode as noise."""
    start = layout.scan.stop
    probes = (start + (file.size - start) * eighth // 8 for eighth in (1, 3, 5, 7))
    if layout.lossless or all(file.at(offset, len(_HOLE)) != _HOLE for offset in probes):
        return
    stop = max((scan.stop for scan in markers.scans(file, layout)), default=start)
    stretches = _stretches(file, [range(start, stop)])
    zeros = len(_HOLE) * sum(stretch.count(_HOLE) for stretch in stretches)
    flat = layout.block_count(layout.size) * _FLAT_BLOCK_BITS / 8
    if zeros > max(flat, (stop - start) * (1 - _LEAST_ROWS)):
        raise CorruptError("the JPEG file is damaged: more than a quarter of its pixel data is blank")


def _loads(image: _Stream) -> bool:
    """Decode what can be decoded, and say whether that was all."""
    try:
        image.load()
    except OSError:
        image.tile = []
        return False
    return True


def _as_far_as_it_goes(image: _Stream) -> _Stream:
    _loads(image)
    return image


def _is_mid_grey(image: Image.Image, place: Size) -> bool:
    return all(126 <= level <= 129 for level in image.crop((*place, place[0] + 1, place[1] + 1)).tobytes())
