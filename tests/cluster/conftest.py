from pathlib import Path

import pytest

from tests.support.cluster import Dask


@pytest.fixture(scope="session")
def fence(tmp_path_factory):
    return {
        "PYTHONPATH": str(Path(__file__).with_name("fence")),
        "FENCE_LOG": str(tmp_path_factory.mktemp("fence") / "outward.log"),
    }


@pytest.fixture
def run(run, fence):
    """Also checks that nothing, Dask's client included, has looked for an outward address."""
    run.environment |= fence
    yield run
    log = Path(fence["FENCE_LOG"])
    assert not log.exists(), log.read_text()


@pytest.fixture(scope="module")
def dask(tmp_path_factory, fence):
    """Its scheduler has no indexer, and needs none."""
    with Dask(tmp_path_factory.mktemp("dask"), env=fence, scheduler_env={"FENCE_HIDDEN": "indexer"}) as dask:
        yield dask


@pytest.fixture
def cluster(dask):
    """Two workers with Dask's default settings."""
    for _ in range(2 - len(dask.workers)):
        dask.start_worker()
    dask.wait_for_workers()
    return dask
