"""What users name: lists in files, and ranges of shards in braces."""

import codecs
import itertools
import os
import re
import sys

from indexer.report.errors import PathError, UsageError
from indexer.report.messages import Message, Option

MOST_SHARDS = 1_000_000
_RANGE = re.compile(rb"\{(\d{1,18})\.\.(\d{1,18})\}")


def lines_of(name: "str | bytes | os.PathLike[str]", option: str) -> list[str]:
    """The lines of a text file, or of stdin for `-`, or its NUL-ended items. Empty ones are left out."""
    try:
        if os.fsdecode(name) == "-":
            data = sys.stdin.buffer.read()
        else:
            with open(os.path.expanduser(name), "rb") as file:
                data = file.read()
        # Windows PowerShell's > writes UTF-16, whose NULs would be taken for ends.
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16") if is_wide else data.decode("utf-8-sig", "surrogateescape")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PathError(
            Message(
                f"Cannot read {os.fsdecode(name)} ({cause}). Give ", Option(option), " a text file, or -."
            )
        ) from None
    if "\0" in text:
        items = [item for item in text.split("\0") if item]
        if len(items) > 3 and sum(len(item) == 1 for item in items) > 0.9 * len(items):
            raise UsageError(f"{os.fsdecode(name)} looks like UTF-16 without its mark. Save it as UTF-8.")
        return items
    return [line for line in re.split(r"\r\n?|\n", text) if line.strip()]


def expanded(name: bytes) -> list[bytes]:
    """`shard-{08..10}.tar` is three shards, unless something has that very name."""
    parts = _RANGE.split(name)
    if len(parts) == 1 or os.path.lexists(name):
        return [name]
    choices, count = [[parts[0]]], 1
    for first, last, rest in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        low, high = sorted((int(first), int(last)))
        if (count := count * (high - low + 1)) > MOST_SHARDS:
            raise UsageError(
                f"{os.fsdecode(name)} stands for more than {MOST_SHARDS:,} shards. Name their folder, "
                "with --archives."
            )
        width = max(len(end) if end.startswith(b"0") else 0 for end in (first, last))
        choices.append([b"%0*d%s" % (width, number, rest) for number in range(low, high + 1)])
    return [b"".join(chosen) for chosen in itertools.product(*choices)]
