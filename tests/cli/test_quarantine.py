from tests.support.pictures import write_photo, write_photos


def test_a_file_added_by_hand_stays_out_until_it_is_released_by_path(run, photos):
    kept_out, good = write_photos(photos, 2)
    assert run.json("quarantine", "add", kept_out, kept_out) == {"added": 1}  # Before any build.
    run("build", photos)
    assert list(run.vectors()) == [str(good)]

    kept_out.unlink()
    run("build")
    write_photo(kept_out, 1)
    done = run("quarantine", "release", "--all")
    assert done.stdout == "Released 0 files.\n" and "only by path" in done.stderr
    assert run.json("build")["status"]["quarantined"] == 1

    assert run.json("quarantine", "release", kept_out.name, cwd=photos) == {"released": 1}
    assert run.json("build")["status"]["indexed"] == 2
    assert run.json("quarantine", "list") == []


def test_files_are_listed_and_released_by_reason_folder_or_all(run, photos, tmp_path):
    broken = [photos / name for name in ("a/1.jpg", "a/b/2.jpg", "ab/3.jpg", "c/4.jpg")]
    for path in broken:
        write_photo(path, 0).write_bytes(b"")
    (tmp_path / "link").symlink_to(photos / "a")
    run("build", photos)
    run("quarantine", "add", broken[3])

    entry = run.json("quarantine", "list")[0]
    assert entry == {"path": str(broken[0]), "reason": "corrupt", "detail": entry["detail"], "attempts": 1}
    assert run("quarantine", "list", "--reason", "manual", "--paths").stdout == f"{broken[3]}\n"
    assert run.json("quarantine", "release", "--reason", "timeout") == {"released": 0}
    assert run.json("quarantine", "release", tmp_path / "link", "--reason", "corrupt") == {"released": 2}
    assert run.json("quarantine", "release", "--all") == {"released": 1}
    assert run.json("build")["newly_quarantined"] == 3


def test_many_files_with_one_fault_are_all_listed_and_explained_once(run, photos):
    for number in range(30):
        write_photo(photos / "many" / f"{number}.jpg", 0).write_bytes(b"")
    (photos / "other.jpg").write_bytes(b"<html>")
    said = run("build", photos).stderr
    assert said.count(f"Quarantined {photos}/many/") == 10 and f"Quarantined {photos}/other.jpg" in said
    assert said.count(f"More files in {photos}/many are quarantined as corrupt") == 1
    listed = run("quarantine", "list", "--reason", "corrupt").stdout
    assert (listed.count(str(photos)), listed.count("is empty"), listed.count("a web page")) == (31, 1, 1)
