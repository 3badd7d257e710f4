"""An archive as a folder: a guarded child lists it, and each member gets a path of its own."""

import contextlib
import marshal
import math
import os
import sqlite3
from collections import Counter
from collections.abc import Iterator

from indexer.disk.paths import LARGEST_INTEGER, SEPARATOR, Stamp, shown, split
from indexer.report.units import MB, count_of, format_size
from indexer.sources import (
    NO_SUCH_COLUMN,
    UNREACHABLE,
    Archive,
    BadDataError,
    Entry,
    Location,
    Problem,
    Remark,
    is_archive,
    lister,
)
from indexer.sources.fields import ANY_COLUMN, Fields, Flaw, ImageColumn
from indexer.sources.registry import Sources
from indexer.sources.samples import Sample, Samples, key_of
from indexer.sources.source import NOT_A_PHOTO, SPECIAL, Page, Rules
from indexer.workers.supervised import ChildFailedError, Service
from indexer.workers.worker import ONE_THREAD, cannot_start

_LIBRARIES = 96 * MB
_START_SECONDS = 60
_SAMPLES_A_PAGE = 200
_LONGEST_NAME, _LARGEST_MEMBER = 4096, LARGEST_INTEGER // 4
_RETRY = "To try it again: indexer quarantine release PATH"


