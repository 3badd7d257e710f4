"""What can be wrong with a file's content, and how the libraries' many failures map onto that."""

import errno
import re

_NO_MEMORY = re.compile(
    r"out of memory|outofmemory|(in|un)sufficient ?memory|not enough memory|bad_alloc|no space for"
    r"|memory allocation|(cannot|can't|unable to|failed to|could not) (alloc|create thread|map segment)"
    r"|alloc\w* .*failed|cannot map zero-fill|error creating thread",
    re.IGNORECASE,
)
_NO_DECODER = re.compile(
    r"unsupported|not supported|not configured|not implemented|no decod|unknown pixel mode", re.IGNORECASE
)


class DecodeError(Exception):
    """The file's content cannot become pixels. The message is the cause."""


class CorruptError(DecodeError):
    """The file is damaged, or is no picture at all."""


class UnsupportedError(DecodeError):
    """The file may be sound, but is of a kind that we do not decode."""


def classify(error: Exception, format_name: str) -> DecodeError | MemoryError:
    """Our verdict on whatever a library raised."""
    if isinstance(error, DecodeError | MemoryError):
        return error
    words = " ".join(str(error).split())[:300] or type(error).__name__
    named = f"{type(error).__name__} {words}"
    if getattr(error, "errno", None) == errno.ENOMEM or _NO_MEMORY.search(named):
        return MemoryError(words)
    if _NO_DECODER.search(named):
        return UnsupportedError(f"this kind of {format_name} cannot be decoded ({words})")
    return CorruptError(f"the {format_name} data is damaged ({words})")
