"""ICC profiles for colour spaces that HEIF, AVIF and PNG name by number (ITU-T H.273 code points)."""

import functools
import math
import struct
from collections.abc import Callable

_D50 = (0.9642, 1.0, 0.8249)
# Red, green and blue in XYZ under D50.
_BT709 = ((0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141))
_BT2020 = ((0.6735, 0.2790, -0.0019), (0.1657, 0.6753, 0.0300), (0.1250, 0.0456, 0.7969))
_P3 = ((0.5151, 0.2412, -0.0010), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841))
_PRIMARIES = {9: _BT2020, 11: _P3, 12: _P3}
_PAPER_WHITE = 203  # cd/m², where HDR pictures put a white surface.
_KNEE = 0.6


def _srgb(signal: float) -> float:
    return signal / 12.92 if signal <= 0.04045 else math.pow((signal + 0.055) / 1.055, 2.4)


def _pq(signal: float) -> float:
    root = math.pow(signal, 1 / 78.84375)
    light = 10_000 * math.pow(max(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root), 1 / 0.1593017578125)
    return _roll_off(light / _PAPER_WHITE)


def _hlg(signal: float) -> float:
    scene = (
        signal**2 / 3 if signal <= 0.5 else (math.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    )
    return _roll_off(1000 * math.pow(scene, 1.2) / _PAPER_WHITE)


def _roll_off(light: float) -> float:
    """Keep the midtones as they are, and bend the highlights so that they never clip."""
    excess = light - _KNEE
    return light if excess <= 0 else _KNEE + (1 - _KNEE) * excess / (excess + 1 - _KNEE)


_TRANSFERS: dict[int, Callable[[float], float]] = {8: lambda signal: signal, 16: _pq, 18: _hlg}


@functools.lru_cache(maxsize=8)
def from_code_points(primaries: int, transfer: int) -> bytes | None:
    """A matrix profile, or None where viewers show the numbers as sRGB."""
    if primaries not in _PRIMARIES and transfer not in _TRANSFERS:
        return None
    to_light = _TRANSFERS.get(transfer, _srgb)
    curve = struct.pack(">4s4xI256H", b"curv", 256, *(round(65535 * to_light(n / 255)) for n in range(256)))
    tags = {b"wtpt": b"XYZ \0\0\0\0" + _fixed(_D50)}
    for channel, colour in zip((b"r", b"g", b"b"), _PRIMARIES.get(primaries, _BT709), strict=True):
        tags[channel + b"XYZ"] = b"XYZ \0\0\0\0" + _fixed(colour)
        tags[channel + b"TRC"] = curve
    table, offset = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    for name, value in tags.items():
        table += struct.pack(">4sII", name, offset, len(value))
        offset += len(value)
    header = struct.pack(">I4xI12s12x4s28x12s48x", offset, 0x02400000, b"mntrRGB XYZ ", b"acsp", _fixed(_D50))
    return header + table + b"".join(tags.values())


def _fixed(xyz: tuple[float, float, float]) -> bytes:
    return struct.pack(">3i", *(round(value * 65536) for value in xyz))
