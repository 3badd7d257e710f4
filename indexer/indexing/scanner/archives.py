"""Archives as folders: a guarded child lists each that has changed, and its members are compared."""

import contextlib
import json
import math
import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from indexer.disk.paths import LARGEST_INTEGER, SEPARATOR, Stamp, shown, split
from indexer.facts.pairing import may_be_sidecar
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.comparison import Comparison
from indexer.indexing.scanner.rules import NOT_A_PHOTO, SPECIAL, Rules, Skipped
from indexer.indexing.scanner.sidecars import ScatteredSidecars
from indexer.pipeline.executor import Verdict
from indexer.report.units import MB, count_of, format_size
from indexer.sources import NO_PICTURES, UNREACHABLE, BadDataError, Entry, Member, Remark, is_archive, lister
from indexer.store import files, members
from indexer.workers.supervised import ChildFailedError, Service
from indexer.workers.worker import ONE_THREAD, cannot_start

if TYPE_CHECKING:
    from indexer.indexing.scanner.scanner import Scanner

_VERSION = 1  # Raise it when listing improves: every archive is then listed again.
_LIBRARIES = 96 * MB
_START_SECONDS = 60
_LONGEST_NAME = 4096
_RETRY = "To try it again: indexer quarantine release PATH"


class Members:
    """Compares files that come in no order of folders: an archive's, a store's, or a list's."""

    def __init__(self, whole: Comparison, root_id: int) -> None:
        self._whole, self._root_id = whole, root_id
        self._folder_ids: set[int] = set()

    def add(self, found: Iterable[tuple[bytes, Stamp, bytes | None]], *, compared: int = 4) -> None:
        """Takes a page of paths, each with its stamp and its packed member."""
        whole, folders = self._whole, defaultdict(list)
        for path, stamp, member in found:
            folder, name = split(path)
            folders[folder].append((name, stamp, member))
        for folder, listed in folders.items():
            folder_id, was_offline = members.folder_state(whole.db, folder)
            rows = {}
            if whole.see_folder(folder_id):
                self._folder_ids.add(folder_id)
                rows = files.rows_named(whole.db, folder_id, [file[0] for file in listed], whole.highest_id)
            new, changed = [], []
            for name, stamp, member in listed:
                if (row := rows.get(name)) is None:
                    new.append((name, *stamp, member))
                    continue
                whole.files_seen[row[1]] = True
                if row[2:][:compared] != stamp[:compared]:
                    changed.append((row[1], stamp, member))
            if new or changed or was_offline:
                whole.send(messages.Found(self._root_id, folder, new, changed))

    def report_lost_files(self, *more_folder_ids: int) -> None:
        """In the folders that it has met. The others are dropped as a whole, when the root is done."""
        whole = self._whole
        for folder_id in self._folder_ids.union(more_folder_ids):
            for file_ids in files.ids_in(whole.db, folder_id, whole.highest_id):
                if gone := [file_id for file_id in file_ids if not whole.files_seen[file_id]]:
                    whole.send(messages.FilesGone(gone))


