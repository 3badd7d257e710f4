import os

import pytest

from indexer.sources.landmarks import Sight, beside, difference, look

FILE, LONGER, CLOSED = Sight(10, 100.0, True), Sight(11, 100.0, True), Sight(10, 100.0, False)


@pytest.mark.parametrize(
    ("before", "theirs", "after", "problem"),
    [
        ([FILE] * 3, [FILE, FILE, Sight(10, 101.5, True)], [FILE] * 3, None),
        ([FILE] * 3, [FILE, FILE, None], [FILE] * 3, None),
        ([FILE], [LONGER], [LONGER], None),
        ([FILE], [None], [None], None),
        ([None], [None], [None], None),
        ([CLOSED] * 2, [CLOSED] * 2, [CLOSED] * 2, None),
        ([FILE], [CLOSED], [FILE], None),
        ([FILE], [None], [FILE], "cannot see the files in"),
        ([FILE] * 3, [FILE, LONGER, Sight(10, 500.0, True)], [FILE] * 3, "sees other files in"),
        ([FILE] * 2, [CLOSED] * 2, [FILE] * 2, "may not read the files in"),
    ],
)
def test_a_node_is_faulted_only_for_what_the_coordinator_steadily_sees(before, theirs, after, problem):
    assert difference(before, theirs, after) == problem


def test_landmarks_are_a_few_photos_beside_the_file(photos):
    for name in ("._0.jpg", "notes.txt", *(f"{number}.jpg" for number in range(20))):
        (photos / name).write_bytes(b"12345")
    paths = beside(gone := os.fsencode(photos / "gone.jpg"))
    assert paths[0] == gone
    assert all(os.path.basename(path)[:-4].isdigit() for path in paths[1:])
    assert [sight and sight.size for sight in look(paths)] == [None, *[5] * 7]
