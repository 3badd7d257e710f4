"""The files that hold a photo, as they are on the disk now."""

import functools
import os
import re
import sqlite3
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from indexer.browse.presence import Presence
from indexer.browse.revision import Revisions
from indexer.decode.client import Decoders
from indexer.disk.paths import LARGEST_INTEGER, as_path, shown, stamp_of
from indexer.export.attachments import Attachments
from indexer.report.errors import PathError, UsageError
from indexer.report.messages import Command, Message
from indexer.report.results import Copy
from indexer.sources.disk import open_regular
from indexer.store import browsing, database, lookup, members, turns
from indexer.store.lookup import StoredFile


def start_of_digest(text: object) -> bytes:
    if not (isinstance(text, str) and re.fullmatch(r"([0-9a-f]{2}){8,32}", text)):
        raise UsageError(f"{text!r} is not a digest. Give a hit's digest, or its first 16 digits.")
    return bytes.fromhex(text)


class Files:
    def __init__(self, folder: Path, revisions: Revisions) -> None:
        self._folder, self._revisions = folder, revisions
        self._locate = functools.partial(members.located, folder)
        self._decoders, self._attachments = Decoders(self._locate), Attachments(folder)

    def copies(self, file_id: int, digest: str | None, top: int) -> list[Copy]:
        presence = self._revisions.current().presence
        with database.snapshot(self._folder) as db:
            files = _holding(db, file_id, b"" if digest is None else start_of_digest(digest))
            (whole,) = browsing.digests(db, [files[0].content_id]).values()
            turn = turns.of(db, files[0].content_id)
        here: list[Copy] = []
        others: list[Copy] = []
        for file in takewhile(lambda _: len(here) < top, files):  # A dataset can hold thousands.
            state = presence.state(file.path, file.offline)
            copy = Copy(path=as_path(file.path), id=file.id, digest=whole, state=state, turn=turn)
            (here if state == "here" else others).append(copy)
        return [*here, *others][:top]

    def original(self, file_id: int) -> tuple[str, BinaryIO]:
        presence = self._revisions.current().presence
        with database.snapshot(self._folder) as db:
            files = _holding(db, file_id, b"")
            settled = lookup.by_ids(db, (file.id for file in files), only_settled=True)
        refusals = []
        for file in files:
            try:
                return self._open(file, presence, is_settled=file.id in settled)
            except PathError as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def attachments(self, file_id: int, renamed: str | None) -> Iterator[tuple[str, BinaryIO]]:
        with database.snapshot(self._folder) as db:
            photo = _holding(db, file_id, b"")[0]
        return self._attachments.opened(photo.path, renamed) if not photo.is_away else iter(())

    def _open(self, file: StoredFile, presence: Presence, *, is_settled: bool) -> tuple[str, BinaryIO]:
        """Only a decoder opens an archive."""
        if (state := presence.state(file.path, file.offline)) == "offline":
            raise PathError(f"{shown(file.path)} is offline. Bring its drive or folder back.")
        if state == "missing":
            raise _outdated(file, "was moved or deleted after the last build")
        if not is_settled:
            raise _outdated(file)
        name = as_path(file.path).name
        if self._locate(file.path):
            member, extension = self._decoders.open(os.fsdecode(file.path))
            return name if "." in name else f"{name}.{extension}", member  # A row has none.
        try:
            opened = open_regular(file.path)
        except OSError as error:
            remedy = (
                "Make it readable for this user" if isinstance(error, PermissionError) else "Check its disk"
            )
            raise PathError(f"Cannot read {shown(file.path)} ({error.strerror}). {remedy}.") from error
        # Checked once it is open, so that no other file can be put in its place.
        if not file.is_as_indexed(stamp_of(os.fstat(opened.fileno()))):
            opened.close()
            raise _outdated(file)
        return name, opened


def _holding(db: sqlite3.Connection, file_id: int, digest: bytes) -> list[StoredFile]:
    """The file with this id comes first."""
    content = browsing.content_with(db, digest) if digest else None
    if content is None and 0 < file_id <= LARGEST_INTEGER and (own := lookup.by_id(db, file_id)):
        content = own.content_id
    if content is None:
        raise PathError("That photo is no longer in the index. It was deleted, or its folder was dropped.")
    return sorted(lookup.files_of(db, [content])[content], key=lambda file: (file.id != file_id, file.path))


def _outdated(file: StoredFile, how: str = "has changed since it was indexed") -> PathError:
    return PathError(Message(f"{shown(file.path)} {how}. Run: ", Command("build")))
