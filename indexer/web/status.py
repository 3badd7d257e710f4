"""How the index stands, what the user should do about it, and the builds that the page starts."""

import threading
from collections.abc import Iterator
from functools import partial

from indexer.disk.paths import shown
from indexer.report.errors import BusyError, IndexerError, PathError, UsageError
from indexer.report.messages import Command, Message
from indexer.report.results import Progress, Status
from indexer.store import browsing, database, lock
from indexer.web import Searchable
from indexer.web.revision import Memo, Revision

_STOP_SECONDS = 10
_FOLDERS_NAMED = 3
_COMMANDS = {  # That the page suggests in its own sentences.
    "build": Command("build", "FOLDER"),
    "resume": Command("build"),
    "release": Command("quarantine", "release", "PATH"),
    "serve": Command("serve"),
}
_NO_INDEX = Status(
    model=None,
    indexed=0,
    pending=0,
    quarantined=0,
    offline=0,
    roots=(),
    in_flight=(),
    building=False,
    precision=None,
    target_model=None,
    fallback=False,
    notices=(),
)


class _StopError(Exception):
    pass


class Manager:
    """What --manage allows. It takes no folder from a request, so it cannot widen what the page shows."""

    def __init__(self, index: Searchable) -> None:
        self._index = index
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self.failure: Message | None = None

    @property
    def is_building(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def build(self) -> None:
        with self._lock:
            if not (status := self._index.status()).roots:
                raise UsageError(Message("The index has no folder yet. Name one with: ", _COMMANDS["build"]))
            if self.is_building or status.building:
                raise BusyError("A build is running already. Wait for it to finish.")
            self._stop.clear()
            self._thread = threading.Thread(target=self._run, name="indexer-build", daemon=True)
            self.failure = None
            self._thread.start()

    def _run(self) -> None:
        def follow(_progress: Progress) -> None:
            if self._stop.is_set():
                raise _StopError

        try:
            self._index.build(progress=follow)
        except _StopError:
            pass
        except IndexerError as error:
            self.failure = Message("The build failed. ", error.message)

    def stop(self) -> None:
        """Its work is saved."""
        self._stop.set()
        if self._thread:
            self._thread.join(_STOP_SECONDS)

    def release(self, path: str | None) -> None:
        if not (listed := [file.path for file in self._index.quarantine_list() if str(file.path) == path]):
            raise PathError("That file is not in quarantine. Choose one from the list.")
        self._index.quarantine_release(listed[0])


class Reports:
    def __init__(self, index: Searchable, manager: Manager, where: str | None) -> None:
        self._index, self._manager, self._where = index, manager, where
        self._kept = Memo[tuple[Status, int]](1)

    def report(self, revision: Revision) -> dict[str, object]:
        """`Status` as the last build left it, and under "now" its counts for the drives as they are."""
        read = partial(self._read, revision)  # A build's open files change with no commit.
        status, offline = read() if revision.building else self._kept.get(revision, read)
        building = revision.building or self._manager.is_building
        if revision.building:
            self._manager.failure = None
        advice = () if building else self._advice(status, revision)
        return vars(status) | {
            "revision": revision.name,
            "building": building,
            "can_stop": self._manager.is_building,
            "now": {"indexed": status.indexed + status.offline - offline, "offline": offline},
            "notices": [Message(notice).on_index(self._where) for notice in status.notices],
            "advice": [{"text": text.on_index(self._where), "needs_build": needs} for text, needs in advice],
            "commands": {name: Message(command).on_index(self._where) for name, command in _COMMANDS.items()},
        }

    def _read(self, revision: Revision) -> tuple[Status, int]:
        if not revision.exists:
            return _NO_INDEX, 0
        status, away, back = self._index.status(), revision.presence.away, revision.presence.back
        still_away = [folder for folder in away if folder.startswith(back)]
        with database.snapshot(self._index.folder) as db:
            gone = sum(browsing.held_below(db, folder)[0] for folder in away)
            returned, excepted = (
                sum(browsing.held_below(db, folder)[1] for folder in folders)
                for folders in (back, still_away)
            )
        return status, status.offline + gone - returned + excepted

    def _advice(self, status: Status, revision: Revision) -> Iterator[tuple[Message, bool]]:
        """Each notice, with whether a build would settle it."""
        build, can_build = _COMMANDS["resume" if status.roots else "build"], bool(status.roots)
        waiting = "1 file waits" if status.pending == 1 else f"{status.pending:,} files wait"
        if self._manager.failure:
            yield self._manager.failure, can_build
        elif lock.writer_died(self._index.folder):
            rest = f", and {waiting}" if status.pending else ""
            killed = f"The last build was killed before it finished. Its work is saved{rest}. To go on: "
            yield Message(killed, build), can_build
        elif status.pending:
            yield Message(f"{waiting} for a build. To go on: ", build), True
        if away := revision.presence.away:
            yield Message(f"{_named(away)} offline. Photos there can be found, but not shown."), False
        if back := revision.presence.back:
            yield Message(f"{_named(back)} back. To take in what has changed there: ", build), True


def _named(folders: tuple[bytes, ...]) -> str:
    rest = f" and {len(folders) - _FOLDERS_NAMED:,} more" if len(folders) > _FOLDERS_NAMED else ""
    return f"{', '.join(map(shown, folders[:_FOLDERS_NAMED]))}{rest} {'is' if len(folders) == 1 else 'are'}"
