"""indexer build, and history"""

import contextlib
from typing import Annotated, Literal

import typer

import indexer
from indexer.cli import output
from indexer.cli.maintenance import tally
from indexer.cli.options import AsJson, IndexFolder, Keywords, with_remembered
from indexer.cli.progress import Events, ProgressDisplay, duration
from indexer.report.messages import Command
from indexer.report.units import count_of, describe_skipped
from indexer.spec.model_names import TIMM_PREFIX

_NOT_KEYWORDS = "folders", "progress", "index", "as_json", "remembered"  # The rest go to `Index.build`.


@with_remembered
def build(
    folders: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FOLDER]...",
            help="Folders, archives or s3:// addresses. Default: all that the index has.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="multilingual, siglip, light, a hub's OWNER/NAME, ARCH/TAG, local-dir:PATH or timm:NAME.",
        ),
    ] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, mps, cuda or cuda:0,1.")] = "auto",
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="How many decoders. Default: one a core, or more.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(metavar="N", help="The largest batch to encode.")] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Budget for all processes, such as 4G. Default: from free RAM."),
    ] = None,
    file_timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Time allowed for one file. Default: 60.")
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Also skip matching files and folders. Remembered; '' clears all."),
    ] = None,
    no_exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Take this glob off the remembered excludes.")
    ] = None,
    files_from: Annotated[
        str | None, typer.Option(metavar="FILE", help="Index the files that it lists. - is stdin.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Drop the named folders' offline photos, and unused vectors.")
    ] = False,
    measure_sharpness: Annotated[
        bool, typer.Option("--measure-sharpness", help="Measure the photos that were indexed without it.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 3 if files are in quarantine.")] = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Exit 3 for any of: offline, quarantine, empty, unreadable."),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep running, and index each change.")] = False,
    rescan_every: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How often --watch scans what it cannot watch. Default: 60."),
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only what needs attention.")] = False,
    progress: Annotated[
        Literal["auto", "json"], typer.Option(help="json writes stderr as JSON Lines, for a job runner.")
    ] = "auto",
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show each file's time and peak memory.")
    ] = False,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Decode and encode on this Dask scheduler's workers."),
    ] = None,
    index: IndexFolder = None,
    as_json: AsJson = False,
    *,
    remembered: Keywords,
) -> None:
    """Index the photos in folders. Run it again to resume, or to catch up with changes."""
    keywords = {name: value for name, value in locals().items() if name not in _NOT_KEYWORDS}
    opened, refusal, stop = indexer.Index(index), None, None
    display = (Events if progress == "json" else ProgressDisplay)(only_notices=quiet)
    with contextlib.closing(display):
        try:
            report = opened.build(folders or [], **keywords, **remembered, progress=display)
        except indexer.StrictError as error:
            report, refusal = error.report, error
        except indexer.StoppedError as error:
            stop = error
    if stop and quiet and watch and not as_json:  # That is how a watch ends.
        raise typer.Exit(stop.exit_status)
    if stop:
        counts = {
            "done": display.latest.done,
            "total": display.latest.total,
            "status": _status_if_any(opened),
        }
        raise typer.Exit(output.fail(stop.code, stop.message, stop.exit_status, **counts))
    if as_json:
        output.show_json(report)
    elif not quiet:
        _summarise(report)
    if verbose:
        stages = ", ".join(f"{stage} {duration(seconds)}" for stage, seconds in report.stage_seconds.items())
        output.notice(f"Where the time went, summed over workers: {stages}.")
    if refusal:
        files = count_of(report.status.quarantined, "file")
        is_strict = strict and report.status.quarantined
        output.notice(f"Not passed (--strict): {files} in quarantine." if is_strict else refusal.message)
        if quiet and refusal.code == "quarantined":  # Otherwise the summary has said it.
            output.notice("See what is in quarantine: ", Command("quarantine", "list"))
    if output.as_event:
        output.as_event("end", report=report)
    if refusal:
        raise typer.Exit(refusal.exit_status)


def _status_if_any(opened: indexer.Index) -> indexer.Status | None:
    try:
        return opened.status()
    except indexer.IndexerError:  # It was stopped before there was an index, or is stopped once more.
        return None


def _summarise(report: indexer.BuildReport) -> None:
    changes = {
        "encoded": report.encoded,
        "reused": report.reused,
        "kept as they were": report.kept,
        "removed": report.removed,
        "newly quarantined": report.newly_quarantined,
    }
    done = ", ".join(f"{count:,} {name}" for name, count in changes.items() if count)
    done = done or ("nothing new" if report.status.offline else "nothing changed")
    output.line(f"Done in {duration(report.seconds)}: {done}.")
    if report.skipped:
        output.line(f"Skipped {count_of(report.skipped, 'file')}: {describe_skipped(report.skipped_files)}.")
    if report.unreadable_folders:
        output.line(f"Could not read {count_of(report.unreadable_folders, 'folder')}.")
    status = report.status
    if status.indexed or status.pending or status.quarantined or status.offline:
        output.line(f"The index holds {tally(status)}.")
    else:
        output.line("No photos were found, so the index is empty.")
    if status.quarantined:
        output.line("See what is in quarantine: ", Command("quarantine", "list"))
    if status.indexed or status.offline:
        query = ["--like", "FILE"] if (status.model or "").startswith(TIMM_PREFIX) else ["a dog on a beach"]
        output.line("Search it: ", Command("search", *query))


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
    for one in builds:
        output.line(_history_line(one))
        if isinstance(one, indexer.BuildDetails):
            _show_details(one)
    if not builds:
        output.notice("No build is on record yet. The next one will be: ", Command("build"))


def _history_line(build: indexer.Build) -> str:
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
