from indexer.store.writer import open_writer


def test_a_new_index_clears_only_sqlites_own_leftovers(tmp_path):
    backups = ["index.db-old", "index.db-wal.bak", "index.db.partial.kept", "index.db.2024"]
    leftovers = ["index.db-wal", "index.db-journal", "index.db.partial", "index.db.partial-journal"]
    for name in backups + leftovers:
        (tmp_path / name).write_text("old")
    with open_writer(tmp_path, create=True):
        pass
    assert {path.name for path in tmp_path.iterdir() if path.read_bytes() == b"old"} == set(backups)
