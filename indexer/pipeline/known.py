"""Which contents may already have a vector: a Bloom filter that a pipeline's decoders share.

What it lacks is certainly new, and is decoded without a word. What it holds is asked about. So a wrong bit
costs a question or a needless decode, and never a wrong row.
"""

import mmap
import struct

from indexer.report.units import MB

_PLACES = struct.Struct("<3I")  # A digest is as good as random, so its first bytes are the three hashes.
_DIGEST_BYTES = 32
_LEAST_BYTES, _MOST_BYTES = 4 * MB, 32 * MB  # One false answer in 100 at 2.7 and at 21 million contents.


def empty(room_for: int) -> bytearray:
    return bytearray(min(max(1 << (2 * room_for).bit_length(), _LEAST_BYTES), _MOST_BYTES))


class KnownContents:
    def __init__(self, bits: bytearray | mmap.mmap) -> None:
        self.bits, self._mask = bits, 8 * len(bits) - 1

    def add(self, digest: bytes) -> bool:
        """True if it was certainly new."""
        bits, is_new = self.bits, False
        for place in _PLACES.unpack_from(digest):
            byte, bit = (place & self._mask) >> 3, 1 << (place & 7)
            if not bits[byte] & bit:
                bits[byte] |= bit
                is_new = True
        return is_new

    def add_all(self, digests: bytes) -> None:
        """Takes them one after another."""
        import numpy as np

        places = np.frombuffer(digests, "<u4").reshape(-1, _DIGEST_BYTES // 4)[:, :3].ravel() & self._mask
        np.bitwise_or.at(
            np.frombuffer(self.bits, np.uint8), places >> 3, (1 << (places & 7)).astype(np.uint8)
        )
