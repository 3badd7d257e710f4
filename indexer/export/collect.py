"""Collecting hits and their attachments in a folder, as copies or as links. Nothing there is replaced."""

import contextlib
import dataclasses
import filecmp
import itertools
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from indexer.decode.client import Decoders
from indexer.disk.files import PRIVATE_FILE, PRIVATE_FOLDER, patiently, sync_folder
from indexer.disk.paths import shown
from indexer.export import destination
from indexer.export.attachments import Attachment, Attachments, shared_names
from indexer.facts.pairing import usual_names
from indexer.report.errors import PathError
from indexer.report.results import Hit, Hits
from indexer.report.units import count_of
from indexer.sources import Location
from indexer.sources.disk import open_regular
from indexer.store import members

_LONGEST_NAME = 255  # In bytes.
_PIECE = 1 << 20
_MOST_NAMED = 10


class _UnreadableError(Exception):
    """The photo's fault. An `OSError` is the folder's."""


def checked(name: str, index: Path) -> Path:
    folder = Path(os.path.realpath(name))
    if folder.is_relative_to(os.path.realpath(index)):
        raise PathError(f"{folder} belongs to the index. Choose another folder.")
    if os.path.lexists(folder) and not folder.is_dir():
        raise PathError(f"{folder} is not a folder, and was left alone. Choose another name.")
    return folder


def collect(index: Path, hits: Hits, folder: Path, *, as_links: bool) -> Hits:
    """The same hits, each with its place in `folder` if it could be reached."""
    if not hits:
        return hits
    with destination.explained(folder):
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        destination.remove_leftovers(folder / "collecting")
        with destination.staging_folder(folder / "collecting") as staging:
            collector = _Collector(index, folder, staging, as_links)
            places = [collector.add(hit) for hit in hits]
        sync_folder(folder)
    notices = collector.left_out
    if len(notices) > _MOST_NAMED:
        notices[_MOST_NAMED:] = [f"And {len(notices) - _MOST_NAMED:,} more were left out."]
    if as_links and collector.fetched:
        notices.append(
            f"Copied {count_of(collector.fetched, 'file')}: no link leads into an archive or a store."
        )
    placed = [dataclasses.replace(hit, collected=place) for hit, place in zip(hits, places, strict=True)]
    return Hits(placed, [*hits.notices, *notices], hits._draw)


