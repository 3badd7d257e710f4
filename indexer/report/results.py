"""What the commands return. Each field is also a key of the command's JSON."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, SupportsIndex, TypeVar, overload

from indexer.report.messages import Message
from indexer.report.options import IndexOptions, RootOptions

T = TypeVar("T")
Kind = Literal["photo", "raw", "screenshot", "video"]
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
class Root(RootOptions):
    """A folder that was named to `build`. Files below a root inside it count for that one."""

    path: Path
    online: bool
    indexed: int
    pending: int
    quarantined: int
    offline: int
    exclude: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Status(IndexOptions):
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
    watching: bool = False


@dataclass(frozen=True, kw_only=True)
class Glance:
    """The index, and its drives as they are now."""

    revision: str  # Changes with each commit, and with each drive that comes or goes.
    status: Status  # Its four counts go by the drives as they are now.
    was_killed: bool  # The last build.
    away: tuple[Path, ...]  # Roots and drives that are not there.
    back: tuple[Path, ...]  # Those that the last build missed, and that are there.


@dataclass(frozen=True, kw_only=True)
class VideoProgress:
    path: Path
    at: float  # In seconds.
    duration: float


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Given to `build`'s callback a few times a second, and at once with each notice."""

    done: int
    total: int  # Grows while `scanning`.
    quarantined: int
    scanning: bool
    notice: str | None = None
    is_routine: bool = False  # The notice needs no attention.
    verdict: "QuarantinedFile | None" = None  # That the notice tells of.
    video: VideoProgress | None = None  # One that is taking long.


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
    kept: int  # Failed in full quality, and kept the vector that they had.
    skipped_by_reason: dict[str, int]
    seconds: float
    stage_seconds: dict[str, float]  # scan, read, decode, encode and commit, summed over workers
    # By reason, then by extension or name, the commonest first. "" stands for all after the first 200.
    skipped_files: dict[str, dict[str, int]] = field(default_factory=dict)
    skipped_folders: dict[str, dict[str, int]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class QuarantinedFile:
    path: Path
    reason: Reason
    detail: str
    attempts: int


@dataclass(frozen=True, kw_only=True)
class Build:
    """One build in the history. Its counts are of what it committed."""

    id: int
    started: datetime
    ended: datetime | None  # For a killed build, its last commit.
    outcome: Literal["running", "done", "stopped", "failed", "killed"]
    message: str | None  # Why it stopped or failed.
    model: str | None
    roots: tuple[Path, ...]  # That it was given.
    seconds: float
    done: int
    total: int
    encoded: int
    reused: int
    removed: int
    newly_quarantined: int
    kept: int
    skipped: int


@dataclass(frozen=True, kw_only=True)
class BuildDetails(Build):
    removed_files: tuple[Path, ...]
    quarantined_files: tuple[QuarantinedFile, ...]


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
class RelocateReport:
    relocated: int
    compared: int  # Files that were looked for at the new place.
    differing: int  # Those of them that were missing or changed.


@dataclass(frozen=True, kw_only=True)
class BackupReport:
    folder: Path
    files: int  # That the index knows.
    size: int  # In bytes.


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    ok: bool
    problems: tuple[str, ...]
    repaired: tuple[str, ...]
    compared: int = 0  # Photos that were encoded again.
    wrong: tuple[Path, ...] = ()  # Those of them whose vector was wrong.
    notices: tuple[str, ...] = ()  # What could not be checked.


@dataclass(frozen=True, kw_only=True)
class Hit:
    """One photo, however many copies of it there are."""

    path: Path
    score: float  # The cosine between the query and the photo.
    offline: bool
    copies: tuple[Path, ...]  # The other files with this content.
    id: int  # Of the file at `path`, for `thumbnail` and `like_id`.
    width: int
    height: int
    taken: datetime | None  # Local time, if the file, a sidecar or its name gives it.
    digest: str = ""  # BLAKE3. Unlike the id, it outlives a move.
    taken_from: str = "mtime"  # Or exif, xmp, iptc, video, gps, sidecar, takeout or name.
    kind: Kind = "photo"
    place: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    camera: str | None = None
    people: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()  # "|" parts the levels of one.
    rating: int | None = None  # Stars. −1 is rejected.
    sharpness: float | None = None  # From 0 to 1. None for a video, and until it is measured.
    companions: tuple[Path, ...] = ()  # The other half of a RAW and JPEG pair, or of a Live Photo.
    at: float | None = None  # A video's best moment, in seconds.
    duration: float | None = None
    match: bool | None = None  # False: it is merely the closest. None: there were no words to judge by.
    stack: tuple[Path, ...] = ()  # With `stack=True`, the other photos that it stands for.
    collected: Path | None = None  # Where `copy_to` or `link_to` put it.
    fields: dict[str, Any] = field(default_factory=dict, hash=False)  # Its sample's caption and labels.


class Hits(list[Hit]):
    """A list that a notebook shows as thumbnails. `notices` says what may be missing from it, and why."""

    def __init__(
        self,
        hits: Iterable[Hit] = (),
        notices: Iterable[str] = (),
        _draw: Callable[[Sequence[Hit]], str] | None = None,
    ) -> None:
        super().__init__(hits)
        self.notices = tuple(notices)
        self._draw = _draw

    @overload
    def __getitem__(self, place: SupportsIndex) -> Hit: ...
    @overload
    def __getitem__(self, place: slice) -> "Hits": ...
    def __getitem__(self, place: SupportsIndex | slice) -> "Hit | Hits":
        if isinstance(place, slice):
            return Hits(super().__getitem__(place), self.notices, self._draw)
        return super().__getitem__(place)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hits, (list(self), self.notices)  # Drawing needs processes, which cannot be copied.

    def _repr_html_(self) -> str | None:
        return self._draw(self) if self._draw and self else None


class Found(list[T]):
    """A list whose `notices` say what may be missing from it, and why."""

    def __init__(self, items: Iterable[T] = (), notices: Iterable[str] = ()) -> None:
        super().__init__(items)
        self.notices = tuple(notices)


@dataclass(frozen=True, kw_only=True)
class FileReport:
    """All that the index knows of one file. What a `Hit` has too means the same here."""

    path: Path
    id: int | None  # None for an archive with a verdict of its own, which has no facts either.
    state: str  # indexed, pending, quarantined or offline
    reason: str | None  # Of its quarantine.
    detail: str | None
    size: int  # In bytes.
    modified: datetime  # In UTC.
    digest: str | None  # BLAKE3
    width: int | None
    height: int | None
    sharpness: float | None
    duration: float | None
    kind: Kind | None
    taken: datetime | None
    taken_from: str | None
    place: str | None
    latitude: float | None
    longitude: float | None
    camera: str | None
    lens: str | None
    people: tuple[str, ...]
    tags: tuple[str, ...]
    rating: int | None
    title: str | None
    caption: str | None
    copies: tuple[Path, ...]
    companions: tuple[Path, ...]
    sidecars: tuple[Path, ...]
    text: str | None  # The words in the picture. None until they have been read.
    fields: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class Facet:
    value: str  # Its filter takes it as it is.
    count: int


@dataclass(frozen=True, kw_only=True)
class Facets:
    """The commonest first; years, the latest first. Copies count once."""

    photos: int
    places: tuple[Facet, ...]
    people: tuple[Facet, ...]
    cameras: tuple[Facet, ...]
    tags: tuple[Facet, ...]
    years: tuple[Facet, ...]
    undated: int  # The photos that are in none of the years.
    kinds: tuple[Facet, ...]
    notices: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Copy:
    """One of the files that hold a photo."""

    path: Path
    id: int
    digest: str
    state: Literal["here", "missing", "offline"]  # Now, whatever the last build saw.
    turn: int | None = None  # How a sidecar turns the photo, as an EXIF orientation.


@dataclass(frozen=True, kw_only=True)
class Month:
    month: str  # Such as 2024-06.
    rank: int  # Of its first photo.
    count: int


@dataclass(frozen=True, kw_only=True)
class Window:
    """A part of a list of photos, from the rank `start` to before `end`. The first photo's rank is 0."""

    hits: tuple[Hit, ...]
    ranks: tuple[int, ...]  # One for each hit. The other photos of a stack leave gaps.
    start: int
    end: int
    total: int
    anchor: int  # The rank that it lies around.
    is_found: bool  # That is of a photo which was asked for.
    months: tuple[Month, ...]  # Of the whole list, if it is by date.
    notices: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Suggestion:
    filters: tuple[str, ...]  # The keywords that take `value`. A date has two.
    value: str
    count: int  # The photos that would pass.
    rest: str  # What is left of the query.


@dataclass(frozen=True, kw_only=True)
class FilterRow:
    keyword: str  # Of `Index`.
    key: str  # In the page's address.
    flag: str
    label: str
    help: str
    repeated: Literal["all", "any", "never"]  # Which of several values a photo must pass.
    is_number: bool
    names: dict[str, str]  # What to call some values.
    fact: str  # The field of `FileReport` whose values it takes, if there is one.


@dataclass(frozen=True, kw_only=True)
class Tables:
    filters: tuple[FilterRow, ...]
    labels: dict[str, str]  # For the fields of `FileReport` that are worth a line of their own.


@dataclass(frozen=True, kw_only=True)
class Answer:
    query: object  # As it was given.
    hits: Hits
    notices: tuple[str, ...] = ()  # Those of its hits, whose JSON is a plain list.


@dataclass(frozen=True, kw_only=True)
class DuplicateFile:
    path: Path
    size: int  # In bytes.
    width: int
    height: int
    taken: datetime | None  # As a hit has.
    id: int = 0
    extras: tuple[str, ...] = ()  # What it has that the best copy lacks, such as "keywords".
    held: str | None = None  # Why it is not spare, as words that follow its path. None for the best copy too.


@dataclass(frozen=True, kw_only=True)
class DuplicateGroup:
    paths: tuple[Path, ...]  # The best copy first.
    exact: bool  # All hold the same bytes.
    offline: tuple[Path, ...]  # Those of `paths` that were out of reach when a build last looked.
    files: tuple[DuplicateFile, ...] = ()  # One for each of `paths`.
    unread: tuple[Path, ...] = ()  # Near copies judged by the index alone: offline, changed or gone.
    spare: tuple[Path, ...] = ()  # Identical to a file that is kept, with nothing of their own beside them.
    freed: int = 0  # Bytes, if the spare files were deleted.


@dataclass(frozen=True, kw_only=True)
class SharedPair:
    paths: tuple[Path, Path]  # In A, and in B.
    score: float  # The cosine between the two.
    exact: bool


@dataclass(frozen=True, kw_only=True)
class ImportReport:
    imported: int  # Files that the index lacked.
    compared: int  # Photos that were encoded again, and agreed with their vectors.
    offline: int = 0  # Of those imported.
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ExportReport:
    format: str
    files: tuple[Path, ...]
    rows: int
    dimensions: int
    model: str | None
    notices: tuple[str, ...] = ()  # What may be missing from it, and why.


@dataclass(frozen=True, kw_only=True)
class Label:
    path: Path
    label: str
    score: float  # The cosine between the label and the photo.


@dataclass(frozen=True, kw_only=True)
class ModelChoice:
    name: str  # For `--model`.
    model: str  # As `status` names it.
    languages: str
    cost: int  # The arithmetic for one photo, as a multiple of the default model's.
    download: int  # In bytes.
    licence: str
    about: str
    ready: bool  # It is downloaded and converted.


def json_form(value: object, index: str | None = None) -> object:
    """The `default` of `json.dumps`, for the commands and the page alike. Commands are to reach `index`."""

    def completed(field: object) -> object:
        if isinstance(field, tuple):
            return [completed(item) for item in field]
        return field.on_index(index) if isinstance(field, Message) else field

    if is_dataclass(value):
        return {name: completed(field) for name, field in vars(value).items()}
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
