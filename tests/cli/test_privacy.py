"""What an index knows is its owner's alone, whatever the umask allows."""

import os
import stat
import sys

import pytest

from tests.support.pictures import write_photos

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_an_index_its_backup_and_copies_of_private_photos_are_private(run, photos, tmp_path):
    private, public = write_photos(photos, 2)
    private.chmod(0o600)
    run("build", photos)
    run("backup", backup := tmp_path / "backup")
    for folder in (run.index, backup):
        assert [mode(folder / name) for name in (".", "index.db", "segments")] == [0o700, 0o600, 0o700]
    run("search", "anything", "--copy-to", out := tmp_path / "out", "--sheet", tmp_path / "sheet.jpg")
    assert (mode(out / private.name), mode(out / public.name)) == (0o600, 0o644)
    run("export", tmp_path / "all.npz")
    run("export", tmp_path / "clip", "--format", "clip-retrieval")
    assert [mode(tmp_path / name) for name in ("sheet.jpg", "all.npz", "clip")] == [0o600, 0o600, 0o700]

    for shared, opened in ((run.index, 0o750), (tmp_path / "all.npz", 0o640)):
        shared.chmod(opened)
    run("build")
    run("export", tmp_path / "all.npz")
    assert (mode(run.index), mode(tmp_path / "all.npz")) == (0o750, 0o640)  # Its owner chose that.


def test_in_a_folder_that_was_there_the_files_are_private(run, photos):
    write_photos(photos, 1)
    run.index.mkdir()
    run("build", photos)
    run("status")
    found = {path.name: mode(path) & 0o077 for path in run.index.iterdir() if path.name != "lock"}
    assert found == dict.fromkeys(("index.db", "index.db-wal", "index.db-shm", "segments"), 0)


def test_the_default_index_is_tightened_at_its_next_write(run, photos, tmp_path):
    env = {"INDEXER_INDEX": "", "XDG_DATA_HOME": str(tmp_path / "data")}
    run("build", photos, env=env)
    (folder := tmp_path / "data" / "indexer" / "index").chmod(0o755)  # As release 0.2.0 left it.
    run("status", env=env)
    assert mode(folder) == 0o755
    run("forget", photos, env=env)
    assert mode(folder) == 0o700
