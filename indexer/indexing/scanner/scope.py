"""The part of the roots that a scan looks at, when it is told which paths may have changed."""

from collections import defaultdict
from collections.abc import Iterable

from indexer.disk.paths import SEPARATOR, split, upwards
from indexer.sources.source import PAGE_NAMES


class Scope:
    """Each changed path is a file or a whole folder. The folders above it are passed through, unlisted."""

    def __init__(self, changed: Iterable[bytes]) -> None:
        self.tops = {path.rstrip(SEPARATOR) + SEPARATOR for path in changed}
        self._names: defaultdict[bytes, set[bytes]] = defaultdict(set)
        for top in self.tops:
            for path in upwards(top):
                if SEPARATOR in path[:-1]:
                    folder, name = split(path[:-1])
                    self._names[folder].add(name)
        self.tops.update(folder for folder, names in self._names.items() if _needs_listing(names))
        self.tops = {top for top in self.tops if not any(map(self.tops.__contains__, [*upwards(top)][1:]))}

    def covers(self, folder: bytes) -> bool:
        return any(outer in self.tops for outer in upwards(folder))

    def touches(self, folder: bytes) -> bool:
        return folder in self._names or self.covers(folder)

    def names_in(self, folder: bytes) -> list[bytes] | None:
        """None stands for all."""
        return None if self.covers(folder) else sorted(self._names.get(folder, ()))


def _needs_listing(names: set[bytes]) -> bool:
    """After a rename from a.jpg to A.jpg, some file systems answer to both, and only a listing can tell."""
    spellings = {name.decode(errors="surrogateescape").casefold() for name in names}
    return len(names) > PAGE_NAMES or len(spellings) < len(names)
