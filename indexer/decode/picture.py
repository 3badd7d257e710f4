"""A picture whose header has been read: its facts, its cost, and its pixels on request."""

from __future__ import annotations

import errno
import io
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from indexer.decode.errors import CorruptError, DecodeError, classify, is_our_bug
from indexer.decode.fileview import FileView
from indexer.decode.formats import HEAD_BYTES, Header, Route, sniff
from indexer.decode.geometry import Size, Target, turned
from indexer.decode.metadata import Metadata
from indexer.disk.files import hashed
from indexer.report.units import MB
from indexer.spec.frame import Frame
from indexer.workers import platform

if TYPE_CHECKING:
    from PIL import Image

T = TypeVar("T")

_OVERHEAD = 6 * MB  # Colour transforms, the interpreter's own growth, and gaps in the heap.
_FINISHING_BYTES = 16  # For each pixel drawn: copies made while converting, turning and packing.
_PREVIEW_QUALITY = 85
_SKETCH_SIZE = (16, 16)


class Picture:
    """Made by `inspect`. The file must stay open while this is in use."""

    def __init__(self, file: FileView, header: Header, target: Target) -> None:
        self._file, self._header, self._target = file, header, target
        self.format = header.format
        self.turn: int | None = None  # An EXIF orientation that a sidecar adds to the file's own.
        self.cost = self._cost(self._first_route(target), target)

    @property
    def size(self) -> Size:
        """Upright. A video knows which way is up only once a frame is drawn."""
        return turned(turned(self._header.size, self._header.orientation), self.turn or 1)

    @property
    def width(self) -> int:
        return self.size[0]

    @property
    def height(self) -> int:
        return self.size[1]

    @property
    def duration_ms(self) -> int | None:
        """A video's length. If its header says too little, this is right only after the last moment."""
        return self._header.video.duration_ms if self._header.video else None

    @property
    def metadata(self) -> Metadata:
        return self._header.metadata

    @property
    def taken(self) -> str | None:
        return self.metadata.taken

    def pixels(self) -> bytes:
        """The model's input: `frame.byte_count` bytes of sRGB."""
        from indexer.decode.render import pad

        return pad(self._draw(self._target), self._target.frame).tobytes()

    def sketch(self, pixels: bytes) -> bytes:
        return sketch(pixels, self._target.frame)

    def digest(self, meanwhile: Callable[[], None]) -> bytes:
        return hashed(self._file.file, None, meanwhile).digest()

    def sharpness(self, pixels: bytes) -> float:
        """Of what `pixels` gave."""
        from indexer.decode.sharpness import measure

        return measure(pixels, self._target.frame, self.size)

    def moments(self, alive: Callable[[], None]) -> Iterator[tuple[int, bytes | None]]:
        """A video's times in milliseconds, with pixels where it is worth a vector. One at least has them.

        `alive` is called for each packet that is read or decoded.
        """
        from indexer.decode.render import pad

        assert self._header.video
        _require_memory(self._header.video.frames_cost)  # The container has taken its part.
        chosen = self._header.video.moments(self._target, alive)
        while moment := _guarded(lambda: next(chosen, None), self._file, self.format):
            at_ms, image = moment
            yield at_ms, pad(image, self._target.frame).tobytes() if image else None

    def preview_cost(self, longest_side: int) -> int:
        target = self._preview_target(longest_side)
        return self._cost(self._first_route(target), target)

    def drawn(self, longest_side: int) -> Image.Image:
        """The whole picture: upright, sRGB, never enlarged."""
        return self._draw(self._preview_target(longest_side))

    def preview(self, longest_side: int) -> bytes:
        """The same as a JPEG without metadata."""
        image = self.drawn(longest_side)
        image.info.clear()
        encoded = io.BytesIO()
        try:
            image.save(encoded, "JPEG", quality=_PREVIEW_QUALITY)
        except OSError as error:  # Sound pixels, written to memory: nothing else can go wrong.
            raise MemoryError(str(error)) from None
        return encoded.getvalue()

    def _preview_target(self, longest_side: int) -> Target:
        side = min(longest_side, max(self.width, self.height))
        return Target(Frame(side, side, "longest"), shortcuts=True, preview=True)

    def _first_route(self, target: Target) -> Route:
        return _guarded(lambda: next(iter(self._header.routes(target))), self._file, self.format)

    def _cost(self, route: Route, target: Target) -> int:
        drawn = target.window(self._header.size, 1).size if target.preview else target.frame[:2]
        return route.cost + drawn[0] * drawn[1] * _FINISHING_BYTES + _OVERHEAD

    def _draw(self, target: Target) -> Image.Image:
        if not self.turn:
            return self._draw_unturned(target)
        from indexer.decode.render import turn

        width, height = turned(target.frame[:2], self.turn)
        frame = target.frame._replace(width=width, height=height)
        return turn(self._draw_unturned(target._replace(frame=frame)), self.turn)

    def _draw_unturned(self, target: Target) -> Image.Image:
        def first_that_works() -> Image.Image:
            cause: DecodeError = CorruptError("the file holds no picture")
            bug: Exception | None = None
            for route in self._header.routes(target):
                if not target.preview:  # So that after a `MemoryError`, `cost` says what would do.
                    self.cost = max(self.cost, self._cost(route, target))
                _require_memory(route.cost + _OVERHEAD // 2)
                try:
                    return _guarded(route.draw, self._file, self.format)
                except DecodeError as error:
                    cause = type(error)(*error.args)  # Without the traceback, which holds the pixels.
                except Exception as error:
                    if not is_our_bug(error):
                        raise
                    traceback.clear_frames(error.__traceback__)
                    bug = error
            raise bug or cause

        return _guarded(first_that_works, self._file, self.format)


def inspect(
    file: BinaryIO,
    frame: Frame,
    *,
    full_quality: bool = False,
    videos: bool = False,
    at_ms: int | None = None,
    turn: int | None = None,
) -> Picture:
    """Read a picture's header. Raises `DecodeError`, `MemoryError`, or the file's own `OSError`.

    With `videos`, one of those is a picture too: its frame at `at_ms`, or else one near its start.
    """
    view = FileView(file)
    format = sniff(view.at(0, HEAD_BYTES), videos=videos)
    header: Header = _guarded(lambda: format.reader().read_header(view, format.name), view, format.name)
    if min(header.size) < 1:
        raise CorruptError(f"the {format.name} header gives a size of {header.size[0]}×{header.size[1]}")
    if header.video and at_ms is not None:
        header.video.at_ms = at_ms
    picture = Picture(view, header, Target(frame, shortcuts=not full_quality))
    picture.turn = turn
    return picture


def sketch(pixels: bytes, frame: Frame) -> bytes:
    """A 16×16 grey version of a model's input, which tells near duplicates from look-alikes."""
    from PIL import Image

    grey = Image.frombytes("RGB", (frame.width, frame.height), pixels).convert("L")
    if frame.width % 16 == frame.height % 16 == 0:
        return grey.reduce((frame.width // 16, frame.height // 16)).tobytes()
    return grey.resize(_SKETCH_SIZE, Image.Resampling.BOX).tobytes()


def probe_picture() -> bytes:
    """A small JPEG that is known to be good."""
    from PIL import Image

    ramp = Image.linear_gradient("L")
    encoded = io.BytesIO()
    Image.merge("RGB", (ramp, Image.radial_gradient("L"), ramp.rotate(90))).save(encoded, "JPEG")
    return encoded.getvalue()


def _guarded(work: Callable[[], T], file: FileView, format_name: str) -> T:
    """Run library code quietly, and let out only the errors that `inspect` names, and our own bugs."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = work()
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.ENOMEM):
            raise  # From a library that reads the file by itself.
        if not file.failures:
            if is_our_bug(error):
                raise  # It ends the decoder, so a control tells whether it hits this file alone.
            verdict = classify(error, format_name)
            if isinstance(error, ImportError) and not isinstance(verdict, MemoryError):
                raise  # A broken installation is not the file's fault.
            raise verdict from None
    if file.failures:
        raise file.failures[0]
    return result


def _require_memory(count: int) -> None:
    """Ask for the memory first: short of it, some libraries abort and others call the file damaged."""
    try:
        platform.try_allocating(count)
    except (OSError, OverflowError, MemoryError):
        raise MemoryError(f"decoding needs {count // MB} MB") from None
