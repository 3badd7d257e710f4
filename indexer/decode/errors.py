"""What can be wrong with a file's content, and how the libraries' many failures map onto that."""

import contextlib
import os
import re
import stat
import traceback
from collections.abc import Iterator

from indexer.workers.platform import is_out_of_memory

_STDERR = 2
_PACKAGE = __name__.partition(".")[0]
_NO_DECODER = re.compile(
    r"unsupported|not supported|not configured|not implemented|no decod|unknown pixel mode", re.IGNORECASE
)


class DecodeError(Exception):
    """The file's content cannot become pixels. The message is the cause."""

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        super().__init__(cause)
        self.remedy = remedy  # Only where the usual one, to replace or convert the file, would not help.


class CorruptError(DecodeError):
    """The file is damaged, or is no picture at all."""


class UnsupportedError(DecodeError):
    """The file may be sound, but is of a kind that we do not decode."""


def is_our_bug(error: Exception) -> bool:
    """Libraries answer damaged data with a `TypeError` or an `IndexError` too. Our own code must not."""
    if isinstance(error, AttributeError | NameError):
        return True
    *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
    is_ours = str(frame.f_globals.get("__name__")).partition(".")[0] == _PACKAGE
    return is_ours and isinstance(error, TypeError | LookupError | AssertionError | ZeroDivisionError)


def classify(error: Exception, format_name: str) -> DecodeError | MemoryError:
    """Our verdict on whatever a library raised."""
    if isinstance(error, DecodeError | MemoryError):
        return error
    words = " ".join(str(error).split())[:300] or type(error).__name__
    if is_out_of_memory(error):
        return MemoryError(words)
    if _NO_DECODER.search(f"{type(error).__name__} {words}"):
        return UnsupportedError(f"this kind of {format_name} cannot be decoded ({words})")
    return CorruptError(f"the {format_name} data is damaged ({words})")


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Take back what a library prints to a decoder's log, but only once it has returned.

    If it fails or kills the process instead, its words tell a lack of memory from a bad file.
    """
    log = os.fstat(_STDERR)
    try:
        yield
    except Exception as error:
        if _is_private(log):
            os.lseek(_STDERR, log.st_size, os.SEEK_SET)
            if is_out_of_memory(words := os.read(_STDERR, 4096).decode(errors="replace").strip()):
                raise MemoryError(words) from error
        raise
    finally:
        if _is_private(log):
            os.ftruncate(_STDERR, min(log.st_size, os.fstat(_STDERR).st_size))
            os.lseek(_STDERR, 0, os.SEEK_END)


def _is_private(log: os.stat_result) -> bool:
    """A file without a name. Any other may have more writers, and is left as it is."""
    return stat.S_ISREG(log.st_mode) and log.st_nlink == 0