class Names:
    """Gives each member of one archive a path of its own, which leads nowhere else. It spills to the disk."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE names (name PRIMARY KEY, copies, size, offset) WITHOUT ROWID")
        self.renamed: dict[str, tuple[int, bytes, bytes]] = {}  # For each cause, the count and an example.

    def close(self) -> None:
        self._db.close()

    def cleaned(self, name: bytes) -> bytes:
        parts = [part for part in name.replace(SEPARATOR, b"/").split(b"/") if part not in (b"", b".")]
        clean = SEPARATOR.join(b"%2E%2E" if part == b".." else part for part in parts).replace(b"\0", b"%00")
        if b".." in parts:
            self._note("with .. in the name", name, clean)
        return clean

    def unique(self, name: bytes, entry: Entry) -> bytes:
        chosen, (stem, extension) = name, os.path.splitext(name)
        insert = "INSERT OR IGNORE INTO names VALUES (?, 1, ?, ?)"
        while not self._db.execute(insert, (chosen, entry.size, entry.offset)).rowcount:
            self._db.execute("UPDATE names SET copies = copies + 1 WHERE name = ?", (name,))
            (copies,) = self._db.execute("SELECT copies FROM names WHERE name = ?", (name,)).fetchone()
            chosen = b"%s~%d%s" % (stem, copies, extension)
        if chosen != name:
            self._note("with the name of an earlier one", name, chosen)
        return chosen

    def leave_out(self, name: bytes, entry: Entry) -> None:
        """A hard link that is indexed may have its bytes."""
        self._db.execute("INSERT OR IGNORE INTO names VALUES (?, 1, ?, ?)", (name, entry.size, entry.offset))

    def linked(self, entry: Entry, target: bytes) -> Entry:
        query = "SELECT size, offset FROM names WHERE name = ?"
        if row := self._db.execute(query, (self.cleaned(target),)).fetchone():
            return entry._replace(size=row[0], offset=row[1], length=row[0])
        return entry._replace(skipped=SPECIAL)

    def _note(self, cause: str, name: bytes, chosen: bytes) -> None:
        count, name, chosen = self.renamed.get(cause, (0, name, chosen))
        self.renamed[cause] = count + 1, name, chosen


class Archives:
    def __init__(self, scanner: "Scanner") -> None:
        self._scanner, self._whole = scanner, scanner.comparison
        self._lister: Service | None = None

    def close(self) -> None:
        if self._lister:
            self._lister.child.stop()
        self._lister = None

    def scan(self, root_id: int, rules: Rules, path: bytes, stamp: Stamp, anchor: bytes) -> None:
        """Raises OSError if it cannot be read. What the index has of it then stays."""
        whole, folder = self._whole, path + SEPARATOR
        self._scanner.still_at(anchor)
        known = members.archive_at(whole.db, folder)
        state = f"{_VERSION} {stamp[:3]} {rules.fingerprint} {folder == anchor}"
        was, checksum, skipped = json.loads(known.listing) if known and known.listing else (None, 0, {})
        if known and (was, checksum) == (state, known.checksum) and not known.is_released:
            self._scanner.skipped_files.add_counts(skipped)
            for folder_id in files.folder_ids_below(whole.db, root_id, folder, LARGEST_INTEGER):
                whole.see_folder(folder_id)
            if known.is_offline:
                whole.send(messages.ArchiveOnline(folder))
            return
        for attempt in (1, 2):  # The second has a fresh process, and follows proof that the storage answers.
            with contextlib.closing(Names()) as names:
                listing = _Listing(self._scanner, root_id, rules, folder, stamp, names)
                verdict = self._list(listing, lister.Begin(path, stamp, self._scanner.order.patience), anchor)
            if verdict is None or verdict.reason not in ("crash", "timeout"):
                break
            verdict = verdict._replace(attempts=attempt)
            self._scanner.stamp_of(path)
        else:
            had_this_size_and_mtime = f"({stamp.size}, {stamp.mtime_ns}, " in (was or "")
            if had_this_size_and_mtime and not files.nameless_in(whole.db, folder):  # And no verdict.
                raise OSError(UNREACHABLE, "listing it again stalled or crashed, twice")
        if verdict and verdict.reason == NO_PICTURES:
            if folder == anchor:
                verdict = verdict._replace(reason="unsupported")
            else:
                verdict = None
                whole.send(messages.Remark(f"Skipped {shown(path)}: the table has no image column."))
        folder_id, _ = members.folder_state(whole.db, folder)
        listing.finish(folder_id if whole.see_folder(folder_id) else 0, anchor)
        self._scanner.skipped_files.add_counts(skipped := listing.skipped.commonest_first())
        record = json.dumps([state, listing.checksum, skipped])
        whole.send(messages.ArchiveListed(root_id, folder, stamp, record, verdict))

    def _list(self, listing: "_Listing", begin: lister.Begin, anchor: bytes) -> Verdict | None:
        try:
            for page in self._pages(begin, anchor):
                listing.add(page)
                if page.error:
                    raise page.error
        except BadDataError as error:
            return Verdict(error.reason, error.words)
        except (MemoryError, ChildFailedError) as error:
            self.close()
            return _guards_verdict(error, begin.patience)
        if listing.refused:
            causes = (f"{count_of(count, 'member')} of it: {why}." for why, count in listing.refused.items())
            return Verdict("unsupported", "Left out " + " And ".join(causes))
        return None

    def _pages(self, begin: lister.Begin, anchor: bytes) -> Iterator[lister.Page]:
        if self._lister is None:
            self._lister = Service(lister.MODULE, environment=ONE_THREAD)
            try:
                self._lister.ask(
                    None, seconds=_START_SECONDS, meanwhile=lambda: self._scanner.still_at(anchor)
                )
            except ChildFailedError as error:
                raise cannot_start("the lister of archives", f"it {error}") from None
        question: lister.Begin | None = begin
        while True:
            page: lister.Page = self._lister.ask(
                question,
                seconds=begin.patience,
                memory=_LIBRARIES + lister.ALLOWANCE,
                notify=lambda _sign_of_life: None,
                meanwhile=lambda: self._scanner.still_at(anchor),
            )
            yield page
            if page.is_last:
                return
            question = None


def _guards_verdict(error: MemoryError | ChildFailedError, patience: float) -> Verdict:
    if isinstance(error, MemoryError) or error.failure.kind == "memory-limit":
        detail = (
            f"Listing it takes more than {format_size(lister.ALLOWANCE)} of memory, which no sound tar or "
            "zip does. If it is a sound table, split it into smaller ones."
        )
        return Verdict("out-of-memory", detail)
    if error.failure.kind == "deadline":
        detail = f"Listing it stalled for {patience:g} s, twice. If its storage is merely slow, build with a "
        return Verdict("timeout", detail + "larger --file-timeout.", timeout=patience)
    return Verdict("crash", f"The process that listed it {error}, twice. {_RETRY}")


class _Listing:
    """One pass over one archive."""

    def __init__(
        self, scanner: "Scanner", root_id: int, rules: Rules, folder: bytes, stamp: Stamp, names: Names
    ) -> None:
        self._scanner, self._rules, self._folder, self._stamp = scanner, rules.for_members(), folder, stamp
        self._members, self._names = Members(scanner.comparison, root_id), names
        self._last_folder: tuple[bytes, str | None] = (folder, None)
        self.refused, self.skipped = Counter[str](), Skipped()
        self.checksum, self._kind = 0, 0
        self._sidecars = ScatteredSidecars(scanner, folder)

    def add(self, page: lister.Page) -> None:
        found, self._kind = [], page.kind
        for entry in page.entries:
            if isinstance(entry, Remark):
                self._remark(entry.words)
            elif named := self._named(entry):
                name, entry = named
                key = _webdataset_key(entry.name) if entry.key is None else entry.key
                member = self._member(name, entry, key)
                found.append((self._folder + name, stamp := member.stamp, member.packed()))
                self.checksum += members.checksum(stamp)
        self._members.add(found)
        self._sidecars.add_photos(path for path, _, _ in found)

    def _member(self, name: bytes, entry: Entry, key: bytes = b"") -> Member:
        facts = entry.size, self._mtime_ns(entry), entry.offset, entry.length, entry.detail
        return Member(self._kind, len(name) + 1, *self._stamp[:3], *facts, key)

    def _named(self, entry: Entry) -> tuple[bytes, Entry] | None:
        """None if it is left out."""
        skipped = self.skipped
        if entry.key is not None:  # A row, whose name is ours.
            if entry.skipped:
                skipped.add_file(b"rows", entry.skipped)
            return None if entry.skipped else (entry.name, entry)
        if not (name := self._names.cleaned(entry.name)):
            return None
        if entry.link is not None:
            entry = self._names.linked(entry, entry.link)
        folder, last = split(self._folder + name)
        if folder != self._last_folder[0]:
            self._last_folder = folder, self._rules.against_way(self._folder, folder)
        if reason := self._last_folder[1] or self._rules.against_file(folder, last) or entry.skipped:
            skipped.add_file(last, "nested" if reason == NOT_A_PHOTO and is_archive(last) else reason)
            is_readable = not (entry.skipped or entry.refusal) and entry.size <= LARGEST_INTEGER // 4
            if reason == NOT_A_PHOTO and is_readable and may_be_sidecar(last):
                self._sidecars.add(folder + last, self._member(name, entry).packed())
            elif is_readable:
                self._names.leave_out(name, entry)
        elif entry.refusal:
            self.refused[entry.refusal] += 1
        elif len(name) > _LONGEST_NAME or entry.size > LARGEST_INTEGER // 4:
            self.refused["with a name or a size that no file has. The archive is probably damaged"] += 1
        else:
            return self._names.unique(name, entry), entry
        return None

    def _mtime_ns(self, entry: Entry) -> int:
        """Shards are often written with no times, or with zero."""
        is_real = entry.mtime and math.isfinite(entry.mtime) and 0 < entry.mtime < 1 << 33
        return int((entry.mtime or 0) * 10**9) if is_real else self._stamp.mtime_ns

    def finish(self, folder_id: int, anchor: bytes) -> None:
        self._members.report_lost_files(folder_id)
        self._sidecars.finish(anchor)
        for cause, (count, name, chosen) in self._names.renamed.items():
            example = f"{os.fsdecode(name)} is indexed as {os.fsdecode(chosen)}"
            self._remark(f"has {count_of(count, 'member')} {cause}: {example}")

    def _remark(self, words: str) -> None:
        self._scanner.send(messages.Remark(f"{shown(self._folder)} {words}."))


def _webdataset_key(name: bytes) -> bytes:
    """Up to the first dot of its last part."""
    start = name.rfind(b"/") + 1
    return name[:dot] if (dot := name.find(b".", start)) > start else name
