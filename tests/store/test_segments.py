import math

from hypothesis import given
from hypothesis import strategies as st

from indexer.store import database, schema, segments


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=300))
def test_merging_keeps_segments_few_and_bounded_and_rewrites_little(checkpoints):
    limit, sizes, written = 16384, [], 0
    for count in checkpoints:
        kept = len(sizes) - segments.to_merge(sizes, count, limit)
        sizes[kept:] = [sum(sizes[kept:]) + count]
        written += sizes[-1]
    total = sum(checkpoints)
    assert sum(sizes) == total and max(sizes) <= limit
    assert len(sizes) <= 4 * total / limit + math.log2(limit) + 1
    assert written <= total * math.log(limit, 1.5)


def test_a_photo_a_day_does_not_make_a_segment_a_day():
    sizes = []
    for count in range(300, 0, -1):
        kept = len(sizes) - segments.to_merge(sizes, count, 1 << 20)
        sizes[kept:] = [sum(sizes[kept:]) + count]
    assert len(sizes) < 12


def test_the_format_version_is_the_number_of_migrations():
    assert len(schema.scripts()) == database.FORMAT_VERSION
