"""Which files make one sample, going by their names, and the samples of one archive."""

import json
import marshal
import re
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

from indexer.sources import Entry, Place
from indexer.sources.fields import ENDINGS, Fields

_MOST_PARTS = 64  # More files than that with one key are cat.1.jpg, cat.2.jpg and so on.
_NAMES_A_PART = re.compile(rb"(\.[A-Za-z][A-Za-z_-]*[0-9]{0,2})+\.[^.]+")  # Not a time, a counter or a hash.


class Part(NamedTuple):
    ending: bytes  # What follows the sample's key and its dot.
    size: int
    place: Place


class Sample(NamedTuple):
    folder: bytes
    name: bytes  # Of its picture, as the index has it.
    fields: dict[str, Any]
    parts: list[Part]  # With its picture, in the archive's order. None for a row.


def key_of(name: bytes) -> bytes:
    """WebDataset's: up to the first dot of its last part."""
    start = name.rfind(b"/") + 1
    return name[:dot] if (dot := name.find(b".", start)) > start else name


class Group:
    """Files that have one key. They are one sample in a WebDataset, or if a label has just that key."""

    def __init__(self, names: Sequence[bytes], pictures: set[bytes], *, is_webdataset: bool) -> None:
        self._names, self._key = names, key_of(names[0])
        is_labelled = any(name[len(self._key) :].lower() in ENDINGS for name in names)
        self._is_one = len(names) <= _MOST_PARTS and (is_webdataset or is_labelled)
        self._by_stem: dict[bytes, list[bytes]] = {}
        for name in () if self._is_one else names:
            if name not in pictures:
                self._by_stem.setdefault(name.rpartition(b".")[0], []).append(name)

    def parts(self, picture: bytes) -> dict[bytes, bytes]:
        """The names in this picture's sample, each with its ending."""
        start, names = self._key, self._names
        if not self._is_one:
            start = picture.rpartition(b".")[0]
            beside = [*self._by_stem.get(start, ()), *self._by_stem.get(picture, ())]
            names = [picture, *beside[:_MOST_PARTS]]
        return {name: name[len(start) + 1 :] for name in names}

    def labels(self, picture: bytes) -> list[bytes]:
        """Those of its parts that give its fields. The last one counts most."""
        parts = self.parts(picture)
        starts = dict.fromkeys((self._key, picture.rpartition(b".")[0]))
        return [
            name
            for start in starts
            for ending in ENDINGS
            for name in parts
            if name.startswith(start) and name[len(start) :].lower() == ending
        ]


class Samples:
    """Parts may lie far apart, so they wait on the disk until the whole archive is listed."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(
            """CREATE TABLE members (key, run, name, size, place, folder, picture, ending);
               CREATE INDEX by_key ON members (key);
               CREATE INDEX by_ending ON members (ending);
               CREATE TABLE fields (member, row, text);
               CREATE INDEX by_member ON fields (member, row)"""
        )
        self._run, self._key, self._in_run, self._latest = 0, b"", set[bytes](), 0

    def close(self) -> None:
        self._db.close()

    def add(self, entry: Entry, folder: bytes, picture: bytes | None) -> None:
        """`picture` is its name in the index, if it is indexed."""
        key = key_of(entry.name)
        if key != self._key or entry.name in self._in_run or len(self._in_run) > _MOST_PARTS:
            self._run, self._key, self._in_run = self._run + 1, key, set()
        self._in_run.add(entry.name)
        row = key, self._run, entry.name, entry.size, marshal.dumps(entry.place), folder, picture
        query = "INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        self._latest = self._db.execute(query, (*row, entry.name[len(key) :])).lastrowid or 0
        if entry.link is not None:
            self._db.execute("CREATE INDEX IF NOT EXISTS by_name ON members (name)")
            self._db.execute(
                """INSERT INTO fields SELECT ?1, NULL, text FROM fields
                   WHERE member = (SELECT max(rowid) FROM members WHERE name = ?2 AND rowid < ?1)""",
                (self._latest, entry.link),
            )

    def pass_over(self) -> None:
        """The latest member is no part of any sample."""
        self._latest = 0

    def add_fields(self, fields: Fields, *, of_a_row: bool) -> None:
        """A member's follow its entry at once."""
        if of_a_row or self._latest:
            row = (0, int(fields.name)) if of_a_row else (self._latest, None)
            self._db.execute("INSERT INTO fields VALUES (?, ?, ?)", (*row, fields.text))

    def pages(self, folder: bytes, size: int, *, is_a_tar: bool) -> Iterator[list[Sample]]:
        for samples in (self._of_rows(folder), self._of_members(is_a_tar)):
            while page := list(islice(samples, size)):
                yield page

    def _of_rows(self, folder: bytes) -> Iterator[Sample]:
        query = "SELECT row, text FROM fields WHERE member = 0 ORDER BY row, rowid"
        for row, texts in groupby(self._db.execute(query), lambda found: found[0]):
            yield Sample(folder, b"%d" % row, _merged([text for _, text in texts]), [])

    def _of_members(self, is_a_tar: bool) -> Iterator[Sample]:
        query = "SELECT key, run, name, rowid, size, place, folder, picture FROM members ORDER BY key, rowid"
        for _, found in groupby(self._db.execute(query), lambda row: row[0]):
            rows = list(found)
            # Tars that were joined may repeat their keys. Then only neighbours belong together.
            has_repeats = len({row[2] for row in rows}) < len(rows)
            runs = (list(run) for _, run in groupby(rows, lambda row: row[1])) if has_repeats else [rows]
            for run in runs:
                yield from self._of_group({row[2]: row[3:] for row in run}, is_a_tar)

    def _of_group(self, members: dict[bytes, tuple[Any, ...]], is_a_tar: bool) -> Iterator[Sample]:
        pictures = [name for name, (*_, picture) in members.items() if picture]
        group = Group(list(members), set(pictures), is_webdataset=is_a_tar and self._are_parts(pictures))
        for picture in pictures:
            if len(endings := group.parts(picture)) > 1:
                query = "SELECT text FROM fields WHERE member = ?"
                labels = (members[name][0] for name in group.labels(picture))
                texts = [text for label in labels for (text,) in self._db.execute(query, (label,))]
                parts = [
                    Part(ending, members[name][1], marshal.loads(members[name][2]))
                    for name, ending in endings.items()
                ]
                folder, name = members[picture][3:]
                yield Sample(folder, name, _merged(texts), parts)

    def _are_parts(self, pictures: list[bytes]) -> bool:
        """x.left.jpg is a part beside x.jpg, or if y.left.jpg is there too. Other names just have dots."""
        dotted = [ending for name in pictures if (ending := name[len(key_of(name)) :]).count(b".") > 1]
        if not all(map(_NAMES_A_PART.fullmatch, dotted)):
            return False
        query = """SELECT EXISTS (SELECT 1 FROM members WHERE ending = ?1 AND key != ?2)
                   OR (SELECT min(key) FROM members) = (SELECT max(key) FROM members)"""
        return len(dotted) < len(pictures) or all(
            self._db.execute(query, (ending, key_of(pictures[0]))).fetchone()[0] for ending in dotted
        )


def _merged(texts: list[str]) -> dict[str, Any]:
    return {name: value for text in texts for name, value in json.loads(text).items()}
