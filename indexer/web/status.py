"""How the index stands, what the user should do about it, and the builds that the page starts."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from indexer import (
    BusyError,
    Command,
    Glance,
    Index,
    IndexerError,
    Message,
    NoIndexError,
    PathError,
    Progress,
    UsageError,
)
from indexer.web.access import Access
from indexer.web.api import MOST_HITS, RELEASE
from indexer.web.exchange import PICTURE_BYTES

_STOP_SECONDS = 10
_FOLDERS_NAMED = 3
_COMMANDS = {  # That the page suggests in its own sentences.
    "build": Command("build", "FOLDER"),
    "resume": Command("build"),
    "release": RELEASE,
    "serve": Command("serve"),
}
_EMPTY = dict.fromkeys(("indexed", "pending", "quarantined", "offline"), 0) | dict.fromkeys(
    ("roots", "notices", "advice", "away", "back"), ()
)


class _StopError(Exception):
    pass


class Manager:
    """It takes no folder from a request, so --manage cannot widen what the page shows."""

    def __init__(self, index: Index, access: Access, where: str | None) -> None:
        self._index, self._access, self._where = index, access, where
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self._failure: Message | None = None

    @property
    def _is_building(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def build(self) -> None:
        """A build that is running already is what was asked for."""
        if not (status := self._index.status()).roots:
            raise UsageError(Message("The index has no folder yet. Name one with: ", _COMMANDS["build"]))
        if not (self._is_building or status.building):
            self._stop.clear()
            self._thread = threading.Thread(target=self._run, name="indexer-build", daemon=True)
            self._failure = None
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
            self._failure = Message("The build failed. ", error.message)

    def stop(self) -> None:
        """Its work is saved."""
        self._stop.set()
        if self._thread:
            self._thread.join(_STOP_SECONDS)

    def release(self, path: str) -> None:
        """The page's own build makes way, and then goes on with this file too."""
        quarantined = self._index.quarantine_list(offline=True)
        if not (listed := [file.path for file in quarantined if str(file.path) == path]):
            raise PathError("That file is not in quarantine. Choose one from the list.")
        was_building = self._is_building
        self.stop()
        try:
            self._index.quarantine_release(listed[0])
        except BusyError:
            raise BusyError("A build is writing to the index. Release the file once it has ended.") from None
        finally:
            if was_building:
                self.build()

    def health(self) -> dict[str, bool]:
        """It needs no token, so it tells nothing else."""
        try:
            with contextlib.suppress(NoIndexError):
                self._index.glance()
        except IndexerError:
            raise IndexerError("The index cannot be read.") from None
        return {"ok": True}

    def report(self) -> dict[str, object]:
        constant = {
            "originals": self._access.originals,
            "manage": self._access.manage,
            "upload_limit": PICTURE_BYTES,
            "deepest": MOST_HITS,
            "commands": {name: Message(command).on_index(self._where) for name, command in _COMMANDS.items()},
        }
        try:
            now = self._index.glance()
        except NoIndexError:
            return {**constant, **_EMPTY, "revision": "", "building": self._access.watch}
        if now.status.building:
            self._failure = None
        building = now.status.building or self._is_building
        advice = [
            {"label": label, "text": text.on_index(self._where), "needs_build": needs_build}
            for label, text, needs_build in self._advice(now, building or now.status.watching)
        ]
        notices = [Message(notice).on_index(self._where) for notice in now.status.notices]
        own = {"building": building, "can_stop": self._is_building, "notices": notices, "advice": advice}
        return (
            constant | vars(now.status) | {"revision": now.revision, "away": now.away, "back": now.back} | own
        )

    def _advice(self, now: Glance, is_in_hand: bool) -> Iterator[tuple[str, Message, bool]]:
        """Each notice in a word or two and in full, and whether a build would settle it."""
        if now.away:
            yield (
                "Offline",
                Message(f"{_named(now.away)} offline. Photos there can be found, but not shown."),
                False,
            )
        if is_in_hand:
            return
        pending, can_build = now.status.pending, bool(now.status.roots)
        build = _COMMANDS["resume" if can_build else "build"]
        waiting = "1 file waits" if pending == 1 else f"{pending:,} files wait"
        if self._failure:
            yield "Build failed", self._failure, can_build
        elif now.was_killed:
            rest = f", and {waiting}" if pending else ""
            killed = f"The last build was killed before it finished. Its work is saved{rest}. To go on: "
            yield "Build killed", Message(killed, build), can_build
        elif pending:
            yield "Build needed", Message(f"{waiting} for a build. To go on: ", build), True
        if now.back:
            yield (
                "Build needed",
                Message(f"{_named(now.back)} back. To take in what has changed there: ", build),
                True,
            )


def _named(folders: Sequence[Path]) -> str:
    rest = f" and {len(folders) - _FOLDERS_NAMED:,} more" if len(folders) > _FOLDERS_NAMED else ""
    return f"{', '.join(map(str, folders[:_FOLDERS_NAMED]))}{rest} {'is' if len(folders) == 1 else 'are'}"
