"""Archives, and where their members lie. An archive is also a folder, and a member is also a file."""

import functools
import json
import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from indexer.disk.paths import SEPARATOR, Stamp, is_url, span, split
from indexer.sources import Archive, Location, Problem, is_archive, may_be_packed
from indexer.store import database, files, unfinished

# The members that are as their archive's listing left them.
_MEMBERS = """SELECT count(*) FROM members CROSS JOIN files ON files.id = file_id
              WHERE archive_id = archives.id AND files.ctime_ns = archives.ctime_ns AND NOT is_relocated"""
_NEVER_LISTED = "listed_with = NULL, reason = NULL, detail = NULL, attempts = NULL, timeout = NULL"


class Listed(NamedTuple):
    """The last whole listing of an archive."""

    stamp: tuple[int, int, int]
    settings: dict[str, object]
    skipped: dict[str, dict[str, int]]
    has_all_members: bool
    has_a_verdict: bool
    timeout: float | None  # That it passed.
    is_offline: bool

    def is_current(self, stamp: Stamp, settings: dict[str, object], patience: float) -> bool:
        is_outgrown = self.timeout is not None and self.timeout < patience
        return (
            (self.stamp, self.settings) == (stamp[:3], settings) and self.has_all_members and not is_outgrown
        )

    def was_sound(self, stamp: Stamp) -> bool:
        return self.stamp[:2] == stamp[:2] and not self.has_a_verdict


def last_listed(db: sqlite3.Connection, folder: bytes) -> Listed | None:
    row = db.execute(
        f"""SELECT size, mtime_ns, ctime_ns, listed_with, skipped, member_count IS ({_MEMBERS}),
                reason NOTNULL, timeout,
                EXISTS (SELECT 1 FROM folders WHERE path >= ?1 AND path < ?2 AND offline AND NOT away_on)
            FROM folders CROSS JOIN archives ON folder_id = folders.id
            WHERE path = ?1 AND away_on = 0 AND listed_with NOTNULL""",
        span(folder),
    ).fetchone()
    return Listed(row[:3], json.loads(row[3]), json.loads(row[4]), *row[5:]) if row else None


def _begin_listing(db: sqlite3.Connection, root_id: int, archive: Archive) -> tuple[int, int]:
    """Returns the id of its folder, and of this version of it."""
    folder_id = files.add_folder(db, root_id, archive.path + SEPARATOR)
    db.execute("UPDATE archives SET member_count = NULL WHERE folder_id = ?", (folder_id,))
    [(archive_id,)] = db.execute(
        """INSERT INTO archives (folder_id, kind, size, mtime_ns, ctime_ns) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET kind = excluded.kind RETURNING id""",
        (folder_id, *archive[1:]),
    ).fetchall()
    return folder_id, archive_id


def note(
    db: sqlite3.Connection,
    root_id: int,
    folder: bytes,
    archive: Archive | None,
    found: Mapping[bytes, Location],
) -> None:
    """For files of this folder that the index has. Without an archive, they are no members."""
    if archive:
        ids = _begin_listing(db, root_id, archive)[1], files.folder_at(db, folder)[0]
        db.executemany(
            """INSERT OR REPLACE INTO members
               SELECT id, ?1, ?3, ?4 FROM files WHERE folder_id = ?2 AND name = ?5""",
            [(*ids, json.dumps(one.place), one.key, name) for name, one in found.items()],
        )
    elif is_archive(folder):  # It has been unpacked to a folder of the same name.
        db.execute("DELETE FROM archives WHERE folder_id = ?", files.folder_at(db, folder)[:1])


def end_listing(
    db: sqlite3.Connection,
    root_id: int,
    archive: Archive,
    listed_with: str,
    skipped: Mapping[str, Mapping[str, int]],
    problem: Problem | None,
    image_column: str | None,
) -> None:
    """By now, no member is left of another version."""
    folder_id, archive_id = _begin_listing(db, root_id, archive)
    db.execute("DELETE FROM archives WHERE folder_id = ? AND id != ?", (folder_id, archive_id))
    if problem:  # It may quote a name that is not UTF-8.
        problem = problem._replace(detail=problem.detail.encode(errors="backslashreplace").decode())
    db.execute(
        f"""UPDATE archives SET listed_with = ?, skipped = ?, member_count = ({_MEMBERS}),
                reason = ?, detail = ?, attempts = ?, timeout = ?, image_column = ? WHERE id = ?""",
        (listed_with, json.dumps(skipped), *(problem or [None] * 4), image_column, archive_id),
    )


