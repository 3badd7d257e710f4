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

    exact = {"paths": [str(original), str(copy)], "exact": True, "offline": []}
    near = {"paths": [str(large), str(photos / "small.jpg")], "exact": False, "offline": []}
    assert run.json("duplicates") == [exact, near]
    assert run.json("duplicates", "--min-score", "1") == [exact]
    shown = run("duplicates")
    assert f"2 identical files\n  {original}\n  {photos}/copy\\x1b[2J.jpg\n" in shown.stdout
    assert "2 groups" in shown.stderr
    assert "between -1 and 1" in run("duplicates", "--min-score", "95", expect=2).stderr
    assert sorted(photos.iterdir()) == before


def test_a_best_copy_that_is_out_of_reach_is_marked(run, photos, tmp_path):
    best = write_photo(tmp_path / "drive" / "large.png", 9, (600, 400))
    picture(9, (600, 400)).resize((300, 200)).save(photos / "small.jpg", quality=60)
    run("build", photos, best.parent)
    shutil.rmtree(best.parent)
    run("build")
    assert run.json("duplicates")[0]["offline"] == [str(best)]
    assert f"  {best}  (offline)\n  {photos / 'small.jpg'}\n" in run("duplicates").stdout
