"""`relocate`: the photos of one folder are now at another, or are seen from another machine."""

import contextlib
import functools
import os
import sqlite3
import unicodedata
from pathlib import Path

from indexer.decode import decoder
from indexer.decode.client import Decoders
from indexer.disk.paths import LIST_ROOT, SEPARATOR, is_url, native, shown, split, stamp_of
from indexer.indexing import inputs, maintenance
from indexer.indexing.scanner.rules import Rules
from indexer.report.errors import PathError, UsageError
from indexer.report.messages import Command, Message
from indexer.report.results import RelocateReport
from indexer.report.units import count_of
from indexer.sources import Archive, Location, may_be_packed
from indexer.store import files, members, relocation, roots
from indexer.store.relocation import Sample
from indexer.workers.threads import Threads

SAMPLE = 16
_MOST_ROOTS_NAMED = 5


def relocate(index: Path, old_as_typed: bytes, old_name: bytes, new_name: bytes) -> RelocateReport:
    if not (old_name and new_name) or b"\0" in old_name + new_name:
        raise UsageError("A folder's name is empty or not valid. Name the old folder, then the new one.")
    with maintenance.writing(index) as writer:
        db = writer.db
        old = _old_folder(db, old_as_typed, old_name)
        new = inputs.root_key(index, new_name, prune=False)
        moved = _NewPaths(old, new)
        if taken := relocation.taken(db, old, moved):
            raise PathError(
                Message(
                    f"The index has photos in {shown(taken)} already, so nothing was changed. Run ",
                    _build_instead(db, old, new),
                    ", which encodes no photo twice, and then: ",
                    Command("forget", shown(old)),
                )
            )
        sample = relocation.sample(db, old, SAMPLE)
        differing = _differing(db, sample, moved)
        if sample and 2 * len(differing) >= len(sample):
            raise _refusal(db, sample, differing, old, new)
        is_part = roots.is_in_a_root(db, old) and not roots.is_root(db, old)
        if roots.is_in_a_root(db, old):
            relocation.make_root(db, old)
        is_new_root = not roots.is_root(db, new)
        count = relocation.move(db, old, new, moved)
        if is_part and is_new_root and _is_reached(db, new):
            relocation.dissolve_root(db, new)
        relocation.distrust(db, differing)
        _note_offline(db, new)
    return RelocateReport(relocated=count, compared=len(sample), differing=len(differing))


def _old_folder(db: sqlite3.Connection, name: bytes, respelled: bytes) -> bytes:
    """It may be another system's path, which means nothing here."""
    as_typed = (name.rstrip(b"/\\") + separator for separator in (b"/", b"\\"))
    known = next((folder for folder in as_typed if roots.knows(db, folder)), None)
    if (known := known or maintenance.known_folder(db, respelled)) and known != LIST_ROOT:
        return known
    listed = [shown(root.path) for root in roots.listed(db)]
    some = ", ".join(listed[:_MOST_ROOTS_NAMED]) + ", ..." * (len(listed) > _MOST_ROOTS_NAMED)
    raise PathError(
        Message(
            f"{shown(name)} is not a folder of this index, which has {some or 'none'}. Name the old folder "
            "first, as it is spelled by: ",
            Command("status"),
        )
    )


class _NewPaths:
    """With this system's separator, and each accent as the new folder lists it: a Mac's share differs."""

    def __init__(self, old: bytes, new: bytes) -> None:
        self._old, self._new, self.old_separator = old, new, old[-1:]
        self._accented = functools.lru_cache(256)(_accented_names)

    def __call__(self, path: bytes) -> bytes:
        names = path[len(self._old) :].split(self.old_separator)
        found = self._new[:-1]
        for name in names:
            found += SEPARATOR
            if not name.isascii():
                there = self._accented(found).get(_composed(name), [])
                name = there[0] if len(there) == 1 else name
            found += name
        return found


