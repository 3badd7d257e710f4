"""The files that travel with a photo: its sidecars, and a Live Photo's clip."""

import functools
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from indexer import decode
from indexer.decode.client import Decoders
from indexer.disk.paths import native, split
from indexer.facts.pairing import PICASA
from indexer.report.errors import PathError
from indexer.sources import Location
from indexer.sources.disk import open_regular
from indexer.sources.source import sidecar_locations
from indexer.store import catalogue, database, files, members, quarantine, samples, sidecars

# What editors and cameras leave beside x.jpg, as x.xmp or as x.jpg.xmp. Other files of that name may be
# private, and stay where they are.
SIDECARS = b"xmp json txt aae pp3 arp dop on1 cos comask acr rrdata nksc dr4 vrd spd mie thm moi srt".split()
_CLIPS = b"mov", b"mp4"
_LISTING_SECONDS = 10


class Attachment(NamedTuple):
    path: bytes
    location: Location | None

    def name_beside(self, photo: str, renamed: str) -> str:
        """For when the photo that is called `photo` gets another name."""
        name = os.fsdecode(split(self.path)[1])
        for old, new in ((photo, renamed), (os.path.splitext(photo)[0], os.path.splitext(renamed)[0])):
            if name[: len(old) + 1].lower() == f"{old.lower()}.":
                return name if photo == renamed else new + name[len(old) :]
        if decode.has_video_name(self.path):
            return os.path.splitext(renamed)[0] + os.path.splitext(name)[1]
        return renamed + os.path.splitext(name)[1]  # Takeout has cut its name short, or moved its number.


class Attachments:
    def __init__(self, index: Path) -> None:
        self._index, self._locations = index, dict[bytes, Location]()
        self._decoders = Decoders(self._locations.get)

    def of(self, photo: bytes) -> list[Attachment]:
        folder, name = split(photo)
        with database.snapshot(self._index) as db:
            if (file_id := files.id_of(db, folder, name)) is None:
                return []
            location = members.locations(db, {file_id: photo}).get(file_id)
            read = sidecars.between(db, file_id, file_id).get(file_id)
            names = read.names.split(b"\0") if read and read.names else []
            names = [each for each in names if each != PICASA]  # It comes last, and tells of other photos.
            is_live = sidecars.is_live(db, file_id)
            others = catalogue.companions(db, [file_id]).get(file_id, []) if is_live else []
            clips = {other_id: path for other_id, path in others if decode.has_video_name(path)}
            at = members.locations(db, clips)
            found = {path: at.get(clip_id) for clip_id, path in clips.items()}
            beside: dict[bytes, Location | None]
            if location:
                places = sidecar_locations(location, read.places) if read else []
                found |= zip((folder + each for each in names), places, strict=False)
                beside = {part.path: part.location for part in samples.parts(db, file_id, photo, location)}
            else:
                found |= dict.fromkeys(folder + each for each in names)
                starts = name.lower(), os.path.splitext(name)[0].lower()
                listed = _by_stem(folder)
                beside = dict.fromkeys(folder + each for start in starts for each in listed.get(start, ()))
            for path, its_location in beside.items():
                # Without --videos, the index does not know the clip.
                is_clip = (
                    is_live and not clips and _ending(path) in _CLIPS and not files.id_of(db, *split(path))
                )
                if is_clip or _ending(path) in SIDECARS:
                    found.setdefault(path, its_location)
            return [
                Attachment(path, its_location)
                for path, its_location in found.items()
                # A link may lead to any file.
                if (its_location or _ending(os.path.realpath(path)) == _ending(path))
                and not quarantine.has_path(db, path)
            ]

    def opened(self, photo: bytes, renamed: str | None) -> Iterator[tuple[str, BinaryIO]]:
        """Those that can be read, each with its name."""
        name = os.fsdecode(split(photo)[1])
        for attachment in self.of(photo):
            try:
                file = self.open(attachment)
            except (OSError, PathError):
                continue
            yield attachment.name_beside(name, renamed or name), file

    def open(self, attachment: Attachment) -> BinaryIO:
        """Raises `OSError` or `PathError`. Only a decoder opens an archive."""
        if not attachment.location:
            return open_regular(attachment.path)
        self._locations[attachment.path] = attachment.location
        return self._decoders.open(os.fsdecode(attachment.path))[0]


def shared_names(photo: bytes) -> set[bytes]:
    """Of the sidecars that programs pair by the stem alone, as x.AAE."""
    stem = os.path.splitext(photo)[0]
    return {stem + b"." + spelled for ending in SIDECARS for spelled in (ending, ending.upper())}


def _by_stem(folder: bytes) -> dict[bytes, list[bytes]]:
    try:
        return _listed(folder, os.stat(native(folder)).st_mtime_ns, time.monotonic() // _LISTING_SECONDS)
    except OSError:
        return {}


@functools.lru_cache(64)
def _listed(folder: bytes, _mtime_ns: int, _period: float) -> dict[bytes, list[bytes]]:
    """A large folder is not listed again for each hit. Some file systems never change a folder's mtime."""
    found = defaultdict[bytes, list[bytes]](list)
    for name in sorted(map(os.fsencode, os.listdir(native(folder)))):
        if _ending(name) in (*SIDECARS, *_CLIPS):
            found[name.rpartition(b".")[0].lower()].append(name)
    return found


def _ending(name: bytes) -> bytes:
    return name.rpartition(b".")[2].lower()
