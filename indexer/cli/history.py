"""indexer history"""

from typing import Annotated

import typer

import indexer
from indexer.cli import output
from indexer.cli.options import AsJson, IndexFolder
from indexer.cli.progress import duration
from indexer.report.messages import Command


def history(
    id: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="One build, with the files removed and quarantined.")
    ] = None,
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Show what each build did, newest first. Killed builds too."""
    builds = indexer.Index(index).history(id)
    if as_json:
        output.show_json(builds)
        return
    for build in builds:
        output.line(_summary(build))
        if isinstance(build, indexer.BuildDetails):
            _show_details(build)
    if not builds:
        output.notice("No build is on record yet. The next one will be: ", Command("build"))


def _summary(build: indexer.Build) -> str:
    names = ("encoded", "reused", "removed", "newly_quarantined", "kept")
    counts = [f"{count:,} {name.replace('_', ' ')}" for name in names if (count := getattr(build, name))]
    if build.outcome != "done" and build.total > build.done:
        counts.append(f"{build.total - build.done:,} left")
    when = f"{build.started:%Y-%m-%d %H:%M:%S}  {duration(build.seconds):>11}"
    return f"{build.id:>4}  {when}  {build.outcome:<7}  {', '.join(counts) or 'nothing changed'}"


def _show_details(build: indexer.BuildDetails) -> None:
    for label, values in {"Model": [build.model], "Root": build.roots, "Ended": [build.message]}.items():
        for value in filter(None, values):
            output.line(f"{label:<12} {value}")
    for path in build.removed_files:
        output.line(f"Removed      {path}")
    for file in build.quarantined_files:
        output.line(f"Quarantined  {file.path} ({file.reason})")
