"""Roots and mounts that go away, and folders that cannot be read."""

import json
import os
import shutil
import subprocess

import pytest

from indexer import PathError, UsageError
from tests.indexing.spying import counts
from tests.support.command import EXECUTABLE
from tests.support.library import searchable
from tests.support.pictures import write_photo, write_photos


def test_a_missing_or_emptied_root_loses_nothing_and_returns_at_no_cost(index, photos, tmp_path):
    paths = write_photos(photos / "album", 3)
    other = write_photo(tmp_path / "other/a.jpg", 9)
    index.build(photos, other.parent)

    away = photos.rename(tmp_path / "away")
    seen = index.spy()
    assert f"{photos} is offline" in seen.notices
    assert (seen.changes, counts(seen.report.status)) == ({}, {"indexed": 1, "offline": 3})
    assert [root.online for root in index.status().roots] == [True, False]
    assert {hit.path: hit.offline for hit in index.browse()} == {other: False} | dict.fromkeys(paths, True)

    (photos / "album").mkdir(parents=True)
    write_photo(photos / "@eaDir/thumbnail.jpg", 0)
    (photos / ".DS_Store").touch()
    with pytest.raises(PathError, match=r"is offline.*--prune"):
        index.build(photos)
    assert index.counts() == {"indexed": 1, "offline": 3}

    shutil.rmtree(photos)
    away.rename(photos)
    paths[0].unlink()
    seen = index.spy()
    assert (seen.changes, seen.opened, index.counts()) == ({"removed": 1}, set(), {"indexed": 3})


@pytest.mark.parametrize("moment", ["album 2", "album 2/00007.jpg"], ids=["scanning", "decoding"])
def test_a_root_that_goes_during_a_build_is_offline_and_nothing_is_blamed(index, photos, tmp_path, moment):
    write_photos(photos / "album 1", 2)
    write_photos(photos / "album 2", 2, first_seed=2)
    write_photos(photos / "album 3", 2, first_seed=4)
    index.build(photos)
    write_photos(photos / "album 2", 4, first_seed=6)

    seen = index.spy(trip=(photos / moment, f"mv {photos} {tmp_path}/away && mkdir {photos}"))
    assert seen.report.removed == 0 and list(counts(seen.report.status)) == ["offline"]
    assert len(index.paths()) >= 6

    (tmp_path / "away").replace(photos)
    seen = index.spy()
    assert index.counts() == {"indexed": 10}
    assert all(int(path.stem) >= 6 for path in seen.opened)


def test_prune_and_forget_drop_only_the_named_folder_and_purge_its_vectors(index, tmp_path):
    names = ("emptied", "missing", "missing too", "kept")
    emptied, missing, unnamed, kept = folders = [tmp_path / name for name in names]
    paths = [write_photo(folder / "album/a.jpg", seed) for seed, folder in enumerate(folders)]
    index.build(folders)
    paths[0].rename(tmp_path / "saved.jpg")
    shutil.rmtree(missing)
    shutil.rmtree(unnamed)

    with pytest.raises(UsageError, match="needs their folder"):
        index.build(prune=True)
    index.build()
    assert index.build(emptied, missing, prune=True).removed == 2
    assert index.counts() == {"indexed": 1, "offline": 1}
    assert [root.path for root in index.status().roots] == [emptied, kept, unnamed]

    assert (index.forget(unnamed).removed, index.forget(kept / "album").removed) == (1, 1)
    assert searchable(index.folder) == {} and paths[3].exists()
    assert index.forget(missing).removed == 0  # The history still had its name.
    with pytest.raises(PathError, match="not a folder of this index"):
        index.forget(missing)
    (tmp_path / "saved.jpg").rename(paths[0])
    assert index.spy().decoded == {paths[0], paths[3]}
    assert index.check().ok


