"""What is forgotten or kept out leaves no byte in any of the index's files."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from indexer import PathError, StorageError
from indexer.disk.files import temporary_beside
from indexer.disk.paths import split, stamp_of
from indexer.encode.precision import Records, Samples
from indexer.job_kinds.text import store_text
from indexer.models.catalog import conversion_folder, find_model
from indexer.store import database, files
from indexer.store.writer import open_writer
from tests.support.facts import xmp
from tests.support.pictures import picture, write_photo, write_photos


def found_in(index, *words):
    held = b"\0".join(path.read_bytes() for path in index.folder.rglob("*") if path.is_file()).lower()
    return [word for word in words if (word if isinstance(word, bytes) else word.encode()).lower() in held]


def write_captioned(path, seed, caption):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = picture(seed)
    (exif := image.getexif())[0x10E] = caption
    image.save(path, exif=exif)
    return path


def vector_of(index, path):
    query = "SELECT vector, sketch FROM files JOIN vectors USING (content_id) WHERE files.id = ?"
    with database.snapshot(index.folder) as db:
        return db.execute(query, (files.id_of(db, *split(bytes(path))),)).fetchone()


@pytest.mark.parametrize("named", ["as a root", "within a root", "once excluded"])
def test_after_forget_no_name_of_the_folder_or_its_files_is_left(run, index, photos, named):
    secret = photos / "zanzibar"
    write_photos(photos / "open", 2)
    kept = write_captioned(secret / "quokka.jpg", 5, "A wombat at dusk")
    removed, by_hand = write_photo(secret / "deep/narwhal.jpg", 6), write_photo(secret / "axolotl.jpg", 7)
    (secret / "pangolin.jpg").write_text("no picture")
    (secret / "quokka.xmp").write_bytes(xmp("platypus"))
    index.quarantine_add(by_hand)
    index.build(*([photos / "open", secret] if named == "as a root" else [photos]))
    removed.unlink()
    index.build()
    words = ["quokka", "wombat", "narwhal", "axolotl", "pangolin", "platypus", *vector_of(index, kept)]
    if named == "once excluded":  # The index then has no row of it, but for its history.
        index.quarantine_release(by_hand)
        index.build(exclude="zan*")
    else:
        assert found_in(index, *words) == words

    run("forget", secret)
    assert found_in(index, "zanzibar", *words) == []
    assert index.counts() == {"indexed": 2} and len(index.history()) >= 2 and index.check(sample=0).ok
    assert [hit.path.name for hit in index.search(name="00001")] == ["00001.jpg"]
    with pytest.raises(PathError, match="not a folder of this index"):
        index.forget(secret)


def test_forget_takes_the_names_from_before_a_relocation_and_from_a_failed_builds_message(index, tmp_path):
    old, new = tmp_path / "zanzibar", tmp_path / "timbuktu"
    write_photos(old, 2)
    (old / "pangolin.jpg").write_text("no picture")
    index.build(old)
    old.rename(new)
    with pytest.raises(PathError, match="zanzibar is offline"):
        index.build(old)
    index.relocate(old, new)
    index.forget(new)
    assert found_in(index, "zanzibar", "timbuktu", "pangolin") == []


def test_after_quarantine_add_nothing_of_the_picture_is_left(run, index, photos):
    private = write_captioned(photos / "a.jpg", 1, "An earlier narwhal")
    write_captioned(photos / "b.jpg", 2, "A platypus")
    index.build(photos)
    earlier = vector_of(index, private)
    write_captioned(private, 3, "A wombat at dusk")
    index.build()
    with open_writer(index.folder) as writer:  # As --ocr stores them.
        file_id = files.id_of(writer.db, *split(bytes(private)))
        store_text(writer.db, file_id, stamp_of(private.stat()), "PIN quokka", " pin quokka ")
        writer.db.commit()
    words = ["wombat", "quokka", *earlier, *vector_of(index, private)]
    assert found_in(index, *words) == words

    run("quarantine", "add", private)
    assert found_in(index, "narwhal", *words) == []
    assert [hit.path.name for hit in index.search(text_="platypus")] == ["b.jpg"] and index.check(sample=0).ok


def test_a_forget_that_a_reader_holds_up_says_so_and_can_be_repeated(index, photos, monkeypatch):
    write_photos(photos / "zanzibar", 2)
    index.build(photos / "zanzibar")
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.2)
    with database.snapshot(index.folder) as db:
        db.execute("SELECT count(*) FROM files").fetchone()
        with pytest.raises(StorageError, match="could not be wiped"):
            index.forget(photos / "zanzibar")
    assert index.forget(photos / "zanzibar").removed == 0 and found_in(index, "zanzibar") == []


@pytest.mark.parametrize("command", ["forget", "quarantine_add"])
def test_the_precision_check_keeps_no_picture_that_was_dropped(
    index, photos, model, tmp_path, monkeypatch, command
):
    (path,) = write_photos(photos, 1)
    index.build(photos)
    conversion = find_model(model)
    monkeypatch.setenv("INDEXER_CACHE", str(tmp_path / "cache"))  # Other tests share the usual one.
    (folder := conversion_folder(conversion.fingerprint)).mkdir(parents=True)
    records = Records(replace(conversion, folder=folder), "a machine")
    pixels = np.asarray(picture(0, (conversion.frame.width, conversion.frame.height)))[None]
    records.write_samples(Samples(pixels, np.ones((1, conversion.dimensions), np.float32)))
    (kept,) = (path for path in folder.rglob("*.safetensors") if pixels.tobytes() in path.read_bytes())
    shutil.copy(kept, temporary_beside(kept))  # As a killed build leaves it.

    getattr(index, command)(photos if command == "forget" else path)
    assert not any(pixels.tobytes() in path.read_bytes() for path in kept.parent.iterdir())
