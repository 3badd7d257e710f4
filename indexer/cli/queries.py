"""indexer search --queries"""

import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping

import indexer
from indexer.cli import output
from indexer.sources import lists


def refuse_beside(given: Mapping[str, object]) -> None:
    """Takes the options that serve one query only, by their flags."""
    if flag := next((flag for flag, value in given.items() if value), None):
        raise indexer.UsageError(f"--queries cannot be combined with {flag}. Choose one.")


def read(name: str) -> list[str]:
    lines = re.split("[\r\n]", "\n".join(lists.lines_of(name, "--queries")))  # Also beside a stray NUL.
    queries = [line.strip() for line in lines if line.strip()]
    if not queries:
        raise indexer.UsageError("The file for --queries is empty. Give one query a line.")
    if garbled := next(filter(re.compile("[\udc80-\udcff]").search, queries), None):
        raise indexer.UsageError(f"The query {garbled[:80]} is not in UTF-8. Save the file as UTF-8.")
    return queries


def show(
    answers: list[indexer.Answer], lines: Callable[[indexer.Hits], Iterable[str]], as_json: bool
) -> None:
    if as_json:
        output.show_json(answers)
    else:
        for answer in answers:
            shown = textwrap.indent("".join(lines(answer.hits)), "  ")
            output.write(sys.stdout, f"{output.escape(answer.query)}\n{shown}")
    for notice in dict.fromkeys(notice for answer in answers for notice in answer.hits.notices):
        output.notice(notice)
