"""JPEG 2000, through Pillow. The format holds each picture at half, quarter and smaller sizes too."""

import math
import re
import struct
from collections.abc import Iterator

from PIL import Image
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from indexer.decode import render
from indexer.decode.containers import XMP_UUID, boxes
from indexer.decode.fileview import FileView
from indexer.decode.formats import Header, Route, plain
from indexer.decode.geometry import Target
from indexer.decode.metadata import Description, describe
from indexer.report.units import MB

_CODEC = plain.Codec(Jpeg2KImageFile)
_SAMPLE_BYTES = 8  # OpenJPEG's 32-bit samples, and the tile that it hands over.
# The boxes that hold metadata, by their UUIDs.
_EXIF = b"JpgTiffExif->JP2", bytes.fromhex("0537cdab9d0c4431a72afa561f2a113e")
_XMP = (XMP_UUID,)
_IPTC = bytes.fromhex("33c7a4d2b81d4723a0baf1a3e097ad38"), bytes.fromhex("09a14e97c0b442e0bebf36df6f0ce36f")


def read_header(file: FileView, name: str) -> Header:
    header = plain.open_image(file, _CODEC)
    size, channels = header.size, len(header.getbands())
    head = file.at(0, MB)
    about = _describe(file)
    profile = _profile(head) or about.profile
    coding = re.search(rb"\xff\x4f\xff\x51.*?\xff\x52\0.{6}(.)", head, re.DOTALL)
    levels = coding[1][0] if coding else 0

    def route(target: Target, halvings: int) -> Route:
        scale = 1 << halvings
        small = math.ceil(size[0] / scale), math.ceil(size[1] / scale)
        window = target.window(size, about.orientation).within((0, 0), (scale, scale))

        def draw() -> Image.Image:
            image = plain.open_image(file, _CODEC)
            if halvings:
                image.reduce = halvings  # type: ignore[assignment, method-assign]
            image.load()
            return render.render(image, window, profile)

        codec = channels * (_SAMPLE_BYTES * math.prod(small) + math.prod(size) // 2) + 3 * file.size + 4 * MB
        cost = codec + render.image_cost(small, "RGB") + render.render_cost(small, window)
        return Route(cost, draw)

    def routes(target: Target) -> Iterator[Route]:
        steps = min(target.window(size, about.orientation).steps) if target.shortcuts else 1
        most = min(levels, int(math.log2(max(1, steps / 2))))
        # Pillow rounds a reduced size to the nearest and OpenJPEG rounds it up, so they must agree.
        fitting = (n for n in range(most, 0, -1) if all(-side % (1 << n) <= 1 << n - 1 for side in size))
        if halvings := next(fitting, 0):
            yield route(target, halvings)
        yield route(target, 0)

    return Header(name, size, about.orientation, about.metadata, routes)


def _describe(file: FileView) -> Description:
    found = {file.at(span.start, 16): span[16:] for kind, span in boxes(file) if kind == b"uuid"}
    spans = (next(filter(None, map(found.get, names)), range(0)) for names in (_EXIF, _XMP, _IPTC))
    exif, xmp, iptc = map(file.block, spans)
    return describe(exif, xmp, iptc)


def _profile(head: bytes) -> bytes | None:
    if not (box := re.search(rb"(....)colr[\x02\x03]..", head[:4096], re.DOTALL)):
        return None
    return head[box.end() : box.start() + struct.unpack(">I", box[1])[0]]
