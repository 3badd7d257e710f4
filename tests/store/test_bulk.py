import contextlib
import sqlite3

from hypothesis import given
from hypothesis import strategies as st

from indexer.disk.paths import Stamp
from indexer.pipeline.executor import Decoded
from indexer.store import bulk, files, jobs, models, roots, vectors
from indexer.store.writer import open_writer

STAMP, WANTED = Stamp(1, 1, 1, 1), vectors.Wanted(1, full_quality=False)


@given(st.integers(0, 700))
def test_any_number_of_rows_arrives_in_order_within_an_old_sqlites_limit(count):
    rows = [(number, b"{rows}", "'", None, 0.5, 0, 0) for number in range(count)]
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        db.execute("CREATE TABLE t (a, b, c, d, e, f, g)")
        bulk.execute(db, "INSERT INTO t VALUES {rows}", rows)
        assert db.execute("SELECT * FROM t ORDER BY rowid").fetchall() == rows
        assert bulk.for_keys(db, "SELECT * FROM t WHERE a IN ({rows})", range(-5, 800, 2)) == rows[1::2]


def test_storing_results_takes_no_more_steps_in_a_large_index(tmp_path):
    """A query plan that reads a whole table would make a build quadratic."""

    def steps_to_index(db, first, count):
        steps = []
        db.set_progress_handler(lambda: steps.append(1), 10)
        files.add(db, 1, b"/p/%d/" % first, [(b"%d" % number, *STAMP) for number in range(count)])
        jobs.claim(db, jobs.ENCODE, found := jobs.pending(db, [1], 0, count))
        ids = [job_id for job_id, *_ in found]
        digests = [file_id.to_bytes(32) for file_id in ids]
        assert not vectors.known(db, digests, WANTED)
        assert set(jobs.finish(db, jobs.ENCODE, ids)) == set(range(first, first + count))
        contents = [(Decoded(0, digest, STAMP, 1, 1, None, b""), b"") for digest in digests]
        stored, _ = vectors.store(db, contents, WANTED, 1)
        vectors.attach(db, [(file_id, stored[file_id.to_bytes(32)], *STAMP) for file_id in ids])
        assert vectors.known(db, digests, WANTED) == stored
        return len(steps)

    with open_writer(tmp_path, create=True) as writer:
        models.choose(writer.db, "m", "f", 8, False)
        roots.register(writer.db, b"/p/")
        at_first = steps_to_index(writer.db, 1, 255)
        steps_to_index(writer.db, 256, 10_000)
        assert steps_to_index(writer.db, 10_256, 255) < 1.1 * at_first
