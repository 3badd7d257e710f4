"""The index that gives duplicates their candidates."""

import numpy as np
import pytest

from indexer.duplicates.inverted import ALL_PAIRS_UP_TO, InvertedFile, unit
from indexer.duplicates.sketches import Sketches


def points(count, seed=0):
    return unit(np.random.default_rng(seed).standard_normal((count, 32), np.float32))


@pytest.mark.parametrize("count", [0, 1, 3, 40, ALL_PAIRS_UP_TO])
def test_among_few_points_the_nearest_are_exact(count):
    filed, queries = points(count), points(50, 1)
    rows, _ = InvertedFile(filed).nearest(queries, 4)
    wanted = np.argsort(-queries @ filed.T)[:, :4].tolist()
    assert [sorted(row) for row in rows.tolist()] == [sorted(row + [-1] * (4 - len(row))) for row in wanted]


def test_ten_times_the_points_meet_hardly_more_each_and_their_copies_are_found():
    met = []
    for count in (3000, 30_000):
        index = InvertedFile(filed := points(count))
        copies = unit(filed[:1000] + 0.3 * points(1000, 1))
        assert (index.nearest(copies, 1)[0][:, 0] == np.arange(1000)).mean() > 0.99
        met.append(sum(len(rows) * len(others) for rows, others in index.tiles(copies)))
    assert met[1] < 1.3 * met[0]


def test_centres_that_are_filed_themselves_and_points_that_are_all_the_same(monkeypatch):
    monkeypatch.setattr("indexer.duplicates.inverted.ALL_PAIRS_UP_TO", 64)
    monkeypatch.setattr("indexer.duplicates.inverted._UNDER_A_CENTRE", 16)
    filed = np.vstack([points(3000), np.repeat(points(1, 1), 1500, axis=0)])
    assert (InvertedFile(filed).nearest(filed, 1)[1] > 0.9999).all()


@pytest.mark.parametrize("taken", [None, "2000-01-01 00:00:00"], ids=["undated", "a clock that stood still"])
def test_copies_are_found_among_pale_pages_of_one_layout(taken):
    random, layout = (
        np.random.default_rng(0),
        np.pad(np.full((12, 12), 215.0), 2, constant_values=245).ravel(),
    )
    pages = layout + random.normal(0, 2.5, (6000, 256))
    cells = np.vstack([pages, pages[:700] + random.normal(0, 0.7, (700, 256))]).round().clip(0, 255)
    sketches = Sketches((number, row.astype(np.uint8).tobytes(), taken) for number, row in enumerate(cells))
    ids, everyone = np.array(sketches.ids), np.ones(len(sketches.ids), bool)
    pairs = {frozenset(ids[sketches.neighbours(place, everyone)[0]].tolist()) for place in range(len(ids))}
    planted = {frozenset([number, 6000 + number]) for number in range(700)}
    assert len(pairs & planted) >= 0.99 * len(planted)
    assert all(len(pair) == 1 for pair in pairs - planted)
