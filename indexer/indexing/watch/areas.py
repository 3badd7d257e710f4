"""What the hints' process is told to watch, and what it answers, whichever system tells it of changes."""

import os
from typing import NamedTuple, Protocol

from indexer.facts.pairing import may_be_sidecar
from indexer.indexing.scanner.rules import Rules
from indexer.sources.fields import holds_fields
from indexer.store.roots import StoredRoot

GATHER_SECONDS = 0.1


class Order(NamedTuple):
    anchors: dict[bytes, StoredRoot]  # Roots, and the mounts and links below them, each with its root.
    index_folder: bytes  # Whose own writes are no news.


class Working(NamedTuple):
    """A sign of life while it sets its watches."""


class Ready(NamedTuple):
    """Whatever changes from now on will be reported."""


class Changed(NamedTuple):
    paths: set[bytes]


class Unwatched(NamedTuple):
    anchor: bytes
    why: str


class Missed(NamedTuple):
    """Events were dropped, or a drive came or went."""


class Area(NamedTuple):
    """An anchor, and the folders from there to the next anchors."""

    anchor: bytes
    rules: Rules
    order: Order

    def has_folder(self, folder: bytes, name: bytes) -> bool:
        path = os.path.join(folder + name, b"")
        is_another = path in self.order.anchors or path == self.order.index_folder
        return not is_another and not self.rules.against_folder(folder, name)

    def cares_for(self, folder: bytes, name: bytes) -> bool:
        """Of what is not a folder. A link may lead to one, whatever its name."""
        path = folder + name
        if may_be_sidecar(name) or holds_fields(name):
            return True
        if not self.rules.against_file(folder, name) or os.path.join(path, b"") in self.order.anchors:
            return True
        return not self.rules.against_folder(folder, name) and os.path.islink(path)


class Events(Protocol):
    def watch(self, area: Area) -> None:
        """Reports `Unwatched` if it cannot."""

    def wait(self, seconds: float) -> None:
        """Reports what has happened, as soon as something has."""
