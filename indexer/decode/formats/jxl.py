"""JPEG XL. The plugin decodes as it opens, so the size is read from the header here."""

import io
from collections.abc import Iterator

import pillow_jxl
from PIL import Image

from indexer.decode import render
from indexer.decode.errors import CorruptError
from indexer.decode.fileview import FileView
from indexer.decode.formats import boxes, jpeg
from indexer.decode.geometry import Size, Target, turned
from indexer.decode.source import MB, Route, Source
from indexer.decode.tags import exif_in

_SIGNATURE = b"\xff\x0a"
_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
_BYTES_A_PIXEL = 48


def read_header(file: FileView, name: str) -> Source:
    stored, orientation = _parse(_codestream_start(file))
    size = turned(stored, orientation)  # libjxl turns the picture. The EXIF orientation only repeats that.

    def draw(target: Target) -> Image.Image:
        is_jpeg, info, data, profile, metadata = pillow_jxl.Decoder(num_threads=0)(file.at(0, file.size))
        if is_jpeg:  # A recompressed JPEG comes back as the original file.
            original = FileView(io.BytesIO(data))
            header = jpeg.parse(original)
            source.taken = exif_in(header.exif).taken
            return jpeg.route(original, header, orientation, target._replace(shortcuts=False)).draw()
        source.taken = next((exif_in(box.data).taken for box in metadata if box.box_type == b"Exif"), None)
        image = Image.frombytes(info.mode.replace("F;16", "F"), (info.width, info.height), data)
        return render.render(image, target.window(image.size, 1), target, profile)

    def routes(target: Target) -> Iterator[Route]:
        window = target.window(size, 1)
        cost = _BYTES_A_PIXEL * size[0] * size[1] + 4 * file.size + render.render_cost(size, window, target)
        yield Route(cost + 16 * MB, render.scales_exactly(window, target), lambda: draw(target))

    source = Source(name, size, 1, None, routes)
    return source


def _codestream_start(file: FileView) -> bytes:
    if file.at(0, 2) == _SIGNATURE:
        return file.at(0, 32)
    start = b""
    for kind, span in boxes.top_level(file):
        if kind in (b"jxlc", b"jxlp"):
            content = span[4:] if kind == b"jxlp" else span  # Parts are numbered.
            start += file.at(content.start, min(32, content.stop - content.start))
        if len(start) >= 32:
            break
    if not start.startswith(_SIGNATURE):
        raise CorruptError("the JPEG XL file has no pixel data")
    return start


def _parse(codestream: bytes) -> tuple[Size, int]:
    """The stored size and the orientation, which open the codestream as packed bits."""
    bits = int.from_bytes(codestream[2:], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height = side()
    ratio = _RATIOS.get(take(3))
    width = height * ratio[0] // ratio[1] if ratio else side()
    has_extra_fields = not take(1) and take(1)
    return (width, height), take(3) + 1 if has_extra_fields else 1
