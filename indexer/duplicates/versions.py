"""What the files of two look-alikes show: which is better, and whether both are originals.

`provenance` and `fine_sketch` parse a file, so they run only in a decoder.
"""

import contextlib
import errno
import functools
import io
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from indexer import decode
from indexer.decode.decoder import Needs
from indexer.decode.metadata import Metadata
from indexer.disk.paths import Stamp
from indexer.sources.opener import stamp_now
from indexer.spec.frame import Frame

if TYPE_CHECKING:
    from indexer.store.lookup import StoredFile

FINE_SIDE = 64
# A cell is the mean of many pixels, so it resolves a fraction of a grey level. A small picture needs fewer.
_LARGE, _SMALL = (Frame(step * FINE_SIDE, step * FINE_SIDE, "squash") for step in (8, 4))
_TINT = 3  # Levels between the channels of a picture that still counts as grey.
_FINE_QUALITY = 85  # Cameras save at this or better.


class Provenance(NamedTuple):
    """What a header shows of who wrote the file."""

    format: str
    metadata: Metadata
    jpeg_quality: int | None = None  # On libjpeg's scale. None for other tables, such as most cameras have.
    has_jfif: bool = False  # Libraries write this segment, and few cameras do.


class FineSketch(NamedTuple):
    """The whole picture, where the index's sketch has only its centre."""

    cells: bytes  # FINE_SIDE² grey levels, as native floats.
    is_grey: bool
    colours: bytes  # 4 × 4 cells of RGB.


class Version(NamedTuple):
    """One content of a picture."""

    file: "StoredFile"  # The best of the files that hold it.
    header: Provenance | None  # None if no file could be read as it was indexed.

    @property
    def subsecond(self) -> float | None:
        return self.header.metadata.subsecond if self.header else None

    @property
    def is_raw(self) -> bool:
        return self.header is not None and self.header.format == "RAW"

    @property
    def is_edited(self) -> bool:
        return self.header is not None and self.header.metadata.is_edited

    @property
    def is_from_camera(self) -> bool:
        """It names a camera, and shows no sign of an editor or of another size."""
        if self.header is None or self.is_raw:
            return self.is_raw
        facts, size = self.header.metadata, (self.file.width, self.file.height)
        is_resized = facts.stated_size not in (None, size, size[::-1])
        return bool(facts.make or facts.model) and not self.is_edited and not is_resized

    @property
    def encoding(self) -> Hashable:
        """What the frames of one series share, and a new save nearly always changes."""
        if self.header is None:
            return None
        return self.file.width, self.file.height, self.header.format, self.header.jpeg_quality, self.is_edited

    @property
    def size_if_telling(self) -> int:
        """Its bytes, where nothing else shows how hard it was compressed. Otherwise 0."""
        return 0 if self.is_from_camera or (self.header and self.header.jpeg_quality) else self.file.size

    def rank(self, *, is_grey: bool = False) -> tuple[object, ...]:
        """Lowest is best. Copying loses maker notes and colour, and never adds them."""
        file, header = self
        pixels = file.width * file.height
        if header is None or not self.is_from_camera:
            return True, is_grey, -pixels, file.taken is None, -file.size, file.path
        has_notes, quality = header.metadata.has_maker_notes, header.jpeg_quality
        saved_again = header.format not in ("RAW", "HEIF", "JPEG"), header.has_jfif, quality is not None
        # Some phones' own files show one of these signs, so a sign outweighs size only against a file that
        # has none, and maker notes too.
        losses = not self.is_raw, not has_notes, is_grey, not has_notes or any(saved_again)
        is_rough = quality is not None and quality < _FINE_QUALITY
        has_software = header.metadata.software is not None
        return (
            False,
            losses,
            -pixels,
            saved_again,
            has_software,
            is_rough,
            file.mtime_ns,
            -file.size,
            file.path,
        )


def are_other_shots(one: Version, other: Version) -> bool:
    """Of two whose dates do not differ."""
    if None not in (one.subsecond, other.subsecond) and one.subsecond != other.subsecond:
        return True
    # The index's sketch shows only the centre, so the shapes must agree, to the rounding of the smaller.
    a, b = one.file, other.file
    slack = 1.5 / min(a.width, a.height, b.width, b.height) + 0.005
    return abs(a.width * b.height / (a.height * b.width) - 1) > slack


def may_be_two_originals(one: Version, other: Version) -> bool:
    """Whatever their pictures show."""
    if one.header and other.header:
        if not (one.is_from_camera and other.is_from_camera):
            return False
        notes = {one.header.metadata.maker_notes_checksum, other.header.metadata.maker_notes_checksum}
        return one.is_raw or other.is_raw or len(notes - {None}) > 1
    a, b = one.file, other.file
    if not 0.95 < a.width / b.width < 1.05:  # A RAW is a few pixels wider than its JPEG.
        return False
    return bool(a.taken and b.taken) or ((a.offline or b.offline) and 0.8 < a.size / b.size < 1.25)


def provenance(is_as_indexed: Callable[[Stamp], bool], file: BinaryIO, _allowance: int) -> Provenance:
    from PIL import JpegImagePlugin

    with _as_indexed(file, is_as_indexed) as picture:
        file.seek(0)
        try:
            jpeg = JpegImagePlugin.JpegImageFile(file)
        except (SyntaxError, OSError, ValueError):  # Another format, or a JPEG that only libvips reads.
            return Provenance(picture.format, picture.metadata)
        quality = _qualities().get(tuple(jpeg.quantization.get(0, ())))
        return Provenance(picture.format, picture.metadata, quality, "jfif" in jpeg.info)


def fine_sketch(is_as_indexed: Callable[[Stamp], bool], file: BinaryIO, allowance: int) -> FineSketch | Needs:
    from PIL import Image, ImageChops

    with _as_indexed(file, is_as_indexed) as picture:
        frame = _SMALL if min(picture.width, picture.height) < _LARGE.width else _LARGE
        if frame is _SMALL:
            picture = decode.inspect(file, frame)
        if picture.cost > allowance:
            return Needs(picture.cost)
        image = Image.frombytes("RGB", (frame.width, frame.height), picture.pixels())
    step = frame.width // FINE_SIDE
    red, green, blue = image.reduce(step).split()
    is_grey = not any(any(ImageChops.difference(green, one).histogram()[_TINT + 1 :]) for one in (red, blue))
    return FineSketch(
        image.convert("F").reduce(step).tobytes(), is_grey, image.reduce(frame.width // 4).tobytes()
    )


@contextlib.contextmanager
def _as_indexed(file: BinaryIO, is_as_indexed: Callable[[Stamp], bool]) -> Iterator[decode.Picture]:
    def check() -> None:
        if not is_as_indexed(stamp_now(file, by_name=True)):
            raise OSError(errno.ESTALE, "it has changed since the last build")

    check()
    yield decode.inspect(file, _LARGE)
    check()


@functools.cache
def _qualities() -> dict[tuple[int, ...], int]:
    """libjpeg's quality settings, by the luminance table that each gives."""
    from PIL import Image, JpegImagePlugin

    found = {}
    for quality in range(1, 101):
        Image.new("L", (1, 1)).save(file := io.BytesIO(), "JPEG", quality=quality)
        file.seek(0)
        found[tuple(JpegImagePlugin.JpegImageFile(file).quantization[0])] = quality
    return found
