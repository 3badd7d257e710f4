"""Sizes and counts, as people write them."""

import math
import re

MB = 1 << 20
GB = 1 << 30


def parse_size(text: str) -> int:
    """Bytes in `4G`, `1.5GB`, `512MiB` or `1048576`. Units are powers of 1024, as in Docker and systemd."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([kmgt])i?)?b?", text.strip().lower())
    if not match:
        raise ValueError(text)
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def format_size(size: float) -> str:
    """Rounded up, so that a size in a remedy is enough when it is typed back."""
    if size < GB:
        return f"{math.ceil(size / MB)}M"
    return f"{math.ceil(size * 10 / GB) / 10:g}G"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
