"""An object store, well and failing. No failure of the store costs a photo."""

import io
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from indexer import Index, PathError
from tests.export.test_webdataset import read as read_samples
from tests.indexing.spying import counts
from tests.support import shards
from tests.support.library import searchable
from tests.support.store import Store


@pytest.fixture(scope="module")
def server():
    with Store() as server:
        yield server


@pytest.fixture
def store(server, monkeypatch):
    server.fault, server.page_size = lambda _: None, 3
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server


def test_objects_and_shards_give_their_files_vectors_though_first_tries_fail(store, tmp_path, photos, model):
    members, index, tries = shards.samples(range(14)), Index(tmp_path / "index"), Counter()
    archives = [
        shards.write_tar(photos / "a.tar", members[5:8]),
        shards.write_zip(photos / "b.zip", members[8:11]),
        shards.write_table(photos / "c.parquet", shards.as_hugging_face(members[11:])),
    ]
    for name, data in members[:5]:
        (photos / name).write_bytes(data)
    objects = [(f"set/{path.name}", path.read_bytes()) for path in photos.iterdir()]
    store.fill("well", [*objects, ("set/", b""), ("set/empty.jpg", b""), ("set-2/other.jpg", b"")])
    faults = dict(zip(dict(members), ["SlowDown", "InternalError", "cut", "stall"], strict=False))

    def at_first(path):
        tries[path] += 1
        return faults.get(path.rpartition("/")[2]) if tries[path] == 1 else None

    store.fault = at_first
    report = index.build("s3://well/set", archives=True, model=model, file_timeout=4)
    assert report.encoded == 14 and all(tries[f"/well/set/{name}"] == 2 for name in faults)
    assert [(str(file.path), file.reason) for file in index.quarantine_list()] == [
        ("s3://well/set/empty.jpg", "corrupt")
    ]
    plain = Index(tmp_path / "plain")
    plain.build(photos, archives=True, model=model)
    found, expected = searchable(index.folder), searchable(plain.folder)
    for path, vector in expected.items():
        assert np.allclose(found[path.replace(str(photos), "s3://well/set")], vector, atol=2e-3)
    for url in ("s3://well/set/000004.jpg", "s3://well/set/a.tar/000006.jpg"):
        [hit] = index.search(like=url, in_="s3://well/set", top=1)
        assert str(hit.path) == url and Image.open(io.BytesIO(index.thumbnail(hit.id))).size == (96, 64)

    store.fill("well", [("set/000000.jpg", shards.jpeg(100))])
    store.ask("DELETE", f"/well/set/{archives[1].name}")
    store.requests.clear()
    report = index.build()
    assert (report.encoded, report.removed, store.reads()) == (1, 3, ["/well/set/000000.jpg"])
    with pytest.raises(PathError, match="no object lies below it"):
        index.build("s3://well/set", "s3://well/set/000000.jpg")
    assert index.status().roots == report.status.roots


def test_expired_keys_and_throttling_quarantine_and_delete_nothing(store, tmp_path, model, monkeypatch):
    index = Index(tmp_path / "index")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    store.fill("failing", shards.samples(range(12)))
    with pytest.raises(PathError, match="NoSuchBucket"):
        index.build("s3://mistyped/{0..3}.tar", model=model)
    assert index.status().roots == ()

    def expiring(path):
        if "000006" in path:
            store.fault = lambda _: "ExpiredToken"
        return "AccessDenied" if path == "/failing/000001.jpg" else None

    store.fault, notices = expiring, []
    with pytest.raises(PathError, match="is offline"):
        index.build(
            "s3://failing", prune=True, workers=1, progress=lambda now: notices.append(now.notice or "")
        )
    assert "ExpiredToken" in "".join(notices) and counts(index.status()) == {"offline": 12}
    assert index.history()[0].outcome == "failed" and index.history()[0].removed == 0

    store.fault = lambda path: {"/failing/000001.jpg": "AccessDenied", "/failing/000010.jpg": "SlowDown"}.get(
        path
    )
    assert counts(index.build().status) == {"indexed": 10, "pending": 1, "quarantined": 1}
    assert [(file.path.name, file.reason) for file in index.quarantine_list()] == [
        ("000001.jpg", "unreadable")
    ]
    store.fault = lambda path: "SlowDown" if "continuation-token" in path else None
    assert counts(index.build().status) == {"offline": 12}
    store.fault = lambda _: None
    assert counts(index.build(files_from=["s3://failing/000001.jpg"]).status)["indexed"] == 12


def test_real_photos_give_the_same_vectors_from_every_source(store, run, tmp_path, shared_data):
    folder = shared_data / "labelled"
    members = [(path.name, path.read_bytes()) for path in sorted(folder.glob("*.JPEG"))]
    store.fill("labelled", members)
    store.page_size, run.environment = 64, run.environment | store.environment
    sources = [
        folder,
        shards.write_tar(tmp_path / "a.tar", members),
        shards.write_zip(tmp_path / "a.zip", members),
        shards.write_table(tmp_path / "a.parquet", shards.as_hugging_face(members), row_group_size=100),
        "s3://labelled",
    ]
    found = []
    for number, source in enumerate(sources):
        run("build", source, "--index", tmp_path / f"{number}")
        Index(tmp_path / f"{number}").export(tmp_path / "out.parquet")
        found.append(pq.read_table(tmp_path / "out.parquet").sort_by("digest").to_pydict())
    assert len(members) == len(found[0]["digest"]) == 200
    for table in found[1:]:
        assert table["digest"] == found[0]["digest"]
        assert np.allclose(table["vector"], found[0]["vector"], atol=2e-3)


