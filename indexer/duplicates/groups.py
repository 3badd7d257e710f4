"""Groups of exact and near copies, each with its best file first and its spare files marked."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from indexer.disk.paths import as_path, native, shown
from indexer.duplicates import spare
from indexer.duplicates.near import Grouper, Reader
from indexer.duplicates.sketches import Sketches
from indexer.report.results import DuplicateFile, DuplicateGroup, Found
from indexer.search import blas, notices, spelling
from indexer.sources import may_be_packed
from indexer.store import catalogue, copies, database, lookup, models, shots, unfinished
from indexer.store.conditions import Filters
from indexer.store.lookup import StoredFile

MIN_SCORE = 0.5  # Low, because a small, rough copy can score 0.66 against its own original.


def find(
    index: Path, min_score: float, filters: Filters, *, exact: bool = False, verify: bool = False
) -> Found[DuplicateGroup]:
    with blas.one_thread():
        with database.snapshot(index) as db:
            filters = spelling.resolve(db, filters)
            said = list(dict.fromkeys([*unfinished.of_copies(db), *notices.about_filters(db, filters)]))
            if (model := models.get(db, "active")) is None:
                return Found([], said)
            rows = () if exact else copies.sketches(db, model.id)
            passing = copies.passing_files(db, filters) if filters else None
            if passing is not None:
                inside = set(passing.values())
                rows = (row for row in rows if row[0] in inside)
            sketches = Sketches(rows)
            contents = lookup.files_of(db, {*sketches.ids, *copies.copied_contents(db)}, only_settled=True)
            vectors = dict(lookup.vectors_of(db, model.id, sketches.ids))
            companions = shots.raw_pairs(db, sketches.ids)
            paired = {content for content, _ in companions}
            at_stake = [
                file.id
                for one, files in contents.items()
                if len(files) > 1 or one in paired
                for file in files
            ]
            partners, with_sidecars = copies.with_partners(db, at_stake), copies.with_sidecars(db, at_stake)
            unsettled = copies.pending_in_a_switch(db)
            dates = catalogue.facts_of(
                db, (file.id for files in contents.values() for file in files), ["taken"]
            )
        # Reading files can take long, so it holds no snapshot.
        linked = {file.id for files in contents.values() if len(files) > 1 for file in _linked(files)}
        tied = {*partners, *with_sidecars, *linked}
        distinct = {content: distinct_files(files, passing, tied) for content, files in contents.items()}
        place_of = {content: place for place, content in enumerate(sketches.ids)}
        pairs = {(place_of[one], place_of[other]) for one, other in companions if other in place_of}
        candidates = [distinct.pop(content) for content in sketches.ids]
        with contextlib.closing(Reader(index, candidates)) as reader:
            grouper = Grouper(sketches, reader, [vectors[content] for content in sketches.ids], min_score)
            groups = list(grouper.groups(pairs))
            near = [places for places in groups if len(places) > 1]
            found = [([candidates[place] for place in places], reader.unread(places)) for places in near]
            differences = grouper.extras(near)
    alone = [*(candidates[places[0]] for places in groups if len(places) == 1), *distinct.values()]
    found += [([files], []) for files in alone if len(files) > 1]

    twins = [(file, same[0]) for contents, _ in found for same in contents for file in same[1:]]
    held = spare.held_back(twins, verify=verify)
    for file, kept in twins:
        if file.id in linked:
            held.setdefault(file.id, "has another name in the index, which may be a link to it")
        elif file.id in partners:
            held.setdefault(file.id, "is half of a RAW and JPEG pair or of a Live Photo")
        elif not unsettled.isdisjoint((file.id, kept.id)):
            held.setdefault(file.id, "waits for the switch of models, and may have changed")
    firsts = [same[0] for contents, _ in found for same in contents[1:]]
    for file_id, names in spare.beside(file for file in firsts if not file.offline).items():
        differences[file_id] += [f"{os.fsdecode(name)} beside it" for name in names]
    listed = (described(*group, held, differences, dates) for group in found)
    return Found(sorted(listed, key=lambda group: group.paths), said)


def _names(same: Iterable[StoredFile]) -> Iterable[list[StoredFile]]:
    """Of each file on the disk. A link is no copy: it dies with its target."""
    files = defaultdict(list)
    for copy in same:
        files[(copy.inode, copy.mtime_ns, copy.ctime_ns) if copy.inode else copy.id].append(copy)
    return files.values()


def _linked(same: list[StoredFile]) -> list[StoredFile]:
    return [name for names in _names(same) if len(names) > 1 for name in names]


def distinct_files(
    same: list[StoredFile], passing: Collection[int] | None, tied: Collection[int]
) -> list[StoredFile]:
    """Online and unpacked first, then those that other files are `tied` to, then the oldest."""

    def rank(copy: StoredFile) -> tuple[object, ...]:
        return (
            copy.offline,
            may_be_packed(copy.path),
            copy.id not in tied,
            copy.mtime_ns,
            len(copy.path),
            copy.path,
        )

    def real(names: list[StoredFile]) -> StoredFile:
        if len(names) == 1:
            return names[0]
        return min(names, key=lambda name: name.offline or os.path.islink(native(name.path)))

    inside = (copy for copy in same if passing is None or copy.id in passing)
    return list(map(real, _names(sorted(inside, key=rank))))


def described(
    contents: list[list[StoredFile]],
    unread: list[StoredFile],
    held: dict[int, str],
    differences: dict[int, list[str]],
    dates: dict[int, dict[str, Any]],
) -> DuplicateGroup:
    def paths(files: Iterable[StoredFile]) -> tuple[Path, ...]:
        return tuple(as_path(file.path) for file in files)

    listed = [file for files in contents for file in files]
    spares = [file for files in contents for file in files[1:] if file.id not in held]
    reasons = {files[0].id: f"is not identical to {shown(listed[0].path)}" for files in contents[1:]}
    return DuplicateGroup(
        paths=paths(listed),
        exact=len(contents) == 1,
        offline=paths(file for file in listed if file.offline),
        unread=paths(unread),
        spare=paths(spares),
        freed=sum(file.size for file in spares),
        files=tuple(
            DuplicateFile(
                path=path,
                size=file.size,
                width=file.width,
                height=file.height,
                taken=dates[file.id]["taken"],
                id=file.id,
                extras=tuple(differences.get(file.id, ())),
                held=reasons.get(file.id) or held.get(file.id),
            )
            for file, path in zip(listed, paths(listed), strict=True)
        ),
    )
