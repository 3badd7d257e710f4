import numpy as np

from indexer.store import facts
from tests.support.synthetic_index import library


def test_a_round_of_a_watch_queues_the_texts_only_where_something_changed(tmp_path):
    paths = ["/p/a/1.png", "/p/a/deep/2.png", "/p/b/3.png", "/p/b/deep/4.png", "/p/b2/5.png", "/q/6.png"]
    with library(tmp_path) as made:
        ids = [made.file(path, made.content(np.ones(8))) for path in paths]
        facts.queue_texts(made.db, [1], None, None, [b"/p/a/1.png", b"/p/b"])
        assert [job for (job,) in made.db.execute("SELECT file_id FROM jobs")] == [ids[0], *ids[2:4]]
