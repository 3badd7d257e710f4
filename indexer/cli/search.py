"""indexer search"""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

import indexer
from indexer.cli import output
from indexer.cli.options import (
    AsJson,
    IndexFolder,
    Keywords,
    NullSeparated,
    OnlyPaths,
    check_one_format,
    with_filters,
)
from indexer.report.messages import Command, Message, quoted
from indexer.report.units import count_of, format_time
from indexer.search.query import Sort

_NO_MATCH = "No photo seems to show that. These are the nearest that there are."


@with_filters
def search(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[TEXT]", help="What the photo shows. cat::2 weighs a term.")
    ] = None,
    queries: Annotated[
        str | None, typer.Option(metavar="FILE", help="Answer each line of this file. - is stdin.")
    ] = None,
    top: Annotated[int, typer.Option("--top", "-n", metavar="N", help="How many photos.")] = 10,
    like: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Like this picture, or 'party.mov 2:14'. Repeatable."),
    ] = None,
    add: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="More of this too. Repeatable.")
    ] = None,
    not_: Annotated[
        list[str] | None, typer.Option("--not", metavar="TEXT", help="Less of this. Repeatable.")
    ] = None,
    matches: Annotated[
        bool, typer.Option("--matches", help="Only photos that seem to match, and not the nearest others.")
    ] = False,
    min_score: Annotated[
        float | None, typer.Option(metavar="SCORE", help="Leave out photos that score less.")
    ] = None,
    sort: Annotated[
        Sort, typer.Option(help="Show the same photos best first, newest first, or least sharp first.")
    ] = "score",
    only_paths: OnlyPaths = False,
    null_separated: NullSeparated = False,
    preview: Annotated[bool, typer.Option("--preview", help="Show each photo in the terminal.")] = False,
    sheet: Annotated[
        str | None, typer.Option(metavar="OUT.jpg", help="Also write the photos as a contact sheet.")
    ] = None,
    stack: Annotated[
        bool, typer.Option("--stack", help="Only the best of a burst, or of a RAW and its JPEG.")
    ] = False,
    exact: Annotated[
        bool, typer.Option("--exact", help="Score every vector, which is slow in a very large index.")
    ] = False,
    copy_to: Annotated[
        str | None, typer.Option(metavar="DIR", help="Copy the photos there. Nothing is overwritten.")
    ] = None,
    link_to: Annotated[str | None, typer.Option(metavar="DIR", help="Put links to them there.")] = None,
    index: IndexFolder = None,
    as_json: AsJson = False,
    *,
    filters: Keywords,
) -> None:
    """Find photos by what they show, by a picture that is like them, or by what is known of them."""
    check_one_format(as_json, only_paths or null_separated)
    if preview and (as_json or only_paths or null_separated):
        raise indexer.UsageError("--preview cannot be combined with --json, --paths or -0. Choose one.")
    if words == ["-"]:
        raise indexer.UsageError(
            Message("A dash is no query. To answer each line of stdin: ", Command("search", "--queries", "-"))
        )
    for terms, weight in (((words or []) + (add or []), ""), (not_ or [], "::-1")):
        for name in filter(_is_a_pictures_name, terms):
            output.notice(
                f"{name} is taken as words. For the picture itself, give: --like {quoted(name + weight)}"
            )
    opened = indexer.Index(index)
    options: Keywords = {"top": top, "add": add, "not_": not_, "matches": matches, "min_score": min_score}
    options |= {"sort": sort, "stack": stack, "exact": exact, **filters}
    if queries is not None:
        for_one: Keywords = {"TEXT": words, "--like": like, "--paths": only_paths, "-0": null_separated}
        for_one |= {"--preview": preview, "--sheet": sheet, "--copy-to": copy_to, "--link-to": link_to}
        if flag := next((flag for flag, value in for_one.items() if value), None):
            raise indexer.UsageError(f"--queries cannot be combined with {flag}. Choose one.")
        _show_answers(opened.search_many(_read_queries(queries), **options), sort, as_json)
        return
    text = " ".join(words) if words else None
    hits = opened.search(text, like=like, sheet=sheet, copy_to=copy_to, link_to=link_to, **options)
    is_listing = not (words or like or add or not_)
    lines = _hit_lines(hits, sort, scored=not is_listing)
    if as_json:
        output.show_json(hits)
    elif only_paths or null_separated:
        output.show_paths((hit.path for hit in hits), null_separated=null_separated)
    elif preview:
        from indexer.cli.preview import previews

        for line, picture in zip(lines, previews(opened, hits), strict=True):
            output.write(sys.stdout, f"{line}{picture}\n")
    else:
        output.write(sys.stdout, "".join(lines))
    is_marked = sys.stdout.isatty() and not (only_paths or null_separated)
    if not (as_json or is_marked) and (verdict := _verdict(hits)):
        output.notice(verdict)
    for notice in hits.notices or ([] if hits else ["No photo matches."]):
        output.notice(notice)
    if sheet is not None:
        output.notice(f"Wrote {Path(sheet).expanduser().absolute()}" if hits else "So no sheet was written.")
    if hits and (copy_to is not None or link_to is not None):
        places = [hit.collected for hit in hits if hit.collected]
        if len(places) < len(hits):
            again = "Run the same command again when the others can be read."
            output.notice(f"Collected only {len(places):,} of {count_of(len(hits), 'hit')}. {again}")
            raise typer.Exit(1)
        output.notice(f"Collected {count_of(len(places), 'hit')} in {places[0].parent}")


