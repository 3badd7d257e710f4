"""The routes under /v1. Each is a method of `Index`, whose keywords it takes."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, NamedTuple

from indexer import Command, Facets, Hit, Index, Message, PathError, QuarantinedFile, Status, UsageError
from indexer.web.photos import Thumbnails

MOST_HITS = 30_000
MOST_EMBEDDED = 1000
RELEASE = Command("quarantine", "release", "PATH")


@dataclass(frozen=True)
class SearchAnswer:
    hits: list[Hit]
    notices: tuple[str, ...]


@dataclass(frozen=True)
class Embeddings:
    model: str | None
    vectors: list[list[float]]


class Operation(NamedTuple):
    verbs: str
    path: str
    lane: str
    run: Callable[..., object]
    result: object = None  # Its type, and what it is for, if it is documented.
    about: str = ""


def check_folders(index: Index, given: str | list[str]) -> None:
    """`Index` looks on the disk for a folder that it does not know, and would tell a client what is there."""
    for name in [given] if isinstance(given, str) else given:
        path = PurePath(name)
        if not (os.path.isabs(name) or "://" in name) or ".." in path.parts or "\0" in name:
            raise UsageError(f"'in' cannot be {name!r}. Give a folder's whole path, as a hit's path starts.")
        if not index.folders(words=name.rstrip("/" + os.sep), top=1):
            roots = (PurePath(str(root.path)) for root in index.glance().status.roots)
            if not any(path.is_relative_to(root) or root.is_relative_to(path) for root in roots):
                raise PathError(f"The index has nothing in {name}. Choose a folder that it has.")


def operations(index: Index) -> list[Operation]:
    @functools.wraps(index.search)
    def search(**keywords: Any) -> SearchAnswer:
        if keywords.get("top", 0) > MOST_HITS:
            raise UsageError(f"'top' can be at most {MOST_HITS:,}. Ask for the rest with 'offset'.")
        hits = index.search(**keywords)
        return SearchAnswer(hits, hits.notices)

    @functools.wraps(index.embed)
    def embed(**keywords: Any) -> Embeddings:
        if any(isinstance(value, list) and len(value) > MOST_EMBEDDED for value in keywords.values()):
            raise UsageError(f"One request can embed {MOST_EMBEDDED:,} texts or images. Send several.")
        while True:
            model, vectors = index.glance().status.model, index.embed(**keywords).tolist()
            if index.glance().status.model == model:  # Else another took over meanwhile.
                return Embeddings(model, vectors)

    @functools.wraps(index.quarantine_list)
    def quarantine(**keywords: Any) -> list[QuarantinedFile]:
        """A detail is plain text. As a `Command`, its remedy is completed to reach this index."""
        found = ((file, file.detail.removesuffix(RELEASE)) for file in index.quarantine_list(**keywords))
        return [
            file if rest == file.detail else replace(file, detail=Message(rest, RELEASE))
            for file, rest in found
        ]

    return [
        Operation("POST GET", "/v1/search", "search", search, SearchAnswer,
                  f"The photos that pass the filters and best fit all the terms, up to {MOST_HITS:,}."),
        Operation("POST", "/v1/embed", "search", embed, Embeddings,
                  f"A vector of unit length for each of up to {MOST_EMBEDDED:,} texts, or else images."),
        Operation("GET", "/v1/status", "status", index.status, Status,
                  "What is indexed, pending, quarantined and offline."),
        Operation("GET", "/v1/facets", "list", index.facets, Facets,
                  "How many of the photos that pass the filters have each value."),
        Operation("GET", "/v1/quarantine", "list", quarantine, list[QuarantinedFile],
                  "The files that builds leave alone."),
        Operation("GET", "/v1/photos/{id}", "thumbnail", Thumbnails(index).jpeg, bytes,
                  "A hit's photo as an upright JPEG."),
    ]  # fmt: skip
