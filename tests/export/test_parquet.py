"""The one table that joins to a dataset's labels."""

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from blake3 import blake3

from indexer import Index, PathError
from tests.support import shards


def test_the_table_joins_to_labels_by_key_and_names_its_model(run, tmp_path, photos, model):
    members, out = shards.samples(range(4)), tmp_path / "out.parquet"
    tar = shards.write_tar(
        photos / "a.tar", [("cats/000.left.jpg", members[0][1]), ("cats/000.txt", b"a cat")]
    )
    shards.write_table(photos / "b.parquet", shards.as_img2dataset(members[1:2]))
    shards.write_table(photos / "c.parquet", shards.as_hugging_face(members[2:3]))
    (photos / "d.jpg").write_bytes(members[3][1])
    run("build", photos, "--archives")
    assert run.json("export", out).items() >= {"format": "parquet", "rows": 4}.items()

    frame = pandas.read_parquet(out)
    ours = "path digest width height taken offline vector key sharpness shard row"
    assert " ".join(frame) == f"{ours} txt field_key status error_message"
    assert frame.attrs["model"] == model == pq.read_schema(out).metadata[b"model"].decode()
    assert pq.read_schema(out).field("vector").type == pa.list_(pa.float32(), 64)
    labels = pandas.DataFrame({"key": ["cats/000", "000001", "000002.jpg"], "label": range(3)})
    joined = frame.merge(labels, on="key").sort_values("label")
    assert list(joined.digest) == [blake3(data).hexdigest() for _, data in members[:3]]
    assert frame.key.isna().sum() == 1 and set(zip(frame.width, frame.height, strict=True)) == {(96, 64)}
    expected = run.vectors()
    assert all((row.vector == expected[row.path]).all() for row in frame.itertuples())

    index = Index(run.index)
    assert index.export(out, in_=tar).rows == 1
    assert pq.read_table(out)["path"].to_pylist() == [f"{tar}/cats/000.left.jpg"]
    before = (photos / "b.parquet").read_bytes()
    with pytest.raises(PathError):  # A dataset's own table is no earlier export.
        index.export(photos / "b.parquet")
    assert (photos / "b.parquet").read_bytes() == before
