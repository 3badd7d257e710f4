"""What was excluded stays out of the index until the user takes its glob off."""

import contextlib

import pytest

from indexer import PathError, UsageError
from tests.support.pictures import write_photo


def folders(index, photos):
    return {str(path.parent.relative_to(photos)) for path in index.paths()}


def fill(photos, *names):
    for seed, name in enumerate(names):
        write_photo(photos / name / "a.jpg", seed)


def test_a_second_exclude_adds_to_the_first_and_only_no_exclude_takes_one_off(run, index, photos):
    fill(photos, "private", "exports", "open")
    run("build", photos, "--exclude", "private")
    run("build", "--exclude", "exports")
    assert folders(index, photos) == {"open"}
    assert index.status().roots[0].exclude == ("private", "exports")

    assert "privat is not among" in run("build", "--no-exclude", "exports", "--no-exclude", "privat").stderr
    assert folders(index, photos) == {"open", "exports"}
    index.build(exclude=[])
    assert folders(index, photos) == {"open", "exports"}
    index.build(exclude=["", "open"])
    assert folders(index, photos) == {"private", "exports"}
    with pytest.raises(UsageError, match="both"):
        index.build(exclude="open", no_exclude="open")


def test_a_root_inside_another_keeps_that_ones_excludes_beside_its_own(index, photos):
    fill(photos, "2020/private", "2020/exports", "2020/scans", "2020/open", "private")
    index.build(photos, exclude="private")
    index.build(photos / "2020", exclude="exports")
    assert folders(index, photos) == {"2020/scans", "2020/open"}
    index.build(photos, exclude="2020/scans")
    assert folders(index, photos) == {"2020/open"}

    index.build(photos / "2020", no_exclude="private")
    index.build()
    assert folders(index, photos) == {"2020/open", "2020/private"}
    index.build(photos, exclude="private")
    assert folders(index, photos) == {"2020/open"}


def test_a_path_from_the_working_folder_is_excluded_when_no_folder_is_named(index, photos):
    fill(photos, "private", "open")
    index.build(photos)
    with contextlib.chdir(photos.parent):
        index.build(exclude="photos/private")
    assert folders(index, photos) == {"open"}


def test_a_new_exclude_also_drops_what_is_offline_or_a_root_of_its_own(index, photos, tmp_path):
    fill(photos, "drive/private/deep", "drive/open", "home/private", "home/open")
    write_photo(photos / "drive/open/b.png", 9)
    index.build(photos / "drive", photos / "home", photos / "home/private")
    (photos / "drive").rename(tmp_path / "unplugged")
    index.build()
    assert index.build(exclude=["private", "*.png"]).removed == 3
    assert index.paths() == [photos / "drive/open/a.jpg", photos / "home/open/a.jpg"]

    index.build(photos / "home/private")  # Named on purpose, so a script's usual exclude leaves it.
    assert index.build(photos / "home", exclude="private").removed == 0


def test_an_exclude_follows_a_folder_that_is_relocated_within_its_root(index, photos):
    fill(photos, "2020/private", "2020/open", "2021")
    index.build(photos, exclude="2020/private")
    (photos / "2020").rename(photos / "old")
    index.relocate(photos / "2020", photos / "old")
    index.build()
    assert folders(index, photos) == {"old/open", "2021"}


@pytest.mark.parametrize("new_root", ["big/photos", "big"])
def test_what_was_left_out_stays_out_when_a_root_moves_and_leaves_a_link(index, photos, tmp_path, new_root):
    fill(photos, "2020/private", "scans", "drafts", "open", "by hand")
    index.quarantine_add(photos / "by hand/a.jpg")
    index.build(photos, exclude=["private", "./scans", photos / "drafts"])
    other = write_photo(tmp_path / "big/private/a.jpg", 9)
    photos.symlink_to(moved := photos.rename(tmp_path / "big/photos"))
    index.build(tmp_path / new_root)
    assert index.paths() == [moved / "open/a.jpg", *[other] * (new_root == "big")]


def test_relocating_into_a_root_keeps_the_excludes_of_both(index, photos, tmp_path):
    fill(photos, "private", "exports", "open")
    (new := tmp_path / "new").mkdir()
    index.build(photos, exclude="private")
    index.build(new, exclude="exports")
    write_photo(new / "unrelated.jpg", 9)
    with pytest.raises(PathError, match="--exclude private"):
        index.relocate(photos, new)
    (new / "unrelated.jpg").unlink()
    photos.replace(new)
    index.relocate(photos, new)
    index.build()
    assert folders(index, new) == {"open"}


def test_forgetting_an_inner_root_does_not_let_the_outer_one_index_what_it_excluded(index, photos):
    fill(photos, "work/2020/private", "work/scans", "work/open", "home/private")
    index.build(photos / "work", exclude=["private", "./scans"])
    index.build(photos)
    index.forget(photos / "work")
    index.build()
    assert folders(index, photos) == {"work/open", "home/private"}