class Lister:
    """The child process. It starts with the first archive, and stays for the next."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._service: Service | None = None

    def close(self) -> None:
        if self._service:
            self._service.child.stop()
        self._service = None

    def batches(self, path: bytes, stamp: Stamp, column: ImageColumn) -> Iterator[lister.Batch]:
        patience, meanwhile = self.sources.patience, self.sources.meanwhile
        if self._service is None:
            self._service = Service(lister.MODULE, environment=ONE_THREAD)
            try:
                self._service.ask(None, seconds=_START_SECONDS, meanwhile=meanwhile)
            except ChildFailedError as error:
                raise cannot_start("the lister of archives", f"it {error}") from None
        question: lister.Begin | None = lister.Begin(path, stamp, patience, column)
        while True:
            batch: lister.Batch = self._service.ask(
                question,
                seconds=patience,
                memory=_LIBRARIES + lister.ALLOWANCE,
                notify=lambda _sign_of_life: None,
                meanwhile=meanwhile,
            )
            yield batch
            if batch.is_last:
                return
            question = None


class Members:
    """One pass over one archive. Once `pages` has ended, `problem` and `remarks` say how it went."""

    def __init__(
        self, child: Lister, path: bytes, stamp: Stamp, rules: Rules, column: ImageColumn = ANY_COLUMN
    ) -> None:
        self._child, self._stamp, self._rules, self._column = child, stamp, rules, column
        self._samples, self._flaws = Samples(), dict[str, tuple[int, bytes]]()
        self.image_column: str | None = None
        self._folder, self._names = path + SEPARATOR, _Names()
        self._last_folder: tuple[bytes, str | None] = (self._folder, None)
        self._refused = Counter[str]()
        self._batches_done = 0
        self.archive = Archive(path, None, *stamp[:3])
        self.problem: Problem | None = None
        self.remarks: list[str] = []

    def pages(self, *, was_sound: bool) -> Iterator[Page]:
        """They hold all that is whole. Raises OSError where the fault need not be the archive's.

        `was_sound` says that it was listed without a problem before, with this size and mtime. If such a
        table lacks the column that is now asked for, it raises BadDataError, so that a typo loses nothing.
        """
        sources, path = self._child.sources, self.archive.path
        with contextlib.closing(self._names):
            # The second has a fresh process, and follows proof that the storage answers.
            for attempt in (1, 2):
                yield from self._pass(attempt)
                if self.problem is None or self.problem.reason not in ("crash", "timeout"):
                    break
                sources.at(path).stamp(path)
            else:
                if was_sound:
                    raise OSError(UNREACHABLE, "listing it again stalled or crashed, twice")
        if self.problem and self.problem.reason == NO_SUCH_COLUMN:
            if was_sound:
                raise BadDataError(NO_SUCH_COLUMN, self.problem.detail)
            self.problem = self.problem._replace(reason="unsupported")
        if self._refused and not self.problem:
            causes = (f"{count_of(count, 'member')} of it: {why}." for why, count in self._refused.items())
            self.problem = Problem("unsupported", "Left out " + " And ".join(causes))
        for cause, (count, name, chosen) in self._names.renamed.items():
            example = f"{os.fsdecode(name)} is indexed as {os.fsdecode(chosen)}"
            self._remark(f"has {count_of(count, 'member')} {cause}: {example}")
        for cause, (count, name) in self._flaws.items():
            others = f", as in {count_of(count - 1, 'more case')}" * (count > 1)
            self._remark(f"is indexed without the fields in {os.fsdecode(name[:200])}: it is {cause}{others}")

    def samples(self) -> Iterator[list[Sample]]:
        """Once `pages` has ended."""
        with contextlib.closing(self._samples):
            yield from self._samples.pages(self._folder, _SAMPLES_A_PAGE, is_a_tar=self.archive.kind == "tar")

    def _pass(self, attempt: int) -> Iterator[Page]:
        """It goes on where the attempt before it ended."""
        self.problem = None
        try:
            for number, batch in enumerate(self._child.batches(self.archive.path, self._stamp, self._column)):
                if number == self._batches_done:
                    self._batches_done += 1
                    self.archive = self.archive._replace(kind=batch.kind)
                    yield from self._pages_of(batch)
                if batch.error:
                    raise batch.error
        except BadDataError as error:
            self.problem = Problem(error.reason, error.words)
        except (MemoryError, ChildFailedError) as error:
            self._child.close()
            self.problem = _guards_verdict(error, self._child.sources.patience)._replace(attempts=attempt)

    def _pages_of(self, batch: lister.Batch) -> list[Page]:
        pages: dict[bytes, Page] = {}
        for entry in batch.entries:
            if isinstance(entry, Remark):
                self._remark(entry.words)
            elif isinstance(entry, ImageColumn):
                self.image_column = entry.name
            elif isinstance(entry, Fields):
                self._samples.add_fields(entry, of_a_row=self.image_column is not None)
            elif isinstance(entry, Flaw):
                count, name = self._flaws.get(entry.cause, (0, entry.name))
                self._flaws[entry.cause] = count + 1, name
            elif name := self._names.cleaned(entry.name):
                folder, last = split(self._folder + name)
                if folder not in pages:
                    pages[folder] = Page(folder, archive=self.archive)
                add = self._add_file if entry.key is None else self._add_row
                add(pages[folder], last, entry)
        return list(pages.values())

    def _add_row(self, page: Page, name: bytes, entry: Entry) -> None:
        """Its name is ours, so no rule applies to it."""
        if entry.skipped:
            page.skipped.append((b"rows", entry.skipped))
        else:
            page.files[name] = self._locate(page, name, entry, entry.key or b"")

    def _add_file(self, page: Page, name: bytes, entry: Entry) -> None:
        way = page.folder[len(self._folder) :]
        self._samples.pass_over()
        if entry.link is not None:
            entry = self._names.linked(entry, entry.link)
        if page.folder != self._last_folder[0]:
            self._last_folder = page.folder, self._rules.against_way(self._folder, page.folder)
        if reason := self._last_folder[1] or self._rules.against_file(page.folder, name) or entry.skipped:
            page.skipped.append((name, "nested" if reason == NOT_A_PHOTO and is_archive(name) else reason))
            if not (entry.skipped or entry.refusal) and entry.size <= _LARGEST_MEMBER:
                self._names.leave_out(way + name, entry)
                self._samples.add(entry, page.folder, None)
                if reason == NOT_A_PHOTO:
                    self._locate(page, name, entry)
        elif entry.refusal:
            self._refused[entry.refusal] += 1
        elif len(way + name) > _LONGEST_NAME or entry.size > _LARGEST_MEMBER:
            self._refused["with a name or a size that no file has. The archive is probably damaged"] += 1
        else:
            name = self._names.unique(way + name, entry)[len(way) :]
            page.files[name] = self._locate(page, name, entry, key_of(entry.name))
            self._samples.add(entry, page.folder, name)

    def _locate(self, page: Page, name: bytes, entry: Entry, key: bytes = b"") -> Stamp:
        # Shards are often written with no times, or with zero.
        is_dated = entry.mtime and math.isfinite(entry.mtime) and 0 < entry.mtime < 1 << 33
        mtime_ns = int((entry.mtime or 0) * 10**9) if is_dated else self.archive.mtime_ns
        stamp = Stamp(entry.size, mtime_ns, self.archive.ctime_ns, 0)
        page.locations[name] = Location(stamp, self.archive, entry.place, key)
        return stamp

    def _remark(self, words: str) -> None:
        self.remarks.append(f"{shown(self._folder)} {words}.")


class _Names:
    """Gives each member of one archive a path of its own, which leads nowhere else. It spills to the disk."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE names (name PRIMARY KEY, copies, size, place) WITHOUT ROWID")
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
        while not self._db.execute(insert, (chosen, entry.size, marshal.dumps(entry.place))).rowcount:
            self._db.execute("UPDATE names SET copies = copies + 1 WHERE name = ?", (name,))
            (copies,) = self._db.execute("SELECT copies FROM names WHERE name = ?", (name,)).fetchone()
            chosen = b"%s~%d%s" % (stem, copies, extension)
        if chosen != name:
            self._note("with the name of an earlier one", name, chosen)
        return chosen

    def leave_out(self, name: bytes, entry: Entry) -> None:
        """A hard link that is indexed may have its bytes."""
        self._db.execute(
            "INSERT OR IGNORE INTO names VALUES (?, 1, ?, ?)", (name, entry.size, marshal.dumps(entry.place))
        )

    def linked(self, entry: Entry, target: bytes) -> Entry:
        query = "SELECT size, place FROM names WHERE name = ?"
        if row := self._db.execute(query, (self.cleaned(target),)).fetchone():
            return entry._replace(size=row[0], place=marshal.loads(row[1]))
        return entry._replace(skipped=SPECIAL)

    def _note(self, cause: str, name: bytes, chosen: bytes) -> None:
        count, name, chosen = self.renamed.get(cause, (0, name, chosen))
        self.renamed[cause] = count + 1, name, chosen


def _guards_verdict(error: MemoryError | ChildFailedError, patience: float) -> Problem:
    if isinstance(error, MemoryError) or error.failure.kind == "memory-limit":
        detail = (
            f"Listing it takes more than {format_size(lister.ALLOWANCE)} of memory, which no sound tar or "
            "zip does. If it is a sound table, split it into smaller ones."
        )
        return Problem("out-of-memory", detail)
    if error.failure.kind == "deadline":
        detail = f"Listing it stalled for {patience:g} s, twice. If its storage is merely slow, build with a "
        return Problem("timeout", detail + "larger --file-timeout.", timeout=patience)
    return Problem("crash", f"The process that listed it {error}, twice. {_RETRY}")