def build_through(prefix, *arguments, expect=0):
    command = [*prefix, EXECUTABLE, "build", "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == expect, done.stderr
    return json.loads(done.stdout)


def test_an_unmounted_drive_is_offline_and_a_deleted_folder_is_not(index, photos, tmp_path, run, inside):
    def shell(script):
        command = ["nsenter", "-m", "-t", str(inside), "sh", "-ec", script, "sh", tmp_path / "drive", point]
        subprocess.run(command, check=True)

    def build(*arguments):
        return run.json("build", *arguments, mounts_of=inside)

    point = photos / "USB drive \udcff"
    write_photo(photos / "a.jpg", 0)
    write_photo(photos / "plain/b.jpg", 1)
    write_photos(tmp_path / "originals/album", 2, first_seed=2)
    shell('mkdir "$1" "$2"; mount -t tmpfs none "$1"; cp -r "$1"/../originals/* "$1"; mount -B "$1" "$2"')
    assert build(photos)["encoded"] == 4

    shell('umount "$2"')
    shutil.rmtree(photos / "plain")
    write_photo(point / "saved while unplugged.jpg", 0)
    assert build(photos)["removed"] == 1
    assert index.counts() == {"indexed": 1, "offline": 2}

    shell('mount -B "$1" "$2"')
    report = build()
    assert (report["encoded"], report["reused"], index.counts()) == (0, 0, {"indexed": 3})

    shell('umount "$2"; rm -r "$2"')
    assert build()["status"]["offline"] == 2
    assert build(point, "--prune")["removed"] == 2
    assert "offline" not in index.spy().notices and index.counts() == {"indexed": 1}


@pytest.fixture
def unprivileged():
    if os.geteuid():
        return []
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    if not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("root can read everything, and cannot give that up here")
    return prefix


def test_what_cannot_be_read_is_reported_kept_and_tried_again(index, photos, unprivileged):
    names = (
        "closed/deep/a.jpg",
        "closed/b.jpg",
        "names only/c.jpg",
        "names only/deep/d.jpg",
        "e.jpg",
        "f.jpg",
    )
    paths = [write_photo(photos / name, seed) for seed, name in enumerate(names)]
    (photos / "link.jpg").symlink_to(paths[1])
    index.build(photos)
    paths[4].unlink()
    modes = {photos / "closed": 0, photos / "names only": 0o400, shutil.copy(paths[5], photos / "g.jpg"): 0}
    try:
        for path, mode in modes.items():
            path.chmod(mode)
        report = build_through(unprivileged)
        assert (report["unreadable_folders"], report["removed"], report["newly_quarantined"]) == (4, 1, 1)
        assert index.counts() == {"indexed": 6, "quarantined": 1}
        assert [(file.path.name, file.reason) for file in index.quarantine_list()] == [
            ("g.jpg", "unreadable")
        ]
        for answer in (index.status(), index.search("a dog"), index.export(photos.parent / "out.npz")):
            assert f"could not read 4 folders in {photos}" in " ".join(answer.notices)
        assert build_through(unprivileged, "--fail-on", "unreadable", expect=3)["newly_quarantined"] == 0
        assert "closed to this user" in build_through(unprivileged, photos / "closed", expect=1)["message"]

        photos.chmod(0)
        assert build_through(unprivileged)["status"]["indexed"] == 6
    finally:
        for path in (photos, *modes):
            path.chmod(0o700)
    status = index.build(fail_on="unreadable").status
    assert counts(status) == {"indexed": 7} and not status.notices


def test_progress_counts_the_quarantine_as_status_does(index, photos, tmp_path):
    write_photo(photos / "here.jpg", 0)
    index.quarantine_add(write_photo(tmp_path / "drive" / "kept out.jpg", 1))
    assert index.build(photos, tmp_path / "drive").status.quarantined == 1
    (tmp_path / "drive").rename(tmp_path / "unplugged")
    for _ in range(2):  # The build that finds it gone, and the next.
        updates = []
        assert index.build(progress=updates.append).status.quarantined == updates[-1].quarantined == 0
