import shutil
import sys

import pytest

from tests.support.library import Library
from tests.support.sabotage import FailingDisk, Sabotage

collect_ignore_glob = [] if sys.platform == "linux" else ["*"]  # Leases, /proc and LD_PRELOAD.


@pytest.fixture(scope="session")
def library(tmp_path_factory, model):
    return Library(tmp_path_factory.mktemp("library"), model)


@pytest.fixture
def built(run, library):
    """`run`, with the library already indexed."""
    shutil.copytree(library.calm_index, run.index)
    return run


@pytest.fixture
def sabotage(tmp_path):
    return Sabotage(tmp_path / "sabotage")


@pytest.fixture(scope="session")
def disk(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler, to make the disk fail")
    with FailingDisk(tmp_path_factory.mktemp("disk")) as disk:
        yield disk
