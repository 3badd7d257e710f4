"""Switching model, redoing in full quality, and verdicts that lapse."""

import contextlib
import shutil
import sqlite3
import time
from pathlib import Path

import pytest
from PIL import Image

from indexer import Index
from indexer.decode import VERSION
from indexer.store import database, files, quarantine
from indexer.store.writer import open_writer
from tests.support.library import searchable
from tests.support.models import tiny_model
from tests.support.pictures import write_photo, write_photos


def assert_space(index, reference):
    found = searchable(index.folder)
    assert found and all(vector @ reference[path] > 0.999 for path, vector in found.items())
    assert index.check().ok


def test_a_switch_resumes_waits_for_offline_photos_and_never_mixes_spaces(index, photos, tmp_path, model):
    other, drive = tiny_model(1), tmp_path / "drive"
    here, there = write_photos(photos, 3), write_photos(drive, 2, first_seed=3)
    Index(tmp_path / "other").build(photos, drive, model=other)
    index.build(photos, drive)
    old, new = searchable(index.folder), searchable(tmp_path / "other")
    hits = index.search("a cat")

    def interrupt(progress):
        if "Building with" in (progress.notice or ""):
            assert index.search("a cat") == hits
            raise KeyboardInterrupt

    drive.rename(tmp_path / "unplugged")
    with pytest.raises(KeyboardInterrupt):
        index.build(photos, model=other, progress=interrupt)
    assert (index.status().model, index.status().target_model) == (model, other)

    assert f"Searches still use {model}" in index.spy().notices  # INDEXER_MODEL does not call it off.
    assert index.counts() == {"indexed": len(here), "offline": len(there)}
    assert "To call it off" in index.status().notices[0]
    assert_space(index, old)

    (tmp_path / "unplugged").rename(drive)
    assert index.spy(photos).decoded == set(there)
    assert (index.status().model, index.status().target_model) == (other, None)
    assert len(index.search("a cat")) == 5
    assert_space(index, new)


def test_a_switch_can_be_called_off_or_completed_by_pruning(index, photos, tmp_path, model):
    other, drives = tiny_model(1), [tmp_path / "drive 1", tmp_path / "drive 2"]
    for seed, folder in enumerate([photos, *drives]):
        write_photo(folder / "a.jpg", seed)
    index.build(photos, drives)
    old = searchable(index.folder)
    for drive in drives:
        (drive / "a.jpg").unlink()
    index.build(model=other)
    added = write_photo(photos / "added.jpg", 9)
    index.build()

    seen = index.spy(model=model)
    assert seen.decoded == {added} and "called off" in seen.notices
    assert (index.status().target_model, index.counts()) == (None, {"indexed": 2, "offline": 2})
    assert_space(index, searchable(index.folder) | old)

    index.build(model=other)
    assert index.build(drives[0], prune=True).status.offline == 1
    assert index.build(drives[1], prune=True).status.model == other


def test_full_quality_redoes_shortcuts_once_and_keeps_them_afterwards(index, photos):
    paths = write_photos(photos, 2)
    index.build(photos)
    shutil.copy(paths[0], photos / "copy.jpg")
    seen = index.spy(full_quality=True)
    assert seen.changes == {"encoded": 2, "reused": 1} and len(seen.decoded) == 2
    assert "Resuming" not in seen.notices and seen.report.status.precision == "fp32"
    assert index.spy().opened == index.spy(full_quality=True).opened == set()
    assert len(searchable(index.folder)) == 3


def test_full_quality_is_remembered_for_the_whole_index_until_it_is_turned_off(run, index, photos, tmp_path):
    def qualities():
        with database.snapshot(index.folder) as db:
            return sorted(full for (full,) in db.execute("SELECT full_quality FROM vectors"))

    write_photo(photos / "a.jpg", 0)
    run("build", photos, write_photo(tmp_path / "other/b.jpg", 1).parent)
    run("build", photos, "--full-quality")
    write_photo(photos / "c.jpg", 2)
    run("build")
    assert qualities() == [1, 1, 1] and "with --full-quality" in run("status").stdout
    write_photo(photos / "d.jpg", 3)
    assert run.json("build", "--no-full-quality")["encoded"] == 1
    write_photo(photos / "e.jpg", 4)
    assert not index.build().status.full_quality and qualities() == [0, 0, 1, 1, 1]


