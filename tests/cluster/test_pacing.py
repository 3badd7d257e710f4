import pytest

from indexer.cluster import pacing
from indexer.cluster.messages import Member
from indexer.units import GB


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
    cores, memory = pacing.portion(member, host_cores=16, host_free=48 * GB, group_free=group_free * GB)
    assert (cores, memory / GB) == expected


def test_work_in_hand_follows_the_rate_within_bounds():
    assert [pacing.jobs_ahead(rate) for rate in (0, 100, 2000, 1e9)] == [8, 50, 1000, 4096]


def presumes_after(answers, *, expect_new):
    known = pacing.first_share_known(expect_new=expect_new)
    for go in answers:
        known = pacing.share_known(known, go=go)
    return pacing.may_presume_new(known)


def test_a_node_waits_for_answers_only_while_files_turn_out_to_be_known():
    assert presumes_after([], expect_new=True)
    assert presumes_after(([True] * 30 + [False]) * 10, expect_new=True)
    assert not presumes_after([False] * 4, expect_new=True)
    assert not presumes_after([], expect_new=False)
    assert presumes_after([True] * 25, expect_new=False)
