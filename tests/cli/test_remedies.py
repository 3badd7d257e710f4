"""A message gives the remedy that fits its file."""

import pytest

from indexer import Index, PathError
from indexer.decode.decoder import Rejected
from indexer.pipeline import blame
from indexer.report.units import GB
from indexer.sources import LARGE_ROW_GROUP
from tests.support.pictures import write_photo
from tests.support.videos import write_video


def test_each_kind_of_unreadable_file_gets_its_own_remedy(run, photos):
    write_video(photos / "clip.mp4", [1], seconds=1).rename(photos / "clip.jpg")
    (photos / "flash.mp4").write_bytes(b"FLV\x01" + bytes(100))
    (photos / "page.jpg").write_bytes(b"%PDF-1.7")
    (photos / "pointer.jpg").write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    (photos / "empty.jpg").touch()
    run("build", photos, "--videos")
    details = {file.path.name: file.detail for file in Index(run.index).quarantine_list()}
    assert {name: detail.partition(". ")[2] for name, detail in details.items()} == {
        "clip.jpg": "Rename it to end in .mp4, add --videos, and build again.",
        "flash.mp4": "Convert it to an .mp4 file with H.264, and build again.",
        "page.jpg": "Convert it to a .jpg, .png or .tif file, and build again.",
        "pointer.jpg": "Fetch its content with `git lfs pull`, and build again.",
        "empty.jpg": "Replace it with a good copy or delete it, and build again.",
    }


def test_a_video_is_never_to_become_a_jpeg():
    rejected = Rejected("unsupported", "it has a rare codec")
    assert "Convert it to an MP4" in blame.bad_content(b"/a.MOV", rejected, 1).detail
    assert "Convert it to JPEG" in blame.bad_content(b"/a.tif", rejected, 1).detail


@pytest.mark.parametrize("machine", [GB, 8 * GB])
def test_a_row_that_is_too_large_suggests_smaller_row_groups(machine):
    assert "smaller row groups" in blame.too_large(LARGE_ROW_GROUP, GB, 2 * GB, machine).detail
    assert "row groups" not in blame.too_large("PNG, 9×9", GB, 2 * GB, machine).detail


def test_only_a_folder_that_builds_will_find_again_is_to_be_excluded(run, photos):
    for seed, name in enumerate(("private", "other", "kept")):
        write_photo(photos / name / "a.jpg", seed)
    run("build", photos)
    run("build", "--exclude", "private")
    wiped = run("forget", photos / "private")
    assert wiped.stdout.startswith("Wiped the folder's traces") and not wiped.stderr
    assert f"--exclude {photos / 'other'}" in run("forget", photos / "other").stderr
    assert "To find their copies elsewhere" in run("duplicates", "--in", photos / "kept").stderr
    assert run("duplicates").stderr == "There are no duplicates.\n"


def test_a_quoted_star_is_not_taken_for_a_missing_drive(tmp_path):
    with pytest.raises(PathError, match="expands no"):
        Index(tmp_path / "index").build(tmp_path / "*.tar")


def test_show_says_why_a_file_is_absent_and_its_remedy_makes_no_root_of_an_excluded_folder(
    photos, tmp_path, model
):
    names = (
        "private/a.jpg",
        "private/.b/c.jpg",
        ".old/a.jpg",
        "@eaDir/a.jpg",
        "sub/a.mov",
        "sub/a.txt",
        "a.jpg",
    )
    for name in names:
        write_photo(photos / name, 0)
    (index := Index(tmp_path / "index")).build(photos, model=model, exclude="private")
    for name, words in {
        "private/a.jpg": f"an exclude of {photos} matches it. To list the excludes: indexer status",
        "private/.b/c.jpg": "indexer status",
        ".old/a.jpg": f"it is hidden. To add it: indexer build {photos} --include-hidden",
        "@eaDir/a.jpg": f"the system's own. To add it: indexer build {photos}/@eaDir",
        "sub/a.mov": f"without --videos. To add it: indexer build {photos} --videos",
        "sub/a.txt": "rename it and build.",
        write_photo(photos / "sub/new.jpg", 1): f"found it yet. To add it: indexer build {photos}",
        write_photo(tmp_path / "away/a.jpg", 1): f"no root. To add it: indexer build {tmp_path}/away",
    }.items():
        with pytest.raises(PathError) as refusal:
            index.show(photos / name)
        assert str(refusal.value).endswith(words)
    assert index.search(kind="video").notices[0].endswith("indexer build --videos")
