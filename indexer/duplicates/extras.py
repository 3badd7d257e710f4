"""What a near copy has that the best copy lacks. `inside` parses a file, so it runs only in a decoder."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO

from indexer.decode.metadata import Metadata
from indexer.disk.paths import Stamp
from indexer.duplicates.versions import Version
from indexer.report.units import MB

_WRITTEN = {"rating": "stars", "title": "a title", "caption": "a caption", "position": "a position"}
_WRITTEN |= {"location": "a place"}
_BY_FORMAT = {"RAW": "raw data", "PSD": "layers"}
_WITH_FRAMES = ("WEBP", "GIF", "PNG", "TIFF", "AVIF")
_CLIP = re.compile(rb"(?s)\0\0\0.ftyp(?:mp4[12]|iso[m2-6]|qt  |avc1)")  # As a motion photo has one appended.
_COLOUR_LEVELS = 4  # In the mean of a sixteenth of the picture, which compressing and resizing hardly move.


def in_headers(copy: Version, best: Version) -> Iterator[str]:
    if copy.file.width * copy.file.height > best.file.width * best.file.height:
        yield "more pixels"
    if copy.file.taken and not best.file.taken:
        yield "a date"
    if copy.header is None:
        return
    own, other = (
        copy.header.metadata.annotations,
        (best.header.metadata if best.header else Metadata()).annotations,
    )
    if set(own.keywords or ()) - set(other.keywords or ()):
        yield "keywords"
    if set(own.people or ()) - set(other.people or ()):
        yield "people"
    for field, words in _WRITTEN.items():
        if getattr(own, field) and getattr(own, field) != getattr(other, field):
            yield words
    if copy.header.format in _BY_FORMAT.keys() - {best.header and best.header.format}:
        yield _BY_FORMAT[copy.header.format]


def colours_differ(one: bytes, other: bytes) -> bool:
    return any(abs(a - b) > _COLOUR_LEVELS for a, b in zip(one, other, strict=True))


def inside(_is_as_indexed: Callable[[Stamp], bool], file: BinaryIO, _allowance: int) -> list[str]:
    """What the file holds beside its first picture."""
    from PIL import Image

    found = []
    file.seek(0)
    with contextlib.suppress(OSError, ValueError, Image.DecompressionBombError):  # Not one of these formats.
        if getattr(Image.open(file, formats=_WITH_FRAMES), "is_animated", False):
            found.append("more frames or pages")
    file.seek(1)  # A HEIC starts as a clip does.
    piece = b""
    while more := file.read(MB):
        if _CLIP.search(piece := piece[-16:] + more):
            return [*found, "a motion clip"]
    return found
