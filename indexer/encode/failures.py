"""Reading the libraries' errors, most of which are a `RuntimeError` with a text."""

import contextlib
import errno
import re
from collections.abc import Iterator

from indexer.report.errors import ResourceError
from indexer.workers.limits import shortage
from indexer.workers.platform import is_out_of_memory, ulimit

_STORAGE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.ENOTDIR)
_NO_STORAGE = re.compile("no space left on device|disk quota exceeded|file too large", re.IGNORECASE)
LIMITS_REMEDY = (
    f"Check free memory and the limits on it, on processes and on open files{ulimit('-v, -u, -n')}"
)
_GPU = re.compile(r"\b(CUDA|cuDNN|CUDNN|CUBLAS|MPS)")


def summary(error: BaseException) -> str:
    """A library's complaint, short enough for the middle of a sentence."""
    words = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    words = " ".join(words.split()).rstrip(".") or type(error).__name__
    return words if len(words) <= 200 else f"{words[:200]}…"


def is_storage_failure(error: BaseException) -> bool:
    return getattr(error, "errno", None) in _STORAGE_ERRORS or bool(_NO_STORAGE.search(str(error)))


def is_shortage(error: BaseException | None) -> bool:
    """Whether this error, or one behind it, is a lack of memory, threads or descriptors: no file's fault."""
    while error is not None:
        # Around a model, nothing but a new thread or process is refused with EAGAIN.
        if shortage(error) or getattr(error, "errno", None) == errno.EAGAIN or "pthread_create" in str(error):
            return True
        error = error.__cause__ or error.__context__
    return False


def raise_if_shortage(error: BaseException, what: str = "the model") -> None:
    """Call it before taking a failure to mean that a file is absent, damaged or unsuitable."""
    if is_shortage(error):
        while error.__cause__ and is_shortage(error.__cause__):
            error = error.__cause__
        remedy = shortage(error) or LIMITS_REMEDY
        raise ResourceError(
            f"Cannot load {what} ({summary(error)}). {remedy}, then run the command again."
        ) from error


def is_gpu_failure(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and bool(_GPU.search(str(error)))


@contextlib.contextmanager
def plain_memory_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise MemoryError(summary(error)) from None
