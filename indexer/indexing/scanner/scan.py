"""The one loop that holds a listing against the index, whether of a folder, a list, an archive or a store."""

import functools
import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVarTuple

from indexer.disk.paths import SEPARATOR, Stamp, shown, split, upwards
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.comparison import Comparison, Seen
from indexer.indexing.scanner.rules import Rules, Skipped
from indexer.indexing.scanner.sidecars import SidecarScan
from indexer.sources import NO_PICTURES, BadDataError
from indexer.sources.fields import ImageColumn
from indexer.sources.registry import Sources
from indexer.sources.source import DANGLING, Listing
from indexer.store import drives, files, members, roots, samples

if TYPE_CHECKING:
    from indexer.sources.archives import Lister
    from indexer.sources.spool import Spool

Ts = TypeVarTuple("Ts")


class Origin(NamedTuple):
    """What a listing is a part of."""

    root_id: int
    rules: Rules | None  # None for a list, whose files are wanted whatever they are called.
    # Asked before anything is called gone, since a drive can go at any moment. It may also raise OSError.
    is_online: Callable[[], bool] = lambda: True


class Scan:
    """What all roots of one scan share."""

    def __init__(
        self, send: Callable[[object], None], db: sqlite3.Connection, order: messages.ScanOrder
    ) -> None:
        self.send, self.db, self.order = send, db, order
        self.roots = {root.path: root for root in roots.listed(db)}
        self.root_rules = {path: Rules.for_root(root) for path, root in self.roots.items()}
        self.sources = Sources(order.patience, self.still_there)
        self.seen, self.sidecars = Seen(db), SidecarScan(db, self.sources, send)
        self.skipped_files, self.skipped_folders = Skipped(), Skipped()
        self.left_alone: set[bytes] = set()  # Folders of the present root of which nothing is known.
        self._anchor, self._last_sign = b"", 0.0
        self._image_columns: dict[int | bytes, str] = {}  # Guessed in this scan, by root and by folder.

    def close(self) -> None:
        self.sidecars.close()
        if "_lister" in vars(self):
            self._lister.close()

    def root_around(self, folder: bytes) -> roots.StoredRoot | None:
        return next((self.roots[outer] for outer in upwards(folder) if outer in self.roots), None)

    def write(self, function: Callable[[sqlite3.Connection, *Ts], None], *arguments: *Ts) -> None:
        """Has the supervisor, which is the only writer, call this function of the store."""
        self.send(messages.Write(function, arguments))

    def now_at(self, anchor: bytes) -> None:
        """Should the scanner hang, this is what the supervisor calls offline."""
        if anchor != self._anchor:
            self._anchor, self._last_sign = anchor, 0.0
        self.still_there()

    def still_there(self) -> None:
        if time.monotonic() - self._last_sign > 1:
            self._last_sign = time.monotonic()
            self.send(messages.Scanning(self._anchor))

    def compare(
        self, listing: Listing, origin: Origin, skipped: Skipped | None = None
    ) -> list[tuple[bytes, bool]]:
        """Returns the folders that are still to list. A listing that raises OSError loses no file."""
        comparison = Comparison(self.db, self.seen, origin.root_id, listing)
        skipped = skipped or self.skipped_files
        subfolders, its_archives, error = [], [], None
        self.sidecars.begin()
        for page in listing.pages:
            if found := comparison.add(page):
                self.send(found)
            self.sidecars.add(page)
            subfolders += page.folders
            its_archives += page.archives
            for name, reason in page.skipped:
                if page.folder + name + SEPARATOR not in self.roots:
                    skipped.add_file(name, reason)
                if reason == DANGLING:
                    self.send(messages.Dangling(page.folder + name))
            for name, cause in page.unexamined.items():
                error = cause or error
                self.left_alone.add(page.folder + name + SEPARATOR)
            self.still_there()
        if error or comparison.has_lost_files():
            if not origin.is_online():
                return []
            for folder_id, file_ids in comparison.lost_files():
                self.send(messages.FilesGone(folder_id, file_ids, even_listed=origin.rules is None))
        if error:
            self.send(messages.UnreadableFolder(listing.folder, error.strerror or str(error)))
        if origin.rules:
            self.sidecars.report(listing)
            for path, stamp in sorted(its_archives):
                try:
                    if path + SEPARATOR not in self.roots:
                        self.compare_archive(path, stamp, origin.root_id, origin.rules)
                except OSError as archives_error:
                    if not self.leave_unread(path + SEPARATOR, archives_error, origin):
                        break
        return subfolders

    def leave_unread(self, folder: bytes, error: OSError, origin: Origin) -> bool:
        """What the index has there stays. False if the cause is that its origin has gone offline."""
        self.left_alone.add(folder)
        if is_online := origin.is_online():
            self.send(messages.UnreadableFolder(folder, error.strerror or str(error)))
        return is_online

    def folders_not_seen(self, root_id: int, top: bytes) -> Iterator[tuple[int, bytes]]:
        """Each one's id and path. From then on it counts as seen."""
        for folder_id, path in drives.folders_on(self.db, drives.HERE, root_id, top):
            if folder_id <= self.seen.last_folder and not self.seen.folders[folder_id]:
                self.seen.folders[folder_id] = True
                self.still_there()
                yield folder_id, path

    def compare_archive(self, path: bytes, stamp: Stamp, root_id: int, rules: Rules) -> None:
        """It is opened only if it has changed. Raises OSError if it cannot be read."""
        self.still_there()
        folder = path + SEPARATOR
        known = members.last_listed(self.db, folder)
        if not (known and known.is_current(stamp, self._settings(folder, rules), self.order.patience)):
            was_sound = bool(known and known.was_sound(stamp))
            is_new = not (known and known.stamp == stamp[:3])  # Else its members need not be read again.
            try:
                if is_new and (store := self.sources.store_at(path)):
                    self._spool.fetch(store, path, stamp)
                self._list_archive(path, stamp, root_id, rules.for_members(), was_sound)
                return
            except BadDataError as error:
                self.send(messages.Remark(f"Left {shown(path)} as it was. {error.words}"))
            except OSError:
                self._spool.drop(path, stamp)
                raise
        assert known
        self.skipped_files.add_counts(known.skipped)
        for _ in self.folders_not_seen(root_id, folder):
            pass  # All of its folders are still there.
        if known.is_offline:
            self.write(files.set_online, folder)

    def _settings(self, folder: bytes, rules: Rules) -> dict[str, object]:
        return {"version": samples.LISTER_VERSION, **rules.settings, "is_root": folder in self.roots}

    def _list_archive(self, path: bytes, stamp: Stamp, root_id: int, rules: Rules, was_sound: bool) -> None:
        from indexer.sources.archives import Members  # A rescan cannot afford it.

        folder, skipped, origin = path + SEPARATOR, Skipped(), Origin(root_id, rules)
        inside = Members(self._lister, path, stamp, rules, self._image_column(path, root_id, rules))
        pages = inside.pages(was_sound=was_sound)
        self.compare(Listing(folder, pages, is_recursive=True, keeps_folder=True), origin, skipped)
        for folder_id, _ in self.folders_not_seen(root_id, folder):
            self.send(messages.FolderGone(folder_id))
        self.write(samples.drop_below, folder)
        for page in inside.samples():
            self.write(samples.add, list(map(samples.as_row, page)))
            self.still_there()
        for where in (root_id, split(path)[0]) if inside.image_column else ():
            self._image_columns.setdefault(where, str(inside.image_column))
        if (problem := inside.problem) and problem.reason == NO_PICTURES:
            if folder in self.roots:
                problem = problem._replace(reason="unsupported")
            else:
                problem = None
                inside.remarks.append(f"Skipped {shown(path)}: the table has no image column.")
        for remark in inside.remarks:
            self.send(messages.Remark(remark))
        self.skipped_files.add_counts(counts := skipped.commonest_first())
        settings = json.dumps(self._settings(folder, rules))
        self.send(
            messages.ArchiveListed(root_id, inside.archive, settings, counts, problem, inside.image_column)
        )

    def _image_column(self, path: bytes, root_id: int, rules: Rules) -> ImageColumn:
        """A guess is made once, so that all the tables of a set are read alike."""
        if name := rules.settings.get("image_column"):
            return ImageColumn(name, is_required=True)
        guessed = self._image_columns.get(root_id) or self._image_columns.get(split(path)[0])
        if not guessed and path.lower().endswith(b".parquet"):
            guessed = members.image_column(self.db, root_id, path)
        return ImageColumn(guessed or "")

    @functools.cached_property
    def _spool(self) -> "Spool":
        from indexer.sources.spool import Spool

        asked = (
            functools.partial(members.jobs_left, self.db),
            functools.partial(members.any_job_in_hand, self.db),
        )
        return Spool(*asked, self.still_there, self.order.patience)

    @functools.cached_property
    def _lister(self) -> "Lister":
        from indexer.sources.archives import Lister

        return Lister(self.sources)