def image_column(db: sqlite3.Connection, root_id: int, table: bytes) -> str | None:
    """That of the first other table in this root, or beside this one: a range's shards are each a root."""
    query = """SELECT image_column FROM archives CROSS JOIN folders ON folders.id = folder_id
               WHERE image_column NOTNULL AND path != ? AND (root_id = ? OR path >= ? AND path < ?) LIMIT 1"""
    row = db.execute(query, (table + SEPARATOR, root_id, *span(split(table)[0]))).fetchone()
    return row[0] if row else None


def jobs_left(db: sqlite3.Connection, path: bytes, stamp: Stamp) -> int | None:
    """Of an archive's members. None until the listing of this version of it is committed."""
    row = db.execute(
        """SELECT (SELECT count(*) FROM members JOIN encode_jobs USING (file_id)
                   WHERE archive_id = archives.id)
           FROM folders CROSS JOIN archives ON folder_id = folders.id
           WHERE path = ? AND size = ? AND mtime_ns = ? AND ctime_ns = ? AND member_count NOTNULL""",
        (path + SEPARATOR, *stamp[:3]),
    ).fetchone()
    return row[0] if row else None


def any_job_in_hand(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM jobs WHERE state != 'pending' AND state != 'suspect'").fetchone())


def release(db: sqlite3.Connection, reason: str | None, folder: bytes | None = None) -> int:
    """Those with a verdict, at and below `folder` or anywhere. The next build lists them as new ones."""
    below = "AND folder_id IN (SELECT id FROM folders WHERE path >= ? AND path < ?)" if folder else ""
    released = db.execute(
        f"""UPDATE archives SET {_NEVER_LISTED} WHERE reason = coalesce(?, reason) {below}
            RETURNING (SELECT root_id FROM folders WHERE folders.id = folder_id)""",
        (reason, *(span(folder) if folder else ())),
    ).fetchall()
    unfinished.begin(db, [root_id for (root_id,) in released])  # An archive has no job to say so.
    return len(released)


def by_file(db: sqlite3.Connection, file_ids: Iterable[int]) -> dict[int, Location]:
    """Of those that are members."""
    rows = db.execute(
        """SELECT file_id, place, members.key, files.size, files.mtime_ns, files.ctime_ns,
               folders.path, kind, archives.size, archives.mtime_ns, archives.ctime_ns
           FROM json_each(?) CROSS JOIN members ON file_id = value CROSS JOIN files ON files.id = file_id
           CROSS JOIN archives ON archives.id = archive_id
           CROSS JOIN folders ON folders.id = archives.folder_id""",
        (json.dumps(list(file_ids)),),
    )
    archive = functools.cache(Archive)  # One object for all of its members, which is then sent only once.
    return {
        file_id: Location(
            Stamp(size, mtime_ns, ctime_ns, 0), archive(folder[:-1], *version), json.loads(place), key
        )
        for file_id, place, key, size, mtime_ns, ctime_ns, folder, *version in rows
    }


def locations(db: sqlite3.Connection, paths: Mapping[int, bytes]) -> dict[int, Location]:
    """By file id, of those that need one. Ordinary paths cost no query."""
    if not (wanted := [file_id for file_id, path in paths.items() if may_be_packed(path)]):
        return {}
    objects = db.execute(
        "SELECT files.id, size, mtime_ns, ctime_ns FROM json_each(?) CROSS JOIN files ON files.id = value",
        (json.dumps([file_id for file_id in wanted if is_url(paths[file_id])]),),
    )
    return {row[0]: Location(Stamp(row[1], row[2], row[3], 0)) for row in objects} | by_file(db, wanted)


def located(index: Path, path: bytes) -> Location | None:
    if not may_be_packed(path):
        return None
    with database.snapshot(index) as db:
        file_id = files.id_of(db, *split(path))
        return locations(db, {file_id: path}).get(file_id) if file_id else None
