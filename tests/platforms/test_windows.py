import ctypes
import os
import subprocess
import sys
import threading

import pytest

from indexer.disk.files import atomic_write
from indexer.disk.paths import _with_plain_drive, folder_key, native, shown, stamp_of
from indexer.report.messages import quoted
from indexer.workers import limits, platform
from tests.support.pictures import write_photo, write_photos

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows, or make test-windows")
UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")


def test_any_spelling_of_a_path_means_one_folder_or_file(run, photos):
    first, *_ = write_photos(photos / "Trip", 3)
    run("build", photos)
    for spelling in (str(photos).lower(), str(photos).upper() + "\\", photos.as_posix(), rf"\\?\{photos}"):
        report = run.json("build", spelling)
        assert (report["reused"], [root["path"] for root in report["status"]["roots"]]) == (0, [str(photos)])
    assert len(run.json("search", "cat", "--in", "PHOTOS/trip", cwd=photos.parent)) == 3
    assert run.json("quarantine", "add", str(first).upper()) == {"added": 1}
    assert run.json("quarantine", "list")[0]["path"] == str(first)


def test_a_path_may_be_longer_than_260_characters(run, photos):
    folder = photos.joinpath(*["a long name " * 5 + "end"] * 5)
    os.makedirs(native(str(folder)))
    os.rename(write_photo(photos / "a.jpg", 1), native(str(folder / "a.jpg")))
    assert run.json("build", photos)["encoded"] == 1
    assert run.json("search", "--like", folder / "a.jpg")[0]["path"] == str(folder / "a.jpg")


def test_an_exclude_is_not_expanded_against_the_current_folder(run, photos):
    write_photo(photos / "a.png", 1), write_photo(photos / "b" / "b.png", 2), write_photo(photos / "c.jpg", 3)
    assert run.json("build", ".", "--exclude", "*.png", cwd=photos)["encoded"] == 1


def test_drives_and_shares_have_one_spelling():
    assert native(r"C:/a/../b.") == rb"\\?\C:\b."
    assert native(r"\\nas\photos\a") == rb"\\?\UNC\nas\photos\a"
    assert _with_plain_drive(rb"\\?\UNC\NAS\Photos\Trip") == rb"\\nas\photos\Trip"
    assert (folder_key("c:/"), shown(b"C:\\"), shown(b"C:\\a\\")) == (b"C:\\", "C:\\", "C:\\a")
    assert platform.network_file_system(rb"\\nas\photos\index") == "smb"
    assert platform.network_file_system(folder_key(sys.prefix)) is None


def test_a_listing_stat_and_fstat_give_one_stamp(photos):
    os.utime(path := write_photo(photos / "a.jpg", 1), (10**9, 10**9))
    with open(path, "rb") as file, os.scandir(photos) as entries:
        assert stamp_of(os.stat(path)) == stamp_of(os.fstat(file.fileno())) == stamp_of(next(entries).stat())


def test_a_write_waits_for_a_reader_to_let_go(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    threading.Timer(0.3, path.open("rb").close).start()
    with atomic_write(path) as file:
        file.write(b"new")
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize("word", ["C:\\a", "C:\\My Photos", "C:\\My Photos\\", "a&b", "it's", "*.png"])
def test_a_suggested_command_can_be_pasted_into_cmd(word):
    command = f'"{sys.executable}" -c "import sys; print(sys.argv[1:])" {quoted(word)}'
    assert subprocess.check_output(command, shell=True, text=True).strip() == str([word])


LIMITED = """
from indexer.workers import platform
platform.limit_growth(50 << 20)
platform.try_allocating(20 << 20)
try:
    platform.try_allocating(200 << 20)
except MemoryError:
    print("refused")
platform.limit_growth(None)
platform.try_allocating(200 << 20)
"""


def test_a_job_object_refuses_an_allocation_past_the_limit():
    said = subprocess.check_output([sys.executable, "-c", LIMITED], text=True)
    if UNDER_WINE and not said:
        pytest.skip("Wine takes a job's memory limit, and does not enforce it")
    assert said.split() == ["refused"]


def test_a_remedy_names_no_command_that_windows_lacks():
    assert limits.shortage(MemoryError()) == "Memory ran out. Free some, or raise this process's limit"
