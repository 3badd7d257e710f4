"""JPEG."""

import math
from collections.abc import Iterator

from PIL import Image, JpegImagePlugin  # noqa: F401

from indexer.decode import render
from indexer.decode.errors import CorruptError
from indexer.decode.fileview import FileView
from indexer.decode.formats.jpeg_markers import END, parse_header
from indexer.decode.geometry import Target
from indexer.decode.source import MB, Route, Source
from indexer.decode.tags import exif_in


def read_header(file: FileView, name: str) -> Source:
    header = parse_header(file)
    exif = exif_in(header.exif)

    def routes(target: Target) -> Iterator[Route]:
        window = target.window(header.size, exif.orientation)
        scale = next((s for s in (8, 4, 2) if target.shortcuts and min(window.steps) >= s), 1)
        size = math.ceil(header.size[0] / scale), math.ceil(header.size[1] / scale)
        window = window.within((0, 0), (scale, scale))

        def draw() -> Image.Image:
            data = header.opening(header.size) + file.at(header.scan.start, file.size) + END
            raw = "CMYK;I" if header.mode == "CMYK" else header.mode
            image = Image.frombytes(header.mode, size, data, "jpeg", raw, "", scale, 0)
            if len(data) < 1000 + header.block_count(header.size) // 8 and size[0] > 100:
                raise CorruptError("the JPEG file is cut short")
            return render.render(image, window, target, header.profile)

        held = 0 if header.single_scan else 128 * header.block_count(header.size)
        cost = (
            3 * file.size + held + render.image_cost(size, "RGB") + render.render_cost(size, window, target)
        )
        yield Route(cost + MB, scale == 1, draw)

    return Source(name, header.size, exif.orientation, exif.taken, routes)
