"""What a search says beside its hits: why a filter finds little, and what a query may have meant."""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from indexer.disk.paths import LIST_ROOT, as_path
from indexer.facts import words
from indexer.facts.record import FACTS
from indexer.report.messages import Command, Message
from indexer.report.units import count_of
from indexer.search.filters import FILTERS, LONGEST, MOST_WORDS, Filter
from indexer.search.query import Term
from indexer.spec.model_names import DEFAULT_NAME
from indexer.store import catalogue, files, places, roots, samples
from indexer.store.conditions import Filters, any_file_passes

if TYPE_CHECKING:
    from indexer.encode.conversion import Model

_MOST_OFFERED = 5
_NAMES = 500  # That are tried for a query which may be one.
_ONLY_ENGLISH = Message(
    "This index's model knows only English. Search in English, or encode the photos again with: ",
    Command("build", "--model", DEFAULT_NAME),
)
_NO_TEXTS = Message(
    "Only titles and captions were searched. To read the words in pictures too: ", Command("build", "--ocr")
)


def about_filters(db: sqlite3.Connection, filters: Filters) -> Iterator[str]:
    """Why they may find less than there is. Takes them resolved."""
    if not filters:
        return
    from indexer import job_kinds  # A plain search cannot afford it.

    for folder in filters.folders:
        if not files.has_folders(db, folder):
            cause = f"The index has no photos in {as_path(folder)}."
            yield Message(f"{cause} Add them with: ", Command("build", "FOLDER"))
    rows = [FILTERS[each.keyword] for each in filters]
    needed = dict.fromkeys(job_kinds.KINDS[name] for row in rows for name in row.needs)
    if unread := job_kinds.unfinished(db, needed):
        yield from unread
    else:
        for row in (row for row in rows if row.unknown):
            values = filters.values(row.keyword)
            if unknown := [value for value in values if not any_file_passes(db, row.chosen([value]))]:
                yield _unknown(db, row, unknown)
    if (
        "video" in filters.values("kind")
        and not any(root.options.videos for root in roots.listed(db))
        and not any_file_passes(db, FILTERS["kind"].chosen(["video"]))  # A list can name videos too.
    ):
        yield Message("No root is built with its videos. To add them: ", Command("build", "--videos"))
    yield from _about_comparisons(db, [comparison.field for comparison in filters.values("where")])
    if filters.values("text_"):
        yield from about_fields(db)
        if failed := catalogue.failed_texts(db):
            yield f"The words in {count_of(failed, 'picture')} could not be read, and were not searched."
        yield from _without_ocr(db, filters.folders)


def about_sharpness(db: sqlite3.Connection) -> list[str]:
    from indexer import job_kinds

    return job_kinds.SHARPNESS.missing(db)


def about_fields(db: sqlite3.Connection) -> list[str]:
    if not (count := samples.unread_archives(db)):
        return []
    cause = f"The captions and labels in {count_of(count, 'archive')} are not read yet. To read them: "
    return [Message(cause, Command("build"))]


def _about_comparisons(db: sqlite3.Connection, names: Sequence[str]) -> Iterator[str]:
    if "sharpness" in names:
        yield from about_sharpness(db)
    if not (names := [name for name in dict.fromkeys(names) if name != "sharpness"]):
        return
    if unread := about_fields(db):
        yield from unread
    elif unknown := [name for name in names if not samples.has_field(db, name)]:
        known = samples.some_names(db)
        offers = _nearest(unknown[0], zip(known, known, strict=True)) or [*known[:20], "sharpness"]
        yield f"No sample has the field {' or '.join(unknown)}. Try: {', '.join(offers)}."


def _unknown(db: sqlite3.Connection, row: Filter, values: Sequence[str]) -> Message:
    cause, fact = row.unknown.format(" or ".join(values)), FACTS[row.fact]
    offers = (offer for known in catalogue.known_values(db, fact) for offer in row.offers(known))
    if not (near := _nearest(values[0], offers)):
        return Message(f"{cause} To list the {fact.facet}: ", Command("facets"))
    offer = f"The nearest: {'; '.join(near)}. For {'the first' if near[1:] else 'it'}: "
    return Message(f"{cause} {offer}", Command("search", row.flag, near[0]))


