"""The reference lists what the code has, no more and no less, and the manual's links lead somewhere."""

import dataclasses
import inspect
import re
from collections import Counter
from pathlib import Path
from typing import get_args

import pytest
import typer

import indexer
from indexer.cli.app import app
from indexer.report.results import Reason

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
REFERENCE = (REPOSITORY / "docs/reference.md").read_text()
COMMANDS = typer.main.get_command(app)
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def code_spans(text):
    return re.findall(r"`([^`]+)`", FENCED.sub("", text))


def described_names(text):
    """An example in a fenced block describes nothing, and neither does a word inside a longer span."""
    spans = (re.fullmatch(r"(?:\w+\.)*(\w+)(?:\(.*\))?", span, re.DOTALL) for span in code_spans(text))
    return {span[1] for span in spans if span}


def flags_in(code):
    return set(re.findall(r"(?<![\w-])--?[a-z0-9][\w-]*", code))


def flags(command):
    own = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    below = map(flags, getattr(command, "commands", {}).values())
    return {flag for flag in own if flag.startswith("-")}.union(*below)


def anchors(text):
    """As GitHub makes them from headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ +(.*)", FENCED.sub("", text), re.MULTILINE):
        words = re.sub(r"\]\([^)]*\)", "", heading).strip().lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page):
    for link in re.findall(r"\]\(([^):]+)\)", FENCED.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            yield link


def section(heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", REFERENCE, re.DOTALL | re.MULTILINE)[1]


def rows(heading):
    """The cells of a section's table, without its head."""
    lines = [line for line in section(heading).splitlines() if line.startswith("|")]
    return [re.split(r"(?<!\\)\|", line)[1:-1] for line in lines[2:]]


def commands(group=COMMANDS, prefix=""):
    for name, command in group.commands.items():
        yield from (
            commands(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]
        )


def test_the_reference_gives_each_command_exactly_its_flags():
    texts = {re.match(r" `([a-z ]*[a-z])", row[0])[1]: "|".join(row[1:]) for row in rows("Other commands")}
    for name in re.findall(r"^### ([a-z]+)$", REFERENCE, re.MULTILINE):
        has_flag_table = "| Flag |" in section(name)
        introduction = section(name).partition("\n|")[0]
        texts[name] = introduction + "".join(row[0] for row in rows(name) if has_flag_table)
    filters = "".join(row[0] for row in rows("Filters"))
    listed = {
        name: flags_in(" ".join(code_spans(text + filters * ("(#filters)" in text)))) | {"--index", "--json"}
        for name, text in texts.items()
    }
    assert listed == {name: flags(command) for name, command in commands()}
    assert flags_in(REFERENCE) >= flags(COMMANDS) - {"--show-completion"}


def test_the_reference_gives_each_result_exactly_its_fields():
    listed = {code_spans(row[0])[0]: set(code_spans(row[2])) for row in rows("JSON")}
    listed["BuildDetails"] |= listed["Build"]
    results = filter(dataclasses.is_dataclass, (getattr(indexer, name) for name in indexer.__all__))
    assert listed == {each.__name__: {field.name for field in dataclasses.fields(each)} for each in results}


def test_the_reference_gives_each_error_its_code_and_exit_status():
    listed = {
        (row[2].strip("` "), row[1].strip("` "), row[0].strip())
        for row in rows("Exit status")
        if row[2].strip()
    }
    stopped = ", ".join(str(indexer.StoppedError("", number).exit_status) for number in (2, 15))
    errors = [getattr(indexer, name) for name in indexer.__all__ if re.fullmatch("(?!Indexer).*Error", name)]
    assert listed == {
        (error.__name__, error.code, stopped if error is indexer.StoppedError else str(error.exit_status))
        for error in errors
    }


def test_the_reference_gives_each_method_and_each_keyword_that_is_no_flag():
    listed = {name: described_names(row[1]) for row in rows("Python") for name in code_spans(row[0])}
    assert set(listed) == {name for name in vars(indexer.Index) if not name.startswith("_")}
    as_keywords = {flag.lstrip("-").replace("-", "_") for flag in flags(COMMANDS)}
    for name, described in listed.items():
        parameters = inspect.signature(getattr(indexer.Index, name)).parameters.values()
        keywords = {each.name.rstrip("_") for each in parameters if each.kind is each.KEYWORD_ONLY}
        assert keywords - as_keywords - described == set(), name


def test_the_reference_names_all_that_is_public():
    assert set(indexer.__all__) - described_names(REFERENCE) == set()


def test_every_reason_for_quarantine_has_its_remedy():
    page = (REPOSITORY / "docs/troubleshooting.md").read_text()
    assert set(re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE)) == set(get_args(Reason))


def test_every_command_in_the_manual_exists_and_takes_its_flags():
    lines = [*code_spans(MANUAL), *"\n".join(FENCED.findall(MANUAL)).splitlines()]
    examples = [
        found for line in lines if (found := re.match(r"(?:\w*\$ |\S*/)?indexer ([a-z]+)([^|#;&]*)", line))
    ]
    assert len(examples) > 20
    for example in examples:
        assert flags_in(example[2]) <= flags(COMMANDS.commands[example[1]]) | {"--help"}, example[0]


def test_every_make_target_exists():
    targets = (REPOSITORY / "Makefile").read_text().partition(".PHONY:")[2].splitlines()[0].split()
    assert set(re.findall(r"`make ([a-z-]+)", MANUAL)) <= set(targets)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_its_heading(page):
    assert list(broken_links(page)) == []


def test_these_checks_take_no_prefix_for_a_name_and_no_wrong_anchor(tmp_path):
    text = "`skipped_by_reason`, `browse(top=)` and `the path`\n```\n`id`\n```"
    assert described_names(text) == {"skipped_by_reason", "browse"}
    assert flags_in("--no-include-hidden --index") == {"--no-include-hidden", "--index"}
    page = tmp_path / "a.md"
    page.write_text("# The `page`, too\n[1](#the-page-too) [2](#the-page) [3](a.md#too) [4](b.md)")
    assert list(broken_links(page)) == ["#the-page", "a.md#too", "b.md"]
