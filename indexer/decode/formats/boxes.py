"""The boxes of ISO base media files: HEIF, AVIF, and JPEG XL's container."""

from collections.abc import Iterator

from indexer.decode.errors import CorruptError
from indexer.decode.fileview import FileView

_MOST_BOXES = 1000


def top_level(file: FileView) -> Iterator[tuple[bytes, range]]:
    """Each box's type and the place of its content, as declared: it may reach past the file's end."""
    offset = 0
    for _ in range(_MOST_BOXES):
        head = file.at(offset, 16)
        length, start = int.from_bytes(head[:4]), offset + 8
        if length == 1:
            length, start = int.from_bytes(head[8:]), offset + 16
        stop = offset + length if length else file.size
        if len(head) < 8 or stop < start:
            return
        yield head[4:8], range(start, stop)
        offset = stop


def require_media(file: FileView, name: str) -> None:
    """A thumbnail near the start would otherwise stand in for a picture that is missing."""
    if any(kind in (b"meta", b"mdat") and span.stop > file.size for kind, span in top_level(file)):
        raise CorruptError(f"the {name} file is cut short")
