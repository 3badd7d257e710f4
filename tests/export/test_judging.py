"""Labels and captions are judged by the stored vectors. The pictures are gone by then."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from indexer import Index, UsageError
from indexer.export.captions import TorchTexts
from indexer.search.encoders import Encoders
from indexer.store import database, models
from tests.support import shards

CAPTIONS = ["a dog", "two red cars on a road", None, "a dog", "Zoë's boat"]
LABELS = ["a cat", "a dog", "a boat", "snow"]


@pytest.fixture(scope="module")
def index(tmp_path_factory, model):
    folder, index = tmp_path_factory.mktemp("set"), Index(tmp_path_factory.mktemp("index"))
    texts = [(f"{number:06}.txt", text.encode()) for number, text in enumerate(CAPTIONS) if text]
    shard = shards.write_tar(folder / "a.tar", [*shards.samples(range(5)), *texts])
    index.build(folder, archives=True, model=model)
    shard.unlink()
    return index


@pytest.fixture(scope="module")
def vectors(index, tmp_path_factory):
    return np.load(index.export(tmp_path_factory.mktemp("out") / "all.npz").files[0])["vectors"]


def test_each_picture_gets_its_nearest_label(index, vectors, run, tmp_path):
    scores = vectors @ index.embed(texts=LABELS).T
    found = index.classify(LABELS)
    assert [each.label for each in found] == [LABELS[best] for best in scores.argmax(1)]
    assert np.allclose([each.score for each in found], scores.max(1), atol=1e-5)
    (tmp_path / "labels").write_bytes("\r\n\r\n".join(LABELS).encode("utf-8-sig"))
    arguments = "classify", "--labels", tmp_path / "labels", "--index", index.folder, "--text", "dog"
    printed = json.loads(run(*arguments, "--json").stdout)
    assert [(row["path"], row["label"]) for row in printed] == [
        (str(found[n].path), found[n].label) for n in (0, 3)
    ]
    assert "Wrote 2 rows" in run(*arguments, "--out", tmp_path / "out.parquet").stdout
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == printed
    assert index.classify(LABELS, out=tmp_path / "out.parquet").rows == 5
    with pytest.raises(UsageError, match="two labels"):
        index.classify(["a cat", " a\xa0cat ", ""])
    (tmp_path / "labels").write_bytes("a cat\nun café\n".encode("cp1252"))
    with pytest.raises(UsageError, match="not in UTF-8"):
        index.classify(tmp_path / "labels")


def test_a_caption_is_scored_against_its_own_picture(index, vectors, tmp_path):
    seen = []
    report = index.export(tmp_path / "out.parquet", with_="caption_score", device="cpu", progress=seen.append)
    expected = [text and pytest.approx(index.embed(texts=text)[0] @ vector, abs=1e-5)
                for text, vector in zip(CAPTIONS, vectors, strict=True)]  # fmt: skip
    assert pq.read_table(tmp_path / "out.parquet")["caption_score"].to_pylist() == expected
    assert (seen[-1].done, seen[-1].total) == (5, 5) and "null for 1 picture" in report.notices[-1]
    with pytest.raises(UsageError, match="has a caption"):
        index.export(tmp_path / "out.parquet", with_="caption_score", name="000002")
    with pytest.raises(UsageError, match="Use parquet"):
        index.export(tmp_path / "out.npz", with_="caption_score")


def test_the_process_for_a_gpu_gives_the_vectors_of_a_search(index):
    with database.snapshot(index.folder) as db:
        on_torch = TorchTexts(Encoders(models.get(db, "active")).model, ["cpu"])
    assert np.allclose(on_torch(LABELS), index.embed(texts=LABELS), atol=1e-4)
