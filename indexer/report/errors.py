"""What the commands raise. Each message gives the cause, then the remedy: see `messages.py`."""

from typing import TYPE_CHECKING

from indexer.report.messages import Message

if TYPE_CHECKING:  # Workers raise errors, and would load all the result types for this one.
    from indexer.report.results import BuildReport


class IndexerError(Exception):
    """Base of all that indexer raises on purpose. `code` is the JSON's `error` field."""

    code = "failed"
    exit_status = 1

    def __str__(self) -> str:
        return str(self.message)

    @property
    def message(self) -> Message:
        first = self.args[0] if self.args else ""  # Further arguments are there for pickling.
        return first if isinstance(first, Message) else Message(str(first))


class UsageError(IndexerError):
    """An argument that can never work, whatever the index holds."""

    code = "usage"
    exit_status = 2


class NoIndexError(IndexerError):
    """Nothing has been built in this folder yet."""

    code = "no-index"


class PathError(IndexerError):
    """A named folder or file is missing, offline, unreadable or not in the index."""

    code = "path"


class ModelError(IndexerError):
    """The model cannot be found, downloaded or loaded, or is not the one that made the vectors."""

    code = "model"


class DeviceError(IndexerError):
    """This machine does not have the device."""

    code = "device"


class StorageError(IndexerError):
    """The index cannot be read or written: full disk, read-only, damaged, or from a newer release."""

    code = "storage"


class ResourceError(IndexerError):
    """The memory budget is too small, workers cannot run, or the server cannot listen."""

    code = "resources"


class ClusterError(IndexerError):
    """The scheduler cannot be reached, or has no usable node."""

    code = "cluster"


class BusyError(IndexerError):
    """Another process is writing to the index."""

    code = "busy"
    exit_status = 75


class StoppedError(IndexerError):
    """A signal stopped the build. Its work is saved."""

    code = "stopped"

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message, signal_number)
        self.exit_status = 128 + signal_number


class StrictError(IndexerError):
    """A build finished, and did not pass `strict` or `fail_on`. `report` is what it would have returned."""

    code = "quarantined"
    exit_status = 3

    def __init__(self, message: str, report: "BuildReport") -> None:
        super().__init__(message, report)
        self.report = report
