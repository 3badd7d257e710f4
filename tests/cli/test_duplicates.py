import shutil

from tests.support.pictures import picture, write_photo, write_photos


def test_exact_and_near_copies_are_listed_best_first_and_nothing_is_deleted(run, photos):
    original, linked, *_ = write_photos(photos, 6)
    copy = shutil.copy(original, photos / "copy\x1b[2J.jpg")
    (photos / "link.jpg").symlink_to(linked)
    large = write_photo(photos / "z-large.png", 9, (600, 400))
    picture(9, (600, 400)).resize((300, 200)).save(photos / "small.jpg", quality=60)
    before = sorted(photos.iterdir())
    run("build", photos)

    exact = {"paths": [str(original), str(copy)], "exact": True}
    near = {"paths": [str(large), str(photos / "small.jpg")], "exact": False}
    assert run.json("duplicates") == [exact, near]
    assert run.json("duplicates", "--min-score", "1") == [exact]
    shown = run("duplicates")
    assert f"2 identical files\n  {original}\n  {photos}/copy\\x1b[2J.jpg\n" in shown.stdout
    assert "2 groups" in shown.stderr
    assert "between -1 and 1" in run("duplicates", "--min-score", "95", expect=2).stderr
    assert sorted(photos.iterdir()) == before
