"""Vectors that were made elsewhere."""

import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from indexer import Index, ModelError, PathError, UsageError
from tests.support import shards
from tests.support.library import searchable
from tests.support.models import tiny_model
from tests.support.pictures import picture, write_photos
from tests.support.videos import write_video


class Made:
    """Photos, with a copy and a smaller version among them, and both exports of their index."""

    def __init__(self, base, model):
        self.photos, self.index = base / "photos", Index(base / "first")
        self.paths = write_photos(self.photos, 6)
        shutil.copy(self.paths[0], self.photos / "copy.jpg")
        with Image.open(self.paths[1]) as whole:
            whole.resize((whole.width * 3 // 4, whole.height * 3 // 4)).save(
                self.photos / "small.jpg", quality=95
            )
        self.index.build(self.photos, model=model)
        self.sources = {"parquet": base / "all.parquet", "clip-retrieval": base / "clip"}
        for format, out in self.sources.items():
            self.index.export(out, format=format)
        self.vectors = searchable(self.index.folder)


@pytest.fixture(scope="module")
def made(tmp_path_factory, model):
    return Made(tmp_path_factory.mktemp("made"), model)


def groups(index):
    return [(group.paths, group.spare) for group in index.duplicates()]


def assert_same_vectors(index, wanted):
    found = searchable(index.folder)
    assert found.keys() == wanted.keys()
    assert all(found[path] @ wanted[path] > 0.9999 for path in wanted)


@pytest.mark.parametrize("format", ["parquet", "clip-retrieval"])
def test_an_import_is_searched_at_once_adds_nothing_twice_and_is_not_encoded_again(made, run, model, format):
    named, index = ["--model", model] * (format != "parquet"), Index(run.index)
    report = run.json("import", made.sources[format], *named)
    assert (report["imported"], report["compared"], report["offline"]) == (8, 8, 0)
    assert_same_vectors(index, made.vectors)
    assert index.search(like=made.paths[3])[0].path == made.paths[3]
    assert (index.status().indexed, index.status().pending) == (8, 0) and index.check().ok
    assert "not been read" in index.status().notices[0]
    answers = index.duplicates(), index.duplicates(similar=True, since=2000), index.facets()
    for answer in (*answers, index.search("a dog", camera="Nikon")):
        assert sum("not been read" in notice for notice in answer.notices) == 1
    assert not any(spare for _, spare in groups(index))  # Nothing has shown that the files are unchanged.
    assert index.import_(made.sources[format]).imported == 0

    built = index.build(made.photos)
    assert (built.encoded, built.removed, built.status.indexed, built.status.notices) == (0, 0, 8, ())
    assert groups(index) == groups(made.index) and len(groups(index)) == 2
    for path in made.paths:
        ours, theirs = index.show(path), made.index.show(path)
        assert (ours.digest, ours.width, ours.size, ours.copies) == (
            theirs.digest,
            theirs.width,
            theirs.size,
            theirs.copies,
        )
    checked = index.check()
    assert (checked.ok, checked.compared) == (True, 7)
    assert index.import_(made.sources[format]).imported == 0


@pytest.mark.parametrize("format", ["parquet", "clip-retrieval"])
def test_files_out_of_reach_are_offline_and_are_not_encoded_when_they_come(tmp_path, model, format):
    made, index = Made(tmp_path, model), Index(tmp_path / "second")
    made.photos.rename(tmp_path / "away")
    report = index.import_(made.sources[format], model=model)
    assert (report.imported, report.compared, report.offline) == (8, 0, 8)
    assert "Could not check" in report.notices[0]
    assert all(hit.offline for hit in index.search("a dog")) and index.build().status.offline == 8
    (tmp_path / "away").rename(made.photos)
    write_photos(made.photos, 1, first_seed=50)  # An import names files, and makes no folder a root.
    built = index.build()
    assert (built.encoded, built.status.indexed, built.status.offline, built.status.notices) == (0, 8, 0, ())
    assert_same_vectors(index, made.vectors)


def test_a_file_that_has_changed_is_encoded_and_one_that_is_missing_stays_offline(tmp_path, model):
    made, index = Made(tmp_path, model), Index(tmp_path / "second")
    picture(77).save(made.paths[2])
    made.paths[3].rename(tmp_path / "away.jpg")
    report = index.import_(made.sources["parquet"])
    assert (report.imported, report.compared, report.offline) == (8, 6, 1)
    built = index.build()
    assert (built.encoded, built.status.indexed, built.status.offline) == (1, 7, 1)
    assert index.search(like=picture(77))[0].path == made.paths[2]
    assert index.import_(made.sources["parquet"]).imported == 0
    (tmp_path / "away.jpg").rename(made.paths[3])
    built = index.build()
    assert (built.encoded, built.status.indexed, built.status.offline) == (0, 8, 0) and index.check().ok
    assert not built.removed


@pytest.mark.parametrize("format", ["parquet", "clip-retrieval"])
def test_the_shards_of_an_array_job_are_merged(tmp_path, model, format):
    merged, wanted = Index(tmp_path / "merged"), {}
    for number in range(2):
        paths = write_photos(tmp_path / f"loose{number}", 3, first_seed=2 * number)  # One is in both.
        shard = shards.write_tar(
            tmp_path / f"{number}.tar", [(f"in/{one.name}", one.read_bytes()) for one in paths]
        )
        (part := Index(tmp_path / f"part{number}")).build(shard, model=model)
        part.export(out := tmp_path / f"out{number}", format=format)
        wanted |= searchable(part.folder)
        report = merged.import_(out, model=model)
        assert (report.imported, report.compared) == (3, 3)
    assert merged.thumbnail(merged.search("a dog")[0].id)
    built = merged.build()
    assert (built.encoded, built.status.indexed, built.status.notices) == (0, 6, ())
    assert_same_vectors(merged, wanted)
    assert [len(group.paths) for group in merged.duplicates()] == [2] and merged.check().ok


def clip_folder(folder, parts):
    """As clip-retrieval writes it. Each part is its paths and their vectors."""
    for name in ("img_emb", "metadata"):
        (folder / name).mkdir(parents=True)
    for number, (paths, vectors) in enumerate(parts):
        np.save(folder / f"img_emb/img_emb_{number}.npy", np.asarray(vectors))
        table = pa.table({"image_path": list(paths), "caption": ["a photo"] * len(paths)})
        pq.write_table(table, folder / f"metadata/metadata_{number}.parquet")
    return folder


def test_relative_paths_and_bare_keys_and_vectors_of_any_length(made, tmp_path, model, monkeypatch):
    monkeypatch.chdir(made.photos.parent)
    vectors = [7 * made.vectors[str(path)] for path in made.paths[:2]]
    source = clip_folder(tmp_path / "clip", [([f"photos/{made.paths[0].name}", "000123"], vectors)])
    index = Index(tmp_path / "index")
    assert index.import_(source, model=model).compared == 1
    hits = index.search(vector=vectors[1])
    assert [(hit.path, hit.offline) for hit in hits] == [(source / "000123", True), (made.paths[0], False)]
    assert hits[0].score == pytest.approx(1, abs=1e-3) and index.build().status.offline == 1


def test_names_that_are_not_utf_8_videos_and_what_is_kept_out(tmp_path, photos, model):
    odd, private = photos / os.fsdecode(b"caf\xe9.jpg"), write_photos(photos, 1)[0]
    picture(9).save(odd)
    write_video(photos / "clip.mp4", (20, 21, 22))
    first, index = Index(tmp_path / "first"), Index(tmp_path / "second")
    first.build(photos, model=model, videos=True)
    first.export(tmp_path / "all.parquet", moments=True)
    index.quarantine_add(private)
    assert index.import_(tmp_path / "all.parquet").imported == 2
    assert index.build(photos).encoded == 0
    for wanted in (picture(9), picture(21)):
        ours, theirs = (one.search(like=wanted)[0] for one in (index, first))
        assert (ours.path, ours.at) == (theirs.path, theirs.at)
    assert index.show(photos / "clip.mp4").duration == first.show(photos / "clip.mp4").duration
    assert private not in [hit.path for hit in index.search("a dog")]


def cut(path):
    os.truncate(path, path.stat().st_size - 40)


def with_last_row(folder, change):
    vectors = np.load(path := folder / "img_emb/img_emb_1.npy")
    vectors[-1] = change
    np.save(path, vectors)


def of_another_model(folder):
    np.save(folder / "img_emb/img_emb_1.npy", np.random.default_rng(0).standard_normal((4, 64)))


def shorter(folder, numbers):
    for number in numbers:
        np.save(path := folder / f"img_emb/img_emb_{number}.npy", np.load(path)[:, :32])


def paths_of_the_last(folder, paths):
    pq.write_table(pa.table({"image_path": paths}), folder / "metadata/metadata_1.parquet")


FAULTS = {
    "Row 4 of .* not finite": lambda folder: with_last_row(folder, np.nan),
    "Row 4 of .* zeros": lambda folder: with_last_row(folder, 0),
    "img_emb_1.npy is cut short": lambda folder: cut(folder / "img_emb/img_emb_1.npy"),
    "metadata_1.parquet is cut short": lambda folder: cut(folder / "metadata/metadata_1.parquet"),
    "lacks its partner": lambda folder: (folder / "metadata/metadata_1.parquet").unlink(),
    "have 32 numbers, and those in": lambda folder: shorter(folder, [1]),
    "have 32 numbers, and those of": lambda folder: shorter(folder, [0, 1]),
    "has 4 rows, and .* has 1": lambda folder: paths_of_the_last(folder, ["a"]),
    "Row 2 of .* no file's path": lambda folder: paths_of_the_last(folder, ["a", None, "b", "c"]),
    "damaged": lambda folder: np.save(folder / "img_emb/img_emb_1.npy", np.array([{}], object)),
    "are not those of": of_another_model,
    "it has no img_emb": lambda folder: shutil.rmtree(folder / "img_emb"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_folder_is_refused_before_anything_is_written(made, tmp_path, model, fault):
    paths, vectors = list(made.vectors), np.array(list(made.vectors.values()), np.float16)
    source = clip_folder(tmp_path / "clip", [(paths[:4], vectors[:4]), (paths[4:], vectors[4:])])
    FAULTS[fault](source)
    with pytest.raises((PathError, ModelError), match=fault):
        Index(tmp_path / "index").import_(source, model=model)
    assert not (tmp_path / "index").exists()


def test_a_bad_table_or_another_model_leaves_the_index_as_it_was(made, tmp_path, model):
    index, source = Index(tmp_path / "index"), tmp_path / "bad.parquet"
    index.build(write_photos(tmp_path / "own", 1, first_seed=60)[0].parent, model=model)
    before, table = (index.folder / "index.db").read_bytes(), pq.read_table(made.sources["parquet"])
    place, rows = table.schema.get_field_index("vector"), table["vector"].to_pylist()
    tables = {
        "Row 8 of .* not finite": table.set_column(place, "vector", [[*rows[:7], [None] * 64]]),
        "Row 8 of .* has 3 numbers": table.set_column(place, "vector", [[*rows[:7], [1.0] * 3]]),
        "no lists of numbers": table.set_column(place, "vector", [["text"] * 8]),
        "no column vector": table.drop_columns("vector"),
        "other weights": table.replace_schema_metadata({"model": "another", "fingerprint": "0"}),
    }
    for words, bad in tables.items():
        pq.write_table(bad, source)
        with pytest.raises((PathError, ModelError), match=words):
            index.import_(source)
    flipped = bytearray(made.sources["parquet"].read_bytes())
    chunk = pq.read_metadata(made.sources["parquet"]).row_group(0).column(place)
    flipped[chunk.data_page_offset + chunk.total_compressed_size // 2] ^= 1
    source.write_bytes(flipped)
    with pytest.raises(PathError, match="damaged"):
        index.import_(source)
    cut(shutil.copy(made.sources["parquet"], source))
    for given, words in (
        (source, "cut short"),
        (made.paths[0], "no Parquet"),
        (tmp_path / "none", "not exist"),
    ):
        with pytest.raises(PathError, match=words):
            index.import_(given)
    with pytest.raises(ModelError, match="This index holds vectors of"):
        index.import_(made.sources["clip-retrieval"], model=tiny_model(1))
    assert (index.folder / "index.db").read_bytes() == before
    with pytest.raises(UsageError, match="Download"):
        index.import_("s3://bucket/all.parquet")
    with pytest.raises(UsageError, match="--model"):
        Index(tmp_path / "new").import_(made.sources["clip-retrieval"])
    with pytest.raises(ModelError, match="are not those of"):
        Index(tmp_path / "new").import_(made.sources["clip-retrieval"], model=tiny_model(1))


def test_keys_that_start_again_in_each_shard_all_come_and_only_once(tmp_path, model):
    vectors = np.random.default_rng(0).standard_normal((4, 64))
    source = clip_folder(tmp_path / "clip", [(["0", "1"], vectors[:2]), (["1", "0"], vectors[2:])])
    index = Index(tmp_path / "index")
    assert [index.import_(source, model=model).imported for _ in range(2)] == [4, 0]
    assert [index.search(vector=vector)[0].path.name for vector in vectors] == ["0", "1", "1~2", "0~2"]


def test_paths_that_are_not_found_have_no_digest_and_can_be_relocated(made, tmp_path, model):
    names = [f"photos/{os.path.basename(path)}" for path in made.vectors]
    source = clip_folder(tmp_path / "clip", [(names, list(made.vectors.values()))])
    index = Index(tmp_path / "index")
    assert f"8 relative paths. If they start from another folder: indexer relocate {source} FOLDER" in str(
        index.import_(source, model=model).notices
    )
    table = pq.read_table(index.export(tmp_path / "out.parquet").files[0])
    assert (table["digest"].null_count, table["width"].null_count) == (8, 8)
    assert Index(tmp_path / "third").import_(tmp_path / "out.parquet").imported == 8
    with pytest.raises(PathError, match="missing or different"):
        index.relocate(source, made.sources["clip-retrieval"])
    assert index.relocate(source, made.photos.parent).relocated == 8
    built = index.build()
    assert (built.encoded, built.status.indexed, built.status.offline) == (0, 8, 0)
    assert_same_vectors(index, made.vectors)


@pytest.mark.parametrize("format", ["parquet", "clip-retrieval"])
def test_an_index_in_full_quality_does_not_encode_them_either(made, tmp_path, photos, model, format):
    (index := Index(tmp_path / "index")).build(photos, model=model, full_quality=True)
    index.import_(made.sources[format])
    assert index.build(full_quality=True).encoded == 0
