import errno
import os
import shutil
import stat
from pathlib import Path

import pytest

from indexer import Index, NoIndexError, PathError, StorageError
from indexer.export import backup
from tests.support.command import Command
from tests.support.faults import wait_until
from tests.support.library import searchable
from tests.support.pictures import write_photo, write_photos


def test_copies_taken_during_a_build_are_sound_and_go_on_from_there(run, photos, tmp_path):
    write_photos(photos, 600, first_seed=1)
    process, copies = run.start("build", photos, "--workers", 1, "--batch-size", 1), []
    wait_until((run.index / "index.db").exists)
    while process.poll() is None:
        report = Index(run.index).backup(tmp_path / "latest")
        status = Index(report.folder).status()
        assert (status.building, status.in_flight, status.indexed + status.pending) == (
            False,
            (),
            report.files,
        )
        if status.indexed and status.pending and len(copies) < 3:
            copies.append(Index(report.folder.rename(tmp_path / f"copy {len(copies)}")))
    assert process.returncode == 0 and copies
    assert all(copy.check(sample=2).ok and copy.history()[0].outcome == "stopped" for copy in copies)
    pending = copies[0].status().pending
    assert pending <= copies[0].build().encoded < 600
    assert searchable(copies[0].folder).keys() == searchable(run.index).keys()


@pytest.fixture
def built(photos, tmp_path, model):
    write_photos(photos, 3)
    (index := Index(tmp_path / "index")).build(photos, model=model)
    return index


def test_a_segment_that_is_damaged_or_has_gone_is_written_anew(built, tmp_path):
    for fate in (lambda path: os.truncate(path, 100), os.unlink):
        fate(*built.folder.glob("segments/*"))
        copy = Index(built.backup(tmp_path / "copy").folder)
        assert copy.check(sample=0).ok and len(list(copy.folder.glob("segments/*"))) == 1


def test_it_replaces_only_a_backup_that_nothing_has_written_to(built, photos, tmp_path):
    out = built.backup(tmp_path / "copy").folder
    assert len(Index(out).browse()) == 3
    write_photo(photos / "new.jpg", 9)
    built.build()
    assert built.backup(out).files == 4
    with (built.folder / "index.db").open("r+b") as file:
        file.seek(3 * 4096)
        file.write(b"\xaa" * 20_000)
    with pytest.raises(StorageError, match="is damaged"):
        built.backup(out)
    assert Index(out).quarantine_add(photos / "new.jpg").added == 1
    for taken in (out, photos, photos / "new.jpg", built.folder, built.folder / "segments"):
        with pytest.raises(PathError, match="left alone"):
            built.backup(taken)
    with pytest.raises(NoIndexError):
        Index(tmp_path / "none").backup(tmp_path / "other")
    assert sorted(os.listdir(tmp_path)) == ["copy", "index", "photos"]


def test_on_a_share_nothing_that_is_there_is_lost(built, tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    def rename(source, target):
        if source.name == "new":
            raise OSError(errno.EIO, "Input/output error")
        os.rename(source, target)

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr("indexer.export.destination._exchange", lambda *_: False)  # No share can.
    out = built.backup(tmp_path / "copy").folder
    (out / ".DS_Store").touch()
    assert built.backup(out).files == 3
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(Path, "rename", rename)
        built.backup(out)
    assert Index(out).status().indexed == 3
    write = backup._write
    monkeypatch.setattr(backup, "_write", lambda *args: write_photo(out / "new.jpg", 9) and write(*args))
    with pytest.raises(PathError, match="left alone"):
        built.backup(out)
    assert (out / "new.jpg").exists()


def test_a_machine_without_the_model_is_told_what_to_copy_and_that_is_enough(photos, tmp_path, model):
    folder = shutil.copytree(model.removeprefix("local-dir:"), tmp_path / "only on the NAS")
    write_photos(photos, 3)
    with (
        Command(tmp_path / "nas", f"local-dir:{folder}") as nas,
        Command(tmp_path / "laptop", model) as laptop,
    ):
        nas("build", photos)
        expected = nas.json("search", "a dog")
        nas("backup", laptop.index)
        shutil.rmtree(folder)
        laptop.environment["INDEXER_CACHE"] = str(tmp_path / "cache")
        words = laptop.json("search", "a dog", expect=1)["message"]
        source, target = words.partition("copy the folder ")[2].split()[0], words.rpartition(" to ")[2]
        shutil.copytree(os.path.join(nas.environment["INDEXER_CACHE"], source), target)
        assert laptop.json("search", "a dog") == expected
        write_photo(photos / "new.jpg", 9)
        assert laptop.json("build")["encoded"] == 1
        assert laptop.json("check")["compared"] == 4
