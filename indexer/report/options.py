"""A build's options. Each is a keyword of `Index.build`, and a flag of `indexer build`.

One that changes which files are indexed, or how, is a `remembered` field. Its flag, its row in the index and
its place in `status` follow from that. A field of `RootOptions` is remembered for each root that the build
names, and one of `IndexOptions` for the whole index.
"""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

DEFAULT_FILE_TIMEOUT = 60.0

T = TypeVar("T")


def remembered(default: T, help: str) -> T:
    """The type of `default` is the option's: bool, int or str."""
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class RootOptions:
    """A root inherits from the root around it those that were never given for itself."""

    include_hidden: bool = remembered(False, "Scan dot files and folders.")
    archives: bool = remembered(False, "Open the tar, zip and Parquet files found.")
    videos: bool = remembered(False, "Index videos too, down to the moment.")
    ocr: bool = remembered(False, "Read the words in pictures, for search --text.")
    image_column: str = remembered("", "Which column of a table holds the pictures.")


@dataclass(frozen=True, kw_only=True)
class IndexOptions:
    """For all roots alike, so that no search compares vectors of two kinds."""

    full_quality: bool = remembered(False, "Take no shortcuts, and redo the photos that took some.")


@dataclass(frozen=True, kw_only=True)
class BuildOptions(IndexOptions):
    """None leaves the choice to the index, or to each machine."""

    model: str | None = None
    device: str = "auto"
    workers: int | None = None
    batch_size: int | None = None
    memory: int | None = None
    file_timeout: float | None = None
    cluster: str | None = None
    prune: bool = False
    measure_sharpness: bool = False
    strict: bool = False
    fail_on: frozenset[str] = frozenset()
    watch: bool = False
    rescan_every: float | None = None
    quiet: bool = False
    verbose: bool = False

    @property
    def deadline(self) -> float:
        return self.file_timeout or DEFAULT_FILE_TIMEOUT


REMEMBERED = {each.name: each for each in (*fields(IndexOptions), *fields(RootOptions))}
OF_A_ROOT = tuple(each.name for each in fields(RootOptions))


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def not_default(options: object) -> dict[str, Any]:
    """The remembered options among this object's attributes that a user has changed."""
    values = {name: getattr(options, name, each.default) for name, each in REMEMBERED.items()}
    return {name: value for name, value in values.items() if value != REMEMBERED[name].default}