def _accented_names(folder: bytes) -> dict[str, list[bytes]]:
    names: dict[str, list[bytes]] = {}
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            if not name.isascii():
                names.setdefault(_composed(name), []).append(name)
    return names


def _composed(name: bytes) -> str:
    return unicodedata.normalize("NFC", name.decode(errors="surrogateescape"))


def _differing(db: sqlite3.Connection, sample: list[Sample], moved: _NewPaths) -> list[bytes]:
    """The new paths that do not hold what the old ones did."""
    wanted = {moved(file.path): file for file in sample}
    stored = members.by_file(db, (file.id for file in sample))
    decoders = Decoders(lambda path: _in_the_copy(stored.get(wanted[path].id), moved))

    def is_same(path: bytes) -> bool:
        file = wanted[path]
        try:
            # It is pending or in quarantine, and so is not to be parsed here; or it was imported unseen.
            if file.digest is None:
                return may_be_packed(path) or file.size in (os.stat(native(path)).st_size, 0)
            return decoders.read(os.fsdecode(path), decoder.digest) in (file.digest, b"")
        except (PathError, OSError):
            return False

    verdicts = Threads(decoders.count, "relocate").map(is_same, list(wanted))
    return [path for path, same in zip(wanted, verdicts, strict=True) if not same]


def _in_the_copy(member: Location | None, moved: _NewPaths) -> Location | None:
    """Its stored place, if that holds in the new archive. Without one, the archive is searched."""
    if member and member.archive:
        with contextlib.suppress(OSError):
            path = moved(member.archive.path + moved.old_separator)[:-1]
            copy = member._replace(archive=Archive(path, member.archive.kind, *stamp_of(os.stat(path))[:3]))
            return copy if copy.is_in_a_copy_as(member) else None
    return None


def _build_instead(db: sqlite3.Connection, old: bytes, new: bytes) -> Command:
    """With the old folder's excludes, since a new root has none."""
    around = [root for root in roots.listed(db) if old.startswith(root.path)]
    globs = relocation.globs_from(around[-1], old) if around else []
    moved = (relocation.respelled(glob, old, new) for glob in globs)
    return Command("build", shown(new), *(word for glob in moved for word in ("--exclude", glob)))


def _refusal(
    db: sqlite3.Connection, sample: list[Sample], differing: list[bytes], old: bytes, new: bytes
) -> PathError:
    cause = (
        f"{shown(new)} does not hold the photos of {shown(old)}: of {count_of(len(sample), 'file')} tried, "
        f"{len(differing):,} are missing or different, such as {shown(differing[0])}. Nothing was changed. "
    )
    inside, around = new + old.split(old[-1:])[-2] + SEPARATOR, split(new[:-1] or new)[0]
    for near in (folder for folder in (inside, around) if folder != old):
        if 2 * sum(os.path.isfile(_NewPaths(old, near)(file.path)) for file in sample) > len(sample):
            return PathError(Message(cause, "Perhaps: ", Command("relocate", shown(old), shown(near))))
    return PathError(
        Message(
            cause,
            "Check the folder. If the photos were edited or sorted anew: ",
            _build_instead(db, old, new),
        )
    )


def _is_reached(db: sqlite3.Connection, folder: bytes) -> bool:
    """By the scan of a root around it."""
    around = [root for root in roots.listed(db) if folder.startswith(root.path) and root.path != folder]
    return bool(around) and Rules.for_root(around[-1]).reach(around[-1].path, folder)


def _note_offline(db: sqlite3.Connection, new: bytes) -> None:
    """A root or a drive below it need not have come along."""
    inner = [root.path for root in roots.listed(db) if root.path.startswith(new)]
    for anchor in [] if is_url(new) else [*inner, *roots.mounts_below(db, new)]:
        if root_id := roots.id_around(db, anchor):
            known = files.some_below(db, root_id, anchor)
            if known and anchor != new and not any(map(os.path.lexists, known)):
                roots.set_offline(db, root_id, anchor)