def test_without_keys_requests_are_anonymous_and_no_instance_role_is_asked_for(store, run):
    """The role's address is this test's own server, which notes every request."""
    store.fill("public", [])
    store.fault = lambda _: "AccessDenied"
    store.requests.clear()
    absent = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED")
    kept = {name: value for name, value in run.environment.items() if not name.startswith("AWS_")}
    run.environment = kept | {name: value for name, value in store.environment.items() if name not in absent}
    assert run.environment["AWS_EC2_METADATA_SERVICE_ENDPOINT"].startswith("http://127.0.0.1:")
    assert "no keys were found" in run("build", "s3://public", expect=1).stderr
    assert store.requests and all(path.startswith("/public") for path in store.requests)


def test_an_index_follows_its_files_into_a_store_and_back(store, tmp_path, photos, model):
    members, index = shards.samples(range(4)), Index(tmp_path / "index")
    shards.write_tar(photos / "a.tar", members[:2])
    for name, data in members[2:]:
        (photos / name).write_bytes(data)
    index.build(photos, archives=True, model=model)
    store.fill("moved", [(f"set/{path.name}", path.read_bytes()) for path in photos.iterdir()])
    with pytest.raises(PathError, match="does not hold"):
        index.relocate(photos, "s3://moved/other")
    for number, (old, new) in enumerate([(photos, "s3://moved/set"), ("s3://moved/set", photos)]):
        assert index.relocate(old, new).differing == 0
        report = index.build()
        assert (report.encoded, report.removed, counts(report.status)) == (0, 0, {"indexed": 4})
        hits = index.search(in_=new, copy_to=tmp_path / str(number))
        assert sorted((hit.collected.name, hit.collected.read_bytes()) for hit in hits) == members


def test_a_prefix_with_none_of_its_objects_left_keeps_their_photos_offline(store, tmp_path, model):
    index, members = Index(tmp_path / "index"), shards.samples(range(3))
    store.fill("turns", members[:2])
    index.build("s3://turns", model=model)
    for name, _ in members[:2]:
        store.ask("DELETE", f"/turns/{name}")
    store.fill("turns", members[2:])
    assert counts(index.build().status) == {"indexed": 1, "offline": 2}
    assert counts(index.build("s3://turns", prune=True).status) == {"indexed": 1}


def test_a_bucket_whose_requester_pays_is_read_only_with_consent(store, run):
    store.fill("paid", shards.samples([1]))
    store.fault = lambda _: None if store.payer == "requester" else "AccessDenied"
    refusal = run("build", "s3://paid", env=store.environment, expect=1).stderr
    assert "AWS_REQUEST_PAYER=requester" in refusal
    agreed = store.environment | {"AWS_REQUEST_PAYER": "requester"}
    assert run.json("build", "s3://paid", env=agreed)["encoded"] == 1


def test_an_mfa_code_is_asked_for_once(store, tmp_path, model, monkeypatch):
    store.fill("guarded", shards.samples(range(4)))
    (tmp_path / "config").write_text(
        "[profile base]\naws_access_key_id = test\naws_secret_access_key = test\n"
        "[profile role]\nsource_profile = base\nrole_arn = arn:aws:iam::123456789012:role/reader\n"
        "mfa_serial = arn:aws:iam::123456789012:mfa/ann\n"
    )
    for name, value in {
        "HOME": tmp_path,
        "AWS_CONFIG_FILE": tmp_path / "config",
        "AWS_PROFILE": "role",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    codes = ["123456"]
    monkeypatch.setattr("getpass.getpass", lambda _: codes.pop())
    index = Index(tmp_path / "index")
    assert index.build("s3://guarded", model=model, workers=2).encoded == 4
    assert index.build().status.offline == 0
    assert sum("TokenCode=123456" in request for request in store.requests) == 1


def test_a_shard_is_downloaded_once_and_its_samples_can_be_exported(store, tmp_path, photos, model):
    index, pictures = Index(tmp_path / "index"), shards.samples(range(90))
    captioned = [
        part for name, data in pictures for part in ((name, data), (name[:-3] + "txt", b"a caption"))
    ]
    archives = [
        shards.write_tar(photos / "a.tar", captioned[:20]),
        shards.write_zip(photos / "b.zip", captioned[20:40]),
        shards.write_table(photos / "c.parquet", shards.as_hugging_face(pictures[20:50])),
        *(
            shards.write_tar(photos / f"d{n}.tar", pictures[n : n + 1]) for n in range(50, 89)
        ),  # Over the spool's room.
    ]
    store.fill("once", [*((path.name, path.read_bytes()) for path in archives), *captioned[-2:]])
    assert index.build("s3://once", archives=True, model=model, workers=2).encoded == 90
    assert {
        path: store.sent[f"/once/{path.name}"] / path.stat().st_size for path in archives
    } == dict.fromkeys(archives, 1)
    assert len(index.search(text_="caption", top=99)) == 21 and not (index.folder / "spool").exists()
    written = read_samples(index.export(tmp_path / "out", format="webdataset").files[0].parent)
    assert sorted(sample["jpg"] for sample in written) == sorted(data for _, data in pictures)
    assert sum(sample.get("txt") == b"a caption" for sample in written) == 21
