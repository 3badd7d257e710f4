"""Collecting hits in a folder, as copies or as links. Nothing that is there is ever replaced."""

import contextlib
import dataclasses
import filecmp
import itertools
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from indexer import decode
from indexer.decode.client import Decoders
from indexer.disk.files import PRIVATE_FILE, PRIVATE_FOLDER, patiently, sync_folder
from indexer.export import destination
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
    notices = []
    places: list[Path | None] = []
    with destination.explained(folder):
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        destination.remove_leftovers(folder / "collecting")
        with destination.staging_folder(folder / "collecting") as staging:
            collector = _Collector(index, folder, staging / "file", as_links)
            for hit in hits:
                try:
                    places.append(collector.add(hit))
                except _UnreadableError as error:
                    places.append(None)
                    notices.append(f"Left out {hit.path}: {error}.")
        sync_folder(folder)
    if len(notices) > _MOST_NAMED:
        notices[_MOST_NAMED:] = [f"And {len(notices) - _MOST_NAMED:,} more were left out."]
    if as_links and collector.fetched:
        notices.append(
            f"Copied {count_of(collector.fetched, 'file')}: no link leads into an archive or a store."
        )
    placed = [dataclasses.replace(hit, collected=place) for hit, place in zip(hits, places, strict=True)]
    return Hits(placed, [*hits.notices, *notices], hits._draw)


class _Collector:
    def __init__(self, index: Path, folder: Path, staged: Path, as_links: bool) -> None:
        self._folder, self._staged, self._as_links = folder, staged, as_links
        self._locate = partial(members.located, index)
        self._decoders = Decoders(self._locate)
        self._given: set[Path] = set()
        self.fetched = 0

    def add(self, hit: Hit) -> Path:
        if hit.offline:
            raise _UnreadableError("it is offline")
        errors = []
        for source in (hit.path, *hit.copies):
            try:
                return self._place(self._stage(source))
            except _UnreadableError as error:
                errors.append(error)
            finally:
                self._staged.unlink(missing_ok=True)
        raise errors[0]

    def _stage(self, source: Path) -> str:
        """Returns the name that it should have."""
        if location := self._locate(os.fsencode(source)):
            return self._stage_member(source, location)
        with _reading():
            file = open_regular(os.fspath(source))
        with file:
            status = os.fstat(file.fileno())
            if self._as_links:
                self._stage_link(source)
            else:
                self._write(lambda: file.read(_PIECE), status.st_mode & 0o666 | PRIVATE_FILE)
        with contextlib.suppress(NotImplementedError):  # Windows cannot date a link.
            times = status.st_atime_ns, status.st_mtime_ns
            os.utime(self._staged, ns=times, follow_symlinks=not self._as_links)
        return source.name

    def _stage_link(self, source: Path) -> None:
        try:
            self._staged.symlink_to(source)
        except OSError as error:
            raise PathError(
                f"Cannot make links in {self._folder} ({error.strerror}). FAT drives and some shares have "
                "none, and Windows wants its Developer Mode. Use --copy-to."
            ) from error

    def _stage_member(self, source: Path, location: Location) -> str:
        try:
            data, extension = self._decoders.read(os.fspath(source), whole_member)
        except PathError as error:
            raise _UnreadableError("its archive or store has changed, or cannot be read") from error
        self._write(partial(next, iter([data]), b""), PRIVATE_FILE)
        os.utime(self._staged, ns=(location.stamp.mtime_ns, location.stamp.mtime_ns))
        self.fetched += 1
        if source.suffix:
            return source.name
        return f"{source.parent.stem}-{source.name}.{extension}"  # A row has only a number.

    def _write(self, read: Callable[[], bytes], mode: int) -> None:
        with open(self._staged, "xb", opener=partial(os.open, mode=mode)) as copy:
            while True:
                with _reading():
                    piece = read()
                if not piece:
                    break
                copy.write(piece)
            copy.flush()
            os.fsync(copy.fileno())

    def _place(self, name: str) -> Path:
        """Under the first name that is free, or that holds the same from an earlier run."""
        for path in (self._folder / each for each in _names(name)):
            if path in self._given:
                continue
            try:
                path.open("xb").close()  # No rename refuses to replace a file on every system.
            except (FileExistsError, IsADirectoryError):
                if not self._is_same(path):
                    continue
            else:
                self._fill(path)
            self._given.add(path)
            return path
        raise AssertionError

    def _fill(self, reserved: Path) -> None:
        try:
            patiently(self._staged.replace, reserved)
        except OSError:
            reserved.unlink()  # Empty, it would pass for the photo.
            raise

    def _is_same(self, path: Path) -> bool:
        with contextlib.suppress(OSError):
            if self._staged.is_symlink() or path.is_symlink():
                return self._staged.readlink() == path.readlink()
            filecmp.clear_cache()
            return filecmp.cmp(self._staged, path, shallow=False)
        return False


def _names(name: str) -> Iterator[str]:
    """a.jpg, a (2).jpg, and so on."""
    stem, extension = os.path.splitext(name.replace(":", "_") if os.sep == "\\" else name)
    for number in itertools.count(1):
        ending = (f" ({number})" if number > 1 else "") + extension[:16]
        while len(os.fsencode(stem + ending)) > _LONGEST_NAME:
            stem = stem[:-1]
        yield stem + ending


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _UnreadableError(str(error.strerror).lower()) from None


def whole_member(file: BinaryIO, _allowance: int) -> tuple[bytes, str]:
    """In a decoder: a member's bytes, and its format's extension."""
    file.seek(0)
    data = file.read()
    return data, decode.sniff(data[: decode.HEAD_BYTES], videos=True).extensions.partition(" ")[0]
