"""How a build changes the roots' excludes. Nothing comes off a list unless the user asks for that."""

import sqlite3
from collections.abc import Collection
from typing import NamedTuple

from indexer.disk.paths import LIST_ROOT, upwards
from indexer.indexing.scanner.rules import Rules
from indexer.store import files, roots


class Change(NamedTuple):
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    clear: bool = False  # Before any is added.


def apply(db: sqlite3.Connection, named: Collection[bytes], change: Change) -> list[str]:
    """Changes these roots' lists. Returns the globs to remove that none of them had."""
    unknown, named = dict.fromkeys(change.remove), set(named)
    for root in roots.listed(db):
        own, not_inherited = roots.own_excludes(db, root.id)
        if root.path in named:
            gone = root.globs if change.clear else [glob for glob in root.globs if glob in change.remove]
            for glob in root.globs:
                unknown.pop(glob, None)
            own = [*(glob for glob in own if glob not in gone), *change.add]
            not_inherited += gone
        if any(outer in named and outer != root.path for outer in upwards(root.path)):
            not_inherited = [glob for glob in not_inherited if glob not in change.add]
        roots.set_excludes(db, root.id, own, not_inherited)
    for root in roots.listed(db):  # Only a glob that a root around has is held off, or it would be for ever.
        own, not_inherited = roots.own_excludes(db, root.id)
        if not_inherited:
            around = {
                glob for outer in roots.ids_around(db, root.path) for glob in roots.own_excludes(db, outer)[0]
            }
            roots.set_excludes(db, root.id, own, [glob for glob in not_inherited if glob in around])
    return list(unknown)


def drop_unscanned(db: sqlite3.Connection, before: list[roots.StoredRoot], named: Collection[bytes]) -> int:
    """Removes what new globs match and no scan will: offline files, and inner roots that are not `named`."""
    earlier = {
        root.path: {(base, glob) for base, globs in root.excludes for glob in globs} for root in before
    }
    new_rules: dict[bytes, Rules] = {}
    removed = 0
    for root in roots.listed(db):
        outer = next((path for path in upwards(root.path[:-1]) if path in new_rules), None)
        if outer and root.path not in named and new_rules[outer].excludes_way(outer, root.path):
            removed += roots.drop_alias(db, root.id, root.path)
            continue
        old = earlier.get(root.path, set())
        new = [
            (base, tuple(glob for glob in globs if (base, glob) not in old)) for base, globs in root.excludes
        ]
        if root.path != LIST_ROOT and any(globs for _, globs in new):
            new_rules[root.path] = Rules(new)
            removed += _drop_offline(db, root, new_rules[root.path])
    return removed


def _drop_offline(db: sqlite3.Connection, root: roots.StoredRoot, rules: Rules) -> int:
    removed = 0
    for folder_id, folder in files.offline_folders(db, root.id):
        if rules.excludes_way(root.path, folder):
            removed += files.remove_folder(db, folder_id)
        else:
            rows = files.rows_in(db, folder_id)
            removed += files.remove(db, [rows[name][1] for name in rows if rules.excludes_file(folder, name)])
    return removed
