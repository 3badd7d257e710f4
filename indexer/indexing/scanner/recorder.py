"""The supervisor's side of a scan: it writes what the scanner finds, and outlives a scanner that hangs."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable

from indexer.decode import VIDEO_EXTENSIONS
from indexer.disk.paths import LIST_ROOT, STORES, is_url, scheme_of, shown, upwards
from indexer.indexing.reporter import Reporter
from indexer.indexing.request import Request
from indexer.indexing.scanner import messages
from indexer.pipeline.executor import Verdict
from indexer.report.errors import IndexerError, PathError
from indexer.report.messages import Command, Message
from indexer.report.units import count_of, describe_skipped
from indexer.sources import KINDS
from indexer.store import drives, files, members, quarantine, relocation, roots, sidecars, unfinished
from indexer.store.writer import Writer
from indexer.workers.loop import Loop
from indexer.workers.supervised import Failure, Supervised
from indexer.workers.worker import cannot_start

_SILENCE_SECONDS = 30  # Or the file timeout, if that is longer.
_FAILURES = 4
_MOST_NOTICES = 20  # Of one kind; the summary has the counts.


class Recorder:
    def __init__(
        self, writer: Writer, loop: Loop, reporter: Reporter, on_jobs: Callable[[], None], request: Request
    ) -> None:
        self._db, self._reporter, self._on_jobs = writer.db, reporter, on_jobs
        self._order = messages.ScanOrder(str(writer.folder), frozenset(), [], request.options.prune)
        self._order = self._order._replace(
            patience=request.options.deadline, has_new_list=bool(request.listed)
        )
        self._named = set(request.folders)
        self._patience = max(_SILENCE_SECONDS, request.options.file_timeout or 0)
        self._scanner = Supervised(loop, "indexer.indexing.scanner.scanner", self._heard, self._failed)
        self._anchor = b""
        self._swaps: set[bytes] = set()  # The folders that need another pass of the scanner.
        self._has_swapped = False
        self._unreadable: set[bytes] = set()  # The folders that were so in this scan.
        self._noticed: set[str] = set()
        self._notice_counts: Counter[type] = Counter()
        self.offline: set[bytes] = set()  # The roots and mounts that were found so.

    def narrow(self, changed: frozenset[bytes], earlier: "Recorder | None") -> None:
        """Its scans look only at these paths. They are brief, so one scanner stays for them all."""
        self._order = self._order._replace(changed=changed)
        if earlier:
            self._scanner = earlier._scanner
            self._scanner.report_to(self._heard, self._failed)

    def start(self, root_ids: Iterable[int]) -> None:
        self._order = self._order._replace(root_ids=frozenset(root_ids), swapped=frozenset())
        self._unreadable.clear()
        self._send_order()

    def settle_drives(self, root_ids: Collection[int]) -> None:
        """Once the new files are hashed, it shows whether those that were set aside had only been moved."""
        if self._order.changed is not None and not self._has_swapped:
            return
        db, wanted = self._db, set(root_ids)
        for drive in drives.away(db):
            if self._root_of(drive.anchor) in wanted:
                self._reporter.count("removed", drives.settle(db, drive, prune=self._order.prune))
                if count := drives.count(db, drive):
                    self._notice(drive, _about_drive(db, drive, count))

    def _root_of(self, folder: bytes) -> int:
        return roots.id_around(self._db, folder) or roots.id_around(self._db, LIST_ROOT) or 0

    def _send_order(self) -> None:
        self._db.commit()  # The scanner compares with what is committed.
        self._anchor = b""
        self._reporter.scan_began()
        self._scanner.send(self._order, patience=self._patience)

    def _failed(self, failure: Failure) -> None:
        if failure.kind == "deadline" and self._anchor and self._anchor not in self._order.unresponsive:
            self._scanner.failures -= 1  # The storage's, and not its own.
            self._order.unresponsive.append(self._anchor)
            self._reporter.notify(f"{shown(self._anchor)} has not answered for {self._patience:g} s.")
        elif self._scanner.failures >= _FAILURES:
            raise cannot_start("the scanner", f"it {failure}")
        self._send_order()

    def _heard(self, message: object) -> None:
        db, count = self._db, self._reporter.count
        match message:
            case messages.Scanning(anchor):
                self._anchor = anchor
            case messages.Write(function, arguments):
                function(db, *arguments)
                self._on_jobs()  # A folder may have come online.
            case messages.Found():
                self._found(message)
            case messages.SidecarsChanged(folder, changed):
                sidecars.note(db, folder, changed)
            case messages.ArchiveListed(root_id, archive, listed_with, skipped, problem, image_column):
                members.end_listing(db, root_id, archive, listed_with, skipped, problem, image_column)
                if problem:
                    self._reporter.quarantined(0, archive.path, Verdict(*problem[:3]))
            case messages.Remark(text):
                self._notice(message, text)
            case messages.FilesGone(folder_id, file_ids, even_listed):
                count("removed", files.remove(db, file_ids, even_listed=even_listed))
                files.remove_if_empty(db, folder_id)
            case messages.FolderGone(folder_id):
                count("removed", files.remove_folder(db, folder_id))
            case messages.Unreachable(root_id, folder, cause):
                self._unreachable(root_id, folder, cause)
            case messages.Offline(root_id, folder):
                roots.set_offline(db, root_id, folder)
                self.offline.add(folder)
                if not (self._order.prune and root_id in self._order.root_ids):
                    self._notice(
                        message,
                        Message(
                            f"{shown(folder)} is offline, so its photos are kept until it is mounted again. "
                            "If it has moved: ",
                            Command("relocate", shown(folder), "NEW"),
                            ". To drop them: ",
                            Command("forget", shown(folder)),
                        ),
                    )
            case messages.Swap(anchor, identity, leaving, returning):
                drives.swap(db, anchor, identity, leaving, returning)
                self._swaps.add(anchor)
            case messages.Pruned(root_id, folder):
                count("removed", roots.drop_alias(db, root_id, folder))
            case messages.Alias(root_id, folder, real):
                if roots.knows(db, folder) and relocation.keep_out_too(db, root_id, folder, real):
                    self._swaps.add(real)
                count("removed", roots.drop_alias(db, root_id, folder))
            case messages.UnreadableFolder(folder, cause):
                self._reporter.unreadable_folder(folder)
                self._unreadable.add(folder)
                self._notice(
                    message,
                    f"Cannot read all of {shown(folder)} ({cause}). What was indexed there stays. "
                    "Make it readable, or leave it out with --exclude.",
                )
            case messages.Dangling(path):
                self._notice(message, f"Skipped {shown(path)}: it is a link to nothing.")
            case messages.Finished() if self._swaps:
                self._scan_swapped()
            case messages.Finished():
                self._finish(message)
            case IndexerError():
                raise message

    def _scan_swapped(self) -> None:
        order, swaps, self._swaps, self._has_swapped = self._order, self._swaps, set(), True
        changed = None if order.changed is None else order.changed | swaps
        self._order = order._replace(swapped=order.swapped | swaps, changed=changed)
        self._send_order()

    def _found(self, found: messages.Found) -> None:
        db, before = self._db, files.highest_id(self._db)
        queued = files.add(db, found.root_id, found.folder, found.new)
        self._reporter.count("total", queued - quarantine.apply_kept_out(db, found.folder, after_id=before))
        earlier = members.by_file(db, (file_id for file_id, _, _ in found.changed))
        for file_id, name, stamp in found.changed:
            if files.restamp(db, file_id, stamp, earlier.get(file_id), found.members.get(name)):
                self._queue_changed(file_id)
        members.note(db, found.root_id, found.folder, found.archive, found.members)
        self._on_jobs()

    def _unreachable(self, root_id: int, folder: bytes, cause: str) -> None:
        words = f"{shown(folder)} cannot be read ({cause})."
        remedy = f"Check its name, the {STORES[str(scheme_of(folder))]} and the connection, and build again."
        if folder in self._named and not files.has_folders(self._db, folder):  # Perhaps a typing error.
            for url in filter(is_url, self._named):  # A range of shards has it in each.
                if not files.has_folders(self._db, url):
                    roots.drop(self._db, url)
            raise PathError(f"{words} {remedy}")
        roots.set_offline(self._db, root_id, folder)
        self.offline.add(folder)
        self._notice(
            messages.Offline(root_id, folder), f"{words} So it is offline, and its photos are kept. {remedy}"
        )

    def _queue_changed(self, file_id: int) -> None:
        if quarantine.reason_of(self._db, file_id) not in (None, "manual"):
            self._reporter.left_quarantine()
        self._reporter.count("total", quarantine.lapse_changed(self._db, file_id))

    def _finish(self, message: messages.Finished) -> None:
        if self._order.changed is None:
            self._scanner.stop()
        self._scanner.failures, self._scanner.patience = 0, None
        unreadable = dict.fromkeys(self._order.root_ids, 0) | Counter(map(self._root_of, self._unreadable))
        unfinished.note_unreadable(self._db, unreadable, is_whole_scan=self._order.changed is None)
        self._reporter.scan_ended(message.skipped_files, message.skipped_folders, quarantine.count(self._db))
        self._reporter.spent("scan", message.seconds)
        others = message.skipped_files.get("other-type", {})
        if passed := sum(others.get(f".{kind}", 0) for kind in KINDS):
            self._notice(
                message, f"Passed over {count_of(passed, 'archive')}. To look inside, add --archives."
            )
        if in_cloud := sum(message.skipped_files.get("cloud-only", {}).values()):
            remedy = "Those indexed before stay; to index the rest, keep them on this device."
            self._notice(message, f"Did not download {count_of(in_cloud, 'file')} from the cloud. {remedy}")
        if passed := sum(others.get(extension.decode(), 0) for extension in VIDEO_EXTENSIONS):
            self._notice(
                message, f"Passed over {count_of(passed, 'video')}. To search in videos too, add --videos."
            )
        if skipped := message.skipped_folders:
            remedy = " To index such previews too, build their folder." if "app-cache" in skipped else ""
            self._notice(message, f"Folders left out: {describe_skipped(skipped)}.{remedy}")

    def _notice(self, message: object, text: str) -> None:
        if text not in self._noticed and self._notice_counts[type(message)] < _MOST_NOTICES:
            self._noticed.add(text)
            self._notice_counts[type(message)] += 1
            is_routine = isinstance(message, messages.Dangling | messages.Finished)
            self._reporter.notify(text, is_routine=is_routine)


def _about_drive(db: sqlite3.Connection, drive: drives.Drive, count: int) -> Message:
    anchor, held = shown(drive.anchor), count_of(count, "file")
    root = next((outer for outer in upwards(drive.anchor) if roots.is_root(db, outer)), None)
    prune = Command("build", *([shown(root)] if root else ["--files-from", "LIST"]), "--prune")
    if drive.identity.differs_from(drives.identity_at(db, drive.anchor)):
        cause = f"Another drive is at {anchor} now. The index keeps {held} of the earlier one as offline."
        return Message(f"{cause} If that drive is gone for good: ", prune)
    cause = f"The index keeps {held} of {anchor} as offline, since none of them is there now."
    return Message(f"{cause} If that was deleted, and is not on another drive: ", prune)
