"""What the commands return. Each field is also a key of the command's JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Reason = Literal[
    "out-of-memory",
    "crash",
    "timeout",
    "too-large",
    "corrupt",
    "unsupported",
    "unreadable",
    "encode-failed",
    "manual",
]


@dataclass(frozen=True, kw_only=True)
class Root:
    """A folder that was named to `build`. Files below a root inside it count for that one."""

    path: Path
    online: bool
    indexed: int
    pending: int
    quarantined: int
    offline: int
    exclude: tuple[str, ...]
    include_hidden: bool


@dataclass(frozen=True, kw_only=True)
class Status:
    """Every file found is in exactly one of the four counts."""

    model: str | None
    indexed: int
    pending: int
    quarantined: int
    offline: int
    roots: tuple[Root, ...]
    in_flight: tuple[Path, ...]
    building: bool
    precision: str | None
    target_model: str | None
    fallback: bool
    notices: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Given to `build`'s callback a few times a second, and at once with each notice."""

    done: int
    total: int  # Grows while `scanning`.
    quarantined: int
    scanning: bool
    notice: str | None = None


@dataclass(frozen=True, kw_only=True)
class BuildReport:
    """This run, in files."""

    encoded: int
    reused: int
    removed: int
    newly_quarantined: int
    skipped: int
    unreadable_folders: int
    status: Status
    skipped_by_reason: dict[str, int]
    seconds: float
    stage_seconds: dict[str, float]  # scan, read, decode, encode and commit, summed over workers


@dataclass(frozen=True, kw_only=True)
class QuarantinedFile:
    path: Path
    reason: Reason
    detail: str
    attempts: int


@dataclass(frozen=True, kw_only=True)
class ReleaseReport:
    released: int


@dataclass(frozen=True, kw_only=True)
class AddReport:
    added: int


@dataclass(frozen=True, kw_only=True)
class ForgetReport:
    removed: int


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    ok: bool
    problems: tuple[str, ...]
    repaired: tuple[str, ...]
