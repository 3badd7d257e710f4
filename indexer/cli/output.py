"""Results on stdout, notices on stderr. A file name is never allowed to steer the terminal."""

import contextlib
import io
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TextIO

import indexer
from indexer.report.messages import Message
from indexer.report.results import json_form

# Control characters, line and direction overrides, and the stand-ins for bytes that are not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LAST_WORDS_SECONDS = 2
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM

_is_stopping = False
typed_index: str | None = None  # Every suggested command repeats it, or it would act on another index.
as_event: Callable[..., None] | None = None  # If set, it writes all that goes to stderr.


def escape(text: object) -> str:
    def spell(match: re.Match[str]) -> str:
        code = ord(match[0])
        return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]

    return _UNSAFE.sub(spell, str(text))


def prepare_streams() -> None:
    """Fills closed standard streams, whose numbers would otherwise go to the database or a worker."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, name)
        if stream is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            setattr(sys, name, open(number, "w" if number else "r"))  # noqa: SIM115
        elif number and isinstance(stream, io.TextIOWrapper):
            is_code_page = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ  # Of a pipe.
            stream.reconfigure(encoding="utf-8" if is_code_page else None, errors="backslashreplace")


def note_stop() -> None:
    """From here on, a stream that nobody reads may not keep the command alive."""
    global _is_stopping
    _is_stopping = True


@contextlib.contextmanager
def writing(stream: TextIO) -> Iterator[None]:
    """A reader that went away (`| head`) is no reason to fail, least of all in the middle of a build."""

    def give_up(*_: object) -> None:
        raise BrokenPipeError

    is_timed = _is_stopping and hasattr(signal, "alarm")
    try:
        if is_timed:
            signal.signal(signal.SIGALRM, give_up)
            signal.alarm(_LAST_WORDS_SECONDS)
        try:
            yield
        finally:
            if is_timed:
                signal.alarm(0)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise indexer.StorageError(
                f"Cannot write the output ({error.strerror}). Send it somewhere else."
            ) from error


def write(stream: TextIO, data: str | bytes) -> None:
    with writing(stream):
        if _is_stopping:  # Past the stream's lock, which a thread that is stuck in a write may hold.
            rest = data.encode(stream.encoding, "backslashreplace") if isinstance(data, str) else data
            while rest:
                rest = rest[os.write(stream.fileno(), rest) :]
            return
        if isinstance(data, str):
            stream.write(data)
        else:
            stream.buffer.write(data)
        stream.flush()


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        write(stream, "")


def worded(*parts: str) -> str:
    return Message(*parts).on_index(typed_index)


def line(*parts: str) -> None:
    write(sys.stdout, escape(worded(*parts)) + "\n")


def notice(*parts: str) -> None:
    if as_event:
        as_event("notice", message=worded(*parts))
    else:
        write(sys.stderr, escape(worded(*parts)) + "\n")


def show_json(value: object) -> None:
    form = partial(json_form, index=typed_index)
    write(sys.stdout, json.dumps(value, default=form, indent=2 if sys.stdout.isatty() else None) + "\n")


def result(report: object, as_json: bool, sentence: str) -> None:
    if as_json:
        show_json(report)
    else:
        line(sentence)


def show_paths(paths: Iterable[Path], *, null_separated: bool) -> None:
    """A pipe gets each name's own bytes."""
    end = "\0" if null_separated else "\n"
    if sys.stdout.isatty():
        write(sys.stdout, "".join(escape(path) + end for path in paths))
    else:
        write(sys.stdout, b"".join(os.fsencode(f"{path}{end}") for path in paths))


def fail(code: str, message: str, exit_status: int, **more: object) -> int:
    if code == "stopped":  # What is left takes a bounded time, and is said once.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
    if as_event:
        as_event("error", error=code, message=worded(message))
    else:
        notice("" if code == "stopped" else "Error: ", message)
    options = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--json" in options:  # Read here, because wrong usage is reported before any option is parsed.
        show_json({"error": code, "message": worded(message)} | more)
    return exit_status


def _is_capable() -> bool:
    """Dim text and clickable paths are for a terminal, and nowhere else."""
    if sys.platform == "win32" and not {"WT_SESSION", "TERM_PROGRAM"} & os.environ.keys():
        return False  # The old console would print the codes.
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def dim(text: str) -> str:
    return f"\x1b[2m{text}\x1b[0m" if _is_capable() and not os.environ.get("NO_COLOR") else text


def link(path: Path) -> str:
    if not _is_capable():
        return escape(path)
    address = path.as_uri()
    if "SSH_CONNECTION" in os.environ:  # Without its host, a link would open another machine's file.
        import socket

        address = address.replace("file://", f"file://{socket.gethostname()}", 1)
    return f"\x1b]8;;{address}\x1b\\{escape(path)}\x1b]8;;\x1b\\"
