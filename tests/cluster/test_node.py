import pytest

from indexer.cluster import node
from indexer.cluster.messages import Member
from indexer.report.units import GB


@pytest.mark.parametrize(
    ("threads", "host_threads", "limit", "group_free", "expected"),
    [
        pytest.param(16, 16, 64, 48, (16, 48), id="alone on its host"),
        pytest.param(16, 32, 64, 48, (8, 24), id="two that Dask promises the whole host"),
        pytest.param(16, 32, 64, 8, (8, 4), id="two in one container"),
        pytest.param(4, 16, 16, 48, (4, 12), id="one of four, with less free than promised"),
        pytest.param(4, 16, 8, 8, (4, 8), id="a Slurm job in its own cgroup"),
        pytest.param(16, 16, 0, 48, (16, 48), id="no memory limit"),
    ],
)
def test_nodes_of_one_host_share_it(threads, host_threads, limit, group_free, expected):
    member = Member("", "", "", "", threads, host_threads, limit * GB)
    cores, memory = node.portion(member, host_cores=16, host_free=48 * GB, group_free=group_free * GB)
    assert (cores, memory / GB) == expected
