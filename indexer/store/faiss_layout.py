"""The bytes around the vectors in two kinds of FAISS file.

FAISS can only write an index that is whole in memory, and trusts every header that it reads.
"""

import struct

_FP16 = 4


def _common(kind: bytes, dimensions: int, count: int) -> bytes:
    unused, is_trained, inner_product = 1 << 20, True, 0
    return struct.pack("<4siqqq?i", kind, dimensions, count, unused, unused, is_trained, inner_product)


def flat_header(dimensions: int, count: int) -> bytes:
    """Of an `IndexFlatIP`. The fp32 rows follow, and end the file."""
    return _common(b"IxFI", dimensions, count) + struct.pack("<Q", count * dimensions)


def segment_header(dimensions: int, count: int) -> bytes:
    """Of an `IndexIDMap` over fp16. The rows follow, then their count and their ids, all as int64."""
    quantizer = struct.pack("<iifQQQ", _FP16, 0, 0, dimensions, 2 * dimensions, 0)
    codes = struct.pack("<Q", 2 * dimensions * count)
    return _common(b"IxMp", dimensions, count) + _common(b"IxSQ", dimensions, count) + quantizer + codes
