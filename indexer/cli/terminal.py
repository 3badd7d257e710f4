"""Dim text and clickable paths, on a terminal and nowhere else."""

import os
import sys
from pathlib import Path

from indexer.cli import output


def _is_capable() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def dim(text: str) -> str:
    return f"\x1b[2m{text}\x1b[0m" if _is_capable() and not os.environ.get("NO_COLOR") else text


def link(path: Path) -> str:
    if not _is_capable():
        return output.escape(path)
    address = path.as_uri()
    if "SSH_CONNECTION" in os.environ:  # Without its host, a link would open another machine's file.
        import socket

        address = address.replace("file://", f"file://{socket.gethostname()}", 1)
    return f"\x1b]8;;{address}\x1b\\{output.escape(path)}\x1b]8;;\x1b\\"
