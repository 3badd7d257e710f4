"""indexer status, models, check, import, forget, relocate and backup"""

import contextlib
import os
from typing import Annotated, Any

import typer

import indexer
from indexer.cli import output
from indexer.cli.options import AsJson, IndexFolder
from indexer.cli.progress import ProgressDisplay
from indexer.disk.paths import folder_key, respelled, shown
from indexer.report.messages import Command, quoted
from indexer.report.options import flag, not_default
from indexer.report.units import count_of, format_size

_SHOWN_IN_FLIGHT = 10


def tally(counts: indexer.Status | indexer.Root) -> str:
    others = {"pending": counts.pending, "quarantined": counts.quarantined, "offline": counts.offline}
    parts = [f"{count:,} {state}" for state, count in others.items() if count]
    return ", ".join([count_of(counts.indexed, "indexed file"), *parts])


def _flags(options: object) -> list[str]:
    changed = not_default(options).items()
    return [
        f" {flag(name)}" if value is True else f" {flag(name)} {quoted(str(value))}"
        for name, value in changed
    ]


def status(index: IndexFolder = None, as_json: AsJson = False) -> None:
    """Show what is indexed, pending, quarantined and offline."""
    opened = indexer.Index(index)
    found = opened.status()
    if as_json:
        output.show_json(found)
        return
    output.line(f"Index  {opened.folder}")
    precision = f", in {found.precision}" if found.precision else ""
    of_all = f", with{''.join(_flags(found))}" if _flags(found) else ""
    output.line(f"Model  {found.model or 'none yet'}{precision}{of_all}")
    output.line(f"Holds  {tally(found)}")
    if found.building:
        output.line("Build  running")
    if found.watching:
        output.line("Watch  running")
    for root in found.roots:
        options = [f" --exclude {quoted(glob)}" for glob in root.exclude]
        options += _flags(root)
        output.line(f"Root   {root.path}{''.join(options)}{'' if root.online else '  (offline)'}")
        if len(found.roots) > 1:
            output.line(f"         {tally(root)}")
    if found.in_flight:
        when = "The build is working on" if found.building else "The last build was working on"
        output.line(f"{when}:")
        for path in found.in_flight[:_SHOWN_IN_FLIGHT]:
            output.line(f"  {path}")
        if (more := len(found.in_flight) - _SHOWN_IN_FLIGHT) > 0:
            output.line(f"  and {more:,} more (--json lists them all)")
    for notice in found.notices:
        output.line(notice)
    is_said = any(notice.endswith(Command("build")) for notice in found.notices)
    if found.pending and not (found.building or found.watching or is_said):
        output.line("To finish the pending files: ", Command("build"))
    if found.quarantined:
        output.line("See what is in quarantine: ", Command("quarantine", "list"))


def models(index: IndexFolder = None, as_json: AsJson = False) -> None:
    """List good choices for build --model."""
    choices = indexer.Index(index).models()
    if as_json:
        output.show_json(choices)
        return
    rows = [("Model", "Languages", "Cost", "Download", "Licence", "")]
    for one in choices:
        download = "ready" if one.ready else f"{one.download / 1e9:.1f} GB"
        rows.append((one.name, one.languages, f"{one.cost}x", download, one.licence, one.about))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        output.line("  ".join(map(str.ljust, row, widths)).rstrip())
    output.line("Cost is the work for each photo. To switch: ", Command("build", "--model", "NAME"))


def check(
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild damaged segments, and queue photos with wrong vectors.")
    ] = False,
    sample: Annotated[
        str, typer.Option(metavar="N", help="How many photos to encode again and compare, or all.")
    ] = "32",
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Verify the index. Exits 1 if it has problems."""
    count: Any = int(sample) if sample.isascii() and sample.isdigit() else sample  # The index checks it.
    with contextlib.closing(ProgressDisplay()) as display:
        report = indexer.Index(index).check(repair=repair, sample=count, progress=display)
    for text in report.notices:
        output.notice(text)
    if as_json:
        output.show_json(report)
    else:
        for text in report.repaired:
            output.line("Repaired: ", text)
        for text in report.problems:
            output.line(text)
        if report.ok and not report.wrong:
            output.line(
                f"The index is sound{', as far as it was checked' * bool(report.notices)}.",
                f" It agrees with {count_of(report.compared, 'photo')}, encoded again."
                * bool(report.compared),
            )
    raise typer.Exit(0 if report.ok else 1)


def import_(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A Parquet export, or a folder that clip-retrieval wrote.")
    ],
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model that made them. Default: the export's, or the index's."),
    ] = None,
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Add vectors that were made elsewhere, without encoding their photos."""
    with contextlib.closing(ProgressDisplay()) as display:
        report = indexer.Index(index).import_(source, model=model, progress=display)
    for text in report.notices:
        output.notice(text)
    agreed = f" {count_of(report.compared, 'photo')}, encoded again, agreed." * bool(report.compared)
    output.result(report, as_json, f"Imported {count_of(report.imported, 'file')}.{agreed}")


def forget(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="It need not exist any more.")],
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Drop a folder from the index. The photos are not touched."""
    opened = indexer.Index(index)
    report = opened.forget(folder)
    if as_json:
        output.show_json(report)
    else:
        from indexer.indexing.absence import root_that_scans
        from indexer.store import database

        removed = f"Removed {count_of(report.removed, 'file')} from the index, and wiped"
        output.line(
            removed if report.removed else "Wiped", " the folder's traces. The photos were not touched."
        )
        key = folder_key(respelled(os.fsencode(folder)))
        with database.snapshot(opened.folder) as db:
            root = root_that_scans(db, key)
        if root and os.path.isdir(key):
            output.notice(
                f"It lies inside the root {shown(root)}, so the next build finds it again. To keep it out: ",
                Command("build", shown(root), "--exclude", shown(key)),
            )


def relocate(
    old: Annotated[str, typer.Argument(metavar="OLD", help="As the index has it. It need not exist here.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Where the same photos are now.")],
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Tell the index that a folder has moved, or has another path on this machine."""
    report = indexer.Index(index).relocate(old, new)
    files = count_of(report.relocated, "file")
    output.result(report, as_json, f"Relocated {files}. The photos were not touched.")
    if report.differing:
        output.notice(
            f"Of the {report.compared:,} that were compared, {report.differing:,} differed or had gone. "
            "To catch up: ",
            Command("build"),
        )


def backup(
    out: Annotated[str, typer.Argument(metavar="OUT", help="A new folder, or an earlier backup.")],
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Copy the index, to keep or for another machine. It is safe while a build runs."""
    report = indexer.Index(index).backup(out)
    what = f"{count_of(report.files, 'file')} ({format_size(report.size)})"
    output.result(report, as_json, f"Copied the index of {what} to {report.folder}")
