"""The Python API, which the commands are a skin on."""

import dataclasses
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import indexer
from tests.support.pictures import write_photos

SCRIPT = """
import sys
from indexer import Index

index = Index()
report = index.build("~/photos")
hits = index.search("a dog on a beach", top=2)
print(report.encoded, len(hits), "torch" in sys.modules)
"""


def test_a_script_without_a_main_guard_works_and_only_it_prints(run, photos, tmp_path):
    write_photos(photos, 3)
    (tmp_path / "script.py").write_text(SCRIPT)
    (photos / "socket.py").write_text("raise SystemExit('imported from the working folder')")
    environment = run.environment | {"HOME": str(tmp_path)}
    command = [sys.executable, tmp_path / "script.py"]
    done = subprocess.run(command, env=environment, cwd=photos, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("3 2 False\n", "")


def test_a_thread_can_build_and_gets_progress_and_frozen_results(photos, tmp_path, model, capfd):
    paths = write_photos(photos, 3)
    index, updates = indexer.Index(tmp_path / "index"), []
    with ThreadPoolExecutor() as pool:
        options = {"model": model, "exclude": paths[2], "progress": updates.append}
        report = pool.submit(index.build, photos, **options).result()
    assert (updates[-1].done, updates[-1].total, updates[-1].scanning) == (2, 2, False)
    assert report.status == index.status() and report.status.roots[0].path == photos
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.encoded = 0

    assert index.quarantine_add(paths[0]).added == 1
    with pytest.raises(indexer.StrictError) as strict:
        index.build(strict=True)
    assert pickle.loads(pickle.dumps(strict.value)).report.status.quarantined == 1
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 1.5},
        {"memory": -1},
        {"file_timeout": "long"},
        {"exclude": "a/\0/b"},
        {"batch_size": 10**9},
    ],
    ids=str,
)
def test_a_bad_option_raises_a_usage_error(photos, tmp_path, options):
    with pytest.raises(indexer.UsageError):
        indexer.Index(tmp_path / "index").build(photos, **options)


def test_the_public_names_all_exist_and_errors_share_one_base():
    public = {name: getattr(indexer, name) for name in indexer.__all__}
    errors = [value for name, value in public.items() if name.endswith("Error")]
    assert errors and all(issubclass(error, indexer.IndexerError) for error in errors)
