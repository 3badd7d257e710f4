import json
import pickle
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from indexer.models import canonical_name, find_model
from indexer.models.sources import local_files
from indexer.report.errors import ModelError, StorageError
from indexer.spec.frame import Frame
from indexer.workers import platform
from indexer.workers.worker import Worker
from tests.encode.support import prepare
from tests.support.models import write_tiny_model


@pytest.fixture
def folder(tmp_path, cache):
    write_tiny_model(tmp_path / "tiny")
    return tmp_path / "tiny"


def edit_config(folder, **preprocess):
    path = folder / "open_clip_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"preprocess_cfg": preprocess}))


def test_names_have_one_spelling(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert canonical_name("local-dir:./a/../b/") == f"local-dir:{tmp_path}/b"
    assert canonical_name("ViT-B-32/LAION2B-s34b-b79k") == "ViT-B-32/laion2b_s34b_b79k"


@pytest.mark.parametrize(
    "name", ["", "ViT-B-32", "local-dir:", "local-dir:a\0b", "hf-hub:", "hf-hub:../x", "a/b/c"]
)
def test_what_cannot_be_a_model_name_is_refused(name):
    with pytest.raises(ModelError):
        canonical_name(name)


def test_a_prepared_model_is_found_without_a_heavy_import(folder):
    name = f"local-dir:{folder}"
    assert find_model(name) is None
    model = prepare(name)
    assert (model.dimensions, model.frame, model.image_kind) == (64, Frame(32, 32), "plain")
    assert pickle.loads(pickle.dumps(model)) == find_model(name)
    script = (
        "import sys; from indexer.models import *; from indexer.encode.devices import resolve_devices;"
        "assert find_model(sys.argv[1]); resolve_devices('auto');"
        "assert not {'numpy', 'torch', 'openvino', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, name], check=True)


def test_the_fingerprint_follows_weights_and_preprocessing_and_not_the_folder(folder, tmp_path):
    original = prepare(f"local-dir:{folder}")
    moved, notices = shutil.copytree(folder, tmp_path / "moved"), []
    assert prepare(f"local-dir:{moved}", notices).fingerprint == original.fingerprint
    assert notices == []

    edit_config(moved, resize_mode="squash")
    assert find_model(f"local-dir:{moved}") is None
    squashed = prepare(f"local-dir:{moved}")
    assert squashed.frame.resize_mode == "squash"
    write_tiny_model(moved, seed=1)
    assert find_model(f"local-dir:{moved}") is None
    assert len({original.fingerprint, squashed.fingerprint, prepare(f"local-dir:{moved}").fingerprint}) == 3
    assert find_model(original.name) == original
    assert not squashed.folder.exists()


def test_any_damaged_file_in_the_cache_is_noticed_and_made_again(folder, cache):
    model = prepare(f"local-dir:{folder}")
    files = [*model.folder.iterdir(), *(cache / "models" / "names").iterdir()]
    assert len(files) >= 5
    for path in files:
        path.write_bytes(path.read_bytes()[:-1])
        assert find_model(model.name) is None
        assert prepare(model.name) == model


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("open_clip_model.safetensors", None, "holds no weights"),
        ("open_clip_model.safetensors", b"", "is damaged"),
        ("open_clip_model.safetensors", b"<html>Not found</html>", "is damaged"),
        ("open_clip_config.json", None, "has no open_clip_config.json"),
        ("open_clip_config.json", b"[", "cannot be read"),
        ("open_clip_config.json", b"{}", "no model_cfg"),
        ("open_clip_config.json", b'{"model_cfg": {"vision_cfg": 3}}', "cannot be loaded"),
    ],
)
def test_a_broken_folder_gets_one_clear_error_and_never_random_weights(folder, cache, file, content, words):
    (folder / file).unlink()
    if content is not None:
        (folder / file).write_bytes(content)
    with pytest.raises(ModelError, match=words) as caught:
        prepare(f"local-dir:{folder}")
    assert "\n" not in str(caught.value)
    assert not list(cache.rglob("*.partial"))


def test_weights_that_lack_a_layer_are_refused(folder):
    from safetensors.numpy import load_file, save_file

    tensors = load_file(folder / "open_clip_model.safetensors")
    del tensors["visual.proj"]
    save_file(tensors, folder / "open_clip_model.safetensors")
    with pytest.raises(ModelError, match="another architecture"):
        prepare(f"local-dir:{folder}")


def test_a_full_disk_is_named_and_leaves_nothing(folder, cache):
    import indexer.models.convert  # noqa: F401  (an import may write bytecode, which must not hit the limit)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(StorageError, match="INDEXER_CACHE"):
            prepare(f"local-dir:{folder}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in (cache / "models").iterdir()] in ([], ["lock"])
    assert prepare(f"local-dir:{folder}")


def test_a_conversion_that_was_killed_leaves_nothing_behind_the_next(folder, cache):
    name = f"local-dir:{folder}"
    child, deadline = Worker("indexer.models.prepare"), time.monotonic() + 120
    child.channel.send((name, None, False))
    while not list(cache.glob("models/*.partial")):
        assert platform.is_alive(child.pid) and time.monotonic() < deadline
        time.sleep(0.002)
    child.end()
    assert list(cache.rglob("*.partial"))
    assert find_model(name) is None
    assert prepare(name) == find_model(name)
    assert not list(cache.rglob("*.partial"))


def test_two_at_once_convert_once(folder):
    from indexer.models.prepare import _convert

    notices = []  # Below `prepare`, whose silencing of the libraries is for one thread a process.
    with ThreadPoolExecutor(2) as pool:
        models = list(
            pool.map(lambda _: _convert("name", local_files(f"local-dir:{folder}"), notices.append), range(2))
        )
    assert models[0] == models[1]
    assert sum(notice.startswith("Converting") for notice in notices) == 1


def test_the_fingerprint_that_indexes_have_stored_never_changes(tmp_path):
    config = {"model_cfg": {"embed_dim": 8, "text_cfg": {"hf_tokenizer_name": "t"}}}
    (tmp_path / "open_clip_config.json").write_text(json.dumps(config))
    (tmp_path / "open_clip_model.safetensors").write_text("weights")
    for name in ("tokenizer.json", "vocab.txt", "merges.txt"):
        (tmp_path / name).write_text(name)
    assert local_files(f"local-dir:{tmp_path}").fingerprint() == "5ae4d12fef428b8e612c63dea0fe7c66"
