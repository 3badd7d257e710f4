"""What one part of an index shares with another, such as a test set with a training set."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from indexer.disk.paths import as_path, shown
from indexer.duplicates.matcher import Match, Matcher
from indexer.report.errors import UsageError
from indexer.report.results import Found, SharedPair
from indexer.search import blas, spelling
from indexer.store import copies, database, lookup, models, quarantine, unfinished
from indexer.store.copies import Side

_PAGE = 2048


def find(index: Path, names: list[bytes], min_score: float, *, exact: bool) -> Found[SharedPair]:
    if len(names) != 2:
        raise UsageError("--between takes two folders or archives, such as: train test")
    with database.snapshot(index) as db:
        a, b = (spelling.folder(db, name, only_known=True) for name in names)
        if a == b:
            raise UsageError(
                f"--between was given {shown(a)} twice. For copies within it, leave --between out."
            )
        notices = [*unfinished.of_copies(db), *quarantine.left_out(db, (a, b))]
        if (model := models.get(db, "active")) is None:
            return Found([], notices)
        two = Side(a, b if b.startswith(a) else None), Side(b, a if a.startswith(b) else None)
        in_a, in_b = (copies.content_ids(db, side) for side in two)
    matches = [Match(same, same, 1.0) for same in np.intersect1d(in_a, in_b).tolist()]
    if not exact:
        with blas.one_thread():
            matches += Matcher(index, model).matches(in_a, in_b, min_score)
    pages = (matches[start : start + _PAGE] for start in range(0, len(matches), _PAGE))
    pairs = [pair for page in pages for pair in _pairs(index, two, page)]
    pairs.sort(key=lambda pair: (str(pair.paths[1]), -pair.score, str(pair.paths[0])))
    return Found(pairs, notices)


def _pairs(index: Path, sides: tuple[Side, Side], matches: list[Match]) -> Iterator[SharedPair]:
    """Each file of a match stands in a pair, but a thousand copies on each side do not make a million."""
    with database.snapshot(index) as db:
        files = lookup.files_of(
            db, {content for match in matches for content in match[:2]}, only_settled=True
        )
    for match in matches:
        a, b = (
            sorted(file.path for file in files[content] if side.holds(file.path))
            for content, side in zip(match[:2], sides, strict=True)
        )
        for place in range(max(len(a), len(b)) if a and b else 0):
            paths = as_path(a[place % len(a)]), as_path(b[place % len(b)])
            yield SharedPair(paths=paths, score=match.score, exact=match.in_a == match.in_b)
