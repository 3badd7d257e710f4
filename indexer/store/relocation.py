"""Giving all that the index has below one folder the paths of another."""

import json
import os
import sqlite3
from collections.abc import Callable
from glob import escape
from typing import NamedTuple

from indexer.disk.paths import LIST_ROOT, SEPARATOR, span, split
from indexer.store import files, history, imports, options, quarantine, roots

_BELOW = "path >= ? AND path < ?"
_FOLDER_COLUMNS = {
    "roots": "path",
    "mounts": "path",
    "folders": "path",
    "drives": "anchor",
    "kept_out": "folder",
    "listed": "folder",
}
_ASIDE = b"\0"  # Starts no path, so rows can wait behind it while old and new paths overlap.


class Sample(NamedTuple):
    id: int
    path: bytes
    size: int
    digest: bytes | None


def sample(db: sqlite3.Connection, folder: bytes, count: int) -> list[Sample]:
    """Evenly spread over the files. Indexed and online ones are the best witnesses, if there are any."""
    for fit in ("NOT offline AND +content_id", "+content_id", "1"):
        chosen = f"folders CROSS JOIN files ON folder_id = folders.id WHERE {_BELOW} AND {fit}"
        (total,) = db.execute(f"SELECT count(*) FROM {chosen}", span(folder)).fetchone()
        if total:
            break
    places = {step * total // count for step in range(count)}
    ids = db.execute(f"SELECT files.id FROM {chosen}", span(folder))
    rows = db.execute(
        f"""SELECT files.id, CAST(folders.path || name AS BLOB), size, {imports.TRUE_DIGEST} FROM json_each(?)
           CROSS JOIN files ON files.id = value CROSS JOIN folders ON folders.id = folder_id
           LEFT JOIN contents ON contents.id = content_id""",
        (json.dumps([file_id for place, (file_id,) in enumerate(ids) if place in places]),),
    )
    return list(map(Sample._make, rows))


def taken(db: sqlite3.Connection, old: bytes, moved: Callable[[bytes], bytes]) -> bytes | None:
    """A new path that two folders of the index would have."""
    query, paths = f"SELECT 1 FROM folders WHERE path = ? AND away_on = 0 AND NOT ({_BELOW})", set()
    for (before,) in db.execute(f"SELECT path FROM folders WHERE {_BELOW} AND NOT away_on", span(old)):
        if (path := moved(before)) in paths or db.execute(query, (path, *span(old))).fetchone():
            return path
        paths.add(path)
    return None


def make_root(db: sqlite3.Connection, folder: bytes) -> None:
    """It keeps the options that it inherited, wherever it goes."""
    roots.register(db, folder)
    root = next(root for root in roots.listed(db) if root.path == folder)
    roots.set_excludes(db, root.id, globs_from(root, folder), roots.own_excludes(db, root.id)[1])
    roots.register(db, folder, vars(root.options))


def globs_from(root: roots.StoredRoot, folder: bytes) -> list[str]:
    """The root's excludes, spelled for a root at this folder within it."""
    found = []
    for base, globs in root.excludes:
        way = os.fsdecode(folder.removeprefix(base).replace(SEPARATOR, b"/"))
        for glob in globs:
            inner = glob.removeprefix("./").removeprefix("/")
            is_below = way and inner.lower().startswith(way.lower())
            found.append("/" + inner[len(way) :] if is_below else glob)
    return found


def keep_out_too(db: sqlite3.Connection, root_id: int, old: bytes, new: bytes) -> bool:
    """`old` has become a link to `new`. What was left out there is left out here. True if there is any."""
    root = next((root for root in roots.listed(db) if root.id == root_id), None)
    if root is None or (target := roots.id_around(db, new)) is None:
        return False
    globs = [respelled(glob, old, new) for glob in globs_from(root, old)]
    if not roots.is_root(db, new):  # They must not hold in the rest of the root around it.
        globs = [_below(new, glob) for glob in globs]
    own, not_inherited = roots.own_excludes(db, target)
    roots.set_excludes(db, target, [*own, *globs], not_inherited)
    kept_out = db.execute("SELECT * FROM kept_out WHERE folder >= ? AND folder < ?", span(old)).fetchall()
    for folder, name in kept_out:
        quarantine.keep_out(db, new + folder.removeprefix(old), name)
    return bool(globs or kept_out)


def pass_excludes_out(db: sqlite3.Connection, folder: bytes) -> None:
    """From the roots at and below `folder` to the root around it, which walks there once they are gone."""
    if around := roots.ids_around(db, folder):
        own, not_inherited = roots.own_excludes(db, around[0])
        for root in roots.listed(db):
            if root.path.startswith(folder):
                own += [_below(root.path, glob) for glob in roots.own_excludes(db, root.id)[0]]
        roots.set_excludes(db, around[0], own, not_inherited)


def _below(folder: bytes, glob: str) -> str:
    if glob.startswith(top := os.fsdecode(folder.replace(SEPARATOR, b"/"))):
        return glob
    is_a_name = "/" not in glob.rstrip("/")
    return escape(top) + "**/" * is_a_name + glob.removeprefix("./").removeprefix("/")


def dissolve_root(db: sqlite3.Connection, folder: bytes) -> None:
    """Into the root around it, unless that would lose an exclude."""
    by_id = {root.id: root for root in roots.listed(db)}
    inner, outer = roots.id_around(db, folder), roots.id_around(db, folder[:-1])
    if inner and outer and set(by_id[inner].globs) <= set(by_id[outer].globs):
        db.execute("UPDATE folders SET root_id = ? WHERE root_id = ?", (outer, inner))
        db.execute("DELETE FROM roots WHERE id = ?", (inner,))


def move(db: sqlite3.Connection, old: bytes, new: bytes, moved: Callable[[bytes], bytes]) -> int:
    """Returns the number of files. The next scan trusts the size and mtime of each, once."""
    ours = f"FROM files WHERE folder_id IN (SELECT id FROM folders WHERE {_BELOW})"
    _respell_names(db, old, moved)
    count = db.execute(
        f"UPDATE files SET is_relocated = 1 WHERE id IN (SELECT id {ours})", span(old)
    ).rowcount
    db.execute(f"UPDATE sidecars SET is_relocated = 1 WHERE file_id IN (SELECT id {ours})", span(old))
    db.execute("PRAGMA defer_foreign_keys = ON")
    db.execute(f"UPDATE roots SET offline = 0 WHERE {_BELOW}", span(old))
    db.execute(f"UPDATE folders SET offline = 0 WHERE {_BELOW} AND NOT away_on", span(old))
    for folder in (old, new):  # The next scan learns which drive they are on now.
        db.execute("DELETE FROM drives WHERE anchor >= ? AND anchor < ? AND NOT is_away", span(folder))
    db.create_function("moved", 1, lambda path: _ASIDE + moved(path))
    for table, column in _FOLDER_COLUMNS.items():
        db.execute(
            f"UPDATE {table} SET {column} = moved({column}) WHERE {column} >= ? AND {column} < ?", span(old)
        )
        if table == "roots":
            _join_roots(db)
        db.execute(f"UPDATE OR IGNORE {table} SET {column} = substr({column}, 2) WHERE {column} < X'01'")
        db.execute(f"DELETE FROM {table} WHERE {column} < X'01'")
    _assign_roots(db, new)
    _move_excludes(db, old, new)
    history.move(db, old, new)
    return count


def distrust(db: sqlite3.Connection, paths: list[bytes]) -> None:
    """The next build hashes these again, whatever their size and mtime."""
    ids = [(files.id_of(db, *split(path)),) for path in paths]
    db.executemany("UPDATE files SET is_relocated = 0, ctime_ns = 0 WHERE id = ?", ids)


def _respell_names(db: sqlite3.Connection, old: bytes, moved: Callable[[bytes], bytes]) -> None:
    db.create_function("is_ascii", 1, bytes.isascii)
    db.create_function("new_name", 2, lambda folder, name: moved(folder + name).rpartition(SEPARATOR)[2])
    db.execute(
        f"""UPDATE OR IGNORE files SET name = new_name((SELECT path FROM folders WHERE id = folder_id), name)
            WHERE folder_id IN (SELECT id FROM folders WHERE {_BELOW}) AND NOT is_ascii(name)""",
        span(old),
    )
    for table in ("kept_out", "listed"):
        db.execute(
            f"""UPDATE OR IGNORE {table} SET name = new_name(folder, name)
                WHERE folder >= ? AND folder < ? AND NOT is_ascii(name)""",
            span(old),
        )


def _assign_roots(db: sqlite3.Connection, new: bytes) -> None:
    """Each folder gets the innermost root around it. Only listed files can have none."""
    assign = f"UPDATE folders SET root_id = ? WHERE {_BELOW}"
    if outermost := roots.id_around(db, new) or roots.id_around(db, LIST_ROOT):
        db.execute(assign, (outermost, *span(new)))
    for root_id, path in db.execute(f"SELECT id, path FROM roots WHERE {_BELOW} ORDER BY path", span(new)):
        db.execute(assign, (root_id, *span(path)))


def _join_roots(db: sqlite3.Connection) -> None:
    """A root that is at the new path stays. It gains the other's excludes, and the options that it lacks."""
    query = """SELECT moved.id, there.id FROM roots AS moved JOIN roots AS there
               ON there.path = substr(moved.path, 2) WHERE moved.path < X'01'"""
    for moved, there in db.execute(query).fetchall():
        own, not_inherited = roots.own_excludes(db, there)
        options.remember(db, there, options.own(db, moved) | options.own(db, there))
        roots.set_excludes(db, there, own + roots.own_excludes(db, moved)[0], not_inherited)


def _move_excludes(db: sqlite3.Connection, old: bytes, new: bytes) -> None:
    for root_id in roots.ids_within(db, [new]):
        own, not_inherited = roots.own_excludes(db, root_id)
        roots.set_excludes(db, root_id, [respelled(glob, old, new) for glob in own], not_inherited)


def respelled(glob: str, old: bytes, new: bytes) -> str:
    """A glob that spells out the whole path must go on leaving its files out."""
    before, after = (os.fsdecode(folder.replace(folder[-1:], b"/")) for folder in (old, new))
    whole = os.path.expanduser(glob).replace(chr(old[-1]), "/")
    return after + whole.removeprefix(before) if whole.startswith(before) else glob