def _read_queries(name: str) -> list[str]:
    from indexer.sources import lists

    if not (queries := [line.strip() for line in lists.lines_of(name, "--queries")]):
        raise indexer.UsageError("The file for --queries is empty. Give one query a line.")
    if garbled := next(filter(re.compile("[\udc80-\udcff]").search, queries), None):
        raise indexer.UsageError(f"The query {garbled[:80]} is not in UTF-8. Save the file as UTF-8.")
    return queries


def _show_answers(answers: list[indexer.Answer], sort: Sort, as_json: bool) -> None:
    import textwrap

    if as_json:
        output.show_json(answers)
    else:
        for answer in answers:
            shown = textwrap.indent("".join(_hit_lines(answer.hits, sort, scored=True)), "  ")
            output.write(sys.stdout, f"{output.escape(answer.query)}\n{shown}")
    for notice in dict.fromkeys(notice for answer in answers for notice in answer.notices):
        output.notice(notice)


def _is_a_pictures_name(term: str) -> bool:
    if not (extension := os.path.splitext(term)[1].lower()):
        return False
    from indexer.decode import EXTENSIONS, VIDEO_EXTENSIONS

    return os.fsencode(extension) in EXTENSIONS | VIDEO_EXTENSIONS


def _verdict(hits: indexer.Hits) -> str | None:
    """Where the matches end, if they do."""
    if all(hit.match is not False for hit in hits):
        return None
    if not (count := sum(bool(hit.match) for hit in hits)):
        return _NO_MATCH
    verdict, rest = (
        f"{count_of(count, 'photo')} {'seems' if count == 1 else 'seem'} to match.",
        len(hits) - count,
    )
    if not all(hit.match for hit in hits[:count]):
        return f"{verdict} To leave out the rest, add --matches."
    if rest == 1:
        return f"{verdict} The last one is only the next nearest."
    return f"{verdict} The other {rest:,} are the nearest that there are."


def _hit_lines(hits: indexer.Hits, sort: Sort, *, scored: bool) -> list[str]:
    """On a terminal, a rule follows the last match. A pipe gets one line for each hit, and nothing else."""
    end = max((place + 1 for place, hit in enumerate(hits) if hit.match is not False), default=0)
    is_marked = sys.stdout.isatty()
    lines = [
        _hit_line(hit, sort, scored, is_weak=is_marked and place < end and hit.match is False)
        for place, hit in enumerate(hits)
    ]
    if is_marked and end < len(hits):
        rule = "The likely matches end here. These are the next nearest." if end else _NO_MATCH
        lines[end] = f"{output.dim(f'-- {rule}')}\n{lines[end]}"
    return lines


def _hit_line(hit: indexer.Hit, sort: Sort, scored: bool, *, is_weak: bool) -> str:
    columns = [output.dim(f"{hit.score:6.3f}")] * scored
    if sort == "sharpness":
        columns.append("unknown" if hit.sharpness is None else f"{hit.sharpness:7.3f}")
    elif sort == "date" or not scored:
        columns.append(f"{hit.taken.date().isoformat() if hit.taken else 'undated':<10}")
    columns.append(output.link(hit.path) + ("" if hit.at is None else f" {format_time(hit.at)}"))
    notes = ["unlikely"] * is_weak + ["offline"] * hit.offline
    if hit.copies:
        notes.append(f"+{len(hit.copies):,} {'copy' if len(hit.copies) == 1 else 'copies'}")
    if hit.stack:
        notes.append(f"stack of {len(hit.stack) + 1:,}")
    if notes:
        columns.append(output.dim(f"({', '.join(notes)})"))
    return "  ".join(columns) + "\n"
