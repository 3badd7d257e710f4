import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from indexer import ResourceError
from indexer.pipeline import budget
from indexer.report.units import GB, MB, format_size, parse_size

slot_bytes = st.integers(4096, 2 * MB)


@given(st.integers(1, 64 * GB), st.integers(0, 8 * GB), slot_bytes, st.integers(4, 5000))
def test_a_plan_fits_its_budget_or_names_one_that_does(total, encoders, slot, wanted):
    try:
        plan = budget.plan(total, encoders, slot, wanted, "m")
    except ResourceError as error:
        total = parse_size(re.search(r"--memory (\S+),", str(error))[1])
        plan = budget.plan(total, encoders, slot, wanted, "m")
    assert budget.OVERHEAD + encoders + plan.slots * slot + plan.room <= total
    assert plan.largest_cost >= budget.SHARE and 4 <= plan.slots <= wanted


@given(st.integers(1400 * MB, 8 * GB), st.integers(1, 40 * GB), slot_bytes, st.integers(4, 5000))
@example(1500 * MB, GB, 384 * 384 * 3, 786)  # A GPU's slots, which a tight budget has cut short.
def test_the_budget_named_for_a_large_file_fits_it(total, excess, slot, wanted):
    plan = budget.plan(total, GB, slot, wanted, "m")
    cost = plan.largest_cost + excess
    named = parse_size(format_size(plan.budget_for(cost)))
    assert budget.plan(named, GB, slot, wanted, "m").largest_cost >= cost


def test_slow_storage_gets_more_decoders_than_cores():
    assert budget.decoders_wanted(2, [0.0005] * 9, working=0.003) == 2
    assert budget.decoders_wanted(2, [0.02] * 9, working=0.04) == 3
    assert budget.decoders_wanted(2, [5] * 9, working=0.003) == budget.most_decoders(2)


def test_a_hiccup_of_the_storage_starts_no_decoder():
    assert budget.decoders_wanted(2, [5], working=0.003) == 2
    assert budget.decoders_wanted(2, [0, 0, 0, 5, 5], working=0.003) == 2


@pytest.mark.parametrize(
    ("text", "size"),
    [("4G", 4 * GB), ("1.5 gb", 1536 * MB), ("512MiB", 512 * MB), ("2Gi", 2 * GB), ("77", 77)],
)
def test_sizes_are_read_as_docker_and_kubernetes_write_them(text, size):
    assert parse_size(text) == size
