"""The public `Index`. Each method imports what it needs, so that a search never pays for a build."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from indexer import environment
from indexer.results import (
    AddReport,
    BuildReport,
    CheckReport,
    ForgetReport,
    Progress,
    QuarantinedFile,
    ReleaseReport,
    Status,
)

PathName = str | bytes | os.PathLike[str]


class Index:
    """An index in `folder`: by default `$INDEXER_INDEX`, or the user's data folder.

    It holds nothing open, so it is cheap to make and always sees the latest commit.
    """

    def __init__(self, folder: PathName | None = None) -> None:
        chosen = environment.default_index_folder() if folder is None else Path(os.fsdecode(folder))
        self.folder = Path(os.path.expanduser(chosen)).absolute()

    def __repr__(self) -> str:
        return f"Index({str(self.folder)!r})"

    def build(
        self,
        *folders: PathName | Iterable[PathName],
        model: str | None = None,
        device: str = "auto",
        workers: int | None = None,
        batch_size: int | None = None,
        memory: str | int | None = None,
        file_timeout: float | None = None,
        full_quality: bool = False,
        exclude: str | Iterable[str] | None = None,
        include_hidden: bool | None = None,
        prune: bool = False,
        strict: bool = False,
        verbose: bool = False,
        cluster: str | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> BuildReport:
        """Brings the index up to date with `folders`, or with all that it knows.

        The work runs in child processes, and nothing is printed: `progress` gets counts and notices.
        `memory` is bytes, or a size such as "4G". An exception from `progress`, or Ctrl-C, stops the
        build with its work saved. With `strict`, files in quarantine raise `StrictError`.
        """
        from indexer.build import launch, request

        checked = request.checked(
            self.folder,
            _flatten(folders),
            model=model,
            device=device,
            workers=workers,
            batch_size=batch_size,
            memory=memory,
            file_timeout=file_timeout,
            full_quality=full_quality,
            exclude=exclude,
            include_hidden=include_hidden,
            prune=prune,
            verbose=verbose,
            cluster=cluster,
        )
        supervisor = "indexer.build.local" if cluster is None else "indexer.cluster.coordinator"
        return launch.run(supervisor, checked, progress, strict=strict)

    def status(self) -> Status:
        """What is indexed, pending, quarantined and offline, in all and for each root."""
        from indexer.store import database, lock, status

        with database.snapshot(self.folder) as db:
            return status.read(db, building=lock.writer_pid(self.folder) is not None)

    def quarantine_list(self, *, reason: str | None = None) -> list[QuarantinedFile]:
        """The files that builds leave alone, by path."""
        from indexer.store import database, quarantine

        quarantine.check_reason(reason)
        with database.snapshot(self.folder) as db:
            return quarantine.listed(db, reason)

    def quarantine_release(
        self, *paths: PathName | Iterable[PathName], reason: str | None = None, all: bool = False
    ) -> ReleaseReport:
        """Lets the next build try files again. Those that were added by hand are released only by path."""
        from indexer.build import upkeep

        return ReleaseReport(released=upkeep.release(self.folder, _flatten(paths), reason, everything=all))

    def quarantine_add(self, *paths: PathName | Iterable[PathName]) -> AddReport:
        """Keeps files out of the index until they are released by path."""
        from indexer.build import upkeep

        return AddReport(added=upkeep.keep_out(self.folder, _flatten(paths)))

    def forget(self, folder: PathName) -> ForgetReport:
        """Drops a folder, and the vectors that only it needed. The photos are not touched."""
        from indexer.build import upkeep

        return ForgetReport(removed=upkeep.forget(self.folder, os.fsencode(folder)))

    def check(self, *, repair: bool = False) -> CheckReport:
        """Verifies the database and every segment. `repair` rebuilds segments, and opens no photo."""
        from indexer.build import upkeep

        return upkeep.check(self.folder, repair=repair)


def _flatten(names: Iterable[PathName | Iterable[PathName]]) -> list[bytes]:
    """Takes `f(a, b)` and `f([a, b])` alike."""
    groups = ([name] if isinstance(name, str | bytes | os.PathLike) else name for name in names)
    return [os.fsencode(name) for group in groups for name in group]
