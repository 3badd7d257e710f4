"""Nothing is written under a name that promises something else, and a full disk gets a sentence."""

import errno
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from indexer import Index, UsageError
from indexer.export import destination
from tests.support.command import EXECUTABLE
from tests.support.pictures import write_photos


@pytest.fixture(scope="module")
def index(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("destination")
    first, *_ = write_photos(folder / "photos", 40)
    for number in range(2100):  # More rows than one page, so that a failure leaves a query half read.
        first.with_name(f"copy{number}.jpg").write_bytes(first.read_bytes())
    (index := Index(folder / "index")).build(folder / "photos", model=model)
    return index


@pytest.mark.parametrize("name", ["x.csv", "x.NPY", "x.tar", "x.json", "x.tar.gz", "x.npz.gz", "x.h5"])
def test_a_name_of_another_format_is_refused_unless_the_format_is_given(index, tmp_path, name):
    with pytest.raises(UsageError, match="--format"):
        index.export(tmp_path / name)
    assert os.listdir(tmp_path) == []
    index.export(tmp_path / name, format="npz")
    assert zipfile.is_zipfile(tmp_path / name)


@pytest.mark.parametrize("name", ["vectors", "photos.2024", "my.photos.npz"])
def test_a_name_that_promises_nothing_else_gets_npz(index, tmp_path, name):
    assert index.export(tmp_path / name).format == "npz"


@pytest.mark.parametrize("url", ["s3://bucket/x", "gs://bucket/x", "https://store.test/x"])
def test_a_url_is_never_taken_for_a_folder(index, tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INDEXER_INDEX", url)
    for write in (
        lambda: index.export(f"{url}.npz"),
        lambda: index.export(url, format="parquet"),
        lambda: index.backup(url),
        lambda: index.search("a cat", sheet=f"{url}.jpg"),
        lambda: index.search("a cat", copy_to=url),
        lambda: Index(url).status(),
        lambda: Index().status(),
    ):
        with pytest.raises(UsageError, match="is a URL"):
            write()
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "words",
    [
        "export x.npz",
        "export x.parquet",
        "export x.faiss",
        "export x --format clip-retrieval",
        "backup x",
        "search cat -n 40 --sheet x.png",
    ],
)
def test_a_full_disk_gets_a_sentence_and_keeps_nothing(index, tmp_path, words):
    script = 'mount -t tmpfs -o size=12k none "$0" && cd "$0" && { "$@"; echo $? $(ls -A); }'
    small_disk = ["unshare", "-rm", "sh", "-c", script, tmp_path]
    if subprocess.run(["env", *small_disk, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own")
    command = [*small_disk, EXECUTABLE, *words.split(), "--index", index.folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "1\n"
    assert done.stderr.startswith("Error: Cannot write") and done.stderr.count("\n") == 1
    assert "Free some space" in done.stderr


def test_a_closed_folder_is_not_called_full():
    refusal = PermissionError(errno.EACCES, "refused")
    assert str(destination.cannot_write(Path("x"), refusal)).endswith("that this user can write to.")
