"""Members and objects that are read where they lie, as a video is, and never held whole."""

import bisect
import zlib
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from indexer.disk.files import RangeFile
from indexer.disk.paths import Stamp
from indexer.report.units import MB
from indexer.sources import BadDataError, Extent

MEMORY = 40 * MB  # The marks of a deflated member, its latest pieces, and a store's block.
_PIECE, _PACKED_PIECE = MB, MB // 16
_MOST_MARKS, _PIECES_KEPT = 200, 4


class _Mark(NamedTuple):
    """A place from which unpacking can go on."""

    unpacked: int
    packed: int
    crc: int
    state: "zlib._Decompress"


class FileInPlace(RangeFile):
    """It owns `outer`. `meanwhile` is called for each piece that is read of it, and may raise."""

    def __init__(self, outer: BinaryIO, extent: Extent, stamp: Stamp, meanwhile: Callable[[], None]) -> None:
        self._outer, self._extent, self.stamp, self._meanwhile = outer, extent, stamp, meanwhile
        self.size, self._summed, self._crc = stamp.size, 0, 0
        self._latest = _Mark(0, 0, 0, zlib.decompressobj(-zlib.MAX_WBITS))
        self._marks = [self._latest._replace(state=self._latest.state.copy())]
        self._pieces: dict[int, bytes] = {}

    def at(self, start: int, count: int) -> bytes:
        stop = start + count
        if not self._extent.is_deflated:
            return self._checked(start, self._packed(start, count))
        starts = range(start - start % _PIECE, stop, _PIECE)
        return b"".join(self._piece(at)[max(0, start - at) : stop - at] for at in starts)

    def _checked(self, start: int, data: bytes) -> bytes:
        """A stored member's checksum is known once all of it has been read in order."""
        if self._extent.crc is not None and start <= self._summed < start + len(data):
            self._crc, self._summed = zlib.crc32(data[self._summed - start :], self._crc), start + len(data)
            if self._summed == self.size:
                self._require(self._crc)
        return data

    def _require(self, crc: int) -> None:
        if crc != self._extent.crc:
            raise BadDataError("corrupt", "what it unpacks to has not the checksum that the zip gives")

    def _packed(self, start: int, count: int) -> bytes:
        span = self._extent.span[start : start + count]
        self._outer.seek(span.start)
        data = self._outer.read(len(span))
        self._meanwhile()
        return data

    def _piece(self, start: int) -> bytes:
        """Deflate can be unpacked only onwards, so going back starts from the last mark before."""
        if start not in self._pieces:
            mark = self._marks[bisect.bisect(self._marks, start, key=lambda mark: mark.unpacked) - 1]
            if not mark.unpacked <= self._latest.unpacked <= start:
                self._latest = mark._replace(state=mark.state.copy())
            while self._latest.unpacked <= start:
                self._unpack()
        return self._pieces[start]

    def _unpack(self) -> None:
        start, packed, crc, state = self._latest
        piece, wanted = bytearray(), min(_PIECE, self.size - start)
        while len(piece) < wanted:
            data = self._packed(packed, _PACKED_PIECE)
            try:
                more = state.decompress(data, wanted - len(piece))
            except zlib.error as error:
                raise BadDataError("corrupt", f"its packed data in the zip is damaged ({error})") from None
            piece, packed = piece + more, packed + len(data) - len(state.unconsumed_tail)
            if len(piece) < wanted and (state.eof or not (data or more)):
                raise BadDataError("corrupt", "its packed data in the zip is damaged (it ends early)")
        self._latest = latest = _Mark(start + wanted, packed, zlib.crc32(piece, crc), state)
        if latest.unpacked == self.size:
            self._require(latest.crc)
        if latest.unpacked - self._marks[-1].unpacked > self.size // _MOST_MARKS:
            self._marks.append(latest._replace(state=state.copy()))
        self._pieces.pop(start, None)
        self._pieces[start] = bytes(piece)
        if len(self._pieces) > _PIECES_KEPT:
            del self._pieces[next(iter(self._pieces))]

    def close(self) -> None:
        self._outer.close()
        super().close()
