"""indexer quarantine list, release and add"""

import dataclasses
import itertools
import sys
from typing import Annotated

import typer

import indexer
from indexer.cli import output
from indexer.cli.options import AsJson, IndexFolder, NoRepeats, NullSeparated, OnlyPaths, check_one_format
from indexer.report.messages import Command
from indexer.report.units import count_of

app = typer.Typer(help="See and manage the files that builds leave alone.")

ReasonOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this reason, such as corrupt or out-of-memory.")
]


@app.command("list", cls=NoRepeats)
def list_(
    reason: ReasonOption = None,
    only_paths: OnlyPaths = False,
    null_separated: NullSeparated = False,
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """List quarantined files, each with its evidence and what to do."""
    from indexer.store.quarantine import as_message

    check_one_format(as_json, only_paths or null_separated)
    listed = indexer.Index(index).quarantine_list(reason=reason)
    files = [dataclasses.replace(file, detail=as_message(file.detail)) for file in listed]
    if as_json:
        output.show_json(files)
    elif only_paths or null_separated:
        output.show_paths((file.path for file in files), null_separated=null_separated)
    elif files:
        _show_table(files)
        again = Command("quarantine", "release", "PATH")
        output.notice(f"{count_of(len(files), 'file')}. To retry one that has not changed: ", again)
    else:
        output.notice(f"Nothing is in quarantine{f' as {reason}' if reason else ''}.")


def _show_table(files: list[indexer.QuarantinedFile]) -> None:
    """A path is never cut or wrapped, so that it can be copied. Evidence goes once below its files."""
    import shutil
    import textwrap

    heading = f"{'REASON':<13}  TRIES  "
    indent = " " * len(heading)
    width = max(shutil.get_terminal_size().columns - 1, 60) if sys.stdout.isatty() else sys.maxsize
    output.line(heading + "FILE")
    for evidence, alike in itertools.groupby(files, lambda file: file.detail):
        for file in alike:
            output.line(f"{file.reason:<13}  {file.attempts:>5}  {file.path}")
        detail = output.escape(output.worded(evidence))
        for text in textwrap.wrap(
            detail, width - len(indent), break_on_hyphens=False, break_long_words=False
        ):
            output.write(sys.stdout, f"{indent}{output.dim(text)}\n")


@app.command(cls=NoRepeats)
def release(
    paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Files or folders.")] = None,
    reason: ReasonOption = None,
    everything: Annotated[bool, typer.Option("--all", help="All but those added by hand.")] = False,
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Let the next build try files again."""
    opened = indexer.Index(index)
    report = opened.quarantine_release(paths or [], reason=reason, all=everything)
    if as_json:
        output.show_json(report)
    else:
        then = " The next build tries again." if report.released else ""
        output.line(f"Released {count_of(report.released, 'file')}.{then}")
        if not paths and reason in (None, "manual") and (kept := opened.quarantine_list(reason="manual")):
            output.notice(f"{count_of(len(kept), 'file')} added by hand can be released only by path.")


@app.command()
def add(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, indexed yet or not.")],
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Keep files out of the index until they are released by path."""
    report = indexer.Index(index).quarantine_add(paths)
    output.result(report, as_json, f"Added {count_of(report.added, 'file')} to the quarantine.")
