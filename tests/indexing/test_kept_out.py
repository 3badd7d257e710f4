"""A file that was kept out by hand stays out, wherever it goes, until it is released."""

import shutil

from tests.support.pictures import write_photo, write_photos


def test_it_stays_out_when_it_is_renamed_moved_or_edited_until_it_is_released(index, photos):
    others = write_photos(photos, 2)
    index.quarantine_add(private := write_photo(photos / "a/private.jpg", 5))

    def assert_is_out(path):
        seen = index.spy(photos)
        assert path not in seen.opened and index.paths() == others
        assert path in [file.path for file in index.quarantine_list()]
        return path

    private = assert_is_out(private.rename(photos / "a/renamed before any build.jpg"))
    private = assert_is_out(write_photo(private, 6))
    private = assert_is_out(private.rename(photos / "a/renamed.jpg"))
    shutil.copytree(photos / "a", photos / "b")  # A move to another drive gives a new inode.
    shutil.rmtree(photos / "a")
    private = assert_is_out(photos / "b/renamed.jpg")
    index.forget(photos / "b")
    private = assert_is_out(private)
    private = assert_is_out(private.replace(others.pop()))

    assert index.quarantine_release(private).released == 1
    private = private.rename(photos / "released.jpg")
    index.build()
    assert index.paths() == [*others, private]


def test_a_copy_and_a_file_released_before_any_build_are_indexed(index, photos):
    private, released = write_photos(photos, 2)
    index.quarantine_add(private, released)
    index.quarantine_release(released)
    (photos / "copies").mkdir()
    copy = shutil.copy2(private, photos / "copies" / private.name)
    index.build(photos)
    assert index.paths() == [released, copy]
