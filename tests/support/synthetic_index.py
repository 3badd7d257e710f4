"""An index written row by row, for libraries that would take too long to photograph."""

import contextlib
import itertools
import os

import numpy as np

from indexer.disk.paths import folder_key
from indexer.store import models, segments
from indexer.store.writer import open_writer


class Library:
    def __init__(self, writer, dimensions, name, fingerprint, root):
        self.folder, self.db, self.dimensions = writer.folder, writer.db, dimensions
        self._serials = itertools.count(1)
        self.db.execute("PRAGMA synchronous = OFF")
        models.choose(self.db, name, fingerprint, dimensions, False)
        self.model = models.get(self.db, "active")
        self._root = self.db.execute("INSERT INTO roots (path) VALUES (?)", (folder_key(root),)).lastrowid

    def content(self, vector, *, taken=None, sketch=bytes(256), size=(600, 400)):
        digest = next(self._serials).to_bytes(32, "little")  # Links go by its first bytes.
        query = "INSERT INTO contents (digest, width, height, taken) VALUES (?, ?, ?, ?)"
        content = self.db.execute(query, (digest, *size, taken)).lastrowid
        self.db.execute(
            """INSERT INTO vectors (content_id, model_id, decoder_version, full_quality, sketch, vector)
               VALUES (?, ?, 1, 0, ?, ?)""",
            (content, self.model.id, sketch, stored(vector).tobytes()),
        )
        return content

    def file(self, path, content, *, mtime=1.7e9, offline=False, inode=None, size=1000):
        folder, name = os.path.split(os.fsencode(path))
        folder = os.path.join(folder, b"")
        query = "INSERT OR IGNORE INTO folders (root_id, path, offline) VALUES (?, ?, ?)"
        self.db.execute(query, (self._root, folder, offline))
        return self.db.execute(
            """INSERT INTO files (folder_id, name, size, mtime_ns, ctime_ns, inode, content_id)
               SELECT id, ?, ?, ?, 0, ?, ? FROM folders WHERE path = ?""",
            (name, size, int(mtime) * 10**9, inode or next(self._serials), content, folder),
        ).lastrowid

    def checkpoint(self):
        while plan := segments.plan_tail(self.db, self.model.id, self.dimensions, at_least=1):
            segments.record(self.db, plan, segments.write(self.folder, self.db, plan))
        self.db.commit()
        segments.remove_strays(self.folder, self.db)


@contextlib.contextmanager
def library(folder, dimensions=8, name="local-dir:/synthetic", fingerprint="synthetic", root="/"):
    with open_writer(folder, create=True) as writer:
        yield Library(writer, dimensions, name, fingerprint, root)
        writer.db.commit()


def stored(vector):
    return (np.asarray(vector) / np.linalg.norm(vector)).astype("<f2")
