"""Picasa's one sidecar for a whole folder. By default, it keeps the names of faces nowhere else."""

import functools
import re
import unicodedata

from indexer.decode import annotations
from indexer.decode.annotations import Annotations


def read(data: bytes, photo: str) -> Annotations:
    """Its turns are left out: after so many years, another program may have turned the file itself."""
    sections = _sections(data)
    own, contacts = sections.get(_folded(photo), {}), sections.get("contacts2", {})
    faces = re.findall(r"\),(\w+)", own.get("faces", ""))  # A rectangle and a contact each.
    return Annotations(
        people=annotations.people(contacts.get(_folded(face), "").partition(";")[0] for face in faces)
        or None,
        rating=5 if own.get("star") == "yes" else None,
        keywords=annotations.keywords(own.get("keywords", "").split(",")) or None,
        caption=annotations.caption(own.get("caption", "")),
    )


@functools.lru_cache(1)
def _sections(data: bytes) -> dict[str, dict[str, str]]:
    """Each line is decoded alone, since releases of Picasa have added theirs in different encodings."""
    sections: dict[str, dict[str, str]] = {}
    section: dict[str, str] = {}
    for line in map(annotations.decoded, data.removeprefix(b"\xef\xbb\xbf").splitlines()):
        if line.startswith("["):
            section = sections.setdefault(_folded(line.rstrip()[1:-1]), {})
        else:
            key, _, value = line.partition("=")
            section[_folded(key)] = value.strip()
    return sections


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