def test_a_photo_that_fails_only_in_full_quality_stays_searchable(index, photos):
    large, other = write_photo(photos / "large.jpg", 0), write_photo(photos / "other.jpg", 1)
    Image.open(large).resize((13_000, 13_000), Image.Resampling.NEAREST).save(large)
    copy = Path(shutil.copy(large, photos / "copy.jpg"))
    assert index.build(photos).status.indexed == 3
    seen = index.spy(full_quality=True, memory="800M")
    assert f"Kept the earlier vector of {large} (too-large)" in seen.notices
    assert (seen.changes, seen.report.kept, seen.report.newly_quarantined) == ({"encoded": 1}, 2, 0)
    assert index.paths() == [copy, large, other] and index.check().ok
    assert not index.spy(memory="800M").opened

    with large.open("ab") as file:  # Its old vector says nothing about what it holds now.
        file.write(b"edited")
    report = index.build(full_quality=True, memory="800M")
    assert (report.kept, report.newly_quarantined, index.paths()) == (1, 1, [copy, other])


def test_a_verdict_lapses_only_when_its_file_changes_or_its_limit_is_raised(index, photos):
    verdicts = {
        "edited": ("corrupt", None, None, VERSION),
        "old decoder": ("unsupported", None, None, VERSION - 1),
        "unreadable": ("unreadable", None, None, VERSION),
        "slow": ("timeout", None, 60.0, VERSION),
        "rushed": ("timeout", None, 5.0, VERSION),
        "hungry": ("out-of-memory", 1 << 20, None, VERSION),
        "huge": ("too-large", 1 << 45, None, VERSION),
        "crashing": ("crash", None, None, VERSION),
        "not finite": ("encode-failed", None, None, VERSION),
    }
    for name in (*verdicts, "by hand"):
        write_photo(photos / f"{name}.jpg", 0)
    index.build(photos, full_quality=True)
    index.quarantine_add(photos / "by hand.jpg")
    with open_writer(index.folder) as writer:
        for name, (reason, memory, timeout, version) in verdicts.items():
            file_id = files.id_of(writer.db, bytes(photos) + b"/", f"{name}.jpg".encode())
            quarantine.record(writer.db, file_id, (reason, "", 1, memory, timeout), version)
        writer.db.commit()

    def retried(**options):
        return {path.stem for path in index.spy(**options).opened}

    for name in ("edited", "by hand"):
        write_photo(photos / f"{name}.jpg", 0)
    assert retried(full_quality=True) == {"edited", "old decoder", "unreadable"}
    assert retried(full_quality=True, file_timeout=60) == {"rushed"}
    assert retried(full_quality=True, file_timeout=61, memory="2G") == {"slow", "hungry"}
    assert retried(full_quality=False) == {"huge"}
    assert "not finite" in retried(model=tiny_model(1))
    assert {file.path.stem for file in index.quarantine_list()} == {"crashing", "by hand"}


def test_a_vector_without_a_file_is_kept_for_30_days(index, photos, tmp_path):
    paths = write_photos(photos, 3)
    index.build(photos)
    for path, days in zip(paths, (29, 31), strict=False):
        path.rename(tmp_path / path.name)
        index.build()
        with contextlib.closing(sqlite3.connect(index.folder / "index.db")) as db, db:
            ageing = "UPDATE contents SET orphaned_at = orphaned_at - ? WHERE orphaned_at > ?"
            assert db.execute(ageing, (days * 86400, time.time() - 86400)).rowcount == 1
    index.build()
    for path in paths[:2]:
        (tmp_path / path.name).rename(path)
    assert index.spy().decoded == {paths[1]}
