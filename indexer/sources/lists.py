"""Lists in files: of paths, and of queries."""

import codecs
import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator

from indexer.disk.paths import SEPARATOR, folder_key, is_url, respelled, shown
from indexer.report.errors import PathError, UsageError
from indexer.report.messages import Message, Option
from indexer.sources import container, is_archive
from indexer.sources.names import COMPRESSED, checked_url

Listed = str | bytes | os.PathLike[str] | Iterable[str | bytes | os.PathLike[str]]

_LOOKED_FOR = 1000


def lines_of(name: "str | bytes | os.PathLike[str]", option: str, *, nul_ends: bool = False) -> list[str]:
    """The lines of a text file, or of stdin for `-`, without the empty ones. `nul_ends` allows `-print0`."""
    try:
        if os.fsdecode(name) == "-":
            data = sys.stdin.buffer.read()
        else:
            with open(os.path.expanduser(name), "rb") as file:
                data = file.read()
        # Windows PowerShell's > writes UTF-16, whose NULs would be taken for ends.
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16") if is_wide else data.decode("utf-8-sig", "surrogateescape")
        items = text.split("\0") if nul_ends and "\0" in text else re.split(r"\0?(?:\r\n?|\n|\Z)", text)
        if any("\0" in item or item == "\n" for item in items):
            raise ValueError("it is neither UTF-8, nor UTF-16 with a mark")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PathError(
            Message(
                f"Cannot read {os.fsdecode(name)} ({cause}). Give ", Option(option), " a text file, or -."
            )
        ) from None
    return [item for item in items if item.strip()]


def paths_in(given: Listed, archives: list[bytes]) -> Iterator[bytes]:
    """Its files, as the index spells them. The archives among them become roots, and go to `archives`."""
    if isinstance(given, str | bytes | os.PathLike):  # Its bytes are the names, whatever the locale.
        texts = lines_of(given, "--files-from", nul_ends=True)
        lines = (line.encode(errors="surrogateescape") for line in texts)
    else:
        lines = (os.fsencode(path) for path in given)
    real_folder = functools.lru_cache(4096)(folder_key)
    first, is_found, count = b"", False, 0

    def spelled(path: bytes) -> bytes:
        if is_url(path):
            return checked_url(path)
        folder, name = os.path.split(os.path.expanduser(path))
        return real_folder(folder or b".") + name

    for path in map(as_meant, lines):
        if is_archive(path):
            archives.append(path)
            continue
        if container(path) != path:
            raise UsageError(f"{shown(path)} lies in an archive. List the archive, and not its members.")
        if b"\0" not in path and not (path := spelled(path)).endswith(SEPARATOR):
            first, count = first or path, count + 1
            is_found = is_found or is_url(path) or count > _LOOKED_FOR or os.path.lexists(path)
            yield path
    if is_found:  # Among pictures, a compressed tar is one more file that is none, and stops nothing.
        yield from map(spelled, filter(COMPRESSED.search, archives))
        archives[:] = [path for path in archives if not COMPRESSED.search(path)]
    if not (first or archives):
        raise PathError(Message("The list for ", Option("--files-from"), " is empty. Give one path a line."))
    if first and not (is_found or archives):
        raise PathError(
            f"None of the listed files is there, such as {shown(first)}. Give one path a line and nothing "
            "else; a relative one starts from the current folder."
        )


def as_meant(line: bytes) -> bytes:
    """Windows copies a path in quotes, and writes backslashes. A name that is there as it stands stays."""
    plain = line.strip()
    if len(plain) > 1 and plain[0] == plain[-1] and plain[:1] in b"\"'":
        plain = plain[1:-1]
    plain = plain.replace(b"\\", SEPARATOR)
    if (plain == line and line.isascii()) or b"\0" in line or os.path.lexists(line):
        return line
    return respelled(plain)
