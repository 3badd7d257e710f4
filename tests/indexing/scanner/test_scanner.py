import pytest

from indexer.disk.paths import folder_key, stamp_of
from indexer.indexing.scanner.comparison import Comparison, FolderComparison
from indexer.indexing.scanner.listing import Latency, list_folder
from indexer.indexing.scanner.rules import Rules
from indexer.store import files, roots
from indexer.store.writer import open_writer


@pytest.mark.parametrize(("file_system", "changed"), [("ext4", {1, 2}), ("exfat", {2}), ("fuse.sshfs", {2})])
def test_a_new_inode_is_a_change_only_where_inodes_outlast_a_mount(photos, tmp_path, file_system, changed):
    folder, rows, findings = folder_key(photos), [], []
    for name, difference in (("a.jpg", {"inode": 1}), ("b.jpg", {"ctime_ns": 1}), ("c.jpg", {})):
        (photos / name).touch()
        rows.append((name.encode(), *stamp_of((photos / name).stat())._replace(**difference)))
    with open_writer(tmp_path / "index", create=True) as writer:
        roots.register(writer.db, folder, None, None)
        files.add(writer.db, 1, folder, rows)
        comparison = FolderComparison(Comparison(writer.db, findings.append), 1, folder, file_system)
        comparison.add(next(list_folder(folder, Rules(), Latency())))
    assert {file_id for found in findings for file_id, _ in found.changed} == changed
    assert not comparison.has_lost_files()
