"""The globs of `--exclude`."""

import os
import re
from fnmatch import translate

from indexer.disk.paths import SEPARATOR


class Globs:
    """A glob with no slash matches any name. One with a slash matches the path from `base`.

    Only one that starts with a slash is tried on the whole path: `*/tmp/*` is not about what is above a root.
    """

    def __init__(self, base: bytes, given: tuple[str, ...]) -> None:
        self._base = base
        globs = [re.sub(r"^\./", "/", os.path.expanduser(glob).replace(os.sep, "/")) for glob in given]
        names = [glob for glob in globs if "/" not in glob.rstrip("/")]
        paths = [glob for glob in globs if glob not in names]
        paths += [glob.replace("**/", "") for glob in paths]
        self._names, self._paths = _matcher(names), _matcher(paths)
        self._whole_paths = _matcher([glob for glob in paths if os.path.isabs(glob)])

    def match(self, folder: bytes, name: bytes, endings: tuple[str, ...] = ("",)) -> bool:
        path = folder + name
        below = path.removeprefix(self._base)
        candidates = (
            (self._names, name),
            (self._paths, below),
            (self._paths, SEPARATOR + below),
            (self._whole_paths, path),
        )
        return any(
            matcher and matcher.match(_comparable(os.fsdecode(text).replace(os.sep, "/")) + ending)
            for matcher, text in candidates
            for ending in endings
        )


def _matcher(globs: list[str]) -> re.Pattern[str] | None:
    """A glob also matches itself, so that `Holiday [2019]` needs no escaping."""
    texts = [_comparable(glob) for glob in globs]
    patterns = [*map(translate, texts), *(re.escape(text) + r"\Z" for text in texts)]
    return re.compile("|".join(patterns), re.IGNORECASE) if patterns else None


def _comparable(text: str) -> str:
    """macOS spells é in two code points, and keyboards in one."""
    if text.isascii():
        return text
    from unicodedata import normalize

    return normalize("NFC", text)
