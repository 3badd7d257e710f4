import contextlib
import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import indexer
from tests.support import warm
from tests.support.command import Command
from tests.support.models import tiny_model

REPOSITORY = Path(__file__).parents[1]
LONGEST_FIRST = ["docs", "cluster", "faults", "facts", "web", "search", "models", "encode", "decode"]

# Models are converted once for all tests and all runs, and never in the user's own folders.
os.environ["INDEXER_CACHE"] = str(
    REPOSITORY / ".pytest_cache" / f"indexer-cache{'-windows' * (os.name == 'nt')}"
)
os.environ["XDG_DATA_HOME"] = str(REPOSITORY / ".pytest_cache" / "indexer-data")
for name in ("INDEXER_INDEX", "INDEXER_MODEL", "CI"):  # CI=true would hide OpenVINO's telemetry.
    os.environ.pop(name, None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every child process compiles the package anew.

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    if sys.platform != "linux" or os.environ.get("COLD") or os.environ.get("LIKE_MACOS"):
        return
    warm.use_for_workers()
    if not hasattr(config, "workerinput"):  # xdist's workers share these.
        stack = contextlib.ExitStack()
        os.environ[warm.FOLDER_VARIABLE] = stack.enter_context(warm.servers())
        config.add_cleanup(stack.close)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The test modules import millions of objects, torch's among them, and none becomes garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """The folders with long files come first, so that no core idles at the end."""
    places = {REPOSITORY / "tests" / name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.parent, len(places)))


@pytest.fixture(autouse=True)
def _cold_where_marked(request, monkeypatch):
    if request.node.get_closest_marker("cold"):
        monkeypatch.delenv(warm.FOLDER_VARIABLE, raising=False)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    return (yield) + 1  # Many tests wait for a deadline, which would leave a core idle.


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The name of a tiny model, already converted."""
    name = tiny_model()
    folder = tmp_path_factory.mktemp("convert")
    indexer.Index(folder / "index").build(folder, model=name)
    return name


@pytest.fixture
def run(tmp_path, model):
    """The installed command, on a fresh index that uses the tiny model."""
    with Command(tmp_path / "index", model) as command:
        yield command


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    return folder


@pytest.fixture(scope="session")
def shared_data():
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real photos in ../shared/data")
    return folder
