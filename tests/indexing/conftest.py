import shutil
import subprocess

import pytest

from tests.indexing.spying import Spied


@pytest.fixture
def index(tmp_path, model, monkeypatch):
    """A fresh index that uses the tiny model, and whose builds can be spied on."""
    monkeypatch.setenv("INDEXER_MODEL", model)
    monkeypatch.setenv("INDEXER_INDEX", str(tmp_path / "index"))
    return Spied(tmp_path)


@pytest.fixture
def inside():
    """The pid of a process whose mounts are the test's own."""
    if not shutil.which("nsenter") or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs permission to make a mount namespace")
    command = ["unshare", "-m", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield holder.pid
