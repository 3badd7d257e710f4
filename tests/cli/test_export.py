import json
import shutil

import faiss
import numpy as np
import pyarrow.parquet as pq

from indexer import Index
from tests.support.pictures import write_photo, write_photos


def test_each_format_holds_the_same_rows(run, photos, tmp_path):
    paths = list(map(str, [*write_photos(photos, 3), write_photo(tmp_path / "unplugged" / "a.jpg", 9)]))
    run("build", photos, tmp_path / "unplugged")
    shutil.rmtree(tmp_path / "unplugged")
    run("build")

    assert f"Wrote 4 rows to {tmp_path / 'out.npz'}" in run("export", "out.npz", cwd=tmp_path).stdout
    with np.load(tmp_path / "out.npz", allow_pickle=False) as arrays:
        assert (arrays["paths"].tolist(), arrays["offline"].tolist()) == (paths, [False, False, False, True])
        vectors = arrays["vectors"]
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)

    report = run.json("export", tmp_path / "out.faiss", "--format", "faiss")
    assert (report["format"], report["rows"], report["dimensions"]) == ("faiss", 4, 64)
    assert faiss.read_index(report["files"][0]).search(vectors, 1)[1].ravel().tolist() == [0, 1, 2, 3]
    assert json.loads((tmp_path / "out.faiss.paths.json").read_text()) == paths

    run("export", tmp_path / "out", "--format", "clip-retrieval")
    assert pq.read_table(tmp_path / "out/metadata/metadata_0.parquet")["image_path"].to_pylist() == paths
    assert np.allclose(np.load(tmp_path / "out/img_emb/img_emb_0.npy"), vectors, atol=1e-3)

    assert "left alone" in run.json("export", paths[0], "--format", "npz", expect=1)["message"]


def test_an_export_needs_an_index_and_a_known_format(run, tmp_path):
    assert run.json("export", tmp_path / "out.npz", expect=1)["error"] == "no-index"
    assert run.json("export", tmp_path / "out.npz", "--format", "csv", expect=2)["error"] == "usage"
    assert not list(tmp_path.iterdir())


def test_a_known_extension_chooses_the_format_unless_one_is_given(run, photos, tmp_path):
    write_photos(photos, 2)
    run("build", photos)
    run("export", tmp_path / "a.faiss")
    Index(run.index).export(tmp_path / "b.INDEX")
    assert [faiss.read_index(str(tmp_path / name)).ntotal for name in ("a.faiss", "b.INDEX")] == [2, 2]
    run("export", tmp_path / "c.faiss", "--format", "npz")
    assert "Its format is npz" in run("export", tmp_path / "d").stderr
    for name in ("c.faiss", "d"):
        with np.load(tmp_path / name) as arrays:
            assert len(arrays["paths"]) == 2


def test_copying_hits_with_one_name_loses_none(run, photos, tmp_path):
    names = ["2023/IMG_1.jpg", "2024/IMG_1.jpg", "it's/-a\nb\\n.jpg"]
    paths = [write_photo(photos / name, seed) for seed, name in enumerate(names)]
    run("build", photos)
    run("search", "birthday cake", "-n", 50, "--stack", "--copy-to", tmp_path / "cakes")
    copies = [path.read_bytes() for path in (tmp_path / "cakes").rglob("*.jpg")]
    assert sorted(copies) == sorted(path.read_bytes() for path in paths)
