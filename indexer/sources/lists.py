"""What users name: lists in files, and ranges of shards in braces."""

import codecs
import os
import re
import sys

from indexer.disk.paths import SEPARATOR
from indexer.report.errors import PathError, UsageError
from indexer.report.messages import Message, Option

MOST_SHARDS = 1_000_000
_RANGE = re.compile(rb"\{\d{1,18}\.\.\d{1,18}\}")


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
        return [item for item in text.split("\0") if item]
    return [line for line in re.split(r"\r\n?|\n", text) if line.strip()]


def expanded(name: bytes) -> list[bytes]:
    """`shard-{08..10}.tar` is three shards, unless something has that very name."""
    if not _RANGE.search(name) or os.path.lexists(name):
        return [name]
    import bracex  # A build of folders does not wait for it.

    try:  # On Windows, a backslash would escape the brace after it.
        return list(bracex.iexpand(name.replace(SEPARATOR, b"/"), keep_escapes=True, limit=MOST_SHARDS))
    except bracex.ExpansionLimitException:
        raise UsageError(
            f"{os.fsdecode(name)} stands for more than {MOST_SHARDS:,} shards. Name their folder, "
            "with --archives."
        ) from None
