import json
import os
import subprocess
import sys
import tracemalloc

import faiss
import numpy as np
import pyarrow.parquet as pq
import pytest

from indexer import Index, PathError, UsageError
from indexer.export import clip_retrieval
from indexer.store.writer import open_writer
from tests.support.pictures import write_photo
from tests.support.synthetic_index import library

FORMATS = ["npz", "faiss", "clip-retrieval"]


def read_back(format, out):
    """Paths and vectors, through the library that is meant to read them."""
    if format == "npz":
        with np.load(out, allow_pickle=False) as arrays:
            return arrays["paths"].tolist(), arrays["vectors"]
    if format == "faiss":
        index = faiss.read_index(str(out))
        assert index.metric_type == faiss.METRIC_INNER_PRODUCT
        return json.loads(out.with_name(f"{out.name}.paths.json").read_text()), index.reconstruct_n()
    rows = [row for path in sorted(out.glob("metadata/*")) for row in pq.read_table(path).to_pylist()]
    paths = [os.fsdecode(row["image_path_bytes"] or row["image_path"]) for row in rows]
    return paths, np.concatenate([np.load(path) for path in sorted(out.glob("img_emb/*"))])


def fill(folder, names, dimensions=8):
    vectors = np.random.default_rng(len(names)).standard_normal((len(names), dimensions))
    with library(folder, dimensions) as index:
        for name, vector in zip(names, vectors, strict=True):
            index.file(name, index.content(vector))
    return Index(folder), dict(zip(names, vectors / np.linalg.norm(vectors, axis=1)[:, None], strict=True))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    names = [f"/photos/{number % 7}/{number}.jpg" for number in range(21_000)]
    names += [os.fsdecode(b"/caf\xe9/\xff.jpg"), '/a/line\nbreak "📷".jpg']
    return fill(tmp_path_factory.mktemp("large"), names, 256)


@pytest.mark.parametrize("format", FORMATS)
def test_every_path_comes_back_with_its_own_vector_in_bounded_memory(large, tmp_path, format, monkeypatch):
    index, expected = large
    monkeypatch.setattr(clip_retrieval, "SHARD_PAGES", 1)  # Eleven shards, whose names must still sort.
    tracemalloc.start()
    report = index.export(tmp_path / "out", format=format)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    paths, vectors = read_back(format, tmp_path / "out")
    assert (sorted(paths), report.rows, report.dimensions) == (sorted(expected), len(expected), 256)
    assert np.abs(vectors - [expected[path] for path in paths]).max() < 1e-3
    assert peak < len(expected) * 256 * 4 * 0.75
    assert set(report.files) == set(tmp_path.iterdir())


@pytest.mark.parametrize("format", FORMATS)
def test_an_earlier_export_is_replaced_whole_or_not_at_all(large, tmp_path, format):
    (folder := tmp_path / "exports").mkdir()
    small, _ = fill(tmp_path / "small", ["/only.jpg"])
    small.export(folder / "out", format=format)
    before = contents(folder)
    script = """
import resource, signal, sys, indexer
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[4]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
indexer.Index(sys.argv[1]).export(sys.argv[2], format=sys.argv[3])
"""
    command = [sys.executable, "-c", script, large[0].folder, folder / "out", format]
    full = subprocess.run([*command, "SIG_IGN"], capture_output=True, text=True)
    assert f"StorageError: Cannot write {folder / 'out'}" in full.stderr
    assert contents(folder) == before
    assert subprocess.run([*command, "SIG_DFL"]).returncode < 0
    assert contents(folder).items() > before.items()
    other, _ = fill(tmp_path / "other", ["/a.jpg", "/b.jpg"])
    other.export(folder / "out", format=format)
    assert read_back(format, folder / "out")[0] == ["/a.jpg", "/b.jpg"]
    assert contents(folder).keys() == before.keys()


def test_a_folder_is_also_replaced_where_the_system_cannot_exchange_two(tmp_path, monkeypatch):
    monkeypatch.setattr("indexer.export.destination._exchange", lambda *_: False)
    for name in "ab":
        fill(tmp_path / name, [f"/{name}.jpg"])[0].export(tmp_path / "out", format="clip-retrieval")
    assert read_back("clip-retrieval", tmp_path / "out")[0] == ["/b.jpg"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "out"]


@pytest.mark.parametrize("format", FORMATS)
def test_nothing_but_an_earlier_export_is_overwritten(tmp_path, photos, format):
    index, _ = fill(tmp_path / "index", ["/a.jpg"])
    photo = write_photo(photos / "a.jpg", 1)
    (tmp_path / "link").symlink_to(photo)
    np.savez(tmp_path / "mine.npz", paths=[1])
    index.export(tmp_path / "extended", format="clip-retrieval")
    (tmp_path / "extended" / "knn.index").write_text("hours of work")
    (tmp_path / "theirs" / "img_emb").mkdir(parents=True)
    np.save(tmp_path / "theirs" / "img_emb" / "img_emb_0.npy", [1])
    os.mkfifo(tmp_path / "fifo")
    before = contents(tmp_path)
    for name in ("photos/a.jpg", "photos", "link", "mine.npz", "extended", "theirs", "fifo", "absent/out"):
        with pytest.raises(PathError):
            index.export(tmp_path / name, format=format)
    for name in ("", "index.db", "index.db-wal", "lock", "segments"):
        with pytest.raises(PathError, match="belongs to the index"):
            index.export(index.folder / name, format=format)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("format", FORMATS)
def test_rows_are_the_indexed_and_offline_files(tmp_path, format):
    with library(tmp_path / "index") as index:
        pass
    assert Index(index.folder).export(tmp_path / "out", format=format).rows == 0
    assert read_back(format, tmp_path / "out")[1].shape == (0, 8)
    with library(tmp_path / "mixed") as index:
        shared, _orphan = index.content(np.ones(8)), index.content(np.eye(8)[0])
        index.file("/a/indexed", shared)
        index.file("/b/offline", shared, offline=True)
        for file in (index.file("/a/changed", shared), index.file("/a/new", None)):
            index.db.execute("INSERT INTO jobs (file_id) VALUES (?)", (file,))
    Index(index.folder).export(tmp_path / "out", format=format)
    assert read_back(format, tmp_path / "out")[0] == ["/a/indexed", "/b/offline"]


def test_an_index_without_a_model_exports_no_rows(tmp_path):
    with open_writer(tmp_path / "index", create=True):
        Index(tmp_path / "index").export(tmp_path / "out.npz")
    assert read_back("npz", tmp_path / "out.npz")[0] == []


@pytest.mark.parametrize("format", FORMATS)
def test_a_long_name_with_brackets_is_an_ordinary_one(tmp_path, format):
    index, _ = fill(tmp_path / "index", ["/a.jpg"])
    for _ in range(2):
        index.export(out := tmp_path / f"[{'long ' * 40}]", format=format)
        assert read_back(format, out)[0] == ["/a.jpg"]


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(UsageError, match="npz, parquet, faiss, clip-retrieval or webdataset"):
        Index(tmp_path).export(tmp_path / "out", format="csv")