class _Collector:
    def __init__(self, index: Path, folder: Path, staging: Path, as_links: bool) -> None:
        self._folder, self._staging, self._as_links = folder, staging, as_links
        self._locate = partial(members.located, index)
        self._decoders, self._attachments = Decoders(self._locate), Attachments(index)
        self._given: set[Path] = set()
        self._stems = set(map(_stem, os.listdir(folder)))
        self.fetched = 0
        self.left_out: list[str] = []

    def add(self, hit: Hit) -> Path | None:
        errors = ["it is offline"] * hit.offline
        for source in () if hit.offline else (hit.path, *hit.copies):
            try:
                name = self._stage(source, staged := self._staging / "photo.staged")
                return self._place(name, staged, self._stage_attachments(source))
            except _UnreadableError as error:
                errors.append(str(error))
            finally:
                for path in list(self._staging.glob("*.staged")):
                    path.unlink()
        self.left_out.append(f"Left out {hit.path}: {errors[0]}.")
        return None

    def _stage(self, source: Path, staged: Path) -> str:
        """Returns the name that it should have."""
        if not (location := self._locate(os.fsencode(source))):
            self._stage_file(source, staged)
            return source.name
        with _reading():
            file, extension = self._decoders.open(os.fspath(source))
        self._stage_member(file, location, staged)
        if source.suffix:
            return source.name
        return f"{source.parent.stem}-{source.name}.{extension}"  # A row has only a number.

    def _stage_attachments(self, photo: Path) -> list[tuple[Attachment, Path]]:
        found = []
        for number, attachment in enumerate(self._attachments.of(os.fsencode(photo))):
            source, staged = Path(os.fsdecode(attachment.path)), self._staging / f"{number}.staged"
            try:
                if attachment.location:
                    with _reading():
                        file = self._attachments.open(attachment)
                    self._stage_member(file, attachment.location, staged)
                else:
                    self._stage_file(source, staged)
                found.append((attachment, staged))
            except _UnreadableError as error:
                self.left_out.append(f"Left out {shown(attachment.path)}: {error}.")
        return found

    def _stage_file(self, source: Path, staged: Path) -> None:
        with _reading():
            file = open_regular(os.fspath(source))
        with file:
            status = os.fstat(file.fileno())
            if self._as_links:
                self._stage_link(source, staged)
            else:
                _write(file, staged, status.st_mode & 0o666 | PRIVATE_FILE)
        with contextlib.suppress(NotImplementedError):  # Windows cannot date a link.
            os.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=not self._as_links)

    def _stage_link(self, source: Path, staged: Path) -> None:
        try:
            staged.symlink_to(source)
        except OSError as error:
            raise PathError(
                f"Cannot make links in {self._folder} ({error.strerror}). FAT drives and some shares have "
                "none, and Windows wants its Developer Mode. Use --copy-to."
            ) from error

    def _stage_member(self, file: BinaryIO, location: Location, staged: Path) -> None:
        with file:
            _write(file, staged, PRIVATE_FILE)
        os.utime(staged, ns=(location.stamp.mtime_ns, location.stamp.mtime_ns))
        self.fetched += 1

    def _place(self, name: str, staged: Path, attached: list[tuple[Attachment, Path]]) -> Path:
        """Under the first name that is free for them all, or that has the photo from an earlier run."""
        lengths = (len(os.fsencode(each.name_beside(name, name))) for each, _ in attached)
        room = max(0, max(lengths, default=0) - len(os.fsencode(name)))
        for path in (self._folder / each for each in _names(name, room)):
            beside = {self._folder / each.name_beside(name, path.name): its for each, its in attached}
            is_free = not os.path.lexists(path)
            if path in self._given or (is_free and self._would_mix(path, beside)) or not _put(staged, path):
                continue
            self._given.add(path)
            self._stems.add(_stem(path.name))
            for place, its in beside.items():
                if not _put(its, place):
                    self.left_out.append(f"Left {place} as it is, though its original differs.")
            return path
        raise AssertionError

    def _would_mix(self, photo: Path, beside: dict[Path, Path]) -> bool:
        """Whether it would get another photo's sidecar, or give its own to another."""
        if _stem(photo.name) not in self._stems:
            return False
        name = os.fsencode(photo.name)
        usual = (self._folder / os.fsdecode(each) for each in {*usual_names(name), *shared_names(name)})
        own = {str(place).lower() for place in beside}
        return any(os.path.lexists(path) and str(path).lower() not in own for path in usual) or any(
            not _is_same(its, place) if os.path.lexists(place) else place.stem.lower() == photo.stem.lower()
            for place, its in beside.items()
        )


def _stem(name: str) -> str:
    return name.partition(".")[0].lower()


def _write(file: BinaryIO, staged: Path, mode: int) -> None:
    with open(staged, "xb", opener=partial(os.open, mode=mode)) as copy:
        while True:
            with _reading():
                piece = file.read(_PIECE)
            if not piece:
                break
            copy.write(piece)
        copy.flush()
        os.fsync(copy.fileno())


def _put(staged: Path, path: Path) -> bool:
    """False if something else is there."""
    try:
        path.open("xb").close()  # No rename refuses to replace a file on every system.
    except (FileExistsError, IsADirectoryError):
        return _is_same(staged, path)
    try:
        patiently(staged.replace, path)
    except OSError:
        path.unlink()  # Empty, it would pass for the photo.
        raise
    return True


def _is_same(staged: Path, path: Path) -> bool:
    with contextlib.suppress(OSError):
        if staged.is_symlink() or path.is_symlink():
            return staged.readlink() == path.readlink()
        filecmp.clear_cache()
        return filecmp.cmp(staged, path, shallow=False)
    return False


def _names(name: str, room: int) -> Iterator[str]:
    """a.jpg, a (2).jpg, and so on. Each leaves `room` for what its sidecars' names add."""
    stem, extension = os.path.splitext(name.replace(":", "_") if os.sep == "\\" else name)
    for number in itertools.count(1):
        ending = (f" ({number})" if number > 1 else "") + extension[:16]
        while stem and len(os.fsencode(stem + ending)) + room > _LONGEST_NAME:
            stem = stem[:-1]
        yield stem + ending


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _UnreadableError(str(error.strerror).lower()) from None
    except PathError as error:
        raise _UnreadableError("its archive or store has changed, or cannot be read") from error
