"""Many roots. Work is counted in calls and in SQLite's steps, which no clock disturbs."""

import os
import sys

from hypothesis import given
from hypothesis import strategies as st

from indexer.disk.paths import folder_key, stamp_of
from indexer.indexing import excludes
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.scanner import scan_roots
from indexer.store import files, roots, status
from indexer.store.writer import open_writer


def work_for(count, base):
    """Half of the roots are scanned. Each of the others has become a link, and has a folder to claim."""
    work, sent = [0], []

    def tick(*_):
        work[0] += 1

    with open_writer(base / "index", create=True) as writer:
        db, paths = writer.db, [b"%s%d/" % (folder_key(base), number) for number in range(count)]
        roots.register(db, folder_key(base))
        for number, path in enumerate(paths):
            os.symlink(base / "index", path[:-1]) if number % 2 else os.mkdir(path)
            files.add(db, 1, path, [(b"old.jpg", *stamp_of(base.stat()))])
            if not number % 2:
                open(path + b"old.jpg", "w").close()
                open(path + b"new.jpg", "w").close()
        db.set_progress_handler(tick, 1)
        sys.setprofile(tick)
        try:
            for path in paths:
                roots.register(db, path)
            scanned = frozenset(root.id for root in roots.listed(db) if not root.id % 2)
            scan_roots(sent.append, db, messages.ScanOrder("", scanned, [], False))
            assert len(status.read(db, writer.folder, (), building=False).roots) == count + 1
        finally:
            sys.setprofile(None)
    assert sum(isinstance(finding, messages.Found) for finding in sent) == count // 2
    return work[0]


def test_work_grows_no_faster_than_the_roots(tmp_path):
    assert work_for(600, tmp_path / "many") < 4.2 * work_for(150, tmp_path / "few")


FOLDERS = st.lists(st.sampled_from([b"a/", b"a b/", b"a0/", b"b/"]), max_size=4).map(
    lambda n: b"/" + b"".join(n)
)


def test_a_root_has_the_excludes_of_every_root_around_it(tmp_path):
    with open_writer(tmp_path / "index", create=True) as writer:

        @given(st.dictionaries(FOLDERS, st.booleans()))
        def holds(has_globs):
            writer.db.rollback()
            for path, is_given in has_globs.items():
                roots.register(writer.db, path)
                excludes.apply(writer.db, [path], excludes.Change(add=(path.decode(),) * is_given))
            for root in roots.listed(writer.db):
                around = [path for path in has_globs if has_globs[path] and root.path.startswith(path)]
                assert root.excludes == tuple((path, (path.decode(),)) for path in sorted(around))

        holds()
