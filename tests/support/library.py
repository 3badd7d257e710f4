"""A folder of good photos, and the check that an index of it is right."""

import numpy as np

from indexer import Index
from tests.support.pictures import write_photos


def searchable(index_folder):
    exported = index_folder.with_name(f"{index_folder.name}.npz")
    Index(index_folder).export(exported)
    with np.load(exported) as arrays:
        return dict(zip(map(str, arrays["paths"]), arrays["vectors"].astype(np.float32), strict=True))


class Library:
    """Good photos, which no test changes, and the vectors of a calm run."""

    def __init__(self, folder, model, count=60):
        self.folder = folder / "photos"
        self.paths = write_photos(self.folder, count)
        self.calm_index = folder / "index"
        Index(self.calm_index).build(self.folder, model=model)
        self._calm = searchable(self.calm_index)

    def assert_right(self, index_folder):
        """Returns the searchable paths, having checked that each has its own vector."""
        found = searchable(index_folder)
        paths, calm = list(self._calm), np.stack(list(self._calm.values()))
        for path in found.keys() & self._calm.keys():
            scores = calm @ found[path]
            assert paths[scores.argmax()] == path and scores.max() > 0.99, path
        return set(found)

    def assert_complete(self, index_folder, *, but=()):
        assert self.assert_right(index_folder) >= set(self._calm) - set(map(str, but))
        index = Index(index_folder)
        status = index.status()
        assert (status.pending, status.quarantined, status.in_flight) == (0, len(but), ())
        assert index.check().problems == ()
        names = {path.name for path in index_folder.iterdir()}
        assert names <= {"index.db", "index.db-wal", "index.db-shm", "lock", "watch", "segments"}
        assert not list(index_folder.glob("segments/.*"))
