"""indexer duplicates"""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import indexer
from indexer.cli import output
from indexer.cli.options import AsJson, IndexFolder, Keywords, check_one_format, with_filters
from indexer.report.units import MB, count_of, format_size


@with_filters
def duplicates(
    min_score: Annotated[
        float | None,
        typer.Option(metavar="SCORE", help="How alike the model must find near copies. Default: 0.5."),
    ] = None,
    between: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="What B shares with A, also cropped, mirrored or brightened."),
    ] = None,
    similar: Annotated[
        bool, typer.Option("--similar", help="Also cropped, mirrored or brightened ones. None is spare.")
    ] = False,
    exact: Annotated[bool, typer.Option("--exact", help="Only identical files, which is quicker.")] = False,
    sheet: Annotated[
        str | None, typer.Option(metavar="OUT.jpg", help="Also write the groups as a contact sheet.")
    ] = None,
    only_paths: Annotated[
        bool, typer.Option("--paths", help="Print only the spare copies, one a line.")
    ] = False,
    null_separated: Annotated[
        bool, typer.Option("-0", help="Print only the spare copies, each ended by NUL, for xargs -0.")
    ] = False,
    index: IndexFolder = None,
    as_json: AsJson = False,
    *,
    filters: Keywords,
) -> None:
    """List exact copies, and resized or recompressed ones, best copy first. Nothing is deleted."""
    check_one_format(as_json, only_paths := only_paths or null_separated)
    options: Keywords = {"min_score": min_score, "between": between, "similar": similar, "exact": exact}
    options |= {"sheet": sheet, **filters}
    found: indexer.Found[Any] = indexer.Index(index).duplicates(verify=only_paths, **options)
    for notice in found.notices:
        output.notice(notice)
    if as_json:
        output.show_json(found)
    elif between:
        _show_shared(found, *between)
    elif only_paths:
        _show_spare(found, null_separated)
    else:
        _show_groups(found, is_narrowed=any(value not in (None, []) for value in filters.values()))
    if sheet is not None:
        output.notice(_about_the_sheet(sheet, found))


def _show_spare(groups: list[indexer.DuplicateGroup], null_separated: bool) -> None:
    spare = [path for group in groups for path in group.spare]
    # Read line by line, such a name would become two others.
    broken = set() if null_separated else {path for path in spare if len(str(path).splitlines()) > 1}
    output.show_paths((path for path in spare if path not in broken), null_separated=null_separated)
    for file in (file for group in groups for file in group.files):
        if reason := "has a line break in its path. Use -0" if file.path in broken else file.held:
            output.notice(f"Not listed: {file.path} {reason}.{_has(file, ' It has {}.')}")


def _has(file: indexer.DuplicateFile, sentence: str) -> str:
    return sentence.format(", ".join(file.extras)) if file.extras else ""


def _about_the_sheet(name: str, groups: list[indexer.DuplicateGroup]) -> str:
    from indexer.export import sheet

    if not groups:
        return "So no sheet was written."
    if (shown := len(sheet.starts(groups))) < len(groups):
        return f"Wrote the first {shown:,} groups to {Path(name).absolute()}. For others, give --in."
    return f"Wrote {Path(name).absolute()}"


def _show_groups(groups: list[indexer.DuplicateGroup], *, is_narrowed: bool) -> None:
    for group in groups:
        heading = f"{len(group.paths):,} {'identical files' if group.exact else 'versions, best first'}"
        marks = _marks(group)
        lines = "".join(_duplicate_line(file, marks.get(file.path)) for file in group.files)
        output.write(sys.stdout, f"{output.dim(heading)}\n{lines}\n")
    spare, freed = sum(len(group.spare) for group in groups), sum(group.freed for group in groups)
    summary = "No file is spare."
    if spare:
        size = format_size(freed) if freed >= 10 * MB else _kilobytes(freed)
        summary = f"Deleting the {count_of(spare, 'spare file')} would free {size}."
    if groups:
        output.notice(f"{count_of(len(groups), 'group')}. {summary}")
    elif is_narrowed:
        output.notice("No two of these files are copies. To find their copies elsewhere, give no filter.")
    else:
        output.notice("There are no duplicates.")


def _marks(group: indexer.DuplicateGroup) -> dict[Path, str]:
    marks = {file.path: _has(file, "(has {})") or f"({file.held})" for file in group.files if file.held}
    marks |= dict.fromkeys(group.unread, "(changed, gone or unreadable)")
    return marks | dict.fromkeys(group.offline, "(offline)") | dict.fromkeys(group.spare, "(spare)")


def _show_shared(pairs: list[indexer.SharedPair], first: str, second: str) -> None:
    for pair in pairs:
        how = output.dim(" exact" if pair.exact else f"{pair.score:6.3f}")
        output.write(sys.stdout, f"{how}  {'  '.join(map(output.link, pair.paths))}\n")
    shared = count_of(len({pair.paths[1] for pair in pairs}), "file")
    output.notice(f"{second} shares {shared if pairs else 'no picture'} with {first}.")


def _kilobytes(size: int) -> str:
    return f"{math.ceil(size / 1024):,}K"


def _duplicate_line(file: indexer.DuplicateFile, mark: str | None) -> str:
    size, pixels = _kilobytes(file.size), f"{file.width} × {file.height}"
    facts = output.dim(f"{size:>8}  {pixels:>13}  {file.taken or 'undated'!s:19}")
    return f"{facts}  {output.link(file.path)}{f'  {output.dim(mark)}' if mark else ''}\n"
