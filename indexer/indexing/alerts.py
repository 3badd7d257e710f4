"""What makes a finished build fail: `--strict` and `--fail-on`."""

import os
from collections.abc import Collection, Iterable, Iterator

from indexer.report.errors import StrictError, UsageError
from indexer.report.messages import Command, Message
from indexer.report.options import BuildOptions
from indexer.report.results import BuildReport, Root
from indexer.report.units import count_of

CONDITIONS = ("offline", "quarantine", "empty", "unreadable")
_MOST_NAMED = 5


def conditions(fail_on: str | Iterable[str]) -> frozenset[str]:
    lists = [fail_on] if isinstance(fail_on, str) else list(fail_on)
    named = [word.strip().lower() for text in lists for word in str(text).split(",")]
    for word in named:
        if word not in CONDITIONS:
            raise UsageError(f"--fail-on cannot be {word!r}. Give one or more of {','.join(CONDITIONS)}.")
    return frozenset(named)


def require_passed(report: BuildReport, folders: list[bytes], options: BuildOptions) -> None:
    """`strict` is about the whole index. `fail_on` is about the folders of this build."""
    if options.strict and report.status.quarantined:
        files = count_of(report.status.quarantined, "file")
        raise StrictError(
            Message(f"The build finished with {files} in quarantine. See: ", Command("quarantine", "list")),
            report,
        )
    roots = [root for root in report.status.roots if not folders or _key(root).startswith(tuple(folders))]
    if failures := dict(_failures(roots, report.unreadable_folders, options.fail_on)):
        error = StrictError(f"Not passed (--fail-on): {'; '.join(failures.values())}.", report)
        error.code = next(iter(failures))
        raise error


def _failures(roots: list[Root], unreadable: int, fail_on: Collection[str]) -> Iterator[tuple[str, str]]:
    if "offline" in fail_on and (offline := [root for root in roots if root.offline or not root.online]):
        files = count_of(sum(root.offline for root in offline), "file")
        yield "offline", f"{files} offline in {_names(offline)}"
    if "quarantine" in fail_on and (count := sum(root.quarantined for root in roots)):
        yield "quarantined", f"{count_of(count, 'file')} in quarantine"
    if "empty" in fail_on:
        filled = {
            folder
            for root in roots
            if root.indexed or root.pending or root.quarantined or root.offline
            for folder in (root.path, *root.path.parents)
        }
        if empty := [root for root in roots if root.path not in filled]:
            yield "empty", f"no photos in {_names(empty)}"
    if "unreadable" in fail_on and unreadable:
        yield "unreadable", f"{count_of(unreadable, 'folder')} could not be read"


def _key(root: Root) -> bytes:
    return os.path.join(os.fsencode(root.path), b"")


def _names(roots: list[Root]) -> str:
    more = f" and {len(roots) - _MOST_NAMED:,} more" if len(roots) > _MOST_NAMED else ""
    return ", ".join(str(root.path) for root in roots[:_MOST_NAMED]) + more
