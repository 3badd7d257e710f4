"""The short changes to an index: quarantine by hand, release, forget, repair."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from indexer.disk.paths import (
    LIST_ROOT,
    SEPARATOR,
    folder_key,
    native,
    normalised,
    shown,
    split,
)
from indexer.indexing import recovery
from indexer.indexing.checkpointer import Checkpointer
from indexer.report.errors import PathError, UsageError
from indexer.report.messages import Command, Message
from indexer.report.results import CheckReport, Progress
from indexer.store import (
    database,
    facts,
    files,
    history,
    integrity,
    lists,
    quarantine,
    relocation,
    roots,
    segments,
    vectors,
    wipe,
)
from indexer.store.writer import Writer, open_writer
from indexer.workers.loop import Loop


@contextlib.contextmanager
def writing(index: Path, *, create: bool = False) -> Iterator[Writer]:
    with open_writer(index, create=create) as writer:
        recovery.recover(writer)
        yield writer
        writer.db.commit()


def _locate(db: sqlite3.Connection, path: bytes) -> tuple[bytes, bytes]:
    """A path's folder and name as a scan spells them: links are resolved up to the root, and not below it."""
    if not path or b"\0" in path:
        raise UsageError("A path is empty or not valid. Name a photo or a folder.")
    folder, name = split(normalised(path))
    resolved = folder_key(folder)
    if roots.is_in_a_root(db, folder) and (
        files.id_of(db, folder, name) or not roots.is_in_a_root(db, resolved)
    ):
        return folder, name
    return resolved, name


def known_folder(
    db: sqlite3.Connection, path: bytes, knows: Callable[[sqlite3.Connection, bytes], bool] = roots.knows
) -> bytes | None:
    spellings = (os.path.join(b"".join(_locate(db, path)), b""), folder_key(path))
    return next((folder for folder in spellings if knows(db, folder)), None)


def keep_out(index: Path, paths: list[bytes]) -> int:
    """It works before the first build too, for a file that is known to be trouble."""
    if not paths:
        raise UsageError(Message("Name the files to keep out: ", Command("quarantine", "add", "PATH")))
    with writing(index, create=all(map(os.path.isfile, paths))) as writer:
        added = 0
        for path in paths:
            folder, name = _locate(writer.db, path)
            if os.path.isdir(native(folder + name)) or roots.knows(writer.db, folder + name + SEPARATOR):
                raise PathError(
                    f"{shown(folder + name)} is a folder or an archive. Leave it out with --exclude, "
                    "or forget it."
                )
            if not files.id_of(writer.db, folder, name) and not os.path.isfile(native(folder + name)):
                raise PathError(
                    f"{shown(folder + name)} is neither in the index nor on disk. Check its name."
                )
            added += quarantine.keep_out(writer.db, folder, name)
        _wipe(writer)
        return added


def release(index: Path, paths: list[bytes], reason: str | None, *, everything: bool) -> int:
    quarantine.check_reason(reason)
    if not (paths or reason or everything) or (paths and everything):
        raise UsageError("Say what to release: some paths, a --reason, or --all.")
    with writing(index) as writer:
        if not paths:
            return quarantine.release_all(writer.db, reason)
        released = 0
        for path in paths:
            known = known_folder(writer.db, path)
            folder, name = (known, b"") if known else _locate(writer.db, path)
            count = quarantine.release_path(writer.db, folder, name, reason)
            if not (count or known or files.id_of(writer.db, folder, name) or os.path.lexists(folder + name)):
                raise PathError(
                    Message(
                        f"{shown(folder + name)} is not in the index. See: ", Command("quarantine", "list")
                    )
                )
            released += count
        return released


def forget(index: Path, path: bytes) -> int:
    with writing(index) as writer:
        db, removed = writer.db, 0
        if os.path.join(path, b"") == LIST_ROOT and (root_id := roots.id_around(db, LIST_ROOT)):
            history.forget_listed(db)
            removed = lists.forget_all(db, root_id)
        elif folder := known_folder(db, path) or known_folder(db, path, wipe.has_a_trace):
            quarantine.forget_kept_out(db, folder)
            relocation.pass_excludes_out(db, folder)
            removed = roots.drop(db, folder)
            lists.forget_below(db, folder)
            history.forget(db, folder)
        elif not wipe.is_owed(db):
            raise PathError(
                Message(f"{shown(folder_key(path))} is not a folder of this index. See: ", Command("status"))
            )
        _wipe(writer)
        return removed


def _wipe(writer: Writer) -> None:
    """Leaves no byte of what has no file any more: no vector, fact, name, word or pixel."""
    from indexer.encode.precision import drop_samples
    from indexer.models.catalog import models_folder

    db = writer.db
    wipe.owe(db)
    vectors.purge_orphans(db, at_once=True)
    facts.purge(db, at_once=True)
    while facts.index_names(db):
        pass
    with contextlib.closing(Loop()) as loop:
        Checkpointer(writer, loop, lambda _problem: None).finish(loop.turn, purge=True)
    with contextlib.suppress(PathError, OSError):  # This user has no cache, or one that takes no samples.
        drop_samples(models_folder())
    wipe.rewrite(writer.folder, db)


def check(
    index: Path, sample: int | Literal["all"], progress: Callable[[Progress], None], *, repair: bool
) -> CheckReport:
    from indexer.indexing.spot_check import SpotCheck  # Most changes need no model code.

    if sample != "all" and not (isinstance(sample, int) and sample >= 0):
        raise UsageError(f"--sample cannot be {sample!r}. Give a number of photos, 0 for none, or all.")
    if problems := _database_problems(index):
        return CheckReport(ok=False, problems=problems, repaired=())
    repaired: list[str] = []
    with writing(index) if repair else contextlib.nullcontext() as writer:
        if writer:
            with contextlib.closing(Loop()) as loop:
                checkpointer = Checkpointer(writer, loop, repaired.append)
                checkpointer.verify()
                checkpointer.finish(loop.turn, purge=False)
        spot_check = SpotCheck(index, writer.db if writer else None)
        spot_check.run(sample, progress)
    problems = (*_segment_problems(index), *spot_check.problems)
    return CheckReport(
        ok=not problems,
        problems=problems,
        repaired=(*repaired, *spot_check.repaired),
        compared=spot_check.compared,
        wrong=tuple(spot_check.wrong),
        notices=tuple(spot_check.notices),
    )


def _database_problems(index: Path) -> tuple[str, ...]:
    try:
        with database.snapshot(index) as db:
            return tuple(str(database.damaged(index, problem)) for problem in integrity.problems(db))
    except database.DamagedError as error:
        return (str(error),)


def _segment_problems(index: Path) -> tuple[str, ...]:
    with database.snapshot(index) as db:
        listed = segments.listed(db)
    damaged = {segment: damage for segment in listed if (damage := segments.damage(index, segment))}
    with database.snapshot(index) as db:  # A running build may have merged some away meanwhile.
        return tuple(
            Message(
                f"Segment {segment.name} {damaged[segment]}. To rebuild it: ", Command("check", "--repair")
            )
            for segment in segments.listed(db)
            if segment in damaged
        )
