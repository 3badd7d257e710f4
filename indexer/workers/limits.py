"""Tells a process that ran out of files, threads or memory from data that is damaged."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator

from indexer.report.errors import IndexerError, ResourceError
from indexer.workers.platform import is_out_of_memory, ulimit

NO_FILES = "This process may open no more files. Raise its limit" + ulimit("-n")
NO_THREADS = "This process may start no more threads. Raise its limits" + ulimit("-u, ulimit -v")
NO_MEMORY = "Memory ran out. Free some, or raise this process's limit" + ulimit("-v")


def shortage(error: BaseException | None) -> str | None:
    """What ran out, if this error or one behind it says so."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        if not isinstance(error, IndexerError) and (found := _named_by(error)):  # Ours quote file names.
            return found
        seen.append(error)
        is_wrapper = isinstance(error, ImportError)  # pyarrow's and others' name no cause.
        error = error.__cause__ or (error.__context__ if is_wrapper else None)
    return None


def _named_by(error: BaseException) -> str | None:
    if isinstance(error, OSError) and error.errno:
        numbers = {errno.EMFILE: NO_FILES, errno.ENFILE: NO_FILES, errno.ENOMEM: NO_MEMORY}
        return numbers.get(error.errno)
    # The loader and C++ libraries give no number.
    text = str(error)
    if os.strerror(errno.EMFILE) in text:
        return NO_FILES
    if "can't start new thread" in text or os.strerror(errno.EAGAIN) in text:
        return NO_THREADS
    if is_out_of_memory(error) or (isinstance(error, SystemError) and memory_is_limited()):
        return NO_MEMORY  # Some extensions fail to allocate without setting an error.
    return None


def memory_is_limited() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    kinds = resource.RLIMIT_AS, resource.RLIMIT_DATA
    return any(resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in kinds)


def can_open(count: int) -> bool:
    """For libraries that do not say why they could not open a file."""
    with contextlib.ExitStack() as opened:
        try:
            for _ in range(count):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            return shortage(error) is None
    return True


def ran_out(what: str) -> ResourceError:
    return ResourceError(f"{what}, and try again. The index and the photos are not at fault.")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Names a shortage as the cause, whatever the code that met it took it for."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, ResourceError) and (what := shortage(error)):
            raise ran_out(what) from error
        raise