def _nearest(text: str, offers: Iterable[tuple[str, str]]) -> list[str]:
    """First the values whose name has these words, then their beginnings, then a similar spelling."""
    from difflib import get_close_matches

    if not (wanted := words.spaced(text)):
        return []
    names = {value: words.spaced(name) for value, name in sorted(set(offers))}
    alike = get_close_matches(wanted, set(names.values()), _MOST_OFFERED, 0.75)
    near = [value for value, name in names.items() if f"{wanted} " in f"{name} "]
    near += [value for value, name in names.items() if wanted in name]
    near += [value for close in alike for value, name in names.items() if name == close]
    return list(dict.fromkeys(near))[:_MOST_OFFERED]


def _without_ocr(db: sqlite3.Connection, folders: Sequence[bytes]) -> Iterator[str]:
    listed = roots.listed(db)
    around = {roots.id_around(db, folder) for folder in folders}
    searched = (
        root for root in listed if not folders or root.id in around or root.path.startswith(tuple(folders))
    )
    if root := next((root for root in searched if not root.options.ocr and root.path != LIST_ROOT), None):
        if any(other.options.ocr for other in listed) or catalogue.has_texts(db):
            path = str(as_path(root.path))
            yield Message(
                f"The words in pictures are not read in {path}. To read them: ",
                Command("build", path, "--ocr"),
            )
        else:
            yield _NO_TEXTS


def about_query(db: sqlite3.Connection, terms: Sequence[Term], filters: Filters) -> Iterator[str]:
    """For a plain query that is also a fact. A model knows little of towns, and nothing of file names."""
    if len(terms) != 1 or terms[0].kind != "text" or terms[0].weight <= 0:
        return
    text = " ".join(terms[0].value.split())
    if len(text) > LONGEST or not 0 < len(wanted := words.words(text)) <= MOST_WORDS:
        return

    def is_meant(name: bytes) -> bool:
        whole, stem = words.in_name(name), words.in_name(os.path.splitext(name)[0])
        is_numbered = any(map(str.isdigit, wanted)) and f" {' '.join(wanted)} " in f" {whole} "
        return is_numbered or " ".join(wanted) in (whole, stem)

    def is_place() -> bool:
        return all(places.is_known(db, part) for part in places.parts_of(db, text))

    def is_person() -> bool:
        return any_file_passes(db, FILTERS["person"].chosen([text]))

    for keyword, what, is_known in (
        ("place", "a place", is_place),
        ("person", "a person", is_person),
        ("tag", "a keyword", lambda: places.has_token(db, words.whole(FACTS["tags"].letter, text))),
        ("name", "in a file's name", lambda: any(map(is_meant, catalogue.names_with(db, wanted, _NAMES)))),
    ):
        if not filters.values(keyword) and is_known():
            command = Command("search", FILTERS[keyword].flag, text)
            yield Message(f"{text} is also {what} here. For those photos: ", command)


def about_script(model: "Model", texts: Iterable[str]) -> list[str]:
    """CLIP's tokenizer and the first SigLIP's were made from English alone. Of others we cannot know."""
    letters = (letter for text in texts for letter in text if letter.isalpha())
    if all(letter < "\u0370" or "\u1e00" <= letter < "\u1f00" for letter in letters):  # They are Latin.
        return []
    is_first_siglip = re.search(r"(?i)siglip(?!2|.*(i18n|multilingual))[^/]*(/webli)?$", model.name)
    tokenizer = model.manifest()["text"].get("tokenizer", {}).get("kind")
    return [_ONLY_ENGLISH] if tokenizer == "clip" or (is_first_siglip and tokenizer != "excerpts") else []
