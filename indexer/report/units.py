"""Sizes and counts, as people write them."""

import math
import re

MB = 1 << 20
GB = 1 << 30
_SKIPPED_AS = {"other-type": "of other types", "app-cache": "of an app's previews"}
_SHOWN_LABELS = 5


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


def describe_skipped(skipped: dict[str, dict[str, int]]) -> str:
    """Such as `41 of other types (30 .xmp, 11 .mov), 1 hidden (.DS_Store)`."""
    parts = []
    for reason, counts in skipped.items():
        total, shown = sum(counts.values()), [label for label in counts if label][:_SHOWN_LABELS]
        labels = [label if counts[label] in (1, total) else f"{counts[label]:,} {label}" for label in shown]
        if rest := total - sum(counts[label] for label in shown):
            labels.append(f"{rest:,} more")
        parts.append(f"{total:,} {_SKIPPED_AS.get(reason, reason)} ({', '.join(labels)})")
    return ", ".join(parts)


def format_time(seconds: float) -> str:
    """As a player shows it."""
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes}:{second:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{second:02}"
