"""Roots, their scan options, and the mount points below them."""

import dataclasses
import sqlite3
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from indexer.disk.paths import LIST_ROOT, SEPARATOR, span, upwards
from indexer.report.options import RootOptions
from indexer.store import drives, files, options

_DEFAULTS = RootOptions()


class Excludes(NamedTuple):
    base: bytes  # The root that they were given for.
    globs: tuple[str, ...]


class StoredRoot(NamedTuple):
    id: int
    path: bytes
    excludes: tuple[Excludes, ...]  # Those of the roots around it, and then its own.
    options: RootOptions
    offline: bool

    @property
    def globs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(glob for _, globs in self.excludes for glob in globs))


def listed(db: sqlite3.Connection) -> list[StoredRoot]:
    """Outer roots first, with inherited options filled in."""
    found: list[StoredRoot] = []
    around: list[StoredRoot] = []  # In this order, all that lie in a root come right after it.
    remembered = options.by_root(db)
    for root_id, path, offline in db.execute("SELECT id, path, offline FROM roots ORDER BY path"):
        while around and not path.startswith(around[-1].path):
            around.pop()
        excludes, chosen = (around[-1].excludes, around[-1].options) if around else ((), _DEFAULTS)
        if own := remembered[root_id]:
            added, held_off = own.pop("exclude", []), own.pop("not_inherited", [])
            lists = [(base, [glob for glob in globs if glob not in held_off]) for base, globs in excludes]
            excludes = tuple(Excludes(base, tuple(globs)) for base, globs in [*lists, (path, added)] if globs)
            chosen = dataclasses.replace(chosen, **own)
        found.append(root := StoredRoot(root_id, path, excludes, chosen, bool(offline)))
        around.append(root)
    return found


def own_excludes(db: sqlite3.Connection, root_id: int) -> tuple[list[str], list[str]]:
    """The globs that were given for this root, and those of roots around it that do not hold in it."""
    own = options.own(db, root_id)
    return own.get("exclude", []), own.get("not_inherited", [])


def set_excludes(
    db: sqlite3.Connection, root_id: int, own: Iterable[str], not_inherited: Iterable[str]
) -> None:
    lists = {"exclude": own, "not_inherited": not_inherited}
    options.remember(db, root_id, {name: list(dict.fromkeys(globs)) or None for name, globs in lists.items()})


def ids_within(db: sqlite3.Connection, folders: Iterable[bytes]) -> list[int]:
    """Of the roots at or below these folders."""
    query = "SELECT id FROM roots WHERE path >= ? AND path < ?"
    return sorted({root_id for folder in folders for (root_id,) in db.execute(query, span(folder))})


def is_root(db: sqlite3.Connection, folder: bytes) -> bool:
    return bool(db.execute("SELECT 1 FROM roots WHERE path = ?", (folder,)).fetchone())


def id_around(db: sqlite3.Connection, folder: bytes) -> int | None:
    """Of the innermost root."""
    rows = (
        db.execute("SELECT id FROM roots WHERE path = ?", (outer,)).fetchone() for outer in upwards(folder)
    )
    return next((row[0] for row in rows if row), None)


def ids_around(db: sqlite3.Connection, folder: bytes) -> list[int]:
    """Of every root around it, and not of itself."""
    query = "SELECT id FROM roots WHERE path = ?"
    return [
        root_id for outer in upwards(folder) if outer != folder for (root_id,) in db.execute(query, (outer,))
    ]


def is_in_a_root(db: sqlite3.Connection, folder: bytes) -> bool:
    return any(is_root(db, outer) for outer in upwards(folder))


def register(db: sqlite3.Connection, path: bytes, given: Mapping[str, object] | None = None) -> None:
    """Adds a root unless it is one, and remembers the options that are given."""
    added = db.execute("INSERT OR IGNORE INTO roots (path) VALUES (?)", (path,))
    if added.rowcount:
        db.execute(
            """UPDATE folders SET root_id = ? WHERE path >= ? AND path < ?
               AND (SELECT length(roots.path) < ? OR roots.path = ? FROM roots WHERE roots.id = root_id)""",
            (added.lastrowid, *span(path), len(path), LIST_ROOT),
        )
        drives.inherit(db, path)
    if given:
        options.remember(db, id_around(db, path), given)


def knows(db: sqlite3.Connection, folder: bytes) -> bool:
    """Whether the index has a root or files at or below this folder."""
    return any(
        db.execute(f"SELECT 1 FROM {table} WHERE path >= ? AND path < ?", span(folder)).fetchone()
        for table in ("roots", "folders")
    )


def mounts_below(db: sqlite3.Connection, folder: bytes) -> dict[bytes, bool]:
    """Each recorded mount point, and whether it is a link."""
    return dict(db.execute("SELECT path, is_link FROM mounts WHERE path >= ? AND path < ?", span(folder)))


def record_mount(db: sqlite3.Connection, path: bytes, is_link: bool) -> None:
    db.execute("INSERT OR REPLACE INTO mounts VALUES (?, ?)", (path, is_link))


def drop_mount(db: sqlite3.Connection, path: bytes) -> None:
    db.execute("DELETE FROM mounts WHERE path = ?", (path,))


def set_online(db: sqlite3.Connection, root_id: int) -> None:
    """Its folders come back one by one, as the scan lists them."""
    db.execute("UPDATE roots SET offline = 0 WHERE id = ? AND offline", (root_id,))


def set_offline(db: sqlite3.Connection, root_id: int, folder: bytes) -> None:
    """`folder` is the root itself or a mount point below it."""
    db.execute("UPDATE roots SET offline = 1 WHERE id = ? AND path = ? AND NOT offline", (root_id, folder))
    db.execute(
        "UPDATE folders SET offline = 1 WHERE root_id = ? AND path >= ? AND path < ? AND NOT offline",
        (root_id, *span(folder)),
    )


def set_store_offline(db: sqlite3.Connection, root_id: int, url: bytes) -> None:
    """Listed files elsewhere may share its root."""
    objects = span(url.partition(SEPARATOR)[0] + SEPARATOR)
    for table, column in (("roots", "id"), ("folders", "root_id")):
        query = (
            f"UPDATE {table} SET offline = 1 WHERE {column} = ? AND path >= ? AND path < ? AND NOT offline"
        )
        db.execute(query, (root_id, *objects))


def drop(db: sqlite3.Connection, folder: bytes, *, only_offline: bool = False) -> int:
    """Drops the files, mounts and roots at and below `folder`. Returns the number of files."""
    condition = "offline" if only_offline else "1"
    return _drop(db, folder, which_folders=condition, which_roots=condition)


def drop_alias(db: sqlite3.Connection, root_id: int, folder: bytes) -> int:
    """Like `drop`, but other roots below `folder` stay."""
    return _drop(db, folder, which_folders=f"root_id = {root_id:d}", which_roots=f"id = {root_id:d}")


def _drop(db: sqlite3.Connection, folder: bytes, *, which_folders: str, which_roots: str) -> int:
    chosen = f"FROM folders WHERE path >= ? AND path < ? AND {which_folders}"
    removed = db.execute(f"DELETE FROM files WHERE folder_id IN (SELECT id {chosen})", span(folder)).rowcount
    db.execute(f"DELETE {chosen}", span(folder))
    db.execute(f"DELETE FROM roots WHERE path >= ? AND path < ? AND {which_roots}", span(folder))
    for mount in mounts_below(db, folder):
        if not files.has_folders(db, mount):
            drop_mount(db, mount)
    drives.drop_unused(db, folder)
    return removed
