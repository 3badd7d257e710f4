"""The photo as the libraries see it."""

import io
from collections.abc import Sequence
from typing import BinaryIO, cast

from indexer.disk.files import RangeFile

MOST_METADATA = 4 << 20


class FileView(RangeFile):
    """Byte ranges of an open file, joined into a file of their own.

    A wild offset or length from a damaged header never reaches the system, so an `OSError` is always the
    storage's. It is kept in `failures`, because libraries swallow it or call the file damaged.
    """

    def __init__(self, file: BinaryIO, ranges: Sequence[range] | None = None) -> None:
        self.file = file
        self.failures: list[OSError] = []
        self._ranges = [range(file.seek(0, io.SEEK_END))] if ranges is None else ranges
        self.size = sum(map(len, self._ranges))

    def part(self, *ranges: range) -> "FileView":
        """A view of these ranges of this view."""
        view = FileView(
            cast(BinaryIO, self), [range(span.start, min(span.stop, self.size)) for span in ranges]
        )
        view.failures = self.failures
        return view

    def at(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes from `offset`."""
        if 0 <= offset < offset + count <= len(self._ranges[0]):
            return self._fetch(self._ranges[0].start + offset, count)
        pieces = []
        for span in self._ranges:
            if count > 0 and 0 <= offset < len(span):
                wanted = min(count, len(span) - offset)
                pieces.append(self._fetch(span.start + offset, wanted))
                offset, count = offset + wanted, count - wanted
            offset -= len(span)
        return b"".join(pieces)

    def block(self, span: range) -> bytes:
        """A piece of metadata, cut short if it is absurdly long."""
        return self.at(span.start, min(span.stop - span.start, MOST_METADATA))

    @property
    def copy_cost(self) -> int:
        """The memory that reading it all takes: none for a file that is in memory already."""
        return 0 if isinstance(self.file, io.BytesIO) else self.size

    def _fetch(self, offset: int, count: int) -> bytes:
        try:
            if isinstance(self.file, FileView):
                return self.file.at(offset, count)
            self.file.seek(offset)
            return self.file.read(count)
        except OSError as error:
            self.failures.append(error)
            raise

    def close(self) -> None:
        """The file belongs to the caller, and a second library may need it after the first."""
